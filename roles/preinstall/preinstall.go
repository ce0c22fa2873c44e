// Package preinstall prepares a host's operating system: packages, kernel, swap, security modules, names and time.
package preinstall

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/internal/vars"
)

// Install prepares every host.
func (Role) Install(g *graph.Builder) { prepare(g, g.Hosts()) }

// Upgrade prepares the hosts for the hop's version.
func (Role) Upgrade(g *graph.Builder) { prepare(g, g.Chosen(g.Cluster.Hosts)) }

// prepare adds the hosts' nodes. What downloads need is installed first, so that they do not wait for the other packages.
func prepare(g *graph.Builder, hosts []*spec.Host) {
	const tags = "preinstall bootstrap_os bootstrap-os system-packages"
	reference := ReferenceClock(g.Cluster.Hosts)
	for _, h := range hosts {
		if Of(h).NTP != nil { // a wrong clock would fail the downloads' certificates
			const timeKept, clockChecked graph.Milestone = "preinstall/time", "preinstall/clock"
			waived := g.Skips(ClockGate)
			g.Add(h, timeKept, keepTime(h, waived || Of(h).IgnoreChecks)...).Tags("preinstall bootstrap_os bootstrap-os ntp").
				Serves(graph.TakeOver | graph.Resume).Before(graph.FetcherReady)
			if SetsClock(h) && !waived {
				g.Add(h, clockChecked, checkClock(h, reference)).Tags(engine.TagAlways).Serves(graph.TakeOver | graph.Resume).After(timeKept).Before(graph.FetcherReady)
			}
		}
		g.Add(h, graph.FetcherReady, Install(h, fetcherNeeds(h)...)).Tags(tags).Serves(graph.TakeOver | graph.Resume)
		g.Add(h, graph.PackagesReady, packages(g.Cluster, h)...).Tags(tags).After(graph.FetcherReady)
		g.Add(h, graph.SystemReady, append(system(g.Cluster, h), hideProxyLogins(h))...).Tags("preinstall")
	}
}

// PackageProxy returns the proxy of h's package manager.
func PackageProxy(h *spec.Host) steps.HTTP {
	return vars.If(Of(h).DirectPackages, steps.HTTP{}, steps.HTTP{Proxy: h.Proxy.HTTP, SecureProxy: h.Proxy.HTTPS, NoProxy: h.Proxy.NoProxy})
}

// Install returns the step that installs what h lacks: from the run's bundle if that has it, and else from the host's repositories.
func Install(h *spec.Host, needs ...steps.Requirement) steps.Package {
	p := steps.Package{Needs: needs, HTTP: PackageProxy(h)}
	if packed, ok := h.Downloads.Supply.(supply.Packed); ok {
		p.Offline = packed.Repository(h.Facts)
	}
	return p
}

// Packages names what a host may need for its system.
func (Role) Packages(c *spec.Cluster, h *spec.Host) []steps.Requirement {
	needs := append(fetcherNeeds(h), nodeNeeds(c, h)...)
	if wantsEPEL(h) {
		needs = append(needs, steps.Named("epel-release"))
	}
	if name, separate := extraModules(h); separate {
		needs = append(needs, steps.Named(name))
	}
	if n := Of(h).NTP; n != nil {
		daemon := vars.If(n.Package == "chrony" || n.Package == "" && (!n.WantsNTPD || h.Facts.OS.Family == "RedHat"), chrony, vars.If(n.Package == "ntpsec" || onlyHasNTPsec(h.Facts.OS), ntpsec, ntp))
		needs = append(needs, daemon, timeZones)
	}
	return needs
}

func wantsEPEL(h *spec.Host) bool {
	return Of(h).EPEL && h.Facts.OS.Family == "RedHat" && h.Facts.OS.ID != "fedora"
}

// packages returns the steps that install what a node needs, after the repository that may have some of it.
func packages(c *spec.Cluster, h *spec.Host) (all []engine.Step) {
	if wantsEPEL(h) {
		all = append(all, Install(h, steps.Named("epel-release")))
	}
	return append(all, Install(h, nodeNeeds(c, h)...))
}

