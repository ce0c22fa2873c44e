package preflight

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/preinstall"
)

// findings is what the checks need besides the facts.
type findings struct {
	resolvers []netip.Addr
	volumes   []volume // one for each of the host's demands
	sockets   []socket
	overlay   bool // the plugin's tunnel exists, and with it its socket
}

type volume struct {
	mount  string
	freeMB int
}

// socket is a listening TCP socket, or an unconnected UDP one.
type socket struct {
	udp     bool
	address netip.AddrPort
	inode   string
}

// demand is the space that an install takes in a directory.
type demand struct {
	dir string
	mb  int
}

func demands(h *spec.Host) (all []demand) {
	if h.IsNode() {
		all = append(all, demand{h.Paths.Bin, 500}, demand{"/opt/cni/bin", 200}, demand{h.Paths.ContainerdRoot, 1000})
	}
	if h.EtcdMember {
		all = append(all, demand{h.Paths.Bin, 150}, demand{h.Paths.EtcdData, 500})
	}
	return all
}

// surveyed returns the host's findings. It looks only once, so it never sees a probe's listener.
func (s *subject) surveyed(ctx context.Context, host engine.Observer, c *spec.Cluster) (*findings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.survey != nil {
		return s.survey, nil
	}
	var dirs []string
	for _, d := range demands(s.Host) {
		dirs = append(dirs, d.dir)
	}
	script := "for d in " + engine.QuoteAll(dirs) + `; do
	while [ ! -d "$d/" ]; do d=${d%/*}; done
	set -- "$@" "$d/"
done
df -Pk "$@"
` + engine.Sh("echo ---; grep -s nameserver %s; echo ---; [ ! -e %s ] || echo overlay\n",
		resolvConf(s.Host), "/sys/class/net/"+cmp.Or(c.Network.Link, "flannel.0")).Script
	// On a busy host the kernel takes a while to list its sockets.
	if slices.ContainsFunc(ports(c, s.Host), func(p port) bool { return !s.serves[p.service] }) {
		script += `grep -sHE ' [0-9A-F]+:0000 (0A|07) ' /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6` + "\n"
	}
	out, err := host.Query(ctx, engine.Command{Script: script + "exit 0"})
	if err != nil {
		return nil, err
	}
	s.survey = parseSurvey(out)
	return s.survey, nil
}

func parseSurvey(out string) *findings {
	df, rest, _ := strings.Cut(out, "---\n")
	resolvConf, sockets, _ := strings.Cut(rest, "---\n")
	found := &findings{resolvers: facts.Nameservers(resolvConf), overlay: strings.HasPrefix(sockets, "overlay\n")}
	for line := range strings.Lines(df) {
		f := strings.Fields(line)
		// Both the device and the mount point may hold spaces.
		if i := slices.IndexFunc(f, func(field string) bool { return strings.HasSuffix(field, "%") }); i > 0 {
			kB, _ := strconv.Atoi(f[i-1])
			found.volumes = append(found.volumes, volume{strings.Join(f[i+1:], " "), kB / 1024})
		}
	}
	for line := range strings.Lines(sockets) {
		file, entry, _ := strings.Cut(line, ":")
		if f := strings.Fields(entry); len(f) > 9 {
			address, number, _ := strings.Cut(f[1], ":")
			n, _ := strconv.ParseUint(number, 16, 16)
			if udp := strings.Contains(file, "udp"); udp || f[3] == "0A" {
				found.sockets = append(found.sockets, socket{udp, netip.AddrPortFrom(facts.ProcAddr(address), uint16(n)), f[9]})
			}
		}
	}
	return found
}

// disk checks the free space. It only warns on a host that serves, which holds most of what it needs and may be under repair.
func disk(s *subject, found *findings) (problems []problem) {
	wanted := demands(s.Host)
	if len(found.volumes) != len(wanted) {
		return []problem{{graph.DiskGate, "df could not tell how much disk space is free", true}}
	}
	needMB := map[string]int{}
	for i, v := range found.volumes {
		needMB[v.mount] += wanted[i].mb
	}
	for _, v := range found.volumes {
		if v.freeMB < needMB[v.mount] {
			text := fmt.Sprintf("%s has %d MB free, and the cluster's programs, images and data need %d; free some space", v.mount, v.freeMB, needMB[v.mount])
			problems = append(problems, problem{graph.DiskGate, text, slices.Contains(s.serves[:], true)})
			delete(needMB, v.mount)
		}
	}
	return problems
}

