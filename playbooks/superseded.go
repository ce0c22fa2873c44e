package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

const (
	supersededStop  = "superseded/stop"
	supersededClear = "superseded/set-aside"
)

// leftOut returns the hosts that no API server and no node may be pointed at: those with superseded data, and the etcd
// hosts that neither answer nor are members, since they may come back with such data. While there is one, the control
// planes that were declared dead with it stay out too: their API servers still list it.
func (r *run) leftOut() (names []string) {
	absent := r.machines(func(m spec.Machine) bool { return isCore(m) && !r.survey.Host(m.Name).Reachable() })
	if len(absent) == 0 {
		return nil
	}
	// A member that no host accounts for may be that of one which does not answer.
	allKnown := len(r.live.Etcd.Members) > 0 && !slices.ContainsFunc(r.strays(), func(s stray) bool { return s.member != nil })
	for _, m := range absent {
		if r.survey.Host(m.Name).Superseded() || m.EtcdMember && r.memberOf(m) == nil && (allKnown || r.declaredDead(m)) {
			names = append(names, m.Name)
		}
	}
	for _, m := range absent {
		if len(names) > 0 && !m.EtcdMember && r.declaredDead(m) {
			names = append(names, m.Name)
		}
	}
	return names
}

// declaredDead reports whether the last restore or recovery went on without the machine.
func (r *run) declaredDead(m spec.Machine) bool {
	last := r.survey.Replacement()
	return last != nil && slices.Contains(last.Dead, m.Name)
}

// retireSuperseded stops the member and the control plane of each host that has come back with superseded data, and sets
// that data aside. The command then finds a member that has lost its data, and joins it. A dry run ends here.
func (r *run) retireSuperseded(ctx context.Context) error {
	hosts := slices.DeleteFunc(r.survey.Superseded(), func(h *survey.Host) bool { return !r.selects(h.Name) })
	if len(hosts) == 0 || len(r.Tags)+len(r.SkipTags) > 0 {
		return nil
	}
	if err := r.staleVersion(); err != nil {
		return UsageError{err}
	}
	c, err := r.steadySpec(nil)
	if err != nil {
		return err
	}
	keys, err := r.currentEncryption(ctx, func(h *survey.Host) bool { return h.APIServer != nil })
	if err != nil {
		return err
	}
	var names []string
	var nodes []engine.Node
	id := time.Now().UTC().Format(asideTime)
	for _, h := range hosts {
		h.Admit()
		names, nodes = append(names, h.Name), append(nodes, retirement(h, etcd.Endpoints(c), keys, id)...)
	}
	if err := errors.Join(r.identify(), r.checkEtcdDirectories()); err != nil {
		return err
	}
	what := fmt.Sprintf("The etcd data on %s is from before a restore or recovery. This stops etcd and the control plane there, sets the data aside as %s, "+
		"and joins each host again. What was written only to that data is not in the cluster.", strings.Join(names, ", "), layout.AsidePrefix+id)
	// Like a roll, it asks only where it can. The answer does not stand for what the run asks later.
	agreed := *r.agreed
	if err := r.confirm(!r.UI.Interactive(), what); err != nil {
		return err
	}
	*r.agreed = agreed
	if err := r.execute(ctx, nodes, r.options()); err != nil {
		return err
	}
	if r.DryRun {
		r.UI.Info("It would then join them, and bring all nodes in line with the inventory.")
		return errStopped
	}
	r.survey.Refresh(ctx, func(h *survey.Host) bool { return slices.Contains(names, h.Name) })
	return r.openAll(ctx, nil)
}

// retirement returns the nodes that end a superseded host's part in the other cluster. The data goes last, since it is
// what tells a later run that there is more to do. All hosts stop first, or those that are left could go on writing.
func retirement(h *survey.Host, etcdEndpoints []string, encryptionKeys []byte, id string) []engine.Node {
	m := h.Machine
	m.ControlPlane, m.EtcdMember = m.ControlPlane || h.APIServer != nil, true
	inherited := m.ControlPlane && (h.Inherited("kubelet") || controlplane.RunsInheritedPods(h))
	var clearing []engine.Step
	if m.ControlPlane {
		clearing = append(controlplane.Halt(m), keepEncryption(m, id)) // Halt again, for a container that was just being started
	}
	clearing = append(clearing, placeEncryption(m, encryptionKeys)...)
	if inherited { // a takeover reads its settings from the manifests
		clearing = append(clearing, controlplane.Resume(m, etcdEndpoints), startKubelet)
	}
	clearing = append(clearing, steps.Purge{Paths: []string{layout.RevivalFile, layout.HaltedDir}}, etcd.SetAside(m, id))
	return []engine.Node{
		{Name: supersededStop, Host: h.Name, Steps: stopping(m, inherited)},
		{Name: supersededClear, Host: h.Name, Steps: clearing, Needs: []engine.Need{engine.After(supersededStop), engine.AfterSettled(supersededStop)}},
	}
}

// requireOneEtcd keeps any graph from listing members of two etcd clusters. A restore or recovery replaces them all.
func (r *run) requireOneEtcd(c *spec.Cluster) error {
	if r.survey.Reviving {
		return nil
	}
	var names []string
	for _, h := range c.EtcdHosts() {
		names = append(names, h.Name)
	}
	return r.survey.OneEtcd(names)
}
