package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

// The nodes of an attempt, in their order.
const (
	nodeRecord    = "revival/record"
	nodeStop      = "revival/stop"
	nodeSalvage   = "revival/salvage"
	nodeClear     = "revival/set-aside"
	nodePlace     = "revival/place"
	nodePlaced    = "revival/placed"
	nodeDead      = "revival/dead"
	nodeReconnect = "revival/reconnect"
	nodeDone      = "revival/done"
)

// Rebuild returns the steps that make the new data.
func (a *Attempt) Rebuild(c *spec.Cluster) etcd.Rebuild {
	return etcd.Rebuild{Steps: etcd.Steps{Cluster: c, CA: a.Survey.Keys.Etcd, Members: a.Live.Etcd, Hosts: a.Survey.EtcdHosts()}, ID: a.Record.ID}
}

// storeRecord returns the step that writes the attempt's record to a host.
func (a *Attempt) storeRecord() engine.Step { return etcd.StoreRecord(layout.RecoveryFile, a.Record) }

// storeReplacement returns the step that records on a host, for good, which etcd cluster is the cluster's from now on.
func (a *Attempt) storeReplacement() engine.Step {
	if a.Record.Cluster == "" {
		return steps.Group{}
	}
	return etcd.StoreRecord(layout.ReplacementFile, survey.Replacement{
		ID: a.Record.ID, Cluster: a.Record.Cluster, CA: survey.Fingerprint(a.Survey.Keys.Etcd.Cert), Dead: a.Record.Dead,
	})
}

// Stop returns the nodes that store the record everywhere, and only then stop every host.
func (a *Attempt) Stop(c *spec.Cluster) (nodes []engine.Node) {
	for _, h := range spec.CoreHosts(c) {
		nodes = append(nodes,
			engine.Node{Name: nodeRecord, Host: h.Name, Steps: graph.Do(a.storeRecord())},
			engine.Node{Name: nodeStop, Host: h.Name, Steps: controlplane.Stopping(h.Machine, a.resumes(h.Name)), Needs: []engine.Need{engine.AfterAll(nodeRecord)}})
	}
	return nodes
}

// clearSteps returns the steps that prepare a stopped host for the new data.
func (a *Attempt) clearSteps(h *spec.Host) (all []engine.Step) {
	if h.ControlPlane { // again, for a container that was just being started
		all = append(controlplane.Halt(h.Machine), controlplane.BackUpEncryptionKeys(h.Machine, a.Record.ID))
	}
	if h.EtcdMember {
		all = append(all, etcd.SetAside(h.Machine, a.Record.ID))
	}
	return all
}

// Replace returns the nodes that set all old data aside, and only then give the seed the new.
func (a *Attempt) Replace(c *spec.Cluster, rebuild etcd.Rebuild, seed *spec.Host) []engine.Node {
	a.Record.Seed, a.Record.Placed = seed.Name, time.Now()
	nodes := []engine.Node{{Name: nodePlace, Host: seed.Name, Steps: graph.Do(rebuild.Place(seed)), Needs: []engine.Need{engine.AfterAll(nodeClear)}}}
	for _, h := range spec.CoreHosts(c) {
		placed := append(controlplane.PlaceEncryption(h.Machine, a.Encryption), a.storeRecord(), a.storeReplacement(), etcd.ClearScratch(h.Machine))
		// The new data brings its own keys, which ends a rotation of those.
		if r := a.Survey.Rotation; r != nil && r.Kind == survey.RotateEncryption && a.Encryption != nil {
			placed = slices.Insert(placed, 0, engine.Step(steps.Purge{Paths: []string{layout.RotationFile}}))
		}
		nodes = append(nodes,
			engine.Node{Name: nodeClear, Host: h.Name, Steps: a.clearSteps(h)},
			engine.Node{Name: nodePlaced, Host: h.Name, Steps: placed, Needs: []engine.Need{engine.AfterAll(nodePlace)}})
	}
	return nodes
}

