package drift

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kubeletconfig"
)

// Process is how a unit's process is meant to have started.
type Process struct {
	Unit   steps.Unit
	Inputs steps.Inputs
	Flags  []string
	// Env, if set, has all of its variables that IsSetting holds for.
	Env       map[string]string
	IsSetting func(variable string) bool
}

// Outdated is for steps.Service. It says why the process differs from one that was started now.
// What a drop-in causes is left out while that is in place, since no restart would change it.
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
	if inputsErr := g.Wait(); inputsErr != nil {
		return nil, inputsErr
	}
	if err != nil {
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
	differ := map[string]bool{}
	for _, setting := range slices.Concat(has, want) {
		if name, _, _ := strings.Cut(setting, "="); !slices.Contains(has, setting) || !slices.Contains(want, setting) {
			differ[name] = true
		}
	}
	return slices.Sorted(maps.Keys(differ))
}

// overriddenBy reports whether a drop-in can change the process's flags or settings. Those of the kubelet come from variables.
func (p Process) overriddenBy(d DropIn) bool {
	takesVariables := len(p.Flags)+len(p.Env) > 0
	return slices.ContainsFunc(d.Sets, func(set string) bool {
		return set == "ExecStart" || takesVariables && !isProxyVariable(set) && (set[0] == '$' || strings.Contains(set, "Environment"))
	})
}
