package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/shellwords"
	"github.com/spray/spray/internal/spec"
)

// VersionedFlags are those of spray's own flags that depend on the version.
func VersionedFlags(r release.Release) []string {
	versioned, _ := r.KubeletArgs(release.KubeletSettings{RuntimeEndpoint: spec.ContainerdEndpoint, PauseImage: release.DefaultKubeRepo + "/pause:" + r.Pause})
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
	if err != nil {
		return nil, err
	}
	next, err := envFlags(string(files[envFile(p)].Content))
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", envFile(p), err)
	}
	return append(flags, next...), nil
}

// envFlags finds the flags in a kubelet.env, however it was edited. systemd unquotes each value, and then splits it.
func envFlags(env string) (flags []string, err error) {
	var kept []string
	for line := range strings.Lines(env) {
		if trimmed := strings.TrimSpace(line); !strings.HasPrefix(trimmed, "#") && !strings.HasPrefix(trimmed, ";") {
			kept = append(kept, line)
		}
	}
	assignments, err := shellwords.Split(strings.ReplaceAll(strings.Join(kept, ""), "\\\n", " "))
	var args []string
	for _, word := range assignments {
		// A word with no name before it is the rest of a value that has no quotes.
		if value := assignment.ReplaceAllString(word, ""); value == word || strings.Contains(value, "--") {
			words, splitErr := shellwords.Split(value)
			args, err = append(args, words...), cmp.Or(err, splitErr)
		}
	}
	return slices.DeleteFunc(joinValues(args), func(arg string) bool { return !strings.HasPrefix(arg, "-") }), err
}

var assignment = regexp.MustCompile(`^([A-Z_][A-Z0-9_]*(=|$)|=)`)

// LostFlags returns the flags of has that want lacks, or has with another value. The log level is no loss.
func LostFlags(has, want []string) (lost []string) {
	setting := func(flag string) string {
		_, value, _ := strings.Cut(flag, "=")
		return flagName(flag) + "=" + value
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
	want := slices.Sorted(slices.Values(h.Kubelet.Flags))
	return engine.Until("the kubelet to run with its new flags", 5*time.Second, func(ctx context.Context, host engine.Observer) error {
		has, err := runningFlags(ctx, host)
		if slices.Sort(has); err == nil && !slices.Equal(has, want) {
			err = fmt.Errorf("it runs with %q, not %q; `systemctl cat kubelet` shows what overrides them", has, want)
		}
		return err
	})
}
