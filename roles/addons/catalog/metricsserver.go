package catalog

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// MetricsServer is the add-on that serves the metrics API.
var MetricsServer = addons.Builtin{Publication: metricsServerFiles, On: metricsServerOn.Get, Describe: metricsServer}

var (
	metricsServerOn    = declare(vars.Boolean, "metrics_server_enabled", "false", "Install metrics-server, which answers `kubectl top`.")
	metricsServerFiles = addons.Publish("metrics-server", "metrics_server", spec.GitHubURL, addons.Fits{31: "0.8.1", 27: "0.7.2", 25: "0.6.4"},
		"kubernetes-sigs/metrics-server/releases/download/%s/components.yaml")
	metricsServerImage = addons.DeclareImage("metrics_server", spec.KubeRepo, "metrics-server/metrics-server")

	metricsInsecure = declare(vars.Boolean, "metrics_server_kubelet_insecure_tls", "",
		"Have metrics-server accept any certificate of a kubelet. The default is to check them wherever the API servers do.")
	metricsAddresses = declare(vars.Argument, "metrics_server_kubelet_preferred_address_types", "InternalIP,ExternalIP,Hostname",
		"The types of node address by which metrics-server reaches a kubelet, in order.")
	metricsResolution = declare(vars.Period, "metrics_server_metric_resolution", "15s", "How often metrics-server asks the kubelets.")
	metricsPort       = declare(vars.Port, "metrics_server_container_port", "10250",
		"The port that metrics-server listens on. On the hosts' network, the kubelet has 10250.")
	metricsHostNetwork = declare(vars.Boolean, "metrics_server_host_network", "false", "Run metrics-server on the hosts' network.")
	metricsReplicas    = declare(vars.Positive, "metrics_server_replicas", "1", "The number of metrics-server pods.")
	metricsSelector    = declare(vars.Labels, "metrics_server_nodeselector", "", "The node selector of the metrics-server pods.")
	metricsTolerations = declare(vars.Tolerations, "metrics_server_extra_tolerations", "", "Tolerations to add to the metrics-server pods.")
	metricsAffinity    = declare(vars.Affinity, "metrics_server_extra_affinity", "", "The affinity of the metrics-server pods.")
	metricsCPU         = declare(vars.Quantity, "metrics_server_requests_cpu", "100m", "The CPU request of each metrics-server pod.")
	metricsMemory      = declare(vars.Quantity, "metrics_server_requests_memory", "200Mi", "The memory request of each metrics-server pod.")
	metricsCPULimit    = declare(vars.Quantity, "metrics_server_limits_cpu", "", "The CPU limit of each metrics-server pod.")
	metricsMemoryLimit = declare(vars.Quantity, "metrics_server_limits_memory", "", "The memory limit of each metrics-server pod.")
)

func metricsServer(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name = "metrics-server"
	image, listen, hostNetwork, replicas := metricsServerImage.Get(r, v.String()), metricsPort.Get(r), metricsHostNetwork.Get(r), metricsReplicas.Get(r)
	if hostNetwork && listen == 10250 {
		r.RefuseRun("would put metrics-server on the kubelet's port", "set metrics_server_container_port: 4443", metricsHostNetwork)
	}
	flags := [][2]string{
		{"secure-port", strconv.Itoa(listen)}, {"kubelet-insecure-tls", strconv.FormatBool(metricsInsecure.Or(r, !c.VerifiesKubelets))},
		{"kubelet-preferred-address-types", metricsAddresses.Get(r)}, {"metric-resolution", metricsResolution.Get(r)},
	}
	onControlPlanes := []corev1.Toleration{
		{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
	place := placement{metricsSelector.Get(r), append(onControlPlanes, metricsTolerations.Get(r)...), metricsAffinity.Get(r)}
	resources := corev1.ResourceRequirements{Requests: amounts(metricsCPU.Get(r), metricsMemory.Get(r)), Limits: amounts(metricsCPULimit.Get(r), metricsMemoryLimit.Get(r))}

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