func machine(s *subject) (problems []problem) {
	if !s.Facts.Systemd {
		problems = failure(gateSystemd, "systemd is not its init system; use a host that runs it")
	}
	if s.Facts.Arch == "" {
		problems = append(problems, failure(gateArchitecture, "its architecture is %s; use an amd64 or arm64 host", s.Facts.Machine)...)
	}
	role, needMB := "a worker", 1024
	if s.ControlPlane {
		role, needMB = "a control plane", 1500
	}
	if s.IsNode() && s.Facts.MemoryMB < needMB {
		problems = append(problems, failure(gateMemory, "it has %d MB of memory, and %s needs %d; give it more", s.Facts.MemoryMB, role, needMB)...)
	}
	return problems
}

func cgroups(s *subject) []problem {
	switch line := s.Release.Kubernetes.Line(); {
	case !s.IsNode():
	case s.Facts.CgroupV2 && !s.Release.CgroupV2:
		return failure(gateCgroups, "it has cgroup v2, which Kubernetes %s cannot use; boot it with systemd.unified_cgroup_hierarchy=0", line)
	case !s.Facts.CgroupV2 && s.Release.RefusesCgroupV1 && !kubelet.Of(s.Host).AllowCgroupV1:
		return failure(gateCgroups, "it has cgroup v1, which Kubernetes %s refuses; boot it with systemd.unified_cgroup_hierarchy=1, "+
			"or set kubelet_fail_cgroup_v1: false", line)
	}
	return nil
}

func (k *checker) kernel(ctx context.Context, host engine.Observer, s *subject) ([]problem, error) {
	if !s.IsNode() || k.skip(gateKernel) {
		return nil, nil
	}
	var problems []problem
	var version release.Version
	_, unknown := fmt.Sscanf(s.Facts.Kernel, "%d.%d", &version.Major, &version.Minor)
	if k.c.KubeProxy.Enabled && k.c.KubeProxy.Mode == "nftables" && unknown == nil && !version.AtLeast(5, 13) {
		problems = failure(gateKernel, "its kernel is %s, and kube-proxy's nftables mode needs 5.13; upgrade it, or set kube_proxy_mode: iptables", s.Facts.Kernel)
	}
	absent, err := preinstall.MissingModules(ctx, host, k.c, s.Host)
	told := map[string]bool{}
	for _, module := range absent {
		if !told[module.Purpose] {
			told[module.Purpose] = true
			problems = append(problems, problem{gate: gateKernel, text: module.Lack()})
		}
	}
	return problems, err
}

// resolvers checks the file from which CoreDNS takes its upstreams. Inside a pod, a loopback address is CoreDNS itself.
func (k *checker) resolvers(s *subject, found *findings) []problem {
	if !s.IsNode() || !dns.Of(k.c).CoreDNS || len(dns.Of(k.c).Upstreams) > 0 {
		return nil
	}
	// spray's own file names none of the cluster's servers, and its lines in the host's go before the kubelet reads that.
	if dns.Of(k.c).Nodes[s.Name].Upstreams != nil || s.Facts.Resolver.UsesClusterDNS && dns.Of(k.c).Nodes[s.Name].Resolver == nil {
		return nil
	}
	const advice = "name real resolvers there, or set upstream_dns_servers"
	if len(found.resolvers) == 0 {
		return failure(gateResolvers, "%s names no nameserver for cluster DNS to forward to; %s", resolvConf(s.Host), advice)
	}
	i := slices.IndexFunc(found.resolvers, func(a netip.Addr) bool { return a.IsLoopback() || a.IsUnspecified() || a == k.c.DNS.ServiceIP })
	if i < 0 {
		return nil
	}
	return failure(gateResolvers, "%s names %s, so cluster DNS would forward queries to itself; %s", resolvConf(s.Host), found.resolvers[i], advice)
}

func resolvConf(h *spec.Host) string { return cmp.Or(kubelet.Of(h).ResolvConf, facts.ResolvConf) }

func (k *checker) clocks(s *subject) []problem {
	if preinstall.SetsClock(s.Host) {
		text := "its clock is " + preinstall.AheadOf(s.Facts.ClockOffset) + " that of the machine that runs spray, so it is set from the time servers first"
		return []problem{{preinstall.ClockGate, text, true}}
	}
	text, fatal := preinstall.JudgeClock(s.Name, s.Facts.ClockOffset, s.Facts.ClockError, k.clock)
	if text == "" {
		return nil
	}
	return []problem{{preinstall.ClockGate, text, !fatal}}
}
