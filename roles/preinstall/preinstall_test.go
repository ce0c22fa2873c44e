package preinstall

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/kubelet"
)

func worker(f facts.Facts) (*spec.Cluster, *spec.Host) {
	c := &spec.Cluster{
		Network:   spec.Network{Plugin: "flannel", VXLAN: true, NodePorts: "30000-32767"},
		KubeProxy: spec.KubeProxy{Enabled: true, Mode: "iptables"},
	}
	h := &spec.Host{
		Machine: spec.Machine{Name: "Node-A", NodeName: "node-a", Worker: true}, Facts: &f,
		Downloads: spec.Downloads{Kubelet: spec.Download{URL: "https://example.com/kubelet"}},
		Runtime:   spec.Runtime{Overlay: true},
	}
	spec.SetPart(h, Settings{SetHostname: true, SELinux: "permissive", SysctlFile: "/etc/sysctl.d/99-sysctl.conf"})
	spec.SetPart(h, kubelet.Settings{FailOnSwap: true})
	return c, h
}

func stepsOf(c *spec.Cluster, h *spec.Host) (all []engine.Step) {
	g := &graph.Builder{Cluster: c}
	prepare(g, []*spec.Host{h})
	for _, node := range g.Build() {
		all = append(all, node.Steps...)
	}
	return all
}

func teardown() []engine.Step {
	var t graph.Teardown
	Role{}.Reset(&t)
	return t.Last
}

// blank is a host with stock kernel settings, whose modules are all loadable.
func blank(t *testing.T, manager string, files map[string]string) *stepstest.Sandbox {
	t.Parallel()
	host := stepstest.New(t, "hostname")
	for file, value := range map[string]string{
		"net/ipv4/ip_forward": "0", "net/ipv4/ip_local_reserved_ports": "8080", "fs/inotify/max_user_instances": "128",
		"kernel/keys/root_maxbytes": "25000000", "kernel/keys/root_maxkeys": "1000000", "kernel/panic": "0", "kernel/panic_on_oops": "0",
		"vm/overcommit_memory": "0", "vm/panic_on_oom": "0",
	} {
		files["/proc/sys/"+file] = value + "\n"
	}
	for _, name := range strings.Fields("br_netfilter overlay vxlan nf_conntrack nf_tables ip_vs ip_vs_rr ip_vs_wrr ip_vs_sh ip_set dummy") {
		files["/tmp/modules.dep"] += "kernel/" + name + ".ko.xz:\n"
	}
	files["/usr/lib/libseccomp.so.2"] = ""
	host.Write(files)
	host.Sh(`d=/lib/modules/$(uname -r); mkdir -p $d; mv /tmp/modules.dep $d`)
	host.Stub("modprobe", `shift; for m; do mkdir -p /sys/module/$m; : > /sys/module/$m/initstate; done
mkdir -p /proc/sys/net/bridge; echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables`)
	host.Stub(manager, `cd /usr/bin; for p; do case $p in
	iproute*) : > ip ;; conntrack*) : > conntrack ;; apparmor) : > apparmor_parser ;; nftables) : > nft ;;
	ca-certificates) mkdir -p /etc/ssl; : > /etc/ssl/ca-bundle.pem ;;
	container-selinux) mkdir -p /usr/share/selinux/packages; : > /usr/share/selinux/packages/container.pp.bz2 ;;
	[a-z]*) : > "$p" ;;
esac; done`)
	host.Stub("swapoff", "echo Filename > /proc/swaps")
	host.Stub("systemctl", `case $1 in is-active) [ ! -e "/tmp/stopped-$3" ] ;; stop) : > "/tmp/stopped-$2" ;; esac`)
	return host
}

func reset(host *stepstest.Sandbox) {
	host.Converge(append(teardown(), steps.Restore{Paths: []string{"/"}})...)
}

