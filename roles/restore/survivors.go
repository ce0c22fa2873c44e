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
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

// RequireNoQuorum fails if etcd has a quorum. It waits out an election, where enough members answer to hold one.
// After an unfinished attempt it checks nothing: a recovery is then the way on.
func (a *Attempt) RequireNoQuorum(ctx context.Context, patience time.Duration) error {
	if a.Record.RestoresOlderData() || a.Earlier != nil && !a.Survey.ReachedAPIServer(a.Earlier) {
		return nil
	}
	client, err := a.Survey.EtcdClient()
	if err != nil {
		return err
	}
	state := &etcdclient.State{}
	_ = engine.Await(ctx, "an election in etcd", patience, func(context.Context) error { // none is an answer too
		state = client.State(ctx)
		voters, _ := state.Voters()
		answering := slices.DeleteFunc(slices.Clone(state.Members), func(m *etcdclient.Member) bool { return m.Learner || m.Version.IsZero() })
		if !state.HasQuorum() && len(answering) > voters/2 {
			return errors.New("there is no leader")
		}
		return nil
	})
	voters, healthy := state.Voters()
	if healthy == 0 || state.HasSoundMember() { // it then takes no writes that could be lost
		return ctx.Err()
	}
	if e := a.Earlier; e != nil && e.RestoresOlderData() {
		advice := fmt.Sprintf("a restore is unfinished, and the cluster has begun to run on its data; finish it with `%s`", e.Command())
		if aside := a.replacedBy(e); aside != "" {
			advice += fmt.Sprintf(", or go back to the data from before with `%s`", (&survey.Recovery{From: aside, Dead: a.Dead}).Command())
		}
		return errors.New(advice)
	}
	if len(state.Corrupt) > 0 {
		return errors.New(strings.Join(state.Problems(), "\n"))
	}
	return fmt.Errorf("etcd has a quorum (%d of %d members serve), so a recovery could only lose writes or make a second cluster; "+
		"`spray cluster` repairs a member, and `spray remove-node` takes a dead one out", healthy, voters)
}

// Survivors lists the data to choose from, and checks that each host has room to work on its own.
func (a *Attempt) Survivors(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild) (all []*etcd.Survivor, err error) {
	dirs := []string{layout.MemberDir}
	for _, id := range a.Record.Earlier {
		dirs = append(dirs, layout.AsidePrefix+id)
	}
	if a.Aside != "" {
		if known := a.setAside(); !slices.Contains(known, a.Aside) {
			return nil, spec.Usage(fmt.Errorf("--from names %s, but the data that is set aside on the reachable etcd hosts is: %s", a.Aside, cmp.Or(strings.Join(known, ", "), "none")))
		}
		dirs = []string{a.Aside}
	}
	for _, h := range c.EtcdHosts() {
		own, err := etcd.Survivors(ctx, a.Survey.Host(h.Name).Target, h, dirs...)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	if len(all) == 0 {
		return nil, errors.New("no reachable etcd host has any data; `spray etcd restore FILE` brings back a backup")
	}
	// A restore raises the revision, so its data would pass for the newest.
	if better := slices.DeleteFunc(slices.Clone(all), a.isLastResort); len(better) > 0 {
		all = better
	}
	sizes := map[*spec.Host]int64{}
	for _, s := range all {
		sizes[s.Host] += s.Size
	}
	for h, size := range sizes {
		err = errors.Join(err, rebuild.Room(ctx, a.Survey.Host(h.Name).Target, h, size))
	}
	return all, err
}

// DescribeRecovery says which data the recovery goes on from, and what that costs.
func (a *Attempt) DescribeRecovery(c *spec.Cluster, survivors []*etcd.Survivor) []string {
	var names []string
	for _, s := range survivors {
		names = append(names, s.Host.Name)
	}
	holders := strings.Join(slices.Compact(names), ", ")
	if a.Aside != "" {
		return []string{fmt.Sprintf("Recovery goes back to the newest %s on %s. That undoes every change to the cluster since it was set aside.", a.Aside, holders)}
	}
	what := []string{fmt.Sprintf("Recovery goes on from the newest data on %s. Writes that only lost members had are lost.", holders)}
	intact := a.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdData && !h.Superseded() })
	switch e := a.Earlier; {
	case a.isLastResort(survivors[0]):
		what = append(what, "No host that answers has the data that the cluster last ran on. This data is older: it is from a backup, or from before a restore or recovery.")
	case e != nil && e.RestoresOlderData() && a.Survey.ReachedAPIServer(e):
		what = append(what, "That is the data of the unfinished restore, since the cluster has run on it. --from brings back what the restore has set aside.")
	case e != nil && e.RestoresOlderData():
		what = append(what, "That undoes the unfinished restore: its data is not used.")
	case e == nil && len(a.Live.Etcd.Corrupt) == 0 && len(intact) > (len(c.EtcdHosts())+len(a.Dead))/2:
		what = append(what, "Most members still have their data. If they are only stopped, `spray cluster` starts them again.")
	}
	return what
}

