//go:build e2e && long

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// unencrypted is for a test that turns encryption on itself.
const unencrypted = "kube_encrypt_secret_data: false\n"

// A repair is a command that TestRepairFaults disturbs.
type repair struct {
	name string
	// points is about how many changes and waits it has for each control plane.
	points int
	// prepare readies the cluster. It returns the command, and the check of what that must have done in the end.
	prepare func(l *lab, t *testing.T) (args []string, check func())
}

var repairs = []repair{
	{"encrypt", 14, (*lab).prepareEncryption},
	{"restore", 26, (*lab).prepareRestore},
	{"renew", 30, (*lab).prepareRenewal},
	{"recover", 26, (*lab).prepareRecovery},
}

// repairFaults has a kill twice, since the other faults mostly let the run end by itself.
var repairFaults = []fault{killed, rebooted, dropped, killed, filled, silenced}

// seedsPerCluster are that many trials in a row. They have every repair meet every fault.
const seedsPerCluster = 25

// TestRepairFaults has one trial for each seed in $FAULT_SEEDS, which is FIRST-LAST or a list of such ranges. A seed gives the
// command, the fault, its point and the cluster: seeds 1 to 25 have one control plane with etcd as a service, 26 to 50 have it
// stacked, and 51 to 100 have the same with two control planes. A trial mostly waits, so the four clusters share one lab.
// Each is installed once, and again only after a failure.
func TestRepairFaults(t *testing.T) {
	clusters := [][]string{{"cp1"}, {"cp2"}, {"cp3", "cp4"}, {"cp5", "cp6"}}
	seeds := make([][]int, len(clusters))
	for span := range strings.SplitSeq(cmp.Or(os.Getenv("FAULT_SEEDS"), "1-4,29-32"), ",") {
		var first, last int
		if n, _ := fmt.Sscanf(span, "%d-%d", &first, &last); n == 0 || first < 1 {
			t.Fatalf("FAULT_SEEDS has %q, which is no seed or range of seeds", span)
		}
		for seed := first; seed <= max(first, last); seed++ {
			i := (seed - 1) / seedsPerCluster % len(clusters)
			seeds[i] = append(seeds[i], seed)
		}
	}
	all := faultLab(t, shape{name: "repair-faults", controlPlanes: 6})
	all.setVars(t, "plain", unencrypted)
	var running sync.WaitGroup
	var larger sync.Mutex // two cores carry four control planes
	for i, hosts := range clusters {
		kind := []string{"host", "kubeadm"}[i%2]
		all.beside(&running, fmt.Sprint(kind, len(hosts)), hosts, func(t *testing.T, l *lab) {
			l.setVars(t, "etcd", "etcd_deployment_type: "+kind+"\n")
			if len(hosts) > 1 {
				larger.Lock()
				t.Cleanup(larger.Unlock)
			}
			installed := false
			for _, seed := range seeds[i] {
				if !installed {
					l.installAfresh(t)
				}
				installed = l.repairTrial(seed, kind)
			}
		})
	}
	running.Wait()
}

// repairTrial disturbs a command. If that fails, the same command must then succeed. The cluster
// must be healthy, have the right Secrets, and leave nothing for `spray cluster` to do.
func (l *lab) repairTrial(seed int, kind string) (passed bool) {
	n := seed - 1
	op, f := repairs[n%len(repairs)], repairFaults[n/len(repairs)%len(repairFaults)]
	began, where := time.Now(), "nowhere"
	passed = l.owner.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
		l.client = nil
		defer l.explainFailure(t, l.hosts())
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var args []string
		var check func()
		var r *run
		// A run that ends before its point is no trial. The next one is struck earlier.
		for points := op.points * len(l.hosts()); where == "nowhere"; points = max(1, len(r.eventsOf("change", "waited"))-1) {
			args, check = op.prepare(l, t)
			var struck *event
			if r, struck = l.disturb(t, random, f, operation{args: args, hosts: l.hosts(), points: points}); struck != nil {
				where = cmp.Or(struck.Step, struck.What)
			} else {
				check()
			}
		}
		// A restore or recovery that has deleted a record is over, and the same command would be a new one.
		if over := len(r.changed("delete /var/lib/spray/v1/revival.json")) > 0; !r.cmd.ProcessState.Success() && over {
			l.spray(t, exitDone, "cluster")
		} else if !r.cmd.ProcessState.Success() {
			l.spray(t, exitDone, args...)
		}
		l.awaitHealth(t)
		l.wantEtcd(t, l.hosts()...)
		check()
		l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
	})
	result := map[bool]string{true: "passed", false: "FAILED"}[passed]
	fmt.Printf("trial %d %s: %s, etcd %s on %d, %s at %s, %s\n", seed, result, op.name, kind, len(l.hosts()), f.name, where, since(began))
	return passed
}

