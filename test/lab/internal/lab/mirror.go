package lab

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spray/spray/test/lab/internal/mirror"
)

// StopMirror closes the ports of the downloads and the registry, and their open connections.
func (l *Lab) StopMirror(ctx context.Context) error {
	if _, err := l.load(); err != nil {
		return err
	}
	return l.editing(ctx, func() error { return l.stopDaemon(ctx, "mirror") })
}

// StartMirror opens them again, unless they are open.
func (l *Lab) StartMirror(ctx context.Context) error {
	if _, err := l.load(); err != nil {
		return err
	}
	return l.editing(ctx, func() error {
		if recorded(l.path("mirror.pid")).alive() {
			return nil
		}
		return l.startDaemon("mirror")
	})
}

// ServeMirror runs the downloads and the registry until it is killed. Up starts it.
func (l *Lab) ServeMirror() error {
	s, err := l.loadInside()
	if err != nil {
		return err
	}
	var catalog mirror.Catalog
	if err := readJSON(l.path("catalog.json"), &catalog); err != nil {
		return err
	}
	type server struct {
		addr, log string
		handler   http.Handler
	}
	servers := []server{
		{mirrorAddr, "mirror.log", catalog.DownloadHandler(filepath.Join(l.dir, "files"))},
		{registryAddr, "registry.log", catalog.RegistryHandler()},
	}
	if s.Docker {
		servers = append(servers, server{bridgeIP + ":80", "registry.log", catalog.RegistryHandler()})
	}
	failed := make(chan error)
	for _, s := range servers {
		file, err := os.OpenFile(filepath.Join(l.dir, s.log), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", s.addr)
		if err != nil {
			return err
		}
		logger := log.New(file, "", log.LstdFlags|log.Lmicroseconds)
		go func() { failed <- http.Serve(listener, mirror.Logged(s.handler, logger)) }()
	}
	if err := signalReady(); err != nil {
		return err
	}
	return <-failed
}
