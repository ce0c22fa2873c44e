package spec

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

var (
	metricsServerOn    = declare(addonVars, boolean, "metrics_server_enabled", "false", "Install metrics-server, which answers `kubectl top`.")
	metricsServerFiles = publish("metrics-server", "metrics_server", gitHubURL, []fit{{31, "0.8.1"}, {27, "0.7.2"}, {25, "0.6.4"}},
		"kubernetes-sigs/metrics-server/releases/download/%s/components.yaml")
	metricsServerImage = declareImage("metrics_server", kubeRepo, "metrics-server/metrics-server")

	metricsInsecure    = declare(addonVars, boolean, "metrics_server_kubelet_insecure_tls", "true", "Accept the kubelets' self-signed certificates.")
	metricsAddresses   = declare(addonVars, argument, "metrics_server_kubelet_preferred_address_types", "InternalIP,ExternalIP,Hostname", "How it reaches a kubelet.")
	metricsResolution  = declare(addonVars, period, "metrics_server_metric_resolution", "15s", "How often it asks.")
	metricsPort        = declare(addonVars, port, "metrics_server_container_port", "10250", "On the hosts' network, the kubelet has this one.")
	metricsHostNetwork = declare(addonVars, boolean, "metrics_server_host_network", "false", "Run it on the hosts' network.")
	metricsReplicas    = declare(addonVars, positive, "metrics_server_replicas", "1", "How many pods.")
	metricsSelector    = declare(addonVars, labels, "metrics_server_nodeselector", "", "Where they run.")
	metricsTolerations = declare(addonVars, tolerations, "metrics_server_extra_tolerations", "", "Likewise.")
	metricsAffinity    = declare(addonVars, affinity, "metrics_server_extra_affinity", "", "Likewise.")
	metricsCPU         = declare(addonVars, quantity, "metrics_server_requests_cpu", "100m", "What each is given.")
	metricsMemory      = declare(addonVars, quantity, "metrics_server_requests_memory", "200Mi", "Likewise.")
	metricsCPULimit    = declare(addonVars, quantity, "metrics_server_limits_cpu", "", "Likewise.")
	metricsMemoryLimit = declare(addonVars, quantity, "metrics_server_limits_memory", "", "Likewise.")
)

func (r *reader) metricsServer(_ *Cluster, v release.Version) (addon.Addon, bool) {
	const name = "metrics-server"
	image, listen, hostNetwork, replicas := metricsServerImage.get(r, v.String()), metricsPort.get(r), metricsHostNetwork.get(r), metricsReplicas.get(r)
	if hostNetwork && listen == 10250 {
		r.refuseRun("would put metrics-server on the kubelet's port", "set metrics_server_container_port: 4443", metricsHostNetwork.declaration)
	}
	flags := [][2]string{
		{"secure-port", strconv.Itoa(listen)}, {"kubelet-insecure-tls", strconv.FormatBool(metricsInsecure.get(r))},
		{"kubelet-preferred-address-types", metricsAddresses.get(r)}, {"metric-resolution", metricsResolution.get(r)},
	}
	place := placement{metricsSelector.get(r), append(onControlPlanes(), metricsTolerations.get(r)...), metricsAffinity.get(r)}
	resources := corev1.ResourceRequirements{Requests: amounts(metricsCPU.get(r), metricsMemory.get(r)), Limits: amounts(metricsCPULimit.get(r), metricsMemoryLimit.get(r))}

	return addon.Addon{Signs: []string{name, name + "-amd64"}, Adjust: func(o *addon.Objects) {
		addon.Set(o, "Deployment", name, replicas, "spec", "replicas")
		o.Pod(name, func(pod *corev1.PodSpec) {
			place.apply(pod)
			pod.HostNetwork = hostNetwork
		})
		if hostNetwork { // the old pod holds the port
			addon.Set(o, "Deployment", name, 1, "spec", "strategy", "rollingUpdate", "maxUnavailable")
		}
		o.Container(name, name, func(c *corev1.Container) {
			c.Image, c.Resources = image, resources
			c.Ports = []corev1.ContainerPort{{Name: "https", ContainerPort: int32(listen), Protocol: corev1.ProtocolTCP}}
			for _, flag := range flags {
				addon.SetFlag(c, flag[0], flag[1])
			}
		})
	}}, true
}

// onControlPlanes lets a pod run on a control plane that takes no workloads.
func onControlPlanes() []corev1.Toleration {
	return []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
}

// amounts leaves out what is empty.
func amounts(cpu, memory string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range map[corev1.ResourceName]string{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory} {
		if q, err := resource.ParseQuantity(amount); err == nil {
			list[name] = q
		}
	}
	return list
}
