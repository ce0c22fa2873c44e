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

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/network"
)

const (
	calicoNode        = "calico-node"
	calicoControllers = "calico-kube-controllers"
	calicoConfig      = "calico-config"
)

// adjustCalico edits the publisher's calico.yaml. Its calico-vxlan.yaml differs only in what is set here.
func adjustCalico(o *addon.Objects, c *spec.Cluster) {
	k := *spec.Part[Settings](c)
	o.Image("calico/node", k.NodeImage)
	o.Image("calico/cni", k.CNIImage)
	o.Image("calico/kube-controllers", k.ControllersImage)
	o.Images("calico/pod2daemon-flexvol", func(published string) string { // up to 3.22
		return strings.TrimSuffix(addon.ImageName(k.NodeImage), "node") + published[strings.LastIndexByte(published, '/')+1:]
	})

	addon.Set(o, "ConfigMap", calicoConfig, k.Backend, "data", "calico_backend")
	if k.MTU > 0 {
		addon.Set(o, "ConfigMap", calicoConfig, strconv.Itoa(k.MTU), "data", "veth_mtu")
	}
	chain, err := calicoChain(o.Text("ConfigMap", calicoConfig, "data", "cni_network_config"), k.Network)
	o.Fail(err)
	addon.Set(o, "ConfigMap", calicoConfig, chain, "data", "cni_network_config")

	o.Container(calicoNode, calicoNode, func(node *corev1.Container) { configureFelix(node, k) })
	// The standard programs are spray's, and would else change hands at every start.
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
	o.Add(fmt.Appendf(nil, head, "IPPool", k.Pool.Name, fmt.Sprintf("cidr: %q, blockSize: %d, ipipMode: %s, vxlanMode: %s, natOutgoing: %t",
		k.Pool.Range, k.Pool.BlockSize, k.Pool.IPIP, k.Pool.VXLAN, k.NAT)))
	if k.Backend == "bird" {
		o.Add(fmt.Appendf(nil, head, "BGPConfiguration", "default", fmt.Sprintf("asNumber: %d", k.AS)))
	}
}

var chainName = regexp.MustCompile(`"name":\s*"[^"]*"`)

// calicoChain names the network, and lets pods limit their bandwidth. The text is no JSON until Calico fills it in.
func calicoChain(chain, name string) (string, error) {
	at, end := chainName.FindStringIndex(chain), strings.LastIndexByte(chain, ']')
	if at == nil || end < at[1] {
		return "", errors.New("its cni_network_config is no list of plugins; use a version that spray knows")
	}
	if !strings.Contains(chain, `"bandwidth"`) {
		chain = strings.TrimRight(chain[:end], " \n") + ",\n" + `    {"type": "bandwidth", "capabilities": {"bandwidth": true}}` + "\n  " + chain[end:]
	}
	return chain[:at[0]] + fmt.Sprintf(`"name": %q`, name) + chain[at[1]:], nil
}

func configureFelix(node *corev1.Container, k Settings) {
	// First, since a variable can name only those before it.
	address := corev1.EnvVar{Name: "NODEIP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}}
	node.Env = slices.Insert(node.Env, 0, address)
	// These describe the pool that calico-node would make for itself.
	node.Env = slices.DeleteFunc(node.Env, func(e corev1.EnvVar) bool { return strings.HasPrefix(e.Name, "CALICO_IPV4POOL_") })
	env := map[string]string{
		"NO_DEFAULT_POOLS":        "true",
		"IP_AUTODETECTION_METHOD": cmp.Or(k.Detection, "can-reach=$(NODEIP)"),
		"FELIX_IPINIPENABLED":     strconv.FormatBool(k.Pool.IPIP != "Never"),
		"FELIX_VXLANENABLED":      strconv.FormatBool(k.Pool.VXLAN != "Never"),
		"FELIX_VXLANVNI":          strconv.Itoa(k.VNI),
		"FELIX_VXLANPORT":         strconv.Itoa(k.Port),
	}
	if k.WireGuard {
		env["FELIX_WIREGUARDENABLED"] = "true"
	}
	maps.Copy(env, k.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		addon.SetEnv(node, name, env[name])
	}
	for _, probe := range []*corev1.Probe{node.LivenessProbe, node.ReadinessProbe} {
		if k.Backend != "bird" && probe != nil && probe.Exec != nil {
			probe.Exec.Command = slices.DeleteFunc(probe.Exec.Command, func(arg string) bool { return strings.HasPrefix(arg, "-bird-") })
		}
	}
}
