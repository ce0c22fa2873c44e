package apiproxy

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/internal/spec"
)

func TestConfig(t *testing.T) {
	plane, address := spec.Machine{ControlPlane: true}, netip.MustParseAddr
	c := &spec.Cluster{API: spec.API{Port: 8443}, Hosts: []*spec.Host{
		{Machine: plane, IP: address("10.0.0.1"), AccessIP: address("192.0.2.1")},
		{Machine: plane}, // never reached, so without an address
		{Machine: plane, AccessIP: address("10.0.0.3")},
		{Machine: spec.Machine{Worker: true}, AccessIP: address("10.0.0.4")},
	}}
	stream := []string{"server 192.0.2.1:8443 fail_timeout=3s;", "server 10.0.0.3:8443 fail_timeout=3s;", "listen 127.0.0.1:8443;"}
	for healthPort, want := range map[int][]string{0: stream, 8081: append(stream, "listen 8081;")} {
		config := string(nginx.render(configData{Upstreams(c), c.API.Port, healthPort}))
		var got []string
		for line := range strings.Lines(config) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && !strings.ContainsAny(line[len(line)-1:], ";{}") {
				t.Errorf("%q does not end", line)
			}
			if line != "server {" && strings.HasPrefix(line, "server ") || strings.HasPrefix(line, "listen ") {
				got = append(got, line)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || strings.Count(config, "{") != strings.Count(config, "}") {
			t.Errorf("-want +got:\n%s\nin\n%s", diff, config)
		}
	}
}
