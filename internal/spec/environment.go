package spec

import (
	"maps"
	"net"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// templateNames are the names that Kubespray gives to templates, and that spray reads no setting from.
var templateNames = map[string]any{
	"host_os":                "linux",
	"host_architecture":      "{{ ansible_architecture | replace('x86_64', 'amd64') | replace('aarch64', 'arm64') }}",
	"image_arch":             "{{ host_architecture }}",
	"ansible_system":         "Linux",
	"fallback_ip":            "{{ ansible_default_ipv4.address }}",
	"main_ip":                "{{ ip if ip is defined else fallback_ip }}",
	"main_access_ip":         "{{ access_ip if access_ip is defined else main_ip }}",
	"main_ips":               []any{"{{ main_ip }}"},
	"etcd_address":           "{{ main_ip }}",
	"etcd_access_address":    "{{ main_access_ip }}",
	"kube_override_hostname": "{{ inventory_hostname }}",
	"kube_service_subnets":   "{{ kube_service_addresses }}",
	"kube_pods_subnets":      "{{ kube_pods_subnet }}",
	"kube_node_addresses":    "{% for host in groups['k8s_cluster'] %}{{ hostvars[host]['main_ip'] }} {% endfor %}",
	"kube_apiserver_ip":      "{{ kube_service_addresses | ipaddr('net') | ipaddr(1) | ipaddr('address') }}",
	"skydns_server":          "{{ kube_service_addresses | ipaddr('net') | ipaddr(3) | ipaddr('address') }}",
	"kubeadm_version":        "{{ kube_version }}",
	"credentials_dir":        "{{ inventory_dir }}/credentials",
	"artifacts_dir":          "{{ inventory_dir }}/artifacts",
	"local_release_dir":      defaultReleaseDir,
	"container_manager":      "containerd",
	"etcd_deployment_type":   "host",
	"etcd_config_dir":        "/etc/ssl/etcd",
	"ipv4_stack":             true,
	"ipv6_stack":             false,
	"quay_image_repo":        release.DefaultQuayRepo,
	"gcr_image_repo":         "gcr.io",
	"storage_googleapis_url": "https://storage.googleapis.com",
}

var declaredDefaults = sync.OnceValue(func() map[string]any {
	defaults := maps.Clone(templateNames)
	for _, d := range vars.Declarations {
		if d.Fallback != "" {
			defaults[d.Name] = typed(d.Fallback)
		}
	}
	return defaults
})

// environment returns the defaults and facts that templates see beneath the inventory's variables, on hosts with these versions.
func (p *Reader) environment(c release.Components) *inventory.Environment {
	if known, ok := p.environments[c]; ok {
		return known
	}
	defaults := p.TemplateDefaults(declaredDefaults())
	for d, written := range p.Observed {
		defaults[d.Name] = typed(written)
	}
	prefix := vars.If(p.Source.Versions.tagged, "v", "")
	for _, pin := range pins {
		defaults[pin.Name] = vars.If(pin.tagged, prefix, "") + pin.Field(&c).Bare()
	}
	for _, name := range pauseTag.Spellings {
		defaults[name] = c.Pause
	}
	defaults[nginxTag.Name] = c.Nginx
	for v, suiting := range defaultVersions {
		defaults[v.Name] = prefix + suiting(c.Kubernetes).Bare()
	}
	defaults["kube_major_version"] = prefix + c.Kubernetes.Line()
	defaults["coredns_image_is_namespaced"] = c.CoreDNS.AtLeast(1, 8)
	defaults["fallback_ips"] = p.fallbackIPs()
	addVersionTables(defaults, c.Kubernetes)

	env := &inventory.Environment{Defaults: defaults, Facts: p.factsOf}
	if !p.Static {
		env.Overrides, env.WriteFiles = p.Source.Versions.inUse(c), p.Source.keepsPasswords
	}
	p.environments[c] = env
	return env
}

// typed makes a default a boolean, number or list where YAML would, since to a template "false" is true.
func typed(written string) any {
	var v any
	if strings.Contains(written, "{{") || yaml.Unmarshal([]byte(written), &v) != nil {
		return written
	}
	switch v.(type) {
	case bool, int, []any:
		return v
	}
	return written
}

func (p *Reader) fallbackIPs() any {
	if p.Static {
		return "{{ ansible_default_ipv4 }}" // so that its users wait for facts
	}
	ips := make(map[string]any, len(p.Source.machines))
	for name, ip := range p.Seen.Addresses {
		ips[name] = AddressText(ip)
	}
	for name, f := range p.Seen.Facts {
		if f != nil && f.DefaultRoute.Prefix.IsValid() {
			ips[name] = f.DefaultRoute.Prefix.Addr().String()
		}
	}
	return ips
}

// factsOf returns a host's facts under Ansible's names.
func (p *Reader) factsOf(host string) (map[string]any, bool) {
	if known, ok := p.facts[host]; ok {
		return known, true
	}
	if f := p.Seen.Facts[host]; f != nil {
		p.facts[host] = ansibleFacts(f)
		return p.facts[host], true
	}
	// A host that Stray has added is in its groups, so a template that goes through them must find its address.
	if address, ok := p.Source.unlisted[host]; ok {
		return map[string]any{"ip": address, "access_ip": address, "ansible_host": address, "ansible_default_ipv4": map[string]any{"address": address}}, true
	}
	return nil, false
}

var distributions = map[string]string{
	"ubuntu": "Ubuntu", "debian": "Debian", "rhel": "RedHat", "centos": "CentOS", "rocky": "Rocky", "almalinux": "AlmaLinux",
	"ol": "OracleLinux", "fedora": "Fedora", "amzn": "Amazon", "flatcar": "Flatcar", "opensuse-leap": "openSUSE Leap", "sles": "SLES",
}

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
	}
	addSystemFacts(all, f)
	var addresses, interfaces []any
	for _, a := range f.Addresses {
		if !a.Prefix.Addr().Is4() {
			continue
		}
		addresses = append(addresses, a.Prefix.Addr().String())
		if name := "ansible_" + strings.ReplaceAll(a.Interface, "-", "_"); all[name] == nil {
			all[name] = map[string]any{"device": a.Interface, "mtu": a.MTU, "ipv4": ipv4Facts(a)}
			interfaces = append(interfaces, a.Interface)
		}
	}
	all["ansible_all_ipv4_addresses"], all["ansible_interfaces"] = addresses, interfaces
	return all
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

var defaultVersions = map[*vars.Variable[release.Version]]func(kubernetes release.Version) release.Version{}

// DefaultVersion lets templates name a version that the inventory leaves unset, and returns v. With a nil suiting,
// they get v's declared default. Call it only while packages initialise.
func DefaultVersion(v *vars.Variable[release.Version], suiting func(kubernetes release.Version) release.Version) *vars.Variable[release.Version] {
	if defaultVersions[v] = suiting; suiting == nil {
		defaultVersions[v] = func(release.Version) release.Version { return v.Preset }
	}
	return v
}
