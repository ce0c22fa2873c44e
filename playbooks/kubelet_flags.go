package playbooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/kubelet"
)

// checkKubeletFlags refuses to lose a flag in any hop that moves the kubelet.
func (r *run) checkKubeletFlags(ctx context.Context, host engine.Observer, name string, hops []*hop) ([]string, error) {
	var moves []*spec.Host
	for _, h := range hops {
		if h.nodes[name].Moves() {
			moves = append(moves, hostIn(h.c, name))
		}
	}
	if len(moves) == 0 {
		return nil, nil
	}
	return r.lostKubeletFlags(ctx, host, moves[0], moves[1:]...)
}

// lostKubeletFlags describes each flag that the kubelet runs with, or that its file holds for the next start, and that h lacks.
// It adds the kept flags that the versions of the host's later moves do not take.
func (r *run) lostKubeletFlags(ctx context.Context, host engine.Observer, h *spec.Host, later ...*spec.Host) (problems []string, _ error) {
	has, err := kubelet.CurrentFlags(ctx, host, h.Paths)
	if err != nil {
		return nil, err
	}
	foreign := r.survey.Host(h.Name).ForeignFlags
	orElse, drop := ", or drop it first with `spray cluster`", "take it out of "+layout.KeptFlagsFile+", and run `spray cluster`"
	if foreign {
		orElse, drop = "", "take it out of "+kubelet.EnvName+", and restart the kubelet"
	}
	for _, flag := range kubelet.Unreplaced(kubelet.LostFlags(has, h.Kubelet.Flags), h, foreign) {
		if name, _ := kubeletconfig.SplitFlag(flag); !kubeletconfig.HasFlag(h.Kubelet.Ended, name) {
			problems = append(problems, fmt.Sprintf("the kubelet has %s, which the new %s would lack; keep it with %s%s", flag, kubelet.EnvName, spec.KeepKubeletFlag(flag), orElse))
		}
	}
	var named []string
	for _, at := range append([]*spec.Host{h}, later...) {
		for _, flag := range without(at.Kubelet.Ended, named) {
			problems = append(problems, fmt.Sprintf("the kubelet has %s, which Kubernetes %s does not take; %s", flag, at.Release.Kubernetes.Line(), drop))
			named = append(named, flag)
		}
	}
	// A flag that the inventory has dropped may have been secret.
	return secret.From(ctx).ComparingUnmarked(kubelet.EnvName, kubelet.Env(has), kubelet.Env(h.Kubelet.Flags)).RedactAll(problems), nil
}

// describeKeptFlags names the flags that the kubelets of these hosts keep through a takeover. Their values may be secret.
func (r *run) describeKeptFlags(hosts []*spec.Host) (lines []string) {
	keepers := map[string][]string{}
	for _, h := range hosts {
		var names []string
		for _, flag := range h.Kubelet.Kept {
			name, _ := kubeletconfig.SplitFlag(flag)
			names = append(names, "--"+name)
		}
		if slices.Sort(names); len(names) > 0 && r.survey.Host(h.Name).ForeignFlags {
			list := strings.Join(slices.Compact(names), ", ")
			keepers[list] = append(keepers[list], h.Name)
		}
	}
	for _, list := range slices.Sorted(maps.Keys(keepers)) {
		lines = append(lines, fmt.Sprintf("On %s the kubelet keeps %s. The inventory does not set these, so a new host will not have them.", prose.Some(keepers[list], 6), list))
	}
	return lines
}
