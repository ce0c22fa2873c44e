// Package recovery has `etcd restore` and `etcd recover`, which both replace etcd's data.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

// recovery is one attempt at a restore or a recovery. Both have the same stages: prepare, halt, replace the data, start, converge.
//
// Until the new data serves, a run that follows a killed one begins anew, which is safe because data is
// only ever set aside. From then on the cluster may have taken writes, so it only starts and converges.
type recovery struct {
	*run.Run
	dead []string
	from *backup.Backup // nil in a recovery
	// aside names the data that a recovery is to bring back, or is empty.
	aside string
	// encryption, if set, has the keys that the new data is encrypted with.
	encryption []byte
	// earlier is the unfinished attempt that the hosts know of, or nil.
	earlier *survey.Recovery
	record  survey.Recovery
}

// runRecovery runs a command that replaces the data.
func runRecovery(ctx context.Context, s *run.Session, command string, request recovery, replace func(context.Context, *recovery) error) (*engine.Recap, error) {
	if s.Limit != nil {
		for _, m := range s.Machines(spec.Machine.IsCore) {
			s.Limit = append(s.Limit, m.Name)
		}
	}
	// A link that breaks while the records are deleted must not make for a second restore.
	converged := false
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		v := new(request)
		v.Run = r
		if err := r.RefuseTags(command); err != nil {
			return err
		}
		v.Survey.Recovering = true
		if err := v.Open(ctx, v.Machines(v.Selected)); err != nil {
			return err
		}
		if err := v.begin(ctx); err != nil {
			return err
		}
		if e := v.earlier; e != nil && e.Undo && !v.Survey.ReachedAPIServer(e) {
			v.Warn(fmt.Sprintf("an undo is unfinished, and this goes on with the newer programs; `%s` would finish it instead", e.Command()))
		}
		if !converged {
			if err := v.bringBack(ctx, replace); err != nil || v.DryRun {
				return err
			}
		}
		converged = true
		return v.finish(ctx)
	})
}

// bringBack calls replace unless the new data serves already, and then brings up the cluster.
func (v *recovery) bringBack(ctx context.Context, replace func(context.Context, *recovery) error) error {
	if v.canContinue() {
		replace = continueEarlier
	} else if err := v.requireNoQuorum(ctx, 15*time.Second); err != nil {
		return err
	}
	if err := v.requireDead(ctx); err != nil {
		return err
	}
	if err := replace(ctx, v); err != nil {
		return err
	}
	if v.DryRun {
		v.Info(vars.If(len(v.record.Resumed) > 0,
			"It would then start etcd, and the control planes as they were.",
			"It would then start etcd and the control planes, and bring all nodes in line with the inventory, as `spray cluster` does."))
		return nil
	}
	if err := v.start(ctx); err != nil {
		return err
	}
	return v.converge(ctx)
}

// begin drafts the record of a new attempt, from the survey.
func (v *recovery) begin(ctx context.Context) error {
	if err := v.RequireCore(); err != nil {
		return err
	}
	if v.Survey.Founding != nil {
		return errors.New("an installation is unfinished on these hosts, and has no data yet; finish it with `spray cluster`, or clear it with `spray reset`")
	}
	if err := v.completeKeys(); err != nil {
		return err
	}
	if v.earlier = v.Survey.Recovery(); v.earlier != nil && v.Survey.ReachedAPIServer(v.earlier) {
		v.WaitForStartingServices(ctx, false) // its data may have taken writes, and must not be replaced because a host is just booting
	}
	resumed := v.planesToResume()
	for _, h := range v.Survey.Reachable(func(h *survey.Host) bool { return h.NotTakenOver() && !h.IsCore() }) {
		if v.Dropped = append(v.Dropped, h.Name); len(resumed) == 0 {
			v.Warn(h.Name + " has not been taken over, and keeps its settings")
		}
	}
	if err := v.alignEtcdVersions(ctx); err != nil {
		return err
	}

	v.record = survey.Recovery{ID: v.newID(), From: v.aside, Dead: v.dead, Resumed: resumed, Undo: v.Undoing != nil}
	for _, h := range v.Survey.Superseded() {
		v.record.LastResort = append(v.record.LastResort, h.EtcdCluster())
	}
	if v.from != nil {
		v.record.Snapshot = v.from.Digest
	}
	if v.Live.Settings != nil {
		v.record.Settings = survey.SettingsOf(v.Live.Settings)
	}
	for _, has := range v.Versions {
		v.record.Kubernetes, v.record.Etcd = release.Newer(v.record.Kubernetes, has.APIServer), release.Newer(v.record.Etcd, has.Etcd)
	}
	if e := v.earlier; e != nil && !v.Survey.ReachedAPIServer(e) {
		v.record.Earlier, v.record.Settings = append(slices.Clone(e.Earlier), e.ID), e.Settings
		v.record.LastResort = append(v.record.LastResort, v.Survey.LastResort(e)...)
		v.record.Kubernetes, v.record.Etcd = release.Newer(v.record.Kubernetes, e.Kubernetes), release.Newer(v.record.Etcd, e.Etcd)
		if last := v.Survey.LastHop(); e.Undo && !v.record.Undo && last != nil { // the data that was set aside is of the newer versions
			v.record.Kubernetes = release.Newer(v.record.Kubernetes, last.To)
		}
	}
	return nil
}

