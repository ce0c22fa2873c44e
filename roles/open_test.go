package roles

import (
	"errors"
	"strings"
	"testing"

	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

func TestOpenRefusesAValue(t *testing.T) {
	for written, want := range map[string]string{
		"kube_version: v2.11.0":                                                  "Kubespray release",
		"kube_version: 1.11.3":                                                   "unsupported Kubernetes version",
		"etcd_version: latest":                                                   "is not a version",
		"kube_version: '{{ ansible_kernel }}'":                                   "before any host is contacted",
		"kube_proxy_mode: userspace":                                             `cannot be "userspace"; give iptables, ipvs or nftables`,
		"kube_network_plugin: flanel":                                            "give flannel,",
		"drain_nodes: maybe":                                                     "give true or false",
		"drain_pod_selector: 'a in ('":                                           "a label selector",
		"serial: 0":                                                              "a number or a percentage",
		"kube_apiserver_port: 70000":                                             "give a port",
		"kube_pods_subnet: 10.233.0.0/16":                                        "overlaps the service range 10.233.0.0/18",
		"kube_pods_subnet: 10.1.0.0":                                             "an IPv4 range",
		"kube_pods_subnet: fd00::/64":                                            "an IPv4 range",
		"kube_pods_subnet: 10.1.0.0/22":                                          "room for 4 nodes of /24, and there are 5",
		"kube_network_node_prefix: 16":                                           "cannot be cut",
		"kube_network_node_prefix: 26":                                           "110 pods do not fit a node's /26",
		"kube_service_addresses: 10.9.0.0/30":                                    "cannot be a /30",
		"kube_apiserver_node_port_range: 3-2":                                    "30000-32767",
		"cluster_name: My_Cluster":                                               "is no DNS name",
		"dns_mode: manual":                                                       "manual_dns_server is unset",
		"upstream_dns_servers: [127.0.0.53]":                                     "forward queries to itself",
		"loadbalancer_apiserver: {port: 443}":                                    "lacks address",
		"loadbalancer_apiserver: {adress: 10.1.1.1}":                             "did you mean address?",
		"loadbalancer_apiserver: {address: 10.1.1.300}":                          "a DNS name or an IP address",
		"etcd_data_dir: /var/":                                                   "/var holds other files",
		"etcd_data_dir: /var/lib/etcd/../..":                                     "/var holds other files",
		"containerd_storage_dir: /":                                              "holds other files",
		"kube_config_dir: /etc":                                                  "holds other files",
		"etcd_data_dir: data":                                                    "an absolute path",
		"bin_dir: /opt/my bin":                                                   "an absolute path",
		"etcd_data_dir: /var/lib/containerd/etcd":                                "overlap",
		"etcd_backup_prefix: /var/lib/etcd/b":                                    "be lost with it",
		"sysctl_file_path: /etc/passwd":                                          "not read at boot",
		"kube_override_hostname: '{{ ansible_fqdn }}'":                           "before the host is contacted",
		"bin_dir: '{{ nowhere }}'":                                               "nowhere is not defined",
		"node_labels: {'a b': c}":                                                "a label key",
		"node_labels: {a: 'x y'}":                                                `a cannot be "x y"`,
		"node_labels: [a=b]":                                                     "a map of label to value",
		"node_taints: [a=b]":                                                     "item 1 cannot be",
		"node_taints: [a=b:NoExecute, a=c:NoExecute]":                            "twice",
		"etcd_election_timeout: 1000":                                            "five heartbeats",
		"etcd_extra_vars: {force-new-cluster: true}":                             "ETCD_FORCE_NEW_CLUSTER",
		`etcd_extra_vars: {ETCD_X: "a\nETCD_NAME=b"}`:                            "line break",
		`http_proxy: "http://a\0b"`:                                              "control character",
		`additional_sysctl: [{name: a.b, value: "1\nc.d=2"}]`:                    "item 1, value holds a line break",
		`kubelet_custom_flags: ["--v=2\nX=1"]`:                                   "line break",
		"additional_sysctl: [{name: ../../etc/x, value: 1}]":                     "item 1, name",
		"kube_feature_gates: [Foo]":                                              "Name=true",
		"tls_cipher_suites: [TLS_BEST]":                                          "IANA name",
		"authorization_modes: [RBAC]":                                            "lacks Node or RBAC",
		"kube_oidc_auth: true":                                                   "kube_oidc_url and kube_oidc_client_id",
		"kube_kubeadm_apiserver_extra_args: {secure-port: 1}":                    "use kube_apiserver_port",
		"kube_kubeadm_apiserver_extra_args: {bind-address: 10.0.0.1}":            "127.0.0.1",
		"apiserver_extra_volumes: [{name: a, hostPath: /a}]":                     "item 1 lacks mountPath",
		"kubeadm_patches: [{target: kube-scheduler, type: json, patch: {a: b}}]": "does not suit the type json",
		"containerd_registries_mirrors: [{prefix: ../x}]":                        "item 1, prefix",
		"containerd_registry_auth: [{registry: r.example.com, username: u}]":     "lacks a username or a password",
		"kubelet_binary_checksum: sha256:abc":                                    "sha256:HEX",
		"kubelet_download_url: ftp://example.com/kubelet":                        "an http or https URL",
		"kube_image_repo: https://example.com":                                   "without a scheme",
		"ansible_ssh_common_args: -o 'A=b":                                       "correct its quotes",
		"ansible_connection: winrm":                                              "give ssh,",
		"ipv4_stack: false":                                                      "no address",
		"kubelet_config_extra_args: {maxPod: 200}":                               "did you mean maxPods?",
		"kubelet_config_extra_args: {maxPods: many}":                             "give a whole number",
		"kubelet_config_extra_args: {maxPods: 300}":                              "300 pods do not fit",
		"kubelet_config_extra_args: {evictionSoft: {memory.available: 1Gi, pid.available: 5%}}": "no evictionSoftGracePeriod for memory.available, pid.available",
		"kubelet_config_extra_args: {healthzPort: 0}":                                           "its health",
		"kubelet_config_extra_args: {staticPodPath: /srv/pods}":                                 "use kube_manifest_dir",
		"kubelet_config_extra_args: {cgroupDriver: cgroupfs}":                                   "use kubelet_cgroup_driver",
		"kubelet_image_gc_high_threshold: 80":                                                   "is not below",
		"kubelet_custom_flags: ['--eviction-soft=memory.available<1Gi']":                        "no evictionSoftGracePeriod",
		"kubelet_custom_flags: [--max-pod=3]":                                                   "did you mean --max-pods?",
		"kubelet_custom_flags: [--kubeconfig=/x]":                                               "which spray manages",
		"kubelet_custom_flags: [max-pods=3]":                                                    "which is no flag",
		"kubelet_config_file: absent.yaml":                                                      "no such file",
	} {
		t.Run(written, func(t *testing.T) {
			name, _, _ := strings.Cut(written, ":")
			s, err := Open(load(t, groupVars("---\n"+written)), spec.CommandLine{})
			if err == nil && name == "kubelet_config_extra_args" {
				_, err = attempt(s) // only now is the node prefix certain
			}
			refused(t, err, "all.yml:2: "+name, want)
		})
	}
}

func TestOpenRefusesForTheVersion(t *testing.T) {
	for _, c := range []struct{ version, written, want string }{
		{"1.18.8", "kubelet_config_extra_args: {volumePluginDir: /x}", "came with 1.19"},
		{"1.28.1", "kubelet_image_maximum_gc_age: 24h", "came with 1.29"},
		{"1.30.3", "kubelet_custom_flags: [--network-plugin=cni]", "removed in 1.24"},
		{"1.30.3", "kubelet_custom_flags: ['--node-labels=node-role.kubernetes.io/x=']", "through the API"},
		{"1.30.3", "kubelet_feature_gates: [DynamicKubeletConfig=true]", "DynamicKubeletConfig"},
		{"1.30.3", "kube_apiserver_enable_admission_plugins: [PodSecurityPolicy]", "PodSecurity"},
		{"1.30.3", "kube_kubeadm_apiserver_extra_args: {insecure-port: 0}", "--insecure-port"},
		{"1.25.3", "kube_proxy_mode: nftables", "has no nftables mode"},
		{"1.17.5", "kubeadm_patches: [{target: kube-scheduler, patch: {a: b}}]", "from 1.19"},
		{"1.20.3", "containerd_version: 2.1.9", "cannot serve the kubelet"},
		{"1.26.1", "cloud_provider: openstack", "set external"},
	} {
		t.Run(c.written, func(t *testing.T) {
			_, err := Open(load(t, groupVars(c.written+"\nkube_version: "+c.version)), spec.CommandLine{})
			refused(t, err, "all.yml:1: ", c.want)
		})
	}
}

func TestVersionChecksWaitForTheSurveyWhileUnpinned(t *testing.T) {
	s := open(t, groupVars("kubelet_custom_flags: [--network-plugin=cni]"))
	if _, err := attempt(s, running(t, "1.20.3")); err != nil {
		t.Error(err)
	}
	_, err := attempt(s, running(t, "1.24.3"))
	refused(t, err, "removed in 1.24")
}

func TestOpenRefusesHosts(t *testing.T) {
	const roles = "[kube_control_plane]\na\n[etcd]\na\n[kube_node]\n"
	for hosts, want := range map[string]string{
		"[etcd]\na\n[kube_node]\na":                                       "kube_control_plane has no hosts",
		"[kube_control_plane]\na\n[etcd]\n":                               "hosts.ini:3: the group etcd has no hosts",
		"[kube_control_plane]\na\n[etcd]\nkube_control_plane":             "hosts.ini:4: kube_control_plane is a group",
		roles + "b\n[k8s-cluster]\nkube-node":                             "hosts.ini:8: kube-node is a group",
		roles + "web_1":                                                   `hosts.ini:6: web_1: "web_1" cannot be a node's name`,
		roles + strings.Repeat("x", 64):                                   "cannot be a node's name",
		roles + "Node-B\nnode-b":                                          "would be the node node-b, as Node-B is",
		roles + "b kube_override_hostname=A":                              "hosts.ini:6: kube_override_hostname on b: would be the node a",
		roles + "b ansible_host=h\nc ansible_host=H ansible_port=22":      "hosts.ini:7: ansible_host on c: is reached at h:22, as b is",
		roles + "b ansible_host=a":                                        "is reached at a:22",
		roles + "b ansible_connection=local\nc ansible_connection=local":  "this machine",
		roles + "b ip=10.1.1.1\nc ip=10.1.1.1":                            "hosts.ini:7: ip on c: 10.1.1.1 is also the address of b",
		roles + "b ip=10.1.1.1\nc access_ip=10.1.1.1":                     "also leads to b",
		roles + "[etcd]\nb\n[etcd:vars]\netcd_member_name=x":              "x is also the member name of a",
		roles + "b ip=127.0.0.1":                                          "that other hosts can reach",
		roles + "b ip=10.5.0.9\n[all:vars]\nkube_pods_subnet=10.5.0.0/16": "includes the host's own address",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Open(load(t, files{"hosts.ini": hosts}), spec.CommandLine{})
			refused(t, err, want)
		})
	}
}

