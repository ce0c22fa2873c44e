package playbooks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

// member says why the host's etcd does not answer. One that answers is judged with the others.
func (e *examination) member(ctx context.Context) ([]Finding, error) {
	m := e.live.Etcd.Member(e.has.Name, "")
	answers := m != nil && !m.Version.IsZero()
	if answers && !e.has.EtcdData && e.has.Etcd.Settings["ETCD_WAL_DIR"] == "" {
		return []Finding{e.problem(componentEtcd, "runs etcd, but its log is gone from "+e.has.Paths.EtcdData,
			remedy{advice: "it cannot start again: back etcd up now, and replace the member"})}, nil
	}
	if !e.has.EtcdData || !e.has.EtcdMember {
		return nil, nil
	}
	if !e.has.Paths.StackedEtcd {
		units, err := e.units()
		if err != nil || answers && units[etcdUnit].fault() != "" {
			return nil, err
		}
		return e.service(ctx, componentEtcd, etcdUnit, units, !e.has.Inherited("etcd")), nil
	}
	manifest := layout.ManifestFile(e.has.Paths, "etcd")
	switch {
	case e.has.EtcdPod == nil:
		return []Finding{e.problem(componentEtcd, "has no etcd, since "+manifest+" is gone or damaged", runs(clusterCommand, "%s writes it again"))}, nil
	case answers:
		return nil, nil
	}
	f := e.podProblem(ctx, "etcd", fmt.Errorf("it does not answer at %s", layout.Loopback(layout.EtcdClientPort)))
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

// database is how full a member's is.
type database struct {
	host               *survey.Host
	size, inUse, quota int64
}

func (d database) share() float64 { return float64(d.size) / float64(d.quota) }

// crowdedDatabases asks the members whose files are near their quotas. A file is larger than what etcd counts, since it grows ahead of need.
func (r *run) crowdedDatabases(ctx context.Context) (found []database) {
	client, err := r.survey.EtcdClient()
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData }) {
		d, m := database{h, h.Etcd.Size, h.Etcd.Size, etcd.Quota(h)}, r.live.Etcd.Member(h.Name, "")
		if !r.live.Etcd.OutOfSpace() && !etcd.Crowded(d.size, d.quota) {
			continue
		}
		if err == nil && m != nil && m.Healthy() {
			if size, inUse, err := client.Space(ctx, m); err == nil {
				d.size, d.inUse = size, inUse
			}
		}
		found = append(found, d)
	}
	return found
}

// etcdSpace compares the fullest member's database with its quota.
func (r *run) etcdSpace(ctx context.Context) []Finding {
	full, databases := r.live.Etcd.OutOfSpace(), r.crowdedDatabases(ctx)
	switch {
	case len(databases) > 0:
		return judgeSpace(slices.MaxFunc(databases, func(a, b database) int { return cmp.Compare(a.share(), b.share()) }), full)
	case full:
		return []Finding{problemOf("", componentEtcd, "etcd has the alarm NOSPACE, and refuses every write", remedy{})}
	}
	return nil
}

func judgeSpace(d database, alarm bool) []Finding {
	way := runs(clusterCommand, "%s frees what is unused")
	if !etcd.Sparse(d.inUse, d.quota) {
		way = runs(fmt.Sprintf("%s -e etcd_quota_backend_bytes=%d", clusterCommand, etcd.RoomyQuota(d.host.Etcd.Size, d.quota)), "%s gives it room; then set that in the inventory")
	}
	if d.host.Inherited("etcd") {
		way = remedy{advice: "compact and defragment it with etcdctl, and disarm any alarm; or take the cluster over: " + way.advice}
	}
	text := fmt.Sprintf("the database of etcd on %s has %d MiB, which is %.0f%% of its quota", d.host.Name, d.size>>20, 100*d.share())
	switch {
	case alarm:
		return []Finding{problemOf(d.host.Name, componentEtcd, "etcd has the alarm NOSPACE, and refuses every write: "+text, way)}
	case d.share() >= 0.95:
		return []Finding{problemOf(d.host.Name, componentEtcd, text+", and will soon refuse every write", way)}
	case etcd.Crowded(d.size, d.quota):
		return []Finding{warningOf(d.host.Name, componentEtcd, text, way)}
	}
	return nil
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
