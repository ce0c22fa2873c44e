//go:build e2e && long

package e2e

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	renewTimer   = "k8s-certs-renew.timer"
	renewService = "k8s-certs-renew.service"
)

// TestCertsAndReboot has two control planes, of which one takes workloads, a third etcd member on a host of its own, and a worker.
func TestCertsAndReboot(t *testing.T) {
	l := newLab(t, shape{name: "certs", controlPlanes: 2, etcd: 1, workers: 1, ini: true})
	planes, members, nodes := []string{"cp1", "cp2"}, []string{"cp1", "cp2", "etcd1"}, []string{"cp1", "cp2", "worker1"}

	l.step("install", func(t *testing.T) {
		inventory := "[all]\n"
		for _, host := range l.hosts() {
			inventory += host + " ansible_host=" + address(host) + "\n"
		}
		l.write(t, "hosts.ini", inventory+"[kube_control_plane]\ncp1\ncp2\n[etcd]\ncp1\ncp2\netcd1\n[kube_node]\ncp2\nworker1\n")
		l.setVars(t, "certs", "auto_renew_certificates: true\nkubeadm_init_timeout: 120s\n")
		l.spray(t, exitDone, "cluster")
		equal(t, "changes to new certificates", l.spray(t, exitDone, "certs", "renew").recap(t).Changed, 0)
	})
	l.step("expired", func(t *testing.T) { l.renewExpired(t, members, nodes) })
	t.Run("timer", func(t *testing.T) { l.renewByTimer(t, planes) })
	t.Run("other_changes", func(t *testing.T) {
		l.spray(t, exitFailed, "certs", "renew", "--force", "-e", "event_ttl_duration=2h").says(t, "kube-apiserver.yaml", "--skip-gate other-changes")
	})
	t.Run("reboot", func(t *testing.T) { l.rebootAll(t, planes, members, nodes) })
	t.Run("timer_off", func(t *testing.T) {
		equal(t, "the timer after a boot", l.sh(t, "cp1", "systemctl is-active "+renewTimer), "active")
		l.setVars(t, "certs", "auto_renew_certificates: false\nkubeadm_init_timeout: 120s\n")
		equal(t, "restarts", l.spray(t, exitDone, "cluster", "--limit", "cp1").changed("restart"), nil)
		l.wantNoTimer(t, "cp1")
	})
	t.Run("rollout_past_a_dead_node", func(t *testing.T) { l.rollPastDeadNode(t, "worker1") })
	t.Run("reset", func(t *testing.T) {
		l.do(t, "start", "worker1")
		l.spray(t, exitDone, "reset", "--yes")
		l.wantNoTimer(t, "cp2")
		l.wantBlank(t, l.hosts()...)
	})
}

type certReport struct {
	Healthy      bool
	Warnings     []string
	Certificates []struct {
		Host, File, Use, Serial string
		Days                    int
		ServedBy                string `json:"served_by"`
	}
}

func (l *lab) checkCerts(t *testing.T, status int) certReport {
	t.Helper()
	report, healthy := l.readCerts(t)
	if healthy != (status == exitDone) {
		t.Fatalf("certs check: want exit status %d:\n%+v", status, report)
	}
	return report
}

// readCerts returns the report of `certs check`, and whether that has exited with 0.
func (l *lab) readCerts(t *testing.T) (report certReport, healthy bool) {
	t.Helper()
	out, err := l.command(t.Context(), "run", "--", l.bin+"/spray", "certs", "check", "-i", l.inventory(), "-o", "json").Output()
	if json.Unmarshal(out, &report) != nil {
		t.Fatalf("certs check: %v:\n%s", err, out)
	}
	return report, err == nil
}

// serials has those of the certificates of that use, by host and file.
func (r certReport) serials(use string) map[string]string {
	serials := map[string]string{}
	for _, c := range r.Certificates {
		if c.Use == use {
			serials[c.Host+":"+c.File] = c.Serial
		}
	}
	return serials
}

