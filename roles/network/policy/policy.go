// Package policy runs kube-router's controller of NetworkPolicies beside flannel, which enforces none.
package policy

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/network/kuberouter"
)

const app = layout.PolicyName

// ranDir exists on a node on which the controller has run since the boot, and so may have left rules.
const ranDir = "/run/" + app

var (
	//go:embed policy.yaml
	manifestText   string
	renderManifest = render.Template[manifestData](manifestText)

	enabled = vars.Declare(spec.PluginVars, vars.Boolean, "enable_network_policy", "",
		"Run a controller beside flannel that [enforces NetworkPolicies](network.md#networkpolicy). It needs Kubernetes 1.21. "+
			"The default is true while `kube_network_plugin` is unset or the controller runs, and else false."+spec.SafeHelp)

	// rules are the controller's in iptables.
	rules = network.Traces{Chains: []string{"KUBE-ROUTER-", "KUBE-POD-FW-", "KUBE-NWPLCY-"}, Rules: []string{` --mark 0x20000/0x20000 -j ACCEPT`}}
	sets  = network.DeleteIPSets("the policy controller", `(inet6?:)?(KUBE-(SRC|DST)-|kube-router-local-pods)`)
)

func init() {
	network.AddTraces(network.Traces{Rules: rules.Rules, Steps: steps.Group{sets}, Files: []string{ranDir}})
}

// Settings holds the controller's image, which is empty where it is not to run.
type Settings struct{ Image string }

// Role enforces NetworkPolicies where the network plugin is flannel.
type Role struct{}

func imageOf(c *spec.Cluster) string { return spec.Part[Settings](c).Image }

// onlyFlannel reports whether the cluster's plugin, whoever has installed it, is flannel, with nothing else that enforces policies.
func onlyFlannel(plugin string, live *spec.LiveNetwork) bool {
	return !live.OtherPolicyController && (plugin == "flannel" && len(live.Others) == 0 || slices.Equal(live.Others, []string{"flannel"}))
}

// Configure decides whether the controller runs.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	live, name := r.LiveNetwork(), kuberouter.Image(r)
	on, asked := enabled.Lookup(r)
	switch able := c.Release.Kubernetes.AtLeast(1, 21); {
	case !onlyFlannel(c.Network.Plugin, live) && !live.PolicyController:
		if asked && !on && c.Network.Managed && c.Network.Agent != "" {
			r.Warn("is false, but "+c.Network.Plugin+" enforces policies all the same", "remove it", enabled)
		}
		if asked && on && c.Network.Plugin == "macvlan" {
			r.Warn("is true, but macvlan's traffic passes no firewall, so nothing enforces policies", "choose another plugin", enabled)
		}
		return
	case asked && on && !able:
		r.Warn("needs Kubernetes 1.21, so nothing enforces policies until then", "", enabled)
		return
	case !asked:
		// Naming the flannel that a cluster has, or replacing it with one's own, must not open its network.
		stays := live.PolicyController && onlyFlannel(c.Network.Plugin, live)
		on = able && r.Seen.Defaults.Safe() && (stays || c.Network.Plugin == "flannel" && !r.IsSet(network.Chosen))
		if on && !live.PolicyController && r.Seen.Lacks != nil && r.Seen.Lacks(name) {
			r.Warnings.Add(vars.Problem{Cause: "the bundle lacks " + name + ", so nothing enforces NetworkPolicies", Fix: "make the bundle again"})
			return
		}
	}
	if on {
		kuberouter.CheckVersion(r, c)
		spec.SetPart(c, Settings{name})
	}
}

type manifestData struct {
	*spec.Cluster
	Name, Image, APIHost, APIPort, RanDir string
	Families                              []string
}

// Manifest returns the controller's objects.
func Manifest(c *spec.Cluster) []byte {
	d := manifestData{Cluster: c, Name: app, Image: imageOf(c), RanDir: ranDir, Families: kuberouter.FamilyFlags(c)}
	d.APIHost, d.APIPort, _ = net.SplitHostPort(spec.NodeEndpoint(c)) // the spec has checked it
	return renderManifest(d)
}

// Manifests implements addons.Patchable.
func (Role) Manifests(c *spec.Cluster) map[string][]byte {
	if imageOf(c) == "" {
		return nil
	}
	return map[string][]byte{app: Manifest(c)}
}

const applied = "network/policy"

func runs(r *survey.State) bool {
	return r.Live.Settings != nil && r.Live.Settings.Network.PolicyController
}

// Install applies or deletes the controller. Each node then waits for its pod, or loses the rules that the pod has left.
func (r Role) Install(g *graph.Builder) {
	r.Upgrade(g)
	for _, h := range g.Nodes() {
		pods := &kube.Pods{API: g.API, App: app, Node: h.NodeName}
		var all []engine.Step
		switch {
		case imageOf(g.Cluster) == "":
			all = graph.Do(removeRules(g, h))
		case !g.Skips(graph.NetworkGate) && (runs(g.State) || g.Intends("", graph.Converge) && g.Limit == nil):
			all = graph.WithSkipHint(pods.Ready(g.Cluster.StartTimeout))
		}
		g.Add(h, "network/enforcing", all...).Tags("network policy-controller").Serves(graph.Converge).After(graph.NodeReady).AfterAll(applied).Before(graph.NodeJoined)
	}
}

