//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestDefaults checks what a cluster has where its inventory says nothing of security. Its etcd has a host of its own.
func TestDefaults(t *testing.T) {
	l := newLab(t, shape{name: "defaults", controlPlanes: 2, etcd: 1, workers: 2})
	l.step("install", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		l.keepLogin(t)
		l.note(t, "kept")
	})
	t.Run("secrets", func(t *testing.T) {
		const search = "grep -rlaF -e %s /var/lib/etcd || :"
		contains(t, "etcd's files with the Secret's name", l.sh(t, "etcd1", fmt.Sprintf(search, "/registry/secrets/default/login")), ".wal")
		equal(t, "etcd's files with its text", l.sh(t, "etcd1", fmt.Sprintf(search, loginPassword)), "")
	})
	t.Run("api", l.wantGuardedAPI)
	t.Run("cis", func(t *testing.T) { l.wantCIS(t, cisDefault) })
	t.Run("policy", l.policyComesAndGoes)
	l.step("renewal", l.renewedUnasked)
	l.step("backup", l.restoreScheduled)
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantNothingLeft(t, l.hosts()...)
	})
}

// TestGainsDefaults gives the safe defaults to a cluster that the last release built.
func TestGainsDefaults(t *testing.T) {
	l := newLab(t, shape{name: "gains", controlPlanes: 2, workers: 2})
	old := l.withLastRelease(t)
	l.step("the_last_release_installs", func(t *testing.T) {
		old.spray(t, exitDone, "cluster")
		l.deploy(t, server("web", 2, ""))
		l.keepLogin(t)
		l.guard(t)
		l.wantReach(t, "stranger", true)
	})
	neverDown, noWriteFails := l.keepCalling(t, "web", l.hosts()), l.keepWritingStrictly(t)
	t.Run("the_changelog_keeps_it_as_it_was", func(t *testing.T) {
		changelog, err := os.ReadFile("../../CHANGELOG.md")
		must(t, err)
		lines := regexp.MustCompile("(?s)```yaml\n(enable_network_policy: false.*?)```").FindSubmatch(changelog)
		if lines == nil {
			t.Fatal("the changelog has no such lines")
		}
		plan := func(extra string) (text string) {
			for _, e := range l.spray(t, exitDone, "cluster", "--dry-run", "-e", l.extra(t, extra)).eventsOf("change") {
				text += e.Summary + "\n" + e.Diff
			}
			return text
		}
		with, lacking := plan(string(lines[1])), plan("{}")
		for sign := range strings.FieldsSeq(`spray-network-policy encryption-provider-config k8s-certs-renew spray-etcd-backup audit-log-path
			kubelet-csr-approver kubelet-certificate-authority authentication-config admission-control-config-file`) {
			equal(t, "that the plans with and without the lines have "+sign, []bool{strings.Contains(with, sign), strings.Contains(lacking, sign)}, []bool{false, true})
		}
	})
	t.Run("status_and_plan", func(t *testing.T) {
		l.findings(t, "from before spray's safe defaults", "nothing enforces the NetworkPolicies default/guarded")
		plan := l.wantNoChange(t, everything, l.hosts(), exitPending, "cluster", "--dry-run", "--exit-code")
		equal(t, "how often the plan names the policy", len(plan.changed("begin to enforce the NetworkPolicies default/guarded")), 1)
	})
	l.step("cluster", func(t *testing.T) {
		pods := l.kube(t, "get pods --no-headers -o custom-columns=:metadata.uid,:status.containerStatuses[0].containerID")
		l.spray(t, exitDone, "cluster").says(t, "safe defaults")
		equal(t, "the pods", l.kube(t, "get pods --no-headers -o custom-columns=:metadata.uid,:status.containerStatuses[0].containerID"), pods)
	})
	t.Run("no_outage", func(t *testing.T) { neverDown(t); noWriteFails(t) })
	t.Run("rerun", func(t *testing.T) { l.wantConverged(t, l.hosts()) })
	t.Run("it_has_them", func(t *testing.T) {
		l.wantReach(t, "stranger", false)
		l.wantReach(t, "friend", true)
		stored, err := l.etcdctl("cp1", "get --print-value-only /registry/secrets/default/login")
		if err != nil || !strings.HasPrefix(stored, "k8s:enc:") {
			t.Errorf("the Secret is stored as %.20q: %v", stored, err)
		}
		l.wantGuardedAPI(t)
		l.sh(t, "cp2", "systemctl is-active "+renewTimer+"; systemctl is-active spray-etcd-backup.timer")
		equal(t, "the warnings of status", l.start(t, "status").wait(t, exitDone).warnings(), nil)
	})
}

