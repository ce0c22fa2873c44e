package survey

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spray/spray/internal/release"
)

// LastHop is the record of what a cluster ran before its last hop. Every control plane and etcd host holds it.
type LastHop struct {
	Began   time.Time           `json:"began"`
	From    release.Version     `json:"from"`
	To      release.Version     `json:"to"`
	CoreDNS release.Version     `json:"coredns,omitzero"`
	Hosts   map[string]Programs `json:"hosts"`
}

// Programs is the stored form of what a host ran besides the control plane.
type Programs struct {
	Kubelet    release.Version `json:"kubelet,omitzero"`
	Containerd release.Version `json:"containerd,omitzero"`
	Runc       release.Version `json:"runc,omitzero"`
	Etcd       release.Version `json:"etcd,omitzero"`
}

// SnapshotOccasion returns the occasion of the snapshot that was taken before the hop.
func (l *LastHop) SnapshotOccasion() string {
	return fmt.Sprintf("upgrade to %s (%s)", l.To, l.Began.Format(time.RFC3339Nano))
}

// Etcd returns the newest version that a member ran.
func (l *LastHop) Etcd() (v release.Version) {
	for _, ran := range l.Hosts {
		v = release.Newer(v, ran.Etcd)
	}
	return v
}

// LastHop returns the newest record on the reachable hosts, or nil.
func (s *Survey) LastHop() (last *LastHop) {
	for _, h := range s.Reachable(func(h *Host) bool { return h.LastHop != nil }) {
		if last == nil || h.LastHop.Began.After(last.Began) {
			last = h.LastHop
		}
	}
	return last
}

// NewestPlane returns the newest version that an API server runs, or is about to run.
func (r *State) NewestPlane() (v release.Version) {
	for _, h := range r.Survey.Reachable(nil) {
		v = release.Newer(v, release.Newer(r.Live.APIServers[h.Name], h.planeVersion()))
	}
	return v
}

// RecordHop returns the record for a hop that is about to run, and whether that is the record of an earlier run which has begun it.
// It returns nil for a hop that was begun without a record, since what ran before it is unknown.
func (r *State) RecordHop(hop release.Hop) (record *LastHop, resumed bool) {
	oldest, _ := r.PlaneVersions()
	between := oldest != r.NewestPlane()
	if last := r.Survey.LastHop(); last != nil && last.To == hop.To && (oldest == last.From || oldest == last.To) {
		moved := between || oldest != last.From
		for name, runs := range r.Versions {
			moved = moved || runs.Etcd != cmp.Or(last.Hosts[name].Etcd, runs.Etcd) || r.Interrupted(r.Survey.Host(name), "etcd")
		}
		if moved {
			return last, true
		}
	}
	if between {
		return nil, false
	}
	record = &LastHop{Began: time.Now().UTC(), From: oldest, To: hop.To, CoreDNS: r.Live.CoreDNS, Hosts: map[string]Programs{}}
	if last := r.Survey.LastHop(); last != nil && !record.Began.After(last.Began) { // the order must not depend on who has the right clock
		record.Began = last.Began.Add(time.Millisecond)
	}
	for name, runs := range r.Versions {
		record.Hosts[name] = Programs{Kubelet: runs.Kubelet, Containerd: runs.Containerd, Runc: runs.Runc, Etcd: runs.Etcd}
	}
	return record, false
}

// Undoing has a run take the versions from before a hop for those that the hosts run.
type Undoing struct {
	*LastHop
	// Restores says that etcd's data goes back too. Without that, etcd cannot leave its line.
	Restores bool
}

// before returns what a host is to run once the hop is undone. No program goes forward.
func (u *Undoing) before(runs release.Host) release.Host {
	ran := u.Hosts[runs.Name]
	back := func(v *release.Version, to release.Version) {
		if !v.IsZero() {
			*v = release.Older(*v, to)
		}
	}
	for _, v := range []*release.Version{&runs.APIServer, &runs.ControllerManager, &runs.Scheduler, &runs.Kubelet} {
		back(v, u.From)
	}
	back(&runs.Kubelet, ran.Kubelet)
	back(&runs.Runc, ran.Runc)
	if ran.Containerd.Major == runs.Containerd.Major { // an older major cannot take over the shims that run
		back(&runs.Containerd, ran.Containerd)
	}
	if u.Restores && !runs.Etcd.IsZero() {
		runs.Etcd = u.Etcd()
	} else if ran.Etcd.SameLine(runs.Etcd) {
		back(&runs.Etcd, ran.Etcd)
	}
	return runs
}
