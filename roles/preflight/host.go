package preflight

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/preinstall"
)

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
	absent, err := preinstall.Modules(k.c, s.Host).Absent(ctx, host)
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
	if dns.Of(k.c).Nodes[s.Name].Upstreams != nil || s.Facts.Resolver.Steered && dns.Of(k.c).Nodes[s.Name].Resolver == nil {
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

func resolvConf(h *spec.Host) string {
	if kubelet.Of(h).ResolvConf == "" {
		return "/etc/resolv.conf"
	}
	return kubelet.Of(h).ResolvConf
}

// reading is a clock's offset from the operator's.
type reading struct {
	host                string
	offset, uncertainty time.Duration
}

// referenceClock is the hosts' median. Of two in the middle, the operator's clock picks one.
func referenceClock(hosts []*spec.Host) reading {
	var all []reading
	for _, h := range hosts {
		if h.Facts != nil {
			all = append(all, reading{h.Name, h.Facts.ClockOffset, h.Facts.ClockError})
		}
	}
	if len(all) == 0 {
		return reading{}
	}
	slices.SortStableFunc(all, func(a, b reading) int { return int(a.offset - b.offset) })
	lower, upper := all[(len(all)-1)/2], all[len(all)/2]
	if upper.offset.Abs() < lower.offset.Abs() {
		return upper
	}
	return lower
}

const (
	// etcd complains of a second. Tokens and leases go wrong at about a minute.
	driftWarning, driftLimit = time.Second, 30 * time.Second
	// Certificates made on one side are checked on the other, and kubeadm backdates them by only this much.
	operatorDriftLimit = 5 * time.Minute
)

func (k *checker) clocks(s *subject) []problem {
	const advice = "synchronise it, as with `timedatectl set-ntp true`"
	if s.Name == k.clock.host {
		if k.clock.offset.Abs()-k.clock.uncertainty <= operatorDriftLimit {
			return nil
		}
		return failure(gateClock, "its clock is %s that of the machine that runs spray; find the wrong one and %s", aheadOf(k.clock.offset), advice)
	}
	offset := s.Facts.ClockOffset - k.clock.offset
	certain := offset.Abs() - s.Facts.ClockError - k.clock.uncertainty
	if certain <= driftWarning {
		return nil
	}
	return []problem{{gateClock, fmt.Sprintf("its clock is %s that of %s; %s", aheadOf(offset), k.clock.host, advice), certain <= driftLimit}}
}

func aheadOf(offset time.Duration) string {
	if offset < 0 {
		return offset.Abs().Round(time.Second).String() + " behind"
	}
	return offset.Round(time.Second).String() + " ahead of"
}
