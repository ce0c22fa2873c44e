package etcd

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const (
	// snapshotMark is in the directory of each snapshot that spray has taken, and holds its occasion. The name carries the format's version.
	snapshotMark = ".spray-v1"
	// snapshotFresh is how long a snapshot serves a run that carries on from an interrupted one.
	snapshotFresh = time.Hour
)

// SaveSnapshot returns the step of the cluster that saves a snapshot on the first healthy member.
func SaveSnapshot(g *graph.Builder, occasion string) engine.Step {
	members := g.Members(g.Cluster.EtcdHosts())
	i := max(0, slices.IndexFunc(members, func(host *spec.Host) bool {
		m := g.Live.Etcd.Member(host.Name, "")
		return m != nil && m.Healthy()
	}))
	return graph.OnHost(g.Survey.Host(members[i].Name), For(g).saveSnapshot(members[i], occasion))
}

// saveSnapshot returns the step that saves and verifies a snapshot on h. A fresh one for the same occasion, if that is
// not empty, is not taken again. It deletes only spray's own, and never the one that an undo of the last hop needs.
func (r Steps) saveSnapshot(h *spec.Host, occasion string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		all, err := listSnapshots(ctx, host, h)
		if err != nil || occasion != "" && slices.ContainsFunc(all, func(s snapshot) bool { return s.occasion == occasion && s.age < snapshotFresh }) {
			return nil, err
		}
		dir := path.Join(Of(h).BackupDir, "etcd-"+time.Now().UTC().Format("2006-01-02_15:04:05.000"))
		var expired []string
		lastHop := snapshot{}
		for _, s := range append(all, snapshot{occasion: occasion}) {
			if strings.HasPrefix(s.occasion, "upgrade to ") {
				lastHop = s
			}
		}
		for i, s := range all {
			if kept := Of(h).Snapshots; kept > 0 && i < len(all)+1-kept && s != lastHop {
				expired = append(expired, s.dir)
			}
		}
		return []engine.Change{steps.Run("save a snapshot of etcd as "+dir+"/snapshot.db", snapshotCommand(h, dir, occasion, expired))}, nil
	})
}

type snapshot struct {
	dir, occasion string
	age           time.Duration
}

// listSnapshots returns spray's snapshots on h, oldest first.
func listSnapshots(ctx context.Context, host engine.Observer, h *spec.Host) (all []snapshot, _ error) {
	out, err := host.Query(ctx, engine.Sh(`now=$(date +%%s)
for f in %s/etcd-*/%s; do [ ! -f "$f" ] || printf '%%s\t%%s\t%%s\n' "${f%%/*}" $((now - $(stat -c %%Y "$f"))) "$(cat "$f")"; done`, Of(h).BackupDir, snapshotMark))
	for line := range strings.Lines(out) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 3); len(fields) == 3 {
			age, _ := strconv.Atoi(fields[1])
			all = append(all, snapshot{fields[0], fields[2], time.Duration(age) * time.Second})
		}
	}
	slices.SortFunc(all, func(a, b snapshot) int { return strings.Compare(a.dir, b.dir) })
	return all, err
}

// Fetched is a snapshot that has been brought from a host to this machine.
type Fetched struct {
	*backup.Snapshot
	// Location is HOST:PATH.
	Location string
	Age      time.Duration
}

// FetchSnapshot returns the newest snapshot whose occasion begins so, or nil if no reachable member has one. The caller closes it.
func FetchSnapshot(ctx context.Context, s *survey.Survey, c *spec.Cluster, occasion string) (*Fetched, error) {
	var newest snapshot
	var holder *survey.Host
	for _, h := range spec.Surveyed(c.EtcdHosts()) {
		all, err := listSnapshots(ctx, s.Host(h.Name).Target, h)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		for _, own := range all {
			if strings.HasPrefix(own.occasion, occasion) && (holder == nil || own.age <= newest.age) {
				newest, holder = own, s.Host(h.Name)
			}
		}
	}
	if holder == nil {
		return nil, nil
	}
	file := path.Join(newest.dir, "snapshot.db")
	got, err := backup.Receive(os.TempDir(), func(w io.Writer) error { return holder.Target.Download(ctx, file, w) })
	if err != nil {
		return nil, fmt.Errorf("%s:%s cannot be used: %w", holder.Name, file, err)
	}
	return &Fetched{got, holder.Name + ":" + file, newest.age}, nil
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
