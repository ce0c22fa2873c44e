package playbooks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/roles/etcd"
)

// member says why the host's etcd does not answer. One that answers is judged with the others.
func (e *examination) member(ctx context.Context) ([]Finding, error) {
	if !e.has.EtcdData || !e.has.EtcdMember {
		return nil, nil
	}
	m := e.live.Etcd.Member(e.has.Name, "")
	answers := m != nil && !m.Version.IsZero()
	if !e.has.Paths.StackedEtcd {
		units, err := e.units()
		if err != nil || answers && units[etcdUnit].fault() != "" {
			return nil, err
		}
		return e.service(ctx, componentEtcd, etcdUnit, units, !e.has.Inherited("etcd")), nil
	}
	manifest := cluster.ManifestFile(e.has.Paths, "etcd")
	switch {
	case e.has.EtcdPod == nil:
		return []Finding{e.problem(componentEtcd, "has no etcd, since "+manifest+" is gone or damaged", runs(clusterCommand, "%s writes it again"))}, nil
	case answers:
		return nil, nil
	}
	f := e.podProblem(ctx, "etcd", fmt.Errorf("it does not answer at %s", cluster.Loopback(cluster.EtcdClientPort)))
	f.starting = false
	return []Finding{f}, nil
}

// etcdFindings are the cluster's own problems, but for those of which a host or etcdSpace has more to say.
func (r *run) etcdFindings(onHosts []Finding) (found []Finding) {
	for _, sentence := range r.live.Etcd.Problems() {
		explained := strings.Contains(sentence, "the alarm NOSPACE") || slices.ContainsFunc(onHosts, func(f Finding) bool {
			m := r.live.Etcd.Member(f.Host, "")
			return f.Component == componentEtcd && f.isProblem() && m != nil && m.Fault() == sentence
		})
		if !explained {
			found = append(found, worded(severityProblem, "", componentEtcd, sentence))
		}
	}
	return found
}

// etcdSpace compares the fullest member's database with its quota.
func (r *run) etcdSpace(ctx context.Context) []Finding {
	var fullest *cluster.Host
	share := func(h *cluster.Host) float64 { return float64(h.Etcd.Size) / float64(etcd.Quota(h)) }
	for _, h := range r.survey.Reachable(func(h *cluster.Host) bool { return h.EtcdMember && h.EtcdData }) {
		if fullest == nil || share(h) > share(fullest) {
			fullest = h
		}
	}
	full := r.live.Etcd.OutOfSpace()
	if fullest == nil && full {
		return []Finding{problemOf("", componentEtcd, "etcd has the alarm NOSPACE, and refuses every write", remedy{})}
	}
	if fullest == nil || !full && !etcd.Crowded(fullest.Etcd.Size, etcd.Quota(fullest)) {
		return nil
	}
	size, quota := fullest.Etcd.Size, etcd.Quota(fullest)
	inUse := size
	if client, err := r.survey.EtcdClient(); err == nil {
		if m := r.live.Etcd.Member(fullest.Name, ""); m != nil && m.Healthy() {
			if _, used, err := client.Space(ctx, m); err == nil {
				inUse = used
			}
		}
	}
	way := runs(clusterCommand, "much of it is unused, and %s defragments it")
	if etcd.Crowded(inUse, quota) {
		way = runs(fmt.Sprintf("%s -e etcd_quota_backend_bytes=%d", clusterCommand, etcd.RoomyQuota(size, quota)), "%s gives it room; then set that in the inventory")
	}
	if fullest.Inherited("etcd") {
		way = remedy{advice: "compact and defragment it with etcdctl, and disarm any alarm; or take the cluster over: " + way.advice}
	}
	text := fmt.Sprintf("the database of etcd on %s has %d MiB, which is %.0f%% of its quota", fullest.Name, size>>20, 100*share(fullest))
	switch {
	case full:
		return []Finding{problemOf(fullest.Name, componentEtcd, "etcd has the alarm NOSPACE, and refuses every write: "+text, way)}
	case size >= quota-quota/20:
		return []Finding{problemOf(fullest.Name, componentEtcd, text+", at which it refuses every write", way)}
	}
	return []Finding{warningOf(fullest.Name, componentEtcd, text, way)}
}

// backupGrace is how long a backup's service may take.
const backupGrace = time.Hour

// backups checks that the last one that was due exists. The timers' check has a run that failed.
func (e *examination) backups(ctx context.Context, report *HostReport) ([]Finding, error) {
	if report.Etcd == nil {
		return nil, nil
	}
	report.Etcd.Size, report.Etcd.Quota = e.has.Etcd.Size, etcd.Quota(e.has)
	state, err := etcd.ObserveBackups(ctx, e.has.Target)
	if state == nil {
		return nil, err
	}
	text := "has no scheduled backup"
	if state.Newest != "" {
		report.Etcd.BackupAge = new(int64(state.Age.Seconds()))
		text = fmt.Sprintf("has no scheduled backup since %s, of %s ago", state.Newest, roughly(state.Age))
	}
	if state.Late <= backupGrace {
		return nil, nil
	}
	now := runs(execOn(e.has.Name, "systemctl", "start", string(serviceOf(etcd.BackupTimer))), "%s takes one now")
	return []Finding{e.problem(componentBackup, fmt.Sprintf("%s, although one was due %s ago", text, roughly(state.Late)), now)}, nil
}

// roughly gives a long time in whole days or hours.
func roughly(d time.Duration) string {
	if days := int(d.Hours() / 24); days > 1 {
		return fmt.Sprintf("%dd", days)
	}
	return fmt.Sprintf("%dh", int(d.Hours()))
}
