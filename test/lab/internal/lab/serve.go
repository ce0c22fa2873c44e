package lab

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/spray/spray/test/lab/internal/mirror"
)

// Serve runs the name server, and boots the hosts that reboot, until it is killed. Up starts it.
func (l *Lab) Serve() error {
	s, err := l.loadInside()
	if err != nil {
		return err
	}
	udp, err := net.ListenPacket("udp", bridgeIP+":53")
	if err != nil {
		return err
	}
	tcp, err := net.Listen("tcp", bridgeIP+":53")
	if err != nil {
		return err
	}
	names := mirror.Names(func(name string) (netip.Addr, bool) { return l.lookup(name, s) })
	failed := make(chan error)
	go func() { failed <- dns.ActivateAndServe(nil, udp, names) }()
	go func() { failed <- dns.ActivateAndServe(tcp, nil, names) }()
	if err := signalReady(); err != nil {
		return err
	}
	go func() { failed <- l.finishReboots(context.Background(), s) }()
	return <-failed
}

// loadInside is load for a daemon, which must be in the lab's network.
func (l *Lab) loadInside() (state, error) {
	if !l.inside("self") {
		return state{}, errors.New("only the lab itself starts this command")
	}
	return l.load()
}

// lookup knows mirror.lab, and each host as NAME and NAME.lab. Docker takes a mirror for Docker Hub
// alone, so it must find the lab's registry under the others' names.
func (l *Lab) lookup(name string, s state) (netip.Addr, bool) {
	if name == "mirror.lab" || (s.Docker && slices.Contains(registryNames, name)) {
		return netip.MustParseAddr(bridgeIP), true
	}
	hosts, err := l.existing(strings.TrimSuffix(name, ".lab"))
	if err != nil {
		return netip.Addr{}, false
	}
	return hosts[0].ip(), true
}
