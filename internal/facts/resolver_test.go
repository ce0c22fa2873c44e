package facts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps"
)

// What spray has added must not count as the host's own, or no rerun would be clean and nothing could be taken back.
func TestAResolverIsSeenWithoutSpray(t *testing.T) {
	lines := func(text string) []string { return strings.Split(text, "\n") }
	stub := lines("nameserver 127.0.0.53")
	for want, r := range map[string]report{
		"{0 false [192.0.2.1] [b] []}": {ResolvConf: lines("domain a\nnameserver 192.0.2.1\nsearch b")},
		"{0 true [192.0.2.1] [b] []}":  {ResolvConf: lines(steps.Block("nameserver 10.233.0.3", "search svc b")("") + "nameserver 192.0.2.1\n" + DisabledLine + "search b")},
		"{1 false [192.0.2.1] [] []}":  {ResolvConf: stub, ResolvedServers: lines("nameserver 192.0.2.1\nsearch .")},
		"{1 true [192.0.2.7 192.0.2.1] [b] [192.0.2.7#dns.example]}": {
			ResolvConf: stub, ResolvedServers: lines("nameserver 10.233.0.3\nnameserver 192.0.2.7\nnameserver 192.0.2.1\nsearch svc b"),
			"/etc/systemd/resolved.conf": lines("DNS=192.0.2.6"), "/etc/systemd/resolved.conf.d/site.conf": lines("DNS=\nDNS=192.0.2.7#dns.example"),
			ResolvedDropIn: lines("DNS=\nDNS=10.233.0.3 192.0.2.7#dns.example\nDomains=svc ~cluster.local"),
		},
		"{2 true [192.0.2.2 2001:db8::1] [b] []}": {
			ResolvConf: lines("nameserver 10.233.0.3\nnameserver 192.0.2.1"), NetworkManagerDropIn: lines("servers=10.233.0.3,192.0.2.1"),
			"nmcli": lines("IP4.ADDRESS[1]:10.0.0.5/24\nIP4.DNS[1]:192.0.2.2\nIP4.DOMAIN[1]:b\nIP6.DNS[1]:fe80::1\nIP6.DNS[2]:2001:db8::1"),
		},
	} {
		if got := fmt.Sprint(parseResolver(r)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
