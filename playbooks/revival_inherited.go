package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preinstall"
)

// A revival is no time for a takeover. Where a control plane has not been taken over, it takes over only etcd, whose members
// it must join anew. The control planes start again from the files that they had, and all else stays as it is.

const revivalReconnect = "revival/reconnect"

// planesToResume returns the control planes that are to start from their own files: all that run, if any is inherited.
func (v *revival) planesToResume() (names []string) {
	if v.earlier != nil {
		names = slices.Clone(v.earlier.Resumed)
	}
	planes := v.survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane && h.Joined && h.APIServer != nil })
	if len(names) > 0 || slices.ContainsFunc(planes, func(h *survey.Host) bool { return h.Inherited("kubelet") || controlplane.RunsInheritedPods(h) }) {
		for _, h := range planes {
			names = append(names, h.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (v *revival) resumes(host string) bool {
	return slices.Contains(v.record.Resumed, host) && v.survey.Host(host).Reachable() && v.survey.Host(host).Joined
}

// spares reports whether the host is a node of which the revival changes nothing but etcd.
func (v *revival) spares(h *survey.Host) bool {
	if !h.Reachable() || h.ControlPlane {
		return h.Reachable() && v.resumes(h.Name)
	}
	return h.Joined && (len(v.record.Resumed) > 0 || h.Inherited("kubelet"))
}

var startKubelet = steps.Command{
	Summary: "start the kubelet",
	Unless:  engine.Sh("systemctl is-active --quiet kubelet && systemctl is-enabled --quiet kubelet"),
	Run:     engine.Sh("systemctl enable --quiet kubelet && systemctl start kubelet"),
}

// resumePlanes leaves the graph only etcd's steps on those nodes, and has it start their control planes as they were.
func (v *revival) resumePlanes(b *builder) {
	for i := range b.nodes {
		n := &b.nodes[i]
		if !v.spares(v.survey.Host(n.Host)) || strings.HasPrefix(n.Name, "etcd/") || n.Name == preinstall.Fetcher {
			continue
		}
		h := hostIn(b.c, n.Host)
		resume := controlplane.Resume(h.Machine, etcd.Endpoints(b.c))
		n.Steps, n.Roll = nil, nil
		switch {
		case !h.ControlPlane:
		case n.Name == images && h.Etcd.Image != "":
			n.Steps = do(b.pull(h, h.Etcd.Image))
		case n.Name == kubeletService && h.Paths.StackedEtcd: // etcd needs it, and the API server needs etcd
			n.Steps = do(startKubelet)
		case n.Name == kubeletService: // it finds the pods that it knows
			n.Steps = do(resume, startKubelet)
		case n.Name == planeAPIServer:
			n.Steps = do(resume, engine.Until("the API server", b.c.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
				runs, err := b.api.Version(ctx, h.Name)
				if err != nil {
					return err
				}
				rel, err := release.For(runs)
				if err != nil {
					return engine.Permanent(err)
				}
				return b.api.Ready(ctx, h.Name, rel)
			}))
		}
	}
}

// reconnectInherited waits for the kubelets that the install graph has left alone, and restarts those that need it.
func (v *revival) reconnectInherited(ctx context.Context, b *builder) error {
	var nodes []engine.Node
	var unfinished []string
	for _, h := range v.survey.Reachable(nil) {
		if len(v.record.Resumed) > 0 && h.IsNode() && !v.spares(h) {
			unfinished = append(unfinished, h.Name)
		} else if v.spares(h) {
			var all []engine.Step
			if v.kubeletMustRestart(h) {
				all = do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
					return []engine.Change{steps.Run("restart the kubelet", engine.Sh("systemctl restart kubelet"))}, nil
				}))
			}
			rel, _ := release.For(v.versions[h.Name].Kubelet) // where it is unknown, the Node's own status tells
			nodes = append(nodes, engine.Node{Name: revivalReconnect, Host: h.Name, Steps: append(all, v.kubeletReports(b, h.NodeName, rel.NodeLeases))})
		}
	}
	if len(unfinished) > 0 {
		v.UI.Warn(fmt.Sprintf("run `spray scale` to finish installing %s", prose.Some(unfinished, 12)))
	}
	return v.execute(ctx, append(nodes, engine.Node{Name: etcdHealth, Steps: do(b.etcd.Healthy())}), v.options())
}

// settleEtcdVersions gives each member a version of the line that its data is at, where its program is unknown or may be ahead of that.
func (v *revival) settleEtcdVersions(ctx context.Context) error {
	members := v.survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData })
	if len(v.silentMembers()) == 0 && !slices.ContainsFunc(members, func(h *survey.Host) bool {
		return !v.versions[h.Name].Etcd.SameLine(v.versions[members[0].Name].Etcd)
	}) {
		return nil
	}
	for _, h := range members {
		agreed, err := v.agreedEtcd(ctx, h)
		if err != nil {
			return err
		}
		if has := v.versions[h.Name]; !agreed.IsZero() {
			has.Etcd = agreed
			v.versions[h.Name] = has
		}
	}
	return nil
}

// checkV2Keys refuses to cut the users of the v2 API off from their keys unasked. No snapshot holds those.
func (v *revival) checkV2Keys(ctx context.Context, c *spec.Cluster) error {
	client, err := v.survey.EtcdClient()
	if err != nil || v.skips(gateV2) {
		return err
	}
	for _, h := range surveyed(c.EtcdHosts()) {
		keys, err := etcd.Role{Client: client}.V2Keys(ctx, v.survey.Host(h.Name).Target, h.Machine)
		if err != nil && !errors.As(err, new(*engine.ExitError)) { // damaged data must not stand in the way
			return err
		}
		if len(keys) > 0 {
			return fmt.Errorf("etcd's v2 store on %s holds %s, and the new data will have only the keys of the v3 API. The v2 keys stay in the data "+
				"that is set aside, and what uses them must be set up again (to go on regardless: --skip-gate %s)", h.Name, prose.Some(keys, 3), gateV2)
		}
	}
	return nil
}
