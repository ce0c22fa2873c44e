package calico

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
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
	chain, err := editChain(o.Text("ConfigMap", calicoConfig, "data", "cni_network_config"), s.Network, s.CNI)
	o.Fail(err)
	addon.Set(o, "ConfigMap", calicoConfig, chain, "data", "cni_network_config")

	adjustNodes(o, c, s)
	adjustControllers(o, c, s.Controllers)
	for _, pool := range s.pools() {
		putResource(o, "IPPool", pool.Name, poolSpec{pool.Range.String(), pool.BlockSize, pool.IPIP, pool.VXLAN, vars.If(pool.Range.Addr().Is6(), s.NAT6, s.NAT)})
	}
	if s.IPAM != nil {
		putResource(o, "IPAMConfig", "default", s.IPAM)
	}
	s.BGP.put(o)
	s.Typha.adjust(o, c, s.HostLocal)
	s.APIServer.adjust(o, c)
	if s.BPF || !c.KubeProxy.Enabled { // Calico then serves the API's Service itself
		host, port, _ := net.SplitHostPort(spec.NodeEndpoint(c)) // the spec has checked it
		addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "kubernetes-services-endpoint"},
			corev1.ConfigMap{Data: map[string]string{"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}})
	}
}

type poolSpec struct {
	CIDR      string `json:"cidr"`
	BlockSize int    `json:"blockSize"`
	IPIP      string `json:"ipipMode"`
	VXLAN     string `json:"vxlanMode"`
	NAT       bool   `json:"natOutgoing"`
}

// putResource adds one of Calico's own resources.
func putResource[T any](o *addon.Objects, kind, name string, body T) {
	addon.Put(o, addon.Ref{APIVersion: "crd.projectcalico.org/v1", Kind: kind, Name: name}, map[string]T{"spec": body})
}

func adjustNodes(o *addon.Objects, c *spec.Cluster, s Settings) {
	o.Container(calicoNode, calicoNode, func(node *corev1.Container) { configureFelix(node, c, s) })
	// The standard programs are spray's, and install-cni would replace them at every start.
	o.Container(calicoNode, "install-cni", func(install *corev1.Container) {
		addon.SetEnv(install, "SKIP_CNI_BINARIES", "bandwidth,flannel,host-local,loopback,portmap,tuning")
	})
	o.Pod(calicoNode, func(pod *corev1.PodSpec) {
		network.SetPullPolicy(pod, c.Images.PullPolicy)
		s.Nodes.place(pod)
		if s.HostLocal { // it would move the addresses to Calico's own store
			pod.InitContainers = slices.DeleteFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == "upgrade-ipam" })
		}
	})
	// One at a time, a large cluster would take hours. Routes and rules stay while a pod is replaced.
	addon.Set(o, "DaemonSet", calicoNode, "20%", "spec", "updateStrategy", "rollingUpdate", "maxUnavailable")
	if s.Env["FELIX_PROMETHEUSMETRICSENABLED"] == "true" {
		askForScrapes(o, "DaemonSet", calicoNode, cmp.Or(s.Env["FELIX_PROMETHEUSMETRICSPORT"], "9091"))
	}
}

// askForScrapes gives a workload's pods the annotations that Prometheus commonly looks for.
func askForScrapes(o *addon.Objects, kind, name, port string) {
	for key, value := range map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": port} {
		addon.Set(o, kind, name, value, "spec", "template", "metadata", "annotations", key)
	}
}

