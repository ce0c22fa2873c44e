package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// kept returns what h's member keeps from before a takeover. Whatever the inventory gives is left out, and so is
// no longer kept once the record has been written again.
func (r Steps) kept(h *spec.Host) survey.EtcdKept {
	had := r.had(h)
	settings := map[string]string{}
	for name, value := range had.Settings {
		if !ownsSetting(name) && !Of(h).Given[name] && value != "" && !strings.EqualFold(value, Of(h).Env[name]) {
			settings[name] = value
		}
	}
	// The v2 API stays on for its users when it stops being the default.
	if m := r.Members.Member(h.Name, ""); m != nil && !Of(h).Given[enableV2] && settings[enableV2] == "" &&
		release.EtcdTraits(m.Version).V2ByDefault && !release.EtcdTraits(h.Release.Etcd).V2ByDefault {
		settings[enableV2] = "true"
	}
	if r.withoutV2(h) {
		delete(settings, enableV2)
	}
	besides := func(names, own []string) []string {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(own, name) })
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	return survey.EtcdKept{
		Settings: settings, AdminNames: besides(had.AdminNames, nil),
		ServerNames: besides(had.ServerNames, ownNames(h)), PeerNames: besides(had.PeerNames, ownNames(h)),
	}
}

// had returns what h's member was given by another installer. A new member gets what all the others have in common.
func (r Steps) had(h *spec.Host) survey.EtcdKept {
	has := r.Hosts[h.Name]
	switch {
	case has != nil && has.EtcdKept() != nil:
		return *has.EtcdKept()
	case has == nil || len(has.Etcd.Settings) > 0 || has.Started[name]:
		return survey.EtcdKept{}
	}
	common, first := survey.EtcdKept{}, true
	for _, other := range r.Cluster.EtcdHosts() {
		peer := r.Hosts[other.Name]
		if peer == nil || peer.EtcdKept() == nil {
			continue
		}
		theirs := *peer.EtcdKept()
		if first {
			common, first = survey.EtcdKept{Settings: maps.Clone(theirs.Settings), ServerNames: theirs.ServerNames, PeerNames: theirs.PeerNames}, false
		}
		maps.DeleteFunc(common.Settings, func(name, value string) bool {
			return theirs.Settings[name] != value || strings.Contains(value, listening(other).String())
		})
		common.ServerNames, common.PeerNames = inBoth(common.ServerNames, theirs.ServerNames), inBoth(common.PeerNames, theirs.PeerNames)
	}
	return common
}

func inBoth(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
}

// Keep returns the step that records what the member keeps. It must come before its own files are replaced or deleted.
func (r Steps) Keep(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		record, err := json.MarshalIndent(r.kept(h), "", "  ")
		if err != nil {
			return nil, err
		}
		if has := r.Hosts[h.Name]; string(record) == "{}" && (has == nil || has.EtcdKept() == nil) {
			return nil, nil
		}
		return steps.File{Path: layout.EtcdKeptFile, Content: append(record, '\n'), Mode: 0o600, Inherited: true}.Plan(ctx, host)
	})
}

// tuning returns the settings that do not place the member: the inventory's, else the kept ones, else the defaults.
func (r Steps) tuning(h *spec.Host) map[string]string {
	env := map[string]string{}
	maps.Copy(env, Of(h).Env)
	settings, gates := release.EtcdTraits(h.Release.Etcd).Translate(r.kept(h).Settings)
	for name, value := range settings {
		if !Of(h).Given[name] {
			env[name] = value
		}
	}
	if maps.DeleteFunc(gates, func(gate, _ string) bool { return Of(h).Given[gate] }); len(gates) > 0 {
		all := release.ParseEtcdGates(env[release.EtcdGates])
		maps.Copy(all, gates)
		env[release.EtcdGates] = strings.Join(assignments(all), ",")
	}
	if r.withoutV2(h) {
		delete(env, enableV2)
	}
	if r.ClearingV2 {
		env[snapshotCount] = clearingCount
	}
	r.fitQuota(h, env)
	return env
}

// assignments returns the entries as NAME=VALUE, by name.
func assignments(values map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, name+"="+values[name])
	}
	return list
}

// keepStricterModes takes from each file's mode the rights that the file on the host does not give.
func keepStricterModes(ctx context.Context, host engine.Observer, files steps.Files) (steps.Files, error) {
	if len(files) == 0 {
		return nil, nil
	}
	var paths []string
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	live, err := host.Read(ctx, paths...)
	files = slices.Clone(files)
	for i, f := range files {
		if old, exists := live[f.Path]; exists && old.Link == "" {
			mode := vars.If(f.Secret, 0o600, cmp.Or(f.Mode, 0o644))
			files[i].Mode = mode&old.Mode.Perm() | 0o400
		}
	}
	return files, err
}
