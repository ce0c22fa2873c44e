package roles

import (
	"os"
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
)

func TestWhatBearsOnSecurityIsAnError(t *testing.T) {
	for _, written := range []string{
		"etcd_secure_client: false", "kube_pod_security_default_enforce: restricted", "certificates_key_size: 4096",
		"etcd_access_addresses: https://192.0.2.1:2379", "etcd_cert_dir: /etc/etcd/ssl", "kube_apiserver_endpoint: https://api.example.com",
	} {
		_, err := Open(load(t, groupVars(written)), spec.CommandLine{})
		name, _, _ := strings.Cut(written, ":")
		refused(t, err, name)
	}
	_, err := attempt(open(t, groupVars(`kube_external_ca_mode: "{{ ansible_os_family == 'Debian' }}"`)))
	refused(t, err, "kube_external_ca_mode")
}

func TestAnotherPluginsVariablesWhileNoneIsChosen(t *testing.T) {
	for written, plugin := range map[string]string{
		"cilium_encryption_enabled: true": "cilium", "weave_password: a-long-secret": "weave",
	} {
		t.Run(written, func(t *testing.T) {
			s := open(t, groupVars(written))
			name, _, _ := strings.Cut(written, ":")
			refused(t, s.Check(), name, "set kube_network_plugin: "+plugin)
			_, err := attempt(s)
			refused(t, err, name)
			if _, err := attempt(s, others(plugin)); err != nil {
				t.Errorf("a plugin that is left alone: %v", err)
			}
			for _, chosen := range []string{plugin, "flannel"} {
				if err := open(t, groupVars(written+"\nkube_network_plugin: "+chosen)).Check(); err != nil {
					t.Errorf("with %s: %v", chosen, err)
				}
			}
		})
	}
}

func TestAnInventoryThatTunesCalicoGetsIt(t *testing.T) {
	for written, want := range map[string]string{
		"calico_mtu: 1400": "calico", "calico_wireguard_enabled: true": "calico", "calico_mtu: 1400\nkube_network_plugin: flannel": "flannel",
		"calico_pool_blocksize: 26\ncalico_wireguard_enabled: false\ncalico_network_backend: vxlan\ncilium_mtu: 1400": "flannel",
	} {
		same(t, build(t, groupVars(written)).Network.Plugin, want)
	}
	runsFlannel := func(o *spec.Observed) { o.Live = &spec.Live{NetworkPlugin: "flannel"} }
	same(t, build(t, groupVars("calico_mtu: 1400"), runsFlannel).Network.Plugin, "flannel")
}

func TestDefaultsAndIdleSettingsAreQuiet(t *testing.T) {
	const idle = `kube_network_plugin: calico
kube_pod_security_default_enforce: baseline
kube_pod_security_default_audit: baseline
etcd_cert_dir: "{{ etcd_config_dir }}/ssl"
kube_owner: root
cri_socket: unix:///var/run/containerd/containerd.sock
kubeadm_init_phases_skip: [addon/coredns]
audit_log_name: audit-logs
calico_node_memory_limit: 500M
dashboard_namespace: other
docker_daemon_graph: /data/docker
docker_bin_dir: /usr/bin
docker_iptables_enabled: "no"
`
	same(t, open(t, groupVars(idle)).Warnings(), nil)
	s := open(t, groupVars(idle+"dashboard_enabled: true\naudit_policy_name: mine\ncalico_felix_invented: 1"))
	same(t, len(s.Warnings()), 3)
	says(t, strings.Join(s.Warnings(), "\n"), "dashboard_enabled: ", "spray does not read audit_policy_name; the API server's volumes", "calico_felix_invented: spray does not pass it on")

	var undone []string
	for _, f := range open(t, groupVars(idle+"dashboard_enabled: true\ncontainer_manager: docker")).Report() {
		if f.GoesWith != "" {
			undone = append(undone, f.Variable+" "+f.GoesWith)
		}
	}
	same(t, undone, []string{"dashboard_namespace dashboard_enabled", "docker_daemon_graph container_manager"})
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