func adjustControllers(o *addon.Objects, c *spec.Cluster, w workload) {
	o.Pod(calicoControllers, func(pod *corev1.PodSpec) {
		network.SetPullPolicy(pod, c.Images.PullPolicy)
		w.place(pod)
		pod.Tolerations = append(pod.Tolerations,
			corev1.Toleration{Key: "node.cloudprovider.kubernetes.io/uninitialized", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		setEnv(&pod.Containers[0], w.Env)
	})
}

// workload holds what the inventory says of one of Calico's pods. What is nil stays as it is published.
type workload struct {
	Resources    *corev1.ResourceRequirements
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration
	Env          map[string]string
}

// place sets where the pod runs, and the resources of its first container.
func (w workload) place(pod *corev1.PodSpec) {
	if w.Resources != nil {
		pod.Containers[0].Resources = *w.Resources
	}
	if w.NodeSelector != nil {
		pod.NodeSelector = w.NodeSelector
	}
	pod.Tolerations = append(pod.Tolerations, w.Tolerations...)
}

func setEnv(c *corev1.Container, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		addon.SetEnv(c, name, env[name])
	}
}

func configureFelix(node *corev1.Container, c *spec.Cluster, s Settings) {
	// First, since a variable can name only those before it.
	address := corev1.EnvVar{Name: "NODEIP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}}
	node.Env = slices.Insert(node.Env, 0, address)
	// These describe the pool that calico-node would make for itself.
	node.Env = slices.DeleteFunc(node.Env, func(e corev1.EnvVar) bool { return strings.HasPrefix(e.Name, "CALICO_IPV4POOL_") })
	uses := func(mode func(Pool) string) string {
		return strconv.FormatBool(slices.ContainsFunc(s.pools(), func(p Pool) bool { return mode(p) != never }))
	}
	env := map[string]string{
		"NO_DEFAULT_POOLS":        "true",
		"IP_AUTODETECTION_METHOD": cmp.Or(s.Detection, "can-reach=$(NODEIP)"),
		"FELIX_IPINIPENABLED":     uses(func(p Pool) string { return p.IPIP }),
		"FELIX_VXLANENABLED":      uses(func(p Pool) string { return p.VXLAN }),
		"FELIX_VXLANVNI":          strconv.Itoa(s.VNI),
		"FELIX_VXLANPORT":         strconv.Itoa(s.Port),
	}
	hasIPv4, hasIPv6 := s.Pool.Range.IsValid(), s.Pool6.Range.IsValid()
	if hasIPv6 {
		env["IP6"], env["FELIX_IPV6SUPPORT"], env["IP6_AUTODETECTION_METHOD"] = "autodetect", "true", cmp.Or(s.Detection6, "kubernetes-internal-ip")
	}
	if !hasIPv4 {
		env["IP"], env["CALICO_ROUTER_ID"] = "none", "hash"
	}
	if s.WireGuard && hasIPv4 {
		env["FELIX_WIREGUARDENABLED"] = "true"
	}
	if s.WireGuard && hasIPv6 {
		env["FELIX_WIREGUARDENABLEDV6"] = "true"
	}
	if s.HostLocal {
		env["USE_POD_CIDR"] = "true"
	}
	if s.SourceAddress {
		env["FELIX_DEVICEROUTESOURCEADDRESS"+vars.If(hasIPv4, "", "IPV6")] = "$(NODEIP)"
	}
	if s.BPF {
		env["FELIX_BPFENABLED"] = "true"
	}
	if s.BPF && c.KubeProxy.Enabled { // or the two would fight over its rules, and over its health port
		env["FELIX_BPFKUBEPROXYIPTABLESCLEANUPENABLED"], env["FELIX_BPFKUBEPROXYHEALTHZPORT"] = "false", fmt.Sprint(bpfHealthPort)
	}
	maps.Copy(env, s.Env)
	setEnv(node, env)
	for probe, seconds := range map[*corev1.Probe]int{node.LivenessProbe: s.LivenessTimeout, node.ReadinessProbe: s.ReadinessTimeout} {
		if probe == nil || probe.Exec == nil {
			continue
		}
		probe.TimeoutSeconds = cmp.Or(int32(seconds), probe.TimeoutSeconds)
		for i, arg := range probe.Exec.Command {
			if !hasIPv4 && s.Backend == "bird" {
				probe.Exec.Command[i] = strings.Replace(arg, "-bird-", "-bird6-", 1)
			}
		}
		if s.Backend != "bird" {
			probe.Exec.Command = slices.DeleteFunc(probe.Exec.Command, func(arg string) bool { return strings.HasPrefix(arg, "-bird-") })
		}
	}
}

// bpfHealthPort is where Felix's own service proxy answers, beside kube-proxy.
const bpfHealthPort = 10258
