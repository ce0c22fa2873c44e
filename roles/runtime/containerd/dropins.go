package containerd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

const (
	dropInDir = configDir + "/conf.d"
	// dropInPattern is spelt as NVIDIA's toolkit spells it, which would otherwise add its own.
	dropInPattern = dropInDir + "/*.toml"
)

func isDropIn(file string) bool { return path.Dir(file) == dropInDir && path.Ext(file) == ".toml" }

// dropIns are the files that containerd loads after its own. They belong to the operator, or to other tools.
type dropIns struct {
	content map[string][]byte
	// gone are those that it loaded when spray last started it, and that have been removed since.
	gone []string
}

// readDropIns returns the host's drop-ins, as they will be once the hooks' files are written.
func readDropIns(ctx context.Context, host engine.Observer, hooked steps.Files) (dropIns, error) {
	out, err := host.Query(ctx, engine.Sh(`dir=%s
sed -n "s|^read [0-9a-f]* \($dir/.*\)|\1|p" %s 2>/dev/null | while read -r f; do [ -e "$f" ] || echo "$f"; done
for f in "$dir"/*.toml "$dir"/.*.toml; do [ ! -f "$f" ] || { printf '\0%%s\0' "$f"; cat "$f"; }; done`, dropInDir, path.Join(steps.StartedDir, "containerd")))
	fields := strings.Split(out, "\x00")
	d := dropIns{content: map[string][]byte{}, gone: strings.FieldsFunc(fields[0], func(c rune) bool { return c == '\n' })}
	for fields = fields[1:]; len(fields) > 1; fields = fields[2:] {
		d.content[fields[0]] = []byte(fields[1])
	}
	for _, f := range hooked {
		if isDropIn(f.Path) {
			d.content[f.Path] = f.Content
		}
	}
	return d, err
}

// paths returns the files in the order in which containerd loads them.
func (d dropIns) paths() []string { return slices.Sorted(maps.Keys(d.content)) }

// removals words the drop-ins that are gone as reasons for a restart.
func (d dropIns) removals() (reasons []string) {
	for _, file := range d.gone {
		reasons = append(reasons, "containerd: no longer has the drop-in "+file)
	}
	return reasons
}

// check warns of what the drop-ins do to the configuration. If that would break a node that works, it refuses the restart instead.
func (d dropIns) check(ctx context.Context, h *spec.Host, config []byte, restarts bool) error {
	harms, warnings := d.judge(h.Release.Containerd, config)
	if len(harms) > 0 && restarts {
		return errors.New(strings.Join(harms, "\n") + "\nso containerd is not restarted")
	}
	for _, warning := range slices.Concat(harms, warnings) {
		engine.Warn(ctx, warning)
	}
	return nil
}

// vitalSettings are those that running pods, or the next pull, depend on.
var vitalSettings = []string{"root", "state", "snapshotter", "containerd.snapshotter", "registry.config_path", "containerd.runtimes.runc.options.systemdcgroup"}

// judge loads the drop-ins over config as that version of containerd does, and describes what goes wrong. It names no value, since
// one may be secret. Before 2.0 a drop-in replaces the whole table of each plugin that it names; from then on tables are merged.
func (d dropIns) judge(version release.Version, config []byte) (harms, warnings []string) {
	schema := release.ContainerdTraits(version).ConfigVersion
	var loaded table
	if len(d.content) == 0 || schema < 2 || toml.Unmarshal(config, &loaded) != nil {
		return nil, nil
	}
	wanted, blamed := meanings(config), map[string]string{}
	before := wanted
	for _, file := range d.paths() {
		var dropIn table
		if err := toml.Unmarshal(d.content[file], &dropIn); err != nil {
			harms = append(harms, fmt.Sprintf("containerd cannot start with %s, which is not TOML (%v); correct or remove it", file, err))
			continue
		}
		if own, _ := dropIn["version"].(int64); own == 2 && schema == 3 && child(dropIn, "plugins", criPlugin, "containerd") != nil {
			warnings = append(warnings, fmt.Sprintf("%s is written for containerd 1, so containerd %s ignores its runtimes; have it written again", file, version.Line()))
			continue
		}
		if schema == 2 {
			for plugin := range child(dropIn, "plugins") {
				delete(child(loaded, "plugins"), plugin)
			}
		}
		delete(dropIn, "imports")
		merge(loaded, dropIn)
		content, _ := toml.Marshal(loaded) // it was TOML a moment ago
		after := meanings(content)
		for _, name := range slices.Concat(slices.Collect(maps.Keys(wanted)), vitalSettings) {
			if settings.Same(after[name], wanted[name]) {
				delete(blamed, name)
			} else if after[name] != before[name] {
				blamed[name] = file
			}
		}
		before = after
	}
	vital, lost := map[string][]string{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(blamed)) {
		switch file := blamed[name]; {
		case slices.Contains(vitalSettings, name):
			vital[file] = append(vital[file], name)
		case schema == 2 && name != "version" && name != "containerd.default_runtime_name":
			lost[file] = append(lost[file], name)
		}
	}
	fix := "make it agree with the inventory, or remove it"
	if schema == 2 {
		fix = "containerd " + version.Line() + " lets it replace a plugin's whole table, so copy that table from " + configFile + " into it, or remove it"
	}
	for _, file := range d.paths() {
		if names := vital[file]; names != nil {
			harms = append(harms, fmt.Sprintf("%s changes %s, which the node's pods depend on; %s", file, strings.Join(names, ", "), fix))
		} else if names := lost[file]; names != nil {
			warnings = append(warnings, fmt.Sprintf("%s undoes %s; %s", file, prose.Some(names, 5), fix))
		}
	}
	return harms, warnings
}

// meanings returns a configuration's settings by their lower-case names, without those that only spell out a default.
func meanings(config []byte) settings.Map {
	m := settings.Map{}
	for name, value := range configSettings(config) {
		if value != "false" && value != "overlayfs" {
			m[strings.ToLower(name)] = value
		}
	}
	return m
}