// isLastResort reports whether the data is from a backup, or from before a restore or recovery.
func (a *Attempt) isLastResort(s *etcd.Survivor) bool {
	id := a.Survey.Host(s.Host.Name).Etcd.Clusters[s.Dir]
	return id != "" && slices.Contains(a.Record.LastResort, id)
}

// setAside returns the names of the data that is set aside on the etcd hosts, from the oldest on.
func (a *Attempt) setAside() (dirs []string) {
	for _, h := range a.Survey.EtcdHosts() {
		dirs = slices.AppendSeq(dirs, maps.Keys(h.Etcd.Clusters))
	}
	slices.Sort(dirs)
	return slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool { return dir == layout.MemberDir })
}

// replacedBy returns the name under which the cluster's last data was set aside by an attempt or by those that it follows, or "".
func (a *Attempt) replacedBy(r *survey.Recovery) string {
	for _, id := range slices.Backward(append(slices.Clone(r.Earlier), r.ID)) {
		for _, h := range a.Survey.EtcdHosts() {
			if of, has := h.Etcd.Clusters[layout.AsidePrefix+id]; has && !slices.Contains(r.LastResort, of) {
				return layout.AsidePrefix + id
			}
		}
	}
	return ""
}

// Salvage returns the nodes that read every survivor.
func Salvage(rebuild etcd.Rebuild, survivors []*etcd.Survivor) (nodes []engine.Node) {
	for _, s := range survivors {
		if len(nodes) == 0 || nodes[len(nodes)-1].Host != s.Host.Name {
			nodes = append(nodes, engine.Node{Name: nodeSalvage, Host: s.Host.Name})
		}
		nodes[len(nodes)-1].Steps = append(nodes[len(nodes)-1].Steps, rebuild.Salvage(s))
	}
	return nodes
}

// ChooseSurvivor says what Salvage has found, and returns the survivor to go on from.
func (a *Attempt) ChooseSurvivor(survivors []*etcd.Survivor) (*etcd.Survivor, error) {
	if a.DryRun {
		a.Info(fmt.Sprintf("Only a real run can tell which data is the newest. This one takes %s.", survivors[0]))
		return survivors[0], nil
	}
	for _, s := range survivors {
		switch {
		case s.Condition == etcd.Unreadable:
			a.Warn(fmt.Sprintf("%s cannot be read: %s", s, s.Fault))
		case s.Revision <= 1:
			a.Info(fmt.Sprintf("%s is empty.", s))
		case s.Condition == etcd.Corrupt:
			a.Warn(fmt.Sprintf("%s has revision %d, but etcd has found it corrupt", s, s.Revision))
		case s.Condition == etcd.Unreplayed:
			a.Warn(fmt.Sprintf("%s has revision %d in its database, which may lack the last writes; its log could not be replayed: %s", s, s.Revision, s.Fault))
		default:
			a.Info(fmt.Sprintf("%s has revision %d.", s, s.Revision))
		}
	}
	newest := etcd.Newest(survivors)
	if newest == nil {
		return nil, errors.New("no member's data can be used, and none has been changed; `spray etcd restore FILE` brings back a backup")
	}
	a.Info(fmt.Sprintf("Going on from %s.", newest))
	return newest, nil
}

// EncryptionOf returns the keys that all control planes must have to read a survivor, or nil if they have them.
func (a *Attempt) EncryptionOf(ctx context.Context, s *etcd.Survivor) ([]byte, error) {
	switch {
	case a.Aside != "":
		return a.encryptionAt(ctx, strings.TrimPrefix(a.Aside, layout.AsidePrefix), s.Host.Name)
	case a.isLastResort(s):
		return nil, nil
	case len(a.Record.Earlier) > 0: // one of them may have been a restore
		return a.encryptionAt(ctx, a.Record.Earlier[0], s.Host.Name)
	case len(a.Survey.Superseded()) > 0:
		return controlplane.CurrentEncryption(ctx, a.State, func(*survey.Host) bool { return true })
	}
	return nil, nil
}

// encryptionAt returns the keys that were in use when the attempt of that ID began, or nil if they still are.
// They are the first that were set aside from then on, and of those the preferred host's.
func (a *Attempt) encryptionAt(ctx context.Context, id, preferred string) (keys []byte, _ error) {
	first := ""
	for _, h := range a.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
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
