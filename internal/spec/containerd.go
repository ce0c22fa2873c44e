package spec

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
)

var (
	// A registry's name becomes a directory's.
	registryName = scalarOf("a registry's host name, with its port if it has one", func(s string) (string, bool) {
		s = strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(s, "https://"), "http://"), "/")
		if s == "*" || s == "_default" {
			return "_default", true
		}
		return s, imagePattern.MatchString(s) && !strings.Contains(s, "/") && strings.Trim(s, ".") != ""
	})
	registryURL = scalarOf("a URL", func(s string) (string, bool) {
		if !strings.Contains(s, "://") {
			s = "https://" + s
		}
		return s, isURL(s)
	})
	pathList = listOf("a list of paths", absolutePath)

	mirror = recordOf("{host, capabilities, skip_verify, override_path, ca, client, header}", func(rec *record) Mirror {
		m := Mirror{
			Host:         need(rec, "host", registryURL),
			Capabilities: take(rec, "capabilities", listOf("a list", oneOf("pull", "resolve", "push", "referrers"))),
			SkipVerify:   take(rec, "skip_verify", boolean),
			OverridePath: take(rec, "override_path", boolean),
			CA:           take(rec, "ca", pathList),
			Client:       take(rec, "client", listOf("a list of [certificate, key]", pathList)),
			Header:       take(rec, "header", mapOf("a map", matching("a header's name", `[\w-]+`), headerValues)),
		}
		if len(m.Capabilities) == 0 {
			m.Capabilities = []string{"pull", "resolve"}
		}
		return m
	})
	// A header's value may have commas of its own.
	headerValues = kind[[]string]{"text or a list", func(v value) ([]string, error) {
		if v.isList() {
			return listOf("a list", text).parse(v)
		}
		s, err := text.parse(v)
		return []string{s}, err
	}}
	registries = listOf("a list of {prefix, server, mirrors}", recordOf("{prefix, server, mirrors}", func(rec *record) Registry {
		return Registry{need(rec, "prefix", registryName), take(rec, "server", registryURL), take(rec, "mirrors", listOf("a list", mirror))}
	}))
	registryMap = mapOf("a map of registry to URLs", registryName, listOf("a list of URLs", registryURL))

	logins = listOf("a list of {registry, username, password}", recordOf("{registry, username, password} or {registry, auth}", func(rec *record) Login {
		l := Login{need(rec, "registry", registryName), take(rec, "username", text), take(rec, "password", password), take(rec, "auth", word)}
		rec.refuse(l.Auth == "" && (l.Username == "" || l.Password == ""), "lacks a username or a password", "give both, or auth")
		pair, err := base64.StdEncoding.DecodeString(l.Auth)
		rec.refuse(l.Auth != "" && (err != nil || !strings.Contains(string(pair), ":")), "has an auth that is not user:password in base64", "correct it")
		return l
	}))

	// tomlValue relies on JSON's scalars and lists being TOML's too.
	tomlValue = kind[string]{"true, false, a number, text or a list", func(v value) (string, error) {
		if v.isList() {
			_, err := listOf("a list", text).parse(v)
			return string(v.json), err
		}
		s, err := text.parse(v)
		// Templates and -e yield text for everything, and containerd refuses "true" for a switch.
		if lower := strings.ToLower(s); lower == "true" || lower == "false" {
			return lower, nil
		}
		if v.isText() || v.blank() {
			return string(valueOf(s).json), err
		}
		return string(v.json), err
	}}
)

func (h hostReader) containerd(s *shared) Containerd {
	r := h.reader
	c := Containerd{
		Snapshotter:   snapshotter.get(r),
		SystemdCgroup: h.systemdCgroups(),
		Pause:         s.pauseRepo + ":" + h.Release.Pause,
		RuntimeArgs:   runtimeArgs.get(r),
		Registries:    h.registries(),
		Logins:        registryLogins.get(r),
		Kept:          h.seen.Kept[h.Name].Containerd,

		UnprivilegedPorts: h.unprivileged(s, unprivilegedPorts, "enable_unprivileged_ports"),
		UnprivilegedICMP:  h.unprivileged(s, unprivilegedICMP, "enable_unprivileged_icmp"),
	}
	c.Limits, c.KeptLimits = h.unitLimits()
	for _, l := range c.Logins {
		r.hide(l.Auth)
		if r.hide(l.Password) != "" {
			r.hide(base64.StdEncoding.EncodeToString([]byte(l.Username + ":" + l.Password)))
		}
	}
	return c
}

// registries joins the three variables that name mirrors, with one entry for each registry.
func (h hostReader) registries() []Registry {
	r := h.reader
	all := slices.Clone(registryMirrors.get(r))
	for _, old := range []*variable[map[string][]string]{oldRegistries, insecureRegistries} {
		for prefix, hosts := range old.get(r) {
			registry := Registry{Prefix: prefix}
			for _, host := range hosts {
				registry.Mirrors = append(registry.Mirrors, Mirror{Host: host, Capabilities: []string{"pull", "resolve"}, SkipVerify: old == insecureRegistries})
			}
			all = append(all, registry)
		}
	}
	if len(all) == 0 {
		return nil
	}
	joined := map[string]Registry{}
	for _, registry := range all {
		known := joined[registry.Prefix]
		known.Prefix, known.Server = registry.Prefix, cmp.Or(known.Server, r.hideLogin(registry.Server))
		for _, m := range registry.Mirrors {
			if !slices.ContainsFunc(known.Mirrors, func(o Mirror) bool { return o.Host == m.Host }) {
				known.Mirrors = append(known.Mirrors, m)
			}
			r.hideMirror(m)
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

func (r *reader) hideMirror(m Mirror) {
	r.hideLogin(m.Host)
	for name, values := range m.Header {
		name = strings.ToLower(name)
		if slices.ContainsFunc([]string{"auth", "token", "key", "secret", "cookie"}, func(part string) bool { return strings.Contains(name, part) }) {
			for _, v := range values {
				r.hide(v[strings.LastIndex(v, " ")+1:])
			}
		}
	}
}
