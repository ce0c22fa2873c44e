//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// TestRealKernel has one virtual machine as most users have theirs: cgroup v2, AppArmor, swap, no module loaded, and IPVS.
func TestRealKernel(t *testing.T) {
	l := newLab(t, shape{name: "vm", controlPlanes: 1, virtual: true, versions: []string{"1.33.4", "1.34.3"}})
	// Without KVM it is many times slower than a real one. If routine work fills its processors, kube-proxy, which requests none, starves.
	l.setVars(t, "quick", `kube_proxy_mode: ipvs
kubelet_systemd_hardening: true
kubeadm_init_timeout: 15m
kubelet_custom_flags: [--housekeeping-interval=1m]
etcd_heartbeat_interval: 2000
etcd_election_timeout: 20000
ansible_ssh_extra_args: -o ConnectTimeout=120
kube_controller_manager_leader_elect_lease_duration: 120s
kube_controller_manager_leader_elect_renew_deadline: 100s
kube_scheduler_leader_elect_lease_duration: 120s
kube_scheduler_leader_elect_renew_deadline: 100s
`)
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 12 * time.Minute
	const swaps, modules = "tail -n +2 /proc/swaps | cut -d ' ' -f 1", "cut -d ' ' -f 1 /proc/modules | grep -xE 'br_netfilter|overlay|ip_vs' | sort | xargs"
	serves := func(t *testing.T) {
		equal(t, "swap", l.sh(t, "cp1", swaps), "")
		equal(t, "modules", l.sh(t, "cp1", modules), "br_netfilter ip_vs overlay")
		l.deploy(t, server("web", 1, ""))
		port := l.expose(t, "web")
		contains(t, "the answer to a pod", l.probe(t, "cp1", corev1.DNSClusterFirst, "get", "http://web/"), "web-")
		contains(t, "IPVS's table", l.sh(t, "cp1", "ipvsadm --list --numeric"), address("cp1")+":"+port)
		contains(t, "the server's profile", l.sh(t, "cp1", "cat /proc/$(pgrep -ox probe)/attr/current"), "cri-containerd.apparmor.d (enforce)")
	}

	l.step("as_users_have_it", func(t *testing.T) {
		equal(t, "cgroups", l.sh(t, "cp1", "stat -f -c %T /sys/fs/cgroup"), "cgroup2fs")
		equal(t, "AppArmor", l.sh(t, "cp1", "cat /sys/module/apparmor/parameters/enabled"), "Y")
		equal(t, "swap", l.sh(t, "cp1", swaps), "/dev/vdb")
		equal(t, "modules", l.sh(t, "cp1", modules), "")
	})
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })
	l.step("service", serves)
	l.step("stacked_profile_may_signal", func(t *testing.T) {
		// Linux 6.17 gives this label to what is started by exec in a container.
		const signal = "aa-exec -p 'cri-containerd.apparmor.d//&unconfined' -- sh -c 'sleep 60 >/dev/null 2>&1 & kill $!'"
		l.sh(t, "cp1", signal)
		l.sh(t, "cp1", "! aa-exec -p 'cri-containerd.apparmor.d//&unconfined' -- sh -c 'kill -CONT 1'")
	})
	l.step("kubelet_is_closed", func(t *testing.T) {
		for port, open := range map[string]bool{"6443": true, "10250": false} {
			conn, err := l.dial(t.Context(), "tcp", address("cp1")+":"+port)
			equal(t, "that a machine outside the cluster reaches the port "+port, err == nil && conn.Close() == nil, open)
		}
	})
	l.step("reboot", func(t *testing.T) {
		const bootID = "cat /proc/sys/kernel/random/boot_id"
		before := l.sh(t, "cp1", bootID)
		// Neither fstab nor swap.target knows of this one.
		l.put(t, "cp1", "/etc/systemd/system/own-swap.service", "[Unit]\nBefore=kubelet.service\n[Service]\nType=oneshot\nExecStart=/sbin/swapon /dev/vdb\n[Install]\nWantedBy=multi-user.target\n")
		l.arrange(t, "cp1", "systemctl enable own-swap", "systemctl is-failed own-swap | grep -x inactive; systemctl disable own-swap")
		_, _ = l.try("cp1", "systemctl reboot") // it may end its own caller
		eventually(t, "a new boot", func(context.Context) error {
			now, err := l.try("cp1", bootID)
			if now == before {
				return fmt.Errorf("it is still in the boot %s", now)
			}
			return err
		})
		l.awaitBoot(t, "cp1")
		l.awaitHealth(t)
	})
	l.step("service_after_the_reboot", serves)
	l.step("second_run_changes_nothing", func(t *testing.T) { equal(t, "changes", l.spray(t, exitDone, "cluster").recap(t).Changed, 0) })
	l.step("pods_may_swap", func(t *testing.T) {
		l.setVars(t, "swap", "kubelet_fail_swap_on: false\n")
		l.spray(t, exitDone, "cluster", "--yes")
		// As at the next boot. A kubelet measures the swap as it starts.
		equal(t, "swap", l.sh(t, "cp1", "systemctl daemon-reload; swapon --all; systemctl restart kubelet; "+swaps), "/dev/vdb")
		burstable := server("burstable", 1, "")
		burstable.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")}
		l.deploy(t, burstable)
		limit := l.sh(t, "cp1", "cat /sys/fs/cgroup$(cut -d : -f 3- /proc/$(pgrep -nx probe)/cgroup)/memory.swap.max")
		equal(t, "that the pod has a share of the swap, with the limit "+limit, limit != "0" && limit != "max", true)
		l.setVars(t, "swap", "")
		l.spray(t, exitDone, "cluster", "--yes")
		equal(t, "swap", l.sh(t, "cp1", swaps), "")
	})
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", "1.34.3", "--yes", "-e", "drain_nodes=false")
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantVersion(t, "1.34.3", "3.6.")
	})
	l.step("service_after_the_upgrade", serves)
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, "cp1")
		equal(t, "IPVS's services and sets", l.sh(t, "cp1", "ipvsadm --save --numeric; ipset list -name"), "")
		equal(t, "swap for the next boot", l.sh(t, "cp1", "systemctl daemon-reload; swapon --all; "+swaps), "/dev/vdb")
	})
}
