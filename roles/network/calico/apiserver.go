package calico

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

var (
	apiEnabled = vars.Declare(spec.PluginVars, vars.Boolean, "calico_apiserver_enabled", "false",
		"Run Calico's API server, with which kubectl manages the resources of `projectcalico.org/v3`.")
	apiURL = vars.Declare(spec.PluginVars, vars.WebURL, "calico_apiserver_manifest_url", "",
		"The URL of the manifest of Calico's API server. The default is the publisher's `apiserver.yaml`, under `raw_github_url`.")
	apiChecksum = vars.Declare(spec.PluginVars, vars.Checksum, "calico_apiserver_manifest_checksum", "",
		"The checksum of the manifest of Calico's API server. It needs `calico_version`.")
	apiImage = network.ImageVars("calico_apiserver", "calico/apiserver", "quay_image_repo")
)

const (
	// calicoAPI names the API server's namespace and its Deployment.
	calicoAPI  = "calico-apiserver"
	apiSecret  = "calico-apiserver-certs"
	apiService = "v3.projectcalico.org"
)

// APIServer holds the settings of Calico's API server. It is zero where that does not run.
type APIServer struct{ Image string }

// readAPIServer also adds its manifest to Calico's.
func readAPIServer(r *spec.Reader, c *spec.Cluster, a *addon.Addon, quay, tag string) APIServer {
	if !apiEnabled.Get(r) {
		return APIServer{}
	}
	if v := c.Network.Version; r.KnowsVersion() && !v.AtLeast(3, 20) {
		r.Refuse("needs Calico 3.20, and this is "+v.Line(), "set false, and use calicoctl", apiEnabled)
	}
	a.Files = append(a.Files, manifest(r, c.Network.Version, "apiserver", apiURL, apiChecksum))
	return APIServer{apiImage.Get(r, quay+"apiserver", tag)}
}

func (s APIServer) adjust(o *addon.Objects, c *spec.Cluster) {
	if s.Image != "" {
		o.Image("calico/apiserver", s.Image)
		o.Pod(calicoAPI, func(pod *corev1.PodSpec) { network.SetPullPolicy(pod, c.Images.PullPolicy) })
	}
}
