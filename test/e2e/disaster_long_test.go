//go:build e2e && long

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// controlPlaneRuns shows which etcd and API server a host runs.
	controlPlaneRuns = "pgrep -x etcd || :; pgrep -x kube-apiserver || :"
	asideData        = "cd /var/lib/etcd; sha256sum member.aside-*/snap/db 2>/dev/null || :"
	loginPassword    = "swordfish-in-the-clear"
)

var threePlanes = numbered("cp", 3)

func TestDisaster(t *testing.T) {
	l := newLab(t, shape{name: "disaster", controlPlanes: 3, workers: 1})
	l.step("install", func(t *testing.T) {
		l.setVars(t, "backups", "etcd_backup_schedule_count: 2\n")
		l.spray(t, exitDone, "cluster")
		l.keepLogin(t)
		l.note(t, "kept")
	})
	l.step("backup", func(t *testing.T) {
		l.spray(t, exitDone, "etcd", "backup", l.file("backup.tar.gz"))
		info, err := os.Stat(l.file("backup.tar.gz"))
		must(t, err)
		equal(t, "the backup's mode", info.Mode(), 0o600)
		_, err = l.etcdctl("cp2", "snapshot save /root/plain.db")
		must(t, err)
		l.fetch(t, "cp2", "/root/plain.db", "plain.db")
	})
	t.Run("timer", l.scheduledBackups)
	t.Run("damaged", l.damagedBackups)
	t.Run("cut off", l.recoverRefuses)
	l.step("blank restore", l.restoreOntoBlankHosts)
	l.step("recover", l.recoverFromOne)
	l.step("plain restore", l.restorePlainSnapshot)
}

func (l *lab) file(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) fetch(t *testing.T, host, path, name string) {
	t.Helper()
	content, err := l.command(t.Context(), "exec", host, "--", "cat", path).Output()
	must(t, err)
	l.write(t, name, string(content))
}

func (l *lab) note(t *testing.T, name string) {
	t.Helper()
	create(t, l.api(t).CoreV1().ConfigMaps(namespace).Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: appLabels("note")}})
}

func (l *lab) revision(t *testing.T, host string) int64 {
	t.Helper()
	out, err := l.etcdctl(host, "get health -w json")
	must(t, err)
	var answer struct{ Header struct{ Revision int64 } }
	must(t, json.Unmarshal([]byte(out), &answer))
	return answer.Header.Revision
}

// wantRevived checks a cluster whose clients had seen that revision, and that should have just those notes.
func (l *lab) wantRevived(t *testing.T, began time.Time, seen int64, members []string, notes ...string) {
	t.Helper()
	l.client = nil
	var found []string
	for _, m := range list(t, l.api(t).CoreV1().ConfigMaps(namespace).List).Items {
		if m.Labels["app"] == "note" {
			found = append(found, m.Name)
		}
	}
	equal(t, "the notes", found, notes)
	secret := obtain(t, "the Secret", func(ctx context.Context) (*corev1.Secret, error) {
		return l.api(t).CoreV1().Secrets(namespace).Get(ctx, "login", metav1.GetOptions{})
	})
	equal(t, "the Secret", string(secret.Data["password"]), loginPassword)
	if stored, err := l.etcdctl(members[0], "get /registry/secrets/default/login"); err != nil || !strings.Contains(stored, "k8s:enc:") || strings.Contains(stored, loginPassword) {
		t.Errorf("the Secret is not encrypted in etcd: %v", err)
	}

	l.wantEtcd(t, members...)
	if now := l.revision(t, members[0]); now <= seen {
		t.Errorf("the revision has gone from %d to %d", seen, now)
	}
	if _, err := l.etcdctl(members[0], fmt.Sprint("get health --rev ", seen)); err == nil || !strings.Contains(err.Error(), "compacted") {
		t.Errorf("a read at revision %d: %v; want it compacted", seen, err)
	}
	lease, err := l.api(t).CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), "worker1", metav1.GetOptions{})
	must(t, err)
	if !lease.Spec.RenewTime.After(began) || !isReady(l.nodes(t)["worker1"]) {
		t.Errorf("worker1 last reported at %s, and is %+v", lease.Spec.RenewTime, readiness(l.nodes(t)["worker1"]))
	}
	for _, host := range members {
		equal(t, "what is left on "+host, l.sh(t, host, "grep -rlsi 'force.new.cluster' /etc/etcd.env /etc/systemd /etc/kubernetes /var/lib/spray /run/*.env || :\n"+
			"ls -d /var/lib/spray/v1/revival.json /var/lib/etcd/spray-* 2>/dev/null || :"), "")
	}
}

