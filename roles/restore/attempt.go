// Package restore has the checks, the record and the nodes of a restore or a recovery, which both replace etcd's data.
package restore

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
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preflight"
)

// Attempt is one run of a restore or a recovery.
type Attempt struct {
	*survey.State
	// SteadySpec builds the spec at the versions of State, without the named hosts.
	SteadySpec func(without []string) (*spec.Cluster, error)
	// Dead are the hosts that the operator has made sure are off.
	Dead   []string
	Backup *backup.Backup // nil in a recovery
	// Aside names the data that a recovery is to bring back, or is empty.
	Aside string
	// Encryption, if set, has the keys that the new data is encrypted with.
	Encryption []byte
	// Earlier is the unfinished attempt that the hosts know of, or nil.
	Earlier *survey.Recovery
	Record  survey.Recovery
}

// CheckHosts fails unless the hosts have a finished cluster, or none, and they and the backup have all keys between them.
func (a *Attempt) CheckHosts() error {
	if err := a.RequireCore(); err != nil {
		return err
	}
	if a.Survey.Founding != nil {
		return errors.New("an installation is unfinished on these hosts, and has no data yet; finish it with `spray cluster`, or clear it with `spray reset`")
	}
	return a.CompleteKeys()
}

// CompleteKeys adds the backup's keys to those of the hosts.
func (a *Attempt) CompleteKeys() error {
	if a.Backup != nil {
		if err := a.Survey.Supply(a.Backup); err != nil {
			return spec.Usage(fmt.Errorf("the backup is of another cluster: %w; choose the right one, or clear the hosts with `spray reset`", err))
		}
	}
	missing := strings.Join(a.Survey.MissingKeys(), ", ")
	switch {
	case missing == "":
		return nil
	case a.Backup == nil:
		return fmt.Errorf("no reachable host has the key of the %s; bring back a host that has it, or use `spray etcd restore FILE`", missing)
	}
	return fmt.Errorf("neither the file nor a reachable host has the key of the %s; use a file of `spray etcd backup`, or put the keys back on a control plane. "+
		"If they are lost, install a new cluster, and restore onto that with --skip-gate %s", missing, gateOrigin)
}

// Draft makes the record of a new attempt, from the survey.
func (a *Attempt) Draft(ctx context.Context) error {
	resumed := a.planesToResume()
	for _, h := range a.Survey.Reachable(func(h *survey.Host) bool { return h.NotTakenOver() && !h.IsCore() }) {
		if a.Dropped = append(a.Dropped, h.Name); len(resumed) == 0 {
			a.Warn(h.Name + " has not been taken over, and keeps its settings")
		}
	}
	if err := a.alignEtcdVersions(ctx); err != nil {
		return err
	}

	a.Record = survey.Recovery{ID: a.newID(), From: a.Aside, Dead: a.Dead, Resumed: resumed, Undo: a.Undoing != nil}
	for _, h := range a.Survey.Superseded() {
		a.Record.LastResort = append(a.Record.LastResort, h.EtcdCluster())
	}
	if a.Backup != nil {
		a.Record.Snapshot = a.Backup.Digest
	}
	if a.Live.Settings != nil {
		a.Record.Settings = survey.SettingsOf(a.Live.Settings)
	}
	for _, has := range a.Versions {
		a.Record.Kubernetes, a.Record.Etcd = release.Newer(a.Record.Kubernetes, has.APIServer), release.Newer(a.Record.Etcd, has.Etcd)
	}
	if e := a.Earlier; e != nil && !a.Survey.ReachedAPIServer(e) {
		a.Record.Earlier, a.Record.Settings = append(slices.Clone(e.Earlier), e.ID), e.Settings
		a.Record.LastResort = append(a.Record.LastResort, a.Survey.LastResort(e)...)
		a.Record.Kubernetes, a.Record.Etcd = release.Newer(a.Record.Kubernetes, e.Kubernetes), release.Newer(a.Record.Etcd, e.Etcd)
		if last := a.Survey.LastHop(); e.Undo && !a.Record.Undo && last != nil { // the data that was set aside is of the newer versions
			a.Record.Kubernetes = release.Newer(a.Record.Kubernetes, last.To)
		}
	}
	return nil
}

// newID returns the time, but no earlier one than the hosts know of: the order of attempts must not depend on who has the right clock.
func (a *Attempt) newID() string {
	now := time.Now().UTC()
	follow := func(id string) {
		if then, err := time.Parse(etcd.AsideTime, id); err == nil && now.Sub(then) < time.Millisecond {
			now = then.Add(time.Millisecond)
		}
	}
	for _, h := range a.Survey.Reachable(nil) {
		if h.Recovery != nil {
			follow(h.Recovery.ID)
		}
		if h.Etcd.Replacement != nil {
			follow(h.Etcd.Replacement.ID)
		}
	}
	return now.Format(etcd.AsideTime)
}