// CatchUp returns the nodes that stop and clear the hosts which lack the attempt's record, and give it to them.
func (a *Attempt) CatchUp(ctx context.Context, c *spec.Cluster) (nodes []engine.Node, _ error) {
	keys, err := controlplane.CurrentEncryption(ctx, a.State, func(h *survey.Host) bool { return h.HasRecord(&a.Record) })
	if err != nil {
		return nil, err
	}
	for _, h := range spec.CoreHosts(c) {
		if a.Survey.Host(h.Name).HasRecord(&a.Record) {
			continue
		}
		var steps []engine.Step
		if m := a.Live.Etcd.Member(h.Name, ""); m == nil || !m.Healthy() {
			steps = slices.Concat(controlplane.Stopping(h.Machine, a.resumes(h.Name)), a.clearSteps(h), controlplane.PlaceEncryption(h.Machine, keys))
		}
		nodes = append(nodes, engine.Node{Name: nodeClear, Host: h.Name, Steps: append(steps, a.storeRecord())})
	}
	return nodes, nil
}

// Reconnecting returns the settings that make each node wait for a fresh report from its kubelet.
func (a *Attempt) Reconnecting(c *spec.Cluster) graph.Recovery {
	r := graph.Recovery{Reconnect: true, Since: a.Record.Placed}
	for _, h := range spec.Surveyed(c.Nodes()) {
		if a.kubeletMustRestart(a.Survey.Host(h.Name)) {
			r.Restart = append(r.Restart, h.Name)
		}
	}
	return r
}

// kubeletMustRestart reports whether a host's kubelet must restart, and warns of a worker that the data does not know.
// A kubelet registers only when it starts; and without a bump, its caches may be ahead of the data.
func (a *Attempt) kubeletMustRestart(h *survey.Host) bool {
	unknown := a.Live.Nodes[h.NodeName] == nil
	if h.Joined && unknown && !h.ControlPlane {
		a.Warn(fmt.Sprintf("%s joined after this data was written, and may get another pod range; if its pods then lack their network, `spray reboot %[1]s` clears the old one", h.Name))
	}
	return h.Joined && (unknown || !a.Record.Bumped && !h.ControlPlane)
}

// Finish says what is left to the operator, and returns the nodes that delete the records.
func (a *Attempt) Finish() (nodes []engine.Node) {
	for _, h := range a.Survey.Hosts() {
		switch {
		case h.Reachable() && h.IsCore():
			nodes = append(nodes, engine.Node{Name: nodeDone, Host: h.Name, Steps: etcd.ForgetRecovery(h)})
		case !h.Reachable() && !slices.Contains(a.Dead, h.Name):
			a.Warn(fmt.Sprintf("%s was left out (%v); run `spray cluster` when it is back", h.Name, h.Err))
		}
	}
	a.WarnOfStrays()
	if len(a.Dead) > 0 {
		a.Warn(fmt.Sprintf("%s must not start again with the old data, which would be a second cluster. Wipe each before `spray cluster` adds it back, or take it out with `spray remove-node`. "+
			"If one does start, run `spray cluster` at once", strings.Join(a.Dead, ", ")))
	}
	if aside := a.replacedBy(&a.Record); a.Record.Undo && aside != "" {
		a.Info(fmt.Sprintf("Today's data is set aside. To get it back, upgrade to %s again, and then run `%s`.", a.Undoing.To, (&survey.Recovery{From: aside}).Command()))
	} else if a.Record.RestoresOlderData() && aside != "" {
		a.Info(fmt.Sprintf("The data from before is set aside, and `%s` brings it back.", (&survey.Recovery{From: aside, Dead: a.Dead}).Command()))
	}
	if !a.Record.Placed.IsZero() && !a.Record.Bumped {
		a.Warn(fmt.Sprintf("etcd %s cannot bump its revision, so a pod that watches the API may go on seeing objects as they were. The kubelets have been restarted; "+
			"restart kube-proxy, CoreDNS, the network plugin and every controller of your own", a.Record.Etcd.Bare()))
	}
	return nodes
}
