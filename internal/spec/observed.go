package spec

import (
	"net/netip"
	"strconv"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/vars"
)

// Observed is what a survey adds to the inventory. Its maps are keyed by inventory name.
type Observed struct {
	// Facts has the surveyed hosts.
	Facts map[string]*facts.Facts
	// Addresses come from the running cluster. One is used for a host with no ip,
	// unless the host was surveyed and no longer has it.
	Addresses map[string]netip.Addr
	// IPv6Addresses is Addresses for the second address of a dual-stack node.
	IPv6Addresses map[string]netip.Addr
	// Runtimes has the one that a host's kubelet uses, or else those that the host runs.
	Runtimes map[string][]Runtime
	// KubeletFlags has the flags that a host's kubelet had before spray. It keeps those that the inventory has no setting for.
	KubeletFlags map[string][]string
	// Components are the cluster's versions, and beat the inventory's. If Kubernetes is
	// zero, the inventory's pins and the defaults for them are used.
	Components release.Components
	// HostComponents has the hosts whose versions differ from the cluster's.
	HostComponents map[string]release.Components
	// Kept has each surveyed host's settings that stay while the inventory is silent.
	Kept map[string]Kept
	// EveryNode says that the run will converge every node, so that the cluster's objects may depend on a new file there.
	EveryNode bool
	Defaults  Defaults
	// KubeletsSigned says that the API servers can verify the kubelets without cutting off any that runs.
	KubeletsSigned bool
	// Lacks, if set, reports whether the run's bundle lacks an image.
	Lacks func(image string) bool
	// Live is nil for a new cluster.
	Live *Live
	// Without are the hosts being removed; they are left out of the result.
	Without []string
}

// Kept holds what a host runs with, or ran with before spray took it over. It ranks above
// spray's defaults and below the inventory. The spec returns the part that is to be kept further.
type Kept struct {
	// Kubelet holds fields of its configuration. A null stands for a field that it runs without.
	Kubelet kubeletconfig.Document
	// KubeletInForce is set until the kubelet is taken over. It holds all its fields, also those that flags give.
	KubeletInForce kubeletconfig.Document
	// ResolvConf is the file that its kubelet gives to pods now, or empty if it has no kubelet.
	ResolvConf string
	// Containerd is TOML. Limits are lines of its unit.
	Containerd []byte
	Limits     settings.Map
	// RunningContainerd is its configuration as it is now, whoever wrote that.
	RunningContainerd settings.Map
	// DockerRecord is the DockerRegistries of a node that has left Docker, or has begun to, as YAML.
	DockerRecord []byte
	// Docker is set only in a run that moves the node from that Docker to containerd.
	Docker *Docker
	// Runtimes has the installed versions of crun and runsc, as they spell them.
	Runtimes map[string]string
	// Flags has those of the control plane's programs, by program.
	Flags map[string]settings.Map
	// Programs has the installed versions, by the name of the download. Pause and Nginx are tags.
	Programs     map[string]release.Version
	Pause, Nginx string
}

// Live holds a running cluster's settings. A zero field is unknown.
type Live struct {
	Name           string
	DNSDomain      string
	DNSServiceIP   netip.Addr
	Services, Pods netip.Prefix
	NodePrefix     int
	Second         Ranges // of a dual-stack cluster
	// NetworkPlugin is the one that spray manages; cni stands for any other.
	NetworkPlugin string
	KubeProxyMode string
	APIPort       int
	Network       LiveNetwork
}

// LiveNetwork is what a running cluster's plugin and DNS are like. A zero field is unknown, or absent.
type LiveNetwork struct {
	// Others are the plugins that spray did not install.
	Others []string
	// Kubernetes is the control plane's version.
	Kubernetes release.Version
	// PolicyController says that spray's controller of NetworkPolicies runs, and OtherPolicyController that another does.
	PolicyController, OtherPolicyController bool
	// NoNodeRanges says that the controller manager gives Nodes no pod range.
	NoNodeRanges bool

	// OtherDNS describes a DNS whose objects spray's cannot replace.
	OtherDNS   string
	Autoscaled bool
	// DNSApp is the k8s-app label of CoreDNS's pods, which a Deployment cannot change.
	DNSApp string
	// MountsUpstreams says that CoreDNS and its cache read the nodes' UpstreamFile.
	MountsUpstreams bool
	Cache           LiveCache
	// Resolvers returns what a surveyed host's kubelet gives to pods.
	Resolvers func(host string) []netip.Addr
	// Parts holds what each plugin has read of its running copy.
	Parts
}

// LiveCache is the DNS cache on each node.
type LiveCache struct {
	IP              netip.Addr
	App             string
	MountsUpstreams bool
	// Image is set for a cache that Kubespray installed.
	Image string
}

// LiveNetwork returns the running cluster's network. It is empty for a new cluster.
func (p *Reader) LiveNetwork() *LiveNetwork {
	if p.Seen.Live == nil {
		return &LiveNetwork{}
	}
	return &p.Seen.Live.Network
}

// runningValues has the variables whose default is the running cluster's value, also for templates.
var runningValues = map[vars.Var]func(*Live) string{
	clusterName:  func(l *Live) string { return l.Name },
	dnsDomain:    func(l *Live) string { return l.DNSDomain },
	DNSServiceIP: func(l *Live) string { return l.DNSServiceIP.String() },
	ServiceRange: func(l *Live) string { return l.IPv4().Services.Masked().String() },
	PodRange:     func(l *Live) string { return l.IPv4().Pods.Masked().String() },
	NodePrefix: func(l *Live) string {
		return vars.If(l.NodePrefix > 0 && l.NodePrefix <= 30 && !l.Pods.Addr().Is6(), strconv.Itoa(l.NodePrefix), "")
	},
	APIPort: func(l *Live) string { return strconv.Itoa(l.APIPort) },
}

// DefaultFromCluster makes the running cluster's value the default of v, and returns v. Call it only while packages initialise.
func DefaultFromCluster[V vars.Var](v V, value func(*Live) string) V {
	runningValues[v] = value
	return v
}

// checkLive refuses to change what every pod, Service or certificate of a running cluster depends on.
func (r *Reader) checkLive(c *Cluster) {
	for d, wanted := range map[vars.Var]string{
		clusterName:  c.Name,
		dnsDomain:    c.DNS.Domain,
		DNSServiceIP: c.DNS.ServiceIP.String(),
		APIPort:      strconv.Itoa(c.API.Port),
	} {
		r.RefuseChange(d, wanted)
	}
}
