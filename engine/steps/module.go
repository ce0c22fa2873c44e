package steps

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

// Module is a part of the kernel, whether loadable or built in.
type Module struct {
	Name    string
	Purpose string // completes "needed for"
	// Option is its name in the kernel's configuration, and Proof a path that exists while it is active.
	// Either may be empty. They tell of a built-in module where there is no /lib/modules.
	Option, Proof string
}

// Modules loads kernel modules now, and for later boots lists in File those that are not built in.
// An absent one only warns: Absent is for the check that refuses such a host, and that can be skipped.
type Modules struct {
	File string
	Load []Module
}

type moduleState int

const (
	// moduleUnknown is for a kernel that does not say what it has. Only using the module will tell.
	moduleUnknown moduleState = iota
	moduleAbsent
	moduleBuiltIn
	moduleLoadable
	moduleLoaded
)

// Plan implements engine.Step.
func (m Modules) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	states, err := m.observe(ctx, host)
	if err != nil {
		return nil, err
	}
	var changes []engine.Change
	var load, persist []string
	for _, module := range m.Load {
		switch states[module.Name] {
		case moduleAbsent:
			engine.Warn(ctx, module.Lack())
		case moduleLoadable:
			load = append(load, module.Name)
			fallthrough
		case moduleLoaded:
			persist = append(persist, module.Name)
		}
	}
	if len(load) > 0 {
		changes = append(changes, Run("load the kernel modules "+strings.Join(load, ", "), engine.Command{Script: "modprobe -a " + engine.QuoteAll(load)}))
	}
	if len(persist) == 0 {
		return changes, nil
	}
	write, err := File{Path: m.File, Content: []byte(strings.Join(persist, "\n") + "\n")}.Plan(ctx, host)
	return append(changes, write...), err
}

// Absent returns the modules that the host's kernel is known to lack.
func (m Modules) Absent(ctx context.Context, host engine.Observer) ([]Module, error) {
	states, err := m.observe(ctx, host)
	return slices.DeleteFunc(slices.Clone(m.Load), func(module Module) bool { return states[module.Name] != moduleAbsent }), err
}

func (m Modules) observe(ctx context.Context, host engine.Observer) (map[string]moduleState, error) {
	var paths []string
	for _, module := range m.Load {
		paths = append(paths, "/sys/module/"+module.Name, "/sys/module/"+module.Name+"/initstate")
		if module.Proof != "" {
			paths = append(paths, module.Proof)
		}
	}
	found, err := host.Stat(ctx, paths...)
	if err != nil {
		return nil, err
	}
	states := map[string]moduleState{}
	var inactive []Module
	for _, module := range m.Load {
		switch dir := "/sys/module/" + module.Name; {
		case found[dir+"/initstate"] != "":
			states[module.Name] = moduleLoaded
		case found[dir] != "" || found[module.Proof] != "":
			states[module.Name] = moduleBuiltIn
		default:
			inactive = append(inactive, module)
		}
	}
	if len(inactive) == 0 {
		return states, nil
	}
	return states, lookUpModules(ctx, host, inactive, states)
}

// lookUpModules asks the running kernel's lists of modules or, without those, its configuration.
func lookUpModules(ctx context.Context, host engine.Observer, modules []Module, states map[string]moduleState) error {
	var files, options []string
	for _, module := range modules {
		files = append(files, strings.ReplaceAll(module.Name, "_", "[-_]"))
		options = append(options, module.Option)
	}
	out, err := host.Query(ctx, engine.Sh(`kernel=$(uname -r)
if cd "/lib/modules/$kernel" 2>/dev/null && [ -e modules.dep ]; then
	echo listed
	grep -sHoE %s modules.builtin modules.dep
else
	{ cat "/boot/config-$kernel" || gzip -dc /proc/config.gz; } 2>/dev/null | grep -E %s
fi
exit 0`, `^[^:]*/(`+strings.Join(files, "|")+`)\.ko`, `^(CONFIG_NET|`+strings.Join(options, "|")+`)=`))
	lines := strings.Fields(out)
	for _, module := range modules {
		in := func(list string) bool {
			return slices.ContainsFunc(lines, func(line string) bool {
				return strings.HasPrefix(line, list+":") && strings.ReplaceAll(path.Base(line), "-", "_") == module.Name+".ko"
			})
		}
		switch {
		case in("modules.builtin"), slices.Contains(lines, module.Option+"=y"):
			states[module.Name] = moduleBuiltIn
		case in("modules.dep"):
			states[module.Name] = moduleLoadable
		case slices.Contains(lines, "listed"), module.Option != "" && len(lines) > 0:
			states[module.Name] = moduleAbsent
		}
	}
	return err
}

// Lack says that the kernel lacks the module, and what to do.
func (m Module) Lack() string {
	return fmt.Sprintf("the running kernel lacks the module %s, needed for %s; install the kernel's extra modules "+
		"(linux-modules-extra, kernel-modules-extra), or reboot if the kernel has been upgraded", m.Name, m.Purpose)
}
