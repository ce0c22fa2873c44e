package recovery

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/restore"
)

// undoFrom drafts the restore of an undo, and returns its spec unless the new data serves already.
func undoFrom(ctx context.Context, r *run.Run, before *etcd.Fetched) (*recovery, *spec.Cluster, error) {
	v := newRecovery(r, restore.Attempt{Backup: &backup.Backup{Snapshot: before.Snapshot, Plain: true}})
	if err := v.begin(ctx); err != nil || v.attempt.CanContinue() {
		return v, nil, err
	}
	c, err := v.attempt.RestoreSpec(ctx, before.Location)
	return v, c, err
}

// CheckUndo says why the snapshot from before the last hop cannot be restored, or returns nil. It changes nothing.
func CheckUndo(ctx context.Context, r *run.Run, before *etcd.Fetched) error {
	state, live := *r.State, *r.Live
	state.Live, state.Versions = &live, maps.Clone(r.Versions)
	defer func(real *survey.State) { r.State = real }(r.State)
	r.State = &state
	v, c, err := undoFrom(ctx, r, before)
	if err != nil || c == nil {
		return err
	}
	_, err = v.attempt.ChooseSeed(ctx, c, v.attempt.Rebuild(c))
	return errors.Join(err, v.attempt.CheckInventory(c), v.attempt.CheckV2Keys(ctx, c))
}

// Undo brings etcd and the control planes back to the snapshot from before the last hop, and to the versions of r.Undoing.
func Undo(ctx context.Context, r *run.Run, before *etcd.Fetched) error {
	v, c, err := undoFrom(ctx, r, before)
	if err != nil {
		return err
	}
	merged := before.Snapshot
	defer func() { merged.Close() }()
	err = v.bringBack(ctx, func(ctx context.Context, v *recovery) error {
		return v.fromSnapshot(ctx, c, func() (*backup.Snapshot, error) {
			today, err := v.snapshotOfToday(ctx, c)
			if today == nil {
				return merged, err
			}
			defer today.Close()
			withPods, err := before.WithPodsOf(today.Snapshot)
			if err == nil {
				merged = withPods
			}
			return merged, err
		})
	})
	if err != nil || v.DryRun {
		return err
	}
	return v.Execute(ctx, v.attempt.Finish(), v.Options())
}

// snapshotOfToday returns a snapshot of the data that is about to be replaced, or nil if there is none. It is kept
// on a host, because a run that follows a killed one may find etcd stopped.
func (v *recovery) snapshotOfToday(ctx context.Context, c *spec.Cluster) (*etcd.Fetched, error) {
	occasion := "undo of the " + v.Undoing.SnapshotOccasion()
	if v.Live.Etcd.HasQuorum() && (v.attempt.Earlier == nil || v.attempt.Earlier.Placed.IsZero()) {
		g, err := v.NewGraph(c)
		if err != nil {
			return nil, err
		}
		save := etcd.SaveSnapshot(g, occasion+" at "+time.Now().UTC().Format(time.RFC3339Nano))
		if err := v.Execute(ctx, []engine.Node{{Name: "undo/snapshot", Steps: graph.Do(save)}}, v.Options()); err != nil || v.DryRun {
			return nil, err
		}
	}
	today, err := etcd.FetchSnapshot(ctx, v.Survey, c, occasion)
	if today == nil && err == nil {
		v.Warn("etcd does not serve, so the pods that run now are unknown; those that are newer than the snapshot will be replaced")
	}
	return today, err
}
