//go:build e2e && long

package e2e

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// Each command notes its point, and the version of the kubelet that is installed by then.
const hookVars = `
hook_note: 'echo "$point $SPRAY_KUBE_VERSION $(kubelet --version 2>/dev/null || echo none)" >> /var/tmp/hooks.log'
hooks_before_install:
  - {file: /etc/operator-worker.conf, content: "{{ inventory_hostname }}\n", mode: "0640", hosts: kube_node}
  - {name: first, command: "point=before-install; {{ hook_note }}", creates: /var/tmp/hooks.log}
hooks_after_install:
  - {name: last, command: "point=after-install; {{ hook_note }}", unless: grep -q after-install /var/tmp/hooks.log}
hooks_before_node_upgrade:
  - name: leave
    command: |
      touch /var/tmp/hook-began
      while [ -e /var/tmp/hold-hook ]; do sleep 0.2; done
      point=before-upgrade; {{ hook_note }}
hooks_after_node_upgrade:
  - {name: return, command: "point=after-upgrade; {{ hook_note }}"}
  - {name: verify, command: "[ ! -e /var/tmp/fail-hook ] || { echo the check says no; exit 3; }"}
`

// TestBundle installs and upgrades a cluster whose hosts can reach no mirror and no registry, with hooks at every point.
func TestBundle(t *testing.T) {
	l := newLab(t, shape{name: "bundle", controlPlanes: 1, workers: 1, versions: []string{"1.33.4", "1.34.3"}, with: []string{"helm", "base-packages"}})
	install, next := filepath.Join(l.dir, "install.tar"), filepath.Join(l.dir, "upgrade.tar")
	upgrade := []string{"upgrade", "--to", "1.34.3", "--yes", "--bundle", next}
	hooksRan := func(t *testing.T, host string, count int) {
		t.Helper()
		all := []string{"before-install 1.33.4 none", "after-install 1.33.4 Kubernetes v1.33.4", "before-upgrade 1.34.3 Kubernetes v1.33.4", "after-upgrade 1.34.3 Kubernetes v1.34.3"}
		equal(t, "the hooks of "+host, strings.Split(l.sh(t, host, "cat /var/tmp/hooks.log"), "\n"), all[:count])
	}
	pinned := func(t *testing.T, host string) string {
		t.Helper()
		return l.sh(t, host, `crictl images -o json | tr -d ' \n' | sed 's/{"id"/\n/g' | grep '"pinned":true'`)
	}

	l.step("pack", func(t *testing.T) {
		l.setVars(t, "hooks", hookVars+"download_cache_dir: cache\n")
		// Only the manifest names the probe's image.
		manifest := l.publish(t, "idle.yaml", `{apiVersion: batch/v1, kind: CronJob, metadata: {name: idle}, spec: {schedule: "@daily", suspend: true,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: probe, image: '`+probeImage+`'}]}}}}}}`)
		chart := l.publish(t, "site.tgz", packChart(t, map[string]string{"Chart.yaml": "{apiVersion: v2, name: site, version: 1.0.0}", "templates/a.yaml": configMap("site", "offline")}))
		l.setAddons(t, "addon_manifests: [{name: idle, url: '"+manifest+"'}]\nhelm_releases: [{name: site, chart: '"+chart+"'}]")
		l.spray(t, exitDone, "bundle", install)
		l.spray(t, exitDone, "bundle", next, "--to", "1.34.3")
	})
	l.step("refusals", func(t *testing.T) {
		unchanged := l.watch(t, files, l.hosts()...)
		flip(t, install)
		l.spray(t, exitUsage, "cluster", "--bundle", install).says(t, "is damaged")
		flip(t, install)
		l.spray(t, exitFailed, "cluster", "--bundle", install).says(t, "cp1", "worker1", "lacks the packages conntrack")
		l.spray(t, exitDone, "bundle", install, "--packages-from", "worker1")
		unchanged()
		must(t, os.RemoveAll(filepath.Join(l.dir, "cache")))
		l.do(t, "mirror", "stop")
	})
	l.step("install_over_a_link_that_drops", func(t *testing.T) {
		l.write(t, "host_vars/worker1.yml", "ansible_host: "+bridge+"\nansible_port: 2222\n")
		t.Cleanup(func() { must(t, os.Remove(filepath.Join(l.dir, "host_vars/worker1.yml"))) })
		l.dropOnce(t, "2222", address("worker1")+":22", 120<<20)
		r := l.spray(t, exitDone, "cluster", "--bundle", install)
		r.says(t, "the link to worker1 broke", "was cut; going on after")
		// The second look at the hosts would hide any other failure.
		for _, e := range r.eventsOf("failed") {
			contains(t, "a failure on "+e.Host, e.Message, "connection lost")
		}
		l.wantVersion(t, "1.33.4", "3.5.")
		for _, host := range l.hosts() {
			hooksRan(t, host, 2)
			contains(t, "the pinned images of "+host, pinned(t, host), "kube-proxy:v1.33.4", "coredns", "flannel", "lab/probe:1")
			equal(t, "what is left of transfers", l.sh(t, host, "ls /var/lib/spray/v1/incoming"), "")
		}
		equal(t, "the add-ons", l.present(t, namespace, "cronjob/idle cm/site"), []string{"idle", "site"})
		equal(t, "the operator's file", l.sh(t, "worker1", "stat -c %a /etc/operator-worker.conf; cat /etc/operator-worker.conf"), "640\nworker1")
		l.sh(t, "cp1", "[ ! -e /etc/operator-worker.conf ]")
	})
	t.Run("rerun", func(t *testing.T) { l.wantConverged(t, l.hosts(), "--bundle", install) })
	t.Run("pods_run", func(t *testing.T) {
		t.Cleanup(func() { remove(t, l.api(t).AppsV1().Deployments(namespace).Delete, "web-worker1") })
		l.wantTraffic(t, "worker1", "worker1")
	})
	t.Run("wrong_bundle", func(t *testing.T) {
		l.wantNoChange(t, files+services, l.hosts(), exitFailed, "upgrade", "--to", "1.34.3", "--yes", "--bundle", install).
			says(t, "the bundle lacks kubelet 1.34.3", "kube-apiserver:v1.34.3", "--from 1.33.4 --to 1.34.3")
	})
	l.step("failing_hook_stops_the_roll", func(t *testing.T) {
		l.arrange(t, "cp1", "touch /var/tmp/fail-hook", "rm /var/tmp/fail-hook")
		l.spray(t, exitFailed, upgrade...).says(t, "the hook verify", "status 3", "the check says no")
		again := l.spray(t, exitFailed, upgrade...)
		again.says(t, "the check says no")
		equal(t, "drains for a hook alone", slices.Concat(again.changed("drain"), again.changed("cordon")), nil)
		hooksRan(t, "cp1", 4)
		hooksRan(t, "worker1", 2)
		equal(t, "the worker's kubelet", l.nodes(t)["worker1"].Status.NodeInfo.KubeletVersion, "v1.33.4")
	})
	l.step("killed_in_a_hook", func(t *testing.T) {
		l.sh(t, "worker1", "touch /var/tmp/hold-hook")
		killed := l.start(t, append(slices.Clone(upgrade), "-o", "json")...)
		killed.until(t, "the worker's hook began", func() bool {
			_, err := l.try("worker1", "[ -e /var/tmp/hook-began ]")
			return err == nil
		})
		killed.kill(t)
		if l.nodes(t)["worker1"].Spec.Unschedulable {
			t.Error("the worker was cordoned before its first hook had ended")
		}
		l.sh(t, "worker1", "rm /var/tmp/hold-hook; flock /run/spray.lock true")
		l.sh(t, "cp1", "flock /run/spray.lock true")
		l.spray(t, exitDone, upgrade...)
		l.wantVersion(t, "1.34.3", "3.6.")
		for _, host := range l.hosts() {
			hooksRan(t, host, 4)
			if now := pinned(t, host); !strings.Contains(now, "kube-proxy:v1.34.3") || strings.Contains(now, "v1.33.4") {
				t.Errorf("the pinned images of %s: %s", host, now)
			}
		}
	})
	t.Run("rerun_after_upgrade", func(t *testing.T) {
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantNoChange(t, files+services, l.hosts(), exitDone, upgrade...)
		l.wantNoChange(t, files+services, l.hosts(), exitDone, "cluster")
	})
	l.step("mirror_returns", func(t *testing.T) { l.do(t, "mirror", "start") })
	for variable, fetcher := range map[string]string{"download_localhost": bridge, "download_run_once": address("cp1")} {
		t.Run(variable, func(t *testing.T) {
			l.sh(t, "worker1", "rm /usr/local/bin/kubeadm; crictl rmi docker.io/lab/probe:1")
			asked := l.requests(t)
			r := l.spray(t, exitDone, "cluster", "-e", variable+"=true", "-e", "download_cache_dir="+t.TempDir())
			equal(t, "hosts that were sent something", r.changed("send "), []string{"worker1", "worker1"})
			equal(t, "who asked the mirror and the registry", asked(), []string{fetcher})
			l.sh(t, "worker1", "kubeadm version; crictl inspecti docker.io/lab/probe:1")
		})
	}
	t.Run("package_hook_and_reset", func(t *testing.T) {
		hook := `{"hooks_after_install": [{"packages": ["socat"], "hosts": "worker1"}]}`
		equal(t, "hosts that got the package", l.spray(t, exitDone, "cluster", "-e", hook).changed("install socat"), []string{"worker1"})
		l.spray(t, exitDone, "cluster", "-e", hook, "--dry-run", "--exit-code")
		l.spray(t, exitDone, "reset", "--yes", "--limit", "worker1")
		l.wantBlank(t, "worker1")
		l.sh(t, "worker1", "[ ! -e /etc/operator-worker.conf ]")
	})
}

