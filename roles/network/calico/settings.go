package calico

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var (
	encapsulation = vars.OneOf("Always", "CrossSubnet", "Never")

	calicoVersion = vars.Declare(spec.PluginVars, vars.Version, "calico_version", "", "The version of Calico. "+network.VersionHelp)
	calicoURL     = vars.Declare(spec.PluginVars, vars.WebURL, "calico_manifest_url", "",
		"The URL of Calico's manifest. The default is the publisher's `calico.yaml`, under `raw_github_url`.")
	calicoChecksum = vars.Declare(spec.PluginVars, vars.Checksum, "calico_manifest_checksum", "",
		"The checksum of Calico's manifest. It needs `calico_version`.")
	calicoBackend = vars.Declare(spec.PluginVars, vars.OneOf("vxlan", "bird", "none"), "calico_network_backend", "",
		"How Calico carries routes. The default is `vxlan`, or `bird` (BGP) where VXLAN is off. "+network.FixedHelp)
	calicoVXLAN = vars.Declare(spec.PluginVars, encapsulation, "calico_vxlan_mode", "",
		"When Calico's pool uses VXLAN. The default is `Always`, or `Never` where IPIP is on. "+network.FixedHelp)
	calicoIPIP = vars.Declare(spec.PluginVars, encapsulation, "calico_ipip_mode ipip_mode", "Never",
		"When Calico's pool uses IPIP. "+network.FixedHelp)
	calicoVNI  = vars.Declare(spec.PluginVars, vars.VXLANID, "calico_vxlan_vni", "4096", "Calico's VXLAN ID. "+network.FixedHelp)
	calicoPort = vars.Declare(spec.PluginVars, vars.Port, "calico_vxlan_port", "4789", "Calico's VXLAN port. "+network.FixedHelp)
	calicoPool = vars.Declare(spec.PluginVars, vars.DNSName, "calico_pool_name", "default-pool",
		"The name of Calico's IP pool. "+network.FixedHelp)
	calicoRange = vars.Declare(spec.PluginVars, vars.IPv4Range, "calico_pool_cidr", "",
		"The range of Calico's IP pool. The default is `kube_pods_subnet`, which it must lie within. "+network.FixedHelp)
	calicoBlock = vars.Declare(spec.PluginVars, vars.Between("a prefix length from 20 to 32", 20, 32), "calico_pool_blocksize", "26",
		"The prefix length of the blocks that nodes get from Calico's IP pool. "+network.FixedHelp)
	calicoNAT       = vars.Declare(spec.PluginVars, vars.Boolean, "nat_outgoing", "true", "Masquerade what leaves Calico's pool.")
	calicoMTU       = vars.Declare(spec.PluginVars, vars.MTU, "calico_veth_mtu calico_mtu", "0", "The MTU of Calico's pod interfaces and tunnels.")
	calicoDetection = vars.Declare(spec.PluginVars, vars.Matching("first-found, kubernetes-internal-ip, or can-reach=, interface=, skip-interface= or cidr= with a value",
		`first-found|kubernetes-internal-ip|(can-reach|interface|skip-interface|cidr)=\S+`), "calico_ip_auto_method", "",
		"How Calico finds a node's address. The default is the node's own address.")
	calicoNetwork = vars.Declare(spec.PluginVars, vars.Matching("a name of letters, digits and -_.", `[A-Za-z0-9][\w.-]*`), "calico_cni_name", "k8s-pod-network",
		"The name of Calico's CNI network. "+network.FixedHelp)
	calicoAS = vars.Declare(spec.PluginVars, vars.Between("an AS number", 1, 1<<31-1), "global_as_num", "64512",
		"The AS number of Calico's BGP mesh.")
	calicoWireGuard = vars.Declare(spec.PluginVars, vars.Boolean, "calico_wireguard_enabled", "false", "Encrypt Calico's traffic between nodes.")

	calicoNodeImage   = network.ImageVars("calico_node", "calico/node", "quay_image_repo")
	calicoCNIImage    = network.ImageVars("calico_cni", "calico/cni", "quay_image_repo")
	calicoPolicyImage = network.ImageVars("calico_policy", "calico/kube-controllers", "quay_image_repo")

	calicoEnv = []vars.Binding{
		vars.Bind("FELIX_DEFAULTENDPOINTTOHOSTACTION", spec.PluginVars, vars.OneOf("RETURN", "ACCEPT", "DROP"), "calico_endpoint_to_host_action", "RETURN", ""),
		vars.Bind("FELIX_LOGSEVERITYSCREEN", spec.PluginVars, vars.Matching("debug, info, warning, error or fatal", `(?i)debug|info|warning|error|fatal`), "calico_loglevel", "info", ""),
		vars.Bind("FELIX_IPTABLESBACKEND", spec.PluginVars, vars.OneOf("Auto", "Legacy", "NFT"), "calico_iptables_backend", "", ""),
		vars.Bind("FELIX_CHAININSERTMODE", spec.PluginVars, vars.OneOf("Insert", "Append"), "calico_felix_chaininsertmode", "", ""),
		vars.Bind("FELIX_MTUIFACEPATTERN", spec.PluginVars, vars.Regexp, "calico_felix_mtu_iface_pattern", "", ""),
		vars.Bind("FELIX_FEATUREDETECTOVERRIDE", spec.PluginVars, vars.Word, "calico_feature_detect_override", "", ""),
		vars.Bind("FELIX_USAGEREPORTINGENABLED", spec.PluginVars, vars.Boolean, "calico_usage_reporting", "false", ""),
		vars.Bind("FELIX_PROMETHEUSMETRICSENABLED", spec.PluginVars, vars.Boolean, "calico_felix_prometheusmetricsenabled", "", ""),
		vars.Bind("FELIX_PROMETHEUSMETRICSPORT", spec.PluginVars, vars.Port, "calico_felix_prometheusmetricsport", "", ""),
	}
	calicoExtraEnv = vars.Declare(spec.PluginVars, vars.MapOf("a map of name to value", vars.Matching("a variable's name", `[A-Za-z_]\w*`), vars.Text), "calico_node_extra_envs", "",
		"More environment variables for calico-node. They override spray's.")
)

