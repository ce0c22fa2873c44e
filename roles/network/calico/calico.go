// Package calico installs Calico from its publisher's manifest, and joins nodes to a Calico that Kubespray installed.
package calico

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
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
		All: "calico* typha_* peer_with_* peers local_as cluster_id ipip ipip_* nat_outgoing* global_as_num policy_controller_*",
		Usual: `calico_datastore=kdd calico_cni_pool=on calico_cni_pool_ipv6=on calico_ipam_autoallocateblocks=on calico_bgp_listen_port=179 calico_nftable_mode=Disabled
			calico_cni_version==calico_version calico_policy_version==calico_version calico_cni_log_file_path=/var/log/calico/cni/cni.log
			calico_felix_floating_ips=Disabled calico_felix_log_severity_screen=Info calico_felix_prometheusgometricsenabled=on calico_felix_prometheusprocessmetricsenabled=on
			calico_felix_reporting_interval=0s calico_healthhost=localhost calico_iptables_lock_timeout_secs=10 calico_node_cpu_requests=150m calico_node_memory_limit=500M
			calico_node_memory_requests=64M calico_node_startup_loglevel=error calico_policy_controller_cpu_limit=1000m calico_policy_controller_cpu_requests=30m
			calico_policy_controller_log_level=info calico_policy_controller_memory_limit=256M calico_policy_controller_memory_requests=64M
			calico_ds_nodeselector=kubernetes.io/os:linux calico_policy_controller_deployment_nodeselector=kubernetes.io/os:linux
			typha_replicas=1 typha_max_connections_lower_limit=300 typha_prometheusmetricsport=9093
			calico_network_backend=vxlan calico_vxlan_mode=Always calico_iptables_backend=Auto calico_felix_chaininsertmode=Insert calico_felix_prometheusmetricsport=9091`,
		Fatal:            "calico_datastore calico_bpf_enabled calico_wireguard_enabled calico_ipam_host_local calico_advertise_* peer_with_* ipip",
		Fix:              "remove it; calico_node_extra_envs sets any of Felix's options, and your own manifests can add BGP peers and pools",
		KubesprayDefault: true,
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

const (
	calicoNode        = "calico-node"
	calicoControllers = "calico-kube-controllers"
	calicoConfig      = "calico-config"
)

// adjust edits the publisher's calico.yaml. Its calico-vxlan.yaml differs only in what is set here.
func adjust(o *addon.Objects, c *spec.Cluster) {
	s := *spec.Part[Settings](c)
	o.Image("calico/node", s.NodeImage)
	o.Image("calico/cni", s.CNIImage)
	o.Image("calico/kube-controllers", s.ControllersImage)
	o.Images("calico/pod2daemon-flexvol", func(published string) string { // up to 3.22
		return strings.TrimSuffix(addon.ImageName(s.NodeImage), "node") + published[strings.LastIndexByte(published, '/')+1:]
	})

	addon.Set(o, "ConfigMap", calicoConfig, s.Backend, "data", "calico_backend")
	if s.MTU > 0 {
		addon.Set(o, "ConfigMap", calicoConfig, strconv.Itoa(s.MTU), "data", "veth_mtu")
	}
	chain, err := editChain(o.Text("ConfigMap", calicoConfig, "data", "cni_network_config"), s.Network)
	o.Fail(err)
	addon.Set(o, "ConfigMap", calicoConfig, chain, "data", "cni_network_config")

	o.Container(calicoNode, calicoNode, func(node *corev1.Container) { configureFelix(node, s) })
	// The standard programs are spray's, and install-cni would replace them at every start.
	o.Container(calicoNode, "install-cni", func(install *corev1.Container) {
		addon.SetEnv(install, "SKIP_CNI_BINARIES", "bandwidth,flannel,host-local,loopback,portmap,tuning")
	})
	o.Pod(calicoNode, func(pod *corev1.PodSpec) { network.SetPullPolicy(pod, c.Images.PullPolicy) })
	// One at a time, a large cluster would take hours. Routes and rules stay while a pod is replaced.
	addon.Set(o, "DaemonSet", calicoNode, "20%", "spec", "updateStrategy", "rollingUpdate", "maxUnavailable")
	o.Pod(calicoControllers, func(pod *corev1.PodSpec) {
		network.SetPullPolicy(pod, c.Images.PullPolicy)
		pod.Tolerations = append(pod.Tolerations,
			corev1.Toleration{Key: "node.cloudprovider.kubernetes.io/uninitialized", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	})

	const head = "{apiVersion: crd.projectcalico.org/v1, kind: %s, metadata: {name: %q}, spec: {%s}}\n"
	o.Add(fmt.Appendf(nil, head, "IPPool", s.Pool.Name, fmt.Sprintf("cidr: %q, blockSize: %d, ipipMode: %s, vxlanMode: %s, natOutgoing: %t",
		s.Pool.Range, s.Pool.BlockSize, s.Pool.IPIP, s.Pool.VXLAN, s.NAT)))
	if s.Backend == "bird" {
		o.Add(fmt.Appendf(nil, head, "BGPConfiguration", "default", fmt.Sprintf("asNumber: %d", s.AS)))
	}
}

var chainName = regexp.MustCompile(`"name":\s*"[^"]*"`)

// editChain sets the name of the CNI network, and adds the bandwidth plugin. The text is not JSON until Calico fills it in.
func editChain(chain, name string) (string, error) {
	at, end := chainName.FindStringIndex(chain), strings.LastIndexByte(chain, ']')
	if at == nil || end < at[1] {
		return "", errors.New("its cni_network_config is no list of plugins; use a version that spray knows")
	}
	if !strings.Contains(chain, `"bandwidth"`) {
		chain = strings.TrimRight(chain[:end], " \n") + ",\n" + `    {"type": "bandwidth", "capabilities": {"bandwidth": true}}` + "\n  " + chain[end:]
	}
	return chain[:at[0]] + fmt.Sprintf(`"name": %q`, name) + chain[at[1]:], nil
}

func configureFelix(node *corev1.Container, s Settings) {
	// First, since a variable can name only those before it.
	address := corev1.EnvVar{Name: "NODEIP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}}
	node.Env = slices.Insert(node.Env, 0, address)
	// These describe the pool that calico-node would make for itself.
	node.Env = slices.DeleteFunc(node.Env, func(e corev1.EnvVar) bool { return strings.HasPrefix(e.Name, "CALICO_IPV4POOL_") })
	env := map[string]string{
		"NO_DEFAULT_POOLS":        "true",
		"IP_AUTODETECTION_METHOD": cmp.Or(s.Detection, "can-reach=$(NODEIP)"),
		"FELIX_IPINIPENABLED":     strconv.FormatBool(s.Pool.IPIP != never),
		"FELIX_VXLANENABLED":      strconv.FormatBool(s.Pool.VXLAN != never),
		"FELIX_VXLANVNI":          strconv.Itoa(s.VNI),
		"FELIX_VXLANPORT":         strconv.Itoa(s.Port),
	}
	if s.WireGuard {
		env["FELIX_WIREGUARDENABLED"] = "true"
	}
	maps.Copy(env, s.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		addon.SetEnv(node, name, env[name])
	}
	for _, probe := range []*corev1.Probe{node.LivenessProbe, node.ReadinessProbe} {
		if s.Backend != "bird" && probe != nil && probe.Exec != nil {
			probe.Exec.Command = slices.DeleteFunc(probe.Exec.Command, func(arg string) bool { return strings.HasPrefix(arg, "-bird-") })
		}
	}
}
