package containerd

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/runtime"
)

// table is a TOML table. Its keys vary with the schema, and the operator adds more.
type table = map[string]any

const header = "# Written by spray, which undoes changes made here.\n"

// configFiles returns containerd's configuration, and the record of what that keeps from an earlier installer.
func configFiles(h *spec.Host) (config, record steps.File, err error) {
	own, err := ownConfig(h)
	if err != nil {
		return config, record, err
	}
	kept, err := keptConfig(h, own)
	if err != nil {
		return config, record, err
	}
	record = steps.File{Path: layout.KeptContainerd, Secret: hasLogin(kept), View: withoutLogins, MayHoldSecrets: true}
	if len(kept) > 1 { // its version alone says nothing
		if record.Content, err = toml.Marshal(kept); err != nil {
			return config, record, err
		}
	}
	merge(own, kept)
	if imports := importsOf(own); release.ContainerdTraits(h.Release.Containerd).ConfigVersion > 1 {
		own["imports"] = append(imports, dropInPattern)
	}
	content, err := toml.Marshal(own)
	config = steps.File{Path: configFile, Content: append([]byte(header), content...), Mode: 0o640, Effects: func(old []byte) []string {
		return settings.Changes("containerd", configSettings(old), configSettings(content))
	}}
	if config.Secret = hasLogin(own); config.Secret {
		config.Mode = 0o600
	}
	config.View, config.MayHoldSecrets = withoutLogins, true
	return config, record, err
}

// ownConfig returns what differs from containerd's defaults, or must not follow them.
func ownConfig(h *spec.Host) (table, error) {
	traits, want := release.ContainerdTraits(h.Release.Containerd), *Of(h)

	cni := table{"bin_dir": runtime.CNIDir, "conf_dir": "/etc/cni/net.d"}
	if traits.BinDirs {
		cni = table{"bin_dirs": []string{runtime.CNIDir}, "conf_dir": "/etc/cni/net.d"}
	}
	engines := table{"default_runtime_name": cmp.Or(want.DefaultHandler, defaultRuntime), "runtimes": handlerTables(h)}
	runtime := table{"cni": cni, "containerd": engines}
	if h.Release.Containerd.AtLeast(1, 6) {
		runtime["enable_unprivileged_ports"], runtime["enable_unprivileged_icmp"] = want.UnprivilegedPorts, want.UnprivilegedICMP
	}
	config := table{"version": traits.ConfigVersion, "root": h.Paths.ContainerdRoot, "state": h.Paths.ContainerdState}
	registry := registryTable(h, traits)

	switch traits.ConfigVersion {
	case 1:
		delete(config, "version")
		merge(runtime, table{"sandbox_image": h.Runtime.Pause, "systemd_cgroup": h.Runtime.SystemdCgroup, "registry": registry})
		runtime["containerd"] = table{"snapshotter": want.Snapshotter}
		config["plugins"] = table{"cri": runtime, "linux": table{"runtime": path.Join(h.Paths.Bin, "runc")}}
	case 2:
		merge(runtime, table{"sandbox_image": h.Runtime.Pause, "registry": registry, "containerd": table{"snapshotter": want.Snapshotter}})
		config["plugins"] = table{criPlugin: runtime}
	default:
		images := table{"snapshotter": want.Snapshotter, "pinned_images": table{"sandbox": h.Runtime.Pause}, "registry": registry}
		if h.Release.Containerd.AtLeast(2, 1) {
			// The transfer service, the default from here on, takes no logins and needs settings for other snapshotters.
			images["use_local_image_pull"] = true
		}
		config["plugins"] = table{runtimePlugin: runtime, imagesPlugin: images}
	}
	if traits.ConfigVersion > 1 {
		merge(config, optionTables(h))
	}

	for _, key := range slices.Sorted(maps.Keys(want.RuntimeArgs)) {
		var extra table
		if err := toml.Unmarshal([]byte(key+" = "+want.RuntimeArgs[key]), &extra); err != nil {
			return nil, fmt.Errorf("the containerd setting %s = %s is not TOML (a string needs quotes): %w", key, want.RuntimeArgs[key], err)
		}
		merge(runtime, extra)
	}
	extra, err := extraTables(h)
	merge(config, extra)
	return config, err
}

// importsOf returns the files that a configuration imports, besides the drop-ins.
func importsOf(config table) []any {
	imports, _ := config["imports"].([]any)
	return slices.DeleteFunc(slices.Clone(imports), func(file any) bool { return file == dropInPattern })
}

func merge(into, from table) {
	for key, value := range from {
		old, wasTable := into[key].(table)
		if add, isTable := value.(table); wasTable && isTable {
			merge(old, add)
		} else {
			into[key] = value
		}
	}
}

func registryTable(h *spec.Host, traits release.Containerd) table {
	registry := table{}
	if traits.ConfigPath {
		registry["config_path"] = registryDir
	} else {
		inlineMirrors(registry, h.Registries, traits)
	}
	for _, l := range h.Logins {
		auth := table{"username": l.Username, "password": l.Password}
		if l.Auth != "" {
			auth = table{"auth": l.Auth}
		}
		if traits.ConfigVersion == 1 {
			merge(registry, table{"auths": table{"https://" + hostOf(l.Registry): auth}})
			continue
		}
		merge(registry, table{"configs": table{loginHost(l.Registry): table{"auth": auth}}})
	}
	return registry
}

const hubHost = "registry-1.docker.io"

