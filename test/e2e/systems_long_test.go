//go:build e2e && long

package e2e

import (
	"strings"
	"testing"
)

// separateModules has a host's kernel lack the modules that RHEL 10 ships apart, and offers their package.
const separateModules = `kernel=$(uname -r); dir=/lib/modules/$kernel; mkdir -p $dir /srv/modules; : >$dir/modules.dep
list() { for m; do echo "kernel/$m.ko"; done; }
list overlay vxlan nf_conntrack >$dir/modules.builtin
list br_netfilter xt_conntrack xt_comment >/srv/modules/extra
printf '%s\n' 'Name: kernel-modules-extra' 'Version: 1' 'Release: 1' "Provides: kernel-modules-extra-$kernel" 'Summary: modules' 'License: none' '%description' modules \
	'%post -p <lua>' "os.execute('cat /srv/modules/extra >>$dir/modules.builtin')" '%files' >/tmp/spec
rpmbuild --quiet -bb --define '_rpmdir /srv/modules' /tmp/spec; createrepo_c --quiet /srv/modules
printf '%s\n' '[modules]' name=modules baseurl=file:///srv/modules gpgcheck=0 >/etc/yum.repos.d/modules.repo`

// TestRHEL has a stand-in for a minimal RHEL 10: dnf, no tar, firewalld and NetworkManager, and hosts that are clones of one image.
func TestRHEL(t *testing.T) {
	l := otherSystems(t, "rhel", 2, "rhel")
	const (
		theirs  = "192.0.2.7"
		trusted = "firewall-cmd --zone=trusted --list-sources; firewall-cmd --permanent --zone=trusted --list-sources"
		ports   = " --add-port=6443/tcp --add-port=10250/tcp --add-port=8472/udp"
	)
	l.step("as_rhel_has_it", func(t *testing.T) {
		for _, host := range l.hosts() {
			l.sh(t, host, "! command -v tar; ! command -v apt-get; systemctl start firewalld; systemctl is-active NetworkManager\n"+
				"firewall-cmd --zone=trusted --add-source="+theirs+"; firewall-cmd --runtime-to-permanent")
		}
		l.sh(t, "worker1", separateModules)
		l.sh(t, "worker1", "echo "+l.sh(t, "cp1", "cat /etc/machine-id")+" >/etc/machine-id")
		l.enlist(t, "cp1", "worker1")
	})
	l.step("dry_run", func(t *testing.T) {
		r := l.spray(t, exitDone, "cluster", "--dry-run")
		r.says(t, "cp1, worker1 have the same /etc/machine-id")
		equal(t, "where modules are installed", r.changed("install kernel-modules-extra"), []string{"worker1"})
		l.sh(t, "worker1", "rm -f /etc/machine-id /var/lib/dbus/machine-id && systemd-machine-id-setup")
		l.do(t, "stop", "worker1")
		l.do(t, "start", "worker1")
		l.sh(t, "worker1", "systemctl start firewalld")
		equal(t, "warnings", l.spray(t, exitDone, "cluster", "--dry-run").warnings(), nil)
	})
	l.step("open_ports_are_not_enough", func(t *testing.T) {
		l.spray(t, exitFailed, "cluster", "-e", "manage_firewall=false").says(t, "cannot reach port 6443/tcp", "firewall-cmd")
		for _, host := range []string{"cp1", "worker1"} {
			l.arrange(t, host, "firewall-cmd"+ports, "firewall-cmd"+strings.ReplaceAll(ports, "--add", "--remove"))
		}
		// Without DNS, nothing else would notice.
		r := l.spray(t, exitFailed, "cluster", "-e", "manage_firewall=false", "-e", "dns_mode=none")
		r.says(t, "pods on different nodes cannot reach each other", "10.233.64.0/18")
		equal(t, "the trusted sources", l.sh(t, "cp1", trusted), theirs+"\n"+theirs)
	})
	l.step("install", func(t *testing.T) {
		r := l.spray(t, exitDone, "cluster")
		equal(t, "firewalls that changed", len(r.changed("have firewalld trust")), 2)
		l.sh(t, "worker1", "rpm -q tar conntrack-tools kernel-modules-extra; firewall-cmd --reload")
		l.sh(t, "cp1", "firewall-cmd --add-port=6443/tcp") // for the test's own client
		if conn, err := l.dial(t.Context(), "tcp", address("cp1")+":10250"); err == nil {
			t.Errorf("a machine outside the cluster reaches a kubelet; closing: %v", conn.Close())
		}
	})
	l.step("scale", func(t *testing.T) {
		l.enlist(t, l.hosts()...)
		l.spray(t, exitDone, "scale")
		contains(t, "what worker1 trusts", l.sh(t, "worker1", trusted), address("worker2"))
	})
	l.liveOn()
	l.step("only_the_operators_rule_stays", func(t *testing.T) {
		for _, host := range l.hosts() {
			equal(t, "what "+host+" trusts", l.sh(t, host, trusted), theirs+"\n"+theirs)
		}
	})
}

