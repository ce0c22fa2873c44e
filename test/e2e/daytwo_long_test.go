//go:build e2e && long

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const dayTwoVars = "etcd_quota_backend_bytes: 33554432\n"

// TestDayTwo goes through what a team does with a running cluster.
func TestDayTwo(t *testing.T) {
	l := newLab(t, shape{name: "daytwo", controlPlanes: 3, workers: 1, with: []string{"age", "rclone"}})
	if !l.reused {
		l.step("install", func(t *testing.T) {
			l.setVars(t, "daytwo", dayTwoVars)
			l.spray(t, exitDone, "cluster", "--dry-run", "--save-plan", l.file("install.plan"))
			l.spray(t, exitDone, "cluster", "--plan", l.file("install.plan"))
		})
	}
	t.Run("saved_plans", l.savedPlans)
	t.Run("limited_kubeconfig", l.limitedKubeconfig)
	t.Run("defrag", l.defragFullEtcd)
	t.Run("patching", l.patchHosts)
	t.Run("history", l.historyOfTwoOperators)
	t.Run("offsite_backups", l.offsiteBackups)
}

func (l *lab) savedPlans(t *testing.T) {
	equal(t, "a clean dry run", l.start(t, "cluster", "--dry-run").wait(t, exitDone).stdout.String(), "Nothing to change\n")
	plan := l.file("change.plan")
	l.write(t, "host_vars/worker1.yml", "kubelet_max_pods: 111\n")
	l.spray(t, exitDone, "cluster", "--dry-run", "--save-plan", plan)

	l.write(t, "host_vars/worker1.yml", "kubelet_max_pods: 112\n")
	l.wantNoChange(t, files+services, l.hosts(), exitUsage, "cluster", "--plan", plan).says(t, "is stale", "kubelet_max_pods", "maxPods: 112")
	l.write(t, "host_vars/worker1.yml", "kubelet_max_pods: 111\n")

	l.sh(t, "cp2", "cp -p /etc/etcd.env /root; echo '# by hand' >> /etc/etcd.env")
	l.wantNoChange(t, files+services, l.hosts(), exitUsage, "cluster", "--plan", plan).says(t, "is stale", "cp2", "/etc/etcd.env")
	l.sh(t, "cp2", "cp -p /root/etcd.env /etc")

	equal(t, "the kubelets that restart", l.spray(t, exitDone, "cluster", "--plan", plan).changed("restart kubelet"), []string{"worker1"})
	l.spray(t, exitUsage, "cluster", "--plan", plan).says(t, "is stale")
}

