//go:build e2e && long

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// publishersCase is what one API server is given. Each list is installed in turn, so that its later versions are upgrades.
type publishersCase struct {
	kubernetes     string
	calico, cilium []string
	// addons says that ingress-nginx, MetalLB and Argo CD are applied too, at their default versions.
	addons bool
}

var publishersCases = []publishersCase{
	{"1.17.5", nil, []string{"1.13.18"}, false},
	{"1.22.4", []string{"3.24.6"}, []string{"1.14.19"}, false},
	{"1.23.6", []string{"3.25.2"}, nil, false},
	{"1.25.3", []string{"3.26.5"}, nil, true},
	{"1.29.4", []string{"3.27.5", "3.28.5", "3.29.6"}, []string{"1.15.19", "1.16.15"}, true},
	{"1.31.4", []string{"3.30.6"}, []string{"1.17.9"}, true},
	{"1.34.3", []string{"3.31.7", "3.32.1"}, []string{"1.18.12", "1.19.3", "1.20.0"}, true},
}

// TestPublishers applies the publishers' own manifests and charts to the API servers that they are meant for. Their pods cannot run.
func TestPublishers(t *testing.T) {
	files := os.Getenv("SPRAY_MANIFESTS")
	sites := []string{"raw.githubusercontent.com", "helm.cilium.io"}
	for _, site := range sites {
		if _, err := os.Stat(filepath.Join(files, site)); err != nil {
			t.Skipf("download the files of https://%s that this test names to $SPRAY_MANIFESTS/%[1]s", site)
		}
	}
	for _, c := range publishersCases {
		t.Run(c.kubernetes, func(t *testing.T) {
			l := newLab(t, shape{name: "publishers", controlPlanes: 1, versions: []string{c.kubernetes}, with: []string{"helm"}})
			must(t, os.MkdirAll(l.file("files"), 0o755))
			for _, site := range sites {
				must(t, os.Symlink(filepath.Join(files, site), l.file("files/"+site)))
			}
			l.setVars(t, "sites", fmt.Sprintf("addons_wait: false\nraw_github_url: http://%s:8080/%s\ncilium_chart_repository_url: http://%[1]s:8080/%[3]s\n", bridge, sites[0], sites[1]))
			if c.calico != nil {
				t.Run("calico", func(t *testing.T) { l.applyCalico(t, c) })
			}
			if c.cilium != nil {
				t.Run("cilium", func(t *testing.T) { l.applyCilium(t, c) })
			}
		})
	}
}

// applyTwice installs with those settings, and checks that a rerun changes nothing.
func (l *lab) applyTwice(t *testing.T, settings string) {
	t.Helper()
	l.setVars(t, "network", settings)
	l.spray(t, exitDone, "cluster", skipPods, "--yes")
	equal(t, "changes of a rerun", l.spray(t, exitDone, "cluster", skipPods).recap(t).Changed, 0)
}

func (l *lab) applyCalico(t *testing.T, c publishersCase) {
	for _, version := range c.calico {
		settings := "kube_network_plugin: calico\ntypha_enabled: true\ncalico_apiserver_enabled: false\ncalico_version: " + version + "\n"
		if c.addons {
			settings += "ingress_nginx_enabled: true\nmetallb_enabled: true\nargocd_enabled: true\n"
		}
		l.applyTwice(t, settings)
		contains(t, "Calico's images", l.systemKubectl(t, "get ds/calico-node deployment/calico-typha -o jsonpath={..image}"), "calico/node:v"+version, "calico/typha:v"+version)
		contains(t, "the pool", l.systemKubectl(t, "get ippools.crd.projectcalico.org default-pool -o jsonpath={.spec}"), `"vxlanMode":"Always"`)
		if c.addons {
			contains(t, "the add-ons", l.kube(t, "get deployments,daemonsets -A -o name"), "ingress-nginx-controller", "speaker", "argocd-server")
		}
	}
	l.resetBlank(t)
}

// applyCilium has Cilium replace kube-proxy on the odd minors of Kubernetes.
func (l *lab) applyCilium(t *testing.T, c publishersCase) {
	replaces := strings.ContainsAny(c.kubernetes[3:4], "13579")
	for _, version := range c.cilium {
		const patch = "addons_patches: [{addon: cilium, kind: DaemonSet, name: cilium, patch: {spec: {minReadySeconds: 7}}}]\n"
		l.applyTwice(t, patch+fmt.Sprintf("kube_network_plugin: cilium\ncilium_enable_hubble: true\ncilium_kube_proxy_replacement: %t\ncilium_version: %s\n", replaces, version))
		contains(t, "Cilium's images", l.systemKubectl(t, "get ds/cilium deployment/cilium-operator deployment/hubble-relay -o jsonpath={..image}"),
			"cilium/cilium:v"+version, "cilium/operator-generic:v"+version, "cilium/hubble-relay:v"+version)
		equal(t, "the patched field", l.systemKubectl(t, "get ds cilium -o jsonpath={.spec.minReadySeconds}"), "7")
		config := l.systemKubectl(t, "get cm cilium-config -o yaml")
		contains(t, "Cilium's settings", config, "cluster-pool-ipv4-cidr: 10.233.64.0/18", "vxlan")
		equal(t, "that Cilium replaces kube-proxy", strings.Contains(config, `kube-proxy-replacement: "true"`) || strings.Contains(config, "kube-proxy-replacement: strict"), replaces)
		equal(t, "that kube-proxy is gone", l.systemKubectl(t, "get ds kube-proxy --ignore-not-found -o name") == "", replaces)
	}
	l.resetBlank(t)
}
