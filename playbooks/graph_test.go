package playbooks_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/node"
)

func label(n engine.Node) string { return strings.TrimSuffix(n.Name+"@"+n.Host, "@") }

// walk runs a graph with stand-ins for its steps, of which those of one node may fail, and returns the nodes that ended well.
func walk(t *testing.T, nodes []engine.Node, failing string) map[string]bool {
	t.Helper()
	var mu sync.Mutex
	done := map[string]bool{}
	nodes = slices.Clone(nodes)
	for i, n := range nodes {
		change := engine.Change{Kind: engine.Wait, Apply: func(context.Context, engine.Target) error {
			if label(n) == failing {
				return errors.New("failed")
			}
			mu.Lock()
			defer mu.Unlock()
			done[label(n)] = true
			return nil
		}}
		nodes[i].Roll, nodes[i].Steps = nil, graph.Do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
			return []engine.Change{change}, nil
		}))
	}
	_, err := run.Graph(t.Context(), nodes, engine.Options{Connect: func(string) engine.Conn { return unplugged{} }})
	testkit.Fails(t, err)
	return done
}

func valid(t *testing.T, nodes []engine.Node) {
	t.Helper()
	if done := walk(t, nodes, ""); len(done) != len(nodes) || len(nodes) == 0 {
		t.Errorf("%d of %d nodes ran", len(done), len(nodes))
	}
}

// stops wants that a node's failure keeps the first list from running, and not the second.
func stops(t *testing.T, nodes []engine.Node, failing, stopped, going string) {
	t.Helper()
	done := walk(t, nodes, failing)
	for _, name := range strings.Fields(failing + " " + stopped) {
		if done[name] || !slices.ContainsFunc(nodes, func(n engine.Node) bool { return label(n) == name }) {
			t.Errorf("%s runs although %s failed, or does not exist", name, failing)
		}
	}
	for _, name := range strings.Fields(going) {
		if !done[name] {
			t.Errorf("%s does not run when %s fails", name, failing)
		}
	}
}

func (w world) founding() []engine.Node {
	w.Survey.Keys, w.Survey.Founding = keys(), &survey.Founding{Keys: keys()}
	c := w.spec()
	testkit.Fails(w.t, playbooks.PrepareNewCluster(w.State, c))
	return testkit.Must(playbooks.ClusterGraph(w.Run, c))
}

func (w world) scale() *graph.Builder {
	c := w.spec()
	g := testkit.Must(w.SteadyGraph(c, nil))
	playbooks.Resize(g, func(h *spec.Host) bool { return playbooks.IsNew(w.State, h) }, playbooks.HostsToTakeOver(w.State, c, false))
	return g
}

func (w world) scaling() []engine.Node { return w.scale().Build() }

func (w world) removing(name string) []engine.Node {
	return testkit.Must(playbooks.RemovalGraph(w.t.Context(), w.Run, w.Survey.Host(name))).Build()
}

func TestGraphsAreValid(t *testing.T) {
	for name, c := range map[string]struct {
		roster
		spare string // hosts that the cluster can do without
	}{
		"one host":           {roster{"n1", "n1", "n1", ""}, ""},
		"the usual":          {usual("kubeconfig_localhost: true"), "cp1 w2"},
		"all roles on three": {roster{"n1 n2 n3", "n1 n2 n3", "n1 n2 n3", ""}, "n2"},
		"separate etcd":      {roster{"cp1 cp2", "e1 e2 e3", "w1", ""}, "cp2 e1 w1"},
		"etcd on workers":    {roster{"cp1", "cp1 w1 w2", "w1 w2", ""}, "w1"},
		"a load balancer":    {usual("loadbalancer_apiserver: {address: 10.0.0.100, port: 8443}"), "cp3 w1"},
		"no add-ons":         {usual("kube_network_plugin: cni\nkube_proxy_remove: true\ndns_mode: none"), "w1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			valid(t, blank(t, c.roster).founding())

			w := running(t, c.roster, "1.32.3")
			valid(t, testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())))
			valid(t, w.scaling())
			for _, h := range slices.Concat(w.hops("1.34.3"), w.hops("1.32.3")) {
				valid(t, testkit.Must(upgrade.HopGraph(w.Run, h)))
			}
			valid(t, w.resetGraph())

			for _, spare := range strings.Fields(c.spare) {
				valid(t, running(t, c.roster, "1.32.3", spare).scaling())
				w := running(t, c.roster, "1.32.3")
				valid(t, w.removing(spare))
				w.lose(spare)
				valid(t, testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())))
				valid(t, w.scaling())
				valid(t, w.removing(spare))
			}
		})
	}
}

