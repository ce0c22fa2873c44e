package spec

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
)

// kubesprayRoles returns the role of each variable that Kubespray has a default for, and that spray does not honour.
func kubesprayRoles(t *testing.T) map[string]string {
	roles := map[string]string{}
	for _, line := range slices.Collect(strings.Lines(string(sharedtest.Read(t, "kubespray/variables.tsv"))))[1:] {
		if name, role, _ := strings.Cut(strings.TrimSpace(line), "\t"); declared[name] == nil {
			roles[name] = role
		}
	}
	if len(roles) < 900 {
		t.Fatalf("found only %d variables", len(roles))
	}
	return roles
}

// roleSwitches has what makes Kubespray run a role, by the start of its name. It runs the others for every cluster.
var roleSwitches = map[string]string{
	"container-engine/cri-dockerd":                      "container_manager: docker",
	"container-engine/kata-containers":                  "kata_containers_enabled: true",
	"container-engine/youki":                            "youki_enabled: true",
	"kubernetes-apps/argocd":                            "argocd_enabled: true",
	"kubernetes-apps/common_crds/gateway_api":           "gateway_api_enabled: true",
	"kubernetes-apps/container_engine_accelerator":      "nvidia_accelerator_enabled: true",
	"kubernetes-apps/csi_driver/aws_ebs":                "aws_ebs_csi_enabled: true",
	"kubernetes-apps/csi_driver/azuredisk":              "azure_csi_enabled: true",
	"kubernetes-apps/csi_driver/cinder":                 "cinder_csi_enabled: true",
	"kubernetes-apps/csi_driver/gcp_pd":                 "gcp_pd_csi_enabled: true",
	"kubernetes-apps/csi_driver/upcloud":                "upcloud_csi_enabled: true",
	"kubernetes-apps/csi_driver/vsphere":                "vsphere_csi_enabled: true",
	"kubernetes-apps/external_cloud_controller/hcloud":  "external_cloud_provider: hcloud",
	"kubernetes-apps/external_cloud_controller/huawei":  "external_cloud_provider: huaweicloud",
	"kubernetes-apps/external_cloud_controller/oci":     "external_cloud_provider: oci",
	"kubernetes-apps/external_cloud_controller/opens":   "external_cloud_provider: openstack",
	"kubernetes-apps/external_cloud_controller/vsphere": "external_cloud_provider: vsphere",
	"kubernetes-apps/external_provisioner/local_path":   "local_path_provisioner_enabled: true",
	"kubernetes-apps/external_provisioner/local_volume": "local_volume_provisioner_enabled: true",
	"kubernetes-apps/ingress_controller/alb":            "ingress_alb_enabled: true",
	"kubernetes-apps/ingress_controller/cert_manager":   "cert_manager_enabled: true",
	"kubernetes-apps/kubelet-csr-approver":              "kubelet_rotate_server_certificates: true",
	"kubernetes-apps/metallb":                           "metallb_enabled: true",
	"kubernetes-apps/node_feature_discovery":            "node_feature_discovery_enabled: true",
	"kubernetes-apps/persistent_volumes":                "persistent_volumes_enabled: true\naws_ebs_csi_enabled: true\ngcp_pd_csi_enabled: true",
	"kubernetes-apps/registry":                          "registry_enabled: true",
	"kubernetes-apps/scheduler_plugins":                 "scheduler_plugins_enabled: true",
	"kubernetes-apps/snapshots":                         "cinder_csi_enabled: true",
	"network_plugin/flannel":                            "kube_network_plugin: flannel",
	"network_plugin/kube-ovn":                           "kube_network_plugin: kube-ovn",
	"network_plugin/kube-router":                        "kube_network_plugin: kube-router",
	"network_plugin/macvlan":                            "kube_network_plugin: macvlan",
	"network_plugin/multus":                             "kube_network_plugin_multus: true",
}