// keepSecrets writes a Secret, and returns the check that the cluster has just the Secrets that it has now.
func (l *lab) keepSecrets(t *testing.T) (check func()) {
	t.Helper()
	l.writeSecret(t, unique("secret"))
	before := l.secrets(t, l.hosts()[0])
	return func() {
		t.Helper()
		for _, host := range l.hosts() {
			equal(t, "the Secrets on "+host, l.secrets(t, host), before)
		}
	}
}

func (l *lab) prepareRestore(t *testing.T) ([]string, func()) {
	l.dropAside(t)
	check := l.keepSecrets(t)
	l.spray(t, exitDone, "etcd", "backup", l.file("backup.tar.gz"), "--overwrite")
	l.writeSecret(t, unique("undone"))
	return []string{"etcd", "restore", l.file("backup.tar.gz"), "--yes"}, check
}

// prepareRecovery stops the first member for good. Of two, it also loses its data.
func (l *lab) prepareRecovery(t *testing.T) ([]string, func()) {
	l.dropAside(t)
	check := l.keepSecrets(t)
	l.sh(t, l.hosts()[0], `systemctl disable --now etcd 2>/dev/null || rm /etc/kubernetes/manifests/etcd.yaml
until flock -n /var/lib/etcd/member/snap/db true; do kill -9 $(pgrep -x etcd) || :; sleep 0.2; done`)
	if len(l.hosts()) > 1 {
		l.sh(t, l.hosts()[0], "rm -r /var/lib/etcd/member")
	}
	return []string{"etcd", "recover", "--yes"}, check
}

// dropAside keeps the data that earlier trials have set aside from filling the disks.
func (l *lab) dropAside(t *testing.T) {
	t.Helper()
	l.observe(t, "rm -rf /var/lib/etcd/member.aside-*", l.hosts()...)
}

func (l *lab) prepareRenewal(t *testing.T) ([]string, func()) {
	secrets, before := l.keepSecrets(t), l.checkCerts(t, exitDone)
	return []string{"certs", "renew", "--force"}, func() {
		secrets()
		after, renewed := l.checkCerts(t, exitDone), 0
		for _, use := range []string{"control-plane", "etcd", "kubelet"} {
			for file, serial := range after.serials(use) {
				if renewed++; serial == before.serials(use)[file] {
					t.Errorf("%s has not been renewed", file)
				}
			}
		}
		if renewed == 0 {
			t.Error("no certificate is listed")
		}
	}
}

// prepareEncryption takes away by hand all that an earlier trial has left of encryption, and then stores a Secret in plain text.
func (l *lab) prepareEncryption(t *testing.T) ([]string, func()) {
	stored := func(name string) string {
		out, err := l.etcdctl(l.hosts()[0], "get /registry/secrets/default/"+name)
		must(t, err)
		return out
	}
	if _, err := l.try(l.hosts()[0], "test -e "+encryptionFile); err == nil {
		must(t, l.api(t).CoreV1().Secrets(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		l.sh(t, l.hosts()[0], "kubectl --kubeconfig "+adminConf+" annotate namespace kube-system v1.spray/encrypted-")
		l.observe(t, "sed -i /encryption-provider-config/d "+apiServerManifest+"; rm "+encryptionFile+"*; kill -9 $(pgrep -x kube-apiserver)", l.hosts()...)
		for _, host := range l.hosts() {
			eventually(t, "an API server without keys on "+host, func(context.Context) error {
				if flags, err := l.try(host, "pgrep -ax kube-apiserver"); err != nil || strings.Contains(flags, "encryption-provider-config") {
					return cmp.Or(err, errors.New("it has them"))
				}
				_, err := l.try(host, "kubectl --kubeconfig "+adminConf+" get --raw /readyz")
				return err
			})
		}
	}
	name := unique("plain")
	l.writeSecret(t, name)
	contains(t, "the Secret in etcd", stored(name), loginPassword)
	secrets := l.keepSecrets(t)
	return []string{"cluster", "-e", "kube_encrypt_secret_data=true"}, func() {
		secrets()
		if now := stored(name); !strings.Contains(now, "k8s:enc:") || strings.Contains(now, loginPassword) {
			t.Errorf("%s is not encrypted in etcd", name)
		}
	}
}

// TestKillWhileEncrypting kills the only control plane's second roll at each of its changes, and runs the command again at once.
func TestKillWhileEncrypting(t *testing.T) {
	l := newLab(t, shape{name: "encrypting", controlPlanes: 1})
	l.setVars(t, "plain", unencrypted)
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })
	for _, after := range []string{"write " + encryptionFile, "write " + apiServerManifest} {
		l.step(filepath.Base(after), func(t *testing.T) {
			args, check := l.prepareEncryption(t)
			l.killAt(t, func(e event) bool { return e.Step == "controlplane/encrypting" && strings.HasPrefix(e.Summary, after) }, args...)
			l.spray(t, exitDone, args...)
			check()
		})
	}
}
