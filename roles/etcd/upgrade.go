package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// GateV2 is the gate that keeps the users of the v2 API from losing their keys.
var GateV2 = graph.NewGate("etcd-v2")

func checkMembers(ctx context.Context, g *graph.Builder) (problems []string) {
	err := graph.Patiently(ctx, "etcd to be healthy", func(ctx context.Context) error {
		state := For(g).Client.State(ctx)
		for _, m := range state.Members {
			if g.Interrupted(g.Survey.Host(m.Host), "etcd") && state.HasQuorum() {
				m.Problem = nil
			}
		}
		if found := state.Problems(); len(found) > 0 {
			return errors.New(strings.Join(found, "\n"))
		}
		return nil
	})
	if err != nil {
		problems = append(problems, err.Error())
	}
	for _, h := range g.Members(g.Cluster.EtcdHosts()) {
		if err := For(g).checkQuota(h); err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// hopSnapshot returns the step that saves a snapshot, unless the hop leaves etcd and the control plane alone.
func hopSnapshot(g *graph.Builder, h *graph.Hop) []engine.Step {
	occasion := "the rest of the upgrade to " + h.To.String()
	switch {
	case !h.ControlPlaneMoves && len(h.EtcdSteps) == 0, h.Resumed && time.Since(h.Record.Began) < snapshotFresh:
		return nil
	case h.Record != nil && !h.Resumed:
		occasion = h.Record.SnapshotOccasion()
	}
	return graph.Do(SaveSnapshot(g, occasion))
}

// RefusesV2 reports whether that version of etcd fails on v2 data or requests.
func RefusesV2(v release.Version) bool { return release.EtcdTraits(v).RefusesV2 }

// meetsV2Refusal reports whether the steps take the host's member to an etcd that refuses v2, from one that does not.
func meetsV2Refusal(r *survey.State, host string, steps []release.Version) bool {
	return !RefusesV2(r.Versions[host].Etcd) && slices.ContainsFunc(steps, RefusesV2)
}

// UsedV2 reports whether the plan takes a member that serves v2, or has traces of it, to an etcd that refuses it.
func UsedV2(ctx context.Context, r *survey.State, plan release.Plan) (bool, error) {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData }) {
		if !slices.ContainsFunc(plan.Hops, func(hop release.Hop) bool { return meetsV2Refusal(r, h.Name, hop.EtcdSteps) }) {
			continue
		}
		if servesV2(h.Etcd.Settings, r.Versions[h.Name].Etcd) {
			return true, nil
		}
		if store, err := readV2Store(ctx, h.Target, h.Machine); err != nil || store.Used {
			return store.Used, err
		}
	}
	return false, nil
}

// PlanV2Clearing has the members clear v2 at their last step before the etcd that refuses it.
// If the hop has no such step, they take one to the version that they are at.
func PlanV2Clearing(r *survey.State, h *graph.Hop, earlier []*graph.Hop) {
	i := slices.IndexFunc(h.EtcdSteps, RefusesV2)
	if i < 0 || slices.ContainsFunc(earlier, func(h *graph.Hop) bool { return !h.ClearsV2.IsZero() }) {
		return
	}
	if i > 0 {
		h.ClearsV2 = h.EtcdSteps[i-1]
		return
	}
	for _, v := range r.Versions {
		if !RefusesV2(v.Etcd) {
			h.ClearsV2 = release.Newer(h.ClearsV2, v.Etcd)
		}
	}
	if len(earlier) > 0 && !RefusesV2(earlier[len(earlier)-1].Components.Etcd) {
		h.ClearsV2 = release.Newer(h.ClearsV2, earlier[len(earlier)-1].Components.Etcd)
	}
	if !h.ClearsV2.IsZero() { // else no such member answers, and a gate says so
		h.EtcdSteps = slices.Concat([]release.Version{h.ClearsV2}, h.EtcdSteps)
	}
}

