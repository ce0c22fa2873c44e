package dns

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
)

func TestReleaseKubespray(t *testing.T) {
	inCluster := func(server netip.Addr) bool {
		return server.String() == "169.254.25.10" || server.String() == "10.233.0.3"
	}
	block := func(lines string) string { return ansibleBegin + lines + ansibleEnd }
	const (
		conf    = "/etc/resolv.conf"
		manager = "/etc/NetworkManager/conf.d/dns.conf"
		search  = "default.svc.cluster.local svc.cluster.local"
		gone    = "(gone)"
	)
	for name, c := range map[string]struct{ before, after map[string]string }{
		"a plain file": {
			map[string]string{conf: block("domain cluster.local\nsearch "+search+" example.org\nnameserver 169.254.25.10\nnameserver 10.0.0.1\noptions ndots:2\n") + "# mine\n"},
			map[string]string{conf: "search example.org\nnameserver 10.0.0.1\n# mine\n"},
		},
		"no other server": {
			map[string]string{
				conf: block("search " + search + "\nnameserver 10.233.0.3\n"), conf + ".1.2020-01-01@00:00:00~": "nameserver 10.0.0.1\n",
				conf + ".2.2020-01-01@00:00:01~": block("nameserver 10.0.0.2\n"),
			},
			map[string]string{conf: "nameserver 10.0.0.1\n"},
		},
		"dhclient": {
			map[string]string{
				conf:                      "domain cluster.local\nsearch " + search + "\nnameserver 10.233.0.3\nnameserver 10.0.0.1\n",
				"/etc/dhcp/dhclient.conf": block("supersede domain-name \"cluster.local\";\n") + "timeout 30;\n", "/etc/dhcp/dhclient-exit-hooks.d/zdnsupdate": "x",
			},
			map[string]string{conf: "nameserver 10.0.0.1\n", "/etc/dhcp/dhclient.conf": "timeout 30;\n", "/etc/dhcp/dhclient-exit-hooks.d/zdnsupdate": gone},
		},
		"systemd-resolved": {
			map[string]string{"/etc/systemd/resolved.conf": "[Resolve]\nDNS=169.254.25.10\nFallbackDNS=10.0.0.1\nDomains=" + search + " example.org\n", "/etc/systemd/resolved.conf.d/kubespray.conf": "x"},
			map[string]string{"/etc/systemd/resolved.conf": "[Resolve]\nFallbackDNS=10.0.0.1\nDomains=example.org\n", "/etc/systemd/resolved.conf.d/kubespray.conf": gone},
		},
		"NetworkManager": {
			map[string]string{manager: "\n[global-dns-domain-*]\nservers = 169.254.25.10,10.0.0.1\n[global-dns]\nsearches = default.svc.cluster.local,svc.cluster.local\n"},
			map[string]string{manager: gone},
		},
		"the operator's own": {
			map[string]string{manager: "[global-dns-domain-*]\nservers=10.0.0.1\n", conf: "search default.svc.outer.local\nnameserver  10.0.0.1\n"},
			map[string]string{manager: "[global-dns-domain-*]\nservers=10.0.0.1\n", conf: "search default.svc.outer.local\nnameserver  10.0.0.1\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := stepstest.New(t)
			host.Stub("systemctl", "")
			host.Write(c.before)
			host.Converge(undoKubespray(inCluster)...)
			if reloaded := strings.Contains(host.Calls(), "restart systemd-resolved"); reloaded != (name == "systemd-resolved" || name == "NetworkManager") {
				t.Errorf("the resolver was reloaded: %t", reloaded)
			}
			for file, want := range c.after {
				host.Want("cat '"+file+"' 2>/dev/null || echo '"+gone+"'", strings.TrimSuffix(want, "\n"))
			}
		})
	}
}
