package playbooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// The nodes of a restore and of a recovery, in their order.
const (
	revivalTools   = "revival/tools"
	revivalRecord  = "revival/record"
	revivalStop    = "revival/stop"
	revivalSalvage = "revival/salvage"
	revivalBuild   = "revival/build"
	revivalClear   = "revival/set-aside"
	revivalPlace   = "revival/place"
	revivalPlaced  = "revival/placed"
	revivalDead    = "revival/dead"
	revivalNote    = "revival/note"
	revivalDone    = "revival/done"
)

// installGraph is that of `spray cluster`.
func (v *revival) installGraph(c *spec.Cluster) (*builder, error) {
	b, err := v.steadyBuilder(c, v.dead)
	if err == nil {
		err = b.install()
	}
	if err == nil {
		v.resumePlanes(b)
		b.keepAddons()
	}
	return b, err
}

// executePart runs the named nodes on the control planes and etcd hosts, with all that they need.
func (v *revival) executePart(ctx context.Context, b *builder, names ...string) error {
	const tag = "revival"
	o := v.options()
	o.Tags = []string{tag}
	for i, n := range b.nodes {
		if slices.Contains(names, n.Name) && (n.Host == "" || isCore(v.survey.Host(n.Host).Machine)) {
			b.nodes[i].Tags = append(slices.Clone(n.Tags), tag)
		}
	}
	return v.execute(ctx, b.nodes, o)
}

// prepare asks, and then fetches all that the control planes and members need. It stops nothing.
func (v *revival) prepare(ctx context.Context, c *spec.Cluster, what ...string) error {
	var names []string
	for _, h := range core(c) {
		names = append(names, h.Name)
	}
	what = append(what, fmt.Sprintf("It stops etcd and the control plane on %s, and sets their data aside. Other pods keep running.", strings.Join(names, ", ")))
	if len(v.record.Resumed) > 0 {
		what = append(what, v.whyResumed())
	}
	if len(v.dead) > 0 {
		what = append(what, fmt.Sprintf("It leaves out %s, which must never start again with the old data, and moves the pods of CoreDNS and of the add-ons' Deployments from there.", strings.Join(v.dead, ", ")))
	}
	for _, warning := range c.Warnings {
		v.UI.Warn(warning)
	}
	if err := errors.Join(v.checkInventory(c), v.checkV2Keys(ctx, c)); err != nil {
		return err
	}
	// A host that has run the cluster is not held to the checks of a new one: that could only delay its return.
	blank := func(h *spec.Host) bool {
		has := v.survey.Host(h.Name)
		return isCore(h.Machine) && !has.Managed && !has.Foreign()
	}
	if err := cmp.Or(v.checkFixed(ctx, c, func(h *spec.Host) bool { return isCore(h.Machine) }), v.preflight(ctx, c, blank)); err != nil {
		return err
	}
	if err := v.confirm(false, what...); err != nil {
		return err
	}
	b, err := v.installGraph(c)
	if err != nil {
		return err
	}
	for _, h := range c.EtcdHosts() {
		b.add(revivalTools, h.Name, "", do(b.etcd.Keep(h), etcd.Download(h).Install(), etcd.ClearScratch(h.Machine)), engine.After(etcdDownload))
	}
	return v.executePart(ctx, b, revivalTools, kubeletDownload, tools, images, managerImages)
}

// checkInventory is checkChanges, but for what a revival replaces: the members, and the Nodes of earlier machines.
func (v *revival) checkInventory(c *spec.Cluster) error {
	live := *v.live
	defer func() { *v.live = live }()
	v.live.Etcd, v.live.Nodes = &etcdclient.State{}, maps.Clone(live.Nodes)
	for _, h := range v.survey.Reachable(nil) {
		if node := live.Nodes[h.NodeName]; node != nil && node.Status.NodeInfo.BootID != h.BootID {
			delete(v.live.Nodes, h.NodeName)
		}
	}
	return v.checkChanges(c)
}

// buildData runs the step that makes the new data on the seed, and adds what it has built to the record.
func (v *revival) buildData(ctx context.Context, seed *spec.Host, step engine.Step, built *etcd.Built) error {
	if err := v.execute(ctx, []engine.Node{{Name: revivalBuild, Host: seed.Name, Steps: do(step)}}, v.options()); err != nil {
		return err
	}
	if v.record.Cluster, v.record.Bumped = built.Cluster, built.Bumped; v.record.GoesBack() {
		v.record.LastResort = append(v.record.LastResort, built.Cluster)
	}
	return nil
}

func (v *revival) recording() engine.Step { return storing(layout.RevivalFile, v.record) }

// noting returns the step that tells a host for good which etcd cluster is the cluster's from now on.
func (v *revival) noting() engine.Step {
	if v.record.Cluster == "" {
		return steps.Group{}
	}
	return storing(layout.ReplacementFile, survey.Replacement{
		ID: v.record.ID, Cluster: v.record.Cluster, Authority: survey.Fingerprint(v.survey.Keys.Etcd.Cert), Dead: v.record.Dead,
	})
}

