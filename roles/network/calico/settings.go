package calico

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var (
	detection = vars.Matching("first-found, kubernetes-internal-ip, or can-reach=, interface=, skip-interface= or cidr= with a value",
		`first-found|kubernetes-internal-ip|(can-reach|interface|skip-interface|cidr)=\S+`)
	logLevel = vars.Matching("debug, info, warning, error or fatal", `(?i)debug|info|warning|error|fatal`)
	seconds  = vars.ScalarOf("a duration such as 30s", func(s string) (string, bool) {
		d, ok := vars.ParseDuration(s)
		return fmt.Sprint(d.Seconds()), ok
	})
	// nodeSelector takes a map, or Kubespray's form, which is a line of YAML.
	nodeSelector = vars.Kind[map[string]string]{Name: vars.Labels.Name, Parse: func(v vars.Value) (map[string]string, error) {
		if text, _ := v.Scalar(); v.Unfolded().IsText() {
			v = vars.ValueOf("{" + text + "}")
		}
		return vars.Labels.Parse(v)
	}}

	calicoVersion = vars.Declare(spec.PluginVars, vars.Version, "calico_version", "", "The version of Calico. "+network.VersionHelp)
	calicoURL     = vars.Declare(spec.PluginVars, vars.WebURL, "calico_manifest_url", "",
		"The URL of Calico's manifest. The default is the publisher's `calico.yaml`, or with Typha `calico-typha.yaml`, under `raw_github_url`.")
	calicoChecksum = vars.Declare(spec.PluginVars, vars.Checksum, "calico_manifest_checksum", "",
		"The checksum of Calico's manifest. It needs `calico_version`.")
	calicoBackend = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "bird", "none"), "calico_network_backend", "",
		"How Calico carries routes. The default is `vxlan`, or `bird` (BGP) where VXLAN is off. "+network.FixedHelp)
	calicoVNI       = vars.Declare(spec.PluginVars, vars.VXLANID, "calico_vxlan_vni", "4096", "Calico's VXLAN ID. "+network.FixedHelp)
	calicoPort      = vars.Declare(spec.PluginVars, vars.Port, "calico_vxlan_port", "4789", "Calico's VXLAN port. "+network.FixedHelp)
	calicoNAT       = vars.Declare(spec.PluginVars, vars.Boolean, "nat_outgoing", "true", "Masquerade what leaves Calico's pool.")
	calicoMTU       = vars.Declare(spec.PluginVars, vars.MTU, "calico_veth_mtu calico_mtu", "0", "The MTU of Calico's pod interfaces and tunnels.")
	calicoNAT6      = vars.Declare(spec.PluginVars, vars.Boolean, "nat_outgoing_ipv6", "false", "Masquerade what leaves Calico's IPv6 pool.")
	calicoDetection = vars.Declare(spec.PluginVars, detection, "calico_ip_auto_method", "",
		"How Calico finds a node's address. The default is the node's own address.")
	calicoDetection6 = vars.Declare(spec.PluginVars, detection, "calico_ip6_auto_method", "",
		"How Calico finds a node's IPv6 address. The default is the node's own address.")
	calicoNetwork = vars.Declare(spec.PluginVars, vars.Matching("a name of letters, digits and -_.", `[A-Za-z0-9][\w.-]*`), "calico_cni_name", "k8s-pod-network",
		"The name of Calico's CNI network. "+network.FixedHelp)
	calicoWireGuard = vars.Declare(spec.PluginVars, vars.Boolean, "calico_wireguard_enabled", "false", "Encrypt Calico's traffic between nodes.")
	calicoBPF       = vars.Declare(spec.PluginVars, vars.Boolean, "calico_bpf_enabled", "false",
		"Use Calico's eBPF data plane, which also serves Services. Add `kube_proxy_remove: true` on a new cluster.")
	calicoSource = vars.Declare(spec.PluginVars, vars.Boolean, "calico_use_default_route_src_ipaddr", "false",
		"Have a node reach Calico's pods from its own address.")

	nodeResources    = network.ResourceVars("calico_node", "calico-node", "150m", "64M", "0", "500M")
	nodePlaces       = vars.Declare(spec.PluginVars, nodeSelector, "calico_ds_nodeselector", "", "The labels of the nodes that run calico-node. The default is all that run Linux.")
	livenessTimeout  = vars.Declare(spec.PluginVars, vars.Between("seconds", 1, 3600), "calico_node_livenessprobe_timeout", "", "The seconds that calico-node's liveness probe may take.")
	readinessTimeout = vars.Declare(spec.PluginVars, vars.Between("seconds", 1, 3600), "calico_node_readinessprobe_timeout", "", "The seconds that calico-node's readiness probe may take.")

	controllerResources = network.ResourceVars("calico_policy_controller", "calico-kube-controllers", "30m", "64M", "1000m", "256M")
	controllerPlaces    = vars.Declare(spec.PluginVars, nodeSelector, "calico_policy_controller_deployment_nodeselector", "",
		"The labels of the nodes that may run calico-kube-controllers.")
	controllerTolerations = vars.Declare(spec.PluginVars, vars.Tolerations, "policy_controller_extra_tolerations", "", "More tolerations for calico-kube-controllers.")
	controllerEnv         = []vars.Binding{vars.Bind("LOG_LEVEL", spec.PluginVars, logLevel, "calico_policy_controller_log_level", "", "It is the log level of calico-kube-controllers.")}

	calicoNodeImage   = network.ImageVars("calico_node", "calico/node", "quay_image_repo")
	calicoCNIImage    = network.ImageVars("calico_cni", "calico/cni", "quay_image_repo")
	calicoPolicyImage = network.ImageVars("calico_policy", "calico/kube-controllers", "quay_image_repo")

	calicoEnv = []vars.Binding{
		vars.Bind("FELIX_DEFAULTENDPOINTTOHOSTACTION", spec.PluginVars, vars.OneOf("RETURN", "ACCEPT", "DROP"), "calico_endpoint_to_host_action", "RETURN", ""),
		vars.Bind("FELIX_LOGSEVERITYSCREEN", spec.PluginVars, logLevel, "calico_loglevel calico_felix_log_severity_screen", "info", ""),
		vars.Bind("FELIX_IPTABLESBACKEND", spec.PluginVars, vars.OneOf("Auto", "Legacy", "NFT"), "calico_iptables_backend", "", ""),
		vars.Bind("FELIX_CHAININSERTMODE", spec.PluginVars, vars.OneOf("Insert", "Append"), "calico_felix_chaininsertmode", "", ""),
		vars.Bind("FELIX_MTUIFACEPATTERN", spec.PluginVars, vars.Regexp, "calico_felix_mtu_iface_pattern", "", ""),
		vars.Bind("FELIX_FEATUREDETECTOVERRIDE", spec.PluginVars, vars.Word, "calico_feature_detect_override", "", ""),
		vars.Bind("FELIX_USAGEREPORTINGENABLED", spec.PluginVars, vars.Boolean, "calico_usage_reporting", "false", ""),
		vars.Bind("FELIX_PROMETHEUSMETRICSENABLED", spec.PluginVars, vars.Boolean, "calico_felix_prometheusmetricsenabled", "", ""),
		vars.Bind("FELIX_PROMETHEUSMETRICSPORT", spec.PluginVars, vars.Port, "calico_felix_prometheusmetricsport", "", ""),
		vars.Bind("FELIX_PROMETHEUSGOMETRICSENABLED", spec.PluginVars, vars.Boolean, "calico_felix_prometheusgometricsenabled", "", ""),
		vars.Bind("FELIX_PROMETHEUSPROCESSMETRICSENABLED", spec.PluginVars, vars.Boolean, "calico_felix_prometheusprocessmetricsenabled", "", ""),
		vars.Bind("FELIX_BPFLOGLEVEL", spec.PluginVars, vars.Matching("Off, Info or Debug", `(?i)off|info|debug`), "calico_bpf_log_level", "", ""),
		vars.Bind("FELIX_BPFEXTERNALSERVICEMODE", spec.PluginVars, vars.Matching("Tunnel or DSR", `(?i)tunnel|dsr`), "calico_bpf_service_mode", "", ""),
		vars.Bind("FELIX_FLOATINGIPS", spec.PluginVars, vars.OneOf("Enabled", "Disabled"), "calico_felix_floating_ips", "", ""),
		calicoNFTables,
		vars.Bind("FELIX_REPORTINGINTERVALSECS", spec.PluginVars, seconds, "calico_felix_reporting_interval", "", ""),
		vars.Bind("FELIX_IPTABLESLOCKTIMEOUTSECS", spec.PluginVars, seconds, "calico_iptables_lock_timeout_secs", "", ""),
		vars.Bind("FELIX_HEALTHHOST", spec.PluginVars, vars.NameOrIP, "calico_healthhost", "", ""),
		vars.Bind("FELIX_IGNORELOOSERPF", spec.PluginVars, vars.Boolean, "calico_node_ignorelooserpf", "", ""),
		vars.Bind("CALICO_STARTUP_LOGLEVEL", spec.PluginVars, logLevel, "calico_node_startup_loglevel", "", ""),
	}
	calicoExtraEnv = vars.Declare(spec.PluginVars, vars.MapOf("a map of name to value", vars.Matching("a variable's name", `[A-Za-z_]\w*`), vars.Text), "calico_node_extra_envs", "",
		"More environment variables for calico-node. They override spray's.")
)

