package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preflight"
)

const (
	nodeTools     = "revival/tools"
	nodeBuild     = "revival/build"
	nodePublished = "revival/published"
	nodeRestart   = "revival/restart"
)

// installGraph returns the graph of `spray cluster`. On the nodes that the recovery leaves alone, it changes only etcd.
func (v *recovery) installGraph(c *spec.Cluster, r graph.Recovery) (*graph.Builder, error) {
	g, err := v.SteadyGraph(c, v.attempt.Dead)
	if err != nil {
		return nil, err
	}
	g.Recovery, g.Intents = r, map[string]graph.Intent{"": graph.Converge}
	for _, h := range v.Survey.Hosts() {
		g.Intents[h.Name] = vars.If(v.attempt.LeavesAlone(h), graph.Resume, graph.Converge)
	}
	g.Install(playbooks.Install...)
	return g, nil
}

// executePart runs the named nodes on the control planes and etcd hosts, with all that they need.
func (v *recovery) executePart(ctx context.Context, g *graph.Builder, names ...graph.Milestone) error {
	return v.ExecutePart(ctx, g.Build(), v.Options(), func(name graph.Milestone, has *survey.Host) bool { return slices.Contains(names, name) && has.IsCore() })
}

// prepare asks, and then fetches all that the control planes and members need. It stops nothing.
func (v *recovery) prepare(ctx context.Context, c *spec.Cluster, what ...string) error {
	for _, warning := range c.Warnings {
		v.Warn(warning)
	}
	if err := errors.Join(v.attempt.CheckInventory(c), v.attempt.CheckV2Keys(ctx, c)); err != nil {
		return err
	}
	// A host that has run the cluster is not held to the checks of a new one: that could only delay its return.
	blank := func(h *spec.Host) bool {
		has := v.Survey.Host(h.Name)
		return h.IsCore() && !has.Managed && !has.Foreign()
	}
	if err := preflight.CheckFixed(ctx, v.State, c, (*spec.Host).IsCore); err != nil {
		return err
	}
	if err := playbooks.Preflight(ctx, v.Run, c, blank); err != nil {
		return err
	}
	if err := v.Confirm(false, append(what, v.attempt.DescribeStop(c)...)...); err != nil {
		return err
	}
	g, err := v.installGraph(c, graph.Recovery{})
	if err != nil {
		return err
	}
	for _, h := range c.EtcdHosts() {
		g.Add(h, nodeTools, etcd.For(g).Keep(h), etcd.Download(h).Install(), etcd.ClearScratch(h.Machine)).Serves(graph.Resume).After(graph.EtcdDownloaded)
	}
	return v.executePart(ctx, g, nodeTools, graph.KubeletDownloaded, graph.ToolsReady, graph.ImagesReady, graph.ManagerImagesReady)
}

// buildData runs the step that makes the new data on the seed, and adds what it has built to the record.
func (v *recovery) buildData(ctx context.Context, seed *spec.Host, step engine.Step, built *etcd.Built) error {
	if err := v.Execute(ctx, []engine.Node{{Name: nodeBuild, Host: seed.Name, Steps: graph.Do(step)}}, v.Options()); err != nil {
		return err
	}
	if v.attempt.Record.Cluster, v.attempt.Record.Bumped = built.Cluster, built.Bumped; v.attempt.Record.RestoresOlderData() {
		v.attempt.Record.LastResort = append(v.attempt.Record.LastResort, built.Cluster)
	}
	return nil
}

// halt stops every host. Minutes may have passed since the gates, so it repeats them.
func (v *recovery) halt(ctx context.Context, c *spec.Cluster) error {
	if err := v.attempt.RequireNoQuorum(ctx, time.Millisecond); err != nil {
		return err
	}
	if err := v.attempt.RequireDead(ctx); err != nil {
		return err
	}
	return v.Execute(ctx, v.attempt.Stop(c), v.Options())
}

// lookAgain surveys the control planes and etcd hosts after a stage, in which none may have been lost.
func (v *recovery) lookAgain(ctx context.Context) error {
	v.Survey.Refresh(ctx, func(h *survey.Host) bool { return h.IsCore() && h.Reachable() })
	for _, h := range v.Survey.Hosts() {
		if h.IsCore() && !h.Reachable() && !slices.Contains(v.attempt.Dead, h.Name) {
			v.Recap.Fail(h.Name, "survey", h.Err)
			return run.ErrStopped
		}
	}
	if err := v.Identify(); err != nil {
		return err
	}
	if err := v.attempt.CompleteKeys(); err != nil {
		return err
	}
	v.Live = v.Survey.Look(ctx)
	v.ReadVersions(ctx, false)
	return nil
}

// start brings up the seed, joins the other members to it, and starts the control planes.
func (v *recovery) start(ctx context.Context) error {
	if err := v.lookAgain(ctx); err != nil {
		return err
	}
	c, err := v.attempt.Spec()
	if err != nil {
		return err
	}
	g, err := v.installGraph(c, graph.Recovery{Seed: v.attempt.Record.Seed})
	if err != nil {
		return err
	}
	return v.executePart(ctx, g, graph.EtcdUp, graph.APIServerUp, graph.ControllerManagerUp, graph.SchedulerUp)
}

// converge runs the graph of `spray cluster`, now that the API can tell what the cluster has.
func (v *recovery) converge(ctx context.Context) error {
	if err := engine.Await(ctx, "the API", time.Minute, func(ctx context.Context) error {
		if err := v.lookAgain(ctx); err != nil {
			return engine.Permanent(err)
		}
		return v.Live.APIErr
	}); err != nil {
		return err
	}
	v.Info("etcd and the API are back.")
	c, err := v.attempt.UsableSpec()
	if err != nil {
		return err
	}
	v.attempt.WarnOfFaults(c)
	if err := v.leaveDead(ctx, c); err != nil {
		return err
	}
	if err := v.leaveRetired(ctx, c); err != nil {
		return err
	}
	if len(v.attempt.Record.Resumed) > 0 {
		g, err := v.NewGraph(c)
		if err != nil {
			return err
		}
		return v.Execute(ctx, v.attempt.ReconnectInherited(g), v.Options())
	}
	if err := v.attempt.CheckInventory(c); err != nil {
		return err
	}
	if err := playbooks.Preflight(ctx, v.Run, c, func(h *spec.Host) bool { return !h.IsCore() }); err != nil {
		return err
	}
	g, err := v.installGraph(c, v.attempt.Reconnecting(c))
	if err != nil {
		return err
	}
	if err := v.Execute(ctx, g.Build(), v.Narrowed()); err != nil || v.Recap.Err() != nil {
		return cmp.Or(err, run.ErrStopped)
	}
	return v.Execute(ctx, v.attempt.ReconnectInherited(g), v.Options())
}

// leaveDead moves the cluster's own pods off the dead hosts, if there are any.
func (v *recovery) leaveDead(ctx context.Context, c *spec.Cluster) error {
	if len(v.attempt.Dead) == 0 {
		return nil
	}
	g, err := v.NewGraph(c)
	if err != nil {
		return err
	}
	return v.Execute(ctx, v.attempt.MoveOffDead(g), v.Options())
}