// Upgrade applies the controller. It deletes one only outside an upgrade, where the nodes' rules go with it.
func (Role) Upgrade(g *graph.Builder) {
	var all []engine.Step
	switch wanted := imageOf(g.Cluster) != ""; {
	case wanted && runs(g.State):
		all = graph.Do(g.RetryCrashing(app, g.API.Objects(Manifest(g.Cluster), addons.PatchesOf(g.Cluster, app)...)))
	case wanted:
		all = graph.Do(announce(g.API), g.API.Objects(Manifest(g.Cluster), addons.PatchesOf(g.Cluster, app)...))
	case runs(g.State) && g.Hop == nil:
		all = graph.Do(g.API.Absent(Manifest(g.Cluster)))
	}
	g.AddOnce(applied, all...).Tags("network policy-controller").AfterAPI().AfterSettled(graph.NetworkApplied).BeforeAll(graph.RolledOut).
		Serves(vars.If(runs(g.State) && imageOf(g.Cluster) != "", g.FollowsEndpoint(), 0))
}

// policies returns the names of the cluster's NetworkPolicies.
func policies(ctx context.Context, api *kube.API) (names []string, _ error) {
	list, err := api.NetworkingV1().NetworkPolicies("").List(ctx, metav1.ListOptions{})
	for _, p := range list.Items {
		names = append(names, p.Namespace+"/"+p.Name)
	}
	return names, err
}

// announce returns the step that names the policies which a new controller will enforce. They have had no effect so far.
func announce(api *kube.API) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		names, err := policies(ctx, api)
		if len(names) == 0 {
			return nil, kube.Pending(err)
		}
		return []engine.Change{{
			Summary: "begin to enforce the NetworkPolicies " + strings.Join(names, ", "), Kind: engine.Disruptive,
			Apply: func(context.Context, engine.Target) error { return nil }, // the next step does
		}}, nil
	})
}

// removeRules returns the step that clears a node of a deleted controller's rules, which would go on blocking by old addresses.
func removeRules(g *graph.Builder, h *spec.Host) engine.Step {
	gone := engine.Until("the policy controller to end", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		pods, err := g.API.PodsWhere(ctx, metav1.NamespaceSystem, "k8s-app="+app, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == h.NodeName })
		if len(pods) > 0 {
			return errors.New("its pod is still there")
		}
		return err
	})
	remove := engine.Change{Summary: "delete the policy controller's rules", Apply: func(ctx context.Context, host engine.Target) error {
		// Each is planned only now, since the controller writes until it ends.
		for _, step := range graph.Do(gone, rules.DeleteRules(), sets, steps.Purge{Paths: []string{ranDir}}) {
			changes, err := step.Plan(ctx, host)
			for i := 0; err == nil && i < len(changes); i++ {
				err = changes[i].Apply(ctx, host)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}
	return graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
		found, err := host.Stat(ctx, ranDir)
		return len(found) > 0, err
	}, graph.Always(remove))
}

// Rollouts waits until no pod of the controller is left from older settings.
func (Role) Rollouts(g *graph.Builder) []engine.Step {
	if imageOf(g.Cluster) == "" || g.Skips(graph.NetworkGate) {
		return nil
	}
	return graph.WithSkipHint(g.API.DaemonSetRolledOut(app, app, spec.RolloutTimeout(g.Cluster)))
}

// Supply names the controller's image.
func (Role) Supply(g *graph.Builder, _ *spec.Host, s *graph.Supplies) {
	if image := imageOf(g.Cluster); image != "" {
		s.Daemons = append(s.Daemons, image)
	}
}

// Workloads names the controller's DaemonSet. One that a bundle lacked was never there, so only Findings misses it.
func (Role) Workloads(_ context.Context, w *health.Workloads) error {
	w.System("DaemonSet", app, applied, w.Own && imageOf(w.Cluster) != "" && runs(w.State))
	return nil
}

// Findings names the policies that nothing enforces.
func (Role) Findings(ctx context.Context, r *survey.State, c *spec.Cluster) []health.Finding {
	if r.Live.APIErr != nil || runs(r) || !onlyFlannel(r.Live.Settings.NetworkPlugin, &r.Live.Settings.Network) {
		return nil
	}
	names, err := policies(ctx, r.Live.API)
	switch {
	case err != nil:
		return []health.Finding{health.Warning("", app, "the NetworkPolicies could not be listed: "+err.Error(), health.Remedy{})}
	case len(names) == 0:
		return nil
	}
	text := "nothing enforces the NetworkPolicies " + prose.Some(names, 20)
	if c != nil && imageOf(c) != "" {
		return []health.Finding{health.Problem("", app, text, health.Runs(health.ClusterCommand, "%s starts their controller"))}
	}
	return []health.Finding{health.Warning("", app, text, health.Remedy{Advice: "flannel does not; see enable_network_policy"})}
}
