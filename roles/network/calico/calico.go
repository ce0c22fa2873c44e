// Package calico installs Calico from its publisher's manifest, and joins nodes to a Calico that Kubespray installed.
package calico

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

// Plugin is Calico.
var Plugin = &network.Plugin{
	Name: "calico", Agent: calicoNode, Configure: configure, Prepare: joinInherited,
	Sign: survey.PluginSign{DaemonSet: calicoNode, File: "calico", Read: readRunning},
	Variables: vars.PluginNames{
		All: "calico* typha_* peer_with_* peers local_as cluster_id ipip ipip_* nat_outgoing* global_as_num enable_network_policy policy_controller_*",
		Usual: `calico_datastore=kdd calico_cni_pool=on calico_cni_pool_ipv6=on calico_ipam_autoallocateblocks=on calico_bgp_listen_port=179 calico_nftable_mode=Disabled
			calico_cni_version==calico_version calico_policy_version==calico_version enable_network_policy=on calico_cni_log_file_path=/var/log/calico/cni/cni.log
			calico_felix_floating_ips=Disabled calico_felix_log_severity_screen=Info calico_felix_prometheusgometricsenabled=on calico_felix_prometheusprocessmetricsenabled=on
			calico_felix_reporting_interval=0s calico_healthhost=localhost calico_iptables_lock_timeout_secs=10 calico_node_cpu_requests=150m calico_node_memory_limit=500M
			calico_node_memory_requests=64M calico_node_startup_loglevel=error calico_policy_controller_cpu_limit=1000m calico_policy_controller_cpu_requests=30m
			calico_policy_controller_log_level=info calico_policy_controller_memory_limit=256M calico_policy_controller_memory_requests=64M
			calico_ds_nodeselector=kubernetes.io/os:linux calico_policy_controller_deployment_nodeselector=kubernetes.io/os:linux
			typha_replicas=1 typha_max_connections_lower_limit=300 typha_prometheusmetricsport=9093
			calico_network_backend=vxlan calico_vxlan_mode=Always calico_iptables_backend=Auto calico_felix_chaininsertmode=Insert calico_felix_prometheusmetricsport=9091`,
		Fatal:      "calico_datastore calico_bpf_enabled calico_wireguard_enabled calico_ipam_host_local calico_advertise_* peer_with_* ipip",
		Fix:        "remove it; calico_node_extra_envs sets any of Felix's options, and your own manifests can add BGP peers and pools",
		Kubesprays: true,
	},
	Traces: network.Traces{
		Links: []string{"vxlan.calico", "wireguard.cali", "bpfin.cali"}, Unmanaged: []string{"cali*", "tunl0", "vxlan.calico", "wireguard.cali"},
		// The routes of BIRD are Calico's if that ran here, and no other BIRD does.
		Routes: `if [ -e /var/lib/calico/nodename ]; then
	ip route show proto 80
	grep -qsx bird /proc/[0-9]*/comm || ip route show proto bird
fi
`,
		Chains: []string{"cali-"}, Rules: []string{` --comment "?cali:`}, Tables: []string{"calico"},
		Configs: []string{"10-calico.conflist", "calico-kubeconfig", "calico.conflist.template"},
		Files:   []string{"/var/lib/calico", "/run/calico", "/var/log/calico", "/opt/cni/bin/calico", "/opt/cni/bin/calico-ipam"},
		Steps: steps.Group{
			network.Unless("take Calico's address off tunl0", `! { [ -e /var/lib/calico/nodename ] && [ -n "$(ip -o -4 address show dev tunl0 2>/dev/null)" ]; }`,
				`ip address flush dev tunl0; ip link set tunl0 down`),
			network.DeleteIPSets("Calico", "cali[46][0t]"),
		},
	},
}

const never = "Never"

// Settings holds that plugin's settings.
type Settings struct {
	Backend        string // vxlan, bird, none
	Pool           Pool
	NAT, WireGuard bool
	VNI, Port      int
	MTU            int    // 0 leaves it to Calico
	Detection      string // empty: the node's own address
	Network        string
	AS             int
	Env            map[string]string // of calico-node; it beats all else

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
	a.Signs, a.RollOnConfig, a.Adjust = []string{"calico/node"}, true, func(o *addon.Objects) { adjustCalico(o, c) }
	n.Images, n.VXLAN = []string{s.CNIImage, s.NodeImage}, pool.VXLAN != never
	n.Link = vars.If(n.VXLAN, "vxlan.calico", "wireguard.cali")
	n.Listens(n.VXLAN, spec.Port{Number: s.Port, UDP: true})
	n.Listens(s.Backend == "bird", spec.Port{Number: 179})
	n.Listens(s.WireGuard, spec.Port{Number: 51820, UDP: true})
	n.Listens(true, spec.Port{Number: 9099, Local: true})
	if len(live.Pools) == 0 { // a running one has passed, and a change to it has been refused
		checkCalico(r, n, s, len(c.Nodes()))
	}
}

func checkCalico(r *spec.Reader, n *spec.Network, s *Settings, nodes int) {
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
