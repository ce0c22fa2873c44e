package backups

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/roles/etcd"
)

// Verify proves a backup by starting etcd on it, on an etcd host but away from the cluster's data.
func Verify(ctx context.Context, s *run.Session, from Source) (*engine.Recap, error) {
	return s.Unlocked(ctx, func(ctx context.Context, r *run.Run) error {
		b, err := Open(ctx, s, from)
		if err != nil {
			return err
		}
		defer b.Close()
		r.Info(run.DescribeBackup(from.Name(), b) + ".")
		if err := checkContent(r, b); err != nil {
			return fmt.Errorf("%s: %w", from.Name(), err)
		}
		if err := r.Visit(ctx, r.Machines(func(m spec.Machine) bool { return m.EtcdMember && r.Selects(m.Name) })); err != nil {
			return err
		}
		r.WarnOfUnreachable()
		for _, h := range r.Survey.Reachable(nil) {
			if runs := h.ProgramVersion(ctx, "etcd"); !runs.IsZero() && runs.AtLeast(b.Etcd.Major, b.Etcd.Minor) {
				return tryOut(ctx, r, h, runs, b)
			}
		}
		return fmt.Errorf("the file is whole, but no reachable etcd host has the program etcd %s or later to start on it", b.Etcd.Line())
	})
}

// checkContent fails unless a cluster could be restored from the backup, and warns of what it would need besides.
func checkContent(r *run.Run, b *backup.Backup) error {
	lacking := b.Undecryptable(b.Encryption)
	switch {
	case !b.HasObjects:
		return errors.New("it holds no Kubernetes cluster")
	case b.Plain:
		r.Warn("it is a plain snapshot, so a restore needs a control plane that still has the cluster's keys")
	case len(lacking) > 0:
		r.Warn(fmt.Sprintf("its objects are encrypted with %s, which it lacks; a restore needs your own encryption configuration", strings.Join(lacking, ", ")))
	}
	if missing := (&survey.Survey{Keys: b.Keys}).MissingKeys(); !b.Plain && len(missing) > 0 {
		r.Warn(fmt.Sprintf("it lacks the key of the %s, so it cannot rebuild the control planes alone", strings.Join(missing, ", ")))
	}
	return nil
}

func tryOut(ctx context.Context, r *run.Run, has *survey.Host, runs release.Version, b *backup.Backup) error {
	h := r.Source.Outline().Host(has.Name)
	h.Machine = has.Machine
	var keys int
	try := engine.Change{Summary: fmt.Sprintf("start etcd %s on a copy of the backup, on %s", runs.Bare(), h.Name), Kind: engine.Wait, Apply: func(ctx context.Context, _ engine.Target) (err error) {
		keys, err = etcd.TryOut(ctx, has.Target, h, runs, b.Snapshot)
		return err
	}}
	if err := r.Execute(ctx, []engine.Node{{Name: "etcd/verify", Steps: graph.Do(graph.Always(try))}}, r.Options()); err != nil {
		return err
	}
	ui.Announce(r.UI, Verified{"verified", h.Name, runs.Bare(), b.Revision, keys},
		fmt.Sprintf("The backup is good: etcd %s has started on it on %s, and served %d keys.\n", runs.Bare(), h.Name, keys))
	return nil
}

// Verified is the event for a backup on which etcd has started.
type Verified struct {
	Event    string `json:"event"`
	Host     string `json:"host"`
	Etcd     string `json:"etcd"`
	Revision int64  `json:"revision"`
	Keys     int    `json:"keys"`
}
