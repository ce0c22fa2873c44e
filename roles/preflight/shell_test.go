package preflight

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// The scripts, with the real listener and sender, on a loopback address that nothing else uses.
func TestScripts(t *testing.T) {
	host := stepstest.New(t, listener)
	if _, err := host.Query(t.Context(), engine.Sh(listener+" --version")); err != nil {
		t.Skip(listener, "does not run in a sandbox here:", err)
	}
	ip := netip.MustParseAddr("127.83.0.1")
	free, err := net.Listen("tcp", ip.String()+":0")
	if err != nil {
		t.Fatal(err)
	}
	number := free.Addr().(*net.TCPAddr).Port
	_ = free.Close()
	host.Write(map[string]string{"/etc/resolv.conf": "nameserver 192.0.2.53"})
	k := &checker{c: &spec.Cluster{API: spec.API{Port: number, Proxy: true}}, skip: func(string) bool { return false }}
	fresh := func() *subject {
		return &subject{observer: host, Host: &spec.Host{IP: ip, Facts: &facts.Facts{},
			Machine: spec.Machine{Name: "w1", Worker: true, Paths: layout.Paths{Bin: "/usr/local/bin", ContainerdRoot: "/absent/a b"}}}}
	}

	s := fresh()
	p := probe{from: s, to: s, bind: ip, dial: ip}
	for _, udp := range []bool{false, true} {
		p.port = port{number: number, udp: udp}
		if problems, err := k.probePort(t.Context(), []probe{p, p}); err != nil || len(problems) > 0 {
			t.Errorf("%s: %v, %v", p.port, problems, err)
		}
	}
	if len(s.survey.volumes) != 3 || len(s.survey.resolvers) != 1 {
		t.Errorf("survey = %+v", s.survey)
	}
	await := func(what string, open bool) {
		if err := engine.Await(t.Context(), what, 5*time.Second, func(ctx context.Context) error {
			conn, err := host.Dial(ctx, p.address())
			if err == nil {
				_ = conn.Close()
			}
			if (err == nil) != open {
				return errors.New("not yet")
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	await("the listener to end", false)

	host.Sh("ln -s /usr/bin/" + listener + " /tmp/squatter; /tmp/squatter --accept --listen " + p.address() + " true >/dev/null 2>&1 &")
	await("the squatter", true)
	s = fresh()
	found, err := s.surveyed(t.Context(), host, k.c)
	if err != nil {
		t.Fatal(err)
	}
	if problems, err := k.heldPorts(t.Context(), host, s, found); err != nil || len(problems) == 0 || !strings.Contains(problems[0].text, "held by squatter (process ") {
		t.Errorf("problems = %v, %v", problems, err)
	}
}
