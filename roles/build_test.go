package roles

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/network/flannel"
	"github.com/spray/spray/roles/preinstall"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func ranges(c *spec.Cluster) string {
	n := c.Network
	return fmt.Sprint(n.Plugin+" ", n.Services, n.Pods, n.NodePrefix, " "+n.NodePorts)
}

func TestDefaults(t *testing.T) {
	c := build(t, nil)
	same(t, c.Release.Kubernetes, release.Default())
	same(t, c.Paths, layout.Paths{Bin: "/usr/local/bin", Config: "/etc/kubernetes", Manifests: "/etc/kubernetes/manifests", Certs: "/etc/kubernetes/ssl", EtcdData: "/var/lib/etcd", ContainerdRoot: "/var/lib/containerd", ContainerdState: "/run/containerd", StackedEtcd: false})
	same(t, ranges(c), "flannel 10.233.0.0/18 10.233.64.0/18 24 30000-32767")
	same(t, c.Network.Version, c.Release.Flannel)
	same(t, *spec.Part[flannel.Settings](c), flannel.Settings{Backend: "vxlan", VNI: 1, Port: 8472})
	same(t, []string{fmt.Sprint(dns.Of(c).CoreDNS, dns.Of(c).Resolvers, dns.Of(c).Replicas, dns.Of(c).Cache), c.DNS.Domain, c.DNS.ServiceIP.String()}, []string{"true [10.233.0.3] 2 <nil>", "cluster.local", "10.233.0.3"})
	same(t, c.API, spec.API{Port: 6443, ServiceIP: addr("10.233.0.1"), Proxy: true, Names: []string{
		"10.233.0.1", "127.0.0.1", "::1", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local", "localhost"}})
	same(t, c.Rollout, spec.Rollout{Serial: 1, Drain: spec.DrainPolicy{Enabled: true, GracePeriod: 5 * time.Minute, Timeout: 6 * time.Minute, Retries: 3, RetryDelay: 10 * time.Second,
		FallbackGracePeriod: 5 * time.Minute, FallbackTimeout: 6 * time.Minute, UncordonOnFailure: true, FailOnFailure: true}})
	same(t, c.StartTimeout, 5*time.Minute)
	same(t, *preinstall.Of(c.Host("w1")), preinstall.Settings{SetHostname: true, SELinux: "permissive", SysctlFile: "/etc/sysctl.d/99-sysctl.conf"})
	same(t, kubelet.Of(c.Host("w1")).FailOnSwap, true)
	same(t, *etcd.Of(c.Host("w1")), etcd.Settings{})
	same(t, c.Warnings, nil)
}

func TestCommandLineTextConverts(t *testing.T) {
	c := build(t, files{"-e": "drain_nodes=no drain_timeout=90 drain_grace_period=-1 serial=100% kube_apiserver_port=8443 upstream_dns_servers=192.0.2.1,192.0.2.2:5353 kube_config_dir=/opt/k/ kube_version=1.30"})
	same(t, c.Rollout.Drain.Enabled, false)
	same(t, []time.Duration{c.Rollout.Drain.Timeout, c.Rollout.Drain.GracePeriod}, []time.Duration{90 * time.Second, -time.Second})
	same(t, []int{c.Rollout.Serial, c.API.Port}, []int{2, 8443})
	same(t, dns.Of(c).Upstreams, []string{"192.0.2.1", "192.0.2.2:5353"})
	same(t, c.Paths.Certs, "/opt/k/ssl")
	same(t, c.Release.Kubernetes.Line(), "1.30")
}

func TestBalancer(t *testing.T) {
	for written, want := range map[string]spec.API{
		"loadbalancer_apiserver: {address: 192.0.2.9, port: 443}":                                                                      {LoadBalancer: "192.0.2.9:443", LoadBalancerAddress: addr("192.0.2.9")},
		"loadbalancer_apiserver: {address: lb.example.com}":                                                                            {LoadBalancer: "lb.example.com:6443"},
		"loadbalancer_apiserver: {address: 192.0.2.9}\napiserver_loadbalancer_domain_name: API.example.com":                            {LoadBalancer: "api.example.com:6443", LoadBalancerAddress: addr("192.0.2.9")},
		"loadbalancer_apiserver: {address: lb}\nloadbalancer_apiserver_localhost: true\nloadbalancer_apiserver_healthcheck_port: 8081": {LoadBalancer: "lb:6443", Proxy: true, ProxyHealthPort: 8081},
	} {
		got := build(t, groupVars(written)).API
		name, _, _ := strings.Cut(want.LoadBalancer, ":")
		says(t, strings.Join(got.Names, " "), name, spec.AddressText(want.LoadBalancerAddress))
		want.Port, want.ServiceIP, want.Names = 6443, got.ServiceIP, got.Names
		same(t, got, want)
	}
}

func TestAddresses(t *testing.T) {
	twoNetworks := func(o *spec.Observed) { o.Facts["w1"] = machineFacts("192.0.2.4", "10.1.0.4") }
	knownAs := func(ip string) func(*spec.Observed) {
		return func(o *spec.Observed) { o.Addresses = map[string]netip.Addr{"w1": addr(ip)} }
	}
	unsurveyed := func(o *spec.Observed) { delete(o.Facts, "w1") }
	for _, c := range []struct {
		name, given string
		changes     []func(*spec.Observed)
		ip, access  string
	}{
		{"the default route, never the SSH address", "ansible_host: 10.1.0.4", nil, "192.0.2.4", "192.0.2.4"},
		{"ip", "ip: 10.1.0.4\naccess_ip: 198.51.100.4", nil, "10.1.0.4", "198.51.100.4"},
		{"a fact", "ip: '{{ ansible_eth1.ipv4.address }}'", nil, "10.1.0.4", "10.1.0.4"},
		{"the cluster's", "", []func(*spec.Observed){knownAs("10.1.0.4")}, "10.1.0.4", "10.1.0.4"},
		{"one that is gone", "", []func(*spec.Observed){knownAs("10.1.0.77")}, "192.0.2.4", "192.0.2.4"},
		{"unsurveyed", "ip: '{{ ansible_eth1.ipv4.address }}'", []func(*spec.Observed){knownAs("10.1.0.77"), unsurveyed}, "10.1.0.77", "10.1.0.77"},
		{"unsurveyed and unknown", "", []func(*spec.Observed){unsurveyed}, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := build(t, files{"host_vars/w1.yml": c.given}, append([]func(*spec.Observed){twoNetworks}, c.changes...)...).Host("w1")
			same(t, []string{spec.AddressText(h.IP), spec.AddressText(h.AccessIP)}, []string{c.ip, c.access})
			same(t, kubelet.Of(h).Config == nil, h.Facts == nil)
		})
	}

	_, err := attempt(open(t, files{"host_vars/w1.yml": "ip: 10.1.0.5"}), twoNetworks)
	refused(t, err, "w1.yml:1: ip on w1", "does not have the address 10.1.0.5", "10.1.0.4 (eth1)")
	_, err = attempt(open(t, files{"host_vars/w1.yml": "ansible_host: 10.0.0.4"}), func(o *spec.Observed) { o.Facts["w1"].DefaultRoute.Prefix = netip.Prefix{} })
	refused(t, err, "ip on w1", "no default route")
	_, err = attempt(open(t, nil), func(o *spec.Observed) { o.Facts["w1"] = o.Facts["w2"] })
	refused(t, err, "also the address of w1")
	_, err = attempt(open(t, nil), func(o *spec.Observed) { o.Facts["w1"] = machineFacts("10.233.70.1") })
	refused(t, err, "kube_pods_subnet on w1", "includes the host's own address")
}

func TestARunningClusterKeepsItsSettings(t *testing.T) {
	live := func(o *spec.Observed) {
		o.Live = &spec.Live{
			Name: "prod", DNSDomain: "k.example", DNSServiceIP: addr("10.96.0.10"), Services: prefix("10.96.0.0/12"), Pods: prefix("10.244.0.0/16"),
			NodePrefix: 25, NetworkPlugin: "cni", KubeProxyMode: "ipvs", APIPort: 8443, Network: spec.LiveNetwork{Others: []string{"calico"}},
		}
	}
	c := build(t, groupVars(`kube_apiserver_ip: "{{ kube_service_addresses | ipaddr('net') | ipaddr(1) | ipaddr('address') }}"`), live)
	same(t, ranges(c), "cni 10.96.0.0/12 10.244.0.0/16 25 30000-32767")
	same(t, []string{c.Name, c.DNS.Domain, c.DNS.ServiceIP.String(), c.KubeProxy.Mode, fmt.Sprint(c.API.Port)}, []string{"prod", "k.example", "10.96.0.10", "ipvs", "8443"})
	same(t, build(t, groupVars("kube_proxy_mode: nftables\nkube_network_plugin: calico"), live).KubeProxy.Mode, "nftables")

	for written, running := range map[string]string{
		"cluster_name: test":                   "prod",
		"dns_domain: cluster.local":            "k.example",
		"skydns_server: 10.96.0.3":             "10.96.0.10",
		"kube_service_addresses: 10.96.0.0/16": "10.96.0.0/12",
		"kube_pods_subnet: 10.245.0.0/16":      "10.244.0.0/16",
		"kube_network_node_prefix: 24":         "25",
		"kube_network_plugin: flannel":         "calico",
		"kube_apiserver_port: 6443":            "8443",
	} {
		name, wanted, _ := strings.Cut(written, ": ")
		_, err := attempt(open(t, groupVars(written)), live)
		refused(t, err, "all.yml:1: "+name, "which has "+running+" while the inventory has "+wanted)
	}
}

func TestWithout(t *testing.T) {
	without := func(names ...string) func(*spec.Observed) { return func(o *spec.Observed) { o.Without = names } }
	c := build(t, groupVars("http_proxy: proxy:3128"), without("cp1", "w2"))
	same(t, []int{len(c.Hosts), len(c.ControlPlanes())}, []int{3, 2})
	says(t, strings.Join(c.Warnings, "\n"), "etcd has 2 members")
	if strings.Contains(c.Host("w1").Proxy.NoProxy, "cp1") {
		t.Error("a removed host is still named")
	}
	_, err := attempt(open(t, nil), without("cp1", "cp2", "cp3"))
	says(t, fmt.Sprint(err), "kube_control_plane would be left with no hosts")
}

func TestADeadControlPlaneBlocksNothing(t *testing.T) {
	c := build(t, groupVars(`event_ttl_duration: "{{ '2h' if ansible_os_family == 'Debian' else '3h' }}"
supplementary_addresses_in_ssl_keys: "{{ groups.etcd | map('extract', hostvars, 'ansible_hostname') | list }}"`), func(o *spec.Observed) { delete(o.Facts, "cp1") })
	same(t, controlplane.Of(c).APIServer.Args["event-ttl"], "2h0m0s")
	says(t, strings.Join(c.Warnings, "\n"), "this run leaves it out")
}

func TestInventoryOrderMeansNothing(t *testing.T) {
	const settings = "http_proxy: proxy:3128\nsupplementary_addresses_in_ssl_keys: \"{{ groups.all + [inventory_hostname + '.example.com'] }}\"\nartifacts_dir: /a"
	forwards := build(t, groupVars(settings))
	backwards := build(t, files{"group_vars/all.yml": settings, "hosts.ini": "[kube_node]\nw2\nw1\n[etcd]\ncp2\ncp3\ncp1\n[kube_control_plane]\ncp3\ncp1\ncp2"})
	same(t, backwards, forwards)
	says(t, strings.Join(forwards.API.Names, " "), "cp1.example.com", "cp3.example.com", "w2")
}

func TestAnotherWorkerChangesNoHost(t *testing.T) {
	const settings = "https_proxy: http://me:p%40ss@proxy:3128\nadditional_no_proxy: a.example, b.example\nloadbalancer_apiserver: {address: 192.0.2.9}"
	before := build(t, groupVars(settings))
	after := build(t, files{"group_vars/all.yml": settings, "hosts.ini": threeAndTwo + "w3"})
	same(t, after.Hosts[:5], before.Hosts)
	same(t, before.Host("w1").Proxy, spec.HTTPProxy{HTTPS: "http://me:p%40ss@proxy:3128", NoProxy: ".cluster.local,.svc,10.0.0.1,10.0.0.2,10.0.0.3,10.0.0.4," +
		"10.233.0.0/18,10.233.0.1,10.233.64.0/18,127.0.0.1,192.0.2.9,::1,a.example,b.example,cp1,cp2,cp3,localhost,w1"})
	same(t, before.Secrets, []string{"p%40ss", "p@ss"})
}

func largeInventory(workers int) files {
	var hosts strings.Builder
	hosts.WriteString("[kube_control_plane]\ncp[1:3]\n[etcd:children]\nkube_control_plane\n[kube_node]\n")
	for i := range workers {
		fmt.Fprintf(&hosts, "w%04d ansible_host=10.1.%d.%d ip=10.0.%d.%d\n", i, i/256, i%256, (i+4)/256, (i+4)%256)
	}
	settings := `kube_version: v1.34.3
kube_pods_subnet: 10.128.0.0/10
kube_service_addresses: 10.96.0.0/16
kube_config_dir: /etc/kubernetes
kube_cert_dir: "{{ kube_config_dir }}/ssl"
ansible_user: ops
ansible_ssh_common_args: -o ProxyJump=gate
http_proxy: proxy:3128
node_labels: {name: "{{ inventory_hostname }}"}
kubelet_config_extra_args: {maxPods: 200}
containerd_registries_mirrors: [{prefix: docker.io, mirrors: [{host: m.example.com}]}]
files_repo: http://files.example.com
`
	for _, name := range []string{"kubeadm", "kubelet", "kubectl", "runc", "cni", "crictl", "containerd"} {
		settings += name + `_download_url: "{{ files_repo }}/{{ kube_version }}/{{ image_arch }}/` + name + "\"\n"
	}
	for name := range strings.FieldsSeq("argocd krew registry kata_containers youki gateway_api typha cinder_csi") {
		settings += name + "_enabled: false\n"
	}
	return files{"hosts.ini": hosts.String(), "group_vars/all.yml": settings}
}

func BenchmarkOpenAndBuild5000(b *testing.B) {
	content := largeInventory(4997)
	for b.Loop() {
		b.StopTimer()
		inv := load(b, content)
		b.StartTimer()
		s, err := Open(inv, spec.CommandLine{})
		if err == nil {
			_, err = attempt(s)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