// Settings holds Calico's settings.
type Settings struct {
	Backend string // vxlan, bird, none
	// Pool is the IPv4 pool, and Pool6 the IPv6 one. That of a family which the cluster lacks is zero.
	Pool, Pool6           Pool
	NAT, NAT6             bool
	IPAM                  *IPAM
	HostLocal             bool
	WireGuard, BPF        bool
	VNI, Port             int
	MTU                   int    // 0 leaves it to Calico
	Detection, Detection6 string // empty: the node's own address
	SourceAddress         bool

	// Network is the name of the CNI network. CNI has the fields of Calico's plugin that differ from the published ones.
	Network string
	CNI     map[string]vars.Value
	Env     map[string]string // of calico-node; it overrides all else

	Nodes, Controllers                workload
	LivenessTimeout, ReadinessTimeout int
	BGP                               BGP
	Typha                             Typha
	APIServer                         APIServer

	NodeImage, CNIImage, ControllersImage string
}

func configure(r *spec.Reader, c *spec.Cluster) {
	n, a, live := &c.Network, network.Addon(c), spec.Part[Running](r.LiveNetwork())
	live.observe(r)
	n.Version = network.PluginVersion(r, "Calico", releases, calicoVersion, live.Version, c.Release.Kubernetes)
	a.Files = []addon.File{manifest(r, n.Version, vars.If(typhaEnabled.Get(r), calicoTypha, "calico"), calicoURL, calicoChecksum)}
	if live.OnEtcd {
		r.Refuse("the running Calico keeps its data in etcd, and spray's would start with none of it",
			"take calico out of addons_adopt, or migrate it to the Kubernetes datastore first", network.Chosen)
	}

	quay, tag := spec.QuayRepo.Get(r)+"/calico/", n.Version.String()
	s := spec.SetPart(c, Settings{
		NAT: calicoNAT.Get(r), NAT6: calicoNAT6.Get(r), IPAM: readIPAM(r), HostLocal: network.Fixed(r, hostLocal, false),
		WireGuard: calicoWireGuard.Get(r), BPF: calicoBPF.Get(r), VNI: network.Fixed(r, calicoVNI, 0), Port: network.Fixed(r, calicoPort, 0),
		MTU: calicoMTU.Get(r), Detection: calicoDetection.Get(r), Detection6: calicoDetection6.Get(r), SourceAddress: calicoSource.Get(r),
		Network: network.Fixed(r, calicoNetwork, ""), Env: vars.Bound(r, calicoEnv),

		Nodes:           workload{Resources: nodeResources.Get(r), NodeSelector: nodePlaces.Get(r)},
		Controllers:     workload{controllerResources.Get(r), controllerPlaces.Get(r), controllerTolerations.Get(r), vars.Bound(r, controllerEnv)},
		LivenessTimeout: livenessTimeout.Get(r), ReadinessTimeout: readinessTimeout.Get(r),

		NodeImage: calicoNodeImage.Get(r, quay+"node", tag), CNIImage: calicoCNIImage.Get(r, quay+"cni", tag),
		ControllersImage: calicoPolicyImage.Get(r, quay+"kube-controllers", tag),
	})
	s.Pool, s.Pool6 = readPools(r, c, live.Pools)
	tunnels := func(p Pool) bool { return p.VXLAN != never }
	routed := slices.ContainsFunc(s.pools(), func(p Pool) bool { return !tunnels(p) })
	s.Backend = network.Fixed(r, calicoBackend, vars.If(routed, "bird", "vxlan"))
	s.CNI, s.BGP = readCNI(r, s), readBGP(r, c, s.Backend)
	s.Env["FELIX_KUBENODEPORTRANGES"] = strings.Replace(n.NodePorts, "-", ":", 1)
	maps.Copy(s.Env, calicoExtraEnv.Get(r))

	a.Signs, a.RollOnConfig, a.Adjust = []string{"calico/node"}, true, func(o *addon.Objects) { adjust(o, c) }
	n.Images, n.VXLAN, n.NodeRanges = []string{s.CNIImage, s.NodeImage}, slices.ContainsFunc(s.pools(), tunnels), s.HostLocal
	n.Link = vars.If(n.VXLAN, vars.If(s.Pool.Range.IsValid(), "vxlan.calico", "vxlan-v6.calico"), "wireguard.cali")
	n.Listens(n.VXLAN, spec.Port{Number: s.Port, UDP: true})
	n.Listens(s.Backend == "bird", spec.Port{Number: bgpPort.Get(r)})
	n.Listens(s.WireGuard, spec.Port{Number: vars.If(s.Pool.Range.IsValid(), 51820, 51821), UDP: true})
	n.Listens(true, spec.Port{Number: 9099, Local: true})
	s.Typha, s.APIServer = readTypha(r, c, quay, tag), readAPIServer(r, c, a, quay, tag)
	checkFeatures(r, c, s)
}

