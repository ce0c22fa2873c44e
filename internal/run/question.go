package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
)

// ConfirmRestarts asks, on a terminal, before anything that runs is restarted.
func (r *Run) ConfirmRestarts(ctx context.Context, nodes []engine.Node) error {
	if r.Yes || r.DryRun || *r.Agreed || !r.UI.Interactive() || r.Live.API == nil {
		return nil
	}
	changes, err := r.Preview(ctx, nodes, r.Narrowed())
	hosts := map[string][]string{}
	for _, change := range changes {
		if change.Disruptive {
			hosts[change.Summary] = append(hosts[change.Summary], change.Host)
		}
	}
	if err != nil || len(hosts) == 0 {
		return err
	}
	lines := []string{"This will, in a roll (--dry-run shows why):"}
	for _, summary := range slices.Sorted(maps.Keys(hosts)) {
		line := "  " + summary
		if where := strings.Join(slices.Sorted(slices.Values(hosts[summary])), ", "); where != "" { // the cluster's own changes have no host
			line += " on " + where
		}
		lines = append(lines, line)
	}
	return r.Confirm(false, lines...)
}

// Confirm shows which cluster this is and what will happen to it, and asks, unless that is waived.
func (r *Run) Confirm(waived bool, what ...string) error {
	if *r.Agreed {
		return nil
	}
	said := r.Describe() + "\n" + strings.Join(what, "\n")
	r.Info(said)
	switch {
	case r.DryRun || r.Yes || waived:
	case !r.UI.Interactive():
		return spec.Usage(errors.New("there is no terminal to ask on; add --yes to go ahead"))
	default:
		if yes, err := r.UI.Confirm(r.Stdin, "Go ahead?", said); err != nil || !yes {
			return cmp.Or(err, errors.New("nothing was changed"))
		}
	}
	*r.Agreed = true
	return nil
}
