//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	v2On          = "etcd_extra_vars: {ETCD_ENABLE_V2: \"true\"}\n"
	etcdProcesses = "pgrep -x etcd; ls -A /var/lib/etcd"
	unconfirm     = ": >/var/lib/spray/v1/started/etcd"
)

var upgradeTo134 = []string{"upgrade", "--to", "1.34.3", "--yes"}

// etcdWeb sends a request to a member over HTTP, and returns the answer.
func (l *lab) etcdWeb(host, method, path string, more ...string) (string, error) {
	return l.try(host, `if cd /etc/ssl/etcd/ssl 2>/dev/null; then set -- --cacert ca.pem --cert admin-`+host+`.pem --key admin-`+host+`-key.pem
else cd /etc/kubernetes/ssl/etcd; set -- --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key; fi
curl -fsS -m 5 "$@" -X `+method+` 'https://127.0.0.1:2379`+path+`' `+strings.Join(more, " "))
}

func (l *lab) askEtcd(t *testing.T, host, method, path string, more ...string) string {
	t.Helper()
	return obtain(t, "etcd to answer "+path, func(context.Context) (string, error) { return l.etcdWeb(host, method, path, more...) })
}

// TestEtcdIsNeverStranded takes three members that have served v2 to 3.6, past all that can stand in the way.
func TestEtcdIsNeverStranded(t *testing.T) {
	l := newLab(t, shape{name: "stranded", controlPlanes: 1, etcd: 2, versions: []string{"1.33.4", "1.34.3"}})
	members := []string{"cp1", "etcd1", "etcd2"}
	wantVersion := func(t *testing.T, host, version string) {
		t.Helper()
		contains(t, "etcd on "+host, l.wantEtcd(t, members...)[slices.Index(members, host)].Version, version)
	}
	l.step("install", func(t *testing.T) {
		inventory := "all:\n  hosts:\n"
		for _, host := range members {
			inventory += fmt.Sprintf("    %s: {ansible_host: %s}\n", host, address(host))
		}
		l.write(t, "hosts.yaml", inventory+"  children:\n    kube_control_plane: {hosts: {cp1: {}}}\n    kube_node: {hosts: {cp1: {}}}\n    etcd: {hosts: {cp1: {}, etcd1: {}, etcd2: {}}}\n")
		l.spray(t, exitDone, "cluster", "-e", l.extra(t, v2On))
		l.askEtcd(t, "cp1", "GET", "/health")
	})
	noWriteLost := l.keepWriting(t)
	// A monitor, each of whose calls is a v2 request in every member's log for as long as v2 is on.
	repeat(t, 500*time.Millisecond, func() { _, _ = l.etcdWeb("etcd2", "GET", "/health") })

	t.Run("v2_keys", func(t *testing.T) {
		l.askEtcd(t, "cp1", "PUT", "/v2/keys/calico/v1/ready?value=true")
		defer l.askEtcd(t, "cp1", "DELETE", "/v2/keys/calico?recursive=true")
		l.wantNoChange(t, files+services, members, exitFailed, upgradeTo134...).says(t, "v2 store holds /calico, and", "--skip-gate etcd-v2")
	})
	t.Run("data_that_it_cannot_start_on", func(t *testing.T) {
		// No gate looks for a user of the v2 API.
		l.askEtcd(t, "cp1", "PUT", "/v2/auth/users/old", `-d '{"user": "old", "password": "secret"}'`)
		defer l.askEtcd(t, "cp1", "DELETE", "/v2/auth/users/old")
		unchanged := l.watch(t, etcdProcesses+"; sha256sum /etc/etcd.env /usr/local/bin/*", members...)
		stop := repeat(t, 200*time.Millisecond, func() {
			if _, err := l.try("cp1", "kubectl --request-timeout 20s get namespace kube-system"); err != nil {
				t.Errorf("the API is down: %v", err)
			}
		})
		l.spray(t, exitFailed, upgradeTo134...).says(t, "etcd 3.6.14 does not start on a copy", "custom content in v2store", "has not been touched")
		stop()
		unchanged()
		contains(t, "the v2 API", l.askEtcd(t, "etcd1", "GET", "/v2/auth/users/old"), "old")
	})
	t.Run("cluster_mends_a_member_that_crashes_at_its_log", func(t *testing.T) {
		l.sh(t, "etcd1", fmt.Sprintf(`cd /tmp; top=etcd-v3.6.14-linux-%s
curl -fsSL http://%s:8080/github.com/etcd-io/etcd/releases/download/v3.6.14/$top.tar.gz | tar -xzf -
mv $top/etcd* /usr/local/bin/; %s; systemctl restart --no-block etcd`, runtime.GOARCH, bridge, unconfirm))
		obtain(t, "the member to crash", func(context.Context) (string, error) {
			return l.try("etcd1", "journalctl -u etcd | grep -m 1 'disallowed v2 WAL'")
		})
		l.spray(t, exitDone, "cluster", "-e", l.extra(t, v2On)).says(t, "etcd1 does not start on 3.6.14")
		wantVersion(t, "etcd1", "3.5.")
	})
	t.Run("cluster_replaces_data_that_no_etcd_starts_on", func(t *testing.T) {
		l.sh(t, "etcd1", `systemctl stop etcd; for f in /var/lib/etcd/member/wal/*.wal; do echo damaged beyond repair >"$f"; done; `+unconfirm)
		l.spray(t, exitDone, "cluster", "-e", l.extra(t, v2On)).says(t, "does not start on the data of etcd1")
		wantVersion(t, "etcd1", "3.5.")
		contains(t, "the data directory", l.sh(t, "etcd1", "ls /var/lib/etcd"), "member.aside-")
	})

	// While /run/refuse exists, 3.6 passes its trial on etcd1, but its unit fails. A return to 3.5 ends that.
	l.sh(t, "etcd1", "mkdir -p /etc/systemd/system/etcd.service.d")
	l.put(t, "etcd1", "/root/refuse", `if /usr/local/bin/etcd --version | grep -q 'Version: 3.6'; then [ ! -e /run/refuse ] || { : >/run/refused; exit 1; }
elif [ -e /run/refused ]; then rm /run/refuse /run/refused; fi
`)
	l.put(t, "etcd1", "/etc/systemd/system/etcd.service.d/refuse.conf", "[Service]\nExecStartPre=/bin/sh /root/refuse\n")
	l.step("member_is_put_back", func(t *testing.T) {
		l.sh(t, "etcd1", ": >/run/refuse")
		l.spray(t, exitFailed, upgradeTo134...).says(t, "etcd is back on its last good files, and healthy")
		wantVersion(t, "etcd1", "3.5.")
	})
	l.step("upgrade_mends_a_member", func(t *testing.T) {
		l.sh(t, "etcd1", ": >/run/refuse")
		killed := l.start(t, append(slices.Clone(upgradeTo134), "-o", "json")...)
		killed.until(t, "the member failed to start", func() bool { _, err := l.try("etcd1", "ls /run/refused"); return err == nil })
		killed.kill(t)
		l.spray(t, exitDone, upgradeTo134...).says(t, "etcd1 does not start on 3.6.14")
		for _, host := range members {
			wantVersion(t, host, "3.6.")
			equal(t, "leftovers on "+host, l.sh(t, host, "ls -A /var/lib/etcd /etc /usr/local/bin | grep -e spray-v1-trial -e 'etcd.*spray-' || :"), "")
		}
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantConverged(t, members)
	})
	l.step("no_write_is_lost", noWriteLost)
}