// newID returns the time, but no earlier one than the hosts know of: the order of attempts must not depend on who has the right clock.
func (v *recovery) newID() string {
	now := time.Now().UTC()
	follow := func(id string) {
		if then, err := time.Parse(etcd.AsideTime, id); err == nil && now.Sub(then) < time.Millisecond {
			now = then.Add(time.Millisecond)
		}
	}
	for _, h := range v.Survey.Reachable(nil) {
		if h.Recovery != nil {
			follow(h.Recovery.ID)
		}
		if h.Etcd.Replacement != nil {
			follow(h.Etcd.Replacement.ID)
		}
	}
	return now.Format(etcd.AsideTime)
}

// completeKeys adds the backup's keys to those of the hosts.
func (v *recovery) completeKeys() error {
	if v.from != nil {
		if err := v.Survey.Supply(v.from); err != nil {
			return spec.Usage(fmt.Errorf("the backup is of another cluster: %w; choose the right one, or clear the hosts with `spray reset`", err))
		}
	}
	missing := strings.Join(v.Survey.MissingKeys(), ", ")
	switch {
	case missing == "":
		return nil
	case v.from == nil:
		return fmt.Errorf("no reachable host has the key of the %s; bring back a host that has it, or use `spray etcd restore FILE`", missing)
	}
	return fmt.Errorf("neither the file nor a reachable host has the key of the %s; use a file of `spray etcd backup`, or put the keys back on a control plane. "+
		"If they are lost, install a new cluster, and restore onto that with --skip-gate %s", missing, gateOrigin)
}

// canContinue reports whether an earlier attempt at the same thing has data that serves.
func (v *recovery) canContinue() bool {
	e := v.earlier
	if e == nil || e.Placed.IsZero() || v.record.Snapshot != e.Snapshot || v.record.From != e.From {
		return false
	}
	return slices.ContainsFunc(v.Live.Etcd.Members, func(m *etcdclient.Member) bool {
		return m.Healthy() && !m.Learner && v.Survey.Host(m.Host).HasRecord(e)
	})
}

// continueEarlier brings in the hosts that the earlier attempt has missed, since they were dead or have been wiped.
func continueEarlier(ctx context.Context, v *recovery) error {
	resumed := v.record.Resumed
	v.record = *v.earlier
	v.record.Dead, v.record.Resumed = v.dead, resumed
	c, err := v.spec()
	if err != nil {
		return err
	}
	if err := v.Confirm(false, fmt.Sprintf("etcd has run on its new data since %s, and keeps it. This finishes that run.", v.record.Placed.UTC().Format("2006-01-02 15:04:05 UTC"))); err != nil {
		return err
	}
	keys, err := controlplane.CurrentEncryption(ctx, v.State, func(h *survey.Host) bool { return h.HasRecord(&v.record) })
	if err != nil {
		return err
	}
	var nodes []engine.Node
	for _, h := range spec.CoreHosts(c) {
		if v.Survey.Host(h.Name).HasRecord(&v.record) {
			continue
		}
		var steps []engine.Step
		if m := v.Live.Etcd.Member(h.Name, ""); m == nil || !m.Healthy() {
			steps = slices.Concat(controlplane.Stopping(h.Machine, v.resumes(h.Name)), v.clearSteps(h), controlplane.PlaceEncryption(h.Machine, keys))
		}
		nodes = append(nodes, engine.Node{Name: nodeClear, Host: h.Name, Steps: append(steps, v.storeRecord())})
	}
	return v.Execute(ctx, nodes, v.Options())
}

// firstSpec chooses the versions of a new attempt, and returns its spec. Hosts keep their versions; blank ones get the
// inventory's, or else the newer of the data's and the kubelets'.
func (v *recovery) firstSpec(data release.Version) (*spec.Cluster, error) {
	for _, has := range v.Versions {
		data = release.Newer(data, has.Kubelet)
	}
	v.record.Kubernetes = cmp.Or(v.record.Kubernetes, v.Source.Pins().Kubernetes, data)
	if v.record.Kubernetes.IsZero() {
		return nil, spec.Usage(errors.New("neither the hosts nor the data tell which Kubernetes the cluster ran; set kube_version"))
	}
	c, err := v.spec()
	if err != nil {
		return nil, err
	}
	for _, h := range c.EtcdHosts() {
		if has := v.Survey.Host(h.Name); etcd.Of(h).Env["ETCD_WAL_DIR"] != "" || has != nil && has.Etcd.Settings["ETCD_WAL_DIR"] != "" {
			return nil, spec.Usage(fmt.Errorf("%s keeps etcd's log outside etcd_data_dir, where spray cannot set it aside", h.Name))
		}
		v.record.Etcd = release.Newer(v.record.Etcd, h.Release.Etcd)
	}
	return v.spec()
}

// spec returns a spec with all control planes and members at the record's versions, and without the dead
// hosts: should those come back, no API server and no node knows of them.
func (v *recovery) spec() (*spec.Cluster, error) {
	v.Live.Settings = v.Survey.Recall(v.record.Settings)
	for _, h := range v.Survey.Reachable(nil) {
		has := v.Versions[h.Name]
		if h.ControlPlane {
			has.APIServer = v.record.Kubernetes
		}
		if h.EtcdMember {
			has.Etcd = v.record.Etcd
		}
		v.Versions[h.Name] = has
	}
	return v.usableSpec()
}

func (v *recovery) rebuild(c *spec.Cluster) etcd.Rebuild {
	return etcd.Rebuild{Steps: etcd.Steps{Cluster: c, CA: v.Survey.Keys.Etcd, Members: v.Live.Etcd, Hosts: v.Survey.EtcdHosts()}, ID: v.record.ID}
}
