package calico

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var (
	typhaEnabled = vars.Declare(spec.PluginVars, vars.Boolean, "typha_enabled", "false",
		"Run Typha, which spares the API server the watches of Calico's nodes. Calico recommends it above 50 nodes.")
	typhaReplicas = vars.Declare(spec.PluginVars, vars.Positive, "typha_replicas", "1", "The number of Typha's pods. A node runs at most one.")
	typhaSecure   = vars.Declare(spec.PluginVars, vars.Boolean, "typha_secure", "",
		"Have Typha and Calico's nodes verify each other with TLS. The default is true: without it, any pod can read the cluster's policies and endpoints from Typha.")
	typhaLimit       = vars.Declare(spec.PluginVars, vars.Positive, "typha_max_connections_lower_limit", "", "The number of connections that one Typha always accepts.")
	typhaMetrics     = vars.Declare(spec.PluginVars, vars.Boolean, "typha_prometheusmetricsenabled", "false", "Have Typha serve metrics for Prometheus.")
	typhaMetricsPort = vars.Declare(spec.PluginVars, vars.Port, "typha_prometheusmetricsport", "9093", "The port of Typha's metrics.")
	typhaImage       = network.ImageVars("calico_typha", "calico/typha", "quay_image_repo")
)

const (
	calicoTypha = "calico-typha"
	// typhaSecret has a CA's certificate, and a pair for each side: server.crt and .key, client.crt and .key.
	typhaSecret = "spray-v1-typha"
	typhaServer = "typha-server"
	typhaClient = "typha-client"
)

// Typha holds Typha's settings. It is zero where Typha does not run.
type Typha struct {
	Image           string
	Replicas, Limit int
	MetricsPort     int // 0 for none
	Secure          bool
}

func readTypha(r *spec.Reader, c *spec.Cluster, quay, tag string) Typha {
	if !typhaEnabled.Get(r) {
		return Typha{}
	}
	c.Network.Listens(true, spec.Port{Number: 5473})
	return Typha{
		Image: typhaImage.Get(r, quay+"typha", tag), Replicas: min(typhaReplicas.Get(r), len(c.Nodes())), Limit: typhaLimit.Get(r),
		MetricsPort: vars.If(typhaMetrics.Get(r), typhaMetricsPort.Get(r), 0), Secure: typhaSecure.Or(r, true),
	}
}

// adjust edits what calico-typha.yaml has beyond calico.yaml.
func (t Typha) adjust(o *addon.Objects, c *spec.Cluster, hostLocal bool) {
	if t.Image == "" {
		return
	}
	o.Image("calico/typha", t.Image)
	addon.Set(o, "Deployment", calicoTypha, t.Replicas, "spec", "replicas")
	env := map[string]string{}
	if t.Limit > 0 {
		env["TYPHA_MAXCONNECTIONSLOWERLIMIT"] = strconv.Itoa(t.Limit)
	}
	if t.MetricsPort > 0 {
		env["TYPHA_PROMETHEUSMETRICSENABLED"], env["TYPHA_PROMETHEUSMETRICSPORT"] = "true", strconv.Itoa(t.MetricsPort)
		askForScrapes(o, "Deployment", calicoTypha, strconv.Itoa(t.MetricsPort))
	}
	if hostLocal {
		env["USE_POD_CIDR"] = "true"
	}
	o.Pod(calicoTypha, func(pod *corev1.PodSpec) {
		network.SetPullPolicy(pod, c.Images.PullPolicy)
		setEnv(&pod.Containers[0], env)
	})
	if !t.Secure {
		return
	}
	const dir = "/etc/typha-tls/"
	secure := func(workload, side string, env map[string]string) {
		o.Pod(workload, func(pod *corev1.PodSpec) {
			items := []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}, {Key: side + ".crt", Path: "tls.crt"}, {Key: side + ".key", Path: "tls.key"}}
			source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: typhaSecret, Items: items}}
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: typhaSecret, VolumeSource: source})
			pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: typhaSecret, MountPath: dir, ReadOnly: true})
			setEnv(&pod.Containers[0], env)
		})
	}
	secure(calicoTypha, "server", map[string]string{
		"TYPHA_CAFILE": dir + "ca.crt", "TYPHA_SERVERCERTFILE": dir + "tls.crt", "TYPHA_SERVERKEYFILE": dir + "tls.key", "TYPHA_CLIENTCN": typhaClient,
	})
	secure(calicoNode, "client", map[string]string{
		"FELIX_TYPHACAFILE": dir + "ca.crt", "FELIX_TYPHACERTFILE": dir + "tls.crt", "FELIX_TYPHAKEYFILE": dir + "tls.key", "FELIX_TYPHACN": typhaServer,
	})
}