// alignEtcdVersions gives each member a version of the line that its data is at, where its program is unknown or may be ahead of that.
func (a *Attempt) alignEtcdVersions(ctx context.Context) error {
	members := a.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData })
	if a.Undoing != nil || len(a.SilentMembers()) == 0 && !slices.ContainsFunc(members, func(h *survey.Host) bool {
		return !a.Versions[h.Name].Etcd.SameLine(a.Versions[members[0].Name].Etcd)
	}) {
		return nil
	}
	for _, h := range members {
		agreed, err := etcd.AgreedVersion(ctx, a.State, h)
		if err != nil {
			return err
		}
		if has := a.Versions[h.Name]; !agreed.IsZero() {
			has.Etcd = agreed
			a.Versions[h.Name] = has
		}
	}
	return nil
}

// CanContinue reports whether an earlier attempt at the same thing has data that serves.
func (a *Attempt) CanContinue() bool {
	e := a.Earlier
	if e == nil || e.Placed.IsZero() || a.Record.Snapshot != e.Snapshot || a.Record.From != e.From {
		return false
	}
	return slices.ContainsFunc(a.Live.Etcd.Members, func(m *etcdclient.Member) bool {
		return m.Healthy() && !m.Learner && a.Survey.Host(m.Host).HasRecord(e)
	})
}

// FirstSpec chooses the versions of a new attempt, and returns its spec. Hosts keep their versions; blank ones get the
// inventory's, or else the newer of the data's and the kubelets'.
func (a *Attempt) FirstSpec(data release.Version) (*spec.Cluster, error) {
	for _, has := range a.Versions {
		data = release.Newer(data, has.Kubelet)
	}
	a.Record.Kubernetes = cmp.Or(a.Record.Kubernetes, a.Source.Pins().Kubernetes, data)
	if a.Record.Kubernetes.IsZero() {
		return nil, spec.Usage(errors.New("neither the hosts nor the data tell which Kubernetes the cluster ran; set kube_version"))
	}
	c, err := a.Spec()
	if err != nil {
		return nil, err
	}
	for _, h := range c.EtcdHosts() {
		if has := a.Survey.Host(h.Name); etcd.Of(h).Env["ETCD_WAL_DIR"] != "" || has != nil && has.Etcd.Settings["ETCD_WAL_DIR"] != "" {
			return nil, spec.Usage(fmt.Errorf("%s keeps etcd's log outside etcd_data_dir, where spray cannot set it aside", h.Name))
		}
		a.Record.Etcd = release.Newer(a.Record.Etcd, h.Release.Etcd)
	}
	return a.Spec()
}

// Spec returns a spec with all control planes and members at the record's versions, and without the dead
// hosts: should those come back, no API server and no node knows of them.
func (a *Attempt) Spec() (*spec.Cluster, error) {
	a.Live.Settings = a.Survey.Recall(a.Record.Settings)
	for _, h := range a.Survey.Reachable(nil) {
		has := a.Versions[h.Name]
		if h.ControlPlane {
			has.APIServer = a.Record.Kubernetes
		}
		if h.EtcdMember {
			has.Etcd = a.Record.Etcd
		}
		a.Versions[h.Name] = has
	}
	return a.UsableSpec()
}

// CheckInventory is preflight.CheckChanges, except for what a recovery replaces: the members, and the Nodes of earlier machines.
func (a *Attempt) CheckInventory(c *spec.Cluster) error {
	live := *a.Live
	defer func() { *a.Live = live }()
	a.Live.Etcd, a.Live.Nodes = &etcdclient.State{}, maps.Clone(live.Nodes)
	for _, h := range a.Survey.Reachable(nil) {
		if node := live.Nodes[h.NodeName]; node != nil && node.Status.NodeInfo.BootID != h.BootID {
			delete(a.Live.Nodes, h.NodeName)
		}
	}
	return preflight.CheckChanges(a.State, c)
}

// CheckV2Keys refuses to cut the users of the v2 API off from their keys unasked. No snapshot holds those.
func (a *Attempt) CheckV2Keys(ctx context.Context, c *spec.Cluster) error {
	client, err := a.Survey.EtcdClient()
	if err != nil || a.Skips(etcd.GateV2) {
		return err
	}
	for _, h := range spec.Surveyed(c.EtcdHosts()) {
		keys, err := etcd.Steps{Client: client}.V2Keys(ctx, a.Survey.Host(h.Name).Target, h.Machine)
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

// DescribeStop returns the lines that tell the operator what stops, and what is left out.
func (a *Attempt) DescribeStop(c *spec.Cluster) (what []string) {
	names := spec.Names(spec.CoreHosts(c))
	what = append(what, fmt.Sprintf("It stops etcd and the control plane on %s, and sets their data aside. Other pods keep running.", strings.Join(names, ", ")))
	if len(a.Record.Resumed) > 0 {
		why := vars.If(a.resumesForFaults(), "Because of errors in the inventory it changes", "spray has not taken over this cluster. It takes over")
		what = append(what, why+" only etcd, and starts the control planes again as they are.")
	}
	if len(a.Dead) > 0 {
		what = append(what, fmt.Sprintf("It leaves out %s, which must never start again with the old data, and moves the pods of CoreDNS and of the add-ons' Deployments from there.", strings.Join(a.Dead, ", ")))
	}
	return what
}
