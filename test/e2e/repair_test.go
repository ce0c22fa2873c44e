//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	kubeletEnv        = "/etc/kubernetes/kubelet.env"
	apiServerManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	// crashing is a flag that only the API server itself can find fault with.
	crashing = `{"kube_kubeadm_apiserver_extra_args": {"min-request-timeout": "soon"}}`
)

func (l *lab) handEdit(t *testing.T) {
	original := l.sh(t, "worker1", "cat "+kubeletEnv)
	l.sh(t, "worker1", "echo '# edited by hand' >>"+kubeletEnv)
	r := l.wantNoChange(t, everything, l.hosts(), exitPending, "cluster", "--dry-run", "--exit-code")
	var diffs []string
	for _, e := range r.eventsOf("change") {
		if e.Host != "worker1" {
			t.Errorf("the dry run would change more than worker1: %s", e)
		}
		if e.Diff != "" {
			diffs = append(diffs, e.Diff)
		}
	}
	if len(diffs) != 1 {
		t.Fatalf("want one diff, got %q", diffs)
	}
	contains(t, "the diff", diffs[0], kubeletEnv, "\n-# edited by hand")

	othersUnchanged := l.watch(t, files+services, without(l.hosts(), "worker1")...)
	l.spray(t, exitDone, "cluster")
	othersUnchanged()
	equal(t, kubeletEnv, l.sh(t, "worker1", "cat "+kubeletEnv), original)
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
}

// owedRestart leaves a host as a run does that dies between a write and its restart.
func (l *lab) owedRestart(t *testing.T) {
	const pid = "systemctl show --property MainPID etcd"
	before := l.sh(t, "cp2", pid)
	othersUnchanged := l.watch(t, files+services, without(l.hosts(), "cp2")...)
	l.sh(t, "cp2", ": >/var/lib/spray/v1/started/etcd")
	equal(t, "the restarts", l.spray(t, exitDone, "cluster").changed("restart "), []string{"cp2"})
	if l.sh(t, "cp2", pid) == before {
		t.Error("etcd has not restarted")
	}
	othersUnchanged()
	l.wantEtcd(t, "cp1", "cp2", "cp3")
	l.wantNoChange(t, files+services, l.hosts(), exitDone, "cluster")
}

func (l *lab) crashingFlag(t *testing.T) {
	const pid = "pgrep -x kube-apiserver || :"
	controlPlanes := withRole(l.hosts(), "cp")
	manifestsUnchanged := l.watch(t, "sha256sum "+apiServerManifest, controlPlanes...)
	before := l.observe(t, pid, controlPlanes...)
	// The cause is in the container's log alone.
	l.spray(t, exitFailed, "cluster", "-e", crashing).says(t, "kube-apiserver", `invalid argument "soon"`)
	manifestsUnchanged()
	after := l.observe(t, pid, controlPlanes...)
	restarted := slices.DeleteFunc(controlPlanes, func(h string) bool { return slices.Equal(before[h], after[h]) })
	if len(restarted) != 1 {
		t.Fatalf("the flag reached %v; want one control plane", restarted)
	}
	must(t, l.apiServerReady(restarted[0]))
	equal(t, "restarts of API servers afterwards", l.spray(t, exitDone, "cluster").changed("restart kube-apiserver"), nil)
}

func (l *lab) deadRun(t *testing.T) {
	controlPlanes := withRole(l.hosts(), "cp")
	manifestsUnchanged := l.watch(t, "sha256sum "+apiServerManifest, controlPlanes...)
	flagged := func(host string) bool {
		_, err := l.try(host, "grep -q min-request-timeout "+apiServerManifest)
		return err == nil
	}
	r := l.start(t, "cluster", "-e", crashing, "-o", "json")
	victim := -1
	r.until(t, "it wrote the flag", func() bool { victim = slices.IndexFunc(controlPlanes, flagged); return victim >= 0 })
	host := controlPlanes[victim]
	r.until(t, "the API server stopped", func() bool { return l.apiServerReady(host) != nil })
	r.kill(t)
	eventually(t, host+" to roll back by itself", func(context.Context) error {
		if flagged(host) {
			return errors.New("the manifest still has the flag")
		}
		return l.apiServerReady(host)
	})
	manifestsUnchanged()
	l.spray(t, exitDone, "cluster")
	l.awaitHealth(t)
}

