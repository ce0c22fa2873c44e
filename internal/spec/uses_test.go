package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func narrowed(t *testing.T, content files, u Use, hosts ...string) (*Source, error) {
	t.Helper()
	s, err := Open(load(t, content), CommandLine{})
	if err == nil {
		t.Fatal("the inventory has no fault")
	}
	_, err = s.Narrow(u, hosts...)
	return s, err
}

func TestAFaultStopsOnlyWhatUsesItsVariable(t *testing.T) {
	uses := map[string]Use{"login": ForLogin, "survey": ForSurvey, "kubeconfig": ForKubeconfig, "etcd": ForEtcd, "renewal": ForRenewal, "hosts": ForHosts}
	for fault, stopped := range map[string][]string{
		"ansible_port: ssh":                                 {"etcd", "hosts", "kubeconfig", "login", "renewal", "survey"},
		"ansible_become_method: su":                         {"etcd", "hosts", "kubeconfig", "login", "renewal", "survey"},
		"kube_config_dir: '{{ absent }}'":                   {"etcd", "hosts", "kubeconfig", "renewal", "survey"},
		"kube_apiserver_port: 70000":                        {"etcd", "hosts", "kubeconfig", "renewal"},
		"loadbalancer_apiserver: []":                        {"hosts", "kubeconfig", "renewal"},
		"etcd_quota_backend_bytes: much":                    {"etcd", "hosts", "renewal"},
		"kube_external_ca_mode: true":                       {"etcd", "hosts", "renewal"},
		"kube_oidc_auth: true":                              {"hosts", "renewal"},
		"kubelet_max_pods: many":                            {"hosts"},
		"kubelet_config_extra_args: {maxPod: 5}":            {"hosts"},
		"kube_version: latest":                              {"hosts"},
		"kube_proxy_mode: '{{ absent }}'":                   {"hosts"},
		"kata_containers_enabled: true":                     {"hosts"},
		"etcd_image_tag: []\netcd_deployment_type: kubeadm": {"etcd", "hosts", "renewal"},
		"metrics_server_enabled: perhaps":                   nil,
		"reset_nodes: perhaps":                              nil,
		// A template would see the default in its place.
		"kube_version: latest\nbin_dir: /opt/{{ kube_version }}/bin": {"etcd", "hosts", "kubeconfig", "renewal", "survey"},
	} {
		t.Run(fault, func(t *testing.T) {
			var got []string
			for name, u := range uses {
				s, err := narrowed(t, vars(fault), u)
				if err != nil {
					got = append(got, name)
					continue
				}
				c, err := attempt(s)
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				if c.Faults.Of(u) != nil || c.Faults.Of(Use{}) == nil {
					t.Errorf("%s: the cluster has the faults %v", name, c.Faults.all)
				}
			}
			slices.Sort(got)
			same(t, got, stopped)
		})
	}
}

func TestAFaultOnAnotherHostStopsNothing(t *testing.T) {
	content := files{"host_vars/w1.yml": "ansible_port: ssh"}
	if _, err := narrowed(t, content, ForSurvey, "cp1", "w2"); err != nil {
		t.Error(err)
	}
	_, err := narrowed(t, content, ForSurvey, "cp1", "w1")
	refused(t, err, "ansible_port on w1")
	_, err = narrowed(t, files{"hosts.ini": "bastion ansible_port=ssh\n" + threeAndTwo}, ForLogin, "cp1")
	refused(t, err, "ansible_port on bastion")
}

func TestAFaultThatOnlyTheSurveyShows(t *testing.T) {
	s := open(t, vars("kubelet_max_pods: '{{ ansible_hostname }}'"))
	if _, err := s.Narrow(ForRenewal); err != nil {
		t.Fatal(err)
	}
	c, err := attempt(s)
	if err != nil {
		t.Fatal(err)
	}
	refused(t, c.Faults.Of(ForHosts, "w1"), "kubelet_max_pods")
	same(t, c.host("w1").Kubelet.RotateCertificates, false)
}

