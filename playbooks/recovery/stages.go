package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preflight"
)

// The nodes of a restore and of a recovery, in their order.
const (
	nodeTools     = "revival/tools"
	nodeRecord    = "revival/record"
	nodeStop      = "revival/stop"
	nodeSalvage   = "revival/salvage"
	nodeBuild     = "revival/build"
	nodeClear     = "revival/set-aside"
	nodePlace     = "revival/place"
	nodePlaced    = "revival/placed"
	nodeDead      = "revival/dead"
	nodePublished = "revival/published"
	nodeRestart   = "revival/restart"
	nodeReconnect = "revival/reconnect"
	nodeDone      = "revival/done"
)

// installGraph returns the graph of `spray cluster`. On the nodes that the recovery leaves alone, it changes only etcd.
func (v *recovery) installGraph(c *spec.Cluster, r graph.Recovery) (*graph.Builder, error) {
	g, err := v.SteadyGraph(c, v.dead)
	if err != nil {
		return nil, err
	}
	g.Recovery, g.Intents = r, map[string]graph.Intent{"": graph.Converge}
	for _, h := range v.Survey.Hosts() {
		g.Intents[h.Name] = vars.If(v.leavesAlone(h), graph.Resume, graph.Converge)
	}
	g.Install(playbooks.Install...)
	return g, nil
}

// executePart runs the named nodes on the control planes and etcd hosts, with all that they need.
func (v *recovery) executePart(ctx context.Context, g *graph.Builder, names ...graph.Milestone) error {
	return v.ExecutePart(ctx, g.Build(), v.Options(), func(name graph.Milestone, has *survey.Host) bool { return slices.Contains(names, name) && has.IsCore() })
}

// reconnecting returns the settings that make each node wait for a fresh report from its kubelet.
func (v *recovery) reconnecting(c *spec.Cluster) graph.Recovery {
	r := graph.Recovery{Reconnect: true, Since: v.record.Placed}
	for _, h := range spec.Surveyed(c.Nodes()) {
		if v.kubeletMustRestart(v.Survey.Host(h.Name)) {
			r.Restart = append(r.Restart, h.Name)
		}
	}
	return r
}