func (l *lab) keepLogin(t *testing.T) {
	t.Helper()
	create(t, l.api(t).CoreV1().Secrets(namespace).Create, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": loginPassword}})
}

const privilegedPod = "run privileged --dry-run=server --privileged --image " + probeImage

// wantGuardedAPI checks the defaults for anonymous requests, Pod Security, the audit log and the kubelets' certificates.
func (l *lab) wantGuardedAPI(t *testing.T) {
	for path, want := range map[string]string{"/readyz": "200", "/livez": "200", "/version": "401", "/api/v1/namespaces/kube-public/configmaps/cluster-info": "401"} {
		equal(t, "the answer to anyone at "+path, l.sh(t, "cp1", "curl -sk -o /dev/null -w '%{http_code}' https://127.0.0.1:6443"+path), want)
	}
	contains(t, "the answer to a privileged pod", l.kube(t, privilegedPod+" 2>&1"), `would violate PodSecurity "baseline`, "created")

	l.kube(t, "create secret generic audited --from-literal=password="+loginPassword)
	var log string
	for _, host := range numbered("cp", l.controlPlanes) {
		log += l.sh(t, host, `grep -hE '"name":"(audited|privileged)"|Object":' /var/log/kubernetes/audit/*.log || :`)
	}
	contains(t, "the audit logs", log, `"resource":"secrets"`, "pod-security.kubernetes.io/audit-violations")
	if strings.Contains(log, `Object":`) {
		t.Errorf("the audit logs have bodies:\n%.1000s", log)
	}

	// Another node's certificate is from the right CA, and has the wrong names.
	const served, reach = "/var/lib/kubelet/pki/kubelet-server-current.pem", "kubectl --kubeconfig " + adminConf + " get --raw /api/v1/nodes/worker2/proxy/healthz 2>&1"
	l.sh(t, "cp1", reach)
	own := l.sh(t, "worker2", "cat "+served) + "\n"
	serve := func(pem string) {
		l.put(t, "worker2", served, pem)
		l.sh(t, "worker2", "systemctl restart kubelet")
	}
	serve(l.sh(t, "worker1", "cat "+served) + "\n")
	obtain(t, "the API to refuse the kubelet", func(context.Context) (string, error) { return l.try("cp1", reach+" | grep x509") })
	serve(own)
	obtain(t, "the API to accept the kubelet", func(context.Context) (string, error) { return l.try("cp1", reach) })
}

// guard starts a server on worker1, two clients on worker2, and a policy that admits only one of them.
func (l *lab) guard(t *testing.T) {
	t.Helper()
	for name, node := range map[string]string{"guarded": "worker1", "friend": "worker2", "stranger": "worker2"} {
		create(t, l.api(t).AppsV1().Deployments(namespace).Create, server(name, 1, node))
	}
	l.expose(t, "guarded")
	l.settle(t)
	l.wantReach(t, "stranger", true)
	l.put(t, "cp1", "/run/policy.yaml", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guarded},
  spec: {podSelector: {matchLabels: {app: guarded}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]}}
`)
	l.kube(t, "apply -f /run/policy.yaml")
}

// wantReach waits until a client of guard's reaches the server, or is turned away.
func (l *lab) wantReach(t *testing.T, client string, want bool) {
	t.Helper()
	eventually(t, fmt.Sprintf("that %s reaches the server to be %t", client, want), func(context.Context) error {
		_, err := l.try("cp1", "kubectl --kubeconfig "+adminConf+" exec deploy/"+client+" -- /probe get http://guarded/")
		switch {
		case want:
			return err
		case err == nil:
			return errors.New("it does")
		case !strings.Contains(err.Error(), "connection refused"):
			return err
		}
		return nil
	})
}

func (l *lab) policyComesAndGoes(t *testing.T) {
	l.guard(t)
	l.wantReach(t, "stranger", false)
	l.wantReach(t, "friend", true)

	l.setVars(t, "policy", "kube_network_plugin: flannel\n")
	equal(t, "changes once flannel is named", l.spray(t, exitDone, "cluster").recap(t).Changed, 0)
	l.wantReach(t, "stranger", false)

	l.setVars(t, "policy", "enable_network_policy: false\n")
	l.spray(t, exitDone, "cluster", "--yes")
	l.wantReach(t, "stranger", true)
	const rules = "{ iptables-save; iptables-legacy-save; } 2>/dev/null | grep -E 'KUBE-(ROUTER|POD-FW|NWPLCY)|0x20000' || :"
	equal(t, "the controller's rules", l.sh(t, "worker1", rules), "")
	const unenforced = "nothing enforces the NetworkPolicies default/guarded"
	wantSeverity(t, "warning", l.findings(t, unenforced)...)

	l.setVars(t, "policy", "")
	l.followAdvice(t, l.findings(t, unenforced)...).advises(t, "%s starts their controller")
	l.wantReach(t, "stranger", false)
	l.wantReach(t, "friend", true)
}

// fire has a timer find that it has missed its time, as after a host was off, and waits for its service.
func (l *lab) fire(t *testing.T, name string, hosts ...string) (journals string) {
	t.Helper()
	runs := "journalctl -q -u " + name + ".service | grep -cE ': (Finished|Failed to start) ' || :"
	before := l.observe(t, runs, hosts...)
	for _, host := range hosts {
		l.sh(t, host, fmt.Sprintf("systemctl stop %[1]s.timer; touch -d '3 days ago' /var/lib/systemd/timers/stamp-%[1]s.timer; systemctl start %[1]s.timer", name))
	}
	for _, host := range hosts {
		obtain(t, name+" to run on "+host, func(context.Context) (string, error) { return l.try(host, `[ "$(`+runs+`)" != `+before[host][0]+" ]") })
		journal := l.sh(t, host, "journalctl -q -u "+name+".service")
		if journals += journal + "\n"; strings.Contains(journal, "Failed to start") {
			t.Fatalf("%s on %s:\n%s", name, host, journal)
		}
	}
	return journals
}

// renewedUnasked brings every leaf close to its end, and runs no command of spray's that changes anything.
func (l *lab) renewedUnasked(t *testing.T) {
	const timer = "k8s-certs-renew"
	core, cas := []string{"cp1", "cp2", "etcd1"}, l.cas(t)
	unchanged := l.watch(t, "sha256sum /etc/kubernetes/ssl/*.crt /etc/ssl/etcd/ssl/* 2>/dev/null || :;"+controlPlaneRuns, core...)
	l.fire(t, timer, core...)
	unchanged()

	for _, host := range l.hosts() {
		l.age(t, host, cas, 20)
		// A kubelet works out when to renew as it starts.
		l.sh(t, host, "systemctl try-restart kubelet 2>/dev/null || :")
	}
	apart := l.neverTwoDown(t, "6443", "cp1", "cp2")
	t.Log(l.fire(t, timer, core...))
	apart()
	eventually(t, "every certificate to be renewed", func(context.Context) error {
		report, _ := l.readCerts(t)
		for _, c := range report.Certificates {
			if c.Days < 360 {
				return fmt.Errorf("%s on %s has %d days left", c.File, c.Host, c.Days)
			}
		}
		return nil
	})
	equal(t, "what is served", len(l.checkCerts(t, exitDone).served()), 7)
	l.client = nil
	l.awaitHealth(t)
	l.spray(t, exitDone, "cluster")
	l.wantConverged(t, l.hosts())
}

func (l *lab) restoreScheduled(t *testing.T) {
	l.fire(t, "spray-etcd-backup", "etcd1")
	l.fetch(t, "etcd1", l.sh(t, "etcd1", "ls /var/backups/spray-etcd-* | tail -n 1"), "scheduled.tar.gz")
	l.note(t, "lost")
	seen := l.revision(t, "etcd1")
	l.do(t, "wipe", "cp1", "cp2", "etcd1")
	began := time.Now()
	l.spray(t, exitDone, "etcd", "restore", l.file("scheduled.tar.gz"), "--yes")
	l.wantRevived(t, began, seen, []string{"etcd1"}, "kept")
	l.wantReach(t, "friend", true)
	l.wantReach(t, "stranger", false)
	l.wantConverged(t, l.hosts())
}
