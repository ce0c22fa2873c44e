package roles

import (
	"net/netip"
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestLeftovers(t *testing.T) {
	for value, want := range map[string]string{"/srv/releases/": "/srv/releases", "'{{ nowhere }}/a'": "/tmp/releases", "relative": "/tmp/releases"} {
		for _, host := range []string{"w1", "gone"} {
			if got := open(t, groupVars("local_release_dir: "+value)).Leftovers(host, nil).Downloads; got != want {
				t.Errorf("%s on %s: the downloads are in %s, want %s", value, host, got, want)
			}
		}
	}
	l := open(t, groupVars("")).Leftovers("w1", &spec.Live{Services: netip.MustParsePrefix("10.96.0.0/12")})
	for server, want := range map[string]bool{"10.96.0.10": true, "169.254.25.10": true, "10.233.0.3": false, "169.254.169.253": false} {
		if got := l.IsClusterDNS(netip.MustParseAddr(server)); got != want {
			t.Errorf("%s is the cluster's: %t", server, got)
		}
	}
}
