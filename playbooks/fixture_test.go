package playbooks_test

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles"
	"github.com/spray/spray/roles/hop"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func version(s string) release.Version { return testkit.Must(release.ParseVersion(s)) }

func golden(t *testing.T, name string, got []byte) {
	t.Helper()
	file := filepath.Join("testdata", name)
	if *update {
		testkit.Fails(t, os.WriteFile(file, got, 0o644))
	}
	want, err := os.ReadFile(file)
	if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it): %v\n%s", file, err, diff)
	}
}

// roster is an inventory: the hosts of each group, and variables in YAML.
type roster struct{ planes, etcd, workers, vars string }

func usual(vars string) roster { return roster{"cp1 cp2 cp3", "cp1 cp2 cp3", "w1 w2", vars} }

func (l roster) open(t testing.TB) *spec.Source {
	t.Helper()
	dir := t.TempDir()
	hosts := strings.Join(strings.Fields("[kube_control_plane] "+l.planes+" [etcd] "+l.etcd+" [kube_node] "+l.workers), "\n")
	testkit.Fails(t, os.Mkdir(filepath.Join(dir, "group_vars"), 0o755))
	testkit.Fails(t, os.WriteFile(filepath.Join(dir, "hosts.ini"), []byte(hosts+"\n"), 0o600))
	testkit.Fails(t, os.WriteFile(filepath.Join(dir, "group_vars", "all.yml"), []byte(l.vars), 0o600))
	inv, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{filepath.Join(dir, "hosts.ini")}})
	testkit.Fails(t, err)
	source, err := roles.Open(inv, spec.CommandLine{})
	testkit.Fails(t, err)
	return source
}

// unplugged stands for every connection, so that no test reaches a host.
type unplugged struct{ engine.Conn }

func (unplugged) Exec(context.Context, engine.Command) (engine.Result, error) {
	return engine.Result{}, engine.ErrUnreachable
}

func (unplugged) Dial(context.Context, string) (net.Conn, error) { return nil, engine.ErrUnreachable }

var keys = sync.OnceValue(func() pki.Keys { return testkit.Must(pki.Generate(time.Hour)) })

// keysOf returns the part of the keys that a host with those roles has.
func keysOf(m spec.Machine) (k pki.Keys) {
	switch {
	case m.ControlPlane:
		k = keys()
		k.Etcd.Key = nil
	case m.Worker:
		k.Cluster.Cert = keys().Cluster.Cert
	}
	if m.EtcdMember {
		k.Etcd = keys().Etcd
	}
	return k
}

// world is a run whose survey a test fills in.
type world struct {
	*run.Run
	session *run.Session
	t       testing.TB
	said    *strings.Builder
}

// blank has surveyed hosts that hold nothing. The first 250 have the address 10.0.0.N, N being their place in name order.
func blank(t testing.TB, l roster) world {
	t.Helper()
	said := &strings.Builder{}
	s := &run.Session{Request: survey.Request{Source: l.open(t), Forks: 10}, Console: run.Console{UI: ui.New(said, said, ui.Options{}), Redactor: &ui.Redactor{}}}
	t.Cleanup(func() { testkit.Fails(t, s.UI.Close()) })
	w := world{s.NewRun(), s, t, said}
	w.Survey.Connect = func(spec.Machine) engine.Conn { return unplugged{} }
	for i, m := range s.Source.Machines() {
		address := facts.Address{Prefix: netip.MustParsePrefix(fmt.Sprintf("10.0.%d.%d/16", i/250, i%250+1)), Interface: "eth0", MTU: 1500}
		w.Survey.AddFailed(m, nil) // the one way to add a host without asking it
		w.Survey.Host(m.Name).Facts = &facts.Facts{
			Identity: m.Name, Hostname: m.Name, Machine: "x86_64", Arch: "amd64", Glibc: "2.39", Systemd: true,
			OS:        facts.OS{ID: "ubuntu", Version: "24.04", Family: "Debian"},
			Addresses: []facts.Address{address}, DefaultRoute: address, Resolvers: []netip.Addr{netip.MustParseAddr("192.0.2.53")},
			CgroupV2: true,
		}
	}
	w.Live = &survey.Live{Etcd: &etcdclient.State{}, APIServers: map[string]release.Version{}, Nodes: map[string]*corev1.Node{}}
	return w
}

// running has a healthy cluster at that version, on all hosts but the fresh ones.
func running(t *testing.T, l roster, kubernetes string, fresh ...string) world {
	t.Helper()
	w, rel := blank(t, l), testkit.Must(release.For(version(kubernetes)))
	for _, h := range w.Survey.Hosts() {
		if strings.Contains(" "+strings.Join(fresh, " ")+" ", " "+h.Name+" ") {
			continue
		}
		address := h.Facts.DefaultRoute.Prefix.Addr().String()
		h.Managed, h.Keys, h.Joined, h.EtcdData = true, keysOf(h.Machine), h.IsNode(), h.EtcdMember
		h.Started = map[string]bool{"kubelet": true, "containerd": true, "etcd": true, release.APIServer: true}
		if h.ControlPlane {
			h.APIServer, w.Live.APIServers[h.Name] = &corev1.Container{Image: "kube-apiserver:" + rel.Kubernetes.String()}, rel.Kubernetes
		}
		if h.EtcdMember {
			w.Live.Etcd.Members = append(w.Live.Etcd.Members, &etcdclient.Member{
				Name: h.Name, Host: h.Name, PeerURL: "https://" + address + ":2380", Started: true, Version: rel.Etcd,
			})
		}
		if h.IsNode() {
			node := &corev1.Node{Status: corev1.NodeStatus{
				Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: rel.Kubernetes.String(), ContainerRuntimeVersion: "containerd://" + rel.Containerd.Bare()},
			}}
			node.Annotations = map[string]string{layout.MarkPrefix + "joined": "earlier endpoints"}
			w.Live.Nodes[h.NodeName] = node
		}
	}
	testkit.Fails(t, w.Identify())
	w.Live.API, w.Live.Settings = testkit.Must(w.Survey.APIClient(6443)), &spec.Live{}
	w.Live.KubeProxy, w.Live.CoreDNS = rel.Kubernetes, rel.CoreDNS
	w.ReadVersions(t.Context(), false)
	return w
}

// lose makes a host one that could not be surveyed.
func (w world) lose(name string) {
	w.Survey.AddFailed(w.Survey.Host(name).Machine, engine.ErrUnreachable)
	if m := w.Live.Etcd.Member(name, ""); m != nil {
		m.Host, m.Problem = "", engine.ErrUnreachable
	}
	delete(w.Live.APIServers, name)
	delete(w.Versions, name)
}

// runs changes what one host runs.
func (w world) runs(name string, edit func(*release.Host)) {
	v := w.Versions[name]
	edit(&v)
	w.Versions[name] = v
}

func (w world) spec() *spec.Cluster {
	w.t.Helper()
	c, err := w.SteadySpec(nil)
	testkit.Fails(w.t, err)
	return c
}

func (w world) hops(to string) []*graph.Hop {
	w.t.Helper()
	plan, err := release.Upgrade(hop.StateOf(w.State), release.Request{To: version(to), Limit: w.Limit})
	testkit.Fails(w.t, err)
	hops, err := upgrade.SpecifyHops(w.Run, plan, false)
	testkit.Fails(w.t, err)
	return hops
}