// checkV2Store reports the keys in a member's v2 store, if the hops take it to an etcd that refuses them.
func checkV2Store(ctx context.Context, g *graph.Builder, host engine.Observer, name string, hops []*graph.Hop) ([]string, error) {
	i := slices.IndexFunc(hops, func(h *graph.Hop) bool { return meetsV2Refusal(g.State, name, h.EtcdSteps) })
	if i < 0 {
		return nil, nil
	}
	has, steps := g.Survey.Host(name), hops[i].EtcdSteps
	keys, err := For(g).V2Keys(ctx, host, has.Machine)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	advice := "move what uses them to the v3 API, and delete them through the v2 API (`DELETE /v2/keys/KEY?recursive=true`)"
	if !servesV2(has.Etcd.Settings, g.Versions[name].Etcd) {
		advice += "; to turn that on, run `spray cluster` once with `etcd_extra_vars: {ETCD_ENABLE_V2: true}`"
	}
	return []string{fmt.Sprintf("etcd's v2 store holds %s, and etcd %s does not start with keys there; %s",
		prose.Some(keys, 3), steps[slices.IndexFunc(steps, RefusesV2)].Line(), advice)}, nil
}

// stepsAt returns the Steps for one of the hop's etcd versions.
func stepsAt(g *graph.Builder, h *graph.Hop, v release.Version) Steps {
	s := For(g)
	s.Cluster, s.ClearingV2 = h.AtEtcd[v], v == h.ClearsV2
	return s
}

// CheckUpgrade adds the gates that every member is healthy, and that the upgrade loses no v2 keys.
func (Role) CheckUpgrade(g *graph.Builder, hops []*graph.Hop) {
	g.ClusterGate("etcd", func(ctx context.Context) ([]string, error) { return checkMembers(ctx, g), nil })
	for _, h := range g.Chosen(g.Cluster.EtcdHosts()) {
		g.HostGate(h.Name, GateV2, func(ctx context.Context, host engine.Observer) ([]string, error) {
			return checkV2Store(ctx, g, host, h.Name, hops)
		})
	}
}

// Stage names the program and the image of each of the hop's steps.
func (Role) Stage(_ *graph.Builder, hop *graph.Hop, h *spec.Host, s *graph.Staging) {
	for _, v := range hop.EtcdSteps {
		at := hop.AtEtcd[v].Host(h.Name)
		if h.EtcdMember && hop.TakesEtcd(h.Name, v) {
			s.Downloads = append(s.Downloads, Download(at))
		}
		if Of(at).Image != "" {
			s.Images = append(s.Images, Of(at).Image)
		}
	}
}

// Upgrade tries the new etcd before any host is prepared, and takes a snapshot once all are.
// Every member then takes one version before any takes the next.
func (Role) Upgrade(g *graph.Builder) {
	hop, last := g.Hop, graph.SnapshotTaken
	for _, trial := range addTrials(g, 0) {
		trial.After(graph.FetcherReady).BeforeAll(graph.PackagesReady).BeforeAll(graph.SystemReady)
	}
	if hop.Record != nil {
		for _, h := range g.Members(spec.CoreHosts(g.Cluster)) {
			g.Add(h, "upgrade/record", graph.OfKind(engine.Bookkeeping, StoreRecord(layout.LastHopFile, *hop.Record))).AfterAll(graph.Staged).BeforeAll(graph.SnapshotTaken)
		}
	}
	g.AddOnce(graph.SnapshotTaken, hopSnapshot(g, hop)...).AfterAll(graph.Staged)
	for i, v := range hop.EtcdSteps {
		name, e := graph.Milestone("upgrade/etcd-"+v.Bare()), stepsAt(g, hop, v)
		if i > 0 && !v.SameLine(hop.EtcdSteps[i-1]) { // the first trial had only a copy of what the earlier steps have now made
			for _, trial := range addTrials(g, i) {
				trial.AfterAll(last).BeforeAll(name)
			}
		}
		members := g.Members(e.Cluster.EtcdHosts())
		ifTaken := func(h *spec.Host, steps ...engine.Step) []engine.Step {
			return vars.If(hop.TakesEtcd(h.Name, v), steps, nil)
		}
		for _, h := range members {
			g.Add(h, name, ifTaken(h, slices.Concat(e.Keys(h), e.Service(h))...)...).AfterAll(last).Roll(roll(g, h))
		}
		// A member of the next line refuses to start until the cluster as a whole has agreed on this one.
		last = name + "/health"
		g.AddOnce(last, e.Healthy(), e.awaitAgreed(v)).AfterAll(name)
		if e.ClearingV2 {
			last = name + "/clear-v2"
			for _, h := range members {
				g.Add(h, last, ifTaken(h, e.clearV2Log(h))...).AfterAll(name + "/health")
			}
		}
	}
	g.AddOnce(graph.EtcdUpgraded).AfterAll(last)
}

