package kubelet

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// servesSigned returns whether the kubelet is to serve a certificate from the cluster's CA, and whether to say so in its file.
// A cloud provider gives a node names and addresses that spray cannot put into one.
func (h reader) servesSigned(given []configField) (on, stated bool) {
	if on, set := rotateServing.Lookup(h); set {
		return on, true
	}
	own := slices.ContainsFunc(given, func(f configField) bool { return f.name == "tlsCertFile" }) ||
		slices.ContainsFunc(h.customFlags(), func(f customFlag) bool { return f.name == "tls-cert-file" || f.name == "cloud-provider" })
	on = h.Seen.Defaults.Safe() && h.c.Cloud.Provider == "" && !own && approveServing.Get(h.ControlPlanes)
	return on, on
}

// decideVerification says whether the API servers and metrics-server check the kubelets' certificates.
func decideVerification(r *spec.Reader, c *spec.Cluster) {
	wanted, set := verifyServing.Lookup(r)
	if !set {
		wanted = r.Seen.Defaults.Safe() && c.Cloud.Provider == ""
	}
	var unsigned []string
	for _, h := range c.Nodes() {
		// Of a node that the run has not surveyed, only the variable is known.
		if read := Of(h).Config != nil; read && !Of(h).RotateServing || !read && r.Mentions(rotateServing) && !rotateServing.Peek(r.On(h.Name)) {
			unsigned = append(unsigned, h.Name)
		}
	}
	if set && wanted && len(unsigned) > 0 {
		r.Refuse("is true, but the kubelet of "+prose.Some(unsigned, 3)+" has no certificate from the cluster's CA", "set kubelet_rotate_server_certificates: true", verifyServing)
	}
	if wanted && len(unsigned) == 0 {
		c.VerifiesKubelets = r.Static || r.Seen.KubeletsSigned
		c.VerifiesLater = !c.VerifiesKubelets
	}
}

var allowedAddress = vars.TextWhere("an address, a range, localhost, link-local, multicast or any", func(s string) bool {
	_, notAddress := netip.ParseAddr(s)
	_, notRange := netip.ParsePrefix(s)
	return notAddress == nil || notRange == nil || slices.Contains([]string{"localhost", "link-local", "multicast", "any"}, s)
})

// addressList takes a list, or systemd's form with spaces.
var addressList = vars.Kind[[]string]{Name: "a list of addresses and ranges", Parse: func(v vars.Value) ([]string, error) {
	if text, _ := v.Scalar(); v.Unfolded().IsText() {
		v = vars.ValueOf(strings.Fields(strings.ReplaceAll(text, ",", " ")))
	}
	return vars.ListOf("a list of addresses and ranges", allowedAddress).Parse(v)
}}

// allowedAddresses returns all that the kubelet may exchange packets with, or nil if it is not restricted.
func (h reader) allowedAddresses() []string {
	if !restrictAddresses.Get(h) {
		return nil
	}
	allowed, set := secureAddresses.Lookup(h)
	peers := append(h.c.ControlPlanes(), h.Host)
	if !set { // a pod's packets to another node arrive with its own node's address
		allowed, peers = append(strings.Split(h.c.Network.PodRanges(), ","), "link-local"), h.c.Nodes()
	}
	addresses := []netip.Addr{h.c.API.LoadBalancerAddress}
	for _, peer := range peers {
		addresses = append(addresses, peer.AllIPs()...)
	}
	if name, _, err := net.SplitHostPort(h.c.API.LoadBalancer); err == nil {
		address, notAddress := netip.ParseAddr(name)
		if addresses = append(addresses, address); notAddress != nil && !addresses[0].IsValid() && !set && !h.c.API.Proxy {
			h.Refuse("would cut the kubelet off from the load balancer, whose address is unknown", "list it and your name servers in kubelet_secure_addresses", restrictAddresses)
		}
	}
	for _, address := range addresses {
		if address.IsValid() {
			allowed = append(allowed, address.String())
		}
	}
	return vars.SortedSet(append(allowed, "localhost"))
}
