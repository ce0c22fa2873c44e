package roles

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
)

func TestKubeletsMoveToTheCacheAndBack(t *testing.T) {
	const service, cache = "10.233.0.3", "169.254.25.12"
	c := build(t, groupVars("enable_nodelocaldns: true\nnodelocaldns_ip: "+cache))
	same(t, []string{clusterDNS(t, *kubelet.Of(c.Host("w1"))), clusterDNS(t, *kubelet.Of(c.Host("w1")).Cached)}, []string{service, cache})

	onlyW1 := runs("flannel", spec.LiveNetwork{Cache: spec.LiveCache{IP: addr(cache), App: "nodelocaldns"}, Resolvers: func(host string) []netip.Addr {
		return []netip.Addr{addr(vars.If(host == "w1", cache, service))}
	}})
	c = build(t, nil, onlyW1)
	same(t, []string{dns.Of(c).Cache.App, clusterDNS(t, *kubelet.Of(c.Host("w1"))), clusterDNS(t, *kubelet.Of(c.Host("w2")))}, []string{"nodelocaldns", cache, service})
	same(t, []bool{kubelet.Of(c.Host("w1")).Cached == nil, kubelet.Of(c.Host("w2")).Cached == nil}, []bool{true, false})

	c = build(t, groupVars("enable_nodelocaldns: false"), onlyW1)
	same(t, clusterDNS(t, *kubelet.Of(c.Host("w1"))), service)
	_, err := attempt(open(t, groupVars("nodelocaldns_ip: 169.254.25.10")), onlyW1)
	refused(t, err, "which has "+cache+" while the inventory has 169.254.25.10")
}

func TestWhatWouldLoopIsRefused(t *testing.T) {
	for written, want := range map[string]string{
		"upstream_dns_servers: [169.254.25.10]":                                                                       "forward queries to itself",
		"coredns_external_zones: [{zones: [a.example], nameservers: [10.233.0.3]}]":                                   "forward queries to itself",
		"coredns_external_zones: [{zones: [a.example, 'A.example.:53'], nameservers: [192.0.2.1]}]":                   "served already",
		"coredns_external_zones: [{zones: ['a {'], nameservers: [192.0.2.1]}]":                                        "give a zone",
		"coredns_external_zones: [{zones: [a.example], nameservers: [192.0.2.1], rewrite: ['stop {']}]":               "with no block",
		"enable_nodelocaldns: true\nnodelocaldns_external_zones: [{zones: [cluster.local], nameservers: [10.0.0.9]}]": "served already",
		"enable_nodelocaldns: true\nnodelocaldns_ip: 10.233.0.1":                                                      "in use for something else",
		"nameservers: [10.233.0.3]": "forward queries to itself",
	} {
		_, err := Open(load(t, groupVars(written)), spec.CommandLine{})
		refused(t, err, want)
	}
}

func resolving(own facts.Resolver) func(*spec.Observed) {
	return func(o *spec.Observed) {
		for _, f := range o.Facts {
			f.Resolver = own
		}
	}
}

func TestPodsNeverForwardToTheCluster(t *testing.T) {
	const on = "resolvconf_mode: host_resolvconf\n"
	own := facts.Resolver{Servers: []netip.Addr{addr("192.0.2.53")}, Search: []string{"corp.example"}}
	kubesprays := facts.Resolver{Servers: []netip.Addr{addr("169.254.25.10"), addr("192.0.2.53")}, Search: []string{"default.svc.cluster.local", "svc.cluster.local", "corp.example"}}
	steered := own
	steered.UsesClusterDNS = true
	for _, c := range []struct {
		given    string
		has      facts.Resolver
		steer    bool
		upstream string
	}{
		{"", own, false, ""},
		{"resolvconf_mode: docker_dns", own, false, ""},
		{"resolvconf_mode: none", steered, false, ""},
		{"", steered, true, "nameserver 192.0.2.53\nsearch corp.example\n"},
		{"", kubesprays, false, "nameserver 192.0.2.53\nsearch corp.example\n"},
		{on + "nameservers: [192.0.2.1]\nsearchdomains: [a.example]", kubesprays, true, "nameserver 192.0.2.1\nnameserver 192.0.2.53\nsearch a.example corp.example\n"},
		{on + "upstream_dns_servers: [192.0.2.9]", facts.Resolver{}, true, "nameserver 192.0.2.9\n"},
	} {
		got := build(t, groupVars(c.given), resolving(c.has))
		node, upstream, file := dns.Of(got).Nodes["w1"], "", "/etc/resolv.conf"
		if node.Upstreams != nil {
			_, upstream, _ = strings.Cut(string(node.Upstreams.Content), "\n")
			file = vars.If(len(dns.Of(got).Upstreams) == 0, node.Upstreams.Path, file)
		}
		same(t, []string{upstream, kubelet.Of(got.Host("w1")).ResolvConf}, []string{c.upstream, file})
		if same(t, node.Resolver != nil, c.steer); node.Resolver != nil && len(node.Resolver.AllServers()) < 2 {
			t.Errorf("%q leaves the host only %v", c.given, node.Resolver.AllServers())
		}
	}
	_, err := attempt(open(t, groupVars(on)), resolving(facts.Resolver{Servers: []netip.Addr{addr("127.0.0.1")}}))
	refused(t, err, "nowhere to forward to")
	_, err = attempt(open(t, groupVars(on+"kube_resolv_conf: /etc/resolv.conf")), resolving(own))
	refused(t, err, "forward queries to itself")
	_, err = attempt(open(t, groupVars(on+"upstream_dns_servers: ['192.0.2.9:5353']")), resolving(facts.Resolver{}))
	refused(t, err, "while the cluster is down")
}

func TestWhatATakenOverClusterKeeps(t *testing.T) {
	c := build(t, groupVars("enable_dns_autoscaler: true"), runs("flannel", spec.LiveNetwork{Autoscaled: true, NoNodeRanges: true}))
	same(t, dns.Of(c).Replicas, 0)
	same(t, c.Warnings, nil)
	same(t, controlplane.Of(c).ControllerManager.Args["allocate-node-cidrs"], "false")

	c = build(t, nil, func(o *spec.Observed) {
		o.Live = &spec.Live{DNSServiceIP: addr("10.233.0.10"), Network: spec.LiveNetwork{OtherDNS: "the Service kube-dns"}}
	})
	same(t, dns.Of(c).CoreDNS, false)
	same(t, clusterDNS(t, *kubelet.Of(c.Host("w1"))), "10.233.0.10")
	says(t, strings.Join(c.Warnings, "\n"), "cannot take over the cluster's DNS")
}
