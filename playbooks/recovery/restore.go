package recovery

import (
	"context"
	"fmt"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks/backups"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/restore"
)

var gateHash = graph.NewGate("snapshot-hash")

// Restore brings the cluster back to a backup, or to a plain snapshot. dead are hosts that the operator has made sure are off.
func Restore(ctx context.Context, s *run.Session, source backups.Source, dead []string) (*engine.Recap, error) {
	from, err := backups.Open(ctx, s, source)
	if err != nil {
		return &engine.Recap{DryRun: s.DryRun}, err
	}
	defer from.Close()
	file := source.Name()
	if !from.Hashed && !s.Skips(gateHash) {
		return &engine.Recap{DryRun: s.DryRun}, spec.Usage(fmt.Errorf("%s does not end with a hash: it is cut short, or a copy of a member's own database, "+
			"in which damage can go unseen (to go on regardless: --skip-gate %s)", file, gateHash))
	}
	return runRecovery(ctx, s, "etcd restore", restore.Attempt{Dead: dead, Backup: from, Encryption: from.Encryption}, func(ctx context.Context, v *recovery) error {
		c, err := v.attempt.RestoreSpec(ctx, file)
		if err != nil {
			return err
		}
		return v.fromSnapshot(ctx, c, func() (*backup.Snapshot, error) { return from.Snapshot, nil }, run.DescribeBackup(file, from)+".", "Restoring it undoes every change to the cluster since then.")
	})
}

// fromSnapshot asks, builds the new data from a snapshot, stops the cluster, and puts the data in place. It gets the snapshot as late as it can.
func (v *recovery) fromSnapshot(ctx context.Context, c *spec.Cluster, get func() (*backup.Snapshot, error), what ...string) error {
	rebuild := v.attempt.Rebuild(c)
	seed, err := v.attempt.ChooseSeed(ctx, c, rebuild)
	if err != nil {
		return err
	}
	if err := v.prepare(ctx, c, what...); err != nil {
		return err
	}
	snapshot, err := get()
	if err != nil {
		return err
	}
	var built etcd.Built
	if err := v.buildData(ctx, seed, rebuild.Upload(seed, snapshot.Reader, snapshot.Hashed, &built), &built); err != nil {
		return err
	}
	if err := v.halt(ctx, c); err != nil {
		return err
	}
	return v.Execute(ctx, v.attempt.Replace(c, rebuild, seed), v.Options())
}
