package etcd

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

const (
	// snapshotMark is in the directory of each snapshot that spray has taken, and holds its occasion. The name carries the format's version.
	snapshotMark = ".spray-v1"
	// snapshotFresh is how long a snapshot serves a run that carries on from an interrupted one.
	snapshotFresh = time.Hour
)

// saveSnapshot returns the step that saves and verifies a snapshot on h. A fresh one
// for the same occasion, if that is not empty, is not taken again. It deletes only spray's own.
func (r Steps) saveSnapshot(h *spec.Host, occasion string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		out, err := host.Query(ctx, engine.Sh(`now=$(date +%%s)
for f in %s/etcd-*/%s; do [ ! -f "$f" ] || printf '%%s\t%%s\t%%s\n' "${f%%/*}" $((now - $(stat -c %%Y "$f"))) "$(cat "$f")"; done`, Of(h).BackupDir, snapshotMark))
		if err != nil {
			return nil, err
		}
		dirs, fresh := parseSnapshots(out, occasion)
		if fresh {
			return nil, nil
		}
		dir := path.Join(Of(h).BackupDir, "etcd-"+time.Now().UTC().Format("2006-01-02_15:04:05.000"))
		var expired []string
		if kept := Of(h).Snapshots; kept > 0 {
			expired = dirs[:max(0, len(dirs)+1-kept)]
		}
		return []engine.Change{steps.Run("save a snapshot of etcd as "+dir+"/snapshot.db", snapshotCommand(h, dir, occasion, expired))}, nil
	})
}

// parseSnapshots returns the listed directories, oldest first, and whether one is a fresh snapshot for the occasion.
func parseSnapshots(listing, occasion string) (dirs []string, fresh bool) {
	for line := range strings.Lines(listing) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 3)
		if len(fields) < 3 {
			continue
		}
		age, err := strconv.Atoi(fields[1])
		fresh = fresh || err == nil && occasion != "" && fields[2] == occasion && time.Duration(age)*time.Second < snapshotFresh
		dirs = append(dirs, fields[0])
	}
	slices.Sort(dirs)
	return dirs, fresh
}

// SnapshotRoom says why h has no room for a snapshot, or returns nil.
func SnapshotRoom(ctx context.Context, host engine.Observer, h *spec.Host) error {
	_, err := host.Query(ctx, roomCommand(h))
	return err
}

// roomCommand returns a command that fails unless twice the data's size is free, so that a snapshot does not fill the disk.
func roomCommand(h *spec.Host) engine.Command {
	return engine.Sh(`set -e
need=$(( $(stat -c %%s %s) * 2 / 1048576 + 100 ))
d=%s; while [ ! -d "$d" ]; do d=$(dirname "$d"); done
free=$(( $(stat -f -c '%%a * %%S' "$d") / 1048576 ))
[ "$free" -ge "$need" ] || { echo "$d has $free MB free, and a snapshot of etcd needs $need MB; make room, or set etcd_backup_prefix" >&2; exit 1; }
`, path.Join(h.Paths.EtcdData, "member/snap/db"), Of(h).BackupDir)
}

func snapshotCommand(h *spec.Host, dir, occasion string, expired []string) engine.Command {
	admin, partial := spec.EtcdAdminPair(h.Machine), path.Join(Of(h).BackupDir, ".etcd-snapshot.spray-new")
	cmd := roomCommand(h)
	cmd.Script += engine.Sh(`export ETCDCTL_API=3; bin=%s; partial=%s
mkdir -p %s; umask 077; rm -rf "$partial"; mkdir "$partial"; trap 'rm -rf "$partial"' EXIT
"$bin/etcdctl" --endpoints %s --cacert %s --cert %s --key %s --command-timeout 10m snapshot save "$partial/snapshot.db"
tool=etcdctl; [ ! -x "$bin/etcdutl" ] || tool=etcdutl
"$bin/$tool" snapshot status "$partial/snapshot.db"
printf %%s %s > "$partial"/%s; sync "$partial"/*; mv -T "$partial" %s
`, h.Paths.Bin, partial, Of(h).BackupDir, "https://"+layout.Loopback(layout.EtcdClientPort),
		layout.EtcdCA(h.Paths).Cert, admin.Cert, admin.Key, occasion, snapshotMark, dir).Script
	for _, old := range expired {
		cmd.Script += engine.Sh("rm -f %s %s; rmdir %s || :\n", path.Join(old, "snapshot.db"), path.Join(old, snapshotMark), old).Script
	}
	return cmd
}