const never = "Never"

// Settings holds Calico's settings.
type Settings struct {
	Backend        string // vxlan, bird, none
	Pool           Pool
	NAT, WireGuard bool
	VNI, Port      int
	MTU            int    // 0 leaves it to Calico
	Detection      string // empty: the node's own address
	Network        string
	AS             int
	Env            map[string]string // of calico-node; it overrides all else

	NodeImage, CNIImage, ControllersImage string
}

// Pool is where pods get their addresses.
type Pool struct {
	Name        string
	Range       netip.Prefix
	BlockSize   int
	IPIP, VXLAN string // Always, CrossSubnet, Never
}

func configure(r *spec.Reader, c *spec.Cluster) {
	n, a, live := &c.Network, network.Addon(c), spec.Part[Running](r.LiveNetwork())
	live.observe(r)
	n.Version = network.PluginVersion(r, "Calico", releases, calicoVersion, live.Version, c.Release.Kubernetes)
	a.Files = []addon.File{{
		Name: "calico", Version: n.Version.Bare(), URL: r.HideLogin(calicoURL.Or(r, manifestURL(spec.RawGitHubURL.Get(r), n.Version))),
		Checksum: calicoChecksum.Get(r), ChecksumVar: calicoChecksum.Name,
	}}
	if a.Files[0].Checksum != "" && !r.IsSet(calicoVersion) {
		r.Refuse("holds for one version, and the version follows that of Kubernetes", "set calico_version too", calicoChecksum)
	}
	if live.OnEtcd {
		r.Refuse("the running Calico keeps its data in etcd, and spray's would start with none of it",
			"take calico out of addons_adopt, or migrate it to the Kubernetes datastore first", network.Chosen)
	}

	pool := Pool{Name: network.Fixed(r, calicoPool, ""), Range: network.Fixed(r, calicoRange, n.Pods), BlockSize: network.Fixed(r, calicoBlock, 0), IPIP: network.Fixed(r, calicoIPIP, "")}
	pool.VXLAN = network.Fixed(r, calicoVXLAN, vars.If(pool.IPIP == never, "Always", never))
	quay, tag := spec.QuayRepo.Get(r)+"/calico/", n.Version.String()
	s := spec.SetPart(c, Settings{
		Backend: network.Fixed(r, calicoBackend, vars.If(pool.VXLAN == never, "bird", "vxlan")), Pool: pool,
		NAT: calicoNAT.Get(r), WireGuard: calicoWireGuard.Get(r), VNI: network.Fixed(r, calicoVNI, 0), Port: network.Fixed(r, calicoPort, 0),
		MTU: calicoMTU.Get(r), Detection: calicoDetection.Get(r), Network: network.Fixed(r, calicoNetwork, ""), AS: calicoAS.Get(r), Env: vars.Bound(r, calicoEnv),
		NodeImage: calicoNodeImage.Get(r, quay+"node", tag), CNIImage: calicoCNIImage.Get(r, quay+"cni", tag),
		ControllersImage: calicoPolicyImage.Get(r, quay+"kube-controllers", tag),
	})
	s.Env["FELIX_KUBENODEPORTRANGES"] = strings.Replace(n.NodePorts, "-", ":", 1)
	maps.Copy(s.Env, calicoExtraEnv.Get(r))
	a.Signs, a.RollOnConfig, a.Adjust = []string{"calico/node"}, true, func(o *addon.Objects) { adjust(o, c) }
	n.Images, n.VXLAN = []string{s.CNIImage, s.NodeImage}, pool.VXLAN != never
	n.Link = vars.If(n.VXLAN, "vxlan.calico", "wireguard.cali")
	n.Listens(n.VXLAN, spec.Port{Number: s.Port, UDP: true})
	n.Listens(s.Backend == "bird", spec.Port{Number: 179})
	n.Listens(s.WireGuard, spec.Port{Number: 51820, UDP: true})
	n.Listens(true, spec.Port{Number: 9099, Local: true})
	if len(live.Pools) == 0 { // a running one has passed, and a change to it has been refused
		checkPool(r, n, s, len(c.Nodes()))
	}
}

