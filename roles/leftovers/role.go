package leftovers

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Role removes what Kubespray has left.
type Role struct{ spec.NoVariables }

// Install takes from each worker the etcd client key that it does not use.
func (Role) Install(g *graph.Builder) { removeWorkerKeys(g, graph.KubeletUp) }

// Upgrade does the same, once the node is upgraded.
func (Role) Upgrade(g *graph.Builder) { removeWorkerKeys(g, graph.NodeUpgraded) }

func removeWorkerKeys(g *graph.Builder, after graph.Milestone) {
	core := map[string]bool{}
	for _, h := range g.Cluster.Hosts {
		has := g.Survey.Host(h.Name)
		core[h.NodeName] = h.IsCore() || has.Reachable() && (has.APIServer != nil || has.EtcdData)
	}
	keys := &WorkerKeys{API: g.API, IsWorker: func(node string) bool { return !core[node] }}
	for _, h := range g.Chosen(g.Cluster.Nodes()) {
		if !core[h.NodeName] {
			g.Add(h, "node/etcd-key", keys.Remove(h.Machine)).Tags("node etcd-secrets").After(after)
		}
	}
}

// Reset removes Kubespray's services and files.
func (Role) Reset(t *graph.Teardown) {
	left := On(t.State, t.Has)
	t.First, t.Services, t.System = append(t.First, left.First()), graph.Do(left.StopServices(t.Machine.EtcdMember)), graph.Do(left.System())
	if t.Has.Foreign() || t.Has.TakenOver { // the ledger does not tell that its programs are the cluster's
		var programs steps.Purge
		for _, name := range []string{"kubelet", "kubeadm", "kubectl", "etcd", "etcdctl", "etcdutl"} {
			programs.Paths = append(programs.Paths, path.Join(t.Machine.Paths.Bin, name))
		}
		t.Last = append(t.Last, programs)
	}
	t.Last = append(t.Last, left.Last()...)
}

// On returns what may be left on a host.
func On(r *survey.State, h *survey.Host) Host {
	return Host{Host: h, Leftovers: r.Source.Leftovers(h.Name, r.Live.Settings), Cluster: r.Survey.Keys}
}

// ListKept tells what stays on hosts that have been reset.
func ListKept(ctx context.Context, r *survey.State, hosts []string) {
	if r.DryRun {
		return
	}
	kept := parallel.Map(r.Forks, hosts, func(name string) []Kept {
		h := On(r, r.Survey.Host(name))
		kept, err := h.Kept(ctx, h.Target)
		if err != nil {
			r.Warn(fmt.Sprintf("%s is reset, but what stays on it could not be listed: %v", name, err))
		}
		return kept
	})
	if text := describeKept(hosts, kept); text != "" {
		r.Info(text)
	}
}

// describeKept groups each host's things by their kind, and names what hosts share once.
func describeKept(hosts []string, kept [][]Kept) string {
	holders := map[string]map[string][]string{}
	for i, host := range hosts {
		for _, k := range kept[i] {
			if holders[k.What] == nil {
				holders[k.What] = map[string][]string{}
			}
			if !slices.Contains(holders[k.What][k.Name], host) {
				holders[k.What][k.Name] = append(holders[k.What][k.Name], host)
			}
		}
	}
	if len(holders) == 0 {
		return ""
	}
	lines := []string{"These stay. Delete those that you no longer need."}
	for _, what := range slices.Sorted(maps.Keys(holders)) {
		lines = append(lines, "  "+what+":")
		for _, name := range slices.Sorted(maps.Keys(holders[what])) {
			lines = append(lines, "    "+name+" on "+prose.Some(holders[what][name], 5))
		}
	}
	return strings.Join(lines, "\n")
}
