package playbooks_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/controlplane/kubeadm"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/network/flannel"
)

const settings = `
kubelet_flexvolumes_plugins_dir: /var/lib/kubelet/volume-plugins
kubelet_custom_flags: ["--eviction-hard=memory.available<5%"]
supplementary_addresses_in_ssl_keys: [api.example.com]
`

// at builds the spec of a new cluster. The patch is fixed, so that a newer one changes no golden file.
func at(t *testing.T, minor int, vars string) *spec.Cluster {
	t.Helper()
	return blank(t, usual(fmt.Sprintf("kube_version: 1.%d.0\n%s", minor, vars))).spec()
}

func TestEveryMinorAsRenderedFromAnInventory(t *testing.T) {
	var before *spec.Host
	for _, r := range release.All() {
		c, line := at(t, r.Kubernetes.Minor, settings), r.Kubernetes.Line()
		worker := c.Host("w1")
		golden(t, "kubelet-env/"+line+".env", kubelet.Env(kubelet.Of(worker).Flags))
		golden(t, "kubeadm/"+line+".yaml", testkit.Must(kubeadm.Render(c.Release, controlplane.KubeadmConfig(c, c.Host("cp1")))))

		testkit.Same(t, c.Release.CheckKubeletFlags(kubelet.Of(worker).Flags), nil)
		if before != nil { // or every upgrade would stop at its own flags
			testkit.Same(t, kubelet.LostFlags(kubelet.Of(before).Flags, kubelet.Of(worker).Flags), nil)
		}
		before = worker
	}
}

func TestNoControlPlaneIsSpecialToKubeadm(t *testing.T) {
	c := at(t, 34, settings)
	first, last := controlplane.KubeadmConfig(c, c.Host("cp1")), controlplane.KubeadmConfig(c, c.Host("cp3"))
	first.NodeName, first.AdvertiseAddress = "cp3", "10.0.0.3"
	testkit.Same(t, first, last)
	testkit.Same(t, last.Endpoint, "127.0.0.1:6443")
}

var strict = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()

// objects decodes a manifest strictly. A field that its type does not give back as written would be updated by every run.
func objects(t *testing.T, manifest []byte) (all []runtime.Object) {
	t.Helper()
	for document := range strings.SplitSeq(string(manifest), "\n---\n") {
		object, _, err := strict.Decode([]byte(document), nil, nil)
		testkit.Fails(t, err)
		var written, kept any
		testkit.Fails(t, yaml.Unmarshal([]byte(document), &written))
		testkit.Fails(t, json.Unmarshal(testkit.Must(json.Marshal(object)), &kept))
		if !holds(kept, written) {
			t.Errorf("the API would keep\n%s\nof\n%s", testkit.Must(yaml.Marshal(kept)), document)
		}
		all = append(all, object)
	}
	return all
}

func holds(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		whole, _ := whole.(map[string]any)
		for key, value := range part {
			if !holds(whole[key], value) {
				return false
			}
		}
		return true
	case []any:
		whole, _ := whole.([]any)
		return slices.EqualFunc(whole, part, holds)
	}
	return whole == part
}

func find[T runtime.Object](t *testing.T, manifest []byte) T {
	t.Helper()
	all := objects(t, manifest)
	return all[slices.IndexFunc(all, func(o runtime.Object) bool { _, ok := o.(T); return ok })].(T)
}

func TestAddOnsSuitOldAndNewMinors(t *testing.T) {
	for _, m := range []struct {
		minor            int
		osLabel, policy  string
		probe, directive string
	}{
		{12, "beta.kubernetes.io/os", "policy/v1beta1", "/health", "upstream"},
		{20, "kubernetes.io/os", "policy/v1beta1", "/ready", "lameduck"},
		{25, "kubernetes.io/os", "policy/v1", "/ready", "max_concurrent"},
		{37, "kubernetes.io/os", "policy/v1", "/ready", "max_concurrent"},
	} {
		c := at(t, m.minor, "")
		coreDNS := find[*appsv1.Deployment](t, dns.Manifest(c)).Spec.Template.Spec
		for image, pod := range map[string]corev1.PodSpec{
			c.Images.CoreDNS:   coreDNS,
			c.Images.Flannel:   find[*appsv1.DaemonSet](t, flannel.Manifest(c)).Spec.Template.Spec,
			c.Images.KubeProxy: find[*appsv1.DaemonSet](t, kubeproxy.Manifest(c)).Spec.Template.Spec,
		} {
			testkit.Same(t, pod.Containers[0].Image, image)
			testkit.Same(t, pod.NodeSelector, map[string]string{m.osLabel: "linux"})
		}
		testkit.Same(t, coreDNS.Containers[0].ReadinessProbe.HTTPGet.Path, m.probe)
		testkit.Same(t, strings.Contains(string(dns.Manifest(c)), "apiVersion: "+m.policy+"\nkind: PodDisruptionBudget"), true)
		corefile := strings.Fields(find[*corev1.ConfigMap](t, dns.Manifest(c)).Data["Corefile"])
		testkit.Same(t, slices.Contains(corefile, m.directive), true)
		testkit.Same(t, slices.Contains(corefile, "ready"), m.probe == "/ready")
	}
}

func TestEachProxyMode(t *testing.T) {
	templates := map[string]bool{}
	for _, mode := range []string{"iptables", "ipvs", "nftables"} {
		c := at(t, 34, "kube_proxy_mode: "+mode)
		var proxy struct{ Kind, Mode string }
		var net struct{ EnableNFTables bool }
		testkit.Fails(t, yaml.Unmarshal([]byte(find[*corev1.ConfigMap](t, kubeproxy.Manifest(c)).Data["config.conf"]), &proxy))
		testkit.Fails(t, json.Unmarshal([]byte(find[*corev1.ConfigMap](t, flannel.Manifest(c)).Data["net-conf.json"]), &net))
		testkit.Same(t, proxy.Kind+" "+proxy.Mode, "KubeProxyConfiguration "+mode)
		testkit.Same(t, net.EnableNFTables, mode == "nftables")
		templates[find[*appsv1.DaemonSet](t, kubeproxy.Manifest(c)).Spec.Template.String()] = true
	}
	if len(templates) != 3 {
		t.Error("a change of mode would not restart kube-proxy")
	}
}

func TestAddOnsTakeTheInventorysSettings(t *testing.T) {
	c := blank(t, roster{"n1", "n1", "n1", `
flannel_backend_type: host-gw
flannel_interface_regexp: '10\.0\.\d{1,3}, "x"'
upstream_dns_servers: [192.0.2.1, 192.0.2.2]
dns_domain: k8s.example
`}).spec()
	command := find[*appsv1.DaemonSet](t, flannel.Manifest(c)).Spec.Template.Spec.Containers[0].Command
	testkit.Same(t, command[len(command)-1], `--iface-regex=10\.0\.\d{1,3}, "x"`)
	testkit.Same(t, find[*corev1.ConfigMap](t, flannel.Manifest(c)).Data["net-conf.json"],
		`{"Network": "10.233.64.0/18", "EnableNFTables": false, "Backend": {"Type": "host-gw"}}`)
	golden(t, "Corefile", []byte(find[*corev1.ConfigMap](t, dns.Manifest(c)).Data["Corefile"]))
	// A second replica could never be scheduled.
	testkit.Same(t, *find[*appsv1.Deployment](t, dns.Manifest(c)).Spec.Replicas, 1)
}
