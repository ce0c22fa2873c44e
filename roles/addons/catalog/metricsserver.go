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

// MetricsServer is metrics-server.
var MetricsServer = addons.Builtin{Publication: metricsServerFiles, On: metricsServerOn.Get, Describe: metricsServer}

var (
	metricsServerOn    = vars.Declare(spec.AddonVars, vars.Boolean, "metrics_server_enabled", "false", "Install metrics-server, which answers `kubectl top`.")
	metricsServerFiles = addons.Publish("metrics-server", "metrics_server", spec.GitHubURL, addons.Fits{31: "0.8.1", 27: "0.7.2", 25: "0.6.4"},
		"kubernetes-sigs/metrics-server/releases/download/%s/components.yaml")
	metricsServerImage = addons.DeclareImage("metrics_server", spec.KubeRepo, "metrics-server/metrics-server")

	metricsInsecure    = vars.Declare(spec.AddonVars, vars.Boolean, "metrics_server_kubelet_insecure_tls", "true", "Accept the kubelets' self-signed certificates.")
	metricsAddresses   = vars.Declare(spec.AddonVars, vars.Argument, "metrics_server_kubelet_preferred_address_types", "InternalIP,ExternalIP,Hostname", "How it reaches a kubelet.")
	metricsResolution  = vars.Declare(spec.AddonVars, vars.Period, "metrics_server_metric_resolution", "15s", "How often it asks.")
	metricsPort        = vars.Declare(spec.AddonVars, vars.Port, "metrics_server_container_port", "10250", "On the hosts' network, the kubelet has this one.")
	metricsHostNetwork = vars.Declare(spec.AddonVars, vars.Boolean, "metrics_server_host_network", "false", "Run it on the hosts' network.")
	metricsReplicas    = vars.Declare(spec.AddonVars, vars.Positive, "metrics_server_replicas", "1", "How many pods.")
	metricsSelector    = vars.Declare(spec.AddonVars, vars.Labels, "metrics_server_nodeselector", "", "Where they run.")
	metricsTolerations = vars.Declare(spec.AddonVars, vars.Tolerations, "metrics_server_extra_tolerations", "", "Likewise.")
	metricsAffinity    = vars.Declare(spec.AddonVars, vars.Affinity, "metrics_server_extra_affinity", "", "Likewise.")
	metricsCPU         = vars.Declare(spec.AddonVars, vars.Quantity, "metrics_server_requests_cpu", "100m", "What each is given.")
	metricsMemory      = vars.Declare(spec.AddonVars, vars.Quantity, "metrics_server_requests_memory", "200Mi", "Likewise.")
	metricsCPULimit    = vars.Declare(spec.AddonVars, vars.Quantity, "metrics_server_limits_cpu", "", "Likewise.")
	metricsMemoryLimit = vars.Declare(spec.AddonVars, vars.Quantity, "metrics_server_limits_memory", "", "Likewise.")
)

func metricsServer(r *spec.Reader, _ *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name = "metrics-server"
	image, listen, hostNetwork, replicas := metricsServerImage.Get(r, v.String()), metricsPort.Get(r), metricsHostNetwork.Get(r), metricsReplicas.Get(r)
	if hostNetwork && listen == 10250 {
		r.RefuseRun("would put metrics-server on the kubelet's port", "set metrics_server_container_port: 4443", metricsHostNetwork)
	}
	flags := [][2]string{
		{"secure-port", strconv.Itoa(listen)}, {"kubelet-insecure-tls", strconv.FormatBool(metricsInsecure.Get(r))},
		{"kubelet-preferred-address-types", metricsAddresses.Get(r)}, {"metric-resolution", metricsResolution.Get(r)},
	}
	place := placement{metricsSelector.Get(r), append(onControlPlanes(), metricsTolerations.Get(r)...), metricsAffinity.Get(r)}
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
