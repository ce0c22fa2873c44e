package playbooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
)

func (b *builder) checkBudgets(ctx context.Context, hops []*hop) ([]string, error) {
	policy := b.c.Rollout.Drain
	drained := map[string]bool{}
	for _, h := range hops {
		for _, host := range h.c.Nodes() {
			drained[host.NodeName] = drained[host.NodeName] || h.nodes[host.Name].Moves()
		}
	}
	if !policy.Enabled || policy.Fallback || !policy.FailOnFailure || !slices.Contains(slices.Collect(maps.Values(drained)), true) {
		return nil, nil
	}
	runs, err := release.For(hops[0].From)
	if err != nil {
		return nil, err
	}
	problems, err := b.api.BlockingBudgets(ctx, runs.PolicyAPI, policy.PodSelector, func(node string) bool { return drained[node] })
	if len(problems) > 0 {
		problems = append(problems, "add replicas, loosen the budget, or override it with -e drain_fallback_enabled=true")
	}
	return problems, err
}

// checkAPIs looks for clients that still use what a hop stops serving, and for objects that have no successor.
func (b *builder) checkAPIs(ctx context.Context, hops []*hop) (problems []string, _ error) {
	var used map[string]bool
	for _, h := range hops {
		if h.From.SameLine(h.To) {
			continue
		}
		for _, api := range h.c.Release.RemovedAPIs() {
			if used == nil {
				used = b.api.Requested(ctx)
			}
			name := api.GroupVersion + "/" + api.Resource
			objects, err := b.api.Dependents(ctx, api)
			switch {
			case err != nil:
				return nil, err
			case len(objects) > 0 && api.Successor == "":
				problems = append(problems, fmt.Sprintf("%s ends %s; delete %s first", h.To.Line(), name, strings.Join(objects, ", ")))
			case len(objects) > 0:
				problems = append(problems, fmt.Sprintf("%s stops serving %s, through which %s was last applied; go no further than %s, and there apply it as %s",
					h.To.Line(), name, strings.Join(objects, ", "), h.From.Line(), api.Successor))
			case !used[name] || api.Successor == "":
			// Kubernetes' own parts use an old version until the minor before its end, and the only one of a group to the last.
			case h.From.SameLine(hops[0].From) && !strings.HasPrefix(name, "extensions/"):
				problems = append(problems, fmt.Sprintf("%s stops serving %s, which a client has asked for; the audit log shows which, and %s replaces it", h.To.Line(), name, api.Successor))
			default:
				engine.Warn(ctx, fmt.Sprintf("%s stops serving %s, which has been asked for, perhaps by Kubernetes itself", h.To.Line(), name))
			}
		}
	}
	return problems, nil
}

// checkEndings looks for use of what a hop ends. The spec and the host checks cover cgroups, proxy modes and cloud providers.
func (b *builder) checkEndings(ctx context.Context, hops []*hop) (problems []string, _ error) {
	for _, h := range hops {
		if h.From.SameLine(h.To) {
			continue
		}
		for _, ending := range h.c.Release.Ends() {
			users, err := b.api.Users(ctx, ending, b.live.Nodes)
			if err != nil {
				return nil, err
			}
			if len(users) > 0 {
				problems = append(problems, fmt.Sprintf("%s; in use by %s", ending.Message, strings.Join(users, ", ")))
			}
		}
	}
	return problems, nil
}
