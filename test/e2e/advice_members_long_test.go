//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// TestAdviceOnMembers follows what spray advises of three control planes, which hold etcd.
func TestAdviceOnMembers(t *testing.T) {
	l := newLab(t, shape{name: "advice-members", controlPlanes: 3, workers: 1})
	p := &patient{lab: l, members: l.hosts()}
	l.setVars(t, "a-start", unencrypted) // a case turns it on
	const stop = "systemctl stop etcd"
	leave := func(t *testing.T) {
		t.Helper()
		id := fmt.Sprintf("%x", l.memberID(t, "cp3"))
		obtain(t, "cp3 to leave", func(context.Context) (string, error) { return l.etcdctl("cp1", "member remove "+id) })
		l.sh(t, "cp3", stop)
	}
	// startBlank starts cp3's etcd by hand, without data.
	startBlank := func(t *testing.T, settings string) {
		t.Helper()
		l.sh(t, "cp3", stop+"; rm -r /var/lib/etcd/member")
		l.put(t, "cp3", "/run/etcd-bootstrap.env", settings+"\n")
		l.sh(t, "cp3", "systemctl start etcd; rm /run/etcd-bootstrap.env")
	}
	peers := func(hosts ...string) string {
		for i, host := range hosts {
			hosts[i] = host + "=https://" + address(host) + ":2380"
		}
		return "ETCD_INITIAL_CLUSTER=" + strings.Join(hosts, ",")
	}

	p.mend("stopped", func(t *testing.T) {
		l.sh(t, "cp3", stop)
		l.follow(t, l.refused(t, "etcd recover").advises(t, "so a recovery could only lose writes")+
			l.refused(t, "remove-node cp1").advises(t, "`spray cluster` starts it again, and"), "cluster")

		l.observe(t, stop, "cp2", "cp3")
		toldBy(l.findings(t, "etcd has no quorum")...).advises(t, "if too few members can come back")
		l.follow(t, l.spray(t, exitDone, "etcd", "recover", "--dry-run").advises(t, "Most members still have their data"), "cluster")
	})
	p.mend("last_that_works", func(t *testing.T) {
		l.sh(t, "cp2", "echo damaged >/etc/kubernetes/ssl/front-proxy-ca.crt")
		l.followCertsAdvice(t, "front-proxy-ca.crt").advises(t, "if another control plane has that CA")

		l.observe(t, "rm "+apiServerManifest+"; kill -9 $(pgrep -x kube-apiserver)", "cp1", "cp2")
		l.follow(t, l.refused(t, "remove-node cp3").advises(t, "the last control plane that works"), "cluster")
	})
	p.mend("learner", func(t *testing.T) {
		leave(t)
		obtain(t, "cp3 to be added", func(context.Context) (string, error) {
			return l.etcdctl("cp1", "member add cp3 --learner --peer-urls https://"+address("cp3")+":2380")
		})
		startBlank(t, peers("cp1", "cp2", "cp3"))
		l.followAdvice(t, l.findings(t, "still a learner")...).advises(t, "finishes its joining")
	})
	p.mend("corrupt", func(t *testing.T) {
		l.raiseCorrupt(t, "cp1", strconv.FormatUint(l.memberID(t, "cp1"), 10))
		said := toldBy(l.findings(t, "alarm CORRUPT")...).advises(t, "goes on from the members whose data is sound")
		l.follow(t, said, "etcd recover").says(t, "on cp1 has revision", "etcd has found it corrupt")
		l.writeSecret(t, unique("after"))
	})
	p.mend("own_cluster", func(t *testing.T) {
		startBlank(t, peers("cp3")+"\nETCD_INITIAL_CLUSTER_STATE=new")
		said := toldBy(l.findings(t, "a cluster of its own")...).advises(t, "is a cluster of its own") +
			l.refused(t, "cluster").advises(t, "take all of its hosts out with one")
		l.follow(t, said, "remove-node cp3", "scale")
	})
	p.mend("roles", func(t *testing.T) {
		said := l.refused(t, "reset --limit cp3").advises(t, "is a control plane or etcd member of a live cluster")
		l.writeEntries(t, "hosts.yaml", edited(l.entries(p.members...), "cp3", func(e *entry) { e.groups = []string{"kube_node"} }))
		l.follow(t, said+l.refused(t, "cluster").advises(t, "take the host out with"), "remove-node cp3", "scale")
		l.enlist(t, p.members...)
		l.follow(t, l.refused(t, "upgrade --to "+defaultVersion).advises(t, "has not taken all of its roles"), "scale")
	})
	p.mend("no_member", func(t *testing.T) {
		leave(t)
		l.adminKubectl(t, "delete node cp3")
		said := l.refused(t, "cluster").advises(t, "but is no longer a member; clear it with")

		const key = "/etc/kubernetes/ssl/front-proxy-ca.key"
		l.observe(t, "rm "+key, "cp1", "cp2")
		l.refused(t, "reset --limit cp3").says(t, "copy its file to the same place")
		l.put(t, "cp1", key, l.sh(t, "cp3", "cat "+key)+"\n")

		l.follow(t, said, "reset --limit cp3")
		l.spray(t, exitDone, "cluster")
	})
	p.mend("log_deleted", func(t *testing.T) {
		l.sh(t, "cp3", "rm /var/lib/etcd/member/wal/*.wal")
		wantSeverity(t, "problem", l.findings(t, "cp3 runs etcd, but its log is gone")...)
		l.follow(t, l.refused(t, "cluster --limit cp3 -e etcd_heartbeat_interval=200").advises(t, "etcd is running, but its data is not in"), "remove-node cp3", "scale")
	})
	p.mend("dead", func(t *testing.T) {
		l.do(t, "stop", "cp3")
		l.setVars(t, "case", "kube_encrypt_secret_data: true\n")
		l.awaitSilence(t, "cp3")
		said := l.refused(t, "cluster").advises(t, "encryption at rest is turned on only when")
		l.setVars(t, "case", "")
		l.writeEntries(t, "hosts.yaml", edited(l.entries(p.members...), "cp3", func(e *entry) { e.name, e.machine = "gone", "cp19" }))
		l.follow(t, said+l.refused(t, "remove-node gone").advises(t, "belongs to no host; if that is it"), "remove-node gone cp3")
		l.wipe(t, "cp3")
		l.enlist(t, p.members...)
		l.spray(t, exitDone, "cluster", "--yes")
	})
	p.mend("only_old_data", func(t *testing.T) {
		l.do(t, "stop", "cp2", "cp3")
		l.spray(t, exitDone, "etcd", "recover", "--dead", "cp2,cp3", "--yes")
		said := toldBy(l.findings(t, "cp3 cannot be reached")...).advises(t, "it was declared dead, and must not start")
		l.wipe(t, "cp3")
		l.enlist(t, without(p.members, "cp2")...)
		l.follow(t, said, "cluster")

		l.enlist(t, p.members...)
		l.wipe(t, "cp1")
		l.wipe(t, "cp3")
		l.do(t, "start", "cp2")
		l.follow(t, l.refused(t, "cluster").advises(t, "or go on from the older data with"), "etcd recover")
	})
}

func (l *lab) memberID(t *testing.T, host string) uint64 {
	t.Helper()
	out, err := l.etcdctl(host, `endpoint status -w fields | awk '/"MemberID"/ {print $3}'`)
	must(t, err)
	id, err := strconv.ParseUint(out, 10, 64)
	must(t, err)
	return id
}
