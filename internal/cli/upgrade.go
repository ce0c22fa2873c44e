package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/playbooks/upgrade"
)

const versionVariable = "kube_version"

func (c *call) upgrade() error {
	if c.flags.Bool("undo") {
		for _, flag := range []string{"to", "via", "from", "limit"} {
			if c.flags.IsSet(flag) {
				return usagef("--undo takes the whole cluster back by its last hop; leave out --%s", flag)
			}
		}
		return c.play(upgrade.Undo)
	}
	var request release.Request
	via, err := commaList(c.flags, "via")
	if err != nil {
		return err
	}
	for _, text := range via {
		v, err := c.version("--via", text)
		if err != nil {
			return err
		}
		request.Via = append(request.Via, v)
	}
	if c.flags.IsSet("to") {
		if request.To, err = c.version("--to", c.flags.String("to")); err != nil {
			return err
		}
	}
	if c.flags.IsSet("from") {
		return c.planUpgrade(request)
	}
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		if request.To, err = c.target(request.To, s.Source); err != nil {
			return nil, err
		}
		return upgrade.Run(ctx, s, request)
	})
}

func (c *call) version(flag, text string) (release.Version, error) {
	v, err := release.ParseKubernetes(text)
	if err != nil {
		return v, usagef("%s: %w", flag, err)
	}
	if strings.Count(text, ".") == 1 {
		packed, err := c.openBundle()
		if err != nil {
			return v, err
		}
		if held := supply.Stock(packed).Patch(v); held != v {
			c.ui.Info(fmt.Sprintf("%s %s means %s, the patch that the bundle holds", flag, text, held))
			return held, nil
		}
		c.ui.Info(fmt.Sprintf("%s %s means %s, the newest patch that spray knows", flag, text, v))
	}
	return v, nil
}

// target returns where the upgrade ends: at to, or else at the kube_version of -e. source may be nil.
func (c *call) target(to release.Version, source *spec.Source) (release.Version, error) {
	var pinned release.Version
	if source != nil {
		pinned = source.Pins().Kubernetes
		if _, inPlace := source.KubeVersionOrigin(); inPlace && !to.IsZero() && to != pinned {
			return to, usagef("--to is %s, but -e %s is %s; give only one", to, versionVariable, pinned)
		}
	}
	if !to.IsZero() {
		return to, nil
	}
	extra, err := c.extraVarsAlone()
	if err != nil {
		return to, err
	}
	value, set, err := extra.Lookup(versionVariable)
	switch {
	case set && err == nil:
		return c.version("-e "+versionVariable, value.Text)
	case set && source != nil:
		return pinned, nil // its template needs the inventory
	case err != nil:
		return to, spec.Usage(err)
	case !pinned.IsZero():
		return to, usagef("name the version to end at; for the inventory's %s, that is --to %s", versionVariable, pinned)
	}
	return to, usagef("name the version to end at with --to; `spray versions` lists them")
}

func (c *call) extraVarsAlone() (*inventory.Scope, error) {
	inv, err := c.loadFrom([]string{"localhost,"})
	if err != nil {
		return nil, err
	}
	return inv.Scope("localhost", nil), nil
}

// planUpgrade plans from --from. It uses an inventory if there is one, and contacts no host.
func (c *call) planUpgrade(request release.Request) error {
	if !c.dryRun {
		return usagef("--from needs --dry-run: a real upgrade starts from what runs")
	}
	if c.flags.IsSet("limit") {
		return usagef("--limit needs the real cluster; leave out --from")
	}
	from, err := c.version("--from", c.flags.String("from"))
	if err != nil {
		return err
	}
	source, err := c.optionalSource()
	if err != nil {
		return err
	}
	if request.To, err = c.target(request.To, source); err != nil {
		return err
	}
	plan, err := upgrade.PlanOffline(source, from, request)
	if err != nil {
		// Nothing but the command line and the inventory went into it.
		return spec.Usage(err)
	}
	c.pending = from != request.To
	return c.report(plan, plan.Write)
}

func (c *call) optionalSource() (*spec.Source, error) {
	sources, err := c.sources()
	if err != nil {
		return nil, err
	}
	if sources == nil {
		extra, err := c.extraVarsAlone()
		if err != nil {
			return nil, err
		}
		for _, name := range extra.Names() {
			if name != versionVariable {
				c.warn(fmt.Sprintf("-e %s has no effect on a plan without an inventory; name one with -i", name))
			}
		}
		return nil, nil
	}
	inv, err := c.load()
	if err != nil {
		return nil, err
	}
	source, err := c.open(inv, c.identity())
	c.warn(source.Warnings()...)
	return source, err
}