// What a command takes from the spec must not follow any variable outside its Use: a fault there would put a default in it.
func TestUsesHaveAllThatTheirCommandsRead(t *testing.T) {
	perHost := func(c *Cluster, take func(*Host) []any) (all []any) {
		for _, h := range c.Hosts {
			all = append(all, take(h)...)
		}
		return all
	}
	surveyOf := func(h *Host) []any {
		p := h.Paths
		p.ContainerdRoot, p.ContainerdState = "", ""
		return []any{h.SSH, h.NodeName, h.ControlPlane, h.EtcdMember, p}
	}
	etcdOf := func(c *Cluster) []any {
		return append(perHost(c, func(h *Host) []any {
			d := h.Downloads.Delivery
			d.ExtraImages = nil
			return append(surveyOf(h), h.IP, h.AccessIP, h.Paths, h.Etcd, h.Downloads.Etcd, d, h.Proxy.HTTP, h.Proxy.HTTPS, h.Proxy.CAFile, c.Backups[h.Name].Snapshots)
		}), c.Name, c.API.Port, c.StartTimeout, c.DNS.Domain, c.Network.Pods, c.Network.Services, choose(c.Paths.StackedEtcd, []any{c.ControlPlane.Patches, c.Images.PullPolicy}, nil))
	}
	reads := []struct {
		name string
		Use
		from func(*Cluster) []any
	}{
		{"ForSurvey", ForSurvey, func(c *Cluster) []any { return perHost(c, surveyOf) }},
		{"ForKubeconfig", ForKubeconfig, func(c *Cluster) []any {
			return append(perHost(c, func(h *Host) []any { return []any{h.AccessIP} }), c.Name, c.API.Port, c.API.Balancer, c.API.BalancerAddress, c.Local.UseSSHHost, c.ControlPlane.CertValidity)
		}},
		{"ForEtcd", ForEtcd, etcdOf},
		{"ForEtcdHost", ForEtcdHost, func(c *Cluster) []any {
			return perHost(c, func(h *Host) []any {
				s := h.System
				s.DisableSwap = false // only on nodes
				return []any{s, c.Hooks[h.Name].BeforeInstall}
			})
		}},
		{"ForRenewal", ForRenewal, func(c *Cluster) []any {
			a, i, l := c.API, c.Images, c.Local
			return slices.Concat(etcdOf(c), perHost(c, func(h *Host) []any {
				return []any{h.Downloads.Kubeadm, h.Downloads.Kubectl, h.APIOnOwnIP, h.Nginx}
			}), []any{c.ControlPlane, a.Names, a.ServiceIP, a.Balancer, a.Proxy, i.Repository, i.APIServer, i.PullPolicy, c.Rollout.Serial, l.Kubeconfig, l.ArtifactsDir})
		}},
		{"ForHosts", ForHosts, func(c *Cluster) []any {
			return append(perHost(c, func(h *Host) []any { return []any{h} }),
				c.API, c.ControlPlane, c.KubeProxy, c.DNS, c.Images, c.Network.Files, c.Network.Images, c.Network.Adopt, c.Addons.VIP.Image, c.Backups, c.Renewal, c.Rollout.Drain)
		}},
	}
	// A fault is no value, so each variable gets the first of these that it takes and does not have.
	candidates := []string{"/opt/other", "7", "true", "false", "7777", "192.0.2.0/24", "192.0.2.7", "https://other.example.com", "other.example.com", "1.33.4", "other",
		"[other]", "{other: x}", "[A=true]", "7m", "7777h", "sha256:" + string(slices.Repeat([]byte("7"), 64)), "ipvs", "none", "cgroupfs", "docker", "Always", "{address: 192.0.2.7}"}
	const hosts = "[kube_control_plane]\ncp1\n[etcd]\ncp1\n[kube_node]\nw1\n"
	views := func(switches, more string) []string {
		s, err := Open(load(t, files{"hosts.ini": hosts, "group_vars/all.yml": switches, "group_vars/k8s_cluster.yml": more}), CommandLine{})
		if err != nil {
			return nil
		}
		s.dir = "/inventory"
		c, err := attempt(s, running(t, "1.34.3"))
		if err != nil {
			return nil
		}
		var all []string
		for _, u := range reads {
			text, err := json.Marshal(u.from(c))
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, string(text))
		}
		return all
	}
	switches, err := os.ReadFile(filepath.Join("testdata", "uses.yml"))
	if err != nil {
		t.Fatal(err)
	}
	s, base := open(t, vars(string(switches))), views(string(switches), "")
	// One host for each candidate has every variable set to it, which tells at little cost which of them a variable takes.
	trial := files{"hosts.ini": fmt.Sprintf("h[0:%d]\n%s", len(candidates)-1, hosts)}
	for i, candidate := range candidates {
		for _, d := range declarations {
			trial[fmt.Sprintf("host_vars/h%d.yml", i)] += d.name + ": " + candidate + "\n"
		}
	}
	takers := open(t, trial).newPass(Observed{Components: s.versions.standard}, true)
	var tried int
	for _, d := range declarations {
		// A cluster that runs keeps its Kubernetes, whatever is pinned.
		if d == kubePin.declaration || s.needs(ForSurvey, d.name) {
			continue
		}
		for i, candidate := range candidates {
			r := takers.hostReader(fmt.Sprint("h", i))
			if d.check(r); r.doubted[d] || candidate == d.fallback || strings.Contains(string(switches), d.name+": "+candidate) {
				continue
			}
			for j, view := range views(string(switches), d.name+": "+candidate) {
				if view != base[j] && !s.needs(reads[j].Use, d.name) {
					t.Errorf("%s lacks %s, whose value %s changes what the command reads", reads[j].name, d.name, candidate)
				}
			}
			tried++
			break
		}
	}
	if tried < len(declarations)*4/5 {
		t.Errorf("only %d of %d variables took a value", tried, len(declarations))
	}
}
