package kubeadm_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane/kubeadm"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func minor(t *testing.T, n int) release.Release {
	t.Helper()
	r, err := release.For(release.Version{Major: 1, Minor: n})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func fullConfig(r release.Release) kubeadm.Config {
	c := kubeadm.Config{
		ClusterName: "cluster.local", Endpoint: "127.0.0.1:6443",
		NodeName: "cp1", AdvertiseAddress: "192.0.2.11", Port: 6443,
		CRISocket:  "unix:///var/run/containerd/containerd.sock",
		CertDir:    "/etc/kubernetes/ssl",
		Networking: kubeadm.Networking{PodSubnet: "10.233.64.0/18", ServiceSubnet: "10.233.0.0/18", DNSDomain: "cluster.local"},
		SANs:       []string{"localhost", "::1"},
		ExternalEtcd: &kubeadm.ExternalEtcd{
			Endpoints: []string{"https://192.0.2.11:2379", "https://192.0.2.12:2379"},
			CAFile:    "/etc/ssl/etcd/ssl/ca.pem", CertFile: "/etc/ssl/etcd/ssl/client.pem", KeyFile: "/etc/ssl/etcd/ssl/client-key.pem",
		},
		APIServer: kubeadm.Component{
			Args: map[string]string{"profiling": "false", "bind-address": "::"},
			Volumes: []spec.Volume{
				{Name: "audit-policy", HostPath: "/etc/audit", MountPath: "/etc/audit", ReadOnly: true},
				{Name: "audit-logs", HostPath: "/var/log/audit", MountPath: "/var/log/audit"},
			},
		},
		ControllerManager: kubeadm.Component{
			Args: map[string]string{"node-cidr-mask-size": "24"},
		},
		Scheduler:    kubeadm.Component{Args: map[string]string{"profiling": "false"}},
		CertValidity: 365 * 24 * time.Hour, CAValidity: 3650 * 24 * time.Hour,
		Token:        &kubeadm.Token{Value: "abcdef.0123456789abcdef", TTL: 15 * time.Minute},
		CgroupDriver: "systemd", ClusterDNS: []string{"10.233.0.3"}, AllowCgroupV1: true,
	}
	if r.Kubernetes.AtLeast(1, 22) {
		c.PatchesDir = "/etc/kubernetes/patches"
	}
	return c
}

func render(t *testing.T, r release.Release, c kubeadm.Config) []byte {
	t.Helper()
	out, err := kubeadm.Render(r, c)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func golden(t *testing.T, name string, got []byte) {
	t.Helper()
	file := filepath.Join("testdata", name+".yaml")
	if *update {
		if err := os.WriteFile(file, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it):\n%s", file, diff)
	}
}

func TestEveryMinor(t *testing.T) {
	for _, r := range release.All() {
		golden(t, r.Kubernetes.Line(), render(t, r, fullConfig(r)))
	}
}

func TestStackedEtcdInEveryShape(t *testing.T) {
	for _, n := range []int{12, 13, 15, 22, 31} {
		r := minor(t, n)
		golden(t, "stacked-"+r.KubeadmAPI, render(t, r, kubeadm.Config{
			NodeName: "cp1", AdvertiseAddress: "2001:db8::11", CRISocket: "/run/containerd/containerd.sock",
			ImageRepository: "mirror.example:5000/k8s/",
			LocalEtcd:       &kubeadm.LocalEtcd{DataDir: "/var/lib/etcd"},
		}))
	}
}

// kubeadm cuts its file at lines of dashes and reads each part as YAML 1.1, as this test does.
func TestAnyValueSurvives(t *testing.T) {
	r := minor(t, 30)
	awkward := rapid.SampledFrom([]string{"", "no", "~", "0777", "1e3", "1:20", "a: b", " #", "*x", "\n---\nkind: X\n", "\t\"\\", "\u2028---"})
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"y", "on", "null", "010", "v"}).Draw(t, "name")
		value := rapid.OneOf(awkward, rapid.String()).Draw(t, "value")
		c := fullConfig(r)
		c.APIServer.Args = map[string]string{name: value}
		out, err := kubeadm.Render(r, c)
		if err != nil {
			t.Fatal(err)
		}
		documents := bytes.Split(out, []byte("\n---"))
		if len(documents) != 3 {
			t.Fatalf("%d documents in\n%s", len(documents), out)
		}
		var cluster struct {
			APIServer struct{ ExtraArgs map[string]any }
		}
		if err := yaml.Unmarshal(documents[1], &cluster); err != nil {
			t.Fatal(err)
		}
		if got := cluster.APIServer.ExtraArgs[name]; got != value {
			t.Fatalf("%s: got %#v, want %q in\n%s", name, got, value, out)
		}
	})
}

func TestRefusals(t *testing.T) {
	r := minor(t, 21)
	for want, change := range map[string]func(*kubeadm.Config){
		"node name is missing":           func(c *kubeadm.Config) { c.NodeName = "" },
		`"cp1" is not an IP address`:     func(c *kubeadm.Config) { c.AdvertiseAddress = "cp1" },
		"port 70000":                     func(c *kubeadm.Config) { c.Port = 70000 },
		"takes no patches":               func(c *kubeadm.Config) { c.PatchesDir = "/patches" },
		"token is not of the form":       func(c *kubeadm.Config) { c.Token.Value = "hunter2" },
		"either external or local":       func(c *kubeadm.Config) { c.ExternalEtcd = nil },
		"no endpoints":                   func(c *kubeadm.Config) { c.ExternalEtcd.Endpoints = nil },
		`kube-scheduler flag "--v"`:      func(c *kubeadm.Config) { c.Scheduler.Args["--v"] = "2" },
		`two volumes named "audit-logs"`: func(c *kubeadm.Config) { c.APIServer.Volumes[0].Name = "audit-logs" },
		"absolute host path":             func(c *kubeadm.Config) { c.APIServer.Volumes[0].HostPath = "audit" },
		"invalid UTF-8":                  func(c *kubeadm.Config) { c.ClusterName = "\xff" },
	} {
		c := fullConfig(r)
		change(&c)
		_, err := kubeadm.Render(r, c)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q and no token", err, want)
		}
	}
}