const enableUFW = "ufw allow ssh; ufw --force enable"

// TestDebian11 has an old systemd, and ufw.
func TestDebian11(t *testing.T) {
	l := otherSystems(t, "debian11", 1, "debian11")
	var rules string
	l.step("firewall", func(t *testing.T) {
		l.sh(t, "worker1", enableUFW)
		l.sh(t, "cp1", enableUFW+"; ufw allow 6443/tcp; ufw allow from "+address("worker1")+" comment theirs")
		rules = l.sh(t, "cp1", "ufw show added")
	})
	l.step("install", func(t *testing.T) { l.installBare(t) })
	l.liveOn()
	l.step("only_the_operators_rules_stay", func(t *testing.T) { equal(t, "the rules", l.sh(t, "cp1", "ufw show added"), rules) })
}

// TestMixedSystems has each kind of host in one cluster.
func TestMixedSystems(t *testing.T) {
	l := otherSystems(t, "mixed", 3, "cp1=rhel", "worker1=debian11", "worker3=debian13")
	l.step("firewall", func(t *testing.T) { l.sh(t, "worker1", enableUFW) })
	l.step("install", func(t *testing.T) {
		// The lab has no mirror.gcr.io, and its registry stands for Docker Hub behind that.
		registries := "docker_image_repo: mirror.gcr.io\ncontainerd_registries_mirrors:\n"
		for _, prefix := range []string{"mirror.gcr.io", "docker.io", "registry.k8s.io"} {
			registries += "- {prefix: " + prefix + ", server: 'http://" + bridge + ":5000', mirrors: []}\n"
		}
		l.setVars(t, "registries", registries)
		const open = "firewall-cmd --permanent --add-port=6443/tcp && firewall-cmd --add-port=6443/tcp"
		r := l.installBare(t)
		r.advises(t, "from the API; to let all reach it, run")
		r.says(t, open)
		l.sh(t, "cp1", open)
		contains(t, "worker1's images and mirrors", l.sh(t, "worker1", "crictl images; cat /etc/containerd/certs.d/mirror.gcr.io/hosts.toml"),
			"mirror.gcr.io/flannel/flannel", "mirror.gcr.io/library/nginx", "https://mirror.gcr.io")
	})
	l.liveOn()
}

// TestOldContainerd moves containerd from 1.6 through 1.7 to 2.3, while pods run on it.
func TestOldContainerd(t *testing.T) {
	l := newLab(t, shape{name: "containerd", controlPlanes: 1, workers: 2, versions: []string{"1.33.4"}, with: []string{"containerd-1"}})
	moveTo := func(t *testing.T, version, schema string, command ...string) {
		l.setVars(t, "runtime", "containerd_version: "+version+"\n")
		l.spray(t, exitDone, command...)
		for name, node := range l.nodes(t) {
			contains(t, "the runtime of "+name, node.Status.NodeInfo.ContainerRuntimeVersion, "containerd://"+version)
			contains(t, "its configuration", l.sh(t, name, "cat /etc/containerd/config.toml"), "version = "+schema)
		}
	}
	l.step("install", func(t *testing.T) {
		moveTo(t, "1.6.20", "2", "cluster")
		l.deploy(t, server("web", 2, ""))
		l.protect(t, "web", 2)
	})
	neverDown := l.keepCalling(t, "web", l.hosts())
	l.step("to_1.7", func(t *testing.T) {
		// On cgroup v1, systemd now and then moves a sandbox's process to its pod's slice. containerd 1.7 then drops that sandbox.
		l.sh(t, "cp1", `[ -d /sys/fs/cgroup/devices ] || exit 0
pid=$(ctr -n k8s.io task ls | awk -v id="$(crictl pods -q --name kube-apiserver)" '$1 == id {print $2}')
group=$(sed -n 's/.*:devices://p' /proc/$pid/cgroup); echo $pid >"/sys/fs/cgroup/devices${group%/*.scope}/cgroup.procs"`)
		moveTo(t, "1.7.32", "2", "upgrade", "--to", "1.33.4", "--yes")
	})
	l.step("to_2.3", func(t *testing.T) { moveTo(t, l.pins(t).Containerd, "4", "upgrade", "--to", "1.33.4", "--yes") })
	l.step("service_never_went_down", neverDown)
	l.step("converged", func(t *testing.T) {
		l.wantConverged(t, l.hosts())
		l.wantTraffic(t, "worker1", "worker2")
	})
}
