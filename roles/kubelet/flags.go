package kubelet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// VersionedFlags are those of spray's own flags that depend on the version, for a kubelet on that runtime.
func VersionedFlags(r release.Release, runtime spec.Runtime, pauseRepo string) []string {
	versioned, _ := r.KubeletArgs(release.KubeletSettings{RuntimeEndpoint: runtime.Endpoint, PauseImage: pauseRepo + ":" + r.Pause})
	var flags []string
	for _, flag := range versioned {
		flags = append(flags, flag.String())
	}
	return flags
}

// runningFlags returns none if the kubelet is not running.
func runningFlags(ctx context.Context, host engine.Observer) ([]string, error) {
	out, err := host.Query(ctx, engine.Command{Script: kubeletconfig.ReadCommandLine})
	return kubeletconfig.ProcessFlags(out), err
}

// CurrentFlags returns the flags that the kubelet runs with, and then those that its file holds for its next start.
func CurrentFlags(ctx context.Context, host engine.Observer, p layout.Paths) ([]string, error) {
	flags, err := runningFlags(ctx, host)
	if err != nil {
		return nil, err
	}
	files, err := host.Read(ctx, envFile(p))
	if err != nil {
		return nil, err
	}
	next, err := kubeletconfig.EnvFlags(string(files[envFile(p)].Content))
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", envFile(p), err)
	}
	return append(flags, next...), nil
}

// LostFlags returns the flags of has that want lacks, or has with another value. The log level is no loss.
func LostFlags(has, want []string) (lost []string) {
	setting := func(flag string) string {
		name, value := kubeletconfig.SplitFlag(flag)
		return name + "=" + value
	}
	kept := map[string]bool{}
	for _, flag := range want {
		kept[setting(flag)] = true
	}
	for _, flag := range has {
		if name := flagName(flag); !kept[setting(flag)] && name != "--v" && !release.IsRuntimeFlag(name) {
			lost, kept[setting(flag)] = append(lost, flag), true
		}
	}
	return lost
}

// RunsAsIntended returns the step that waits until the running kubelet has exactly h's flags,
// which someone else's drop-in could prevent.
func RunsAsIntended(h *spec.Host) engine.Step {
	want := slices.Sorted(slices.Values(Of(h).Flags))
	return engine.Until("the kubelet to run with its new flags", 5*time.Second, func(ctx context.Context, host engine.Observer) error {
		has, err := runningFlags(ctx, host)
		if slices.Sort(has); err == nil && !slices.Equal(has, want) {
			err = fmt.Errorf("it runs with %q, not %q; `systemctl cat kubelet` shows what overrides them", has, want)
		}
		return err
	})
}
