package vars_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles"
)

// kubesprayRoles returns the role of each variable that Kubespray has a default for, and that spray does not honour.
func kubesprayRoles(t *testing.T) map[string]string {
	roleOf := map[string]string{}
	for _, line := range slices.Collect(strings.Lines(string(sharedtest.Read(t, "kubespray/variables.tsv"))))[1:] {
		if name, role, _ := strings.Cut(strings.TrimSpace(line), "\t"); vars.Declared[name] == nil {
			roleOf[name] = role
		}
	}
	if len(roleOf) < 400 {
		t.Fatalf("found only %d variables", len(roleOf))
	}
	return roleOf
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
	roleOf := kubesprayRoles(t)
	statuses := func(switches, ofRoles string) map[string]vars.Status {
		var all strings.Builder
		for name, role := range roleOf {
			if !strings.HasPrefix(role, ofRoles) {
				continue
			}
			// A switch is judged by its own value.
			if _, isSwitch := vars.UnsupportedByName[name]; !isSwitch || !vars.MatchesAny(name, vars.Switches()) {
				all.WriteString(name + ": unusual-" + name + "\n")
			}
		}
		dir := testkit.Tree(t, map[string]string{"hosts.ini": "[kube_control_plane]\na ip=192.0.2.1\n[etcd]\na", "group_vars/all.yml": all.String(), "host_vars/a.yml": switches})
		inv, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{filepath.Join(dir, "hosts.ini")}})
		if err != nil {
			t.Fatal(err)
		}
		s, _ := roles.Open(inv, spec.CommandLine{})
		found := map[string]vars.Status{}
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
	for name := range strings.FieldsSeq(vars.Switches()) {
		if !strings.Contains(name, "=") {
			everyFeature[strings.TrimSuffix(name, "!")+": true\n"] = true
		}
	}
	reported := map[string]bool{}
	for _, choices := range []string{
		"kube_network_plugin: calico\ncalico_datastore: etcd\ncontainer_manager: docker\netcd_deployment_type: docker\nloadbalancer_apiserver_type: haproxy\netcd_metrics_port: 2381",
		"kube_network_plugin: cilium\ncilium_identity_allocation_mode: kvstore\ncontainer_manager: crio\ndns_mode: coredns_dual\ncert_management: vault",
		"kube_network_plugin: flannel\nenable_dual_stack_networks: false", "kube_network_plugin: kube-ovn", "kube_network_plugin: kube-router",
	} {
		for name, status := range statuses(strings.Join(slices.Sorted(maps.Keys(everyFeature)), "")+choices, "") {
			reported[name] = reported[name] || status == vars.Unsupported
		}
	}
	off := statuses("kube_network_plugin: cni", "")
	for start, switches := range roleSwitches {
		on := statuses(switches, start)
		for name, role := range roleOf {
			if _, isSwitch := vars.UnsupportedByName[name]; isSwitch || !strings.HasPrefix(role, start) {
				continue
			}
			if reported[name] = on[name] == vars.Unsupported; off[name] != vars.Harmless {
				t.Errorf("%s is %s, although its role does not run", name, off[name])
			}
		}
	}
	for name, role := range roleOf {
		if reported[name] == slices.Contains(steering, name) {
			t.Errorf("%s of %s: reported is %t", name, role, reported[name])
		}
		if off[name] == vars.Unknown {
			t.Errorf("%s of %s is unknown", name, role)
		}
	}
}
