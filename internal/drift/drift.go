// Package drift finds what bears on a service besides the files that spray writes for it:
// the files that its flags name, its unit's drop-ins, and how its process was really started.
package drift

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/spec"
)

// notReadAtStart matches the flags whose file the program writes, and the one that a kubelet reads anew for each pod.
var notReadAtStart = regexp.MustCompile(`(^|-)(log|lock|write)(-|$)|^resolv-conf$`)

// Named returns the paths that a program reads by these flags, each "--name=value" or an environment's "NAME=value".
func Named(flags []string) (paths []string) {
	for i, flag := range flags {
		name, value, joined := strings.Cut(flag, "=")
		if !joined && strings.HasPrefix(name, "-") && i+1 < len(flags) {
			value = flags[i+1]
		}
		if notReadAtStart.MatchString(strings.ToLower(strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"))) {
			continue
		}
		if strings.HasSuffix(name, "tls-sni-cert-key") { // "CERT,KEY:NAMES"
			value, _, _ = strings.Cut(value, ":")
		}
		for item := range strings.SplitSeq(value, ",") {
			if path.IsAbs(item) && !strings.Contains(item, "\n") {
				paths = append(paths, path.Clean(item))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Flags returns settings in the form that Named takes.
func Flags(settings map[string]string) (flags []string) {
	for name, value := range settings {
		flags = append(flags, name+"="+value)
	}
	return flags
}

// Below returns a file's path within dir, which is empty for dir itself, and whether it is there.
func Below(file, dir string) (rest string, found bool) {
	rest, found = strings.CutPrefix(file, strings.TrimSuffix(path.Clean(dir), "/"))
	return rest, found && (rest == "" || rest[0] == '/')
}

// OnHost returns where a container's file lies on the host, by the innermost of the volumes that holds it.
func OnHost(file string, volumes []spec.Volume) (onHost string, mounted bool) {
	shortest := len(file) + 1
	for _, v := range volumes {
		if rest, found := Below(file, v.MountPath); found && len(rest) < shortest {
			onHost, mounted, shortest = path.Join(v.HostPath, rest), v.HostPath != "", len(rest)
		}
	}
	return onHost, mounted
}

// Hooked returns those files of h's install hooks that a service reads.
func Hooked(c *spec.Cluster, h *spec.Host, reads func(file string) bool) (files steps.Files) {
	for _, hook := range slices.Concat(c.Hooks[h.Name].BeforeInstall, c.Hooks[h.Name].AfterInstall) {
		if f := hook.File; f.Path != "" && reads(path.Clean(f.Path)) {
			files = append(files, steps.File{Path: path.Clean(f.Path), Content: f.Content, Secret: f.Secret, Mode: hook.Mode, MayHoldSecrets: true})
		}
	}
	return files
}

// UnitInputs returns the inputs of a unit whose settings name those paths. The hooks' drop-ins for it are among them.
func UnitInputs(c *spec.Cluster, h *spec.Host, unit steps.Unit, named []string) steps.Inputs {
	return steps.Inputs{Paths: named, Files: Hooked(c, h, func(file string) bool {
		return slices.Contains(named, file) || isDropIn(file, unit)
	})}
}

// Reasons words the result of steps.Inputs.Changed as the effects of a restart.
func Reasons(service string, changed []string) (reasons []string) {
	for _, file := range changed {
		reasons = append(reasons, service+": reads "+file+", which has changed")
	}
	return reasons
}

// Process is how a unit's process is meant to have started.
type Process struct {
	Unit   steps.Unit
	Inputs steps.Inputs
	Flags  []string
	// Env, if set, has all of its variables that IsSetting holds for.
	Env       map[string]string
	IsSetting func(variable string) bool
}

// Outdated says why the process differs from one that was started now, for steps.Service. What a drop-in causes is left out while that
// is in place, since no restart would change it.
func (p Process) Outdated(ctx context.Context, host engine.Observer) ([]string, error) {
	name := strings.TrimSuffix(string(p.Unit), ".service")
	var changed []string
	var g errgroup.Group
	g.Go(func() (err error) {
		changed, err = p.Inputs.Changed(ctx, host, name, engine.Sh(`systemctl show --property=MainPID %s | sed -n 's/^MainPID=//p'`, string(p.Unit)))
		return err
	})
	// The lists end with an empty item, which no argument of spray's is.
	script := engine.Sh(`set -f; pid=0
for word in $(systemctl show --property=MainPID,DropInPaths %s); do
	word=${word#DropInPaths=}
	case $word in MainPID=*) pid=${word#*=} ;; /*.conf) [ -e "$word" ] || printf '%%s ' "$word" ;; esac
done
printf '\0\0'; cat "/proc/$pid/cmdline" 2>/dev/null; printf '\0'
`, string(p.Unit))
	if p.Env != nil {
		script.Script += `cat "/proc/$pid/environ" 2>/dev/null || :`
	}
	out, err := host.Query(ctx, script)
	if err := cmp.Or(g.Wait(), err); err != nil {
		return nil, err
	}
	reasons := Reasons(name, changed)
	gone, rest, _ := strings.Cut(out, "\x00\x00")
	for _, file := range strings.Fields(gone) {
		reasons = append(reasons, name+": no longer has the drop-in "+file)
	}
	cmdline, environ, _ := strings.Cut(rest, "\x00\x00")
	differing := p.differing(cmdline, environ)
	if len(differing) == 0 {
		return reasons, nil
	}
	present, err := dropIns(ctx, host, p.Unit)
	if !slices.ContainsFunc(present, p.overriddenBy) {
		reasons = append(reasons, name+": runs with other values of "+strings.Join(differing, ", ")+" than its files give")
	}
	return reasons, err
}

// differing returns the names of the flags and variables that are not as they are meant to be.
func (p Process) differing(cmdline, environ string) (names []string) {
	if !path.IsAbs(cmdline) { // there is no process, or systemd has yet to start the program in it
		return nil
	}
	has, want := kubeletconfig.ProcessFlags(cmdline), slices.Clone(p.Flags)
	if p.Env != nil && environ != "" {
		isOther := func(assignment string) bool { name, _, _ := strings.Cut(assignment, "="); return !p.IsSetting(name) }
		has = append(has, slices.DeleteFunc(strings.Split(environ, "\x00"), isOther)...)
		want = append(want, slices.DeleteFunc(Flags(p.Env), isOther)...)
	}
	for _, setting := range slices.Concat(has, want) {
		if name, _, _ := strings.Cut(setting, "="); !slices.Contains(has, setting) || !slices.Contains(want, setting) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// overriddenBy reports whether a drop-in can change the process's flags or settings. Those of the kubelet come from variables.
func (p Process) overriddenBy(d DropIn) bool {
	takesVariables := len(p.Flags)+len(p.Env) > 0
	return slices.ContainsFunc(d.Sets, func(set string) bool {
		return set == "ExecStart" || takesVariables && !isProxyVariable(set) && (set[0] == '$' || strings.Contains(set, "Environment"))
	})
}