// TestOnlyStackedMemberIsNeverStranded has no other member to ask, or to keep the API up.
func TestOnlyStackedMemberIsNeverStranded(t *testing.T) {
	l := newLab(t, shape{name: "stranded-stacked", controlPlanes: 1, versions: []string{"1.33.4", "1.34.3"}})
	// The trial does not have the pod's patches, and 3.6 does not have this flag.
	oldFlag := func(t *testing.T) []string {
		const patch = "kubeadm_patches: [{target: etcd, type: json, patch: [{op: add, path: /spec/containers/0/command/-, value: --proxy=off}]}]\n"
		return slices.Concat(upgradeTo134, []string{"-e", l.extra(t, patch)})
	}
	wantVersion := func(t *testing.T, version string) {
		t.Helper()
		contains(t, "etcd's version", l.askEtcd(t, "cp1", "GET", "/version"), `"etcdserver":"`+version)
	}
	l.step("install", func(t *testing.T) {
		l.setVars(t, "etcd", "etcd_deployment_type: kubeadm\n")
		l.spray(t, exitDone, "cluster", "-e", l.extra(t, v2On))
		l.askEtcd(t, "cp1", "GET", "/health")
		l.askEtcd(t, "cp1", "PUT", "/v2/keys/flannel/config?value=true")
	})
	noWriteLost := l.keepWriting(t)
	l.step("v2_keys_with_v2_off", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		l.spray(t, exitFailed, upgradeTo134...).says(t, "v2 store holds /flannel, and", "ETCD_ENABLE_V2: true")
		l.spray(t, exitDone, "cluster", "-e", l.extra(t, v2On))
		l.askEtcd(t, "cp1", "DELETE", "/v2/keys/flannel?recursive=true")
	})
	l.step("member_is_put_back", func(t *testing.T) {
		l.spray(t, exitFailed, oldFlag(t)...).says(t, "etcd is back on its last good files, and healthy")
		wantVersion(t, "3.5.")
	})
	l.step("upgrade_mends_the_member", func(t *testing.T) {
		killed := l.start(t, append(oldFlag(t), "-o", "json")...)
		killed.until(t, "the member failed to start", func() bool {
			_, err := l.try("cp1", "grep -q 'etcd:v*3.6' /etc/kubernetes/manifests/etcd.yaml && ! curl -fsS -m 2 http://127.0.0.1:2381/metrics >/dev/null")
			return err == nil
		})
		killed.kill(t)
		l.spray(t, exitDone, upgradeTo134...).says(t, "cp1 does not start on 3.6.14")
		wantVersion(t, "3.6.")
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantConverged(t, l.hosts())
	})
	l.step("no_write_is_lost", noWriteLost)
}

// TestAPIReturnsAfterEtcd has the API server still down when the only member is back, as its kubelet's probes can leave it.
func TestAPIReturnsAfterEtcd(t *testing.T) {
	const manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	l := newLab(t, shape{name: "api-after-etcd", controlPlanes: 1, versions: []string{"1.33.4", "1.34.3"}})
	l.setVars(t, "etcd", "etcd_deployment_type: kubeadm\n")
	l.spray(t, exitDone, "cluster")

	upgrade := l.start(t, append(slices.Clone(upgradeTo134), "-o", "json")...)
	upgrade.until(t, "etcd's restart", func() bool { return len(upgrade.changed("write /etc/kubernetes/manifests/etcd.yaml")) > 0 })
	l.sh(t, "cp1", "mv "+manifest+" /root/; kill -9 $(pidof kube-apiserver)")
	upgrade.until(t, "a wait for the API", func() bool {
		return slices.ContainsFunc(upgrade.eventsOf("waiting"), func(e event) bool { return e.What == "the API" })
	})
	l.sh(t, "cp1", "mv /root/kube-apiserver.yaml "+manifest)
	upgrade.wait(t, exitDone)

	l.setVars(t, "version", "kube_version: 1.34.3\n")
	l.wantConverged(t, l.hosts())
}
