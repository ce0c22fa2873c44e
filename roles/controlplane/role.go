package controlplane

import (
	"context"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// Tags are those of the control plane's nodes: Kubespray's, in its old spellings too.
const Tags = "control-plane master kubeadm"

// For returns the steps for what belongs to no one control plane.
func For(g *graph.Builder) Steps {
	return graph.Shared(g, func() Steps {
		return Steps{Cluster: g.Cluster, API: g.API, Keys: g.Survey.Keys, Encryption: newEncryption(g), KeptNames: g.Survey.KeptNames()}
	})
}

// On returns the steps for h's control plane, at the version that it keeps, and h as their spec has it.
func On(g *graph.Builder, h *spec.Host) (Steps, *spec.Host) {
	s := For(g)
	s.Cluster, h = g.Plane(h)
	return s, h
}

// Install runs each control plane's pods, and then writes what the cluster keeps of them.
func (Role) Install(g *graph.Builder) {
	all := For(g)
	all.Encryption.MayTurnOn = g.Intends("", graph.Converge)
	for _, h := range g.ControlPlanes() {
		install(g, h)
	}
	// Another installer's access rules may name a control plane.
	g.AddOnce(graph.AccessGranted, all.Access()...).Tags(Tags + " cluster-roles").Serves(graph.TakeOver).AfterAPI()
	g.AddOnce(graph.ClusterRecorded, all.Record()).Tags(Tags).Serves(graph.TakeOver | graph.UpdateEndpoints).AfterAll(graph.AccessGranted).AfterSettled(graph.NodeRegistered)
	encrypt(g)
	repairFirst(g)
}

func install(g *graph.Builder, h *spec.Host) {
	const endpoints = graph.TakeOver | graph.UpdateEndpoints
	s, own := On(g, h)
	apiServer, manager, scheduler := s.Pods(own)
	g.Add(h, graph.CAsReady, s.CAs(own)...).Tags(Tags).AfterAll(graph.FoundingRecorded)
	g.Add(h, graph.PlaneConfigured, s.Inputs(own)...).Tags(Tags + " client").Serves(endpoints).After(graph.CAsReady)
	if g.Intends(h.Name, graph.Resume) {
		order(g, h, resume(g, h))
	} else {
		order(g, h, g.Add(h, graph.APIServerUp, apiproxy.Retire(g.Cluster, h), apiServer).Serves(endpoints).Roll(g.NodeRoll(h)))
	}
	g.Add(h, graph.ControllerManagerUp, manager).Tags(Tags).After(graph.APIServerUp, graph.ManagerImagesReady).Roll(g.PlaneRoll())
	g.Add(h, graph.SchedulerUp, scheduler).Tags(Tags).After(graph.APIServerUp, graph.ManagerImagesReady).Roll(g.PlaneRoll())
	// Last, so that a setting that the pods refuse is not left for kubeadm to apply.
	g.Add(h, graph.PlaneSettled, s.Settings(own)).Tags(Tags).Serves(endpoints).
		After(graph.APIServerUp, graph.ControllerManagerUp, graph.SchedulerUp).Before(graph.NodeRegistered)
}

// order adds what h's API server waits for.
func order(g *graph.Builder, h *spec.Host, apiServer *graph.Node) {
	apiServer.Tags(Tags).After(graph.PlaneConfigured, graph.ToolsReady, graph.KubeletUp)
	if h.EtcdMember {
		apiServer.After(graph.EtcdKeysReady)
	}
	if h.Paths.StackedEtcd && h.EtcdMember && needsRepairFirst(g, h) { // the working member comes after its kubelet, which waits for this host
		apiServer.After(graph.EtcdUp)
	} else {
		apiServer.AfterAll(graph.EtcdFounded)
	}
	// New control planes come up before running ones restart, so that even a single one can be spared.
	for _, other := range g.ControlPlanes() {
		if g.Survey.Host(h.Name).APIServer != nil && g.Survey.Host(other.Name).APIServer == nil && len(g.Live.APIServers) > 0 && g.Selects(other.Name) {
			apiServer.AfterOn(graph.APIServerUp, other.Name)
		}
	}
}

// resume starts h's control plane from the manifests that a recovery has set aside, and returns the API server's node.
func resume(g *graph.Builder, h *spec.Host) *graph.Node {
	manifests := Resume(h.Machine, etcd.Endpoints(g.Cluster))
	// The kubelet then finds the pods that it knows. A stacked etcd needs the kubelet first, and the API server needs etcd.
	if !h.Paths.StackedEtcd {
		g.Add(h, "controlplane/resume", manifests).Tags(kubelet.Tags).Serves(graph.Resume).JustBefore(graph.KubeletUp)
	}
	return g.Add(h, graph.APIServerUp, manifests, engine.Until("the API server", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		runs, err := g.API.Version(ctx, h.Name)
		if err != nil {
			return err
		}
		rel, err := release.For(runs)
		if err != nil {
			return engine.Permanent(err)
		}
		return g.API.Ready(ctx, h.Name, rel)
	})).Serves(graph.Resume)
}