func (r certReport) served() (all []string) {
	for _, c := range r.Certificates {
		if c.ServedBy != "" {
			all = append(all, c.Host+" "+c.ServedBy)
		}
	}
	slices.Sort(all)
	return all
}

// cas returns the three CAs, with their keys.
func (l *lab) cas(t *testing.T) (cas []tls.Certificate) {
	t.Helper()
	for _, files := range []string{"/etc/kubernetes/ssl/ca.*", "/etc/kubernetes/ssl/front-proxy-ca.*", "/etc/ssl/etcd/ssl/ca.pem /etc/ssl/etcd/ssl/ca-key.pem"} {
		both := []byte(l.sh(t, "cp1", "cat "+files) + "\n")
		pair, err := tls.X509KeyPair(both, both)
		must(t, err)
		cas = append(cas, pair)
	}
	return cas
}

// age signs every leaf certificate on a host again, for a year of which that many days are left.
func (l *lab) age(t *testing.T, host string, cas []tls.Certificate, days int) {
	t.Helper()
	age := func(text string) string {
		block, rest := pem.Decode([]byte(text))
		leaf, err := x509.ParseCertificate(block.Bytes)
		must(t, err)
		if leaf.IsCA {
			return text
		}
		// The issuer of a kubelet's own serving certificate has kept no key; nobody checks that signature.
		issuer := cas[max(0, slices.IndexFunc(cas, func(a tls.Certificate) bool { return leaf.CheckSignatureFrom(a.Leaf) == nil }))]
		leaf.NotBefore, leaf.NotAfter = time.Now().AddDate(-1, 0, days), time.Now().AddDate(0, 0, days)
		leaf.SignatureAlgorithm = x509.UnknownSignatureAlgorithm // whichever suits the issuer
		block.Bytes, err = x509.CreateCertificate(rand.Reader, leaf, issuer.Leaf, leaf.PublicKey, issuer.PrivateKey)
		must(t, err)
		return string(pem.EncodeToMemory(block)) + string(rest)
	}
	var script string
	for _, part := range strings.Split("\n"+l.sh(t, host, `for f in /etc/kubernetes/ssl/*.crt /etc/ssl/etcd/ssl/*.pem /etc/kubernetes/*.conf /root/.kube/config \
	/var/lib/kubelet/pki/kubelet-*-current.pem /var/lib/kubelet/pki/kubelet.crt; do
	! grep -qs 'BEGIN CERTIFICATE\|client-certificate-data' $f || { echo "== $f"; cat $f; }
done`), "\n== ")[1:] {
		file, text, _ := strings.Cut(part+"\n", "\n")
		if _, rest, embedded := strings.Cut(text, "client-certificate-data: "); embedded {
			data := strings.Fields(rest)[0]
			decoded, err := base64.StdEncoding.DecodeString(data)
			must(t, err)
			text = strings.Replace(text, data, base64.StdEncoding.EncodeToString([]byte(age(string(decoded)))), 1)
		} else {
			text = age(text)
		}
		script += fmt.Sprintf("cat >%s <<'END'\n%sEND\n", file, text)
	}
	l.sh(t, host, script)
}