func storing[T survey.Revival | survey.Replacement](file string, value T) engine.Step {
	record, err := json.Marshal(value)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if err != nil {
			return nil, err
		}
		return steps.File{Path: file, Content: append(record, '\n')}.Plan(ctx, host)
	})
}

// stopping ends a host's control plane and member in such a way that neither a reboot nor a rollback starts them.
// With save, the control plane's manifests are kept for controlplane.Resume.
func stopping(m spec.Machine, save bool) []engine.Step {
	all := do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{{Summary: "roll back what a dead run left", Kind: engine.Bookkeeping, Apply: steps.RollBackUnconfirmed}}, nil
	}))
	if save {
		all = append(all, controlplane.SaveManifests(m))
	}
	if m.ControlPlane {
		all = slices.Concat(all, do(kubelet.Stop()), controlplane.Halt(m))
	}
	if m.EtcdMember {
		all = append(all, etcd.Stop(m)...)
	}
	return all
}

// halt stores the record everywhere, and only then stops every host. Minutes may have passed since the gates, so it repeats them.
func (v *revival) halt(ctx context.Context, c *spec.Cluster) error {
	if err := cmp.Or(v.requireNoQuorum(ctx, time.Millisecond), v.requireDead(ctx)); err != nil {
		return err
	}
	return v.execute(ctx, v.haltGraph(c), v.options())
}

func (v *revival) haltGraph(c *spec.Cluster) (nodes []engine.Node) {
	for _, h := range core(c) {
		nodes = append(nodes,
			engine.Node{Name: revivalRecord, Host: h.Name, Steps: do(v.recording())},
			engine.Node{Name: revivalStop, Host: h.Name, Steps: stopping(h.Machine, v.resumes(h.Name)), Needs: []engine.Need{engine.AfterAll(revivalRecord)}})
	}
	return nodes
}

// clearing readies a stopped host for the new data.
func (v *revival) clearing(h *spec.Host) (all []engine.Step) {
	if h.ControlPlane { // again, for a container that was just being started
		all = append(controlplane.Halt(h.Machine), keepEncryption(h.Machine, v.record.ID))
	}
	if h.EtcdMember {
		all = append(all, etcd.SetAside(h.Machine, v.record.ID))
	}
	return all
}

// replace sets all old data aside, and only then gives the seed the new.
func (v *revival) replace(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild, seed *spec.Host) error {
	v.record.Seed, v.record.Placed = seed.Name, time.Now()
	return v.execute(ctx, v.replaceGraph(c, rebuild, seed), v.options())
}

func (v *revival) replaceGraph(c *spec.Cluster, rebuild etcd.Rebuild, seed *spec.Host) []engine.Node {
	nodes := []engine.Node{{Name: revivalPlace, Host: seed.Name, Steps: do(rebuild.Place(seed)), Needs: []engine.Need{engine.AfterAll(revivalClear)}}}
	for _, h := range core(c) {
		placed := append(placeEncryption(h.Machine, v.encryption), v.recording(), v.noting(), etcd.ClearScratch(h.Machine))
		nodes = append(nodes,
			engine.Node{Name: revivalClear, Host: h.Name, Steps: v.clearing(h)},
			engine.Node{Name: revivalPlaced, Host: h.Name, Steps: placed, Needs: []engine.Need{engine.AfterAll(revivalPlace)}})
	}
	return nodes
}

// lookAgain surveys the control planes and etcd hosts after a stage, in which none may have been lost.
func (v *revival) lookAgain(ctx context.Context) error {
	v.survey.Refresh(ctx, func(h *survey.Host) bool { return isCore(h.Machine) && h.Reachable() })
	for _, h := range v.survey.Hosts() {
		if isCore(h.Machine) && !h.Reachable() && !slices.Contains(v.dead, h.Name) {
			v.recap.Fail(h.Name, "survey", h.Err)
			return errStopped
		}
	}
	if err := cmp.Or(v.identify(), v.completeKeys()); err != nil {
		return err
	}
	v.live = v.survey.Look(ctx)
	v.readVersions(ctx, false)
	return nil
}

// start brings up the seed, joins the other members to it, and starts the control planes.
func (v *revival) start(ctx context.Context) error {
	if err := v.lookAgain(ctx); err != nil {
		return err
	}
	c, err := v.spec()
	if err != nil {
		return err
	}
	b, err := v.installGraph(c)
	if err != nil {
		return err
	}
	v.seedFirst(b)
	return v.executePart(ctx, b, etcdService, planeAPIServer, planeManager, planeScheduler)
}

