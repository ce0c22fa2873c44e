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

var (
	// A registry's name becomes a directory's.
	registryName = vars.ScalarOf("a registry's host name, with its port if it has one", func(s string) (string, bool) {
		s = strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(s, "https://"), "http://"), "/")
		if s == "*" || s == "_default" {
			return "_default", true
		}
		return s, vars.ImagePattern.MatchString(s) && !strings.Contains(s, "/") && strings.Trim(s, ".") != ""
	})
	registryURL = vars.ScalarOf("a URL", func(s string) (string, bool) {
		if !strings.Contains(s, "://") {
			s = "https://" + s
		}
		return s, vars.IsURL(s)
	})
	pathList = vars.ListOf("a list of paths", vars.AbsolutePath)

	mirror = vars.RecordOf("{host, capabilities, skip_verify, override_path, ca, client, header}", func(rec *vars.Record) spec.Mirror {
		m := spec.Mirror{
			Host:         vars.Need(rec, "host", registryURL),
			Capabilities: vars.Take(rec, "capabilities", vars.ListOf("a list", vars.OneOf("pull", "resolve", "push", "referrers"))),
			SkipVerify:   vars.Take(rec, "skip_verify", vars.Boolean),
			OverridePath: vars.Take(rec, "override_path", vars.Boolean),
			CA:           vars.Take(rec, "ca", pathList),
			Client:       vars.Take(rec, "client", vars.ListOf("a list of [certificate, key]", pathList)),
			Header:       vars.Take(rec, "header", vars.MapOf("a map", vars.Matching("a header's name", `[\w-]+`), headerValues)),
		}
		if len(m.Capabilities) == 0 {
			m.Capabilities = []string{"pull", "resolve"}
		}
		return m
	})
	// A header's value may have commas of its own.
	headerValues = vars.Kind[[]string]{Name: "text or a list", Parse: func(v vars.Value) ([]string, error) {
		if v.IsList() {
			return vars.ListOf("a list", vars.Text).Parse(v)
		}
		s, err := vars.Text.Parse(v)
		return []string{s}, err
	}}
	registries = vars.ListOf("a list of {prefix, server, mirrors}", vars.RecordOf("{prefix, server, mirrors}", func(rec *vars.Record) spec.Registry {
		return spec.Registry{Prefix: vars.Need(rec, "prefix", registryName), Server: vars.Take(rec, "server", registryURL), Mirrors: vars.Take(rec, "mirrors", vars.ListOf("a list", mirror))}
	}))
	registryMap = vars.MapOf("a map of registry to URLs", registryName, vars.ListOf("a list of URLs", registryURL))

	logins = vars.ListOf("a list of {registry, username, password}", vars.RecordOf("{registry, username, password} or {registry, auth}", func(rec *vars.Record) spec.Login {
		l := spec.Login{Registry: vars.Need(rec, "registry", registryName), Username: vars.Take(rec, "username", vars.Text), Password: vars.Take(rec, "password", vars.Password), Auth: vars.Take(rec, "auth", vars.Word)}
		rec.Refuse(l.Auth == "" && (l.Username == "" || l.Password == ""), "lacks a username or a password", "give both, or auth")
		pair, err := base64.StdEncoding.DecodeString(l.Auth)
		rec.Refuse(l.Auth != "" && (err != nil || !strings.Contains(string(pair), ":")), "has an auth that is not user:password in base64", "correct it")
		return l
	}))

	// tomlValue relies on JSON's scalars and lists being TOML's too.
	tomlValue = vars.Kind[string]{Name: "true, false, a number, text or a list", Parse: func(v vars.Value) (string, error) {
		if v.IsList() {
			_, err := vars.ListOf("a list", vars.Text).Parse(v)
			return string(v.JSON), err
		}
		s, err := vars.Text.Parse(v)
		// Templates and -e yield text for everything, and containerd refuses "true" for a switch.
		if lower := strings.ToLower(s); lower == "true" || lower == "false" {
			return lower, nil
		}
		if v.IsText() || v.Blank() {
			return string(vars.ValueOf(s).JSON), err
		}
		return string(v.JSON), err
	}}
)

