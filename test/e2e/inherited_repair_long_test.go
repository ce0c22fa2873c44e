//go:build e2e && long

package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// nodeSettings are files that only a takeover may change.
	nodeSettings = "sha256sum /etc/kubernetes/manifests/*.y*ml /etc/kubernetes/kubelet.env /etc/kubernetes/kubelet-config.yaml /etc/systemd/system/kubelet.service /etc/containerd/config.toml 2>/dev/null || :\n"
	// etcdNames are those in the certificate that a member serves.
	etcdNames = `echo | openssl s_client -connect 127.0.0.1:2379 2>/dev/null | openssl x509 -noout -ext subjectAltName | tail -n 1 | tr -d ' ' | tr , '\n' | sort -u` + "\n"
)

// TestRepairWithoutTakeover renews, restores and recovers a cluster in Kubespray's layout, and takes over nothing but etcd.
func TestRepairWithoutTakeover(t *testing.T) {
	s := kubespray133.shape()
	s.name, s.workers = "repair-inherited", 1
	l := newLab(t, s)
	l.memberName = memberName
	l.step("build", func(t *testing.T) {
		l.buildLikeKubespray(t, kubespray133)
		create(t, l.api(t).CoreV1().Secrets(namespace).Create, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": loginPassword}})
		l.note(t, "kept")
		l.spray(t, exitDone, "etcd", "backup", l.file("backup.tar.gz"), "--overwrite")
	})
	sameSettings := l.watch(t, nodeSettings, inherited...)
	wantNames := func(t *testing.T) {
		t.Helper()
		for _, host := range inherited {
			contains(t, "etcd's names on "+host, l.sh(t, host, etcdNames), "DNS:etcd.kube-system.svc\n", "DNS:cp2", address("cp1"), address("worker1"))
		}
	}
	t.Run("renew_expired", func(t *testing.T) {
		sameEtcd := l.watch(t, "sha256sum /etc/etcd.env", inherited...)
		cas := l.cas(t)
		for _, host := range inherited {
			l.age(t, host, cas, -2)
		}
		l.do(t, append([]string{"stop"}, inherited...)...)
		l.do(t, append([]string{"start"}, inherited...)...)
		// No kubelet starts with an expired certificate, and so no pod does.
		l.killAfter(t, "write /etc/kubernetes/ssl/apiserver.crt", "certs", "renew")
		l.spray(t, exitDone, "certs", "renew")
		l.checkCerts(t, exitDone)
		l.client = nil
		l.awaitBoot(t, inherited...)
		l.sh(t, "cp1", "kubectl get nodes")
		sameEtcd()
		wantNames(t)
		equal(t, "changes of a second renewal", l.spray(t, exitDone, "certs", "renew").recap(t).Changed, 0)
	})
	t.Run("restore", func(t *testing.T) {
		l.note(t, "lost")
		restore := []string{"etcd", "restore", l.file("backup.tar.gz"), "--yes"}
		l.askEtcd(t, "cp1", "PUT", "/v2/keys/calico?value=true")
		l.spray(t, exitFailed, restore...).says(t, "holds /calico", "--skip-gate etcd-v2")
		l.askEtcd(t, "cp1", "DELETE", "/v2/keys/calico")

		seen, began := l.revision(t, "cp1"), time.Now()
		l.killAfter(t, "set etcd's data aside", restore...)
		l.spray(t, exitDone, restore...).says(t, "It takes over only etcd")
		l.wantRevived(t, began, seen, inherited, "kept")
		wantNames(t)
		contains(t, "etcd's settings", l.sh(t, "cp2", "cat /etc/etcd.env"), "ETCD_ENABLE_V2=true", "ETCD_MAX_WALS=5", "ETCD_NAME=etcd2")
	})
	// From here on the cluster is half taken over.
	t.Run("recover", func(t *testing.T) {
		l.note(t, "newer")
		seen, began := l.revision(t, "cp2"), time.Now()
		for _, host := range without(inherited, "cp2") {
			l.sh(t, host, "systemctl stop etcd; rm -r /var/lib/etcd/member")
		}
		l.spray(t, exitDone, "etcd", "recover", "--yes").says(t, "Going on from /var/lib/etcd/member on cp2")
		l.wantRevived(t, began, seen, inherited, "kept", "newer")
	})
	t.Run("renew_by_force", func(t *testing.T) {
		before := l.checkCerts(t, exitDone)
		l.spray(t, exitDone, "certs", "renew", "--force")
		after := l.checkCerts(t, exitDone)
		for _, use := range []string{"etcd", "control-plane"} {
			for file, serial := range before.serials(use) {
				if after.serials(use)[file] == serial {
					t.Errorf("%s has not been renewed", file)
				}
			}
		}
		wantNames(t)
	})
	sameSettings()
	for _, host := range inherited {
		equal(t, "what spray has started on "+host, strings.Fields(l.sh(t, host, "ls /var/lib/spray/v1/started")), []string{"etcd"})
	}
}

// TestRepairOfEtcdInDocker renews and restores a cluster in the older layout, whose etcd cannot bump its revision.
func TestRepairOfEtcdInDocker(t *testing.T) {
	s := kubespray117.shape()
	s.name, s.workers = "repair-docker", 1
	l := newLab(t, s)
	l.memberName = memberName
	l.step("build", func(t *testing.T) {
		l.buildLikeKubespray(t, kubespray117)
		l.note(t, "kept")
		l.spray(t, exitDone, "etcd", "backup", l.file("backup.tar.gz"), "--overwrite")
	})
	sameSettings := l.watch(t, nodeSettings, inherited...)
	t.Run("renew", func(t *testing.T) {
		sameEtcd := l.watch(t, "pgrep -x etcd", inherited...)
		l.spray(t, exitDone, "certs", "renew", "--force")
		l.checkCerts(t, exitDone)
		sameEtcd()
	})
	t.Run("restore", func(t *testing.T) {
		l.note(t, "lost")
		r := l.spray(t, exitDone, "etcd", "restore", l.file("backup.tar.gz"), "--yes")
		equal(t, "the kubelets that restarted", r.changed("restart the kubelet"), []string{"worker1"})
		l.client = nil
		var notes []string
		for _, m := range list(t, l.api(t).CoreV1().ConfigMaps(namespace).List).Items {
			if m.Labels["app"] == "note" {
				notes = append(notes, m.Name)
			}
		}
		equal(t, "the notes", notes, []string{"kept"})
		l.wantEtcd(t, inherited...)
		for _, host := range inherited {
			equal(t, "etcd's container on "+host, l.sh(t, host, "docker ps --all --quiet --filter name=^"+memberName(host)), "")
		}
	})
	sameSettings()
}