func (l *lab) limitedKubeconfig(t *testing.T) {
	create(t, l.api(t).RbacV1().RoleBindings(namespace).Create, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: unique("developers")}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects: []rbacv1.Subject{{Kind: "Group", Name: "developers"}},
	})
	r := l.start(t, "kubeconfig", "--for", "alice", "--group", "developers", "--ttl", "15s", "--context", "work").wait(t, exitDone)
	contains(t, "standard error", r.stderr.String(), "the credential of alice, who is in developers")
	contains(t, "the kubeconfig", r.stdout.String(), "current-context: work")
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(r.stdout.String()))
	must(t, err)
	config.Dial, config.Proxy = l.dial, noProxy
	alice := newClient(t, config).CoreV1()

	list(t, alice.Pods(namespace).List)
	_, elsewhere := alice.Pods("kube-system").List(t.Context(), metav1.ListOptions{})
	_, secrets := alice.Secrets(namespace).List(t.Context(), metav1.ListOptions{})
	_, write := alice.ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "alices"}}, metav1.CreateOptions{})
	for _, err := range []error{elsewhere, secrets, write} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("got %v; want it forbidden", err)
		}
	}
	eventually(t, "the credential to expire", func(ctx context.Context) error {
		if _, err := alice.Pods(namespace).List(ctx, metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	contains(t, "standard error", l.start(t, "kubeconfig").wait(t, exitDone).stderr.String(), "the administrator's credential")
}

func (l *lab) defragFullEtcd(t *testing.T) {
	l.fillEtcd(t, func(int) string { return "/filler/0" })
	r := l.spray(t, exitFailed, "etcd", "status")
	r.says(t, "NOSPACE")
	var status struct {
		Members []struct {
			Host   string
			Leader bool
		}
	}
	must(t, json.Unmarshal([]byte(r.stdout.String()), &status))
	var order []string
	for _, e := range l.spray(t, exitDone, "etcd", "defrag", "--yes").eventsOf("change") {
		if member, found := strings.CutPrefix(e.Summary, "defragment etcd on "); found {
			order = append(order, member)
		}
	}
	equal(t, "members that were defragmented", len(order), 3)
	for _, m := range status.Members {
		if m.Leader {
			contains(t, "the last member", order[2], m.Host)
		}
	}
	l.note(t, unique("written-again"))
	l.spray(t, exitDone, "etcd", "status")

	// Each round leaves less that a defragmentation can free.
	eventually(t, "the data to fill the quota", func(context.Context) error {
		l.fillEtcd(t, func(int) string { return unique("/filler/") })
		r = l.start(t, "etcd", "defrag", "--yes")
		if <-r.ended; r.cmd.ProcessState.Success() {
			return errors.New("there is room again")
		}
		return nil
	})
	r.advises(t, "set etcd_quota_backend_bytes to")
	l.setVars(t, "daytwo", "etcd_quota_backend_bytes: 268435456\n")
	l.spray(t, exitDone, "cluster", "--yes")
	_, err := l.etcdctl("cp1", "del --prefix /filler/")
	must(t, err)
}

// offerPackage has a host's own repository offer a version of a package. With reboot, installing it asks for one.
func (l *lab) offerPackage(t *testing.T, host, version string, reboot bool) {
	l.sh(t, host, fmt.Sprintf(`mkdir -p /srv/repo /srv/tool/DEBIAN; cd /srv/tool/DEBIAN
printf 'Package: site-tool\nVersion: %s\nArchitecture: all\nMaintainer: site\nDescription: a tool\n' > control
printf '#!/bin/sh\n! %t || touch /run/reboot-required\n' > postinst; chmod 755 postinst
cd /srv/repo; dpkg-deb --build ../tool tool.deb
{ cat ../tool/DEBIAN/control; echo Filename: ./tool.deb; echo Size: $(stat -c %%s tool.deb); echo SHA256: $(sha256sum < tool.deb | cut -c1-64); } > Packages
printf 'Date: %%s\nSHA256:\n %%s %%s Packages\n' "$(date -Ru)" $(sha256sum < Packages | cut -c1-64) $(stat -c %%s Packages) > Release
echo 'deb [trusted=yes] copy:/srv/repo ./' > /etc/apt/sources.list.d/site.list`, version, reboot))
}

func (l *lab) patchHosts(t *testing.T) {
	hosts := []string{"cp2", "worker1"}
	for _, host := range hosts {
		l.offerPackage(t, host, "1", false)
		l.sh(t, host, "dpkg -i /srv/repo/tool.deb")
	}
	for i, c := range []struct {
		command  []string
		rebooted string
	}{{[]string{"reboot"}, "worker1"}, {[]string{"upgrade", "--to", defaultVersion}, "cp2"}} {
		version := fmt.Sprint(i + 2)
		for _, host := range hosts {
			l.offerPackage(t, host, version, host == c.rebooted)
		}
		command := append(c.command, "--yes", "-e", "system_upgrade=true")
		equal(t, "the hosts of the plan", len(l.spray(t, exitDone, append(command, "--dry-run")...).changed("upgrade 1 of")), 2)
		r := l.spray(t, exitDone, command...)
		equal(t, "the hosts that were drained", r.changed("drain"), hosts)
		equal(t, "the hosts that were rebooted", r.changed("reboot"), []string{c.rebooted})
		for _, host := range hosts {
			equal(t, "the package on "+host, l.sh(t, host, "dpkg-query -W -f '${Version}' site-tool"), version)
			equal(t, "that "+host+" is cordoned", l.nodes(t)[host].Spec.Unschedulable, false)
		}
	}
	equal(t, "changes with nothing to upgrade", l.spray(t, exitDone, "reboot", "--yes", "-e", "system_upgrade=true").recap(t).Changed, 0)
}

func (l *lab) historyOfTwoOperators(t *testing.T) {
	t.Cleanup(func() { l.operator = "" })
	const onWorker = "--limit=worker1"
	l.operator = "alice"
	l.spray(t, exitDone, "cluster", onWorker, "-e", `{"node_labels": {"team": "a"}}`)
	l.operator = "bob"
	l.killAfter(t, "write /etc/own.conf", "cluster", onWorker, "-e", `{"hooks_before_install": [{"file": "/etc/own.conf", "content": "x"}, {"name": "slow", "command": "sleep 3", "creates": "/never"}]}`)
	for _, host := range l.hosts() {
		l.sh(t, host, "flock /run/spray.lock true")
	}
	failed := l.start(t, "cluster", onWorker, "-e", `{"hooks_before_install": [{"name": "failing", "command": "false", "creates": "/never"}]}`).wait(t, exitFailed)
	failed.says(t, "/spray/logs/")
	contains(t, "the audit log", fmt.Sprint(l.observe(t, `cat /var/log/kubernetes/audit/* | grep -o '"username":"spray:[a-z]*@' | sort -u`, threePlanes...)), "spray:alice@")

	want := func(t *testing.T) {
		var history struct {
			Runs []struct{ ID, Operator, Outcome string }
		}
		must(t, json.Unmarshal([]byte(l.spray(t, exitDone, "history").stdout.String()), &history))
		var runs []string
		for _, r := range history.Runs {
			if r.Operator == "alice" {
				l.start(t, "history", r.ID).wait(t, exitDone).says(t, "node_labels", "[worker1]", "set the labels")
			}
			if r.Operator == "alice" || r.Operator == "bob" {
				runs = append(runs, r.Operator+" "+r.Outcome)
			}
		}
		slices.Sort(runs)
		equal(t, "the runs", runs, []string{"alice succeeded", "bob failed", "bob killed"})
	}
	want(t)
	// One control plane is lost, and with a second member stopped the API is down.
	l.do(t, "wipe", "cp1")
	l.sh(t, "cp2", "systemctl stop etcd")
	want(t)
	bundle := l.supportBundle(t)
	contains(t, "what the support bundle lacks", bundle["missing.txt"], "the API is down")
	contains(t, "the journal of etcd", bundle["hosts/cp2/journal/etcd.log"], "Stopped")
	contains(t, "the kubelet's configuration", bundle["hosts/worker1/files/etc/kubernetes/kubelet-config.yaml"], "maxPods")
	contains(t, "the history", bundle["history.txt"], "alice@")
	l.sh(t, "cp2", "systemctl start etcd")
}

// supportBundle returns the files of a new support bundle.
func (l *lab) supportBundle(t *testing.T, args ...string) map[string]string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "support.tar.gz")
	l.spray(t, exitDone, append([]string{"support-bundle", name}, args...)...)
	packed, err := os.ReadFile(name)
	must(t, err)
	zipped, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	files, archive := map[string]string{}, tar.NewReader(zipped)
	for {
		header, err := archive.Next()
		if err == io.EOF {
			return files
		}
		must(t, err)
		content, err := io.ReadAll(archive)
		must(t, err)
		if files[strings.TrimPrefix(header.Name, "spray-support/")] = string(content); bytes.Contains(content, []byte("PRIVATE KEY")) {
			t.Errorf("%s has a key", header.Name)
		}
	}
}
