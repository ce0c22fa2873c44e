package roles

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles/etcd"
)

func TestReport(t *testing.T) {
	s := open(t, files{"group_vars/etcd.yml": "deploy_netchecker: true", "group_vars/all.yml": `deploy_netchecker: false
kube_network_plugin: kube-ovn
kubelet_max_pod: 5
mirror: http://{{ registry_host }}
registry_host: m.example.com
github_url: "{{ mirror }}/gh"
canal_x: "{{ never_set }}"
dashboard_enabled: "no"
kubeadm_certificate_key: "{{ lookup('password', credentials_dir + '/k.creds') }}"
backup_owner: me
ansible_ssh_user: ops
`})
	got := map[string]string{}
	for _, f := range s.Report() {
		got[f.Variable] = strings.TrimSpace(string(f.Status) + " " + filepath.Base(f.Origin) + " " + f.Nearest)
	}
	same(t, got, map[string]string{
		"deploy_netchecker":       "unsupported etcd.yml:1",
		"kube_network_plugin":     "unsupported all.yml:2",
		"kubelet_max_pod":         "unknown all.yml:3 kubelet_max_pods",
		"mirror":                  "honoured all.yml:4",
		"registry_host":           "honoured all.yml:5",
		"github_url":              "honoured all.yml:6",
		"canal_x":                 "harmless all.yml:7",
		"dashboard_enabled":       "harmless all.yml:8",
		"kubeadm_certificate_key": "harmless all.yml:9",
		"backup_owner":            "unknown all.yml:10",
		"ansible_ssh_user":        "honoured all.yml:11",
	})
	same(t, len(s.Warnings()), 4)
	if _, err := os.Stat(filepath.Join(s.Dir, "credentials")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("checking wrote credentials: %v", err)
	}
}

func TestWarnings(t *testing.T) {
	for want, content := range map[string]files{
		"etcd has 2 members":                 {"hosts.ini": "[kube_control_plane]\na\n[etcd]\na\nb"},
		"b: has no role":                     {"hosts.ini": "b\n[kube_control_plane]\na\n[etcd]\na"},
		"did you mean kube_node?":            {"hosts.ini": "[kube_control_plane]\na\n[etcd]\na\n[kube_nodes]\nb"},
		"no etcd host has it":                {"hosts.ini": "[kube_control_plane]\na\n[etcd]\nb", "group_vars/k8s_cluster.yml": "etcd_quota_backend_bytes: 1"},
		"is read on the control planes":      {"group_vars/kube_node.yml": "kube_proxy_mode: ipvs"},
		"listens on the API servers' port":   groupVars("loadbalancer_apiserver_port: 8443"),
		"as in Kubespray":                    groupVars("kubeadm_patches: [{target: kubeletconfiguration, patch: {a: b}}]"),
		"k8s.gcr.io is retired":              groupVars("kube_image_repo: k8s.gcr.io"),
		"all.yml:2: etcd_version: etcd is":   groupVars("kube_version: 1.34.3\netcd_version: 3.4.3"),
		"always has the version":             groupVars("kube_version: v1.34.3\nkubeadm_version: v1.33.1"),
		"reset cleans only":                  groupVars("kubelet_custom_flags: --root-dir /data/kubelet"),
		"does not configure the in-tree aws": {"-e": "cloud_provider=aws bootstrap_os=centos kube_version=v1.15.3"},
	} {
		t.Run(want, func(t *testing.T) {
			warnings := open(t, content).Warnings()
			same(t, len(warnings), 1)
			says(t, strings.Join(warnings, "\n"), want)
		})
	}
}

func TestUsualValuesAreQuiet(t *testing.T) {
	s := open(t, groupVars(`container_manager: containerd
etcd_deployment_type: host
kube_encrypt_secret_data: false
kube_apiserver_insecure_port: 0
kube_apiserver_bind_address: 0.0.0.0
kubeadm_version: "{{ kube_version }}"
coredns_external_zones: []
download_container: yes
kube_proxy_nodeport_addresses: false
kubeadm_patches: {enabled: false, source_dir: /absent}
apiserver_extra_volumes: {}
node_labels:
loadbalancer_apiserver_port: 6443
kube_apiserver_ip: "{{ kube_service_subnets.split(',') | first | ansible.utils.ipaddr('net') | ansible.utils.ipaddr(1) | ansible.utils.ipaddr('address') }}"
`))
	same(t, s.Warnings(), nil)
}

