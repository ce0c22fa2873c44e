package kubelet

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
)

// envVariables are those of Kubespray's kubelet.env, in the order of the command line, so that runbooks hold. Each carries one flag;
// the one without a flag carries the rest.
var envVariables = []struct{ name, flag string }{
	{"KUBE_LOG_LEVEL", "--v"},
	{"KUBELET_ADDRESS", "--node-ip"},
	{"KUBELET_HOSTNAME", "--hostname-override"},
	{"KUBELET_ARGS", ""},
	{"KUBELET_VOLUME_PLUGIN", "--volume-plugin-dir"},
	{"KUBELET_CLOUDPROVIDER", "--cloud-provider"},
}

// flagName returns "--name" of "--name=value".
func flagName(flag string) string {
	name, _ := kubeletconfig.SplitFlag(flag)
	return "--" + name
}

// Env returns kubelet.env for these flags.
func Env(flags []string) []byte {
	words := map[string][]string{}
	for _, flag := range flags {
		carrier := ""
		for _, v := range envVariables {
			if v.flag == flagName(flag) {
				carrier = v.flag
			}
		}
		words[carrier] = append(words[carrier], render.Word(flag))
	}
	var file []byte
	for _, v := range envVariables {
		if len(words[v.flag]) > 0 {
			file = append(file, render.QuotedEnvLine(v.name, strings.Join(words[v.flag], " "))...)
		}
	}
	return file
}

// VersionedFlags returns those of spray's own flags that depend on the version, for a kubelet on that runtime.
func VersionedFlags(r release.Release, runtime spec.Runtime, pauseRepo string) (flags []string) {
	versioned, _ := r.KubeletArgs(release.KubeletSettings{RuntimeEndpoint: runtime.Endpoint, PauseImage: pauseRepo + ":" + r.Pause})
	for _, flag := range versioned {
		flags = append(flags, flag.String())
	}
	return flags
}

// runningFlags returns the flags of the kubelet's process, or none if it is not running.
func runningFlags(ctx context.Context, host engine.Observer) ([]string, error) {
	out, err := host.Query(ctx, engine.Command{Script: kubeletconfig.ReadCommandLine})
	return kubeletconfig.ProcessFlags(out), err
}

// currentFlags returns the flags that the kubelet runs with, and then those that its file holds for its next start.
func currentFlags(ctx context.Context, host engine.Observer, p layout.Paths) ([]string, error) {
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

// awaitFlags returns the step that waits until the kubelet runs with exactly h's flags, which a foreign drop-in could prevent.
func awaitFlags(h *spec.Host) engine.Step {
	want := slices.Sorted(slices.Values(Of(h).Flags))
	return engine.Until("the kubelet to run with its new flags", 5*time.Second, func(ctx context.Context, host engine.Observer) error {
		has, err := runningFlags(ctx, host)
		if slices.Sort(has); err == nil && !slices.Equal(has, want) {
			err = fmt.Errorf("it runs with %q, not %q; `systemctl cat kubelet` shows what overrides them", has, want)
		}
		return err
	})
}

// megabytes finds the amounts that Kubespray wrote as M where its inventory says Mi.
var megabytes = regexp.MustCompile(`(memory=\d+)M\b`)

// unreplaced returns those of a kubelet's lost flags for which h's settings have no counterpart. foreign says that another installer
// wrote the flags.
func unreplaced(lost []string, h *spec.Host, foreign bool) []string {
	config := kubeletconfig.InForce(Of(h).Config, Of(h).Flags)
	return slices.DeleteFunc(slices.Clone(lost), func(flag string) bool {
		return config.Holds(flag) || h.Runtime.Moving && flagName(flag) == "--runtime-cgroups" || foreign && (kubeletconfig.IsStock(flag) || config.Holds(megabytes.ReplaceAllString(flag, "${1}Mi")))
	})
}

// recordKeptFlags returns the step that stores the flags that h keeps, for later runs. It comes before kubelet.env is replaced.
func recordKeptFlags(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Read(ctx, layout.KeptFlagsFile)
		if err != nil || len(found) == 0 && len(Of(h).Kept) == 0 {
			return nil, err
		}
		lines := append([]string{"# The kubelet had these flags before spray. Delete a line to drop its flag at the next `spray cluster`."}, Of(h).Kept...)
		return steps.File{Path: layout.KeptFlagsFile, Content: []byte(strings.Join(lines, "\n") + "\n"), Mode: 0o600, Inherited: true}.Plan(ctx, host)
	})
}