func (l *lab) renewExpired(t *testing.T, members, nodes []string) {
	before := l.checkCerts(t, exitDone)
	equal(t, "what is served", before.served(), []string{"cp1 etcd", "cp1 kube-apiserver", "cp1 kubelet", "cp2 etcd", "cp2 kube-apiserver", "cp2 kubelet", "etcd1 etcd", "worker1 kubelet"})
	cas := l.cas(t)
	for _, host := range l.hosts() {
		l.age(t, host, cas, -2)
	}
	l.do(t, append([]string{"stop"}, l.hosts()...)...)
	l.do(t, append([]string{"start"}, l.hosts()...)...)
	for _, host := range []string{"cp1", "cp2"} {
		obtain(t, "the pods to start on their old certificates", func(context.Context) (string, error) { return l.try(host, "pgrep -x kube-apiserver") })
	}
	for _, c := range l.checkCerts(t, exitFailed).Certificates {
		if c.Use != "authority" && c.Days >= 0 {
			t.Errorf("%s on %s has %d days left", c.File, c.Host, c.Days)
		}
	}
	l.start(t, "certs", "check", "--limit", "cp1").wait(t, exitFailed).says(t, "EXPIRED")
	l.start(t, "certs", "check").wait(t, exitFailed).advises(t, "`spray certs renew` renews them")

	killed := l.start(t, "certs", "renew", "-o", "json")
	killed.until(t, "it wrote an API server's certificate", func() bool { return len(killed.changed("write /etc/kubernetes/ssl/apiserver.crt")) > 0 })
	killed.kill(t)
	l.spray(t, exitDone, "certs", "renew")

	after := l.checkCerts(t, exitDone)
	equal(t, "the CAs", after.serials("authority"), before.serials("authority"))
	equal(t, "what is served", after.served(), before.served())
	equal(t, "how many certificates", len(after.Certificates), len(before.Certificates))
	for _, c := range after.Certificates {
		if c.Days < 363 {
			t.Errorf("%s on %s has %d days left", c.File, c.Host, c.Days)
		}
	}
	l.client = nil
	l.awaitHealth(t)
	l.wantNodes(t, nodes...)
	l.wantEtcd(t, members...)
	l.deploy(t, server("web", 2, ""))
	equal(t, "changes of a second renewal", l.spray(t, exitDone, "certs", "renew").recap(t).Changed, 0)
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
}

// neverTwoDown knocks on a port of each host until the returned check. It looks at one that is down
// before and after each other, so that two outages in a row do not pass for one.
func (l *lab) neverTwoDown(t *testing.T, port string, hosts ...string) (check func()) {
	down := func(host string) bool {
		conn, err := l.dial(context.Background(), "tcp", address(host)+":"+port)
		return err != nil || conn.Close() != nil
	}
	var together []string
	stop := repeat(t, 200*time.Millisecond, func() {
		for i, first := range hosts {
			for _, second := range hosts[i+1:] {
				if down(first) && down(second) && down(first) {
					together = append(together, time.Now().Format(time.TimeOnly)+" "+first+" "+second)
				}
			}
		}
	})
	return func() {
		t.Helper()
		stop()
		equal(t, "hosts whose port "+port+" was closed together", together, nil)
	}
}

func (l *lab) renewByTimer(t *testing.T, planes []string) {
	const pods = "for p in kube-apiserver kube-controller kube-scheduler; do pgrep -x $p; done"
	before, processes, apart := l.checkCerts(t, exitDone), l.observe(t, pods, planes...), l.neverTwoDown(t, "6443", planes...)
	for _, host := range planes {
		equal(t, "the timer", l.sh(t, host, "systemctl is-active "+renewTimer), "active")
		l.sh(t, host, "systemctl start --no-block "+renewService)
	}
	for _, host := range planes {
		obtain(t, "the renewal on "+host, func(context.Context) (string, error) {
			return l.try(host, `[ -z "$(systemctl list-jobs --no-legend `+renewService+`)" ]`)
		})
		journal := l.sh(t, host, "journalctl -q -u "+renewService)
		t.Log(journal)
		contains(t, "the journal of "+host, journal, "are renewed")
	}
	apart()
	after := l.checkCerts(t, exitDone).serials("control-plane")
	for file, serial := range before.serials("control-plane") {
		if renewed := after[file] != serial; renewed == strings.Contains(file, "/etcd/") {
			t.Errorf("%s is renewed: %t", file, renewed)
		}
	}
	for host, now := range l.observe(t, pods, planes...) {
		if slices.ContainsFunc(now, func(pid string) bool { return slices.Contains(processes[host], pid) }) {
			t.Errorf("%s ran %v, and runs %v", host, processes[host], now)
		}
	}
	system, err := l.api(t).CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	must(t, err)
	equal(t, "whose turn it is", system.Annotations["v1.spray/renewing"], "")
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
	// The receipt must hide no other change.
	equal(t, "restarts for a new flag", len(l.spray(t, exitDone, "cluster", "--dry-run", "-e", "event_ttl_duration=2h").changed("restart kube-apiserver")), len(planes))
}

