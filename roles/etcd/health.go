package etcd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/staticpod"
)

// Examine checks the host's member, and its scheduled backups.
func (Role) Examine(e *health.Exam) {
	if e.Has.IsCore() {
		e.Watch(unit)
	}
	e.Check(health.ComponentEtcd, func(ctx context.Context) ([]health.Finding, error) { return examineMember(ctx, e) })
	e.Timer(health.Timer{Unit: backupTimer, Expected: e.Host != nil && Of(e.Host).Schedule != ""})
	e.Check(health.ComponentBackup, func(ctx context.Context) ([]health.Finding, error) { return examineBackups(ctx, e) })
	if e.Has.EtcdMember {
		e.Check(health.ComponentBackup, func(ctx context.Context) ([]health.Finding, error) { return examineUpload(ctx, e) })
	}
}

// examineMember says why the host's etcd does not answer. One that answers is judged with the others.
func examineMember(ctx context.Context, e *health.Exam) ([]health.Finding, error) {
	m := e.Live.Etcd.Member(e.Has.Name, "")
	answers := m != nil && !m.Version.IsZero()
	if answers && !e.Has.EtcdData && e.Has.Etcd.Settings["ETCD_WAL_DIR"] == "" {
		return []health.Finding{e.Problem(health.ComponentEtcd, "runs etcd, but its log is gone from "+e.Has.Paths.EtcdData,
			health.Remedy{Advice: "it cannot start again: back etcd up now, and replace the member"})}, nil
	}
	if !e.Has.EtcdData || !e.Has.EtcdMember {
		return nil, nil
	}
	if !e.Has.Paths.StackedEtcd {
		units, err := e.Units()
		if err != nil || answers && units[unit].Fault() != "" {
			return nil, err
		}
		return e.JudgeService(ctx, health.ComponentEtcd, unit, units, !e.Has.Inherited("etcd")), nil
	}
	manifest := layout.ManifestFile(e.Has.Paths, "etcd")
	switch {
	case e.Has.EtcdPod == nil:
		return []health.Finding{e.Problem(health.ComponentEtcd, "has no etcd, since "+manifest+" is gone or damaged", health.Runs(health.ClusterCommand, "%s writes it again"))}, nil
	case answers:
		return nil, nil
	}
	f := e.PodProblem(ctx, staticpod.Watched(e, "etcd", manifest, nil), fmt.Errorf("it does not answer at %s", layout.Loopback(layout.EtcdClientPort)))
	f.Starting = false
	return []health.Finding{f}, nil
}

// Findings returns the cluster's own problems, except those of which a host or EtcdSpace has more to say.
func Findings(r *survey.State, onHosts []health.Finding) (found []health.Finding) {
	for _, sentence := range r.Live.Etcd.Problems() {
		explained := strings.Contains(sentence, "the alarm NOSPACE") || slices.ContainsFunc(onHosts, func(f health.Finding) bool {
			m := r.Live.Etcd.Member(f.Host, "")
			return f.Component == health.ComponentEtcd && f.IsProblem() && m != nil && m.Fault() == sentence
		})
		if !explained {
			found = append(found, health.FromSentence(health.SeverityProblem, "", health.ComponentEtcd, sentence))
		}
	}
	return found
}

// database is the size and the quota of one member's database.
type database struct {
	host               *survey.Host
	size, inUse, quota int64
}

func (d database) share() float64 { return float64(d.size) / float64(d.quota) }

// crowdedDatabases returns the databases whose files are near their quotas, or all under the alarm NOSPACE.
// It asks their members, because a file grows ahead of need, and so is larger than what etcd counts.
func crowdedDatabases(ctx context.Context, r *survey.State) (found []database) {
	client, err := r.Survey.EtcdClient()
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData }) {
		d, m := database{h, h.Etcd.Size, h.Etcd.Size, hostQuota(h)}, r.Live.Etcd.Member(h.Name, "")
		if !r.Live.Etcd.OutOfSpace() && !crowded(d.size, d.quota) {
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

// SpaceFindings compares the fullest member's database with its quota.
func SpaceFindings(ctx context.Context, r *survey.State) []health.Finding {
	full, databases := r.Live.Etcd.OutOfSpace(), crowdedDatabases(ctx, r)
	switch {
	case len(databases) > 0:
		return judgeSpace(slices.MaxFunc(databases, func(a, b database) int { return cmp.Compare(a.share(), b.share()) }), full)
	case full:
		return []health.Finding{health.Problem("", health.ComponentEtcd, "etcd has the alarm NOSPACE, and refuses every write", health.Remedy{})}
	}
	return nil
}

func judgeSpace(d database, alarm bool) []health.Finding {
	way := health.Runs("spray etcd defrag", "%s frees what is unused")
	if !sparse(d.inUse, d.quota) {
		way = health.Runs(fmt.Sprintf("%s -e etcd_quota_backend_bytes=%d", health.ClusterCommand, roomyQuota(d.host.Etcd.Size, d.quota)), "%s gives it room; then set that in the inventory")
		if d.host.Inherited("etcd") {
			way = health.Remedy{Advice: "raise its quota by hand and disarm any alarm; or take the cluster over: " + way.Advice}
		}
	}
	text := fmt.Sprintf("the database of etcd on %s has %d MiB, which is %.0f%% of its quota", d.host.Name, d.size>>20, 100*d.share())
	switch {
	case alarm:
		return []health.Finding{health.Problem(d.host.Name, health.ComponentEtcd, "etcd has the alarm NOSPACE, and refuses every write: "+text, way)}
	case d.share() >= 0.95:
		return []health.Finding{health.Problem(d.host.Name, health.ComponentEtcd, text+", and will soon refuse every write", way)}
	case crowded(d.size, d.quota):
		return []health.Finding{health.Warning(d.host.Name, health.ComponentEtcd, text, way)}
	}
	return nil
}

// backupGrace is how long a backup's service may take.
const backupGrace = time.Hour

// examineBackups checks that the last backup that was due exists. The check of the timers reports a run that failed.
func examineBackups(ctx context.Context, e *health.Exam) ([]health.Finding, error) {
	report := e.Report
	if report.Etcd == nil {
		return nil, nil
	}
	report.Etcd.Size, report.Etcd.Quota = e.Has.Etcd.Size, hostQuota(e.Has)
	state, err := observeBackups(ctx, e.Has.Target)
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
	now := health.Runs(health.ExecOn(e.Has.Name, "systemctl", "start", string(health.ServiceOf(backupTimer))), "%s takes one now")
	return []health.Finding{e.Problem(health.ComponentBackup, fmt.Sprintf("%s, although one was due %s ago", text, roughly(state.Late)), now)}, nil
}

// examineUpload reports a failed upload that systemd has forgotten, as it does at a boot.
func examineUpload(ctx context.Context, e *health.Exam) ([]health.Finding, error) {
	found, err := e.Has.Target.Read(ctx, uploadFailed)
	if units, _ := e.Units(); len(found) == 0 || units[health.ServiceOf(backupTimer)].Failed() { // the timer's check reports that
		return nil, err
	}
	f := e.Problem(health.ComponentBackup, "could not upload its last backup", e.RunAgain(health.ServiceOf(backupTimer)))
	f.Log = strings.TrimSpace(string(found[uploadFailed].Content))
	return []health.Finding{f}, nil
}

// roughly gives a long time in whole days or hours.
func roughly(d time.Duration) string {
	if days := int(d.Hours() / 24); days > 1 {
		return fmt.Sprintf("%dd", days)
	}
	return fmt.Sprintf("%dh", int(d.Hours()))
}
