// Package hooks turns the operator's own files, packages and commands into steps.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/preinstall"
)

const (
	stateDir = steps.StateDir + "/hooks"
	// lockFile is held while a command runs, even one whose run has died.
	lockFile = stateDir + "/lock"
)

// Role runs the operator's own steps.
type Role struct{}

// Install adds the operator's steps before all else on a host, and after its roles. A node is marked
// as joined only after its hooks, so that `scale` comes back for those that a killed run left out.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Hosts() {
		add := func(name graph.Milestone, list []spec.Hook) *graph.Node {
			return g.Add(h, name, leaveToServices(g, h, list, installSteps(h, list))...).Tags("hooks")
		}
		own := g.Cluster.Hooks[h.Name]
		if len(own.BeforeInstall) > 0 {
			add("hooks/before-install", own.BeforeInstall).First()
		}
		if len(own.AfterInstall) == 0 {
			continue
		}
		if after := add("hooks/after-install", own.AfterInstall); h.IsNode() {
			after.AfterSettled(graph.RolledOut).JustBefore(graph.NodeJoined)
		} else {
			after.After(graph.EtcdUp)
		}
	}
}

// leaveToServices makes the hooks only create a file that a service reads. The service changes it, in a roll and with a rollback.
func leaveToServices(g *graph.Builder, h *spec.Host, hooks []spec.Hook, hookSteps []engine.Step) []engine.Step {
	var read steps.Files
	for _, role := range spec.RolesWith[graph.Consumer](g.Source) {
		read = append(read, role.HookedFiles(g, h)...)
	}
	for i, hook := range hooks {
		file := path.Clean(hook.File.Path)
		if !slices.ContainsFunc(read, func(f steps.File) bool { return f.Path == file }) {
			continue
		}
		hookSteps[i] = graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
			found, err := host.Stat(ctx, file)
			return len(found) == 0, err
		}, hookSteps[i])
	}
	return hookSteps
}

// installSteps returns the steps of hooks that every run checks.
func installSteps(h *spec.Host, hooks []spec.Hook) []engine.Step {
	return stepsOf(h, hooks, command{env: environment(h, h.Release.Kubernetes.Bare())})
}

func environment(h *spec.Host, kubernetes string) map[string]string {
	return map[string]string{"SPRAY_HOST": h.Name, "SPRAY_NODE": h.NodeName, "SPRAY_KUBE_VERSION": kubernetes}
}

// stepsOf returns a step for each hook. c has what their commands share.
func stepsOf(h *spec.Host, hooks []spec.Hook, c command) (all []engine.Step) {
	for _, hook := range hooks {
		switch {
		case hook.File.Path != "":
			all = append(all, steps.File{Path: hook.File.Path, Content: hook.File.Content, Secret: hook.File.Secret, Mode: hook.Mode, MayHoldSecrets: true})
		case hook.Command != "":
			c.Hook, c.bin = hook, h.Paths.Bin
			all = append(all, c)
		default:
			all = append(all, preinstall.Install(h, packagesOf(hook)...))
		}
	}
	return all
}

func packagesOf(hooks ...spec.Hook) (needs []steps.Requirement) {
	for _, hook := range hooks {
		for _, name := range hook.Packages {
			needs = append(needs, steps.Named(name))
		}
	}
	return needs
}

// Packages names the packages of h's hooks.
func (Role) Packages(c *spec.Cluster, h *spec.Host) []steps.Requirement {
	own := c.Hooks[h.Name]
	return packagesOf(slices.Concat(own.BeforeInstall, own.AfterInstall, own.BeforeUpgrade, own.AfterUpgrade)...)
}

// command is the step that runs the operator's script, unless a guard says that its work is done.
type command struct {
	spec.Hook
	bin string
	env map[string]string
	// heading, if set, makes it fire once for that upgrade: the mark gains point and its name when it has succeeded.
	heading, point string
}

// guardTimeout bounds a guard, which even a dry run waits for.
const guardTimeout = time.Minute

// prelude returns shell text that defines run, which runs a script that no argument list shows, and settled, which tries the guards.
func (c command) prelude() string {
	var s strings.Builder
	line := func(format string, args ...string) { s.WriteString(engine.Sh(format, args...).Script + "\n") }
	line(`export PATH=%s:"$PATH"`, c.bin)
	for _, name := range slices.Sorted(maps.Keys(c.env)) {
		line("export %s=%s", name, c.env[name])
	}
	line(`run() { SPRAY_SCRIPT=$2 timeout -k 10 "$1" sh -ec 'set -- "$SPRAY_SCRIPT"; unset SPRAY_SCRIPT; eval "set --; $1"' </dev/null 9>&-; }`)
	line("settled() {")
	if c.heading != "" {
		line(`	grep -qsxF %s %s && grep -qxF %s %s && return`, c.heading, markFile, c.point+" "+c.Name, markFile)
	}
	if c.Creates != "" {
		line("	[ -e %s ] && return", c.Creates)
	}
	if c.Unless != "" {
		line("	run %s %s >/dev/null 2>&1 && return", seconds(min(c.Timeout, guardTimeout)), c.Unless)
	}
	line("	return 1\n}")
	return s.String()
}

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }

// Plan implements engine.Step.
func (c command) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	_, err := host.Query(ctx, engine.Command{Script: c.prelude() + "settled"})
	if exit := new(engine.ExitError); !errors.As(err, &exit) {
		return nil, err
	}
	return []engine.Change{{Summary: "run the hook " + c.Name, Apply: c.apply}}, nil
}

// apply runs the command in a session of its own, so that it ends and is recorded even if this run is killed.
// The next run waits for the lock, and then looks at the guards again.
func (c command) apply(ctx context.Context, host engine.Target) error {
	const timedOut, rustTimedOut, unsettled = 124, 125, "unsettled" // the Rust coreutils 0.0.30 give the second
	work := engine.Sh("exec 9>>%s && flock 9 || exit\n", lockFile).Script + c.prelude() +
		engine.Sh("settled && exit\nrun %s %s >&2 || exit\n", seconds(c.Timeout), c.Command).Script
	if c.heading != "" {
		work += engine.Sh("printf '%%s\\n' %s >> %s && sync %s\n", c.point+" "+c.Name, markFile, markFile).Script
	} else {
		work += "settled || echo " + unsettled + "\n"
	}
	began := time.Now()
	// The output goes to a file without a name, which outlives the connection too.
	out, err := host.Run(ctx, engine.Sh(`(umask 077; mkdir -p %s) && log=$(mktemp) && exec 7>"$log" 8<"$log" && rm -f "$log" || exit
SPRAY_WORK=%s setsid sh -c 'set -- "$SPRAY_WORK"; unset SPRAY_WORK; eval "$1"' </dev/null 2>&7 7>&- 8<&- &
wait $! || { status=$?; tail -c 65536 <&8 >&2; exit $status; }`, stateDir, work))
	exit, failed := errors.AsType[*engine.ExitError](err)
	switch {
	case failed && (exit.Status == timedOut || exit.Status == rustTimedOut && time.Since(began) >= c.Timeout):
		return fmt.Errorf("it ran for more than %s; fix it, or raise its timeout\n%w", c.Timeout, err)
	case failed:
		return fmt.Errorf("it ended with status %d; fix it, and the same command carries on\n%w", exit.Status, err)
	case strings.Contains(out, unsettled):
		engine.Warn(ctx, fmt.Sprintf("the hook %s has run, yet its guard does not say so, and the next run will repeat it; check its creates or unless", c.Name))
	}
	return err
}