func (l *lab) wantNoTimer(t *testing.T, host string) {
	t.Helper()
	equal(t, "what is left of the timer on "+host,
		l.sh(t, host, "find /etc/systemd /usr/local/bin /var/lib/systemd -name '*k8s-certs-renew*'; systemctl list-units --no-legend 'k8s-certs-renew*'"), "")
}

func (l *lab) rebootAll(t *testing.T, planes, members, nodes []string) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := l.observe(t, bootID, l.hosts()...)
	equal(t, "reboots of a dry run", len(l.spray(t, exitDone, "reboot", "--dry-run").changed("reboot")), len(l.hosts()))
	planesApart, membersApart := l.neverTwoDown(t, "6443", planes...), l.neverTwoDown(t, "2380", members...)

	killed := l.start(t, "reboot", "--wait", "90s", "-o", "json")
	killed.until(t, "it rebooted a host", func() bool { return len(killed.changed("reboot")) > 0 })
	killed.kill(t)
	first := killed.changed("reboot")[0]
	equal(t, "the cordon of "+first, l.nodes(t)[first].Spec.Unschedulable, true)
	once := l.sh(t, first, bootID)

	again := l.spray(t, exitDone, "reboot", "--wait", "90s")
	planesApart()
	membersApart()
	equal(t, "the second run's reboots", again.changed("reboot"), without(l.hosts(), first))
	for _, sign := range []string{"Services may lag", "looking at the hosts again"} {
		if strings.Contains(again.remarks(), sign) {
			t.Errorf("the run said: %s", sign)
		}
	}
	equal(t, "the boot of "+first, l.sh(t, first, bootID), once)
	for host, id := range l.observe(t, bootID, l.hosts()...) {
		if slices.Equal(id, before[host]) {
			t.Errorf("%s has not rebooted", host)
		}
		l.sh(t, host, "[ ! -e /var/lib/spray/v1/reboot ]")
	}
	l.wantNodes(t, nodes...)
	for name, node := range l.nodes(t) {
		equal(t, "the cordon of "+name, node.Spec.Unschedulable, false)
	}
	l.wantEtcd(t, members...)
	l.status(t, exitDone)
}

// rollPastDeadNode changes kube-proxy in a cluster so small that one dead node is all that its rollout may spend.
func (l *lab) rollPastDeadNode(t *testing.T, dead string) {
	l.do(t, "stop", dead)
	l.awaitSilence(t, dead)
	old := map[string]bool{}
	proxies := func() (names []string) {
		for _, pod := range list(t, l.api(t).CoreV1().Pods(metav1.NamespaceSystem).List).Items {
			// A pod that has ended stays listed for a moment beside its successor.
			if pod.Labels["k8s-app"] == "kube-proxy" && pod.Spec.NodeName != dead && pod.DeletionTimestamp == nil {
				names = append(names, pod.Name)
			}
		}
		return names
	}
	for _, name := range proxies() {
		old[name] = true
	}
	l.spray(t, exitDone, "cluster", "--limit", "all:!"+dead, "-e", "kube_proxy_sync_period=29s auto_renew_certificates=true").says(t, "dead nodes hold up the rollout of kube-proxy")
	if now := proxies(); len(now) != len(old) || slices.ContainsFunc(now, func(name string) bool { return old[name] }) {
		t.Errorf("of kube-proxy's pods %v, not all are new", now)
	}
}
