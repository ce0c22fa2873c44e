package kubelet

import (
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
		return describeLostFlags(ctx, g.State, host, h, later...)
	})
}

// describeLostFlags describes each flag that the kubelet runs with, or that its file holds for the next start, and that h lacks. It
// adds the kept flags that the versions of the host's later moves do not take.
func describeLostFlags(ctx context.Context, r *survey.State, host engine.Observer, h *spec.Host, later ...*spec.Host) (problems []string, _ error) {
	has, err := currentFlags(ctx, host, h.Paths)
	if err != nil {
		return nil, err
	}
	foreign := r.Survey.Host(h.Name).ForeignFlags
	orElse, drop := ", or drop it first with `spray cluster`", "take it out of "+layout.KeptFlagsFile+", and run `spray cluster`"
	if foreign {
		orElse, drop = "", "take it out of "+EnvName+", and restart the kubelet"
	}
	for _, flag := range unreplaced(LostFlags(has, Of(h).Flags), h, foreign) {
		if name, _ := kubeletconfig.SplitFlag(flag); !kubeletconfig.HasFlag(Of(h).Ended, name) {
			problems = append(problems, fmt.Sprintf("the kubelet has %s, which the new %s would lack; keep it with %s%s", flag, EnvName, keepAdvice(flag), orElse))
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

// keepAdvice says which variable puts a flag, given as "--name=value", into kubelet.env.
func keepAdvice(flag string) string {
	if name, value, _ := strings.Cut(flag, "="); name == "--volume-plugin-dir" {
		return fmt.Sprintf("`%s: %s`", kubeletPlugins.Name, value)
	}
	return fmt.Sprintf("`%s: [%q]`", kubeletFlags.Name, flag)
}

// DescribeKeptFlags names the flags that the kubelets of these hosts keep through a takeover. Their values may be secret.
func DescribeKeptFlags(r *survey.State, hosts []*spec.Host) (lines []string) {
	keepers := map[string][]string{}
	for _, h := range hosts {
		var names []string
		for _, flag := range Of(h).Kept {
			names = append(names, flagName(flag))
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
