package hooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// markFile is how far the hooks of the node's latest upgrade have come:
// a heading, a line for each command that has succeeded, and at last markEnd.
const (
	markFile = stateDir + "/upgrade"
	markEnd  = "end"
)

// Upgrade is one node's move. Its hooks fire once for it.
type Upgrade struct {
	From, To   release.Version // the kubelet's
	Containerd release.Version // where that ends
}

func (u Upgrade) heading() string {
	return fmt.Sprintf("upgrade %s %s %s", u.From.Bare(), u.To.Bare(), u.Containerd.Bare())
}

// Latest returns the upgrade whose hooks last began on the host, and whether some are still owed. It is zero if there was none.
func Latest(ctx context.Context, host engine.Observer) (u Upgrade, owed bool, err error) {
	lines, err := readMark(ctx, host)
	if err != nil || lines[0] == "" {
		return u, false, err
	}
	fields := strings.Fields(lines[0])
	for i, v := range []*release.Version{&u.From, &u.To, &u.Containerd} {
		if len(fields) != 4 {
			return u, false, fmt.Errorf("%s on %s is damaged; delete it, and run by hand any hooks that the last upgrade left out", markFile, host.Name())
		}
		*v, _ = release.ParseVersion(fields[i+1]) // one that was unknown stays so
	}
	return u, !slices.Contains(lines, markEnd), nil
}

func readMark(ctx context.Context, host engine.Observer) ([]string, error) {
	files, err := host.Read(ctx, markFile)
	return strings.Split(string(files[markFile].Content), "\n"), err
}

// Before returns the steps that note the upgrade on the host, and run its first hooks. They are no reason to drain.
func (u Upgrade) Before(h *spec.Host, hooks spec.HostHooks) []engine.Step {
	begin := editMark(func(lines []string) []string {
		if lines[0] == u.heading() {
			return lines
		}
		return []string{u.heading(), ""}
	})
	return append([]engine.Step{begin}, u.steps(h, "before", hooks.BeforeUpgrade)...)
}

// After returns the steps that run its last hooks, and note that none is owed.
func (u Upgrade) After(h *spec.Host, hooks spec.HostHooks) []engine.Step {
	end := editMark(func(lines []string) []string {
		if lines[0] != u.heading() || slices.Contains(lines, markEnd) {
			return lines
		}
		return append(slices.Clone(lines[:len(lines)-1]), markEnd, "")
	})
	return append(u.steps(h, "after", hooks.AfterUpgrade), end)
}

func (u Upgrade) steps(h *spec.Host, point string, hooks []spec.Hook) []engine.Step {
	env := environment(h, u.To.Bare())
	env["SPRAY_KUBE_VERSION_FROM"] = u.From.Bare()
	return stepsOf(h, hooks, func(hook spec.Hook) command {
		return command{Hook: hook, env: env, once: &once{u.heading(), point + " " + hook.Name}}
	})
}

func editMark(edit func(lines []string) []string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		lines, err := readMark(ctx, host)
		if err != nil || slices.Equal(edit(lines), lines) {
			return nil, err
		}
		write := steps.Run("note how far the hooks have come", engine.Sh(`umask 077; mkdir -p %s && printf %%s %s > %s && sync %s && mv -fT %s %s`,
			stateDir, strings.Join(edit(lines), "\n"), markFile+".new", markFile+".new", markFile+".new", markFile))
		write.Kind = engine.Bookkeeping
		return []engine.Change{write}, nil
	})
}