func (l *lab) apiServerReady(host string) error {
	_, err := l.try(host, "curl -fsS -m 5 --cacert /etc/kubernetes/ssl/ca.crt https://127.0.0.1:6443/readyz")
	return err
}

// surviveWithout powers a control plane off for as long as the cluster takes to miss it. The controller manager
// keeps its default grace period: with a shorter one, the workers would be held to more than users get.
func (l *lab) surviveWithout(t *testing.T, controlPlane string) {
	before := l.nodes(t)
	l.do(t, "stop", controlPlane)
	t.Cleanup(func() { l.do(t, "start", controlPlane) })
	l.awaitSilence(t, controlPlane)
	missed := time.Now()
	l.probe(t, "worker1", corev1.DNSDefault, "sleep", "0")
	for _, name := range withRole(l.hosts(), "worker") {
		eventually(t, "a heartbeat of "+name, func(ctx context.Context) error {
			lease, err := l.api(t).CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
			if err == nil && lease.Spec.RenewTime.Time.Before(missed) {
				err = fmt.Errorf("the last was at %s", lease.Spec.RenewTime)
			}
			return err
		})
		if was, is := readiness(before[name]), readiness(l.nodes(t)[name]); is.Status != corev1.ConditionTrue || !is.LastTransitionTime.Equal(&was.LastTransitionTime) {
			t.Errorf("%s did not stay Ready: %+v", name, is)
		}
	}
	s := l.status(t, exitFailed, "--timeout", "3")
	if s.Healthy || s.host(t, controlPlane).Reachable || !s.host(t, "worker1").Ready {
		t.Errorf("status with %s off: %+v", controlPlane, s)
	}
}

func (l *lab) resetAmongOperatorsThings(t *testing.T) {
	const (
		volumes  = "/var/lib/kubelet/plugins/example"
		theirs   = "/etc/kubernetes/operator-notes /usr/local/bin/operator-tool /var/backups/etcd-by-hand/snapshot.db /srv/idle/data /srv/busy/data"
		firewall = "iptables -S INPUT | grep -v -e KUBE- -e FLANNEL"
	)
	hosts := []string{"cp1", "worker1"}
	for _, host := range hosts {
		l.sh(t, host, "for f in "+theirs+`; do mkdir -p "${f%/*}"; echo precious >"$f"; done`)
	}
	filesKept := l.watch(t, "sha256sum "+theirs+" 2>&1 || :", hosts...)
	l.arrange(t, "worker1", "for v in idle busy; do mkdir -p "+volumes+"/$v; mount --bind /srv/$v "+volumes+"/$v; done\n"+
		"systemd-run --quiet --collect --unit busy --service-type exec --working-directory "+volumes+"/busy sleep infinity", "systemctl stop busy || :")
	l.arrange(t, "worker2", `iptables -A INPUT -i lo -j ACCEPT
iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT
iptables -A INPUT -p tcp --dport 22 -j ACCEPT
iptables -P INPUT DROP`, "iptables -P INPUT ACCEPT; iptables -F INPUT")
	firewallKept := l.watch(t, firewall, "worker2")

	l.spray(t, exitFailed, "reset", "--yes").says(t, "worker1", volumes+"/busy")
	filesKept()
	l.sh(t, "worker1", "test -f "+volumes+"/busy/data; systemctl stop busy")

	l.spray(t, exitDone, "reset", "--yes")
	l.wantBlank(t, l.hosts()...)
	filesKept()
	firewallKept()
	equal(t, "changes of a reset of blank hosts", l.spray(t, exitDone, "reset", "--yes").recap(t).Changed, 0)
}
