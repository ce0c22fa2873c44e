//go:build e2e && long

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestEmergency has an operator work with an inventory that has errors, and at a terminal whose output is logged.
func TestEmergency(t *testing.T) {
	const (
		addon = "addon_manifests: [{name: own, content: {apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: default}}}]\n"
		sound = addon + "kubelet_max_pods: 77\nkube_proxy_sync_period: 31s\n"
		// A wrong type, a wrong value, an undefined template and an unsupported feature.
		faulty   = addon + "kubelet_max_pods: many\nkube_proxy_sync_period: -1s\ncontainerd_snapshotter: '{{ absent }}'\nkata_containers_enabled: true\n"
		settings = "sha256sum /etc/kubernetes/kubelet-config.yaml /etc/containerd/config.toml; cat /etc/kubernetes/kubeadm-config.yaml 2>/dev/null || :"
	)
	l := newLab(t, shape{name: "emergency", controlPlanes: 1, workers: 1})
	hosts, backup := l.hosts(), filepath.Join(l.dir, "backup.tar.gz")
	hasMap := func(t *testing.T, name string) bool {
		for _, found := range list(t, l.api(t).CoreV1().ConfigMaps(metav1.NamespaceDefault).List).Items {
			if found.Name == name {
				return true
			}
		}
		return false
	}
	addMap := func(t *testing.T, name string) {
		create(t, l.api(t).CoreV1().ConfigMaps(metav1.NamespaceDefault).Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	l.step("install", func(t *testing.T) {
		l.setVars(t, "emergency", sound)
		l.spray(t, exitDone, "cluster")
	})
	t.Run("a question through tee", func(t *testing.T) {
		defer l.watch(t, settings+"\n"+services, hosts...)()
		contains(t, "the terminal", l.atTerminal(t, `"$0" cluster -e kubelet_max_pods=78 2>&1 | tee log`, "n"), "restart", "kubelet", "Go ahead?", "nothing was changed")
		contains(t, "the terminal", l.atTerminal(t, `"$0" cluster -e kubelet_max_pods=78 >log 2>&1`, "n"), "restart", "kubelet", "Go ahead?")
	})
	t.Run("queries and renewal", func(t *testing.T) {
		l.setVars(t, "emergency", faulty)
		defer l.watch(t, settings, hosts...)()
		l.spray(t, exitUsage, "cluster")
		l.spray(t, exitDone, "etcd", "backup", backup)
		l.spray(t, exitDone, "kubeconfig")
		l.spray(t, exitDone, "certs", "check")
		l.start(t, "exec", "all", "--", "true").wait(t, exitDone)
		contains(t, "status", l.spray(t, exitDone, "status", "--wait", "1m").remarks(), "kubelet_max_pods", "cannot tell which hosts need an update")
		l.spray(t, exitUsage, "certs", "renew", "--force", "-e", "kube_apiserver_request_timeout=long")
		l.spray(t, exitDone, "certs", "renew", "--force")
	})
	t.Run("restore and recovery", func(t *testing.T) {
		l.setVars(t, "emergency", faulty+"kube_apiserver_request_timeout: long\n")
		defer l.watch(t, settings+"\ngrep -h -- '- --' /etc/kubernetes/manifests/kube-*.yaml 2>/dev/null || :", hosts...)()
		addMap(t, "after-backup")
		l.spray(t, exitUsage, "etcd", "restore", backup, "--yes", "-e", "etcd_quota_backend_bytes=much")
		l.spray(t, exitDone, "etcd", "restore", backup, "--yes").advises(t, "correct those that `spray check` lists, and run `spray cluster`")
		equal(t, "what was written after the backup is there", hasMap(t, "after-backup"), false)

		addMap(t, "after-restore")
		l.sh(t, "cp1", "systemctl stop etcd")
		l.spray(t, exitDone, "etcd", "recover", "--yes")
		equal(t, "what was written before the recovery is there", hasMap(t, "after-restore"), true)
	})
	t.Run("the advice", func(t *testing.T) {
		l.setVars(t, "emergency", sound)
		l.spray(t, exitDone, "check")
		l.spray(t, exitDone, "cluster")
		l.spray(t, exitDone, "status", "--wait", "2m")
	})
	t.Run("a faulty list removes no add-on", func(t *testing.T) {
		l.setVars(t, "emergency", "addon_manifests: 7\nkubelet_max_pods: 77\nkube_proxy_sync_period: 31s\n")
		contains(t, "the restore", l.spray(t, exitDone, "etcd", "restore", backup, "--yes").remarks(), "the add-ons stay as they are")
		equal(t, "the add-on is there", hasMap(t, "own"), true)
	})
	t.Run("a blank host needs its variables", func(t *testing.T) {
		l.do(t, "wipe", "cp1")
		l.spray(t, exitUsage, "etcd", "restore", backup, "--yes", "-e", "kubelet_max_pods=many").says(t, "kubelet_max_pods")
		l.wantBlank(t, "cp1")
		l.spray(t, exitDone, "etcd", "restore", backup, "--yes")
		l.setVars(t, "emergency", sound)
		l.spray(t, exitDone, "cluster")
		l.spray(t, exitDone, "status", "--wait", "2m")
	})
}

// TestEnforcedReservations has the kubelet enforce both reservations, on slices that the hosts lack.
func TestEnforcedReservations(t *testing.T) {
	l := newLab(t, shape{name: "reserved", controlPlanes: 1})
	l.setVars(t, "reserved", "kube_reserved: true\nsystem_reserved: true\nkubelet_enforce_node_allocatable: pods,kube-reserved,system-reserved\n"+
		"kube_memory_reserved: 768Mi\nkube_cpu_reserved: 200m\nsystem_memory_reserved: 1Gi\nsystem_cpu_reserved: 200m\n")
	l.spray(t, exitDone, "cluster")
	for _, host := range l.hosts() {
		equal(t, "the slices on "+host, strings.Fields(l.sh(t, host, "systemctl show --value --property Slice kubelet containerd")), []string{"kube.slice", "kube.slice"})
		limit := l.sh(t, host, "cd /sys/fs/cgroup; cat kube.slice/memory.max 2>/dev/null || cat memory/kube.slice/memory.limit_in_bytes")
		equal(t, "the memory of kube.slice on "+host, strings.TrimSpace(limit), fmt.Sprint(768<<20))
	}
	l.wantConverged(t, l.hosts())
}

// atTerminal runs a script, in which $0 is spray, on a terminal of its own. It answers the first question, and returns what the terminal showed.
func (l *lab) atTerminal(t *testing.T, script, answer string) string {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer func() { _ = keyboard.Close() }()
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)

	cmd := l.command(t.Context(), "run", "--", "env", "-i", "HOME="+t.TempDir(), "PATH="+os.Getenv("PATH"), "SPRAY_INVENTORY="+l.inventory(),
		"setsid", "--ctty", "--wait", "sh", "-c", script+" || :", filepath.Join(l.bin, "spray"))
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.TempDir(), tty, tty, tty
	must(t, cmd.Start())
	must(t, tty.Close())

	var shown []byte
	screen := bufio.NewReader(keyboard)
	for !bytes.HasSuffix(shown, []byte("[y/N]")) {
		b, err := screen.ReadByte()
		if err != nil {
			t.Fatalf("no question was asked (%v):\n%s", cmd.Wait(), shown)
		}
		shown = append(shown, b)
	}
	_, err = keyboard.WriteString(answer + "\n")
	must(t, err)
	rest, _ := io.ReadAll(screen) // it ends with an error, once nothing has the terminal open
	must(t, cmd.Wait())
	t.Logf("%s\n%s%s", script, shown, rest)
	return string(shown) + string(rest)
}