// checkPool refuses encapsulations that conflict, and a pool that is outside the pod range or too small.
func checkPool(r *spec.Reader, n *spec.Network, s *Settings, nodes int) {
	pool := s.Pool
	switch {
	case pool.IPIP != never && pool.VXLAN != never:
		r.Refuse("Calico cannot use both IPIP and VXLAN", "set calico_ipip_mode or calico_vxlan_mode to Never", calicoIPIP, calicoVXLAN)
	case s.Backend == "vxlan" && pool.VXLAN == never:
		r.Refuse("is vxlan while VXLAN is off, so nothing would carry routes between nodes", "set bird", calicoBackend)
	}
	if r.Static && !r.IsSet(spec.PodRange) { // a running cluster may still supply the range
		return
	}
	if !n.Pods.Contains(pool.Range.Addr()) || pool.Range.Bits() < n.Pods.Bits() {
		r.Refuse(fmt.Sprintf("%s is not within the pod range %s", pool.Range, n.Pods), "remove it, or change one of them", calicoRange, spec.PodRange)
	}
	if spare := pool.BlockSize - pool.Range.Bits(); spare < 0 || nodes > 1<<spare {
		r.Refuse(fmt.Sprintf("the pool %s has no block of /%d for each of %d nodes", pool.Range, pool.BlockSize, nodes),
			"widen it, or give smaller blocks", calicoBlock, calicoRange, spec.PodRange)
	}
}

