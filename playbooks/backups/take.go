// Package backups has the commands that take, list and verify backups, wherever those are kept.
package backups

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/keys"
)

// Request says where a backup goes.
type Request struct {
	// To is a file, s3://BUCKET/KEY, or - for Stdout.
	To        string
	Stdout    io.Writer
	Overwrite bool
}

// Take writes etcd's data, and the keys that it needs, to one file.
// It changes no host and takes no lock, so it also works during another run.
func Take(ctx context.Context, s *run.Session, request Request) (*engine.Recap, error) {
	return s.Unlocked(ctx, func(ctx context.Context, r *run.Run) error {
		to, err := openDestination(ctx, r, request)
		if err != nil {
			return err
		}
		return take(ctx, r, to)
	})
}

func take(ctx context.Context, r *run.Run, to destination) error {
	file, older := to.name, to.olderCA
	if err := r.Visit(ctx, r.Machines(spec.Machine.IsCore)); err != nil {
		return err
	}
	if err := r.Identify(); err != nil {
		return err
	}
	r.WarnOfUnreachable()
	if older != nil && len(r.Survey.Keys.Cluster.Cert) > 0 && !pki.ShareKey(older, pki.Bundle(r.Survey.Keys.Cluster.Cert, r.Survey.Retired)) {
		return spec.Usage(fmt.Errorf("%s is a backup of another cluster; choose another name", file))
	}
	if len(r.Survey.Keys.Etcd.Key) == 0 {
		return errors.New("no reachable host has the key of an etcd CA, so there is no etcd to back up")
	}
	if missing := r.Survey.MissingKeys(); len(missing) > 0 {
		if older != nil {
			return fmt.Errorf("no reachable host has the key of the %s, which %s may hold; choose another name", strings.Join(missing, ", "), file)
		}
		r.Warn(fmt.Sprintf("no reachable host has the key of the %s, so this backup alone cannot rebuild the control planes", strings.Join(missing, ", ")))
	}
	client, err := r.Survey.EtcdClient()
	if err != nil {
		return err
	}
	member := client.State(ctx).Freshest()
	if member == nil {
		return errors.New("no etcd member answers; `spray cluster` starts those that are stopped, and `spray etcd recover` brings back a lost quorum")
	}
	if !member.Healthy() {
		r.Warn(fmt.Sprintf("etcd has no quorum, so this is what %s knows, which may lack the newest writes", member))
	}
	if h := r.Survey.Host(member.Host); h.Reachable() {
		if v2, _ := (etcd.Steps{Client: client}).V2Keys(ctx, h.Target, h.Machine); len(v2) > 0 { // only a warning depends on it
			r.Warn(fmt.Sprintf("etcd's v2 store holds %s, and a backup has only the keys of the v3 API", prose.Some(v2, 3)))
		}
	}

	var written string
	save := engine.Change{Summary: fmt.Sprintf("write %s, from the member %s", file, member), Apply: func(ctx context.Context, _ engine.Target) (err error) {
		b := &backup.Backup{Taken: time.Now(), Keys: r.Survey.Keys, Defaults: keys.DefaultsRecord(r.State), Retired: r.Survey.Retired}
		b.Snapshot, err = backup.Receive(to.spool, func(w io.Writer) error { return client.Snapshot(ctx, member, w) })
		if err != nil {
			return err
		}
		defer b.Close()
		// After the snapshot, so that no object in it is newer than the keys.
		if b.Encryption, err = controlplane.EncryptionFor(ctx, r.State, b.Snapshot); err != nil {
			return err
		}
		if lacking := b.Undecryptable(b.Encryption); len(lacking) > 0 {
			engine.Warn(ctx, fmt.Sprintf("objects are encrypted with %s, which %s lacks; keep a copy of your own encryption configuration with the backup",
				strings.Join(lacking, ", "), backup.EncryptionName))
		}
		written = run.DescribeBackup(file, b)
		return to.write(ctx, b)
	}}
	if err := r.Execute(ctx, []engine.Node{{Name: "etcd/backup", Steps: graph.Do(graph.Always(save))}}, r.Options()); err != nil || r.DryRun {
		return err
	}
	r.Info(written + vars.If(to.encrypted, ". It is encrypted for etcd_backup_recipients.", ". It holds the cluster's keys: keep it secret."))
	return nil
}