func (v *revival) seedFirst(b *builder) {
	if seed := v.survey.Host(v.record.Seed); seed.Reachable() && seed.EtcdMember && seed.EtcdData {
		b.amend(etcdService, func(n *engine.Node) {
			if n.Host != seed.Name {
				n.Needs = append(slices.Clone(n.Needs), engine.AfterOn(etcdService, seed.Name))
			}
		})
	}
}

// converge is `spray cluster`, now that the API can tell what the cluster has.
func (v *revival) converge(ctx context.Context) error {
	const patience = time.Minute
	if err := engine.Await(ctx, "the API", patience, func(ctx context.Context) error {
		return cmp.Or(engine.Permanent(v.lookAgain(ctx)), v.live.APIErr)
	}); err != nil {
		return err
	}
	v.UI.Info("etcd and the API are back.")
	c, err := v.usableSpec()
	if err == nil {
		v.warnOfFaults(c)
		err = v.moveOffDead(ctx, c)
	}
	if err == nil && len(v.record.Resumed) > 0 {
		b, err := v.newBuilder(c)
		if err != nil {
			return err
		}
		return v.reconnectInherited(ctx, b)
	}
	if err == nil {
		err = v.checkInventory(c)
	}
	if err == nil {
		err = v.preflight(ctx, c, func(h *spec.Host) bool { return !isCore(h.Machine) })
	}
	if err != nil {
		return err
	}
	b, err := v.installGraph(c)
	if err != nil {
		return err
	}
	v.reconnect(b)
	if err := v.execute(ctx, b.nodes, v.narrowed()); err != nil || v.recap.Err() != nil {
		return cmp.Or(err, errStopped)
	}
	return v.reconnectInherited(ctx, b)
}

// reconnect makes the graph wait for each kubelet's own word: a Node's status is only what the data remembers.
func (v *revival) reconnect(b *builder) {
	owe := engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{steps.OweRestart("kubelet")}, nil
	})
	b.amend(kubeletService, func(n *engine.Node) {
		if v.kubeletMustRestart(v.survey.Host(n.Host)) {
			n.Steps = slices.Concat(do(owe), n.Steps)
		}
	})
	b.amend(nodeRegistered, func(n *engine.Node) {
		h := hostIn(b.c, n.Host)
		n.Steps = slices.Concat(do(v.kubeletReports(b, h.NodeName, h.Release.NodeLeases)), n.Steps)
	})
}

// kubeletMustRestart reports that, and warns of a worker that the data does not know. A kubelet registers
// only when it starts; and without a bump, its caches may be ahead of the data.
func (v *revival) kubeletMustRestart(h *survey.Host) bool {
	unknown := v.live.Nodes[h.NodeName] == nil
	if h.Joined && unknown && !h.ControlPlane {
		v.UI.Warn(fmt.Sprintf("%s joined after this data was written, and may get another pod range; if its pods then lack their network, `spray reboot %[1]s` clears the old one", h.Name))
	}
	return h.Joined && (unknown || !v.record.Bumped && !h.ControlPlane)
}

func (v *revival) kubeletReports(b *builder, node string, leases bool) engine.Step {
	return engine.Until("the kubelet to report", b.c.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		beat, err := b.api.Heartbeat(ctx, node, leases)
		if err == nil && !beat.After(v.record.Placed) {
			err = errors.New("it has not since etcd's data was replaced")
		}
		return err
	})
}

// finish deletes the records, and says what is left to the operator.
func (v *revival) finish(ctx context.Context) error {
	var nodes []engine.Node
	for _, h := range v.survey.Hosts() {
		switch {
		case h.Reachable() && isCore(h.Machine):
			nodes = append(nodes, engine.Node{Name: revivalDone, Host: h.Name, Steps: forgetRevival(h)})
		case !h.Reachable() && !slices.Contains(v.dead, h.Name):
			v.UI.Warn(fmt.Sprintf("%s was left out (%v); run `spray cluster` when it is back", h.Name, h.Err))
		}
	}
	for _, s := range v.strays() {
		v.UI.Warn(s.String())
	}
	if len(v.dead) > 0 {
		v.UI.Warn(fmt.Sprintf("%s must not start again with the old data, which would be a second cluster. Wipe each before `spray cluster` adds it back, or take it out with `spray remove-node`. "+
			"If one does start, run `spray cluster` at once", strings.Join(v.dead, ", ")))
	}
	if aside := v.replacedBy(&v.record); v.record.GoesBack() && aside != "" {
		v.UI.Info(fmt.Sprintf("The data from before is set aside, and `%s` brings it back.", (&survey.Revival{From: aside, Dead: v.dead}).Command()))
	}
	if !v.record.Placed.IsZero() && !v.record.Bumped {
		v.UI.Warn(fmt.Sprintf("etcd %s cannot bump its revision, so a pod that watches the API may go on seeing objects as they were. The kubelets have been restarted; "+
			"restart kube-proxy, CoreDNS, the network plugin and every controller of your own", v.record.Etcd.Bare()))
	}
	return v.execute(ctx, nodes, v.options())
}