// flip inverts a byte in the middle of a file.
func flip(t *testing.T, path string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	info, err := file.Stat()
	must(t, err)
	b := make([]byte, 1)
	_, err = file.ReadAt(b, info.Size()/2)
	must(t, err)
	_, err = file.WriteAt([]byte{^b[0]}, info.Size()/2)
	must(t, err)
	must(t, file.Close())
}

// dropOnce forwards a port of the bridge to a host, and closes the first connection that has carried so many bytes to it.
func (l *lab) dropOnce(t *testing.T, port, to string, after int64) {
	listener := l.listen(t, port)
	var dropped atomic.Bool
	forward := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := l.dial(context.Background(), "tcp", to)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
		if _, err := io.CopyN(server, client, after); err == nil && dropped.Swap(true) {
			_, _ = io.Copy(server, client)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
}

// requests returns a function that lists the clients of the mirror and the registry from now on.
func (l *lab) requests(t *testing.T) (clients func() []string) {
	logs := func() (texts []string) {
		for _, name := range []string{"mirror", "registry"} {
			text, err := os.ReadFile(filepath.Join(l.dir, name+".log"))
			must(t, err)
			texts = append(texts, string(text))
		}
		return texts
	}
	before := logs()
	return func() (found []string) {
		for i, text := range logs() {
			for word := range strings.FieldsSeq(strings.TrimPrefix(text, before[i])) {
				if net.ParseIP(word) != nil && !slices.Contains(found, word) {
					found = append(found, word)
				}
			}
		}
		return found
	}
}
