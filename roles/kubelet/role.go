package kubelet

import (
	"context"
	"path"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/staticpod"
)

// KubeletConfRenewal returns the step that renews a certificate which kubeadm has embedded in a control plane's
// kubelet.conf, or nil if none is due. The kubelet does not start once that has expired, whatever others it has.
func KubeletConfRenewal(ctx context.Context, g *graph.Builder, has *survey.Host) engine.Step {
	if !has.ControlPlane || !has.Inherited("kubelet") {
		return nil
	}
	step := certfile.Reissue{
		CAs: []pki.Pair{g.Survey.Keys.Cluster}, Validity: g.Cluster.CertValidity,
		Kubeconfigs: []string{path.Join(has.Paths.Config, "kubelet.conf")},
	}
	if changes, err := step.Plan(ctx, has.Target); err == nil && len(changes) == 0 {
		return nil
	}
	return step
}

func InstallTools(g *graph.Builder, h *spec.Host) []engine.Step {
	if h.ControlPlane {
		_, h = g.Plane(h)
	}
	var steps []engine.Step
	for _, d := range Tools(h) {
		steps = append(steps, d, d.Install())
	}
	return steps
}

// drainForSettings returns the steps around a kubelet's restart that empty the node, if its new settings need that.
func drainForSettings(g *graph.Builder, h *spec.Host) (drain, uncordon engine.Step) {
	var marked atomic.Bool
	marked.Store(metav1.HasAnnotation(g.Live.Nodes[h.NodeName].ObjectMeta, layout.RepinMark))
	mark := graph.OfKind(engine.Bookkeeping, g.API.EditNode(h.NodeName, "note why "+h.NodeName+" is drained", func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, layout.RepinMark, "true")
	}, nil))
	unmark := graph.OfKind(engine.Bookkeeping, g.API.EditNode(h.NodeName, "forget why "+h.NodeName+" was drained", func(n *corev1.Node) { delete(n.Annotations, layout.RepinMark) }, nil))
	drain = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if needed, err := NeedsDrain(ctx, host, h); err != nil || !needed {
			return nil, err
		}
		marked.Store(true)
		return steps.Group{mark, g.API.Drain(h.NodeName, g.Cluster.Rollout.Drain)}.Plan(ctx, host)
	})
	uncordon = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if !marked.Load() {
			return nil, nil
		}
		return steps.Group{g.API.Uncordon(h.NodeName), unmark}.Plan(ctx, host)
	})
	return drain, uncordon
}

var Start = steps.Command{
	Summary: "start the kubelet",
	Unless:  engine.Sh("systemctl is-active --quiet kubelet && systemctl is-enabled --quiet kubelet"),
	Run:     engine.Sh("systemctl enable --quiet kubelet && systemctl start kubelet"),
}

// Tags are those of the kubelet's nodes.
const Tags = "node kubelet"

// For returns the steps for a graph's cluster.
func For(g *graph.Builder) Steps {
	return Steps{Cluster: g.Cluster, API: g.API, CA: g.Survey.Keys.Cluster}
}

// Install starts each kubelet as late as can be: one that finds no API waits ever longer before it asks again.
func (Role) Install(g *graph.Builder) {
	canary := g.Canary()
	for _, h := range g.Nodes() {
		g.Add(h, graph.KubeletDownloaded, Download(h)).Tags(Tags + " download").After(graph.RuntimeDownloaded)
		g.Add(h, graph.ToolsReady, InstallTools(g, h)...).Tags("node download client").After(graph.RuntimeDownloaded)
		var service *graph.Node
		if h.ControlPlane && g.Intends(h.Name, graph.Resume) {
			service = g.Add(h, graph.KubeletUp, Start).Serves(graph.Resume)
		} else {
			service = g.Add(h, graph.KubeletUp, start(g, h)...).Roll(roll(g, h, canary))
		}
		service.Tags(Tags).After(graph.KubeletDownloaded, graph.ImagesReady)
		if !h.ControlPlane {
			service.AfterAnyAPIServer()
		} else if service.After(graph.CAsReady); !h.Paths.StackedEtcd {
			service.AfterAll(graph.EtcdFounded)
		}
	}
	installApprover(g)
}

func start(g *graph.Builder, h *spec.Host) (all []engine.Step) {
	if slices.Contains(g.Recovery.Restart, h.Name) {
		all = append(all, graph.Always(steps.OweRestart("kubelet")))
	}
	if !g.Survey.Host(h.Name).Joined {
		if g.Live.Nodes[h.NodeName] != nil {
			all = append(all, markJoining(g.API, h))
		}
		all = append(all, survey.RecordInventory(g.Source.Path()))
	}
	return append(all, For(g).Service(h)...)
}