func (l *lab) scheduledBackups(t *testing.T) {
	const all = "ls /var/backups/spray-etcd-*"
	l.sh(t, "cp1", "for day in 1 2; do : >/var/backups/spray-etcd-cp1-2001010${day}T000000Z.tar.gz; done")
	onCP1 := []string{"cluster", "--tags", "etcd-backup", "--limit", "cp1"}
	l.spray(t, exitDone, append(onCP1, "-e", "etcd_backup_schedule=*:*:0/5")...)
	eventually(t, "the timer to displace both old backups", func(context.Context) error {
		names := strings.Fields(l.sh(t, "cp1", all))
		if len(names) != 2 || strings.Contains(names[0], "-2001") {
			return fmt.Errorf("there are %s", names)
		}
		return nil
	})
	l.spray(t, exitDone, append(onCP1, "-e", `{"etcd_backup_schedule": ""}`)...)
	equal(t, "the timer's units", l.sh(t, "cp1", "systemctl list-units --no-legend 'spray-etcd-*'; find /etc/systemd -name 'spray-etcd-*'"), "")
	written := strings.Fields(l.sh(t, "cp1", all))
	l.fetch(t, "cp1", written[len(written)-1], "scheduled.tar.gz")
	unchanged := l.watch(t, controlPlaneRuns+"; ls /var/lib/etcd /var/lib/spray/v1", threePlanes...)
	l.spray(t, exitDone, "etcd", "restore", l.file("scheduled.tar.gz"), "--dry-run").says(t, "has revision")
	unchanged()
	equal(t, "the scheduled backup's members", strings.Fields(l.sh(t, "cp1", "tar -tf "+written[len(written)-1]+" | sort")), []string{
		"SHA256SUMS", "ca.crt", "ca.key", "defaults", "etcd-ca.crt", "etcd-ca.key", "front-proxy-ca.crt", "front-proxy-ca.key",
		"sa.key", "sa.pub", "secrets_encryption.yaml", "snapshot.db", "spray-backup",
	})
}

func (l *lab) damagedBackups(t *testing.T) {
	unchanged := l.watch(t, controlPlaneRuns+"; ls /var/lib/etcd", threePlanes...)
	for _, name := range []string{"backup.tar.gz", "plain.db"} {
		whole, err := os.ReadFile(l.file(name))
		must(t, err)
		flipped := slices.Clone(whole)
		flipped[len(whole)/2] ^= 0xff
		for _, content := range [][]byte{whole[:len(whole)/2], whole[:len(whole)-32], flipped} {
			l.write(t, "damaged", string(content))
			l.spray(t, exitUsage, "etcd", "restore", l.file("damaged"), "--yes")
		}
	}
	l.spray(t, exitUsage, "etcd", "restore", l.file("backup.tar.gz")).says(t, "--yes")
	unchanged()
}