// checkFeatures refuses what this Calico, or kube-proxy beside it, cannot do.
func checkFeatures(r *spec.Reader, c *spec.Cluster, s *Settings) {
	v := c.Network.Version
	needs := func(asked bool, minor int, what, fix string, by vars.Var) {
		if asked && r.KnowsVersion() && !v.IsZero() && !v.AtLeast(3, minor) {
			r.Refuse(fmt.Sprintf("%s needs Calico 3.%d, and this is %s", what, minor, v.Line()), fix, by)
		}
	}
	needs(s.Env["FELIX_NFTABLESMODE"] == "Enabled", 29, "nftables", "set Disabled", calicoNFTables)
	needs(s.BPF, 16, "eBPF", "set false", calicoBPF)
	needs(s.Pool6.Range.IsValid() && s.Pool6.VXLAN != never, 23, "VXLAN over IPv6", "set Never, with calico_network_backend: bird", ipv6Pool.vxlan)
	r.AtEnd(func() { // kube-proxy's variables are read later
		if s.BPF && c.KubeProxy.Enabled && c.KubeProxy.Mode == "ipvs" {
			r.Refuse("is true, but Calico's eBPF does not work beside kube-proxy's ipvs mode", "set kube_proxy_mode: iptables, or kube_proxy_remove: true", calicoBPF)
		}
	})
}