func fetcherNeeds(h *spec.Host) []steps.Requirement {
	needs, d := []steps.Requirement{steps.Program("gzip", "gzip", "gzip"), steps.Program("tar", "tar", "tar")}, h.Downloads
	if d.Supply != nil {
		return needs
	}
	needs = slices.Insert(needs, 0, steps.Program("curl", "curl", "curl"))
	secure := func(d spec.Download) bool { return strings.HasPrefix(d.URL, "https:") }
	if !d.SkipTLSVerify && slices.ContainsFunc([]spec.Download{d.Kubeadm, d.Kubelet, d.Etcd, d.Containerd, d.Runc, d.CNI, d.Crictl}, secure) {
		needs = append(needs, steps.Requirement{Name: "CA certificates", Deb: "ca-certificates", RPM: "ca-certificates", AnyOf: []string{
			"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
			"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem",
		}})
	}
	return needs
}

func nodeNeeds(c *spec.Cluster, h *spec.Host) []steps.Requirement {
	if !h.IsNode() {
		return nil
	}
	needs := []steps.Requirement{
		steps.Program("ip", "iproute2", "iproute"),
		steps.Program("iptables", "iptables", "iptables"),
		steps.Program("conntrack", "conntrack", "conntrack-tools"),
		steps.Library("libseccomp.so.2", "libseccomp2", "libseccomp"),
	}
	switch proxyMode(c) {
	case "ipvs":
		// kube-proxy brings its own tools, but a reset has to clear its tables.
		needs = append(needs, steps.Program("ipset", "ipset", "ipset"), steps.Program("ipvsadm", "ipvsadm", "ipvsadm"))
	case "nftables":
		needs = append(needs, steps.Program("nft", "nftables", "nftables"))
	}
	if h.Facts.AppArmor {
		needs = append(needs, steps.Program("apparmor_parser", "apparmor", "apparmor-parser"))
	}
	if h.Facts.SELinux != "" && h.Facts.OS.Family == "RedHat" {
		needs = append(needs, steps.Requirement{Name: "the SELinux policy for containers", RPM: "container-selinux",
			AnyOf: []string{"/usr/share/selinux/packages/container.pp.bz2"}})
	}
	return needs
}

func proxyMode(c *spec.Cluster) string { return vars.If(c.KubeProxy.Enabled, c.KubeProxy.Mode, "") }

// system returns the steps that set up the host. It leaves out what the facts show to be needless, so that a rerun does not ask again.
func system(c *spec.Cluster, h *spec.Host) []engine.Step {
	group := steps.Group{hostsFile(c, h), hostname(h), fapolicyd(h), extras(h)}
	if Of(h).NTP == nil {
		group = append(group, leaveTime())
	}
	if !h.IsNode() {
		return []engine.Step{group}
	}
	group = append(group, swap(h), selinux(h), appArmor(h), networkManagers(c, h))
	// The bridge's parameters come with a module, so they are planned after it.
	if _, separate := extraModules(h); separate {
		return slices.Concat(graph.Do(group), installModules(c, h), graph.Do(sysctls(c, h)))
	}
	return graph.Do(append(group, Modules(c, h)), sysctls(c, h))
}

// Reset undoes the edits of files that the operator owns too. The ledger has the rest.
// The running kernel keeps its settings, which others may have come to rely on.
func (Role) Reset(t *graph.Teardown) {
	group := steps.Group{
		steps.Edit{Path: fstab, Transform: enableAgain},
		steps.Edit{Path: selinuxConfig, Transform: selinuxState("")},
		steps.Edit{Path: gaiConf, Transform: steps.Block(), RemoveEmpty: true},
		engine.StepFunc(removeSysctls),
		leaveTime(),
	}
	for _, file := range hostsFiles {
		group = append(group, steps.Edit{Path: file, Transform: steps.Block()})
	}
	t.Last = append(t.Last, group)
}

// removeSysctls takes spray's block out of every file that a boot reads, because the inventory may have named another file by now.
func removeSysctls(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	out, err := host.Query(ctx, engine.Sh(`grep -lsxF %s /etc/sysctl.conf /etc/sysctl.d/* /usr/local/lib/sysctl.d/* /usr/lib/sysctl.d/* |
while read -r file; do readlink -f "$file"; done | sort -u`, steps.BlockStart))
	if err != nil {
		return nil, err
	}
	var edits steps.Group
	for line := range strings.Lines(out) {
		file := strings.TrimSuffix(line, "\n")
		edits = append(edits, steps.Edit{Path: file, Transform: steps.Block(), RemoveEmpty: file != "/etc/sysctl.conf"})
	}
	return edits.Plan(ctx, host)
}