func TestOpenReportsEverythingOnce(t *testing.T) {
	s, err := Open(load(t, files{
		"group_vars/all.yml": "kube_proxy_mode: x\nkubelet_max_pods: y\netcd_data_dir: /\ncontainer_manager: rkt",
		"host_vars/cp2.yml":  "cluster_name: other",
	}), spec.CommandLine{})
	e, ok := errors.AsType[*vars.Error](err)
	if !ok {
		t.Fatal(err)
	}
	var names []string
	for _, p := range e.Problems {
		names = append(names, p.Variable)
	}
	same(t, names, []string{"kube_proxy_mode", "kubelet_max_pods", "etcd_data_dir", "container_manager", "cluster_name"})
	says(t, e.Error(), "5 problems", "kubelet_max_pods on cp1, cp2, cp3 and 2 more", `cp1 has the default and cp2 has "other"`)
	same(t, len(s.Report()), 5)
}

func TestErrorsShowNoSecret(t *testing.T) {
	for _, written := range []string{
		"ansible_password: [hunter2]",
		"containerd_registry_auth: hunter2",
		"https_proxy: 'ftp://me:hunter2@proxy'",
		"github_url: 'https://me:hunter2" + strings.Repeat("x", 100) + "@mirror /x'",
	} {
		if _, err := Open(load(t, groupVars(written)), spec.CommandLine{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", written, err)
		}
	}
}

func TestGroupsInEitherSpelling(t *testing.T) {
	for _, hosts := range []string{
		"[kube-master]\nM\n[kube-node]\nw\n[etcd]\ne\n[k8s-cluster:children]\nkube-master\nkube-node\n[db]\nx",
		"[kube_control_plane]\nM\n[kube_node]\nw\n[etcd]\ne\n[db]\nx",
	} {
		for _, dir := range []string{"k8s_cluster", "k8s-cluster"} {
			s := open(t, files{"hosts.ini": hosts, "group_vars/" + dir + "/a.yml": "bin_dir: /opt/{{ groups['kube-master'][0] }}{{ groups.kube_node[0] }}"})
			type role struct {
				Name, Node, Bin       string
				Control, Etcd, Worker bool
			}
			var got []role
			for _, m := range s.Machines() {
				got = append(got, role{m.Name, m.NodeName, m.Paths.Bin, m.ControlPlane, m.EtcdMember, m.Worker})
			}
			same(t, got, []role{{"M", "m", "/opt/Mw", true, false, false}, {"e", "e", "/usr/local/bin", false, true, false}, {"w", "w", "/opt/Mw", false, false, true}})
			same(t, s.Warnings(), nil)
		}
	}
}

func TestLogins(t *testing.T) {
	s, err := Open(load(t, files{"hosts.ini": `bastion ansible_host=192.0.2.1 ansible_user=jump ansible_port=2222
[kube_control_plane]
a ansible_host=192.0.2.2 ansible_ssh_host=192.0.2.3 ansible_user=ops ansible_ssh_private_key_file=/k ansible_become_pass=007
[etcd]
etcd ansible_connection=local
[kube_node]
b ansible_ssh_common_args='-o "ProxyJump=x y"' ansible_ssh_extra_args=-4 ansible_host_key_checking=no
c ansible_host=me@192.0.2.4 ansible_ssh_common_args=""
`}), spec.CommandLine{User: "flag", Password: "typed", BecomePassword: "sudo"})
	if err != nil {
		t.Fatal(err)
	}
	var got []ssh.Config
	for _, m := range s.Machines() {
		got = append(got, m.SSH)
	}
	jump := &ssh.Config{Name: "bastion", Address: "192.0.2.1", Port: 2222, User: "jump", KeyFile: "/k", Password: "typed"}
	same(t, got, []ssh.Config{
		{Name: "a", Address: "192.0.2.3", User: "ops", KeyFile: "/k", Password: "typed", BecomePassword: "007", Jump: jump},
		{Name: "b", User: "flag", Password: "typed", BecomePassword: "sudo", Args: []string{"-o", "ProxyJump=x y", "-4", "-o", "StrictHostKeyChecking=no"}},
		{Name: "c", Address: "192.0.2.4", User: "flag", Password: "typed", BecomePassword: "sudo"},
		{Name: "etcd", User: "flag", Password: "typed", BecomePassword: "sudo", Local: true},
	})
	same(t, s.Secrets(), []string{"007", "sudo", "typed"})
}

func TestVariablesBeatTheSSHFlags(t *testing.T) {
	content := files{"host_vars/cp1.yml": "ansible_ssh_common_args: -4", "host_vars/cp2.yml": "ansible_ssh_common_args: ''\nansible_ssh_extra_args: -6"}
	s, err := Open(load(t, content), spec.CommandLine{SSHCommonArgs: "-J x", SSHExtraArgs: "-p 23"})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"-4 -p 23", "-6", "-J x -p 23"} {
		same(t, strings.Join(s.Machines()[i].SSH.Args, " "), want)
	}
	_, err = Open(load(t, nil), spec.CommandLine{SSHCommonArgs: "-o 'x"})
	refused(t, err, "--ssh-common-args", "quotes")
}

