package roles

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/etcd"
)

func keptDefaults(o *spec.Observed) { o.Defaults = spec.KeptDefaults }

func TestNoNodeNeedsDockerHubUnlessTheOperatorHasArrangedForIt(t *testing.T) {
	c := build(t, groupVars(""))
	for _, image := range []string{c.Images.Flannel, c.Images.Nginx} {
		says(t, image, "mirror.gcr.io/")
	}
	same(t, c.Host("cp1").Registries, []spec.Registry{{Prefix: "mirror.gcr.io", Server: "https://registry-1.docker.io",
		Mirrors: []spec.Mirror{{Host: "https://mirror.gcr.io", Capabilities: []string{"pull", "resolve"}}}}})

	clusters := map[string]*spec.Cluster{"Kubespray's": build(t, groupVars(""), keptDefaults)}
	for _, line := range []string{
		"docker_image_repo: docker.io", "download_container: false", "k8s_image_pull_policy: Never",
		"containerd_registries_mirrors: [{prefix: docker.io, mirrors: [{host: 'https://m.example'}]}]",
		"containerd_registry_auth: [{registry: docker.io, username: u, password: secretpassword}]",
	} {
		clusters[line] = build(t, groupVars(line))
	}
	for name, c := range clusters {
		if !strings.HasPrefix(c.Images.Flannel, "docker.io/") {
			t.Errorf("%s: flannel is %s", name, c.Images.Flannel)
		}
	}
}

func TestOldEtcdStartsOnArm(t *testing.T) {
	arm := func(o *spec.Observed) {
		for _, f := range o.Facts {
			f.Arch = "arm64"
		}
	}
	for version, want := range map[string]string{"1.20.3": "arm64", "1.34.3": ""} {
		c := build(t, groupVars("kube_version: "+version), running(t, version), arm)
		same(t, etcd.Of(c.EtcdHosts()[0]).Env["ETCD_UNSUPPORTED_ARCH"], want)
	}
}

func TestAnOldSystemGetsAContainerdThatWasPublished(t *testing.T) {
	centOS7 := func(o *spec.Observed) {
		for _, f := range o.Facts {
			f.Glibc = "2.17"
		}
	}
	for version, want := range map[string]string{"1.23.6": "/containerd-1.6.39-", "1.24.3": "/containerd-static-1.7."} {
		says(t, build(t, groupVars("kube_version: "+version), running(t, version), centOS7).Host("cp1").Downloads.Containerd.URL, want)
	}
}

func TestAClusterOfKubespraysKeepsHelm3(t *testing.T) {
	same(t, addons.Of(build(t, groupVars("helm_enabled: true"))).Helm.Version.Major, 4)
	same(t, addons.Of(build(t, groupVars("helm_enabled: true"), keptDefaults)).Helm.Version.Major, 3)
}
