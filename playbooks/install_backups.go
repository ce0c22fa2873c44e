package playbooks

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

const etcdSchedule = "etcd/schedule"

// scheduleBackups adds the timers that write backups on the etcd hosts.
func (b *builder) scheduleBackups() {
	for _, h := range surveyed(b.c.EtcdHosts()) {
		b.add(etcdSchedule, h.Name, "etcd etcd-backup", b.etcd.Schedule(h), engine.After(etcdService), engine.AfterSettled(planeKeys))
	}
	// This graph completes a cluster whose restore or recovery was cut short at its end.
	for _, h := range b.survey.Reachable(func(h *survey.Host) bool { return h.Revival != nil && !b.survey.Reviving }) {
		b.add(revivalDone, h.Name, "", forgetRevival(h), engine.AfterAll(nodeJoined))
	}
	// Any host may be the only one left to know that a member's data is superseded.
	if last := b.survey.Replacement(); last != nil && len(b.survey.Reachable(func(h *survey.Host) bool { return h.EtcdCluster() == last.Cluster })) > 0 {
		for _, h := range surveyed(b.c.Hosts) {
			b.add(revivalNote, h.Name, "", do(storing(layout.ReplacementFile, *last)))
		}
	}
}

func forgetRevival(h *survey.Host) []engine.Step {
	return do(etcd.ClearScratch(h.Machine), steps.Purge{Paths: []string{layout.RevivalFile, layout.HaltedDir}})
}