// encrypt adds the second of the two rolls that turn encryption at rest on. After the first, that of graph.APIServerUp, every API server reads with the key.
func encrypt(g *graph.Builder) {
	done := g.AddOnce("controlplane/encrypted", For(g).Encrypted()).Tags(Tags).AfterAPI()
	if !For(g).Encryption.Want.On {
		return
	}
	done.AfterAll(graph.Encrypting)
	for _, h := range g.ControlPlanes() {
		s, own := On(g, h)
		g.Add(h, graph.Encrypting, s.Encrypting(own)...).Tags(Tags).AfterAll(graph.APIServerUp).After(graph.PlaneSettled).Roll(g.NodeRoll(h))
	}
}

// repairFirst has the only working control plane wait for the repair of the others. Its gate
// would wait for them too, but with the budget that their own restarts need.
func repairFirst(g *graph.Builder) {
	for _, h := range g.ControlPlanes() {
		if !needsRepairFirst(g, h) {
			continue
		}
		repaired := g.Add(h, "controlplane/repaired").Tags(Tags).After(graph.APIServerUp)
		for _, working := range g.Nodes() {
			if !g.Live.APIServers[working.Name].IsZero() {
				repaired.Precedes(graph.RuntimeUp, working.Name) // its kubelet and its API server come after that
			}
		}
	}
}

// Guard lets a control plane's service stop only while another API server is ready.
func (Role) Guard(g *graph.Builder, h *spec.Host) []engine.Step {
	if !h.ControlPlane || g.Skips(Gate) {
		return nil
	}
	var others []string
	for _, other := range g.Machines(spec.Machine.IsControlPlane) {
		if other.Name != h.Name && g.Survey.Host(other.Name).Reachable() {
			others = append(others, other.Name)
		}
	}
	return graph.Do(For(g).CanSpare(h, others))
}

// Supply names the three pods' images.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if h.ControlPlane {
		c, _ := g.Plane(h)
		s.First, s.Managers = append(s.First, c.Images.APIServer), append(s.Managers, c.Images.ControllerManager, c.Images.Scheduler)
	}
}

// HookedFiles returns the hooks' files that the three pods read.
func (Role) HookedFiles(g *graph.Builder, h *spec.Host) steps.Files {
	if !h.ControlPlane {
		return nil
	}
	c, own := g.Plane(h)
	return slices.Concat(Hooked(c, own, Of(c).APIServer), Hooked(c, own, Of(c).ControllerManager), Hooked(c, own, Of(c).Scheduler))
}

// Renew rolls the control planes, after etcd. One that is down goes first, so that one that works can be spared.
// What has not been taken over gets new certificates in its own files, and stays as it is otherwise.
func (Role) Renew(g *graph.Builder) {
	for _, h := range g.Chosen(g.Cluster.ControlPlanes()) {
		has := g.Survey.Host(h.Name)
		if has.APIServer == nil {
			continue
		}
		s, own := On(g, h)
		apiServer, manager, scheduler := s.Pods(own)
		served := g.AwaitCertificate(has, release.APIServer)
		all := slices.Concat(kubelet.InstallTools(g, h), s.Inputs(own), graph.Do(apiServer), served, graph.Do(manager, scheduler))
		if RunsInheritedPods(has) {
			all = append(graph.Do(s.Reissue(has)), served...)
		}
		if _, answers := g.Live.APIServers[h.Name]; answers {
			g.Add(h, graph.PlaneRenewed, all...).AfterSettled(graph.EtcdRenewed, graph.DownPlaneRenewed).Roll(g.NodeRoll(h))
		} else {
			g.Add(h, graph.DownPlaneRenewed, all...).AfterSettled(graph.EtcdRenewed).Roll(g.NodeRoll(h))
		}
	}
}

// Reset removes the control plane's files.
func (Role) Reset(t *graph.Teardown) { t.StaticPods = append(t.StaticPods, Teardown(t.Machine)...) }

// needsRepairFirst reports whether h's API server is down, while just one other works.
// A recovery has an order of its own, which starts from the seed of the new data.
func needsRepairFirst(g *graph.Builder, h *spec.Host) bool {
	return !g.Survey.Recovering && g.Live.APIErr == nil && len(g.Live.APIServers) == 1 && g.Live.APIServers[h.Name].IsZero() && g.Survey.Host(h.Name).Joined
}

func newEncryption(g *graph.Builder) *Encryption {
	e := &Encryption{Want: Of(g.Cluster).Encryption, Hide: g.Hide}
	for _, m := range g.Source.Machines() {
		if h := g.Survey.Host(m.Name); h.Reachable() && (m.ControlPlane || h.APIServer != nil) {
			e.Hosts = append(e.Hosts, h)
		} else if m.ControlPlane {
			e.Absent = append(e.Absent, m.Name)
		}
	}
	for _, s := range g.Strays() {
		if s.ControlPlane {
			e.Absent = append(e.Absent, s.Name)
		}
	}
	return e
}
