package kuberouter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var annotations = vars.Kind[[]string]{Name: "a list of key=value", Parse: func(v vars.Value) ([]string, error) {
	items, err := vars.Arguments.Parse(v)
	for _, item := range items {
		if key, _, found := strings.Cut(item, "="); !found || len(validation.IsQualifiedName(key)) > 0 {
			return nil, vars.Unfit(vars.ValueOf(key), "key=value")
		}
	}
	return items, err
}}

var (
	version = vars.Declare(spec.PluginVars, vars.Version, "kube_router_version", "2.11.1",
		"The version of kube-router, as the network plugin and as the controller of NetworkPolicies beside flannel.")
	image = network.ImageVars("kube_router", "cloudnativelabs/kube-router", spec.DockerRepo.Name)

	serviceProxy = vars.Declare(spec.ProxyVars, vars.Boolean, "kube_router_run_service_proxy", "false",
		"With `kube_network_plugin: kube-router`, have kube-router serve Services with IPVS, and run no kube-proxy. "+network.FixedHelp)
	hairpin = vars.Declare(spec.PluginVars, vars.Boolean, "kube_router_support_hairpin_mode", "true",
		"Let a pod under kube-router reach itself through a Service. It holds for new pods.")
	directReturn = vars.Declare(spec.PluginVars, vars.Boolean, "kube_router_enable_dsr", "false",
		"Give kube-router's service proxy containerd's socket, which it needs for direct server return.")
	dnsPolicy = vars.Declare(spec.PluginVars, vars.OneOf("ClusterFirstWithHostNet", "ClusterFirst", "Default"), "kube_router_dns_policy", "ClusterFirstWithHostNet",
		"The DNS policy of kube-router's pods.")
	metrics     = vars.Declare(spec.PluginVars, vars.Boolean, "kube_router_enable_metrics", "false", "Have kube-router serve metrics for Prometheus.")
	metricsPort = vars.Declare(spec.PluginVars, vars.Port, "kube_router_metrics_port", "9255", "The port of kube-router's metrics.")
	metricsPath = vars.Declare(spec.PluginVars, vars.Matching("a path such as /metrics", `/\S*`), "kube_router_metrics_path", "/metrics", "The path of kube-router's metrics.")
	extraArgs   = vars.Declare(spec.PluginVars, vars.Arguments, "kube_router_extra_args", "", "More arguments for kube-router, after spray's.").OnCommandLine()

	flags = []vars.Binding{
		vars.Bind("run-router", spec.PluginVars, vars.Boolean, "kube_router_run_router", "true", "kube-router routes between the nodes' pod ranges."),
		vars.Bind("run-firewall", spec.PluginVars, vars.Boolean, "kube_router_run_firewall", "true", "kube-router enforces NetworkPolicies."),
		vars.Bind("bgp-graceful-restart", spec.PluginVars, vars.Boolean, "kube_router_bgp_graceful_restart", "true", "Routes stay while kube-router restarts."),
		vars.Bind("advertise-cluster-ip", spec.PluginVars, vars.Boolean, "kube_router_advertise_cluster_ip", "", "kube-router tells its peers the cluster addresses of Services."),
		vars.Bind("advertise-external-ip", spec.PluginVars, vars.Boolean, "kube_router_advertise_external_ip", "", "kube-router tells its peers the external addresses of Services."),
		vars.Bind("advertise-loadbalancer-ip", spec.PluginVars, vars.Boolean, "kube_router_advertise_loadbalancer_ip", "", "kube-router tells its peers the addresses of load balancers."),
		vars.Bind("cluster-asn", spec.PluginVars, vars.ASNumber, "kube_router_cluster_asn", "", "It is the AS number of kube-router's nodes."),
		vars.Bind("peer-router-ips", spec.PluginVars, vars.ListOf("a list of addresses", vars.IP), "kube_router_peer_router_ips", "", "Every node peers with these routers."),
		vars.Bind("peer-router-asns", spec.PluginVars, vars.ListOf("a list of AS numbers", vars.ASNumber), "kube_router_peer_router_asns", "", "Give one for each of kube-router's peers."),
		vars.Bind("peer-router-ports", spec.PluginVars, vars.ListOf("a list of ports", vars.Port), "kube_router_peer_router_ports", "", "Give one for each of kube-router's peers, or none."),
	}

	allAnnotations    = vars.Declare(spec.RoutingVars, annotations, "kube_router_annotations_all", "", "Annotations for kube-router on every Node.")
	planeAnnotations  = vars.Declare(spec.RoutingVars, annotations, "kube_router_annotations_master", "", "Annotations for kube-router on the Nodes of control planes.")
	workerAnnotations = vars.Declare(spec.RoutingVars, annotations, "kube_router_annotations_node", "", "Annotations for kube-router on the Nodes of workers.")
)

