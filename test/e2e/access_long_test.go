//go:build e2e && long

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const sudoPassword = `pa ss"w$rd`

// TestGuardedHosts installs on hosts that only a bastion can reach, and whose sudo wants a password and a terminal.
// The control plane, through which the API and etcd are reached, also has no SFTP, no TCP forwarding and another shell.
func TestGuardedHosts(t *testing.T) {
	const bastion = "worker2"
	l, nodes := newLab(t, shape{name: "guarded", controlPlanes: 1, workers: 2}), []string{"cp1", "worker1"}
	l.write(t, "sudo-password", sudoPassword+"\n")
	l.write(t, "wrong-password", "wrong\n")
	login := []string{"-b", "--become-password-file", "sudo-password"}
	spray := func(t *testing.T, status int, args ...string) *run {
		return l.spray(t, status, slices.Concat(args, login)...)
	}

	l.step("guard", func(t *testing.T) {
		// A host with its own ansible_ssh_common_args would not use the bastion.
		vars, err := os.ReadFile(filepath.Join(l.dir, "group_vars/all/lab.yml"))
		must(t, err)
		l.write(t, "group_vars/all/lab.yml", strings.Replace(string(vars), "ansible_ssh_common_args", "ansible_ssh_extra_args", 1))
		l.enlist(t, nodes...)
		hosts, err := os.ReadFile(l.inventory())
		must(t, err)
		l.write(t, "hosts.yaml", string(hosts)+"    bastion:\n      hosts:\n        bastion:\n          ansible_host: "+address(bastion)+"\n")
		for _, host := range nodes {
			l.put(t, host, "/etc/sudoers.d/lab", "Defaults requiretty\nlab ALL=(ALL:ALL) ALL\n")
			l.sh(t, host, `echo 'lab:`+sudoPassword+`' | chpasswd
nft 'add table ip guard; add chain ip guard input { type filter hook input priority 0; }'
nft add rule ip guard input tcp dport 22 ip saddr != `+address(bastion)+` reject with tcp reset`)
			if conn, err := l.dial(t.Context(), "tcp", address(host)+":22"); err == nil {
				t.Errorf("%s can be reached without the bastion", host)
				_ = conn.Close()
			}
		}
		l.oddShell(t, "cp1")
		l.put(t, "cp1", "/etc/ssh/sshd_config.d/guard.conf", "AllowTcpForwarding no\n")
		l.sh(t, "cp1", `rm /usr/lib/openssh/sftp-server; sed -i /^Subsystem/d /etc/ssh/sshd_config; systemctl restart ssh
sshd -T | grep -qx 'allowtcpforwarding no'`)
		equal(t, "warnings of check", l.start(t, "check").wait(t, exitDone).warnings(), nil)
	})
	t.Run("without_the_password", func(t *testing.T) {
		for want, args := range map[string][]string{
			"sudo rejected the password": {"--become-password-file", "wrong-password"},
			"give sudo's password":       nil,
		} {
			r := l.spray(t, exitFailed, append([]string{"cluster", "--timeout", "600"}, args...)...)
			if r.says(t, want); time.Since(r.began) > 20*time.Second {
				t.Errorf("the refusal took %s", since(r.began))
			}
		}
		l.wantBlank(t, nodes...)
	})
	l.step("install", func(t *testing.T) {
		if r := spray(t, exitDone, "cluster", "-e", "kubectl_localhost=true kubeconfig_localhost=true"); strings.Contains(r.remarks(), sudoPassword) {
			t.Error("the password was printed")
		}
		l.wantNodes(t, nodes...)
		l.wantTraffic(t, "worker1", "worker1")
		l.wantBlank(t, bastion)
	})
	t.Run("local_kubectl", func(t *testing.T) {
		out, err := l.command(t.Context(), "run", "--", "env", "-i", "HOME="+t.TempDir(), "PATH=/usr/bin:/bin",
			filepath.Join(l.dir, "artifacts/kubectl.sh"), "get", "nodes", "-o", "name").CombinedOutput()
		if err != nil {
			t.Errorf("%v: %s", err, out)
		}
		contains(t, "the copy of kubectl", string(out), "node/cp1", "node/worker1")
	})
	t.Run("second_run_changes_nothing", func(t *testing.T) {
		l.wantConverged(t, nodes, append(login, "-e", "kubectl_localhost=true kubeconfig_localhost=true")...)
	})
	t.Run("a_tag_brings_its_downloads", func(t *testing.T) {
		l.sh(t, "cp1", "rm -r /var/lib/spray/v1/downloads /usr/local/bin/kubeadm; rm -f /usr/local/bin/.*.spray-*")
		unchanged := l.watch(t, services, "worker1")
		spray(t, exitDone, "cluster", "--tags=master", "-e", "kube_controller_terminated_pod_gc_threshold=77")
		unchanged()
		l.sh(t, "cp1", "kubeadm version; pgrep -f -- '^kube-controller-manager .*--terminated-pod-gc-threshold=77'")
	})
}

// oddShell gives the login a shell that talks when it starts: tcsh, if this machine has one to lend.
func (l *lab) oddShell(t *testing.T, host string) {
	t.Helper()
	l.put(t, host, "/home/lab/.cshrc", "echo Welcome\numask 077\n")
	l.put(t, host, "/home/lab/.bashrc", "echo Welcome\numask 077\n")
	path, err := exec.LookPath("tcsh")
	if err != nil {
		t.Log("this machine has no tcsh, so the login keeps bash")
		return
	}
	shell, err := os.Open(path)
	must(t, err)
	defer func() { _ = shell.Close() }() // it is only read
	cmd := l.command(t.Context(), "exec", host, "--", "sh", "-ec", "cat >/bin/tcsh; chmod 755 /bin/tcsh; tcsh -fc exit; usermod --shell /bin/tcsh lab")
	cmd.Stdin = shell
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}