func TestLoginOfAHostWithoutARole(t *testing.T) {
	s := open(t, files{"hosts.ini": threeAndTwo + "[bastion]\nbastion\n[storage]\nnas_1 ansible_user=nas bin_dir=relative"})
	login, err := s.Login("nas_1")
	if err != nil {
		t.Fatal(err)
	}
	same(t, login, ssh.Config{Name: "nas_1", User: "nas", Jump: &ssh.Config{Name: "bastion"}})
}

func TestStray(t *testing.T) {
	s := open(t, files{
		"group_vars/k8s_cluster.yml":        "ansible_user: ops\nsupplementary_addresses_in_ssl_keys: \"{{ groups.kube_control_plane | map('extract', hostvars, 'ip') | list }}\"",
		"group_vars/kube_control_plane.yml": "ansible_port: 2200\nansible_private_key_file: /keys/{{ inventory_hostname }}",
		"host_vars/cp1.yml":                 "ip: 10.0.0.1", "host_vars/cp2.yml": "ip: 10.0.0.2", "host_vars/cp3.yml": "ip: 10.0.0.3",
	})
	m, err := s.Stray("Old", "10.0.0.9", true, true, false)
	if err != nil {
		t.Fatal(err)
	}
	same(t, m, spec.Machine{Name: "Old", NodeName: "old", ControlPlane: true, EtcdMember: true, Paths: s.Machines()[0].Paths,
		SSH: ssh.Config{Name: "Old", Address: "10.0.0.9", Port: 2200, User: "ops", KeyFile: "/keys/Old"}})
	c, err := attempt(s)
	if err != nil {
		t.Fatal(err)
	}
	same(t, len(c.Hosts), 5)
}

func TestRemoval(t *testing.T) {
	for extra, want := range map[string]spec.Removal{
		"x=1": {ResetNodes: true},
		"node=w1,w2 reset_nodes=false allow_ungraceful_removal=true": {Nodes: []string{"w1", "w2"}, Ungraceful: true},
		"delete_nodes_confirmation=yes":                              {ResetNodes: true, RemoveConfirmed: true},
		"skip_confirmation=True":                                     {ResetNodes: true, RemoveConfirmed: true},
		"reset_confirmation=yes":                                     {ResetNodes: true, ResetConfirmed: true},
	} {
		got, err := open(t, files{"-e": extra}).Removal()
		if err != nil {
			t.Fatal(err)
		}
		same(t, got, want)
	}
}
