package kubelet

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// VersionedFlags are those of spray's own flags that depend on the version.
func VersionedFlags(r release.Release) []string {
	versioned, _ := r.KubeletArgs(release.KubeletSettings{RuntimeEndpoint: cluster.RuntimeSocket, PauseImage: release.DefaultKubeRepo + "/pause:" + r.Pause})
	var flags []string
	for _, flag := range versioned {
		flags = append(flags, flag.String())
	}
	return flags
}

// runningFlags returns none if the kubelet is not running.
func runningFlags(ctx context.Context, host engine.Observer) ([]string, error) {
	out, err := host.Query(ctx, engine.Sh(`pid=$(systemctl show --property=MainPID %s); pid=${pid#*=}; [ "$pid" = 0 ] || cat "/proc/$pid/cmdline"`, string(unit)))
	return joinValues(strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")[1:]), err
}

// joinValues turns "--name", "value" into "--name=value".
func joinValues(args []string) (flags []string) {
	for _, arg := range args {
		if n := len(flags) - 1; n >= 0 && !strings.HasPrefix(arg, "-") && !strings.Contains(flags[n], "=") {
			flags[n] += "=" + arg
		} else {
			flags = append(flags, arg)
		}
	}
	return flags
}

// CurrentFlags returns the flags that the kubelet runs with, and then those that its file holds for its next start.
func CurrentFlags(ctx context.Context, host engine.Observer, p spec.Paths) ([]string, error) {
	flags, err := runningFlags(ctx, host)
	if err != nil {
		return nil, err
	}
	files, err := host.Read(ctx, envFile(p))
	return append(flags, envFlags(string(files[envFile(p)].Content))...), err
}

// envFlags finds the flags in a kubelet.env, however it was edited.
func envFlags(env string) (flags []string) {
	for line := range strings.Lines(env) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, match := range flagInFile.FindAllStringSubmatch(line, -1) {
			flags = append(flags, match[1])
		}
	}
	return flags
}

var flagInFile = regexp.MustCompile(`(?:^\w*=?["']*|\s["']?)(--[a-z][\w-]*(?:=[^\s"']*)?)`)

// LostFlags returns the flags of has whose settings want lacks.
func LostFlags(has, want []string) (lost []string) {
	kept := map[string]bool{}
	for _, flag := range want {
		kept[flagName(flag)] = true
	}
	for _, flag := range has {
		if name := flagName(flag); !kept[name] && !release.IsRuntimeFlag(name) {
			lost, kept[name] = append(lost, flag), true
		}
	}
	return lost
}

// RunsAsIntended returns the step that waits until the running kubelet has exactly h's flags,
// which someone else's drop-in could prevent.
func RunsAsIntended(h *spec.Host) engine.Step {
	want := slices.Sorted(slices.Values(h.Kubelet.Flags))
	return engine.Until("the kubelet to run with its new flags", 5*time.Second, func(ctx context.Context, host engine.Observer) error {
		has, err := runningFlags(ctx, host)
		if slices.Sort(has); err == nil && !slices.Equal(has, want) {
			err = fmt.Errorf("it runs with %q, not %q; `systemctl cat kubelet` shows what overrides them", has, want)
		}
		return err
	})
}