// manifest returns one of the publisher's files, or the one that the inventory names in its place.
func manifest(r *spec.Reader, v release.Version, name string, url, checksum *vars.Variable[string]) addon.File {
	if checksum.Get(r) != "" && !r.IsSet(calicoVersion) {
		r.Refuse("holds for one version, and the version follows that of Kubernetes", "set calico_version too", checksum)
	}
	return addon.File{
		Name: name, Version: v.Bare(), URL: r.HideLogin(url.Or(r, manifestURL(spec.RawGitHubURL.Get(r), v, name))), Checksum: checksum.Get(r), ChecksumVar: checksum.Name,
	}
}

var calicoNFTables = vars.Bind("FELIX_NFTABLESMODE", spec.PluginVars, vars.OneOf("Enabled", "Disabled"), "calico_nftable_mode", "", "")

var releases = network.Releases{
	network.Release("3.9.6", 12, 12, 16), network.Release("3.16.10", 16, 16, 19), network.Release("3.20.6", 19, 19, 21),
	network.Release("3.24.6", 22, 22, 25), network.Release("3.25.2", 23, 23, 28), network.Release("3.26.5", 24, 24, 28), network.Release("3.27.5", 27, 27, 29),
	network.Release("3.28.5", 28, 27, 30), network.Release("3.29.6", 29, 29, 32), network.Release("3.30.6", 31, 31, 35), network.Release("3.31.7", 32, 32, 35),
	network.Release("3.32.1", 36, 34, 37),
}

// manifestURL returns where the manifest is published. raw is the base for files of GitHub's repositories.
func manifestURL(raw string, v release.Version, name string) string {
	if !v.AtLeast(3, 24) {
		return fmt.Sprintf("https://docs.projectcalico.org/archive/v%s/manifests/%s.yaml", v.Line(), name)
	}
	return fmt.Sprintf("%sprojectcalico/calico/%s/manifests/%s.yaml", strings.TrimRight(raw, "/")+"/", v, name)
}