func TestUbuntu(t *testing.T) {
	const fstab = "UUID=1 / ext4 defaults 0 1\n#/old none swap sw 0 0\n/swap.img\tnone\tswap\tsw\t0\t0"
	host := blank(t, "apt-get", map[string]string{
		"/etc/fstab": fstab + "\n", "/proc/swaps": "Filename\n/swap.img file 1 0 -2\n", "/etc/sysctl.conf": "vm.swappiness = 1\n",
		"/etc/hosts": "127.0.0.1 localhost\n", "/etc/cloud/templates/hosts.debian.tmpl": "127.0.0.1 localhost\n",
	})
	host.Sh("mkdir /etc/sysctl.d; ln -s ../sysctl.conf /etc/sysctl.d/99-sysctl.conf")
	c, h := worker(facts.Facts{Hostname: "ubuntu", OS: facts.OS{Family: "Debian"}, AppArmor: true, Swap: true, Networkd: true, Services: []string{"zramswap.service"}})
	c.API = spec.API{LoadBalancer: "lb.example.com:6443", LoadBalancerAddress: netip.MustParseAddr("192.0.2.9")}
	c.KubeProxy.Mode = "nftables"
	host.Changes(`install ca-certificates, curl, gzip, tar
install apparmor, conntrack, iproute2, iptables, nftables
edit /etc/hosts
edit /etc/cloud/templates/hosts.debian.tmpl
edit /etc/hostname
edit /etc/hosts
set the hostname to node-a
edit /etc/fstab
link /etc/systemd/system/swap.target to /dev/null
stop zramswap.service
link /etc/systemd/system/zramswap.service to /dev/null
turn swap off
write /etc/apparmor.d/abstractions/base.d/spray
write /etc/systemd/networkd.conf.d/spray.conf
load the kernel modules br_netfilter, overlay, vxlan, nf_conntrack, nf_tables
write /etc/modules-load.d/spray.conf
set net.ipv4.ip_forward=1, net.bridge.bridge-nf-call-iptables=1, net.ipv4.ip_local_reserved_ports=8080,30000-32767, fs.inotify.max_user_instances=8192
edit /etc/sysctl.d/99-sysctl.conf`, stepsOf(c, h)...)
	host.Want("uname -n; grep -hv '^#' /etc/fstab /etc/hosts", "node-a\nUUID=1 / ext4 defaults 0 1\n127.0.0.1 localhost\n192.0.2.9 lb.example.com\n127.0.1.1 node-a")

	reset(host)
	host.Want("cat /etc/fstab /etc/sysctl.d/99-sysctl.conf /etc/hosts /etc/cloud/templates/*; ls -A /etc/systemd/system",
		fstab+"\nvm.swappiness = 1\n127.0.0.1 localhost\n127.0.1.1 node-a\n127.0.0.1 localhost")
}

