package preinstall

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/kubelet"
)

// Modules returns the kernel modules that the node h needs.
func Modules(c *spec.Cluster, h *spec.Host) steps.Modules {
	load := []steps.Module{{Name: "br_netfilter", Purpose: "Services that pods on one bridge use",
		Option: "CONFIG_BRIDGE_NETFILTER", Proof: "/proc/sys/net/bridge/bridge-nf-call-iptables"}}
	if h.Runtime.Overlay {
		load = append(load, steps.Module{Name: "overlay", Purpose: "containerd's overlayfs snapshotter", Option: "CONFIG_OVERLAY_FS"})
	}
	if c.Network.VXLAN {
		load = append(load, steps.Module{Name: "vxlan", Purpose: c.Network.Plugin + "'s VXLAN backend", Option: "CONFIG_VXLAN"})
	}
	mode := proxyMode(c)
	purpose := "kube-proxy's " + mode + " mode"
	if mode != "" {
		load = append(load, steps.Module{Name: "nf_conntrack", Purpose: purpose, Option: "CONFIG_NF_CONNTRACK"})
	}
	switch mode {
	case "ipvs":
		// The kernel loads any other scheduler when kube-proxy first asks for it.
		for _, name := range []string{"ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh", "ip_set", "dummy"} {
			load = append(load, steps.Module{Name: name, Purpose: purpose, Option: "CONFIG_" + strings.ToUpper(name)})
		}
	case "nftables":
		load = append(load, steps.Module{Name: "nf_tables", Purpose: purpose, Option: "CONFIG_NF_TABLES"})
	}
	return steps.Modules{File: "/etc/modules-load.d/spray.conf", Load: load}
}

const reservedPorts = "net.ipv4.ip_local_reserved_ports"

func sysctls(c *spec.Cluster, h *spec.Host) steps.Sysctl {
	settings := []steps.Setting{
		{Key: "net.ipv4.ip_forward", Value: "1"},
		{Key: "net.bridge.bridge-nf-call-iptables", Value: "1"},
		{Key: "net.bridge.bridge-nf-call-ip6tables", Value: "1", Optional: true},
		{Key: reservedPorts, From: func(live string) string { return mergePorts(live + "," + c.Network.NodePorts) }},
		{Key: "fs.may_detach_mounts", Value: "1", Optional: true},
		{Key: "fs.inotify.max_user_instances", From: atLeast(8192), Optional: true},
	}
	if c.Network.IPv6().Used() {
		settings = append(settings, ipv6Forwarding(h)...)
	}
	if kubelet.Of(h).ProtectKernelDefaults {
		// Such a kubelet refuses to start on other values, where another would set them.
		settings = append(settings, []steps.Setting{
			{Key: "kernel.keys.root_maxbytes", Value: "25000000"},
			{Key: "kernel.keys.root_maxkeys", Value: "1000000"},
			{Key: "kernel.panic", Value: "10"},
			{Key: "kernel.panic_on_oops", Value: "1"},
			{Key: "vm.overcommit_memory", Value: "1"},
			{Key: "vm.panic_on_oom", Value: "0"},
		}...)
	}
	for _, key := range slices.Sorted(maps.Keys(Of(h).Sysctls)) {
		own := steps.Setting{Key: key, Value: Of(h).Sysctls[key], Optional: Of(h).SkipUnknownSysctls}
		if key == reservedPorts {
			own.Value = mergePorts(own.Value + "," + c.Network.NodePorts)
		}
		settings = append(slices.DeleteFunc(settings, func(s steps.Setting) bool { return s.Key == key }), own)
	}
	return steps.Sysctl{File: Of(h).SysctlFile, Settings: settings}
}

// ipv6Forwarding returns the settings that make h route IPv6. A router ignores advertisements unless accept_ra is 2,
// so a host that has its default route from them would lose it.
func ipv6Forwarding(h *spec.Host) (settings []steps.Setting) {
	if link := h.Facts.DefaultRoute6.Interface; link != "" {
		settings = append(settings, steps.Setting{
			Key:  "net.ipv6.conf." + strings.ReplaceAll(link, ".", "/") + ".accept_ra",
			From: func(live string) string { return vars.If(live == "1", "2", live) }, Optional: true,
		})
	}
	return append(settings, steps.Setting{Key: "net.ipv6.conf.all.forwarding", Value: "1"})
}

func atLeast(minimum int) func(string) string {
	return func(live string) string {
		n, _ := strconv.Atoi(live)
		return strconv.Itoa(max(n, minimum))
	}
}

// mergePorts writes a list of ports and ranges as the kernel prints it back: sorted and joined.
// A malformed list is left for the kernel to refuse.
func mergePorts(list string) string {
	type span struct{ first, last int }
	var spans []span
	for _, item := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		from, to, isRange := strings.Cut(item, "-")
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(vars.If(isRange, to, from))
		if errFirst != nil || errLast != nil {
			return list
		}
		spans = append(spans, span{first, last})
	}
	slices.SortFunc(spans, func(a, b span) int { return a.first - b.first })
	var items []string
	for i := 0; i < len(spans); {
		s := spans[i]
		for i++; i < len(spans) && spans[i].first <= s.last+1; i++ {
			s.last = max(s.last, spans[i].last)
		}
		items = append(items, vars.If(s.first == s.last, strconv.Itoa(s.first), fmt.Sprintf("%d-%d", s.first, s.last)))
	}
	return strings.Join(items, ",")
}
