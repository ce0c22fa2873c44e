package spec

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

// Cilium holds those of that plugin's settings that the hosts are checked for. The rest are in Network.Chart.
type Cilium struct {
	Tunnel        string // vxlan, geneve, disabled
	WireGuard     bool
	ReplacesProxy bool
}

// chartValues are nested values, built up one path at a time.
type chartValues struct{ value }

// set merges maps, as Helm does, and replaces anything else.
func (c *chartValues) set(path string, v value) {
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		v = valueOf(map[string]value{key: v})
	}
	c.value = overlaid(c.value, v)
}

func overlaid(under, over value) value {
	var fields, more map[string]value
	if !under.isMap() || !over.isMap() || json.Unmarshal(under.json, &fields) != nil || json.Unmarshal(over.json, &more) != nil {
		return over
	}
	for key, v := range more {
		fields[key] = overlaid(fields[key], v)
	}
	return valueOf(fields)
}

func (r *reader) cilium(n *Network, c *Cluster) {
	n.Version = r.pluginVersion("Cilium", release.Cilium, ciliumVersion, r.liveNetwork().Cilium.Version, c.Release.Kubernetes)
	r.checkCiliumStep(n.Version, c.Release.Kubernetes)
	encrypted, cipher := ciliumEncrypt.get(r), ciliumCipher.get(r)
	n.Cilium = Cilium{Tunnel: kept(r, ciliumTunnel, ""), WireGuard: encrypted && cipher == "wireguard", ReplacesProxy: r.ciliumReplacesProxy()}
	if live := r.liveNetwork().Cilium; !live.Version.IsZero() && live.ReplacesProxy != n.Cilium.ReplacesProxy {
		r.refuse(fmt.Sprintf("cannot change on a running cluster, which has %t while the inventory has %t", live.ReplacesProxy, n.Cilium.ReplacesProxy),
			fmt.Sprintf("put %t back, or reset the cluster and build it anew", live.ReplacesProxy), ciliumReplaces.declaration)
	}

	var v chartValues
	r.ciliumRouting(&v, n)
	r.ciliumImages(&v, n, c.DNS.Domain)
	// Every node reaches the API there without a Service, for which Cilium itself may be needed.
	host, port := "127.0.0.1", strconv.Itoa(c.API.Port)
	if !c.API.Proxy {
		host, port, _ = net.SplitHostPort(c.API.Balancer) // checked with the API
	}
	v.set("k8sServiceHost", valueOf(host))
	v.set("k8sServicePort", valueOf(port))
	v.set("operator.replicas", valueOf(min(2, len(c.Nodes()))))
	// Else a changed setting reaches only the pods that happen to restart.
	v.set("rollOutCiliumPods", valueOf(true))
	v.set("operator.rollOutPods", valueOf(true))
	if encrypted {
		v.set("encryption.enabled", valueOf(true))
		v.set("encryption.type", valueOf(cipher))
	}
	if ciliumPortmap.get(r) {
		v.set("cni.chainingMode", valueOf("portmap"))
	}
	for _, b := range ciliumValues {
		if given, _ := b.read(r); !given.blank() {
			v.set(b.target, given)
		}
	}
	if extra := ciliumExtra.get(r); extra != nil {
		v.value = overlaid(v.value, valueOf(extra))
	}
	chart := addon.File{Name: "cilium", Version: n.Version.Bare(), Repo: r.hideLogin(ciliumRepo.get(r)), Chart: "cilium"}
	n.Chart = &addon.Chart{File: chart, Values: r.yaml(v.value)}
}

// checkCiliumStep refuses to skip a minor. A later hop of an upgrade starts from another version than the one that runs now.
func (r *reader) checkCiliumStep(wanted, kubernetes release.Version) {
	live := r.liveNetwork()
	running := live.Cilium.Version
	if gap := wanted.Minor - running.Minor; running.IsZero() || kubernetes.Minor > live.Kubernetes.Minor+1 || gap >= -1 && gap <= 1 {
		return
	}
	r.refuse(fmt.Sprintf("Cilium moves one minor at a time, and the cluster has %s while %s is wanted", running.Bare(), wanted.Bare()),
		"set cilium_version to each minor between them in turn, and run `spray cluster`", ciliumVersion.declaration)
}

func (r *reader) ciliumReplacesProxy() bool {
	written, set := ciliumReplaces.lookup(r)
	on, _ := parseBool(written)
	return on || written == "strict" || !set && r.liveNetwork().Cilium.ReplacesProxy
}

func (r *reader) ciliumRouting(v *chartValues, n *Network) {
	pool, native := kept(r, ciliumRange, n.Pods), n.Cilium.Tunnel == "disabled"
	v.set("ipam.mode", valueOf(kept(r, ciliumIPAM, "")))
	v.set("ipam.operator.clusterPoolIPv4PodCIDRList", valueOf([]string{pool.String()}))
	v.set("ipam.operator.clusterPoolIPv4MaskSize", valueOf(kept(r, ciliumMask, n.NodePrefix)))
	if native {
		v.set("ipv4NativeRoutingCIDR", valueOf(pool))
	}
	if !n.Version.AtLeast(1, 14) {
		v.set("tunnel", valueOf(n.Cilium.Tunnel))
		v.set("kubeProxyReplacement", valueOf(choose(n.Cilium.ReplacesProxy, "strict", "disabled")))
		return
	}
	v.set("kubeProxyReplacement", valueOf(strconv.FormatBool(n.Cilium.ReplacesProxy)))
	if v.set("routingMode", valueOf(choose(native, "native", "tunnel"))); !native {
		v.set("tunnelProtocol", valueOf(n.Cilium.Tunnel))
	}
}

func (r *reader) ciliumImages(v *chartValues, n *Network, domain string) {
	quay := quayRepo.get(r) + "/cilium/"
	// The chart adds suffix to the name itself. Its digests hold only for the publisher's registry.
	image := func(path string, vars pluginImage, name, suffix string) string {
		repo, tag := vars.repo.or(r, quay+name), vars.tag.or(r, n.Version.String())
		v.set(path+".repository", valueOf(repo))
		v.set(path+".tag", valueOf(tag))
		v.set(path+".useDigest", valueOf(false))
		return repo + suffix + ":" + tag
	}
	n.Images = []string{image("image", ciliumAgentImage, "cilium", ""), image("operator.image", ciliumOperatorImage, "operator", "-generic")}
	// Envoy runs inside the agent: only the chart knows the tag of its own image.
	v.set("envoy.enabled", valueOf(false))

	hubble, relay := ciliumHubble.get(r), image("hubble.relay.image", ciliumRelayImage, "hubble-relay", "")
	if hubble {
		n.Images = append(n.Images, relay)
	}
	v.set("hubble.enabled", valueOf(hubble))
	v.set("hubble.relay.enabled", valueOf(hubble))
	v.set("hubble.peerService.clusterDomain", valueOf(domain))
	v.set("hubble.ui.enabled", valueOf(ciliumUI.or(r, true) && hubble))
	v.set("hubble.ui.frontend.image.repository", valueOf(quay+"hubble-ui"))
	v.set("hubble.ui.backend.image.repository", valueOf(quay+"hubble-ui-backend"))
}
