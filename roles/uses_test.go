package roles

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/client"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/kubevip"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/renewal"
)

func narrowed(t *testing.T, content files, u spec.Use, hosts ...string) (*spec.Source, error) {
	t.Helper()
	s, err := Open(load(t, content), spec.CommandLine{})
	if err == nil {
		t.Fatal("the inventory has no fault")
	}
	_, err = s.Narrow(u, hosts...)
	return s, err
}

func TestAFaultStopsOnlyWhatUsesItsVariable(t *testing.T) {
	uses := map[string]spec.Use{"login": spec.ForLogin, "survey": spec.ForSurvey, "kubeconfig": spec.ForKubeconfig, "etcd": spec.ForEtcd, "renewal": spec.ForRenewal, "hosts": spec.ForHosts}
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
				s, err := narrowed(t, groupVars(fault), u)
				if err != nil {
					got = append(got, name)
					continue
				}
				c, err := attempt(s)
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				if c.Faults.Of(u) != nil || c.Faults.Of(spec.Use{}) == nil {
					t.Errorf("%s: the cluster has the faults %v", name, c.Faults.Of(spec.Use{}))
				}
			}
			slices.Sort(got)
			same(t, got, stopped)
		})
	}
}

func TestAFaultOnAnotherHostStopsNothing(t *testing.T) {
	content := files{"host_vars/w1.yml": "ansible_port: ssh"}
	if _, err := narrowed(t, content, spec.ForSurvey, "cp1", "w2"); err != nil {
		t.Error(err)
	}
	_, err := narrowed(t, content, spec.ForSurvey, "cp1", "w1")
	refused(t, err, "ansible_port on w1")
	_, err = narrowed(t, files{"hosts.ini": "bastion ansible_port=ssh\n" + threeAndTwo}, spec.ForLogin, "cp1")
	refused(t, err, "ansible_port on bastion")
}

func TestAFaultThatOnlyTheSurveyShows(t *testing.T) {
	s := open(t, groupVars("kubelet_max_pods: '{{ ansible_hostname }}'"))
	if _, err := s.Narrow(spec.ForRenewal); err != nil {
		t.Fatal(err)
	}
	c, err := attempt(s)
	if err != nil {
		t.Fatal(err)
	}
	refused(t, c.Faults.Of(spec.ForHosts, "w1"), "kubelet_max_pods")
	same(t, kubelet.Of(c.Host("w1")).RotateCertificates, false)
}

