package recovery

import (
	"context"
	"errors"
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
func (v *recovery) planesToResume() (names []string) {
	if v.earlier != nil {
		names = slices.Clone(v.earlier.Resumed)
	}
	if v.Undoing != nil { // the others have files of the newer version
		names = append(names, spec.Names(v.Survey.Reachable(func(h *survey.Host) bool { return canResume(h) && controlplane.RunsInheritedPods(h) }))...)
	} else if planes := v.Survey.Reachable(canResume); len(names) > 0 || slices.ContainsFunc(planes, isInheritedPlane) {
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
func (v *recovery) resumes(host string) bool {
	return slices.Contains(v.record.Resumed, host) && v.Survey.Host(host).Reachable() && v.Survey.Host(host).Joined
}

// leavesAlone reports whether the host is a node of which the recovery changes nothing but etcd.
func (v *recovery) leavesAlone(h *survey.Host) bool {
	if !h.Reachable() || h.ControlPlane {
		return h.Reachable() && v.resumes(h.Name)
	}
	return h.Joined && (len(v.record.Resumed) > 0 || h.Inherited("kubelet"))
}

// reconnectInherited waits for the kubelets that the install graph has left alone, and restarts those that need it.
func (v *recovery) reconnectInherited(ctx context.Context, g *graph.Builder) error {
	var nodes []engine.Node
	var unfinished []string
	for _, h := range v.Survey.Reachable(nil) {
		if len(v.record.Resumed) > 0 && h.IsNode() && !v.leavesAlone(h) {
			unfinished = append(unfinished, h.Name)
		} else if v.leavesAlone(h) {
			var all []engine.Step
			if v.kubeletMustRestart(h) {
				all = graph.Do(graph.Always(steps.Run("restart the kubelet", engine.Sh("systemctl restart kubelet"))))
			}
			rel, _ := release.For(v.Versions[h.Name].Kubelet) // where it is unknown, the Node's own status tells
			nodes = append(nodes, engine.Node{Name: nodeReconnect, Host: h.Name, Steps: append(all, node.AwaitHeartbeat(g, h.NodeName, rel.NodeLeases, v.record.Placed))})
		}
	}
	if len(unfinished) > 0 {
		v.Warn(fmt.Sprintf("run `spray scale` to finish installing %s", prose.Some(unfinished, 12)))
	}
	return v.Execute(ctx, append(nodes, engine.Node{Name: string(graph.EtcdHealthy), Steps: graph.Do(etcd.For(g).Healthy())}), v.Options())
}

// alignEtcdVersions gives each member a version of the line that its data is at, where its program is unknown or may be ahead of that.
func (v *recovery) alignEtcdVersions(ctx context.Context) error {
	members := v.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData })
	if v.Undoing != nil || len(v.SilentMembers()) == 0 && !slices.ContainsFunc(members, func(h *survey.Host) bool {
		return !v.Versions[h.Name].Etcd.SameLine(v.Versions[members[0].Name].Etcd)
	}) {
		return nil
	}
	for _, h := range members {
		agreed, err := etcd.AgreedVersion(ctx, v.State, h)
		if err != nil {
			return err
		}
		if has := v.Versions[h.Name]; !agreed.IsZero() {
			has.Etcd = agreed
			v.Versions[h.Name] = has
		}
	}
	return nil
}

// checkV2Keys refuses to cut the users of the v2 API off from their keys unasked. No snapshot holds those.
func (v *recovery) checkV2Keys(ctx context.Context, c *spec.Cluster) error {
	client, err := v.Survey.EtcdClient()
	if err != nil || v.Skips(etcd.GateV2) {
		return err
	}
	for _, h := range spec.Surveyed(c.EtcdHosts()) {
		keys, err := etcd.Steps{Client: client}.V2Keys(ctx, v.Survey.Host(h.Name).Target, h.Machine)
		if err != nil && !errors.As(err, new(*engine.ExitError)) { // damaged data must not stand in the way
			return err
		}
		if len(keys) > 0 {
			return fmt.Errorf("etcd's v2 store on %s holds %s, and the new data will have only the keys of the v3 API. The v2 keys stay in the data "+
				"that is set aside, and what uses them must be set up again (to go on regardless: --skip-gate %s)", h.Name, prose.Some(keys, 3), etcd.GateV2)
		}
	}
	return nil
}

// A faulty variable stops a recovery only where a host cannot come back without it. A control plane that has its manifests
// can: it starts again from those, as one that has not been taken over does, and the nodes stay as they are.

// usableSpec is SteadySpec without the dead hosts. It fails if the recovery would write something that depends on a faulty variable.
func (v *recovery) usableSpec() (*spec.Cluster, error) {
	c, err := v.SteadySpec(v.dead)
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
	if len(v.record.Resumed) == 0 {
		v.record.Resumed = append(v.record.Resumed, spec.Names(v.Survey.Reachable(canResume))...)
	}
	if len(v.record.Resumed) == 0 {
		return nil, faults
	}
	for _, h := range spec.CoreHosts(c) {
		needs := spec.ForHosts
		if v.leavesAlone(v.Survey.Host(h.Name)) {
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
func (v *recovery) resumesForFaults() bool {
	return len(v.record.Resumed) > 0 && len(v.Survey.Reachable(isInheritedPlane)) == 0
}

// warnOfFaults says what the recovery leaves out because of the inventory's faults.
func (v *recovery) warnOfFaults(c *spec.Cluster) {
	const advice = " stay as they are because of errors in the inventory; correct those that `spray check` lists, and run `spray cluster`"
	switch {
	case v.resumesForFaults():
		v.Warn("the nodes and the cluster's objects" + advice)
	case c.Faults.Of(spec.ForAddons) != nil:
		v.Warn("the add-ons" + advice)
	}
}