func openPath(t *testing.T, source string, extra ...string) (*spec.Source, error) {
	t.Helper()
	inv, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{source}, ExtraVars: extra})
	if err != nil {
		t.Fatal(err)
	}
	return Open(inv, spec.CommandLine{})
}

func TestExamples(t *testing.T) {
	var sources []string
	for _, pattern := range []string{"hosts.*", "inventory.ini", "*/hosts.*", "*/inventory.ini"} {
		found, _ := filepath.Glob("../examples/" + pattern)
		sources = append(sources, found...)
	}
	if len(sources) == 0 {
		t.Fatal("there are no examples")
	}
	for _, source := range sources {
		t.Run(source, func(t *testing.T) {
			s, err := openPath(t, source)
			if err != nil {
				t.Fatal(err)
			}
			same(t, s.Warnings(), nil)
		})
	}
}

// A real inventory may ask for what spray does not do, but no value that it has may be taken for malformed.
func TestRealInventories(t *testing.T) {
	faulty := map[string]string{"002": "kube_version", "009": "", "025": "supplementary_addresses_in_ssl_keys", "036": "ansible_ssh_pass ansible_sudo_pass"}
	cases, _ := filepath.Glob(filepath.Join(sharedtest.Path(t, "inventories"), "*/case.json"))
	for _, name := range cases {
		id := filepath.Base(filepath.Dir(name))
		t.Run(id, func(t *testing.T) {
			var c struct{ Inventory string }
			data, err := os.ReadFile(name)
			if err = errors.Join(err, json.Unmarshal(data, &c)); err != nil {
				t.Fatal(err)
			}
			s, err := openPath(t, filepath.Join(filepath.Dir(name), c.Inventory))
			if e, ok := errors.AsType[*vars.Error](err); ok {
				for _, p := range e.Problems {
					known, isFaulty := faulty[id[:3]]
					unsupported := slices.ContainsFunc(s.Report(), func(f vars.Finding) bool { return f.Variable == p.Variable && f.Status == vars.Unsupported })
					if !unsupported && (!isFaulty || !strings.Contains(known, p.Variable)) {
						t.Error(p)
					}
				}
				return
			}
			if strings.Contains(id, "sample") && slices.ContainsFunc(s.Report(), func(f vars.Finding) bool { return f.Status == vars.Unknown }) {
				t.Errorf("the sample has unknown variables: %q", s.Warnings())
			}
			o := survey(s)
			o.Live = &spec.Live{}
			o.Runtimes = map[string][]spec.Runtime{}
			for _, h := range s.Outline().Hosts {
				o.Runtimes[h.Name] = []spec.Runtime{{Name: spec.DockerRuntime}} // some ask for it, and need hosts that have it
				if h.IP.IsValid() {
					o.Facts[h.Name] = machineFacts(h.IP.String(), cmp.Or(etcd.Of(h).ListenIP, h.IP).String())
				}
			}
			if _, err := s.Build(o); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestOperatorFiles(t *testing.T) {
	dir := sharedtest.Path(t, "operator-files")
	hosts := filepath.Join(dir, "openstack/inventory")
	for _, extra := range []string{
		"cloud_provider=openstack bootstrap_os=centos kube_network_plugin=weave kube_version=v1.15.3",
		"@" + dir + "/kubelet/soft-eviction.yml",
		"@" + dir + "/kubelet/fails-only-on-the-node.yml",
	} {
		if _, err := openPath(t, hosts, extra); err != nil {
			t.Errorf("%s: %v", extra, err)
		}
	}
	_, err := openPath(t, hosts, "@"+dir+"/kubelet/no-grace-period.yml")
	refused(t, err, "evictionSoftGracePeriod", "memory.available, nodefs.available")
	_, err = openPath(t, hosts, "@"+dir+"/kubelet/misspelt-field.yml")
	refused(t, err, "maxPods")

	s, err := openPath(t, filepath.Join(dir, "yaml-as-ini/hosts.ini"))
	if err != nil {
		t.Fatal(err)
	}
	same(t, s.Pins().Kubernetes.String(), "v1.12.7")
}