// prepare asks, and then fetches all that the control planes and members need. It stops nothing.
func (v *recovery) prepare(ctx context.Context, c *spec.Cluster, what ...string) error {
	names := spec.Names(spec.CoreHosts(c))
	what = append(what, fmt.Sprintf("It stops etcd and the control plane on %s, and sets their data aside. Other pods keep running.", strings.Join(names, ", ")))
	if len(v.record.Resumed) > 0 {
		why := vars.If(v.resumesForFaults(), "Because of errors in the inventory it changes", "spray has not taken over this cluster. It takes over")
		what = append(what, why+" only etcd, and starts the control planes again as they are.")
	}
	if len(v.dead) > 0 {
		what = append(what, fmt.Sprintf("It leaves out %s, which must never start again with the old data, and moves the pods of CoreDNS and of the add-ons' Deployments from there.", strings.Join(v.dead, ", ")))
	}
	for _, warning := range c.Warnings {
		v.Warn(warning)
	}
	if err := errors.Join(v.checkInventory(c), v.checkV2Keys(ctx, c)); err != nil {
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
	if err := v.Confirm(false, what...); err != nil {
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

// checkInventory is preflight.CheckChanges, except for what a recovery replaces: the members, and the Nodes of earlier machines.
func (v *recovery) checkInventory(c *spec.Cluster) error {
	live := *v.Live
	defer func() { *v.Live = live }()
	v.Live.Etcd, v.Live.Nodes = &etcdclient.State{}, maps.Clone(live.Nodes)
	for _, h := range v.Survey.Reachable(nil) {
		if node := live.Nodes[h.NodeName]; node != nil && node.Status.NodeInfo.BootID != h.BootID {
			delete(v.Live.Nodes, h.NodeName)
		}
	}
	return preflight.CheckChanges(v.State, c)
}

// buildData runs the step that makes the new data on the seed, and adds what it has built to the record.
func (v *recovery) buildData(ctx context.Context, seed *spec.Host, step engine.Step, built *etcd.Built) error {
	if err := v.Execute(ctx, []engine.Node{{Name: nodeBuild, Host: seed.Name, Steps: graph.Do(step)}}, v.Options()); err != nil {
		return err
	}
	if v.record.Cluster, v.record.Bumped = built.Cluster, built.Bumped; v.record.RestoresOlderData() {
		v.record.LastResort = append(v.record.LastResort, built.Cluster)
	}
	return nil
}

// storeRecord returns the step that writes the attempt's record to a host.
func (v *recovery) storeRecord() engine.Step { return etcd.StoreRecord(layout.RecoveryFile, v.record) }

// storeReplacement returns the step that records on a host, for good, which etcd cluster is the cluster's from now on.
func (v *recovery) storeReplacement() engine.Step {
	if v.record.Cluster == "" {
		return steps.Group{}
	}
	return etcd.StoreRecord(layout.ReplacementFile, survey.Replacement{
		ID: v.record.ID, Cluster: v.record.Cluster, CA: survey.Fingerprint(v.Survey.Keys.Etcd.Cert), Dead: v.record.Dead,
	})
}

// halt stores the record everywhere, and only then stops every host. Minutes may have passed since the gates, so it repeats them.
func (v *recovery) halt(ctx context.Context, c *spec.Cluster) error {
	if err := v.requireNoQuorum(ctx, time.Millisecond); err != nil {
		return err
	}
	if err := v.requireDead(ctx); err != nil {
		return err
	}
	var nodes []engine.Node
	for _, h := range spec.CoreHosts(c) {
		nodes = append(nodes,
			engine.Node{Name: nodeRecord, Host: h.Name, Steps: graph.Do(v.storeRecord())},
			engine.Node{Name: nodeStop, Host: h.Name, Steps: controlplane.Stopping(h.Machine, v.resumes(h.Name)), Needs: []engine.Need{engine.AfterAll(nodeRecord)}})
	}
	return v.Execute(ctx, nodes, v.Options())
}

// clearSteps returns the steps that prepare a stopped host for the new data.
func (v *recovery) clearSteps(h *spec.Host) (all []engine.Step) {
	if h.ControlPlane { // again, for a container that was just being started
		all = append(controlplane.Halt(h.Machine), controlplane.BackUpEncryptionKeys(h.Machine, v.record.ID))
	}
	if h.EtcdMember {
		all = append(all, etcd.SetAside(h.Machine, v.record.ID))
	}
	return all
}

// replace sets all old data aside, and only then gives the seed the new.
func (v *recovery) replace(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild, seed *spec.Host) error {
	v.record.Seed, v.record.Placed = seed.Name, time.Now()
	nodes := []engine.Node{{Name: nodePlace, Host: seed.Name, Steps: graph.Do(rebuild.Place(seed)), Needs: []engine.Need{engine.AfterAll(nodeClear)}}}
	for _, h := range spec.CoreHosts(c) {
		placed := append(controlplane.PlaceEncryption(h.Machine, v.encryption), v.storeRecord(), v.storeReplacement(), etcd.ClearScratch(h.Machine))
		// The new data brings its own keys, which ends a rotation of those.
		if r := v.Survey.Rotation; r != nil && r.Kind == survey.RotateEncryption && v.encryption != nil {
			placed = slices.Insert(placed, 0, engine.Step(steps.Purge{Paths: []string{layout.RotationFile}}))
		}
		nodes = append(nodes,
			engine.Node{Name: nodeClear, Host: h.Name, Steps: v.clearSteps(h)},
			engine.Node{Name: nodePlaced, Host: h.Name, Steps: placed, Needs: []engine.Need{engine.AfterAll(nodePlace)}})
	}
	return v.Execute(ctx, nodes, v.Options())
}

// lookAgain surveys the control planes and etcd hosts after a stage, in which none may have been lost.
func (v *recovery) lookAgain(ctx context.Context) error {
	v.Survey.Refresh(ctx, func(h *survey.Host) bool { return h.IsCore() && h.Reachable() })
	for _, h := range v.Survey.Hosts() {
		if h.IsCore() && !h.Reachable() && !slices.Contains(v.dead, h.Name) {
			v.Recap.Fail(h.Name, "survey", h.Err)
			return run.ErrStopped
		}
	}
	if err := v.Identify(); err != nil {
		return err
	}
	if err := v.completeKeys(); err != nil {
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
	c, err := v.spec()
	if err != nil {
		return err
	}
	g, err := v.installGraph(c, graph.Recovery{Seed: v.record.Seed})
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
	c, err := v.usableSpec()
	if err != nil {
		return err
	}
	v.warnOfFaults(c)
	if err := v.moveOffDead(ctx, c); err != nil {
		return err
	}
	if err := v.leaveRetired(ctx, c); err != nil {
		return err
	}
	if len(v.record.Resumed) > 0 {
		g, err := v.NewGraph(c)
		if err != nil {
			return err
		}
		return v.reconnectInherited(ctx, g)
	}
	if err := v.checkInventory(c); err != nil {
		return err
	}
	if err := playbooks.Preflight(ctx, v.Run, c, func(h *spec.Host) bool { return !h.IsCore() }); err != nil {
		return err
	}
	g, err := v.installGraph(c, v.reconnecting(c))
	if err != nil {
		return err
	}
	if err := v.Execute(ctx, g.Build(), v.Narrowed()); err != nil || v.Recap.Err() != nil {
		return cmp.Or(err, run.ErrStopped)
	}
	return v.reconnectInherited(ctx, g)
}

// kubeletMustRestart reports whether a host's kubelet must restart, and warns of a worker that the data does not know.
// A kubelet registers only when it starts; and without a bump, its caches may be ahead of the data.
func (v *recovery) kubeletMustRestart(h *survey.Host) bool {
	unknown := v.Live.Nodes[h.NodeName] == nil
	if h.Joined && unknown && !h.ControlPlane {
		v.Warn(fmt.Sprintf("%s joined after this data was written, and may get another pod range; if its pods then lack their network, `spray reboot %[1]s` clears the old one", h.Name))
	}
	return h.Joined && (unknown || !v.record.Bumped && !h.ControlPlane)
}

// finish deletes the records, and says what is left to the operator.
func (v *recovery) finish(ctx context.Context) error {
	var nodes []engine.Node
	for _, h := range v.Survey.Hosts() {
		switch {
		case h.Reachable() && h.IsCore():
			nodes = append(nodes, engine.Node{Name: nodeDone, Host: h.Name, Steps: etcd.ForgetRecovery(h)})
		case !h.Reachable() && !slices.Contains(v.dead, h.Name):
			v.Warn(fmt.Sprintf("%s was left out (%v); run `spray cluster` when it is back", h.Name, h.Err))
		}
	}
	v.WarnOfStrays()
	if len(v.dead) > 0 {
		v.Warn(fmt.Sprintf("%s must not start again with the old data, which would be a second cluster. Wipe each before `spray cluster` adds it back, or take it out with `spray remove-node`. "+
			"If one does start, run `spray cluster` at once", strings.Join(v.dead, ", ")))
	}
	if aside := v.replacedBy(&v.record); v.record.Undo && aside != "" {
		v.Info(fmt.Sprintf("Today's data is set aside. To get it back, upgrade to %s again, and then run `%s`.", v.Undoing.To, (&survey.Recovery{From: aside}).Command()))
	} else if v.record.RestoresOlderData() && aside != "" {
		v.Info(fmt.Sprintf("The data from before is set aside, and `%s` brings it back.", (&survey.Recovery{From: aside, Dead: v.dead}).Command()))
	}
	if !v.record.Placed.IsZero() && !v.record.Bumped {
		v.Warn(fmt.Sprintf("etcd %s cannot bump its revision, so a pod that watches the API may go on seeing objects as they were. The kubelets have been restarted; "+
			"restart kube-proxy, CoreDNS, the network plugin and every controller of your own", v.record.Etcd.Bare()))
	}
	return v.Execute(ctx, nodes, v.Options())
}

// encryptionOf returns the keys that all control planes must have to read a survivor, or nil if they have them.
func (v *recovery) encryptionOf(ctx context.Context, s *etcd.Survivor) ([]byte, error) {
	switch {
	case v.aside != "":
		return v.encryptionAt(ctx, strings.TrimPrefix(v.aside, layout.AsidePrefix), s.Host.Name)
	case v.isLastResort(s):
		return nil, nil
	case len(v.record.Earlier) > 0: // one of them may have been a restore
		return v.encryptionAt(ctx, v.record.Earlier[0], s.Host.Name)
	case len(v.Survey.Superseded()) > 0:
		return controlplane.CurrentEncryption(ctx, v.State, func(*survey.Host) bool { return true })
	}
	return nil, nil
}

// encryptionAt returns the keys that were in use when the attempt of that ID began, or nil if they still are.
// They are the first that were set aside from then on, and of those the preferred host's.
func (v *recovery) encryptionAt(ctx context.Context, id, preferred string) (keys []byte, _ error) {
	first := ""
	for _, h := range v.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
		listed, err := h.Target.Query(ctx, engine.Sh(`for f in %s*; do [ ! -f "$f" ] || echo "${f##*-}"; done`, controlplane.EncryptionCopyPrefix(h.Paths)))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		for _, when := range strings.Fields(listed) {
			if when < id || first != "" && (when > first || when == first && h.Name != preferred) {
				continue
			}
			files, err := h.Target.Read(ctx, controlplane.EncryptionCopyPrefix(h.Paths)+when)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", h.Name, err)
			}
			first, keys = when, files[controlplane.EncryptionCopyPrefix(h.Paths)+when].Content
		}
	}
	return keys, nil
}