func (l *lab) recoverRefuses(t *testing.T) {
	const rule = " INPUT -s " + bridge + " -p tcp --dport 22 -j REJECT --reject-with tcp-reset"
	unchanged := l.watch(t, controlPlaneRuns, threePlanes...)
	for _, host := range threePlanes[1:] {
		l.arrange(t, host, "iptables -I"+rule, "iptables -D"+rule)
	}
	l.spray(t, exitFailed, "etcd", "recover", "--yes").says(t, "has a quorum")
	l.spray(t, exitFailed, "etcd", "recover", "--yes", "--dead", "cp2,cp3").says(t, "has a quorum")
	l.spray(t, exitFailed, "etcd", "restore", l.file("backup.tar.gz"), "--yes").says(t, "--dead cp2", "--dead cp3")
	l.spray(t, exitFailed, "etcd", "restore", l.file("backup.tar.gz"), "--yes", "--dead", "cp2,cp3").says(t, "is not dead")
	unchanged()

	// Now no member that the operator can ask knows of the quorum.
	l.arrange(t, "cp1", "systemctl stop etcd", "systemctl start etcd")
	l.spray(t, exitFailed, "etcd", "recover", "--yes").says(t, "--dead cp2")
	l.spray(t, exitFailed, "etcd", "recover", "--yes", "--dead", "cp2,cp3").says(t, "is not dead")
}

// killAfter runs a command until it has made a change whose summary begins so.
func (l *lab) killAfter(t *testing.T, summary string, args ...string) {
	t.Helper()
	r := l.start(t, append(args, "-o", "json")...)
	r.until(t, summary, func() bool { return len(r.changed(summary)) > 0 })
	r.kill(t)
}

func (l *lab) restoreOntoBlankHosts(t *testing.T) {
	l.note(t, "lost")
	seen, worker := l.revision(t, "cp1"), l.watch(t, services, "worker1")
	l.do(t, "wipe", "cp1", "cp2", "cp3")
	began := time.Now()
	l.spray(t, exitFailed, "cluster").says(t, "spray etcd restore")
	l.spray(t, exitFailed, "etcd", "restore", l.file("plain.db"), "--yes").says(t, "has the key of the cluster CA")
	l.spray(t, exitDone, "etcd", "restore", l.file("backup.tar.gz"), "--yes")
	l.wantRevived(t, began, seen, threePlanes, "kept")
	worker()
	l.probe(t, "worker1", corev1.DNSClusterFirst, "sleep", "0")
	equal(t, "changes afterwards", l.spray(t, exitDone, "cluster").recap(t).Changed, 0)
}

func (l *lab) recoverFromOne(t *testing.T) {
	l.note(t, "newer")
	seen := l.revision(t, "cp3")
	l.do(t, "wipe", "cp1", "cp2")
	began := time.Now()
	l.killAfter(t, "take a snapshot", "etcd", "recover", "--yes")
	l.spray(t, exitFailed, "cluster").says(t, "`spray etcd recover` again")
	l.spray(t, exitDone, "etcd", "recover", "--yes").says(t, "Going on from /var/lib/etcd/member")
	l.wantRevived(t, began, seen, threePlanes, "kept", "newer")
}

// restorePlainSnapshot has one host dead, and is killed twice: before the new data serves, and after it has taken a write.
func (l *lab) restorePlainSnapshot(t *testing.T) {
	restore := []string{"etcd", "restore", l.file("plain.db"), "--yes", "--dead", "cp1", "--timeout", "2"}
	seen, began := l.revision(t, "cp3"), time.Now()
	l.do(t, "stop", "cp1")
	aside := l.sh(t, "cp3", asideData)
	l.killAfter(t, "set etcd's data aside", restore...)
	l.killAfter(t, "start kube-apiserver", restore...)
	l.client = newClient(t, l.config(t, "cp2", "cp3"))
	l.note(t, "meanwhile")
	l.spray(t, exitDone, restore...).says(t, "keeps it", "cp1 must not start again")
	l.wantRevived(t, began, seen, threePlanes[1:], "kept", "meanwhile")
	after := l.sh(t, "cp3", asideData)
	if contains(t, "the data set aside", after, aside); aside == "" || strings.Count(after, "\n") != strings.Count(aside, "\n")+1 {
		t.Errorf("set aside on cp3 before:\n%s\nand after:\n%s", aside, after)
	}
	if strings.Contains(l.sh(t, "cp2", "grep etcd-servers "+apiServerManifest), address("cp1")) {
		t.Error("the API servers would use the dead member, should it come back")
	}
}
