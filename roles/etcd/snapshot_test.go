package etcd

import (
	"fmt"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/spec"
)

const (
	inBackups = "cd '/var/my backups'; "
	// listing shows the old directories' days, and then how many new ones there are.
	listing = inBackups + "echo $(ls -A | sed 's/^etcd-2001-01-//; s/^etcd-20[2-9].*/new/')"
)

// withSnapshots returns a member that has spray's snapshots of the 1st to the 6th of a month long ago.
func withSnapshots(t *testing.T) *stepstest.Sandbox {
	host := stepstest.New(t, "dirname", "touch")
	files := map[string]string{member().Paths.EtcdData + "/member/snap/db": "data"}
	for day := 1; day <= 6; day++ {
		dir := fmt.Sprint(Of(member()).BackupDir, "/etcd-2001-01-0", day)
		files[dir+"/snapshot.db"], files[dir+"/"+snapshotMark] = "old", ""
	}
	host.Write(files)
	host.Stub("/usr/local/bin/etcdctl", `for last; do :; done; case "$*" in *"snapshot save"*) echo saved > "$last";; esac`)
	return host
}

// keeping takes a snapshot on a member that keeps so many.
func keeping(keep int, name string) engine.Step {
	h := member()
	Of(h).Snapshots = keep
	return Steps{Cluster: new(spec.Cluster)}.saveSnapshot(h, name)
}

func TestSnapshotKeepsAllOrOne(t *testing.T) {
	host := withSnapshots(t)
	host.Converge(keeping(0, "one"))
	host.Want(listing, "01 02 03 04 05 06 new")
	host.Converge(keeping(1, "another"))
	host.Want(listing+"; cat */"+snapshotMark, "new\nanother")
}

func TestSnapshotKeepsFiveAndNeverDeletesAnothers(t *testing.T) {
	host := withSnapshots(t)
	host.Write(map[string]string{
		"/var/my backups/etcd-2001-01-00/snapshot.db": "the operator's",
		"/var/my backups/etcd-2001-01-02/notes":       "the operator's",
	})
	host.Converge(keeping(5, "upgrade to v1.33.0"))
	host.Want(listing, "00 02 03 04 05 06 new")
	host.Want(inBackups+"ls -A etcd-2001-01-02; ls */"+snapshotMark+" | grep -c .", "notes\n5")
	host.Want(inBackups+"cat etcd-2001-01-00/snapshot.db", "the operator's")
	host.Want(inBackups+"cat etcd-20[2-9]*/snapshot.db; stat -c %a etcd-20[2-9]*", "saved\n700")
}

func TestASnapshotThatFailsCostsNoOldOne(t *testing.T) {
	host := withSnapshots(t)
	host.Stub("/usr/local/bin/etcdutl", "echo hash mismatch >&2; exit 1")
	host.Fails(keeping(5, ""), "hash mismatch")
	host.Want(listing, "01 02 03 04 05 06")

	host.Stub("/usr/local/bin/stat", `case "$1" in -f) echo '50 * 1048576';; *) exec /usr/bin/stat "$@";; esac`)
	host.Fails(keeping(5, ""), "has 50 MB free", "etcd_backup_prefix")
	host.Want(listing, "01 02 03 04 05 06")
}

func TestOnlyAFreshSnapshotOfTheSameOccasionServesAgain(t *testing.T) {
	host := withSnapshots(t)
	host.Sh(inBackups + "printf recent > etcd-2001-01-06/" + snapshotMark + "; f=etcd-2001-01-05/" + snapshotMark + "; printf stale > $f; touch -d '-61 minutes' $f")
	for occasion, want := range map[string]int{"recent": 0, "stale": 1, "another": 1, "": 1} {
		if changes, err := keeping(5, occasion).Plan(t.Context(), host); err != nil || len(changes) != want {
			t.Errorf("for %q: %v, %v; want %d changes", occasion, changes, err, want)
		}
	}
}

func TestTheSnapshotOfTheLastHopOutlastsTheCount(t *testing.T) {
	host := withSnapshots(t)
	host.Sh(inBackups + "printf 'upgrade to v1.32.0' > etcd-2001-01-01/" + snapshotMark + "; printf 'upgrade to v1.33.0' > etcd-2001-01-02/" + snapshotMark)
	host.Converge(keeping(1, "another"))
	host.Want(listing, "02 new")
	host.Converge(keeping(1, "upgrade to v1.34.0"))
	host.Want(listing, "new")
}
