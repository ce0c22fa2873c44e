package roles

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

func TestCheckRefusesWhatARunWould(t *testing.T) {
	for written, want := range map[string]string{
		"kube_network_plugin: kube-ovn":                                                  "kube_network_plugin",
		"kube_network_plugin: calico\ncalico_datastore: etcd":                            "calico_datastore",
		"cloud_provider: aws\nkube_version: 1.20.3":                                      "in-tree aws",
		"kube_vip_enabled: true\nkube_vip_services_enabled: true":                        "exactly one way",
		"metrics_server_enabled: true\nmetrics_server_host_network: true":                "the kubelet's port",
		"kubelet_custom_flags: [--network-plugin=cni]":                                   "if the cluster runs already, set kube_version",
		"kube_apiserver_enable_admission_plugins: [PodSecurityPolicy]":                   "if the cluster runs already",
		"etcd_extra_vars: {ETCD_ENABLE_V2: true}":                                        "removed ETCD_ENABLE_V2",
		"kube_feature_gates: [DynamicKubeletConfig=true]":                                "DynamicKubeletConfig",
		"etcd_deployment_type: kubeadm\netcd_image_tag: v3.4.13":                         "etcd_image_tag",
		"metallb_enabled: true\nmetallb_ip_range: [192.0.2.0/28]\nkube_proxy_mode: ipvs": "kube_proxy_strict_arp",
	} {
		t.Run(written, func(t *testing.T) {
			s := open(t, groupVars(written))
			if _, err := attempt(s); err == nil {
				t.Fatal("a run takes it")
			}
			says(t, fmt.Sprint(s.Check()), want)
			v := s.Verdict()
			for _, warning := range v.Warnings {
				if warning.Cause == v.Faults[0].Cause {
					t.Errorf("said twice: %s", warning)
				}
			}
		})
	}
}

func TestARefusalShowsTheValueAsItWasWritten(t *testing.T) {
	for written, want := range map[string]string{
		"kube_apiserver_port: 1.30":         "cannot be 1.30;",
		"kube_proxy_mode: yes":              "cannot be yes;",
		"kube_proxy_mode: a<b":              `cannot be "a<b";`,
		"kube_external_ca_mode: Yes":        "(it is set to Yes)",
		"kube_pods_subnet: 10.233.70.0/16":  "(it is set to 10.233.70.0/16)",
		"etcd_data_dir: /var/lib/etcd/../.": "(it is set to /var/lib/etcd/../.)",
		"cert_management: none":             "(it is set to none)",
	} {
		_, err := Open(load(t, groupVars(written)), spec.CommandLine{})
		refused(t, err, want)
	}
	for _, written := range []string{
		"kube_proxy_mode: userspace", "kube_apiserver_endpoint: https://me:hunter2@api", "kube_etcd_key_file: hunter2", "kube_encrypt_token: hunter2",
		"ansible_password: hunter2\ncert_management: hunter2",
	} {
		if s, _ := Open(load(t, groupVars(written)), spec.CommandLine{}); s.Check() == nil || strings.Contains(s.Check().Error(), "it is set to") {
			t.Errorf("%s: %v", written, s.Check())
		}
	}
}

func TestAcceptedWarnings(t *testing.T) {
	content := files{"hosts.ini": threeAndTwo + "[etcd]\nw1\n", "group_vars/all.yml": `dashboard_enabled: true
dashboard_namespace: other
kubelet_max_pod: 5
site_owner: me
site_phone: 1
other_tool: 1
audit_log_name: a
audit_policy_name: b
`}
	same(t, len(open(t, content).Warnings()), 5)
	content["group_vars/k8s_cluster.yml"] = "accepted_warnings: [dashboard_enabled, kubelet_max_pod, site_*, audit_log_name, etcd has 4 members]"
	s := open(t, content)
	same(t, len(s.Warnings()), 2)
	says(t, strings.Join(s.Warnings(), "\n"), "does not know other_tool;", "does not read audit_policy_name;")
	same(t, len(s.Verdict().Accepted), 6)

	// One that only the survey shows.
	same(t, len(build(t, nil, others("weave")).Warnings), 1)
	same(t, build(t, groupVars("accepted_warnings: did not install weave"), others("weave")).Warnings, nil)

	_, err := Open(load(t, groupVars("kube_external_ca_mode: true\naccepted_warnings: ['*']")), spec.CommandLine{})
	refused(t, err, "kube_external_ca_mode")
}

func BenchmarkUnknownVariables(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		var text strings.Builder
		for i := range n {
			// Like known names, in a feature's settings, and in a chain of templates.
			fmt.Fprintf(&text, []string{"kubelet_site_setting_%d: 1\n", "docker_site_%d: 1\n", "site_%d: '{{ site_%[2]d }}'\n", "own_%d: 1\n"}[i%4], []any{i, i + 4}[:vars.If(i%4 == 2, 2, 1)]...)
		}
		inv := load(b, groupVars(text.String()))
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if s, _ := Open(inv, spec.CommandLine{}); s.Check() != nil || len(s.Report()) != n {
					b.Fatal(s.Check())
				}
			}
		})
	}
}