// Settings holds kube-router's settings.
type Settings struct {
	Image, DNSPolicy      string
	Args                  []string
	ServiceProxy, Hairpin bool
	MetricsPort           int // 0 for none
	MetricsPath           string
	RuntimeSocket         string // empty unless the pod needs it
}

// Image returns kube-router's image.
func Image(r *spec.Reader) string {
	return image.Get(r, spec.HubRepo(r)+"/cloudnativelabs/kube-router", version.Get(r).String())
}

// CheckVersion refuses a kube-router that would not enforce policies over IPv6.
func CheckVersion(r *spec.Reader, c *spec.Cluster) {
	if v := version.Get(r); c.Network.IPv6().Used() && v.Before(release.Version{Major: 2, Minor: 1, Patch: 1}) {
		r.Refuse("kube-router "+v.Bare()+" cannot enforce NetworkPolicies over IPv6", "give 2.1.1 or newer", version)
	}
}

// FamilyFlags returns the flags that tell kube-router the cluster's IP families and service ranges.
func FamilyFlags(c *spec.Cluster) []string {
	all := []string{"--service-cluster-ip-range=" + c.Network.ServiceRanges()}
	if c.Network.IPv6().Used() {
		all = append(all, "--enable-ipv6=true", "--enable-ipv4="+strconv.FormatBool(c.Network.IPv4().Used()))
	}
	return all
}

func readSettings(r *spec.Reader, c *spec.Cluster) Settings {
	if r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 21) {
		r.Refuse("spray's kube-router needs Kubernetes 1.21", "choose another plugin", network.Chosen)
	}
	CheckVersion(r, c)
	r.Observe(serviceProxy, spec.Part[running](r.LiveNetwork()).serviceProxy)
	s := Settings{Image: Image(r), DNSPolicy: dnsPolicy.Get(r), ServiceProxy: network.Fixed(r, serviceProxy, false), Hairpin: hairpin.Get(r)}
	given := vars.Bound(r, flags)
	checkPeers(r, given)
	// spray writes the CNI configuration, so that a dry run shows it.
	given["enable-cni"], given["hostname-override"] = "false", "$(NODE_NAME)"
	given["run-service-proxy"], given["service-node-port-range"] = strconv.FormatBool(s.ServiceProxy), c.Network.NodePorts
	if !c.Network.IPv4().Used() {
		given["router-id"] = "generate"
	}
	if metrics.Get(r) {
		s.MetricsPort, s.MetricsPath = metricsPort.Get(r), metricsPath.Get(r)
		given["metrics-port"], given["metrics-path"] = strconv.Itoa(s.MetricsPort), s.MetricsPath
	}
	if directReturn.Get(r) {
		s.RuntimeSocket, given["runtime-endpoint"] = strings.TrimPrefix(spec.ContainerdEndpoint, "unix://"), spec.ContainerdEndpoint
	}
	for _, flag := range slices.Sorted(maps.Keys(given)) {
		s.Args = append(s.Args, "--"+flag+"="+given[flag])
	}
	s.Args = append(s.Args, FamilyFlags(c)...)
	for _, arg := range extraArgs.Get(r) {
		if passwords, found := strings.CutPrefix(arg, "--peer-router-passwords="); found {
			r.Hide(passwords)
		}
		s.Args = append(s.Args, arg)
	}
	return s
}

// checkPeers refuses lists of peers' addresses, AS numbers and ports that do not pair up.
func checkPeers(r *spec.Reader, given map[string]string) {
	count := func(flag string) int { return len(strings.Fields(strings.ReplaceAll(given[flag], ",", " "))) }
	if peers, numbers, ports := count("peer-router-ips"), count("peer-router-asns"), count("peer-router-ports"); peers != numbers || ports != 0 && ports != peers {
		var involved []vars.Var
		for _, b := range flags {
			if strings.HasPrefix(b.Target, "peer-") {
				involved = append(involved, b)
			}
		}
		r.Refuse(fmt.Sprintf("kube-router's peers have %d addresses, %d AS numbers and %d ports", peers, numbers, ports), "give one of each for every peer", involved...)
	}
}

func readAnnotations(h spec.HostReader) map[string]string {
	all := map[string]string{}
	for _, item := range slices.Concat(vars.If(h.ControlPlane, planeAnnotations.Get(h), nil), vars.If(h.Worker, workerAnnotations.Get(h), nil), allAnnotations.Get(h)) {
		key, value, _ := strings.Cut(item, "=")
		if all[key] = value; strings.Contains(key, "password") {
			h.Hide(value)
		}
	}
	return all
}

// running holds what the survey has read of a running kube-router.
type running struct{ serviceProxy string }

func readRunning(_ context.Context, o survey.PluginObjects, live *spec.LiveNetwork) error {
	for _, c := range o.Spec.Template.Spec.Containers {
		for _, arg := range c.Args {
			if value, found := strings.CutPrefix(arg, "--run-service-proxy="); found {
				spec.SetPart(live, running{strings.ToLower(value)})
			}
		}
	}
	return nil
}