// addTrials has every member that changes its line take a copy of its data through the hop's steps, from the given one on.
func addTrials(g *graph.Builder, from int) (trials []*graph.Node) {
	hop := g.Hop
	for _, h := range g.Chosen(g.Cluster.EtcdHosts()) {
		var starts []trialStart
		var fetch steps.Group
		for _, v := range hop.EtcdSteps[from:] {
			if at := hop.AtEtcd[v].Host(h.Name); hop.TakesEtcd(h.Name, v) {
				starts, fetch = append(starts, trialStart{Steps: stepsAt(g, hop, v), Host: at}), append(fetch, Download(at))
			}
		}
		if len(starts) > 0 && !g.Versions[h.Name].Etcd.SameLine(hop.Components.Etcd) {
			trials = append(trials, g.Add(h, graph.Milestone("upgrade/etcd-"+hop.EtcdSteps[from].Bare()+"/trial"), fetch, tryUpgrade(starts...)))
		}
	}
	return trials
}

// UpgradeNode protects a stacked member, which a new kubelet may restart.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if !h.EtcdMember || !h.Paths.StackedEtcd {
		return
	}
	if u.Budgets, u.Gates = append(u.Budgets, g.EtcdBudget), append(u.Gates, For(g).CanSpare(h)); g.Hop.Moves(h) {
		u.Pods = append(u.Pods, For(g).Healthy())
	}
}

// agreedLine returns the newest line that the cluster is known to have moved to, by the word of any member or by
// the database on host. No older etcd starts on its data. It is zero where neither tells.
//
// A cluster moves to a line only when all of its members have answered on it.
func (r Steps) agreedLine(ctx context.Context, host engine.Observer, m spec.Machine) (release.Version, error) {
	// The database has the key and its value side by side. Freed pages may hold older ones.
	out, err := host.Query(ctx, engine.Sh(`db=%s; [ ! -e "$db" ] || LC_ALL=C grep -aozE 'clusterVersion[0-9]\.[0-9]+\.0' "$db" || [ $? = 1 ]`, layout.EtcdDatabase(m.Paths)))
	line := r.Client.NewestClusterVersion(ctx)
	for found := range strings.SplitSeq(out, "\x00") {
		if v, err := release.ParseVersion(strings.TrimPrefix(found, "clusterVersion")); err == nil {
			line = release.Newer(line, v)
		}
	}
	return line, err
}

// mayGoBack says why h's member, which has failed to start on a new line, cannot return to the one before, or returns nil.
func (r Steps) mayGoBack(ctx context.Context, host engine.Observer, h *spec.Host) error {
	line, err := r.agreedLine(ctx, host, h.Machine)
	if v := h.Release.Etcd; err == nil && line.AtLeast(v.Major, v.Minor) {
		return fmt.Errorf("the cluster has moved to etcd %s, so the member cannot go back; run the command again to fix it", v.Line())
	}
	return err
}

// AgreedVersion returns a version of the line that etcd as a whole is at, or zero if that is unknown.
// It is the one that other members run, else the inventory's, else the newest.
func AgreedVersion(ctx context.Context, r *survey.State, h *survey.Host) (release.Version, error) {
	client, err := r.Survey.EtcdClient()
	if err != nil {
		return release.Version{}, err
	}
	line, err := Steps{Client: client}.agreedLine(ctx, h.Target, h.Machine)
	candidates := []release.Version{r.Versions[h.Name].Etcd}
	for _, other := range r.Survey.Hosts() {
		candidates = append(candidates, r.Versions[other.Name].Etcd)
	}
	candidates = append(candidates, r.Source.Pins().Etcd)
	if rel, err := r.Components(r.Versions[h.Name].APIServer); err == nil {
		candidates = append(candidates, rel.Etcd)
	}
	if i := slices.IndexFunc(candidates, line.SameLine); i >= 0 {
		return candidates[i], err
	}
	return release.NewestEtcd(line), err
}
