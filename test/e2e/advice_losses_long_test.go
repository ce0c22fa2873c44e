//go:build e2e && long

package e2e

import (
	"context"
	"testing"
)

// adviceOnLosses has a cluster of cp2 alone.
func adviceOnLosses(_ *testing.T, l *lab) {
	const (
		restore  = "etcd restore FILE"
		revival  = "/var/lib/spray/v1/revival.json"
		founding = "/var/lib/spray/v1/founding.json"
	)
	p := &patient{lab: l, members: []string{"cp2"}}
	killIn := func(t *testing.T, step string, args ...string) {
		t.Helper()
		l.killAt(t, func(e event) bool { return e.Step == step }, append(args, "--yes")...)
		l.sh(t, "cp2", "flock /run/spray.lock true")
	}
	p.mend("key", func(t *testing.T) {
		_, err := l.etcdctl("cp2", "snapshot save /root/plain.db")
		must(t, err)
		l.fetch(t, "cp2", "/root/plain.db", "plain.db")
		l.sh(t, "cp2", "rm /etc/kubernetes/ssl/sa.key; systemctl stop etcd")
		said := l.refused(t, "cluster").advises(t, "a new one would break the cluster") + l.refused(t, "etcd recover").advises(t, "bring back a host that has it, or use")
		l.refused(t, "etcd restore "+l.file("plain.db")).advises(t, "use a file of `spray etcd backup`")
		l.follow(t, said, restore)
	})
	p.mend("data", func(t *testing.T) {
		l.sh(t, "cp2", "systemctl stop etcd; mv /var/lib/etcd/member /root; rm -rf /var/lib/etcd/*")
		said := l.refused(t, "cluster").advises(t, "no reachable one has its etcd data") + l.refused(t, "etcd recover").advises(t, "no reachable etcd host has any data")
		l.sh(t, "cp2", "mv /root/member /var/lib/etcd; for f in /var/lib/etcd/member/*/*; do echo damaged >$f; done")
		said += l.refused(t, "etcd recover").advises(t, "no member's data can be used")
		l.sh(t, "cp2", "rm -r /var/lib/etcd/*")
		killIn(t, "revival/placed", "etcd", "restore", l.file(backupFile))
		l.follow(t, said+l.refused(t, "cluster").advises(t, "a restore of etcd is unfinished; run `%s` again"), restore)
	})
	p.mend("recovery_killed", func(t *testing.T) {
		l.sh(t, "cp2", "systemctl stop etcd")
		killIn(t, "revival/placed", "etcd", "recover")
		said := l.refused(t, "cluster").advises(t, "a recovery of etcd is unfinished")
		l.sh(t, "cp2", "echo damaged >"+revival)
		said += l.refused(t, "etcd recover").advises(t, "delete it, and run `spray etcd restore` or")
		l.sh(t, "cp2", "rm "+revival)
		l.follow(t, said, "etcd recover")
	})
	p.mend("all_keys", func(t *testing.T) {
		l.sh(t, "cp2", "rm -r /etc/kubernetes/ssl/* /etc/ssl/etcd/ssl/*")
		said := l.refused(t, "cluster").advises(t, "but no host has that cluster's keys")
		l.sh(t, "cp2", "systemctl stop etcd; rm -r /var/lib/etcd/*")
		l.follow(t, said+l.refused(t, "cluster").advises(t, "has joined a cluster whose keys no host has"), restore)
	})
	p.mend("corrupt", func(t *testing.T) {
		l.raiseCorrupt(t, "cp2", "0")
		l.refused(t, "etcd recover").says(t, "CORRUPT")
		l.follow(t, toldBy(l.findings(t, "alarm CORRUPT")...).advises(t, "knows of no member with sound data"), restore)
		l.writeSecret(t, unique("after"))
	})
	p.mend("from_blank", func(t *testing.T) {
		said := l.refused(t, "remove-node cp2").advises(t, "that would remove the last control plane; add another")
		l.writeEntries(t, "hosts.yaml", append(l.entries("cp2"), entry{name: "cp3", machine: "cp3", groups: []string{"kube_control_plane", "kube_node"}}))
		said += l.refused(t, "remove-node cp2").advises(t, "that would remove the last etcd member")
		l.enlist(t, "cp2")
		l.follow(t, said, "reset")

		l.killAfter(t, "write "+founding, "cluster")
		l.sh(t, "cp2", "flock /run/spray.lock true; echo damaged >"+founding)
		said = l.refused(t, "cluster").advises(t, "clear the unfinished installation")
		l.sh(t, "cp2", "rm "+founding)
		l.follow(t, said, "reset")

		said = l.start(t, "certs", "check").wait(t, exitFailed).advises(t, "the hosts have no certificates") +
			toldBy(l.findings(t, "run no cluster")...).advises(t, "%s installs one") +
			l.refused(t, "scale").advises(t, "or finishes an installation")
		l.killAfter(t, "write "+founding, "cluster")
		l.sh(t, "cp2", "flock /run/spray.lock true")
		said += l.refused(t, restore).advises(t, "an installation is unfinished on these hosts")
		said = l.follow(t, said, "cluster "+skipPods).advises(t, "flannel does not run here yet")
		obtain(t, "flannel to run", func(context.Context) (string, error) { return l.try("cp2", "test -e /run/flannel/subnet.env") })
		l.follow(t, said, "cluster")
		l.awaitHealth(t)

		l.follow(t, l.refused(t, restore).advises(t, "the backup is of another cluster"), "reset")
		l.spray(t, exitDone, "etcd", "restore", l.file(backupFile), "--yes")
	})
}

// raiseCorrupt does what etcd's own check does when it finds that the data of the member with that ID differs.
func (l *lab) raiseCorrupt(t *testing.T, host, member string) {
	t.Helper()
	l.askEtcd(t, host, "POST", "/v3/maintenance/alarm", `-d '{"action": "ACTIVATE", "alarm": "CORRUPT", "memberID": "`+member+`"}'`)
}
