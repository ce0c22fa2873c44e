package spec

import (
	"maps"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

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
	"fallback_ip6":           "{{ ansible_default_ipv6.address }}",
	"main_ip":                "{{ (ip if ip is defined else fallback_ip) if ipv4_stack | bool else ip6 if ip6 is defined else fallback_ip6 }}",
	"main_ips":               "{{ [main_ip] + ([ip6 if ip6 is defined else fallback_ip6] if ipv4_stack | bool and ipv6_stack | bool else []) }}",
	"main_access_ip":         "{{ (access_ip if access_ip is defined else main_ip) if ipv4_stack | bool else access_ip6 if access_ip6 is defined else main_ip }}",
	"main_access_ips":        "{{ [main_access_ip] + ([access_ip6] if access_ip6 is defined and main_ips | count > 1 else main_ips[1:]) }}",
	"etcd_address":           "{{ main_ip }}",
	"etcd_access_address":    "{{ main_access_ip }}",
	"kube_override_hostname": "{{ inventory_hostname }}",
	"kube_service_subnets":   bothFamilies("kube_service_addresses"),
	"kube_pods_subnets":      bothFamilies("kube_pods_subnet"),
	"kubeadm_version":        "{{ kube_version }}",
	"credentials_dir":        "{{ inventory_dir }}/credentials",
	"artifacts_dir":          "{{ inventory_dir }}/artifacts",
	"local_release_dir":      defaultReleaseDir,
	"container_manager":      "containerd",
	"etcd_deployment_type":   "host",
	"etcd_config_dir":        "/etc/ssl/etcd",
	"quay_image_repo":        release.DefaultQuayRepo,
	"gcr_image_repo":         "gcr.io",
	"storage_googleapis_url": "https://storage.googleapis.com",
}

// bothFamilies returns the template that lists a variable's range and its IPv6 twin's, as far as the cluster has them.
func bothFamilies(name string) string {
	return "{{ (([" + name + "] if ipv4_stack | bool else []) + ([" + name + "_ipv6] if ipv6_stack | bool else [])) | join(',') }}"
}

var declaredDefaults = sync.OnceValue(func() map[string]any {
	defaults := maps.Clone(templateNames)
	for _, d := range vars.Declarations {
		if d.Fallback != "" {
			defaults[d.Name] = typed(d.Fallback)
		}
	}
	delete(defaults, IPv6Stack.Name) // Kubespray's default follows the older spelling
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

var defaultVersions = map[*vars.Variable[release.Version]]func(kubernetes release.Version) release.Version{}

// DefaultVersion lets templates name a version that the inventory leaves unset, and returns v. With a nil suiting,
// they get v's declared default. Call it only while packages initialise.
func DefaultVersion(v *vars.Variable[release.Version], suiting func(kubernetes release.Version) release.Version) *vars.Variable[release.Version] {
	if defaultVersions[v] = suiting; suiting == nil {
		defaultVersions[v] = func(release.Version) release.Version { return v.Preset }
	}
	return v
}