var releases = network.Releases{
	network.Release("3.9.6", 12, 12, 16), network.Release("3.16.10", 16, 16, 19), network.Release("3.20.6", 19, 19, 21),
	network.Release("3.24.6", 21, 21, 25), network.Release("3.25.2", 23, 23, 28), network.Release("3.26.5", 24, 24, 28), network.Release("3.27.5", 27, 27, 29),
	network.Release("3.28.5", 28, 27, 30), network.Release("3.29.6", 29, 29, 32), network.Release("3.30.6", 31, 31, 35), network.Release("3.31.7", 32, 32, 37),
}

// manifestURL returns where the manifest is published. raw is the base for files of GitHub's repositories.
func manifestURL(raw string, v release.Version) string {
	if !v.AtLeast(3, 24) {
		return fmt.Sprintf("https://docs.projectcalico.org/archive/v%s/manifests/calico.yaml", v.Line())
	}
	return fmt.Sprintf("%sprojectcalico/calico/%s/manifests/calico.yaml", strings.TrimRight(raw, "/")+"/", v)
}

// Running holds what the survey has read of a running Calico.
type Running struct {
	Version          release.Version
	Backend, Network string
	VNI, Port        int
	OnEtcd           bool
	Pools            []Pool
}

// networkName finds the name in a CNI configuration that is no JSON until its placeholders are filled.
var networkName = regexp.MustCompile(`"name":\s*"([^"]+)"`)

func readRunning(ctx context.Context, o survey.PluginObjects, live *spec.LiveNetwork) error {
	if o.Name != calicoNode {
		return nil
	}
	data, err := o.ConfigMap(ctx, calicoConfig)
	c := spec.SetPart(live, Running{Version: o.Version(), Backend: data["calico_backend"], OnEtcd: data["etcd_endpoints"] != ""})
	c.VNI, _ = strconv.Atoi(o.Env("FELIX_VXLANVNI"))
	c.Port, _ = strconv.Atoi(o.Env("FELIX_VXLANPORT"))
	if match := networkName.FindStringSubmatch(data["cni_network_config"]); match != nil {
		c.Network = match[1]
	}
	if err != nil {
		return err
	}
	pools, err := o.API.CoreV1().RESTClient().Get().AbsPath("/apis/crd.projectcalico.org/v1/ippools").SetHeader("Accept", "application/json").DoRaw(ctx)
	c.Pools = parsePools(pools)
	return kube.IgnoreNotFound(err)
}

// observe makes the running settings the variables' defaults.
func (c *Running) observe(r *spec.Reader) {
	r.Observe(calicoBackend, c.Backend)
	r.Observe(calicoNetwork, c.Network)
	r.Observe(calicoVNI, strconv.Itoa(c.VNI))
	r.Observe(calicoPort, strconv.Itoa(c.Port))
	if len(c.Pools) > 0 { // further pools are the operator's
		name := calicoPool.Get(r)
		pool := c.Pools[max(0, slices.IndexFunc(c.Pools, func(p Pool) bool { return p.Name == name }))]
		r.Observe(calicoPool, pool.Name)
		r.Observe(calicoRange, pool.Range.String())
		r.Observe(calicoBlock, strconv.Itoa(pool.BlockSize))
		r.Observe(calicoIPIP, cmp.Or(pool.IPIP, never))
		r.Observe(calicoVXLAN, cmp.Or(pool.VXLAN, never))
	}
}

// parsePools returns the IPv4 pools of an IPPoolList in JSON.
func parsePools(list []byte) (pools []Pool) {
	var found struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				CIDR                netip.Prefix
				BlockSize           int
				IPIPMode, VXLANMode string
			}
		}
	}
	_ = json.Unmarshal(list, &found) // an error's body lists none
	for _, item := range found.Items {
		if s := item.Spec; s.CIDR.Addr().Is4() {
			pools = append(pools, Pool{Name: item.Metadata.Name, Range: s.CIDR, BlockSize: s.BlockSize, IPIP: s.IPIPMode, VXLAN: s.VXLANMode})
		}
	}
	return pools
}
