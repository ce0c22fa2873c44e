package cidrs

import (
	"net/netip"
	"testing"
)

func TestListsSurviveTheRoundTrip(t *testing.T) {
	for _, list := range []string{"10.0.0.0/16", "fd00::/64", "10.0.0.0/16,fd00::/64"} {
		if got := Join(Parse(list)); got != list {
			t.Errorf("%s became %s", list, got)
		}
	}
}

func TestLast(t *testing.T) {
	for p, want := range map[string]string{"10.233.64.0/26": "10.233.64.63", "10.0.0.0/15": "10.1.255.255", "fd00::100/120": "fd00::1ff"} {
		if got := Last(netip.MustParsePrefix(p)).String(); got != want {
			t.Errorf("%s ends with %s, not %s", p, want, got)
		}
	}
}
