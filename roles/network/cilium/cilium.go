// Package cilium installs Cilium from its publisher's chart.
package cilium

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

// Plugin is Cilium.
var Plugin = &network.Plugin{
	Name: "cilium", Agent: "cilium", Configure: configure, ReplacesProxy: replacesProxy,
	Sign: survey.PluginSign{DaemonSet: "cilium", File: "cilium", Read: readRunning},
	Variables: vars.PluginNames{
		All: "cilium*",
		Usual: `cilium_identity_allocation_mode=crd cilium_hubble_install=on|off cilium_hubble_tls_generate=on|off cilium_enable_hubble_metrics=on|off
			cilium_operator_api_serve_addr=127.0.0.1:9234 cilium_bpf_map_dynamic_size_ratio=0.0025 cilium_ip_masq_resync_interval=60s
			cilium_disable_cnp_status_updates=on cilium_enable_remote_node_identity=on cilium_monitor_aggregation_flags=all
			cilium_hubble_export_file_max_backups=5 cilium_hubble_export_file_max_size_mb=10 cilium_hubble_peer_service_cluster_domain==dns_domain`,
		Fatal:      "cilium_identity_allocation_mode cilium_ipsec_* cilium_deploy_additionally cilium_bgp_*",
		Fix:        "give the chart's value in cilium_extra_values instead, or apply Cilium's own resources with addon_manifests",
		Encrypting: "cilium_encryption_enabled cilium_ipsec_enabled",
	},
	Traces: network.Traces{
		Links: []string{"cilium_host", "cilium_vxlan", "cilium_geneve", "cilium_wg0", "lxc_health"}, Unmanaged: []string{"cilium_*", "lxc_health", "lxc????????????"},
		Chains: []string{"(OLD_)?CILIUM_"}, Configs: []string{"05-cilium.conf", "05-cilium.conflist"},
		// Unpinning its links detaches its programs.
		Files: []string{"/sys/fs/bpf/cilium", "/sys/fs/bpf/tc/globals/cilium_*", "/run/cilium", "/var/lib/cilium", "/opt/cni/bin/cilium-cni", "/etc/sysctl.d/99-zzz-override_cilium.conf"},
		Steps: steps.Group{
			network.Unless("delete Cilium's routing rules", `! `+routingRules,
				routingRules+` | while read -r rule; do table=${rule##*lookup }; table=${table%% *}; ip rule delete table "$table"; ip route flush table "$table" || :; done`),
			network.Unless("put back the CNI files that Cilium set aside", `for f in `+setAside+`; do [ ! -e "$f" ] || exit 1; done`,
				`for f in `+setAside+`; do mv -T "$f" "${f%.cilium_bak}"; done`),
		},
	},
}

const (
	routingRules = `ip rule show 2>/dev/null | grep -E 'fwmark 0x[2a]00/0xf00 lookup 200[45]'`
	setAside     = layout.CNIConfigDir + `/*.cilium_bak`
)

// chartValues are nested values, built up one path at a time.
type chartValues struct{ vars.Value }

// set puts v at a dotted path. Like Helm, it merges maps and replaces anything else.
func (c *chartValues) set(path string, v vars.Value) {
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		v = vars.ValueOf(map[string]vars.Value{key: v})
	}
	c.Value = merged(c.Value, v)
}

func merged(under, over vars.Value) vars.Value {
	var fields, more map[string]vars.Value
	if !under.IsMap() || !over.IsMap() || json.Unmarshal(under.JSON, &fields) != nil || json.Unmarshal(over.JSON, &more) != nil {
		return over
	}
	for key, v := range more {
		fields[key] = merged(fields[key], v)
	}
	return vars.ValueOf(fields)
}