func TestRocky(t *testing.T) {
	const config = "# SELINUX= can be\nSELINUX=enforcing\nSELINUXTYPE=targeted"
	host := blank(t, "dnf", map[string]string{
		"/etc/selinux/config": config + "\n", "/sys/fs/selinux/enforce": "1",
		"/usr/bin/curl": "", "/usr/bin/gzip": "", "/etc/pki/tls/certs/ca-bundle.crt": "",
	})
	c, h := worker(facts.Facts{Hostname: "node-a", Arch: "arm64", OS: facts.OS{Family: "RedHat"}, SELinux: "enforcing",
		Services: []string{"NetworkManager.service", "fapolicyd.service"}})
	c.KubeProxy.Mode, kubelet.Of(h).ProtectKernelDefaults, kubelet.Of(h).FailOnSwap = "ipvs", true, false
	Of(h).Sysctls = map[string]string{"fs.inotify.max_user_instances": "512", reservedPorts: "40000,29999"}
	host.Changes(`install tar
install conntrack-tools, container-selinux, iproute, ipset, iptables, ipvsadm
stop fapolicyd.service
link /etc/systemd/system/fapolicyd.service to /dev/null
edit /etc/selinux/config
make SELinux permissive
write /etc/NetworkManager/conf.d/spray.conf
have NetworkManager read its configuration
load the kernel modules br_netfilter, overlay, vxlan, nf_conntrack, ip_vs, ip_vs_rr, ip_vs_wrr, ip_vs_sh, ip_set, dummy
write /etc/modules-load.d/spray.conf
set net.ipv4.ip_forward=1, net.bridge.bridge-nf-call-iptables=1, kernel.panic=10, kernel.panic_on_oops=1, vm.overcommit_memory=1, `+
		`fs.inotify.max_user_instances=512, net.ipv4.ip_local_reserved_ports=29999-32767,40000
edit /etc/sysctl.d/99-sysctl.conf`, stepsOf(c, h)...)
	host.Want("grep ^SELINUX= /etc/selinux/config; cat /sys/fs/selinux/enforce", "SELINUX=permissive\n0")
	if calls := host.Calls(); strings.Contains(calls, "restart") || !strings.Contains(calls, "systemctl reload NetworkManager") {
		t.Errorf("the network must be reloaded, not restarted:\n%s", calls)
	}

	Of(h).SELinux = "disabled"
	host.Changes("edit /etc/selinux/config", stepsOf(c, h)...)
	reset(host)
	host.Want("cat /etc/selinux/config; ls -A /etc/sysctl.d; [ ! -e /etc/NetworkManager ]", config)
}

func TestExtraModulesAreTheRunningKernels(t *testing.T) {
	rocky := func(version string) facts.OS {
		return facts.OS{ID: "rocky", Like: "rhel centos fedora", Version: version}
	}
	for _, c := range []struct {
		os           facts.OS
		kernel, want string
	}{
		{rocky("10.1"), "6.12.0-124.8.1.el10_1.x86_64", "kernel-modules-extra-6.12.0-124.8.1.el10_1.x86_64"},
		{facts.OS{ID: "rhel", Version: "10.0"}, "6.12.0-55.el10.aarch64+64k", "kernel-64k-modules-extra-6.12.0-55.el10.aarch64"},
		{facts.OS{ID: "ol", Version: "10.0"}, "6.12.0-100.28.2.el10uek.x86_64", "kernel-uek-modules-extra-6.12.0-100.28.2.el10uek.x86_64"},
		{rocky("9.4"), "5.14.0-427.el9.x86_64", ""},
		{facts.OS{ID: "amzn", Like: "centos rhel fedora", Version: "2023"}, "6.1.0", ""},
	} {
		if got, separate := extraModules(&spec.Host{Facts: &facts.Facts{OS: c.os, Kernel: c.kernel}}); separate != (c.want != "") || separate && got != c.want {
			t.Errorf("%v with %s: %q, %v", c.os, c.kernel, got, separate)
		}
	}
}

func TestEtcdHostNeedsNextToNothing(t *testing.T) {
	host := blank(t, "apt-get", map[string]string{})
	c, h := worker(facts.Facts{Hostname: "node-a", Swap: true, AppArmor: true, Networkd: true})
	h.Worker, h.EtcdMember, h.Downloads = false, true, spec.Downloads{Etcd: spec.Download{URL: "http://mirror/etcd.tar.gz"}}
	host.Changes("", teardown()...)
	host.Changes("install curl, gzip, tar", stepsOf(c, h)...)
}

func TestMergePorts(t *testing.T) {
	for list, want := range map[string]string{
		",30000-32767": "30000-32767", "30000-32767,30000-32767": "30000-32767", "9,1-5,3,6,20-30,25-40": "1-6,9,20-40", ",": "", "x,1": "x,1",
	} {
		if got := mergePorts(list); got != want {
			t.Errorf("mergePorts(%q) = %q, want %q", list, got, want)
		}
	}
}
