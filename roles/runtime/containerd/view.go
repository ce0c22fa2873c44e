package containerd

import (
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/roles/runtime"
)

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

// configSettings names the CRI's settings alike in all versions of the file.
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