func configure(r *spec.Reader, c *spec.Cluster) {
	n, a, live := &c.Network, network.Addon(c), spec.Part[Running](r.LiveNetwork())
	r.Observe(ciliumTunnel, live.Tunnel)
	r.Observe(ciliumIPAM, live.IPAM)
	r.Observe(ciliumRange, live.Range.String())
	r.Observe(ciliumMask, strconv.Itoa(live.Mask))
	r.Observe(ciliumRange6, live.Range6.String())
	r.Observe(ciliumMask6, strconv.Itoa(live.Mask6))
	n.Version = network.PluginVersion(r, "Cilium", releases, ciliumVersion, live.Version, c.Release.Kubernetes)
	checkVersionStep(r, n.Version, c.Release.Kubernetes)
	encrypted, cipher := ciliumEncrypt.Get(r), ciliumCipher.Get(r)
	tunnel := network.Fixed(r, ciliumTunnel, "")
	n.ReplacesProxy = replacesProxy(r) || !r.IsSet(ciliumReplaces) && live.ReplacesProxy
	n.Link, n.VXLAN = "cilium_host", tunnel == "vxlan"
	n.Listens(n.VXLAN, spec.Port{Number: 8472, UDP: true})
	n.Listens(tunnel == "geneve", spec.Port{Number: 6081, UDP: true})
	n.Listens(encrypted && cipher == "wireguard", spec.Port{Number: 51871, UDP: true})
	n.Listens(true, spec.Port{Number: 4240})
	if !live.Version.IsZero() && live.ReplacesProxy != n.ReplacesProxy {
		r.Refuse(fmt.Sprintf("cannot change on a running cluster, which has %t while the inventory has %t", live.ReplacesProxy, n.ReplacesProxy),
			fmt.Sprintf("put %t back, or reset the cluster and build it again", live.ReplacesProxy), ciliumReplaces)
	}

	var v chartValues
	setRouting(r, &v, n, tunnel)
	a.Images = setImages(r, &v, n, c.DNS.Domain)
	n.Images, a.Signs = a.Images[:1], []string{"cilium/cilium"}
	// Hubble tolerates no taint, so it may have nowhere to run.
	a.Awaits = func(_, name string) bool { return name == "cilium" || name == "cilium-operator" }
	// Every node reaches the API there without a Service, for which Cilium itself may be needed.
	host, port, _ := net.SplitHostPort(spec.NodeEndpoint(c)) // checked with the API
	v.set("k8sServiceHost", vars.ValueOf(host))
	v.set("k8sServicePort", vars.ValueOf(port))
	v.set("operator.replicas", vars.ValueOf(min(2, len(c.Nodes()))))
	// Otherwise a changed setting reaches only the pods that happen to restart.
	v.set("rollOutCiliumPods", vars.ValueOf(true))
	v.set("operator.rollOutPods", vars.ValueOf(true))
	if encrypted {
		v.set("encryption.enabled", vars.ValueOf(true))
		v.set("encryption.type", vars.ValueOf(cipher))
	}
	if ciliumPortmap.Get(r) {
		v.set("cni.chainingMode", vars.ValueOf("portmap"))
	}
	if network.Multus.Get(r) { // or Cilium would set its configuration aside
		v.set("cni.exclusive", vars.ValueOf(false))
	}
	setResources(r, &v)
	for _, b := range ciliumValues {
		if given, _ := b.Read(r); !given.Blank() {
			v.set(b.Target, given)
		}
	}
	if extra := ciliumExtra.Get(r); extra != nil {
		v.Value = merged(v.Value, vars.ValueOf(extra))
	}
	chart := addon.File{Name: "cilium", Version: n.Version.Bare(), Repo: r.HideLogin(ciliumRepo.Get(r)), Chart: "cilium"}
	a.Chart = &addon.Chart{File: chart, Values: r.YAML(v.Value)}
}

// checkVersionStep refuses to skip a minor. A later hop of an upgrade starts from another version than the one that runs now.
func checkVersionStep(r *spec.Reader, wanted, kubernetes release.Version) {
	live := r.LiveNetwork()
	running := spec.Part[Running](live).Version
	if gap := wanted.Minor - running.Minor; running.IsZero() || kubernetes.Minor > live.Kubernetes.Minor+1 || gap >= -1 && gap <= 1 {
		return
	}
	r.Refuse(fmt.Sprintf("Cilium moves one minor at a time, and the cluster has %s while %s is wanted", running.Bare(), wanted.Bare()),
		"set cilium_version to each minor between them in turn, and run `spray cluster`", ciliumVersion)
}

func setRouting(r *spec.Reader, v *chartValues, n *spec.Network, tunnel string) {
	native := tunnel == "disabled"
	v.set("ipam.mode", vars.ValueOf(network.Fixed(r, ciliumIPAM, "")))
	for _, f := range n.Families() {
		family := vars.If(f.Is6(), "v6", "v4")
		pool := network.Fixed(r, vars.If(f.Is6(), ciliumRange6, ciliumRange), f.Pods)
		v.set("ipam.operator.clusterPoolIP"+family+"PodCIDRList", vars.ValueOf([]string{pool.String()}))
		v.set("ipam.operator.clusterPoolIP"+family+"MaskSize", vars.ValueOf(network.Fixed(r, vars.If(f.Is6(), ciliumMask6, ciliumMask), f.NodePrefix)))
		if native {
			v.set("ip"+family+"NativeRoutingCIDR", vars.ValueOf(pool))
		}
	}
	for on, f := range map[*vars.Variable[bool]]spec.Ranges{ciliumIPv4: n.IPv4(), ciliumIPv6: n.IPv6()} {
		if on.Or(r, f.Used()) != f.Used() {
			r.Refuse("must agree with the cluster's IP families", "remove it, and use ipv4_stack and ipv6_stack", on)
		}
	}
	if n.IPv6().Used() {
		v.set("ipv6.enabled", vars.ValueOf(true))
		v.set("ipv4.enabled", vars.ValueOf(n.IPv4().Used()))
	}
	if !n.IPv4().Used() && !native {
		if !n.Version.AtLeast(1, 18) {
			r.Refuse("Cilium before 1.18 has no tunnel over IPv6", "set cilium_tunnel_mode: disabled", ciliumTunnel, spec.IPv6Stack)
		}
		v.set("underlayProtocol", vars.ValueOf("ipv6"))
	}
	if !n.Version.AtLeast(1, 14) {
		v.set("tunnel", vars.ValueOf(tunnel))
		v.set("kubeProxyReplacement", vars.ValueOf(vars.If(n.ReplacesProxy, "strict", "disabled")))
		return
	}
	v.set("kubeProxyReplacement", vars.ValueOf(strconv.FormatBool(n.ReplacesProxy)))
	if v.set("routingMode", vars.ValueOf(vars.If(native, "native", "tunnel"))); !native {
		v.set("tunnelProtocol", vars.ValueOf(tunnel))
	}
}

