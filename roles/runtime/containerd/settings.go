package containerd

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings holds the runtime's settings.
type Settings struct {
	Snapshotter string
	RuntimeArgs map[string]string // further keys of the CRI runtime plugin, with TOML values
	// UnprivilegedPorts and UnprivilegedICMP let a pod's ordinary user bind low ports, and ping.
	UnprivilegedPorts, UnprivilegedICMP bool
	// Limits are lines of its unit. KeptLimits are those of them that come from an earlier installer.
	Limits, KeptLimits map[string]string
	// Kept is that installer's configuration, in TOML. It counts where nothing else here does.
	Kept []byte
}

// Of returns the settings of h's containerd.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

func readSettings(h spec.HostReader, s *spec.Cluster) Settings {
	r := h.Reader
	c := Settings{
		Snapshotter: snapshotter.Get(r),
		RuntimeArgs: runtimeArgs.Get(r),
		Kept:        h.Seen.Kept[h.Name].Containerd,

		UnprivilegedPorts: unprivileged(h, s, unprivilegedPorts, "enable_unprivileged_ports"),
		UnprivilegedICMP:  unprivileged(h, s, unprivilegedICMP, "enable_unprivileged_icmp"),
	}
	c.Limits, c.KeptLimits = unitLimits(h)
	h.Registries, h.Logins, h.Runtime.Overlay = readRegistries(h), registryLogins.Get(r), c.Snapshotter == "overlayfs"
	for _, l := range h.Logins {
		r.Hide(l.Auth)
		if r.Hide(l.Password) != "" {
			r.Hide(base64.StdEncoding.EncodeToString([]byte(l.Username + ":" + l.Password)))
		}
	}
	return c
}

// readRegistries joins the three variables that name mirrors, with one entry for each registry.
func readRegistries(h spec.HostReader) []spec.Registry {
	r := h.Reader
	all := slices.Clone(registryMirrors.Get(r))
	for _, old := range []*vars.Variable[map[string][]string]{oldRegistries, insecureRegistries} {
		for prefix, hosts := range old.Get(r) {
			registry := spec.Registry{Prefix: prefix}
			for _, host := range hosts {
				registry.Mirrors = append(registry.Mirrors, spec.Mirror{Host: host, Capabilities: []string{"pull", "resolve"}, SkipVerify: old == insecureRegistries})
			}
			all = append(all, registry)
		}
	}
	if len(all) == 0 {
		return nil
	}
	joined := map[string]spec.Registry{}
	for _, registry := range all {
		known := joined[registry.Prefix]
		known.Prefix, known.Server = registry.Prefix, cmp.Or(known.Server, r.HideLogin(registry.Server))
		for _, m := range registry.Mirrors {
			if !slices.ContainsFunc(known.Mirrors, func(o spec.Mirror) bool { return o.Host == m.Host }) {
				known.Mirrors = append(known.Mirrors, m)
			}
			hideMirror(r, m)
		}
		joined[registry.Prefix] = known
	}
	all = all[:0]
	for _, prefix := range slices.Sorted(maps.Keys(joined)) {
		registry := joined[prefix]
		switch prefix {
		case "_default":
		case "docker.io": // which serves no images under its own name
			registry.Server = cmp.Or(registry.Server, "https://registry-1.docker.io")
		default:
			registry.Server = cmp.Or(registry.Server, "https://"+prefix)
		}
		all = append(all, registry)
	}
	return all
}

func hideMirror(r *spec.Reader, m spec.Mirror) {
	r.HideLogin(m.Host)
	for name, values := range m.Header {
		name = strings.ToLower(name)
		if slices.ContainsFunc([]string{"auth", "token", "key", "secret", "cookie"}, func(part string) bool { return strings.Contains(name, part) }) {
			for _, v := range values {
				r.Hide(v[strings.LastIndex(v, " ")+1:])
			}
		}
	}
}

// unprivileged returns a switch of containerd's: the inventory's, else the host's running one, else a control plane's.
func unprivileged(h spec.HostReader, s *spec.Cluster, v *vars.Variable[bool], key string) bool {
	on, set := v.Lookup(h)
	for _, host := range slices.Concat([]*spec.Host{h.Host}, s.ControlPlanes()) {
		if running := h.Seen.Kept[host.Name].RunningContainerd; !set && len(running) > 0 {
			// containerd turned both on by default in 2.0, which brought the third version of its file.
			value := running.Ending("." + key)
			return value == "true" || value == "" && running["version"] >= "3"
		}
	}
	return on
}

// unitLimits returns the limits in containerd's unit, and those of them that are kept from an earlier installer.
func unitLimits(h spec.HostReader) (limits, kept map[string]string) {
	limits, kept = vars.Bound(h, containerdLimits), map[string]string{}
	for _, b := range containerdLimits {
		value, err := unitLimit.Parse(vars.ValueOf(h.Seen.Kept[h.Name].Limits[b.Target]))
		if err == nil && value != "" && value != limits[b.Target] && !h.IsSet(b) {
			limits[b.Target], kept[b.Target] = value, value
		}
	}
	return limits, kept
}
