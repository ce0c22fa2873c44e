package playbooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/leftovers"
)

const workerEtcdKey = "node/etcd-key"

// removeWorkerKeys takes from each worker the etcd client key that it does not use, once the node of that name has run there.
func (b *builder) removeWorkerKeys(after string) {
	core := map[string]bool{}
	for _, h := range b.c.Hosts {
		has := b.survey.Host(h.Name)
		core[h.NodeName] = isCore(h.Machine) || has.Reachable() && (has.APIServer != nil || has.EtcdData)
	}
	keys := &leftovers.WorkerKeys{API: b.api, IsWorker: func(node string) bool { return !core[node] }}
	for _, h := range b.members(b.c.Nodes()) {
		if !core[h.NodeName] && b.selects(h.Name) {
			b.add(workerEtcdKey, h.Name, "node etcd-secrets", do(keys.Remove(h.Machine)), engine.After(after))
		}
	}
}

func (r *run) leftovers(h *survey.Host) leftovers.Host {
	return leftovers.Host{Host: h, Leftovers: r.Source.Leftovers(h.Name, r.live.Settings), Cluster: r.survey.Keys}
}

// listKept tells what stays on hosts that have been reset.
func (r *run) listKept(ctx context.Context, hosts []string) {
	if r.DryRun {
		return
	}
	kept := make([][]leftovers.Kept, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, name := range hosts {
		h := r.leftovers(r.survey.Host(name))
		g.Go(func() (err error) {
			if kept[i], err = h.Kept(ctx, h.Target); err != nil {
				r.UI.Warn(fmt.Sprintf("%s is reset, but what stays on it could not be listed: %v", name, err))
			}
			return nil
		})
	}
	_ = g.Wait() // none fails
	if text := describeKept(hosts, kept); text != "" {
		r.UI.Info(text)
	}
}

// describeKept groups each host's things by their kind, and names what hosts share once.
func describeKept(hosts []string, kept [][]leftovers.Kept) string {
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