var (
	unprivilegedPorts = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_enable_unprivileged_ports", "false",
		"Let a pod bind ports below 1024 without root. Unset, a node keeps what it has, and a new one follows the control planes.")
	unprivilegedICMP = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_enable_unprivileged_icmp", "false",
		"Let a pod ping without root. Unset, a node keeps what it has, and a new one follows the control planes.")

	unitLimit = vars.Matching("a number, infinity, or SOFT:HARD", `(\d+[KMGT]?|infinity)(:(\d+[KMGT]?|infinity))?`)
	// Containers inherit these. 1024 files are too few for a server, and some programs walk all of an infinite limit.
	containerdLimits = []vars.Binding{
		vars.Bind("LimitNOFILE", spec.ContainerdVars, unitLimit, "containerd_limit_open_file_num", "65535:1048576", "The open files of containerd and of its containers."),
		vars.Bind("LimitNPROC", spec.ContainerdVars, unitLimit, "containerd_limit_proc_num", "infinity", "The processes of containerd and of its containers."),
		vars.Bind("LimitCORE", spec.ContainerdVars, unitLimit, "containerd_limit_core", "infinity", "The size of a core dump of containerd or of a container."),
		vars.Bind("LimitMEMLOCK", spec.ContainerdVars, unitLimit, "containerd_limit_mem_lock", "infinity", "The memory that containerd or a container may lock."),
	}

	snapshotter = vars.Declare(spec.ContainerdVars, vars.Matching("a name", `[\w.-]+`), "containerd_snapshotter", "overlayfs",
		"The snapshotter with which containerd stores layers.")
	runtimeArgs = vars.Declare(spec.ContainerdVars, vars.MapOf("a map", vars.Matching("a TOML key", `[\w-]+`), tomlValue), "containerd_extra_runtime_args", "",
		"Adds keys to the settings of containerd's CRI runtime plugin.")
	registryMirrors = vars.Declare(spec.ContainerdVars, registries, "containerd_registries_mirrors", "",
		"The mirrors of each registry. A mirror is `{host, capabilities, skip_verify, override_path, ca, client, header}`.").Hidden()
	oldRegistries = vars.Declare(spec.ContainerdVars, registryMap, "containerd_registries", "",
		"The URLs of each registry's mirrors. It is the older form of `containerd_registries_mirrors`.")
	insecureRegistries = vars.Declare(spec.ContainerdVars, registryMap, "containerd_insecure_registries", "",
		"The URLs of each registry's mirrors, which containerd uses without TLS verification.")
	registryLogins = vars.Declare(spec.ContainerdVars, logins, "containerd_registry_auth", "",
		"The logins with which containerd pulls images. `auth` may stand for both user and password.").Hidden()
)

func init() {
	vars.Refused("kata_containers_enabled youki_enabled", "off", "spray does not install this runtime",
		"install the runtime with hooks_before_install, and name it in containerd_additional_runtimes")
}

// Settings holds containerd's settings on one node.
type Settings struct {
	Snapshotter string
	RuntimeArgs map[string]string // further keys of the CRI runtime plugin, with TOML values
	// UnprivilegedPorts and UnprivilegedICMP let a pod's ordinary user bind low ports, and ping.
	UnprivilegedPorts, UnprivilegedICMP bool
	// Limits are lines of its unit. KeptLimits are those of them that come from an earlier installer.
	Limits, KeptLimits map[string]string
	// Kept is that installer's configuration, in TOML. It counts where nothing else here does.
	Kept []byte
	// KeptDocker is the record of what it keeps from the node's Docker, or nil.
	KeptDocker []byte

	// Options has the values that the inventory gives to single keys, by the keys of options.
	Options map[string]vars.Value
	Tracing *Tracing
	// Extra is the operator's own part of the configuration, in TOML.
	Extra []byte

	// Handlers are the runtimes that a pod can choose. DefaultHandler is empty unless the inventory names one.
	Handlers       []Handler
	DefaultHandler string
	// BaseSpecs has the OCI specs that handlers start from, as JSON, by file name.
	BaseSpecs map[string][]byte
	// Programs are those of crun and gVisor.
	Programs []spec.Download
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
	c.Options, c.Tracing, c.Extra = readOptions(h), readTracing(r), readExtra(r)
	c.readHandlers(h)
	var docker spec.DockerRegistries
	docker, c.KeptDocker = readDocker(h, s)
	h.Registries, h.Logins, h.Runtime.Overlay = readRegistries(r, docker), withDockerLogins(registryLogins.Get(r), docker), c.Snapshotter == "overlayfs"
	for _, l := range h.Logins {
		r.Hide(l.Auth)
		if r.Hide(l.Password) != "" {
			r.Hide(base64.StdEncoding.EncodeToString([]byte(l.Username + ":" + l.Password)))
		}
	}
	return c
}

// readRegistries joins the three variables that name mirrors, and then Docker's settings, with one entry for each registry.
func readRegistries(r *spec.Reader, docker spec.DockerRegistries) (sorted []spec.Registry) {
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
	if spec.HubRepo(r) == spec.HubCache {
		all = append(all, spec.Registry{Prefix: spec.HubCache, Mirrors: []spec.Mirror{{Host: "https://" + spec.HubCache, Capabilities: []string{"pull", "resolve"}}}})
	}
	joined := map[string]spec.Registry{}
	for _, registry := range append(all, dockerRegistries(docker, all)...) {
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
	for _, prefix := range slices.Sorted(maps.Keys(joined)) {
		registry := joined[prefix]
		switch prefix {
		case "_default":
		case "docker.io", spec.HubCache: // the first serves no images under its own name, and the second need not have them all
			registry.Server = cmp.Or(registry.Server, "https://registry-1.docker.io")
		default:
			registry.Server = cmp.Or(registry.Server, "https://"+prefix)
		}
		sorted = append(sorted, registry)
	}
	return sorted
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

// unprivileged returns a switch of containerd's: the inventory's, else that of the host's running runtime, else a control plane's.
func unprivileged(h spec.HostReader, s *spec.Cluster, v *vars.Variable[bool], key string) bool {
	on, set := v.Lookup(h)
	if h.Runtime.FromDocker() && !set {
		return h.Seen.Kept[h.Name].Docker.OpenPorts
	}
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

func init() { spec.KeepHubFor(registryMirrors, oldRegistries, insecureRegistries, registryLogins) }
