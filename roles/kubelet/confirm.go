package kubelet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// snapshot holds the settings that a kubelet's two files give it.
type snapshot struct {
	Flags   []string
	InForce kubeletconfig.Document
}

// wantedSnapshot returns the settings that the inventory gives h's kubelet.
func wantedSnapshot(h *spec.Host) snapshot {
	return snapshot{Of(h).Flags, kubeletconfig.InForce(Of(h).Config, Of(h).Flags)}
}

// storedSnapshots returns the settings that a host's kubelet last ran well with, and those of its files. The two differ while a change
// is unconfirmed. Both are zero on a host that has no kubelet.
func storedSnapshots(ctx context.Context, host engine.Observer, p layout.Paths) (good, written snapshot, err error) {
	config, env := configFile(p), envFile(p)
	files, err := host.Read(ctx, config, env, steps.LastGood(config), steps.LastGood(env))
	if len(files) == 0 {
		return good, written, err
	}
	read := func(config, env string) snapshot {
		flags, _ := kubeletconfig.EnvFlags(string(files[env].Content)) // a damaged file counts as far as it can be read
		return snapshot{flags, kubeletconfig.InForce(files[config].Content, flags)}
	}
	kept := func(file string) string {
		if _, found := files[steps.LastGood(file)]; found {
			return steps.LastGood(file)
		}
		return file
	}
	return read(kept(config), kept(env)), read(config, env), err
}

// explain gives the kubelet's two files the effects of their change. A setting that only moves from one to the other has none.
func explain(files steps.Files, h *spec.Host, written snapshot) {
	effects := func([]byte) []string {
		want := wantedSnapshot(h)
		changes := settings.Changes(name, written.named(), want.named())
		if written.InForce != nil && want.InForce.Shrinks(written.InForce) {
			changes = append(changes, name+": has less room for pods, so its node is drained first")
		}
		return changes
	}
	for i, f := range files {
		if f.Path == configFile(h.Paths) || f.Path == envFile(h.Paths) {
			files[i].Effects = effects
		}
	}
}

// named returns the fields in force, and the flags that have no field.
func (s snapshot) named() settings.Map {
	m := settings.From(s.InForce)
	for flag, value := range settings.FromFlags(s.Flags) {
		if info, _ := release.KubeletFlag(flag); info.Field == "" {
			m[flag] = value
		}
	}
	return m
}

// steady is how long a restarted kubelet must stay up. It reports itself healthy
// before it has opened its port or set up its cgroups, and either can still end it.
const steady = 5 * time.Second

// confirm returns the check that a restarted kubelet runs with what has changed, and is Ready again.
func (r Steps) confirm(ctx context.Context, host engine.Observer, h *spec.Host) func(context.Context) error {
	want := wantedSnapshot(h)
	old, _, readErr := storedSnapshots(ctx, host, h.Paths)
	changed := want.InForce.Since(old.InForce)
	for field := range changed {
		if span, _ := release.KubeletField(field); !span.Has(h.Release.Kubernetes) { // it comes from a flag
			delete(changed, field)
		}
	}
	off := func(field string) bool { return string(want.InForce[field]) == "false" }
	// An API server that still verifies the kubelets would refuse its new certificate.
	unsigned := string(old.InForce["serverTLSBootstrap"]) == "true" && !Of(h).RotateServing
	if len(changed) > 0 && (off("enableDebuggingHandlers") || off("enableServer") || unsigned || r.API.ReachKubelet(ctx, h.NodeName) != nil) {
		engine.Warn(ctx, "the API cannot ask this kubelet for /configz, so its new settings are not read back")
		changed = nil
	}
	ready := r.readyAgain(ctx, h, h.Release.Kubernetes)
	const overridden = "; `systemctl cat kubelet` may show what overrides that"
	return func(ctx context.Context) error {
		running, err := runningFlags(ctx, host)
		if readErr != nil || err != nil || len(running) == 0 {
			return errors.Join(engine.Permanent(readErr), err, errors.New("it is not running"))
		}
		for _, flag := range want.Flags {
			if !slices.Contains(old.Flags, flag) && !slices.Contains(running, flag) {
				return fmt.Errorf("it runs without %s%s", flag, overridden)
			}
		}
		if err := ready(ctx); err != nil || len(changed) == 0 {
			return err
		}
		configz, err := r.API.Kubelet(ctx, h.NodeName, "configz")
		if err != nil {
			return fmt.Errorf("the API no longer reaches it: %w", err)
		}
		if err := changed.ShownBy(configz); err != nil {
			return engine.Permanent(fmt.Errorf("%w%s", err, overridden))
		}
		return nil
	}
}

// readyAgain returns the check that a node that is Ready now is so again, at that version unless it is zero.
// The Node's status may still be the old kubelet's, so it counts only once a new heartbeat has come.
func (r Steps) readyAgain(ctx context.Context, h *spec.Host, version release.Version) func(context.Context) error {
	node, err := r.API.Node(ctx, h.NodeName)
	if err != nil || kube.NodeReady(node) != nil {
		return func(context.Context) error { return nil }
	}
	last, _ := r.API.Heartbeat(ctx, h.NodeName, h.Release.NodeLeases) // an old kubelet may hold no lease
	return func(ctx context.Context) error {
		beat, err := r.API.Heartbeat(ctx, h.NodeName, h.Release.NodeLeases)
		if err != nil || !beat.After(last) {
			return errors.Join(err, errors.New("it has not reported to the API yet"))
		}
		node, err := r.API.Node(ctx, h.NodeName)
		if err != nil {
			return err
		}
		if v, _ := release.ParseVersion(node.Status.NodeInfo.KubeletVersion); v != version && !version.IsZero() {
			return fmt.Errorf("its node still reports %s", node.Status.NodeInfo.KubeletVersion)
		}
		return kube.NodeReady(node)
	}
}
