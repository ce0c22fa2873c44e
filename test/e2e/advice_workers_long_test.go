//go:build e2e && long

package e2e

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
)

func adviceOnWorkers(_ *testing.T, l *lab) {
	p := &patient{lab: l, members: []string{"cp1", "worker1"}}
	p.mend("etcd_stopped", func(t *testing.T) {
		l.sh(t, "cp1", "systemctl stop etcd")
		said := l.spray(t, exitFailed, "etcd", "backup", l.file("other.tar.gz")).advises(t, "brings back a lost quorum") +
			l.refused(t, "scale").advises(t, "`spray status` shows why") +
			l.refused(t, "reboot worker1").advises(t, "no node can be drained without it") +
			toldBy(l.findings(t, "no etcd member answers")...).advises(t, "replaces data that is lost")
		l.follow(t, said, "cluster")
	})
	p.mend("reset_worker", func(t *testing.T) {
		said := l.spray(t, exitDone, "reset", "--limit", "worker1", "--yes").advises(t, "is not drained, and its Node stays")
		said = l.follow(t, said, "remove-node worker1").advises(t, "If the inventory still has") +
			l.refused(t, "certs renew --force --limit worker1").advises(t, "adds a host that has not joined") +
			toldBy(l.findings(t, "worker1 has not joined")...).advises(t, "%s adds it")
		l.follow(t, said, "scale")
	})
	p.mend("renamed_worker", func(t *testing.T) {
		l.spray(t, exitDone, "remove-node", "worker1", "--yes", "-e", "reset_nodes=false")
		l.writeEntries(t, "hosts.yaml", renamed("worker1").hosts(l.entries(p.members...)))
		l.follow(t, l.refused(t, "cluster").advises(t, "clears the machine"), "reset --limit new-worker1")
		l.wantBlank(t, "worker1")
		l.enlist(t, p.members...)
		l.spray(t, exitDone, "scale")
	})
	p.mend("restore_among_workers", func(t *testing.T) {
		l.spray(t, exitDone, "etcd", "backup", l.file(backupFile), "--overwrite")
		l.enlist(t, l.hosts()...)
		l.skipPodRange(t) // the restore's controller manager begins anew
		l.spray(t, exitDone, "scale")
		l.do(t, "stop", "worker1")
		r := l.spray(t, exitDone, "etcd", "restore", l.file(backupFile), "--yes")
		said := r.advises(t, "may get another pod range", "run `spray cluster` when it is back")
		equal(t, "nodes with another range", r.changed("restart the node's pods"), []string{"worker2"})
		l.do(t, "start", "worker1")
		l.follow(t, said, "cluster")
		l.wantTraffic(t, "worker1", "worker2")
		l.follow(t, said, "reboot worker2")
		p.wantMended(t)

		const record = "/var/lib/spray/v1/etcd-replaced.json"
		l.sh(t, "worker2", "echo damaged >"+record)
		said = l.refused(t, "cluster").advises(t, "copies it from another host")
		l.sh(t, "worker2", "rm "+record)
		l.follow(t, said, "cluster")
		equal(t, "the record", l.sh(t, "worker2", "cat "+record), l.sh(t, "cp1", "cat "+record))

		l.enlist(t, p.members...)
		l.follow(t, l.spray(t, exitDone, "cluster").advises(t, "of the cluster, but not in the inventory"), "remove-node worker2")
	})
	p.mend("node_made_anew", func(t *testing.T) {
		l.deploy(t, server("stays", 1, "worker1"))
		before := l.podsOf(t, "app=stays")[0]
		l.adminKubectl(t, "delete node worker1")
		l.skipPodRange(t)
		l.sh(t, "worker1", "systemctl restart kubelet")
		equal(t, "nodes with another range", l.spray(t, exitDone, "cluster", "--yes").changed("restart the node's pods"), []string{"worker1"})
		eventually(t, "the pod to answer at a new address", func(context.Context) error {
			_, err := l.try("cp1", "curl -fsS -m 2 http://"+l.podsOf(t, "app=stays")[0].Status.PodIP+":8080/")
			return err
		})
		equal(t, "the pod", l.podsOf(t, "app=stays")[0].UID, before.UID)

		// So a restore leaves a Node whose host has been replaced since the backup.
		l.adminKubectl(t, `annotate --overwrite node worker1 'flannel.alpha.coreos.com/backend-data={"VNI":1,"VtepMAC":"02:00:00:00:00:01"}'`)
		equal(t, "restarts of flannel", l.spray(t, exitDone, "cluster").changed("restart flannel"), []string{"worker1"})

		// So a Node is left that was made anew, and has got its old range again.
		l.adminKubectl(t, "annotate node worker1 flannel.alpha.coreos.com/backend-type- flannel.alpha.coreos.com/backend-data-")
		equal(t, "restarts of flannel", l.spray(t, exitDone, "cluster").changed("restart flannel"), []string{"worker1"})
		l.sh(t, "cp1", "curl -fsS -m 10 http://"+l.podsOf(t, "app=stays")[0].Status.PodIP+":8080/")
	})
	p.mend("dead_workers", func(t *testing.T) {
		l.enlist(t, l.hosts()...)
		l.spray(t, exitDone, "scale")
		l.do(t, "stop", "worker1", "worker2")
		said := toldBy(l.findings(t, "worker2 cannot be reached")...).advises(t, "or if it is gone for good, take it out") +
			l.refused(t, "upgrade --to "+defaultVersion).advises(t, "an upgrade needs every host")
		l.awaitSilence(t, "worker1")
		l.awaitSilence(t, "worker2")
		said = l.follow(t, said, "remove-node worker2").advises(t, "should it come back, keep it off the network", "brings it up to date")
		l.do(t, "start", "worker1", "worker2")
		l.follow(t, said, "reset --limit worker2")
		l.wantBlank(t, "worker2")
		l.enlist(t, p.members...)
		l.follow(t, said, "scale")
	})
	p.mend("certificates", func(t *testing.T) {
		l.sh(t, "worker1", "cd /etc/kubernetes; rm ssl/ca.crt kubelet.conf")
		said := l.refused(t, "certs renew --force").advises(t, "so its kubelet would not start again")
		said.has(t, "ca.crt", "kubelet.conf")
		l.follow(t, said, "cluster")

		l.sh(t, "cp1", "echo damaged >/etc/kubernetes/ssl/apiserver-kubelet-client.crt")
		l.followCertsAdvice(t, "apiserver-kubelet-client.crt").advises(t, "writes what is damaged")

		l.setVars(t, "case", "event_ttl_duration: 2h\n")
		l.follow(t, l.refused(t, "certs renew --force").advises(t, "or along with the renewal by"), "cluster")
		said = l.spray(t, exitDone, "certs", "renew", "--force").advises(t, "brings yours up to date")
		l.paste(t, "export KUBECONFIG="+filepath.Join(t.TempDir(), "config")+"; spray "+strings.Join(said.command(t, "kubeconfig"), " ")+" && kubectl get nodes")
	})
	p.mend("resolver_loop", func(t *testing.T) {
		l.setVars(t, "case", "resolvconf_mode: host_resolvconf\nkube_resolv_conf: /etc/resolv.conf\n")
		l.follow(t, l.refused(t, "cluster --limit worker1").advises(t, "on all nodes, or set upstream_dns_servers"), "cluster")
		l.wantName(t, "worker1", "mirror.lab", bridge)
	})
	p.mend("other_dns", func(t *testing.T) {
		l.adminKubectl(t, "-n kube-system delete deployment coredns")
		l.adminKubectl(t, "-n kube-system create deployment coredns --replicas 0 --image "+probeImage)
		said := l.spray(t, exitDone, "cluster", "--dry-run").advises(t, "delete its Deployment and its Service")
		l.adminKubectl(t, "-n kube-system delete deployment,service coredns")
		l.follow(t, said, "cluster")
	})
}

// skipPodRange has the controller manager, which hands out ranges in turn, pass over the next one.
func (l *lab) skipPodRange(t *testing.T) {
	t.Helper()
	l.adminKubectl(t, `create -f - <<'END'
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "between"}}
END`)
	l.adminKubectl(t, "wait --timeout 3m --for jsonpath={.spec.podCIDR} node/between")
	l.adminKubectl(t, "delete node between")
}