// testdata/harmless.txt has the variables that steer only Kubespray's own run. Every other must be reported wherever Kubespray would read it.
func TestOnlyWhatChangesNoClusterIsHarmless(t *testing.T) {
	roles := kubesprayRoles(t)
	statuses := func(switches, ofRoles string) map[string]Status {
		var all strings.Builder
		for name, role := range roles {
			if !strings.HasPrefix(role, ofRoles) {
				continue
			}
			// A switch is judged by its own value.
			if _, isSwitch := unbuiltByName[name]; !isSwitch || !slices.ContainsFunc(features, func(f feature) bool { return matchesAny(name, f.switches) }) {
				all.WriteString(name + ": unusual\n")
			}
		}
		s, _ := Open(load(t, files{"hosts.ini": "[kube_control_plane]\na ip=192.0.2.1\n[etcd]\na", "group_vars/all.yml": all.String(), "host_vars/a.yml": switches}), CommandLine{})
		found := map[string]Status{}
		for _, f := range s.Report() {
			found[f.Variable] = f.Status
		}
		return found
	}
	written, err := os.ReadFile("testdata/harmless.txt")
	if err != nil {
		t.Fatal(err)
	}
	steering := strings.Fields(string(written))

	everyFeature := map[string]bool{}
	for _, f := range features {
		for name, value := range entries(f.switches) {
			if value == "" {
				everyFeature[strings.TrimSuffix(name, "!")+": true\n"] = true
			}
		}
	}
	reported := map[string]bool{}
	for _, choices := range []string{
		"kube_network_plugin: calico\ncalico_datastore: etcd\ncontainer_manager: docker\netcd_deployment_type: docker\nloadbalancer_apiserver_type: haproxy",
		"kube_network_plugin: cilium\ncilium_identity_allocation_mode: kvstore\ncontainer_manager: crio\ndns_mode: coredns_dual\ncert_management: vault",
		"kube_network_plugin: flannel", "kube_network_plugin: kube-ovn", "kube_network_plugin: kube-router",
	} {
		for name, status := range statuses(strings.Join(slices.Sorted(maps.Keys(everyFeature)), "")+choices, "") {
			reported[name] = reported[name] || status == Unsupported
		}
	}
	off := statuses("kube_network_plugin: cni", "")
	for start, switches := range roleSwitches {
		on := statuses(switches, start)
		for name, role := range roles {
			if _, isSwitch := unbuiltByName[name]; isSwitch || !strings.HasPrefix(role, start) {
				continue
			}
			if reported[name] = on[name] == Unsupported; off[name] != Harmless {
				t.Errorf("%s is %s, although its role does not run", name, off[name])
			}
		}
	}
	for name, role := range roles {
		if reported[name] == slices.Contains(steering, name) {
			t.Errorf("%s of %s: reported is %t", name, role, reported[name])
		}
		if off[name] == Unknown {
			t.Errorf("%s of %s is unknown", name, role)
		}
	}
}

func TestWhatBearsOnSecurityIsAnError(t *testing.T) {
	for _, written := range []string{
		"containerd_enable_selinux: true", "kube_pod_security_default_enforce: restricted", "certificates_key_size: 4096",
		"etcd_access_addresses: https://192.0.2.1:2379", "etcd_cert_dir: /etc/etcd/ssl", "kube_apiserver_endpoint: https://api.example.com",
	} {
		_, err := Open(load(t, vars(written)), CommandLine{})
		name, _, _ := strings.Cut(written, ":")
		refused(t, err, name)
	}
	_, err := attempt(open(t, vars(`containerd_enable_selinux: "{{ ansible_os_family == 'Debian' }}"`)))
	refused(t, err, "containerd_enable_selinux")
}

func TestAnotherPluginsVariablesWhileNoneIsChosen(t *testing.T) {
	for written, plugin := range map[string]string{
		"calico_wireguard_enabled: true": "calico", "calico_bpf_enabled: true": "calico", "cilium_encryption_enabled: true": "cilium", "weave_password: a-long-secret": "weave",
	} {
		t.Run(written, func(t *testing.T) {
			s := open(t, vars(written))
			name, _, _ := strings.Cut(written, ":")
			refused(t, s.Check(), name, "set kube_network_plugin: "+plugin)
			_, err := attempt(s)
			refused(t, err, name)
			if _, err := attempt(s, others(plugin)); err != nil {
				t.Errorf("a plugin that is left alone: %v", err)
			}
			for _, chosen := range []string{plugin, "flannel"} {
				if err := open(t, vars(written+"\nkube_network_plugin: "+chosen)).Check(); err != nil {
					t.Errorf("with %s: %v", chosen, err)
				}
			}
		})
	}
	s := open(t, vars("calico_mtu: 1400\ncalico_pool_blocksize: 26\ncalico_wireguard_enabled: false\ncalico_network_backend: vxlan\ncilium_mtu: 1400"))
	same(t, s.Warnings(), []string{"without kube_network_plugin a new cluster gets flannel, which does not read calico_mtu; name the plugin"})
	same(t, s.Check(), nil)
}

func TestDefaultsAndIdleSettingsAreQuiet(t *testing.T) {
	const idle = `kube_network_plugin: calico
containerd_enable_selinux: false
containerd_debug_level: info
kube_pod_security_default_enforce: baseline
kube_pod_security_default_audit: baseline
etcd_cert_dir: "{{ etcd_config_dir }}/ssl"
kube_owner: root
calico_node_memory_limit: 500M
typha_replicas: 3
registry_port: 5001
docker_daemon_graph: /data/docker
dns_nodes_per_replica: 16
`
	same(t, open(t, vars(idle)).Warnings(), nil)
	warnings := open(t, vars(idle+"registry_enabled: true\ntypha_enabled: true\ncalico_felix_prometheusgometricsenabled: false")).Warnings()
	same(t, len(warnings), 5)
	says(t, strings.Join(warnings, "\n"), "go with registry_enabled, spray does not read registry_port", "typha_replicas: spray does not pass it on", "prometheusgometricsenabled")
}

func TestKubespraysSampleIsAccepted(t *testing.T) {
	hosts := t.TempDir() + "/hosts.ini"
	if err := os.WriteFile(hosts, []byte(threeAndTwo), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(sharedtest.Path(t, "kubespray/sample/group_vars"), strings.TrimSuffix(hosts, "hosts.ini")+"group_vars"); err != nil {
		t.Fatal(err)
	}
	s, _ := openPath(t, hosts)
	same(t, s.Check(), nil)
	same(t, s.Warnings(), nil)
	if _, err := attempt(s); err != nil || len(s.Report()) < 50 {
		t.Errorf("%d variables: %v", len(s.Report()), err)
	}
}