func setResources(r *spec.Reader, v *chartValues) {
	if resources := ciliumResources.Get(r); resources != nil {
		v.set("resources", vars.ValueOf(resources))
	}
}

// setImages sets the chart's images, and returns them, the agent's first.
func setImages(r *spec.Reader, v *chartValues, n *spec.Network, domain string) (images []string) {
	quay := spec.QuayRepo.Get(r) + "/cilium/"
	// The chart adds suffix to the name itself. Its digests hold only for the publisher's registry.
	image := func(path string, named network.PluginImage, name, suffix string) string {
		repo, tag := named.Repo.Or(r, quay+name), named.Tag.Or(r, n.Version.String())
		v.set(path+".repository", vars.ValueOf(repo))
		v.set(path+".tag", vars.ValueOf(tag))
		v.set(path+".useDigest", vars.ValueOf(false))
		return repo + suffix + ":" + tag
	}
	images = []string{image("image", ciliumAgentImage, "cilium", ""), image("operator.image", ciliumOperatorImage, "operator", "-generic")}
	// Envoy runs inside the agent: only the chart knows the tag of its own image.
	v.set("envoy.enabled", vars.ValueOf(false))

	hubble, relay := ciliumHubble.Get(r), image("hubble.relay.image", ciliumRelayImage, "hubble-relay", "")
	if hubble {
		images = append(images, relay)
	}
	v.set("hubble.enabled", vars.ValueOf(hubble))
	v.set("hubble.relay.enabled", vars.ValueOf(hubble))
	v.set("hubble.peerService.clusterDomain", vars.ValueOf(domain))
	v.set("hubble.ui.enabled", vars.ValueOf(ciliumUI.Or(r, true) && hubble))
	v.set("hubble.ui.frontend.image.repository", vars.ValueOf(quay+"hubble-ui"))
	v.set("hubble.ui.backend.image.repository", vars.ValueOf(quay+"hubble-ui-backend"))
	return images
}

// Running holds what the survey has read of a running Cilium.
type Running struct {
	Version       release.Version
	Tunnel, IPAM  string
	Range, Range6 netip.Prefix
	Mask, Mask6   int
	ReplacesProxy bool
}

func readRunning(ctx context.Context, o survey.PluginObjects, live *spec.LiveNetwork) error {
	if o.Name != "cilium" {
		return nil
	}
	data, err := o.ConfigMap(ctx, "cilium-config")
	c := spec.SetPart(live, Running{Version: o.Version(), Tunnel: cmp.Or(data["tunnel-protocol"], data["tunnel"]), IPAM: data["ipam"]})
	if data["routing-mode"] == "native" {
		c.Tunnel = "disabled"
	}
	first, _, _ := strings.Cut(data["cluster-pool-ipv4-cidr"], " ")
	c.Range, _ = netip.ParsePrefix(first)
	c.Mask, _ = strconv.Atoi(data["cluster-pool-ipv4-mask-size"])
	first, _, _ = strings.Cut(data["cluster-pool-ipv6-cidr"], " ")
	c.Range6, _ = netip.ParsePrefix(first)
	c.Mask6, _ = strconv.Atoi(data["cluster-pool-ipv6-mask-size"])
	c.ReplacesProxy = data["kube-proxy-replacement"] == "true" || data["kube-proxy-replacement"] == "strict"
	return err
}

func replacesProxy(r *spec.Reader) bool {
	written := ciliumReplaces.Get(r)
	on, _ := vars.ParseBool(written)
	return on || written == "strict"
}

var releases = network.Releases{
	network.Release("1.13.18", 16, 16, 26), network.Release("1.14.19", 19, 19, 27), network.Release("1.15.19", 27, 26, 29), network.Release("1.16.15", 29, 27, 30),
	network.Release("1.17.9", 31, 29, 32), network.Release("1.18.14", 33, 30, 33), network.Release("1.19.3", 34, 32, 35), network.Release("1.20.1", 35, 33, 37),
}
