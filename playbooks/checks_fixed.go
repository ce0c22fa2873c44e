package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/kubelet"
)

// fixed is a setting that a host's pods or data depend on.
type fixed struct{ name, has, wanted string }

// checkFixed refuses to change such a setting on the hosts that check holds for.
func (r *run) checkFixed(ctx context.Context, c *spec.Cluster, check func(*spec.Host) bool) error {
	if c.ControlPlane.Cloud.Fault != nil {
		return c.ControlPlane.Cloud.Fault
	}
	hosts := surveyed(c.Hosts)
	settings := make([][]fixed, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, h := range hosts {
		if r.selects(h.Name) && check(h) {
			g.Go(func() error {
				// A host that has gone since the survey fails its own steps.
				settings[i], _ = readFixed(ctx, r.survey.Host(h.Name), h)
				return nil
			})
		}
	}
	_ = g.Wait() // none fails
	var found refusals
	for i, h := range hosts {
		found.add(h.Name, settings[i]...)
	}
	if err := found.err(replaceHosts); err != nil {
		return err
	}
	return ctx.Err()
}

// checkEtcdDirectories is the part of checkFixed that must come before anything mends a member.
func (r *run) checkEtcdDirectories() error {
	var found refusals
	for _, h := range r.survey.Reachable(nil) {
		found.add(h.Name, fixedDirectories(h.EtcdMoves())...)
	}
	return found.err(replaceHosts)
}

// checkKubernetesDirectories refuses an inventory that looks for the hosts' settings and keys elsewhere.
func (r *run) checkKubernetesDirectories(without []string) error {
	var found refusals
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return !slices.Contains(without, h.Name) }) {
		found.add(h.Name, fixedDirectories(h.KubernetesMoves())...)
	}
	return found.err("")
}

const replaceHosts = ", or take each host out with `spray remove-node` and add it again with `spray scale`"

// refusals collects the settings that differ, each with its hosts.
type refusals struct {
	order []fixed
	where map[fixed][]string
}

func (r *refusals) add(host string, settings ...fixed) {
	for _, s := range settings {
		if s.has == "" || s.has == s.wanted {
			continue
		}
		if r.where == nil {
			r.where = map[fixed][]string{}
		}
		if r.where[s] = append(r.where[s], host); len(r.where[s]) == 1 {
			r.order = append(r.order, s)
		}
	}
}

func (r *refusals) err(otherwise string) error {
	var problems []error
	for _, s := range r.order {
		problems = append(problems, fmt.Errorf("%s cannot change on %s, where it is %s while the inventory has %s; set it to %[3]s%[5]s",
			s.name, strings.Join(r.where[s], ", "), s.has, s.wanted, otherwise))
	}
	if len(problems) > 0 {
		return UsageError{errors.Join(problems...)}
	}
	return nil
}

func fixedDirectories(moves []survey.Move) (all []fixed) {
	for _, m := range moves {
		all = append(all, fixed{m.Variable, m.Has, m.Wanted})
	}
	return all
}

func readFixed(ctx context.Context, has *survey.Host, h *spec.Host) ([]fixed, error) {
	all := fixedDirectories(slices.Concat(has.EtcdMoves(), has.ContainerdMoves()))
	if !has.Joined || !h.IsNode() {
		return all, nil
	}
	var snapshotter string
	var stored kubelet.Settings
	var g errgroup.Group
	g.Go(func() (err error) { snapshotter, err = containerd.Snapshotter(ctx, has.Target); return err })
	g.Go(func() (err error) { stored, _, err = kubelet.Stored(ctx, has.Target, h.Paths); return err })
	if err := g.Wait(); err != nil {
		return all, err
	}
	if !h.Runtime.Foreign() {
		all = append(all, fixed{"containerd_snapshotter", snapshotter, h.Containerd.Snapshotter})
	}
	return append(all, fixedOfKubelet(stored, kubelet.Wanted(h))...), nil
}

func fixedOfKubelet(has, want kubelet.Settings) (all []fixed) {
	for _, f := range []struct{ name, field, standard string }{
		{"the kubelet's cgroupRoot", "cgroupRoot", "/"},
		{"the kubelet's cgroupsPerQOS", "cgroupsPerQOS", "true"},
	} {
		value := func(s kubelet.Settings) string {
			return cmp.Or(strings.Trim(string(s.InForce[f.field]), `"`), f.standard)
		}
		if len(has.InForce) > 0 {
			all = append(all, fixed{f.name, value(has), value(want)})
		}
	}
	provider := func(s kubelet.Settings) (name string) {
		for _, flag := range s.Flags {
			if value, ok := strings.CutPrefix(flag, "--cloud-provider="); ok {
				name = value
			}
		}
		return name
	}
	// An in-tree provider's volumes and balancers can only be handed to the external one.
	if old, now := provider(has), provider(want); old != "external" && now != "external" {
		all = append(all, fixed{"cloud_provider", old, cmp.Or(now, "none")})
	}
	return all
}
