package lab

import (
	"errors"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/miekg/dns"

	"github.com/spray/spray/test/lab/internal/mirror"
)

// Serve runs the mirror, the registry and the name server until it is killed. Up starts it.
func (l *Lab) Serve() error {
	if err := l.requireInside(); err != nil {
		return err
	}
	var catalog mirror.Catalog
	if err := readJSON(l.path("catalog.json"), &catalog); err != nil {
		return err
	}
	failed := make(chan error)
	for _, s := range []struct {
		addr, log string
		handler   http.Handler
	}{
		{mirrorAddr, "mirror.log", catalog.DownloadHandler()},
		{registryAddr, "registry.log", catalog.RegistryHandler()},
	} {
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
	udp, err := net.ListenPacket("udp", bridgeIP+":53")
	if err != nil {
		return err
	}
	tcp, err := net.Listen("tcp", bridgeIP+":53")
	if err != nil {
		return err
	}
	go func() { failed <- dns.ActivateAndServe(nil, udp, mirror.Names(l.lookup)) }()
	go func() { failed <- dns.ActivateAndServe(tcp, nil, mirror.Names(l.lookup)) }()
	if err := signalReady(); err != nil {
		return err
	}
	return <-failed
}

func (l *Lab) requireInside() error {
	if !l.inside("self") {
		return errors.New("only the lab itself starts this command")
	}
	return nil
}

// lookup knows mirror.lab, and each host as NAME and NAME.lab.
func (l *Lab) lookup(name string) (netip.Addr, bool) {
	if name == "mirror.lab" {
		return netip.MustParseAddr(bridgeIP), true
	}
	hosts, err := l.existing(strings.TrimSuffix(name, ".lab"))
	if err != nil {
		return netip.Addr{}, false
	}
	return hosts[0].ip(), true
}