func roll(g *graph.Builder, h *spec.Host, canary *engine.Budget) *engine.Roll {
	roll := g.NodeRoll(h)
	if roll.Budgets = append(roll.Budgets, canary); g.Live.Nodes[h.NodeName] != nil {
		drain, uncordon := drainForSettings(g, h)
		roll.Before, roll.After = append(roll.Before, drain), graph.Do(uncordon)
	}
	return roll
}

// Approved reports whether the control planes approve the serving certificates of h's kubelet.
func Approved(h *spec.Host) bool { return Of(h).RotateServing && Of(h).ApproveServing }

// installApprover lets the kubelets that rotate their serving certificates have them approved by any control plane.
func installApprover(g *graph.Builder) {
	const name = "kubelet/approver"
	nodes := g.Nodes()
	for _, h := range g.ControlPlanes() {
		switch {
		case slices.ContainsFunc(nodes, Approved):
			g.Add(h, name, For(g).Approver(h)).Tags(Tags).After(graph.PlaneConfigured, graph.ToolsReady)
		case len(nodes) == len(g.Cluster.Nodes()) || !Of(h).ApproveServing: // else one that was not asked may need it
			g.Add(h, name, approverOf(h.Paths).RemoveOwn("")).Tags(Tags)
		}
	}
}

// Cached returns the steps that point h's kubelet at the DNS cache, or nil if that is not due.
func Cached(g *graph.Builder, h *spec.Host) []engine.Step {
	if Of(h).Cached == nil {
		return nil
	}
	moved := *h
	spec.SetPart(&moved, *Of(h).Cached)
	return For(g).Service(&moved)
}

// Supply names the kubelet, kubeadm and kubectl.
func (Role) Supply(_ *graph.Builder, h *spec.Host, s *graph.Supplies) {
	s.Programs = append(s.Programs, h.Downloads.Kubeadm, h.Downloads.Kubelet, h.Downloads.Kubectl)
}

// HookedFiles returns the hooks' files that a kubelet reads.
func (Role) HookedFiles(g *graph.Builder, h *spec.Host) steps.Files {
	if !h.IsNode() {
		return nil
	}
	return Inputs(g.Cluster, h).Files
}

// Stage names the new programs. No service runs kubeadm or kubectl, so those are installed at once.
func (Role) Stage(g *graph.Builder, hop *graph.Hop, h *spec.Host, s *graph.Staging) {
	if hop.Moves(h) {
		s.Downloads = append(s.Downloads, Download(h))
	}
	if hop.Moves(h) || h.ControlPlane {
		s.Downloads = append(s.Downloads, Tools(h)...)
	}
	if h.ControlPlane && !g.Ahead(hop, h) || hop.Node[h.Name].KubeletMoves {
		s.Tools = append(s.Tools, InstallTools(g, h)...)
	}
}

// UpgradeNode replaces the kubelet, and waits until it has taken the static pods.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if !g.Hop.Moves(h) {
		return
	}
	if u.Programs = slices.Concat(u.Programs, For(g).Service(h), graph.Do(RunsAsIntended(h))); h.ControlPlane || g.Cluster.API.Proxy {
		u.Programs = append(u.Programs, staticpod.Adopted(g.API, h.NodeName, g.Cluster.StartTimeout))
	}
}

// Renew rolls the kubelets, after the control planes. It needs no gate, since their pods run on.
func (Role) Renew(g *graph.Builder) {
	for _, h := range g.Chosen(g.Cluster.Nodes()) {
		if k, has := For(g), g.Survey.Host(h.Name); has.Joined {
			g.Add(h, "certs/kubelet", slices.Concat(graph.Do(k.Renew(h, has)), g.AwaitCertificate(has, survey.KubeletListener), graph.Do(k.Accepted(h)))...).
				AfterSettled(graph.DownPlaneRenewed, graph.PlaneRenewed).Roll(&engine.Roll{Budgets: g.NodeRoll(h).Budgets})
		}
	}
}

// Reset stops the kubelet before its pods, and removes it after them.
func (Role) Reset(t *graph.Teardown) { t.Pods, t.Kubelet = append(t.Pods, Stop()), Teardown(t.Machine) }

// markJoining returns the step that takes layout.JoinedMark off h's Node, before a blank machine takes that over.
func markJoining(api *kube.API, h *spec.Host) engine.Step {
	return api.EditNode(h.NodeName, "mark "+h.NodeName+" as joining", func(node *corev1.Node) { delete(node.Annotations, layout.JoinedMark) }, nil)
}
