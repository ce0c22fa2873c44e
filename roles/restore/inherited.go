package restore

import (
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/node"
)

// A recovery is no time for a takeover. Where a control plane has not been taken over, it takes over only etcd, whose members
// it must join anew. The control planes start again from the files that they had, and all else stays as it is.

// planesToResume returns the control planes that are to start from their own files: all that run, if any is inherited.
func (a *Attempt) planesToResume() (names []string) {
	if a.Earlier != nil {
		names = slices.Clone(a.Earlier.Resumed)
	}
	if a.Undoing != nil { // the others have files of the newer version
		names = append(names, spec.Names(a.Survey.Reachable(func(h *survey.Host) bool { return canResume(h) && controlplane.RunsInheritedPods(h) }))...)
	} else if planes := a.Survey.Reachable(canResume); len(names) > 0 || slices.ContainsFunc(planes, isInheritedPlane) {
		names = append(names, spec.Names(planes)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// canResume reports whether the host is a control plane that has its own files to start from.
func canResume(h *survey.Host) bool { return h.ControlPlane && h.Joined && h.APIServer != nil }

func isInheritedPlane(h *survey.Host) bool {
	return h.ControlPlane && (h.Inherited("kubelet") || controlplane.RunsInheritedPods(h))
}

// resumes reports whether the host's control plane starts again from its own files.
func (a *Attempt) resumes(host string) bool {
	return slices.Contains(a.Record.Resumed, host) && a.Survey.Host(host).Reachable() && a.Survey.Host(host).Joined
}

// LeavesAlone reports whether the host is a node of which the recovery changes nothing but etcd.
func (a *Attempt) LeavesAlone(h *survey.Host) bool {
	if !h.Reachable() || h.ControlPlane {
		return h.Reachable() && a.resumes(h.Name)
	}
	return h.Joined && (len(a.Record.Resumed) > 0 || h.Inherited("kubelet"))
}

// ReconnectInherited returns the nodes that wait for the kubelets which the install graph has left alone, and restart those that need it.
func (a *Attempt) ReconnectInherited(g *graph.Builder) (nodes []engine.Node) {
	var unfinished []string
	for _, h := range a.Survey.Reachable(nil) {
		if len(a.Record.Resumed) > 0 && h.IsNode() && !a.LeavesAlone(h) {
			unfinished = append(unfinished, h.Name)
		} else if a.LeavesAlone(h) {
			var all []engine.Step
			if a.kubeletMustRestart(h) {
				all = graph.Do(graph.Always(steps.Run("restart the kubelet", engine.Sh("systemctl restart kubelet"))))
			}
			rel, _ := release.For(a.Versions[h.Name].Kubelet) // where it is unknown, the Node's own status tells
			nodes = append(nodes, engine.Node{Name: nodeReconnect, Host: h.Name, Steps: append(all, node.AwaitHeartbeat(g, h.NodeName, rel.NodeLeases, a.Record.Placed))})
		}
	}
	if len(unfinished) > 0 {
		a.Warn(fmt.Sprintf("run `spray scale` to finish installing %s", prose.Some(unfinished, 12)))
	}
	return append(nodes, engine.Node{Name: string(graph.EtcdHealthy), Steps: graph.Do(etcd.For(g).Healthy())})
}

// A faulty variable stops a recovery only where a host cannot come back without it. A control plane that has its manifests
// can: it starts again from those, as one that has not been taken over does, and the nodes stay as they are.

// UsableSpec is SteadySpec without the dead hosts. It fails if the recovery would write something that depends on a faulty variable.
func (a *Attempt) UsableSpec() (*spec.Cluster, error) {
	c, err := a.SteadySpec(a.Dead)
	if err != nil {
		return nil, err
	}
	if c.Faults.Of(spec.ForAddons) != nil {
		addons.Of(c).List, addons.Of(c).Own = nil, 0
	}
	names := spec.Names(spec.Surveyed(c.Hosts))
	faults := c.Faults.Of(spec.ForHosts, names...)
	if faults == nil {
		return c, nil
	}
	if len(a.Record.Resumed) == 0 {
		a.Record.Resumed = append(a.Record.Resumed, spec.Names(a.Survey.Reachable(canResume))...)
	}
	if len(a.Record.Resumed) == 0 {
		return nil, faults
	}
	for _, h := range spec.CoreHosts(c) {
		needs := spec.ForHosts
		if a.LeavesAlone(a.Survey.Host(h.Name)) {
			needs = spec.ForEtcd
		} else if !h.IsNode() {
			needs = spec.ForEtcdHost
		}
		if err := c.Faults.Of(needs, h.Name); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// resumesForFaults reports whether the control planes start from their own files only because of the inventory's faults.
func (a *Attempt) resumesForFaults() bool {
	return len(a.Record.Resumed) > 0 && len(a.Survey.Reachable(isInheritedPlane)) == 0
}

// WarnOfFaults says what the recovery leaves out because of the inventory's faults.
func (a *Attempt) WarnOfFaults(c *spec.Cluster) {
	const advice = " stay as they are because of errors in the inventory; correct those that `spray check` lists, and run `spray cluster`"
	switch {
	case a.resumesForFaults():
		a.Warn("the nodes and the cluster's objects" + advice)
	case c.Faults.Of(spec.ForAddons) != nil:
		a.Warn("the add-ons" + advice)
	}
}