func TestAFoundingOutlivesOneHostButNotItsRecord(t *testing.T) {
	nodes := blank(t, usual("")).founding()
	stops(t, nodes, "etcd/founding@cp2", "etcd/keys@cp1 controlplane/keys@cp3 etcd/service@cp1", "kubelet/download@w1")
	stops(t, nodes, "etcd/founded@cp2", "controlplane/apiserver@cp1 controlplane/apiserver@cp3", "etcd/health")
	stops(t, nodes, "controlplane/apiserver@cp1", "node/joined@cp1", "node/joined@cp2 node/joined@w1")
	stops(t, nodes, "kubelet/service@w1", "node/joined@w1", "node/joined@w2 controlplane/record")
}

func TestAHopStopsAtItsFirstFailure(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	h := w.hops("1.34.3")[0]
	nodes, etcd := testkit.Must(upgrade.HopGraph(w.Run, h)), "upgrade/etcd-"+h.Components.Etcd.Bare()
	stops(t, nodes, "upgrade/stage@w2", "upgrade/snapshot "+etcd+"@cp1", "upgrade/stage@cp1")
	stops(t, nodes, "upgrade/snapshot", etcd+"@cp1 upgrade/controlplane@cp1", "")
	stops(t, nodes, etcd+"@cp3", "upgrade/controlplane@cp1", "upgrade/snapshot")
	stops(t, nodes, "upgrade/controlplane@cp3", "upgrade/node@cp1 upgrade/node@w1", etcd+"/health")
	stops(t, nodes, "upgrade/node@cp3", "upgrade/node@w1", "upgrade/controlplane@cp1")
	stops(t, nodes, "upgrade/node@w2", "kube-proxy/objects dns/objects", "upgrade/node@cp1")
}

func TestALimitedHopHasNoStepsElsewhere(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.Limit = []string{"cp1", "cp2", "cp3"}
	nodes := testkit.Must(upgrade.HopGraph(w.Run, w.hops("1.34.3")[0]))
	valid(t, nodes)
	for _, n := range nodes {
		if strings.HasPrefix(n.Host, "w") && len(n.Steps) > 0 {
			t.Errorf("%s has steps", label(n))
		}
	}
}

func TestALeaverIsErasedOnlyOnceNothingNeedsIt(t *testing.T) {
	nodes := running(t, usual(""), "1.33.1").removing("cp3")
	stops(t, nodes, "remove/drain", "controlplane/apiserver@cp1 remove/etcd reset/pods@cp3", "")
	stops(t, nodes, "controlplane/apiserver@cp1", "remove/etcd reset/pods@cp3", "remove/drain")
	stops(t, nodes, "remove/etcd", "reset/etcd@cp3 remove/node", "apiproxy/service@w1")
	stops(t, nodes, "reset/etcd@cp3", "reset/host@cp3 remove/node", "remove/etcd")
}

func TestAddingAWorkerTouchesNoOtherHost(t *testing.T) {
	w := running(t, usual(""), "1.33.1", "w2")
	c := w.spec()
	for name, n := range w.Live.Nodes {
		n.Annotations[layout.MarkPrefix+"joined"] = node.EndpointsDigest(c, c.Host(name).Machine)
	}
	touched := map[string]bool{}
	for _, n := range w.scaling() {
		if len(n.Steps) > 0 {
			touched[n.Host] = true
		}
	}
	testkit.Same(t, touched, map[string]bool{"w2": true})
}

func TestTheOnlyWorkingControlPlaneWaitsForTheRepairOfAnother(t *testing.T) {
	for _, kind := range []string{"host", "kubeadm"} {
		w := running(t, roster{"cp1 cp2", "cp1 cp2", "w1", "etcd_deployment_type: " + kind}, "1.32.3")
		delete(w.Live.APIServers, "cp2")
		nodes := testkit.Must(playbooks.ClusterGraph(w.Run, w.spec()))
		valid(t, nodes)
		waits := slices.ContainsFunc(nodes, func(n engine.Node) bool {
			return label(n) == "containerd/service@cp1" && slices.Contains(n.Needs, engine.AfterSettled("controlplane/repaired"))
		})
		if !waits {
			t.Errorf("with etcd as %s, cp1 does not wait", kind)
		}
		stops(t, nodes, "controlplane/apiserver@cp2", "node/joined@cp2", "node/joined@cp1 node/joined@w1")
		valid(t, w.scaling())
	}
}