// loginHost returns the host that is dialled for a registry, by which its login goes.
func loginHost(registry string) string {
	if host := hostOf(registry); host != "docker.io" && host != "index.docker.io" {
		return host
	}
	return hubHost
}

// inlineMirrors adds the mirrors to the registry table, for a containerd that reads no hosts.toml.
func inlineMirrors(registry table, registries []spec.Registry, traits release.Containerd) {
	for _, r := range registries {
		endpoints := []string{}
		for _, m := range r.Mirrors {
			endpoints = append(endpoints, m.Host)
			tls := table{}
			if m.SkipVerify {
				tls["insecure_skip_verify"] = true
			}
			if len(m.CA) > 0 {
				tls["ca_file"] = m.CA[0]
			}
			if len(m.Client) > 0 && len(m.Client[0]) == 2 {
				tls["cert_file"], tls["key_file"] = m.Client[0][0], m.Client[0][1]
			}
			if len(tls) > 0 && traits.ConfigVersion > 1 {
				merge(registry, table{"configs": table{hostOf(m.Host): table{"tls": tls}}})
			}
		}
		merge(registry, table{"mirrors": table{strings.Replace(r.Prefix, "_default", "*", 1): table{"endpoint": endpoints}}})
	}
}

func hostOf(address string) string {
	if _, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		address = rest
	}
	host, _, _ := strings.Cut(address, "/")
	return host
}

type hostsFile struct {
	Server string               `toml:"server,omitempty"`
	Host   map[string]hostEntry `toml:"host,omitempty"`
}

type hostEntry struct {
	Capabilities []string            `toml:"capabilities,omitempty"`
	SkipVerify   bool                `toml:"skip_verify,omitempty"`
	OverridePath bool                `toml:"override_path,omitempty"`
	CA           []string            `toml:"ca,omitempty"`
	Client       [][]string          `toml:"client,omitempty"`
	Header       map[string][]string `toml:"header,omitempty"`
}

// registryFiles returns a hosts.toml for each registry.
func registryFiles(h *spec.Host) (files steps.Files, _ error) {
	if !release.ContainerdTraits(h.Release.Containerd).ConfigPath {
		return nil, nil
	}
	for _, r := range h.Registries {
		if r.Prefix == "" || strings.Contains(r.Prefix, "/") || strings.HasPrefix(r.Prefix, ".") {
			return nil, fmt.Errorf("the registry prefix %q must be a host, with or without a port; a path belongs in its mirror's address", r.Prefix)
		}
		file := steps.File{Path: path.Join(registryDir, r.Prefix, "hosts.toml"), Content: []byte(header), Mode: 0o640, MayHoldSecrets: true, View: withoutLogins}
		// Mirrors are tried in the file's order, and the library sorts keys, so each is written by itself.
		parts := []hostsFile{{Server: r.Server}}
		for _, m := range r.Mirrors {
			entry := hostEntry{m.Capabilities, m.SkipVerify, m.OverridePath, m.CA, m.Client, m.Header}
			parts = append(parts, hostsFile{Host: map[string]hostEntry{m.Host: entry}})
			file.Secret = file.Secret || len(m.Header) > 0 || strings.Contains(m.Host, "@")
		}
		for _, part := range parts {
			text, err := toml.Marshal(part)
			if err != nil {
				return nil, err
			}
			file.Content = append(file.Content, bytes.Replace(text, []byte("[host]\n"), []byte("\n"), 1)...)
		}
		if file.Secret {
			file.Mode = 0o600
		}
		file.Effects = func(old []byte) []string {
			return settings.Changes("registry "+r.Prefix, mirrorSettings(old), mirrorSettings(file.Content))
		}
		files = append(files, file)
	}
	return files, nil
}

// loginKeys hold a registry's credentials.
var loginKeys = []string{"auth", "auths", "header", "headers"}

func hasLogin(t table) bool {
	for key := range t {
		if slices.Contains(loginKeys, key) || hasLogin(child(t, key)) {
			return true
		}
	}
	return false
}

// withoutLogins returns a configuration with its keys in order, and its credentials masked.
func withoutLogins(content []byte) []byte {
	var config table
	if err := toml.Unmarshal(content, &config); err != nil {
		return []byte("(not TOML)\n")
	}
	maskLogins(config)
	masked, _ := toml.Marshal(config) // it was TOML a moment ago
	return masked
}

func maskLogins(t table) {
	for key := range t {
		if slices.Contains(loginKeys, key) {
			t[key] = "(not shown)"
		}
		maskLogins(child(t, key))
	}
}

// configSettings reads a configuration, with the same names for the CRI's settings in all versions of the file.
func configSettings(content []byte) settings.Map {
	short := strings.NewReplacer("plugins."+criPlugin+".", "", "plugins."+runtimePlugin+".", "", "plugins."+imagesPlugin+".", "", "plugins.cri.", "", "bin_dirs", "bin_dir")
	m := settings.Map{}
	for name, value := range settings.FromTOML(withoutLogins(content)) {
		m[short.Replace(name)] = value
	}
	// spray spells out these defaults of containerd's.
	maps.DeleteFunc(m, func(name, value string) bool {
		return name == "cni.bin_dir" && value == runtime.CNIDir || name == "cni.conf_dir" && value == "/etc/cni/net.d"
	})
	return m
}

func mirrorSettings(content []byte) settings.Map {
	m := settings.FromTOML(withoutLogins(content))
	maps.DeleteFunc(m, func(_, value string) bool { return value == "false" })
	return m
}
