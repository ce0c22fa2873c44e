package spec

import (
	"net"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/vars"
)

var distributions = map[string]string{
	"ubuntu": "Ubuntu", "debian": "Debian", "rhel": "RedHat", "centos": "CentOS", "rocky": "Rocky", "almalinux": "AlmaLinux",
	"ol": "OracleLinux", "fedora": "Fedora", "amzn": "Amazon", "flatcar": "Flatcar", "opensuse-leap": "openSUSE Leap", "sles": "SLES",
}

// ansibleFacts returns a host's facts under Ansible's names.
func ansibleFacts(f *facts.Facts) map[string]any {
	short, _, _ := strings.Cut(f.Hostname, ".")
	_, domain, _ := strings.Cut(f.FQDN, ".")
	major, _, _ := strings.Cut(f.OS.Version, ".")
	distribution, known := distributions[f.OS.ID]
	all := map[string]any{
		"ansible_system":                     "Linux",
		"ansible_architecture":               f.Machine,
		"ansible_machine":                    f.Machine,
		"ansible_kernel":                     f.Kernel,
		"ansible_hostname":                   short,
		"ansible_nodename":                   f.Hostname,
		"ansible_fqdn":                       f.FQDN,
		"ansible_domain":                     domain,
		"ansible_os_family":                  f.OS.Family,
		"ansible_distribution":               vars.If(known, distribution, f.OS.ID),
		"ansible_distribution_version":       f.OS.Version,
		"ansible_distribution_major_version": major,
		"ansible_service_mgr":                vars.If(f.Systemd, "systemd", "service"),
		"ansible_processor_vcpus":            f.CPUs,
		"ansible_processor_nproc":            f.CPUs,
		"ansible_memtotal_mb":                f.MemoryMB,
		"ansible_default_ipv4":               ipv4Facts(f.DefaultRoute),
		"ansible_default_ipv6":               ipv6Facts(f.DefaultRoute6),
	}
	addSystemFacts(all, f)
	var ipv4, ipv6, interfaces []any
	for _, a := range f.Addresses {
		name := "ansible_" + strings.ReplaceAll(a.Interface, "-", "_")
		if all[name] == nil {
			all[name], interfaces = map[string]any{"device": a.Interface, "mtu": a.MTU}, append(interfaces, a.Interface)
		}
		link, _ := all[name].(map[string]any)
		if link == nil { // an interface with the name of a fact
			link = map[string]any{}
		}
		if a.Prefix.Addr().Is6() {
			earlier, _ := link["ipv6"].([]any)
			ipv6, link["ipv6"] = append(ipv6, a.Prefix.Addr().String()), append(earlier, ipv6Facts(a))
		} else if ipv4 = append(ipv4, a.Prefix.Addr().String()); link["ipv4"] == nil {
			link["ipv4"] = ipv4Facts(a)
		}
	}
	all["ansible_all_ipv4_addresses"], all["ansible_all_ipv6_addresses"], all["ansible_interfaces"] = ipv4, ipv6, interfaces
	return all
}

func ipv6Facts(a facts.Address) map[string]any {
	if !a.Prefix.IsValid() {
		return map[string]any{}
	}
	return map[string]any{"address": a.Prefix.Addr().String(), "prefix": strconv.Itoa(a.Prefix.Bits()), "scope": "global", "interface": a.Interface, "mtu": a.MTU}
}

func ipv4Facts(a facts.Address) map[string]any {
	if !a.Prefix.IsValid() {
		return map[string]any{}
	}
	return map[string]any{
		"address":   a.Prefix.Addr().String(),
		"network":   a.Prefix.Masked().Addr().String(),
		"netmask":   net.IP(net.CIDRMask(a.Prefix.Bits(), 32)).String(),
		"interface": a.Interface,
		"mtu":       a.MTU,
	}
}

// addSystemFacts adds the rarer facts, under Ansible's names. Kubespray gathers them as root.
func addSystemFacts(all map[string]any, f *facts.Facts) {
	var servers []any
	for _, server := range f.Resolvers {
		servers = append(servers, server.String())
	}
	status := func(on bool) string { return vars.If(on, "enabled", "disabled") }
	all["ansible_dns"] = map[string]any{"nameservers": servers}
	all["ansible_selinux"] = map[string]any{"status": status(f.SELinux != ""), "mode": f.SELinux}
	all["ansible_apparmor"] = map[string]any{"status": status(f.AppArmor)}
	all["ansible_memory_mb"] = map[string]any{"real": map[string]any{"total": f.MemoryMB}}
	all["ansible_pkg_mgr"] = vars.If(f.OS.Family == "Debian", "apt", "dnf")
	all["ansible_userspace_architecture"], all["ansible_userspace_bits"] = f.Machine, "64"
	all["ansible_user_id"], all["ansible_user_dir"], all["ansible_env"] = "root", "/root", map[string]any{"HOME": "/root", "USER": "root"}
}
