package roles

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/kubevip"
)

// rendered builds the one add-on of an inventory from manifests, and returns its objects by kind and name.
func rendered(t *testing.T, settings string, manifests ...string) map[string]string {
	t.Helper()
	list := addons.Of(build(t, groupVars(settings))).List
	if len(list) != 1 {
		t.Fatalf("%d add-ons", len(list))
	}
	var contents [][]byte
	for _, manifest := range manifests {
		contents = append(contents, []byte(manifest))
	}
	objects, err := list[0].Build(contents)
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, o := range objects {
		text, _ := yaml.Marshal(o.Object)
		texts[addon.RefOf(o).String()] = string(text)
	}
	return texts
}

func outline(kind, namespace, name, rest string) string {
	version := map[string]string{"Deployment": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1"}[kind]
	return "---\n{apiVersion: " + vars.If(version == "", "v1", version) + ", kind: " + kind + ", metadata: {name: '" + name + "', namespace: '" + namespace + "'}, " + rest + "}\n"
}

func podOutline(kind, namespace, name, pod string) string {
	return outline(kind, namespace, name, "spec: {template: {spec: {"+pod+"}}}")
}

func TestEachAddonsVersionsRiseWithKubernetes(t *testing.T) {
	for _, b := range Addons.Catalog {
		var before release.Version
		for _, rel := range slices.SortedFunc(slices.Values(release.All()), func(a, b release.Release) int { return a.Kubernetes.Minor - b.Kubernetes.Minor }) {
			v := b.VersionFor(rel.Kubernetes)
			if v.Before(before) {
				t.Errorf("%s goes from %s back to %s", b.Version.Name, before, v)
			}
			before = v
		}
		same(t, before.IsZero(), false)
	}
	const on = "metrics_server_enabled: true\ngithub_url: https://mirror.test/gh/"
	same(t, addons.Of(build(t, groupVars(on), running(t, "1.30.1"))).List[0].Files[0].URL, "https://mirror.test/gh/kubernetes-sigs/metrics-server/releases/download/v0.7.2/components.yaml")
	old := build(t, groupVars(on), running(t, "1.22.1"))
	same(t, addons.Of(old).Held, []string{"metrics-server"})
	says(t, strings.Join(old.Warnings, "\n"), "knows no metrics-server for Kubernetes 1.22")
}

func TestMetalLBTakesItsOlderVariables(t *testing.T) {
	manifest := sharedtest.Read(t, "manifests/metallb-native-v0.16.1.yaml")
	objects := rendered(t, "metallb_enabled: true\nmetallb_namespace: lb\nmetallb_ip_range: [10.0.1.1-10.0.1.9]", string(manifest))
	says(t, objects["IPAddressPool lb/loadbalanced"], "- 10.0.1.1-10.0.1.9", "autoAssign: true")
	says(t, objects["L2Advertisement lb/loadbalanced"], "- loadbalanced")
	for name, text := range objects {
		if strings.Contains(text, "namespace: metallb-system") {
			t.Errorf("%s names the old namespace", name)
		}
	}
}

func TestIngressNginxRunsOnTheNodesPorts(t *testing.T) {
	const ns, controller = "ingress-nginx", "ingress-nginx-controller"
	manifest := outline("Service", ns, controller, "spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: http, port: 80, targetPort: http}]}") +
		outline("IngressClass", "", "nginx", "spec: {}") + outline("ConfigMap", ns, controller, "data: null") +
		podOutline("Job", ns, "ingress-nginx-admission-create", "containers: [{image: 'a/kube-webhook-certgen:v1.6@sha256:00'}]") +
		podOutline("Deployment", ns, controller, "volumes: [{name: cert}], containers: [{name: controller, args: [--publish-service=a, '--validating-webhook=:8443']}]")
	const on = "ingress_nginx_enabled: true\ningress_nginx_version: 1.15.1\n"

	objects := rendered(t, on+"ingress_nginx_configmap: {worker-processes: 2}\ningress_nginx_configmap_tcp_services: {9000: 'a/b:80'}\ningress_nginx_insecure_port: 8080", manifest)
	daemons := objects["DaemonSet ingress-nginx/"+controller]
	says(t, daemons, "hostPort: 8080", "hostPort: 9000", "--publish-service=$(POD_NAMESPACE)/ingress-nginx\n", "registry.k8s.io/ingress-nginx/controller:v1.15.1")
	says(t, objects["Service ingress-nginx/ingress-nginx"], "port: 9000")
	says(t, objects["ConfigMap ingress-nginx/ingress-nginx"], `worker-processes: "2"`)
	same(t, []bool{strings.Contains(daemons, "webhook"), strings.Contains(daemons, "cert"), len(objects) == 6}, []bool{false, false, true})

	objects = rendered(t, on+"ingress_nginx_host_network: true\ningress_nginx_webhook_enabled: true\nkube_image_repo: mirror.test", manifest)
	says(t, objects["DaemonSet ingress-nginx/"+controller], "hostNetwork: true", "--report-node-internal-ip-address", "--validating-webhook=")
	says(t, objects["Job ingress-nginx/ingress-nginx-admission-create"], "image: mirror.test/ingress-nginx/kube-webhook-certgen:v1.6\n")
	same(t, objects["Service ingress-nginx/ingress-nginx"], "")
}

func TestCertManager(t *testing.T) {
	manifest := outline("Role", "kube-system", "cert-manager:leaderelection", "rules: []")
	for _, name := range []string{"cert-manager", "cert-manager-cainjector", "cert-manager-webhook"} {
		manifest += podOutline("Deployment", "cert-manager", name, "containers: [{name: a, args: [--leader-election-namespace=kube-system]}]")
	}
	objects := rendered(t, `cert_manager_enabled: true
cert_manager_version: v1.19.6
cert_manager_namespace: certs
cert_manager_leader_election_namespace: cert-manager
cert_manager_controller_extra_args: "--dns01-recursive-nameservers=192.0.2.1:53,192.0.2.2:53"
quay_image_repo: mirror.test`, manifest)
	says(t, objects["Deployment certs/cert-manager"], "mirror.test/jetstack/cert-manager-controller:v1.19.6", "-image=mirror.test/jetstack/cert-manager-acmesolver:v1.19.6",
		"--leader-election-namespace=cert-manager", "192.0.2.1:53,192.0.2.2:53")
	says(t, objects["Role cert-manager/cert-manager:leaderelection"], "rules")
}

func renderedOpenStack(t *testing.T, settings string) map[string]string {
	const name = "openstack-cloud-controller-manager"
	account := outline("ServiceAccount", "kube-system", "a", "secrets: []")
	return rendered(t, settings, account, account, podOutline("DaemonSet", "kube-system", name, "containers: [{name: "+name+"}], volumes: [{name: a, secret: {secretName: theirs}}]"))
}

func cloudConf(t *testing.T, objects map[string]string) string {
	var secret struct{ Data map[string][]byte }
	same(t, yaml.Unmarshal([]byte(objects["Secret kube-system/external-openstack-cloud-config"]), &secret), nil)
	return string(secret.Data["cloud.conf"])
}

func TestOpenStacksLoginComesFromVariablesOrTheEnvironment(t *testing.T) {
	const on, name = "cloud_provider: external\nexternal_cloud_provider: openstack\n", "openstack-cloud-controller-manager"
	openRC(t, nil)
	_, err := attempt(open(t, groupVars(on)))
	refused(t, err, "needs a login")
	same(t, addons.Of(build(t, groupVars(on), func(o *spec.Observed) { o.Live = &spec.Live{} })).Held, []string{"openstack-cloud-controller"})

	t.Setenv("OS_AUTH_URL", "https://keystone.test/v3")
	t.Setenv("OS_PASSWORD", `a"b\c,d`)
	t.Setenv("OS_REGION_NAME", "theirs")
	settings := on + "external_openstack_region: ours\nexternal_openstack_network_internal_networks: [a, b]"
	same(t, slices.Contains(build(t, groupVars(settings)).Secrets, `a"b\c,d`), true)
	objects := renderedOpenStack(t, settings)
	says(t, objects["DaemonSet kube-system/"+name], "secretName: external-openstack-cloud-config", "v1.spray/inputs", "--cluster-name=cluster.local")
	same(t, cloudConf(t, objects), `[Global]
auth-url="https://keystone.test/v3"
password="a\"b\\c,d"
region="ours"

[Networking]
internal-network-name="a"
internal-network-name="b"
`)
}

const vipSettingsText = "kube_vip_enabled: true\nkube_vip_controlplane_enabled: true\nkube_vip_arp_enabled: true\n"

func TestKubeVIP(t *testing.T) {
	c := build(t, files{"group_vars/all.yml": vipSettingsText + "kube_vip_address: 10.0.0.100", "host_vars/cp2.yml": "kube_vip_interface: bond0"})
	same(t, slices.Contains(c.API.Names, "10.0.0.100"), true)
	env := kubevip.Of(c).Env
	same(t, []string{env["cp1"]["vip_interface"], env["cp2"]["vip_interface"], env["cp1"]["address"], env["cp1"]["vip_leaderelection"], env["cp1"]["bgp_as"]},
		[]string{"eth0", "bond0", "10.0.0.100", "true", ""})
}

func TestOwnAddons(t *testing.T) {
	content := files{
		"group_vars/all.yml": `helm_releases: [{name: b, chart: chart, values_files: [values.yml], values: {image: {tag: null}, replicas: 2}}]
addon_manifests: [{name: c, path: objects}, {name: a, url: "https://me:hunter2@a.test/a.yaml", before_releases: true}]`,
		"chart/Chart.yaml": "name: b", "chart/.helmignore": "*.md\nci/", "chart/README.md": "IGNORED", "chart/ci/a": "IGNORED", "chart/templates/a.yaml": "PACKED",
		"values.yml": "{image: {name: a, tag: b}, replicas: 1}", "objects/a.yml": outline("Namespace", "", "a", "spec: {}"), "objects/notes.txt": "no manifest",
	}
	c := build(t, content)
	list := addons.Of(c).List
	same(t, []string{list[0].Name, list[1].Name, list[2].Name}, []string{"a", "b", "c"})
	same(t, string(list[1].Chart.Values), "image:\n  name: a\n  tag: null\nreplicas: 2\n")
	packed := list[1].Chart.File.Content
	same(t, []bool{strings.Contains(packed, "PACKED"), strings.Contains(packed, "IGNORED"), slices.Contains(c.Secrets, "hunter2")}, []bool{true, false, true})
	same(t, addons.Of(build(t, content)).List[1].Chart.File.Content == packed, true)
}

func TestAddonsRefuse(t *testing.T) {
	for settings, want := range map[string]string{
		"addon_manifests: [{name: a}]":                                                          "exactly one of url, path and content",
		"addon_manifests: [{name: a, path: absent}]":                                            "no such file",
		"addon_manifests: [{name: a, content: 'password: hunter2'}]":                            "lacks apiVersion",
		"addon_manifests: [{name: a, url: 'https://a.test'}, {name: a, url: 'https://b.test'}]": "which another add-on has",
		"helm_releases: [{name: a, chart: a, repo: 'https://a.test'}]":                          "lacks version",
		"helm_releases: [{name: a, chart: a, repo: 'https://a.test', version: ^1.2}]":           "exact version",
		"helm_releases: [{name: a, chart: 'oci://a.test/a:1', version: 1.0.0}]":                 "has a tag",
		"helm_releases: [{name: a, chart: 'https://a.test/a.tgz', vaules: {}}]":                 "did you mean values?",
		"addons_adopt: [metalb]":                                                                "did you mean metallb?",
		"metallb_enabled: true\nmetallb_ip_range: [10.0.0.9-10.0.0.1]":                          "a range such as",
		"metallb_enabled: true\nmetallb_ip_range: [10.0.1.0/28]\nkube_proxy_mode: ipvs":         "kube_proxy_strict_arp",
		"metrics_server_enabled: true\nmetrics_server_extra_tolerations: [{kye: a}]":            "is not a toleration",
		vipSettingsText: "no address to hold",
		vipSettingsText + "kube_vip_address: 10.0.0.1":                                                          "is the address of cp1",
		vipSettingsText + "kube_vip_address: 10.0.0.9\nloadbalancer_apiserver: {address: 10.0.0.9, port: 8443}": "only moves the address",
	} {
		s, err := Open(load(t, groupVars(settings)), spec.CommandLine{})
		if err == nil {
			_, err = attempt(s)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s:\nerror = %v, want %q and no secret", settings, err, want)
		}
	}
}
