package flannel

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestThePluginGetsTheLeaseAndItsMTU(t *testing.T) {
	l, err := parseLease([]byte("FLANNEL_NETWORK=10.233.64.0/18\nFLANNEL_SUBNET=10.233.65.1/24\nFLANNEL_MTU=8951\nFLANNEL_IPMASQ=true\n"))
	var config struct {
		Plugins []struct {
			MTU  int
			IPAM struct{ Ranges [][]struct{ Subnet string } }
		}
	}
	if err := errors.Join(err, json.Unmarshal(renderPlugin(l), &config)); err != nil {
		t.Fatal(err)
	}
	if bridge := config.Plugins[0]; bridge.MTU != 8951 || bridge.IPAM.Ranges[0][0].Subnet != "10.233.65.0/24" {
		t.Errorf("the bridge gets %+v", bridge)
	}
}

func TestAnIncompleteLeaseIsNone(t *testing.T) {
	for _, file := range []string{"", "FLANNEL_SUBNET=10.233.65.1/24", "FLANNEL_MTU=1450", "FLANNEL_SUBNET=10.233.65 FLANNEL_MTU=1450", "FLANNEL_SUBNET=10.233.65.1/24 FLANNEL_MTU=0"} {
		if l, err := parseLease([]byte(strings.ReplaceAll(file, " ", "\n"))); !errors.Is(err, errNoLease) {
			t.Errorf("%q gives %v, %v", file, l, err)
		}
	}
}

func TestOtherRanges(t *testing.T) {
	const out = `FLANNEL_SUBNET=10.233.66.1/24
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.233.65.0/24"}]]}
7: cni0    inet 10.233.65.1/24 brd 10.233.65.255 scope global cni0\       valid_lft forever preferred_lft forever`
	for want, others := range map[string][]string{
		"10.233.66.0/24": {"10.233.65.0/24"},
		"10.233.67.0/24": {"10.233.65.0/24", "10.233.66.0/24"},
	} {
		if got := otherRanges(out, []netip.Prefix{netip.MustParsePrefix(want)}); !slices.Equal(got, others) {
			t.Errorf("for %s: %q, want %q", want, got, others)
		}
	}
	if got := otherRanges(strings.ReplaceAll(out, ".66.", ".65."), []netip.Prefix{netip.MustParsePrefix("10.233.65.0/24")}); got != nil {
		t.Errorf("a host in its range has %q", got)
	}
}

func TestALeaseOfBothFamilies(t *testing.T) {
	const file = "FLANNEL_SUBNET=10.233.65.1/24\nFLANNEL_IPV6_NETWORK=fd85::1:0/112\nFLANNEL_IPV6_SUBNET=fd85::1:101/120\nFLANNEL_MTU=1450\n"
	l, err := parseLease([]byte(file))
	if config := renderPlugin(l); err != nil || !json.Valid(config) || !strings.Contains(string(config), `[[{"subnet": "10.233.65.0/24"}], [{"subnet": "fd85::1:100/120"}]]`) {
		t.Errorf("%v:\n%s", err, config)
	}
	const bridge = `7: cni0    inet6 fd85::1:201/120 scope global`
	if got := otherRanges(string(renderPlugin(l))+bridge, l.Subnets); !slices.Equal(got, []string{"fd85::1:200/120"}) {
		t.Errorf("the other ranges are %q", got)
	}
}

func TestANodeAnnouncesItsHost(t *testing.T) {
	const leased, mac = "FLANNEL_SUBNET=10.233.65.1/24\n", "ea:9b:e0:82:b7:2f"
	vxlan := map[string]string{leaseMark: "vxlan", backendMarks[0]: `{"VNI":1,"VtepMAC":"` + mac + `"}`}
	for name, c := range map[string]struct {
		marks map[string]string
		host  string
		want  bool
	}{
		"the same address":           {vxlan, leased + mac, true},
		"another address":            {vxlan, leased + "02:00:00:00:00:01", false},
		"a backend without a tunnel": {map[string]string{leaseMark: "host-gw"}, leased, true},
		"a Node that was made anew":  {nil, leased + mac, false},
		"flanneld is yet to start":   {nil, "", true},
	} {
		if got := announces(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: c.marks}}, c.host); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}