// What a command takes from the spec must not follow any variable outside its Use: a fault there would put a default in it.
func TestUsesHaveAllThatTheirCommandsRead(t *testing.T) {
	perHost := func(c *spec.Cluster, take func(*spec.Host) []any) (all []any) {
		for _, h := range c.Hosts {
			all = append(all, take(h)...)
		}
		return all
	}
	surveyOf := func(h *spec.Host) []any {
		p := h.Paths
		p.ContainerdRoot, p.ContainerdState = "", ""
		return []any{h.SSH, h.NodeName, h.ControlPlane, h.EtcdMember, p}
	}
	etcdOf := func(c *spec.Cluster) []any {
		return append(perHost(c, func(h *spec.Host) []any {
			d := h.Downloads.Delivery
			d.ExtraImages = nil
			e := *etcd.Of(h)
			e.Schedule, e.Scheduled, e.Unasked = "", 0, false
			return append(surveyOf(h), h.IP, h.AccessIP, h.Paths, e, h.Downloads.Etcd, d, h.Proxy.HTTP, h.Proxy.HTTPS, h.Proxy.CAFile)
		}), c.Name, c.API.Port, c.StartTimeout, c.DNS.Domain, c.Network.Pods, c.Network.Services, vars.If(c.Paths.StackedEtcd, []any{c.Patches, c.Images.PullPolicy}, nil))
	}
	pluginFiles := func(c *spec.Cluster) (all []addon.File) {
		for _, a := range c.Network.Addons {
			all = append(all, a.Files...)
		}
		return all
	}
	reads := []struct {
		name string
		spec.Use
		from func(*spec.Cluster) []any
	}{
		{"ForSurvey", spec.ForSurvey, func(c *spec.Cluster) []any { return perHost(c, surveyOf) }},
		{"ForKubeconfig", spec.ForKubeconfig, func(c *spec.Cluster) []any {
			return append(perHost(c, func(h *spec.Host) []any { return []any{h.AccessIP} }), c.Name, c.API.Port, c.API.LoadBalancer, c.API.LoadBalancerAddress, client.Of(c).UseSSHHost, c.CertValidity)
		}},
		{"ForEtcd", spec.ForEtcd, etcdOf},
		{"ForEtcdHost", spec.ForEtcdHost, func(c *spec.Cluster) []any {
			return perHost(c, func(h *spec.Host) []any {
				return []any{preinstall.Of(h), c.Hooks[h.Name].BeforeInstall}
			})
		}},
		{"ForRenewal", spec.ForRenewal, func(c *spec.Cluster) []any {
			a, i, l := c.API, c.Images, *client.Of(c)
			return slices.Concat(etcdOf(c), perHost(c, func(h *spec.Host) []any {
				return []any{h.Downloads.Kubeadm, h.Downloads.Kubectl, h.APIOnOwnIP, h.Nginx}
			}), []any{*controlplane.Of(c), a.Names, a.ServiceIP, a.LoadBalancer, a.Proxy, i.Repository, i.APIServer, i.PullPolicy, c.Rollout.Serial, l.Kubeconfig, l.ArtifactsDir})
		}},
		{"ForHosts", spec.ForHosts, func(c *spec.Cluster) []any {
			return append(perHost(c, func(h *spec.Host) []any { return []any{h} }),
				c.API, *controlplane.Of(c), *kubeproxy.Of(c), *dns.Of(c), c.Images, pluginFiles(c), c.Network.Images, c.Network.Adopt, kubevip.Of(c).Image, spec.Part[renewal.Settings](c), c.Rollout.Drain)
		}},
	}
	// A fault is no value, so each variable gets the first of these that it takes and does not have.
	candidates := []string{"/opt/other", "7", "true", "false", "7777", "192.0.2.0/24", "192.0.2.7", "https://other.example.com", "other.example.com", "1.33.4", "other",
		"[other]", "{other: x}", "[A=true]", "7m", "7777h", "sha256:" + string(slices.Repeat([]byte("7"), 64)), "ipvs", "none", "cgroupfs", "docker", "Always", "{address: 192.0.2.7}"}
	const hosts = "[kube_control_plane]\ncp1\n[etcd]\ncp1\n[kube_node]\nw1\n"
	views := func(switches, more string) []string {
		s, err := Open(load(t, files{"hosts.ini": hosts, "group_vars/all.yml": switches, "group_vars/k8s_cluster.yml": more}), spec.CommandLine{})
		if err != nil {
			return nil
		}
		s.Dir = "/inventory"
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
	s, base := open(t, groupVars(string(switches))), views(string(switches), "")
	// One host for each candidate has every variable set to it, which tells at little cost which of them a variable takes.
	trial := files{"hosts.ini": fmt.Sprintf("h[0:%d]\n%s", len(candidates)-1, hosts)}
	for i, candidate := range candidates {
		for _, d := range vars.Declarations {
			trial[fmt.Sprintf("host_vars/h%d.yml", i)] += d.Name + ": " + candidate + "\n"
		}
	}
	takers := open(t, trial).Static()
	var tried int
	for _, d := range vars.Declarations {
		// A cluster that runs keeps its Kubernetes, whatever is pinned.
		if d.Name == "kube_version" || s.Needs(spec.ForSurvey, d.Name) {
			continue
		}
		for i, candidate := range candidates {
			r := takers.On(fmt.Sprint("h", i))
			if d.Check(r); r.Doubts(d) || candidate == d.Fallback || strings.Contains(string(switches), d.Name+": "+candidate) {
				continue
			}
			for j, view := range views(string(switches), d.Name+": "+candidate) {
				if view != base[j] && !s.Needs(reads[j].Use, d.Name) {
					t.Errorf("%s lacks %s, whose value %s changes what the command reads", reads[j].name, d.Name, candidate)
				}
			}
			tried++
			break
		}
	}
	if tried < len(vars.Declarations)*4/5 {
		t.Errorf("only %d of %d variables took a value", tried, len(vars.Declarations))
	}
}
