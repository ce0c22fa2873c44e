//go:build e2e && long

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

var undo = []string{"upgrade", "--undo", "--yes"}

// TestUndo goes from 1.33 to 1.34 and back, is killed twice on the way back, and upgrades again.
func TestUndo(t *testing.T) {
	l := newLab(t, shape{name: "undo", controlPlanes: 3, workers: 2, versions: []string{"1.33.4", "1.34.3"}})
	upgrade := []string{"upgrade", "--to", "1.34.3", "--yes"}
	l.step("install", func(t *testing.T) {
		l.installWithService(t)
		l.writeSecret(t, "before")
		l.spray(t, exitUsage, undo...).says(t, "there is no upgrade to undo")
	})
	neverDown := l.keepCalling(t, "web", l.hosts())
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, upgrade...)
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.writeSecret(t, "later")
	})
	l.step("dry_run", func(t *testing.T) {
		l.wantNoChange(t, files+services, l.hosts(), exitDone, append(undo, "--dry-run")...).says(t, "Every write to the API since then is lost", " ago")
	})
	var aside string
	l.step("killed_and_finished", func(t *testing.T) {
		l.killAt(t, func(e event) bool { return e.Host == "cp2" && strings.HasPrefix(e.Summary, "restart kubelet") }, undo...)
		l.killAt(t, func(e event) bool { return e.Step == "revival/set-aside" }, undo...)
		l.spray(t, exitFailed, "cluster").advises(t, "the undo of an upgrade is unfinished")
		l.spray(t, exitDone, "etcd", "recover", "--dry-run").advises(t, "an undo is unfinished")
		pods := l.observe(t, "crictl ps --name probe -q", "worker1", "worker2")
		r := l.spray(t, exitDone, undo...)
		r.says(t, "kube_version: 1.33.4")
		aside = regexp.MustCompile(`member\.aside-[\w.]+`).FindString(string(r.advises(t, "Today's data is set aside")))
		l.wantVersion(t, "1.33.4", "3.5.")
		equal(t, "the Secrets", l.secrets(t, "cp1"), []string{"before"})
		equal(t, "the pods' containers", l.observe(t, "crictl ps --name probe -q", "worker1", "worker2"), pods)
		l.setVars(t, "version", "kube_version: 1.33.4\n")
		l.awaitHealth(t)
		l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
		l.spray(t, exitUsage, undo...).says(t, "there is no upgrade to undo")
	})
	l.step("upgraded_again", func(t *testing.T) {
		l.spray(t, exitDone, upgrade...)
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantVersion(t, "1.34.3", "3.6.")
	})
	l.step("service_never_went_down", neverDown)
	l.step("later_data_comes_back", func(t *testing.T) {
		back := []string{"etcd", "recover", "--from", aside, "--yes"}
		l.killAt(t, func(e event) bool { return e.Step == "revival/set-aside" }, back...)
		l.spray(t, exitUsage, undo...).advises(t, "a restore or recovery of etcd is unfinished")
		l.spray(t, exitDone, back...)
		equal(t, "the Secrets", l.secrets(t, "cp1"), []string{"before", "later"})
	})
}

// TestUndoOfAKilledUpgrade goes back from a hop that has taken a stacked etcd and one API server.
func TestUndoOfAKilledUpgrade(t *testing.T) {
	l := newLab(t, shape{name: "undo", controlPlanes: 3, versions: []string{"1.33.4", "1.34.3"}})
	l.setVars(t, "etcd", "etcd_deployment_type: kubeadm\n")
	l.spray(t, exitDone, "cluster")
	l.deploy(t, server("web", 2, ""))
	neverDown := l.keepCalling(t, "web", l.hosts())
	l.killAfter(t, "restart kube-apiserver", "upgrade", "--to", "1.34.3", "--yes")
	l.spray(t, exitDone, undo...).says(t, "Every write to the API since then is lost")
	for _, host := range l.awaitHealth(t).Hosts {
		equal(t, "the versions of "+host.Name, []string{bare(host.APIServer), bare(host.Kubelet), bare(host.Etcd.Version)[:3]}, []string{"1.33.4", "1.33.4", "3.5"})
	}
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
	neverDown(t)
}

// TestUndoOfAPatch loses no write.
func TestUndoOfAPatch(t *testing.T) {
	l := newLab(t, shape{name: "undo", controlPlanes: 1, workers: 1, versions: []string{"1.34.0", "1.34.3"}})
	l.spray(t, exitDone, "cluster")
	l.spray(t, exitDone, "upgrade", "--to", "1.34.3", "--yes")
	l.writeSecret(t, "later")
	l.spray(t, exitDone, undo...).says(t, "nothing is lost")
	l.wantVersion(t, "1.34.0", "3.6.")
	equal(t, "the Secrets", l.secrets(t, "cp1"), []string{"later"})
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
}
