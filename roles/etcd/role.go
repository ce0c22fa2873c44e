package etcd

import (
	"encoding/json"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// For returns the steps for a graph's cluster.
func For(g *graph.Builder) Steps {
	return graph.Shared(g, func() Steps {
		s := Steps{Cluster: g.Cluster, Client: g.Etcd, CA: g.Survey.Keys.Etcd, Members: g.Live.Etcd, Hosts: g.Survey.EtcdHosts()}
		if s.OldestAPIServer, _ = g.PlaneVersions(); g.Survey.Founding != nil {
			s.Founders = g.Survey.Founding.Members
		}
		return s
	})
}

// roll returns the roll that restarts one member at a time, and only while the others are healthy.
func roll(g *graph.Builder, h *spec.Host) *engine.Roll {
	return &engine.Roll{Budgets: []*engine.Budget{g.EtcdBudget}, Before: graph.Do(For(g).CanSpare(h))}
}

// Install founds etcd or converges its members. A takeover that comes with a change of members
// leaves them alone: they learn of each other from etcd, and need not restart while their quorum changes.
func (Role) Install(g *graph.Builder) {
	e := For(g)
	addFounding(g)
	for _, h := range g.EtcdHosts() {
		g.Add(h, graph.EtcdDownloaded, Download(h)).Tags("etcd download").Serves(graph.Resume).After(graph.FetcherReady)
		g.Add(h, graph.EtcdKeysReady, e.Keys(h)...).Tags("etcd etcd-secrets").Serves(graph.Resume).AfterAll(graph.FoundingRecorded)
		service := g.Add(h, graph.EtcdUp, e.Service(h)...).Tags("etcd").Serves(graph.Resume).Roll(roll(g, h))
		orderStart(g, h, service.After(graph.EtcdDownloaded, graph.EtcdKeysReady, graph.SystemReady))
		schedule := g.Add(h, graph.BackupsScheduled, scheduleBackups(g, h)).Tags("etcd etcd-backup").After(graph.EtcdUp).AfterSettled(graph.CAsReady)
		schedule.Serves(vars.If(Of(h).Unasked, graph.Converge, graph.Resume)) // a restore before a takeover adds nothing unasked
	}
	g.AddOnce(graph.EtcdHealthy, e.freeSpace(), e.Healthy()).Tags("etcd").AfterAll(graph.EtcdUp)
	if g.Survey.Founding == nil && slices.ContainsFunc(g.EtcdHosts(), func(h *spec.Host) bool { return !e.voted(h) }) {
		SaveMembers(g, "etcd/members", graph.EtcdUp)
	}
	addMetricsService(g)
	shareAddresses(g)
	keepRecords(g)
}

// addFounding adds the nodes that store the record of a new cluster before anything else, and delete it before
// any API server starts: so while it exists, etcd holds nothing that could be lost.
func addFounding(g *graph.Builder) {
	for _, h := range g.ControlPlanes() {
		if g.Survey.Founding == nil {
			g.Add(h, graph.FoundingRecorded)
			g.Add(h, graph.EtcdFounded).AfterSettled(graph.EtcdUp)
			continue
		}
		record, _ := json.Marshal(g.Survey.Founding) // it holds only text and bytes
		g.Add(h, graph.FoundingRecorded, steps.File{Path: layout.FoundingFile, Content: record, Secret: true}).Tags("etcd")
		forget := steps.Purge{Paths: []string{layout.FoundingFile}} // from then on nothing can found etcd again
		g.Add(h, graph.EtcdFounded, forget).Tags("etcd").AfterQuorum(graph.EtcdUp).After(graph.CAsReady)
	}
}

// orderStart adds what the start of h's member waits for besides its own files.
func orderStart(g *graph.Builder, h *spec.Host, service *graph.Node) {
	if h.Paths.StackedEtcd {
		service.After(graph.KubeletUp)
	}
	if g.Survey.Founding != nil { // a founder cannot come up alone
		service.AfterQuorum(graph.EtcdDownloaded)
	}
	if seed := g.Survey.Host(g.Recovery.Seed); seed.Reachable() && seed.EtcdMember && seed.EtcdData && seed.Name != h.Name {
		service.AfterOn(graph.EtcdUp, seed.Name)
	}
	// etcd takes one learner at a time, so one that an interrupted run has added goes first.
	learning := func(h *spec.Host) bool {
		m := g.Live.Etcd.Member(h.Name, "")
		return m != nil && m.Learner
	}
	for _, other := range g.EtcdHosts() {
		if learning(other) && !learning(h) && !g.Survey.Host(h.Name).EtcdData {
			service.AfterOn(graph.EtcdUp, other.Name)
		}
	}
}

// shareAddresses gives the running members' certificates the addresses of new ones, before an API server lists those.
func shareAddresses(g *graph.Builder) {
	if !g.Intends("", graph.Resize) || !release.ChecksFirstEtcdAddress(g.Cluster.Release.Kubernetes) {
		return
	}
	for _, h := range g.Members(g.Cluster.EtcdHosts()) {
		if !g.Intends(h.Name, graph.Converge) {
			g.Add(h, "etcd/addresses", For(g).addMemberAddresses(h)).Tags("etcd").Serves(graph.Resize).Precedes(graph.APIServerUp)
		}
	}
}

// keepRecords finishes a restore or recovery that was cut short at its end, and spreads the note of which data it has superseded.
func keepRecords(g *graph.Builder) {
	for _, h := range g.Hosts() { // one that leaves keeps its record until it is reset
		if has := g.Survey.Host(h.Name); has.Recovery != nil && !g.Survey.Recovering {
			g.Add(h, "revival/done", ForgetRecovery(has)...).AfterAll(graph.NodeJoined)
		}
	}
	// Any host may be the only one left to know.
	if last := g.Survey.Replacement(); last != nil && len(g.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdCluster() == last.Cluster })) > 0 {
		for _, h := range g.Hosts() {
			g.Add(h, "revival/note", StoreRecord(layout.ReplacementFile, *last))
		}
	}
}

