package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// lostKubeletFlags describes each flag that the kubelet runs with, or that its file holds for the next start, and that h lacks.
// It adds the kept flags that the versions of the host's later moves do not take.
func lostKubeletFlags(ctx context.Context, r *survey.State, host engine.Observer, h *spec.Host, later ...*spec.Host) (problems []string, _ error) {
	has, err := CurrentFlags(ctx, host, h.Paths)
	if err != nil {
		return nil, err
	}
	foreign := r.Survey.Host(h.Name).ForeignFlags
	orElse, drop := ", or drop it first with `spray cluster`", "take it out of "+layout.KeptFlagsFile+", and run `spray cluster`"
	if foreign {
		orElse, drop = "", "take it out of "+EnvName+", and restart the kubelet"
	}
	for _, flag := range Unreplaced(LostFlags(has, Of(h).Flags), h, foreign) {
		if name, _ := kubeletconfig.SplitFlag(flag); !kubeletconfig.HasFlag(Of(h).Ended, name) {
			problems = append(problems, fmt.Sprintf("the kubelet has %s, which the new %s would lack; keep it with %s%s", flag, EnvName, KeepKubeletFlag(flag), orElse))
		}
	}
	var named []string
	for _, at := range append([]*spec.Host{h}, later...) {
		for _, flag := range kubeletconfig.Without(Of(at).Ended, named) {
			problems = append(problems, fmt.Sprintf("the kubelet has %s, which Kubernetes %s does not take; %s", flag, at.Release.Kubernetes.Line(), drop))
			named = append(named, flag)
		}
	}
	// A flag that the inventory has dropped may have been secret.
	return secret.From(ctx).ComparingUnmarked(EnvName, Env(has), Env(Of(h).Flags)).RedactAll(problems), nil
}

// DescribeKeptFlags names the flags that the kubelets of these hosts keep through a takeover. Their values may be secret.
func DescribeKeptFlags(r *survey.State, hosts []*spec.Host) (lines []string) {
	keepers := map[string][]string{}
	for _, h := range hosts {
		var names []string
		for _, flag := range Of(h).Kept {
			name, _ := kubeletconfig.SplitFlag(flag)
			names = append(names, "--"+name)
		}
		if slices.Sort(names); len(names) > 0 && r.Survey.Host(h.Name).ForeignFlags {
			list := strings.Join(slices.Compact(names), ", ")
			keepers[list] = append(keepers[list], h.Name)
		}
	}
	for _, list := range slices.Sorted(maps.Keys(keepers)) {
		lines = append(lines, fmt.Sprintf("On %s the kubelet keeps %s. The inventory does not set these, so a new host will not have them.", prose.Some(keepers[list], 6), list))
	}
	return lines
}

func FixedOfKubelet(has, want Snapshot) (all []survey.FixedSetting) {
	for _, f := range []struct{ name, field, standard string }{
		{"the kubelet's cgroupRoot", "cgroupRoot", "/"},
		{"the kubelet's cgroupsPerQOS", "cgroupsPerQOS", "true"},
	} {
		value := func(s Snapshot) string {
			return cmp.Or(strings.Trim(string(s.InForce[f.field]), `"`), f.standard)
		}
		if len(has.InForce) > 0 {
			all = append(all, survey.FixedSetting{Name: f.name, Has: value(has), Wanted: value(want)})
		}
	}
	provider := func(s Snapshot) (name string) {
		for _, flag := range s.Flags {
			if value, ok := strings.CutPrefix(flag, "--cloud-provider="); ok {
				name = value
			}
		}
		return name
	}
	// An in-tree provider's volumes and load balancers can only be handed to the external one.
	if old, now := provider(has), provider(want); old != "external" && now != "external" {
		all = append(all, survey.FixedSetting{Name: "cloud_provider", Has: old, Wanted: cmp.Or(now, "none")})
	}
	return all
}

var gateFlags = graph.NewGate("kubelet-flags")

// CheckUpgrade refuses to lose a flag in any hop that moves a kubelet.
func (Role) CheckUpgrade(g *graph.Builder, hops []*graph.Hop) {
	for _, h := range g.Chosen(g.Cluster.Hosts) {
		var moves []*spec.Host
		for _, hop := range hops {
			if hop.Moves(h) {
				moves = append(moves, hop.Cluster.Host(h.Name))
			}
		}
		if len(moves) > 0 {
			GateFlags(g, moves[0], moves[1:]...)
		}
	}
}

// GateFlags adds the gate that h's kubelet loses no flag with h's settings, or with later ones.
func GateFlags(g *graph.Builder, h *spec.Host, later ...*spec.Host) {
	g.HostGate(h.Name, gateFlags, func(ctx context.Context, host engine.Observer) ([]string, error) {
		return lostKubeletFlags(ctx, g.State, host, h, later...)
	})
}

// Fixed returns the kubelet's settings that pods depend on.
func (Role) Fixed(ctx context.Context, has *survey.Host, h *spec.Host) ([]survey.FixedSetting, error) {
	stored, _, err := Stored(ctx, has.Target, h.Paths)
	if err != nil {
		return nil, err
	}
	return FixedOfKubelet(stored, Wanted(h)), nil
}
