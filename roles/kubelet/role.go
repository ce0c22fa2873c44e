package kubelet

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/staticpod"
)

// Role runs the kubelets.
type Role struct{}

// Tags are those of the kubelet's nodes.
const Tags = "node kubelet"

// Install starts each kubelet as late as can be: one that finds no API waits ever longer before it asks again.
func (Role) Install(g *graph.Builder) {
	canary := g.Canary()
	for _, h := range g.Nodes() {
		g.Add(h, graph.KubeletDownloaded, download(h)).Tags(Tags + " download").After(graph.RuntimeDownloaded)
		g.Add(h, graph.ToolsReady, InstallTools(g, h)...).Tags("node download client").After(graph.RuntimeDownloaded)
		var service *graph.Node
		if h.ControlPlane && g.Intends(h.Name, graph.Resume) {
			service = g.Add(h, graph.KubeletUp, Start).Serves(graph.Resume)
		} else {
			service = g.Add(h, graph.KubeletUp, start(g, h)...).Roll(roll(g, h, canary))
		}
		// Its unit or its kubeconfig may name control planes.
		if (Of(h).Allowed != nil || g.Cluster.API.Direct != "" && !h.ControlPlane) && !g.Intends(h.Name, graph.Resume) {
			service.Serves(graph.TakeOver | graph.UpdateEndpoints)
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
	if slices.Contains(g.Recovery.Restart, h.Name) || g.LostNode(g.Survey.Host(h.Name)) {
		all = append(all, graph.Always(steps.OweRestart("kubelet")))
	}
	if !g.Survey.Host(h.Name).Joined {
		if g.Live.Nodes[h.NodeName] != nil {
			// A blank machine takes over the Node, so that no longer counts as joined.
			unmark := func(node *corev1.Node) { delete(node.Annotations, layout.JoinedMark) }
			all = append(all, g.API.EditNode(h.NodeName, "mark "+h.NodeName+" as joining", unmark, nil))
		}
		all = append(all, survey.RecordInventory(g.Source.Path()))
	}
	return append(all, For(g).service(h)...)
}

func roll(g *graph.Builder, h *spec.Host, canary *engine.Budget) *engine.Roll {
	roll := g.NodeRoll(h)
	if roll.Budgets = append(roll.Budgets, canary); g.Live.Nodes[h.NodeName] != nil {
		drain, uncordon := drainForSettings(g, h)
		roll.Before, roll.After = append(roll.Before, drain), graph.Do(uncordon)
	}
	return roll
}

// Cached returns the steps that point h's kubelet at the DNS cache, or nil if that is not due.
func Cached(g *graph.Builder, h *spec.Host) []engine.Step {
	if Of(h).Cached == nil {
		return nil
	}
	moved := *h
	spec.SetPart(&moved, *Of(h).Cached)
	return For(g).service(&moved)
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
	return serviceInputs(g.Cluster, h).Files
}

// Fixed returns the kubelet's settings that pods depend on.
func (Role) Fixed(ctx context.Context, host *survey.Host, h *spec.Host) (all []survey.FixedSetting, _ error) {
	has, _, err := storedSnapshots(ctx, host.Target, h.Paths)
	if err != nil {
		return nil, err
	}
	want := wantedSnapshot(h)
	fixed := func(field, standard string) survey.FixedSetting {
		value := func(s snapshot) string { return cmp.Or(strings.Trim(string(s.InForce[field]), `"`), standard) }
		return survey.FixedSetting{Name: "the kubelet's " + field, Has: value(has), Wanted: value(want)}
	}
	if len(has.InForce) > 0 {
		all = append(all, fixed("cgroupRoot", "/"), fixed("cgroupsPerQOS", "true"))
	}
	provider := func(s snapshot) (name string) {
		for _, flag := range s.Flags {
			if value, ok := strings.CutPrefix(flag, "--cloud-provider="); ok {
				name = value
			}
		}
		return name
	}
	// An in-tree provider's volumes and load balancers can only be handed to the external one.
	if old, now := provider(has), provider(want); old != "external" && now != "external" {
		all = append(all, survey.FixedSetting{Name: "cloud_provider", Has: old, Wanted: cmp.Or(now, "none")})
	}
	return all, nil
}

// Stage names the new programs. No service runs kubeadm or kubectl, so those are installed at once.
func (Role) Stage(g *graph.Builder, hop *graph.Hop, h *spec.Host, s *graph.Staging) {
	if hop.Moves(h) {
		s.Downloads = append(s.Downloads, download(h))
	}
	if hop.Moves(h) || h.ControlPlane {
		s.Downloads = append(s.Downloads, toolDownloads(h)...)
	}
	if h.ControlPlane && !g.Ahead(hop, h) || hop.Node[h.Name].KubeletMoves {
		s.Tools = append(s.Tools, InstallTools(g, h)...)
	}
}

// canSparePods reports whether the API serves on without h's static pods. If not, they must outlive a new kubelet that fails to start.
func canSparePods(c *spec.Cluster, h *spec.Host) bool {
	onlyPlane, neededMember := h.ControlPlane && len(c.ControlPlanes()) < 2, h.EtcdMember && h.Paths.StackedEtcd && len(c.EtcdHosts()) < 3
	return !onlyPlane && !neededMember
}

// UpgradeNode replaces the kubelet, and waits until it has taken the static pods.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if !g.Hop.Moves(h) {
		return
	}
	s := For(g)
	s.endsPods = !g.Versions[h.Name].Kubelet.SameLine(h.Release.Kubernetes) && canSparePods(g.Cluster, h)
	if u.Programs = slices.Concat(u.Programs, s.service(h), graph.Do(awaitFlags(h))); h.ControlPlane || g.Cluster.API.Proxy {
		u.Programs = append(u.Programs, staticpod.AwaitAdoption(g.API, h.NodeName, g.Cluster.StartTimeout))
	}
}

// Renew replaces the kubelets' certificates, after the control planes. It needs no gate, since their pods run on.
func (Role) Renew(g *graph.Builder) {
	for _, h := range g.Chosen(g.Cluster.Nodes()) {
		if k, has := For(g), g.Survey.Host(h.Name); has.Joined {
			g.Add(h, "certs/kubelet", slices.Concat(graph.Do(k.Renew(h, has)), g.AwaitCertificate(has, survey.KubeletListener), graph.Do(k.accepted(h)))...).
				AfterSettled(graph.DownPlaneRenewed, graph.PlaneRenewed).Roll(&engine.Roll{Budgets: g.NodeRoll(h).Budgets})
		}
	}
}

// Reset stops the kubelet before its pods. After them it removes its files, and what the pods left.
func (Role) Reset(t *graph.Teardown) {
	p := t.Machine.Paths
	paths := []string{layout.KubeletDir, "/var/log/pods", "/var/log/containers", unitFile, envFile(p),
		path.Join(p.Config, "kubelet.conf"), configFile(p), layout.KubePair(p, "ca").Cert, "/etc/systemd/logind.conf.d/99-kubelet.conf"}
	for _, name := range spec.CloudFileNames {
		paths = append(paths, path.Join(p.Config, name))
	}
	const plugins = "/usr/libexec/kubernetes/kubelet-plugins"
	empty := steps.RemoveIfEmpty{plugins + "/volume/exec", plugins + "/volume", plugins, path.Dir(plugins)}
	t.Pods = append(t.Pods, Stop())
	t.Kubelet = graph.Do(approverOf(p).RemoveOwn(""), steps.Purge{Paths: paths}, empty)
}