// Supply names a member's program, or its image.
func (Role) Supply(_ *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if s.Programs = append(s.Programs, h.Downloads.Etcd); Of(h).Image != "" {
		s.First = append(s.First, Of(h).Image)
	}
}

// HookedFiles returns the hooks' files that a member reads.
func (Role) HookedFiles(g *graph.Builder, h *spec.Host) steps.Files {
	if !h.EtcdMember {
		return nil
	}
	return For(g).inputs(h).Files
}

// Renew rolls the members. One that has not been taken over gets new certificates in its own files, and stays as it is otherwise.
func (Role) Renew(g *graph.Builder) {
	for _, h := range g.Chosen(g.Cluster.EtcdHosts()) {
		e, has := For(g), g.Survey.Host(h.Name)
		if served := g.AwaitCertificate(has, survey.EtcdListener); has.Inherited("etcd") {
			g.Add(h, graph.EtcdRenewed, append(graph.Do(e.reissue(h.Machine)), served...)...)
		} else if has.EtcdData {
			g.Add(h, graph.EtcdRenewed, slices.Concat(graph.Do(Download(h)), e.Keys(h), e.Service(h), served)...).Roll(roll(g, h))
		}
	}
}

// Reset removes the member, its timer and etcd's certificates.
func (Role) Reset(t *graph.Teardown) {
	if t.Leaves {
		t.Etcd = graph.Do(deleteUnaskedBackups)
	}
	if t.Etcd = slices.Concat(t.Etcd, graph.Do(backups.RemoveOwn("")), teardown(t.Machine)); t.Machine.IsCore() {
		t.Last = append(t.Last, removeCertificates(t.Machine.Paths)...)
	}
}
