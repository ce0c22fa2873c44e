package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/rotate"
)

type playbook func(context.Context, *run.Session) (*engine.Recap, error)

// play opens a session, runs a playbook in it, and keeps its recap.
func (c *call) play(run playbook) error {
	session, _, err := c.session()
	if err != nil {
		return err
	}
	if err := c.checkTags(session.Source); err != nil {
		return err
	}
	recap, err := run(c.hard, session)
	c.recap.Merge(recap)
	return err
}

func (c *call) checkTags(source *spec.Source) error {
	return playbooks.CheckTags(source, slices.Concat(c.tags, c.skipTags))
}

func (c *call) cluster() error {
	if !c.dryRun && c.tags == nil && c.skipTags == nil {
		c.nextSteps = fmt.Sprintf("\nTo use the cluster:\n  spray kubeconfig%s --merge\n  kubectl get nodes\nTo see its health:\n  spray status%[1]s", c.sameCluster())
	}
	return c.play(playbooks.Cluster)
}

// sameCluster repeats the flags that lead to this cluster. Variables given in place are left out: they may be secret.
func (c *call) sameCluster() string {
	connecting := &command{sections: []section{inventoryFlags(), connectionFlags()}}
	needless := []string{"forks", "become", "become-user", "become-method", "connection", "flush-cache"}
	var text string
	for _, given := range c.line.flags {
		f := connecting.flag(given.name)
		switch {
		case f == nil || slices.Contains(needless, given.name):
		case given.name == "extra-vars" && !strings.HasPrefix(given.value, "@"):
		case takesValue(f):
			text += " " + given.typed + " " + engine.Quote(given.value)
		default:
			text += " " + given.typed
		}
	}
	return text
}

func (c *call) scale() error { return c.play(playbooks.Scale) }
func (c *call) reset() error { return c.play(playbooks.Reset) }

func (c *call) removeNode() error {
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return playbooks.RemoveNode(ctx, s, c.args)
	})
}

func (c *call) renewCerts() error {
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return playbooks.RenewCerts(ctx, s, c.flags.Bool("force"))
	})
}

func (c *call) reboot() error {
	wait, err := duration(c.flags, "wait")
	if err != nil {
		return err
	}
	session, inv, err := c.session()
	if err != nil {
		return err
	}
	for _, pattern := range c.args {
		if pattern == "" { // an unset shell variable must not reboot every host
			return usagef("the pattern is empty; name hosts, or leave it out")
		}
		hosts, err := match(inv, "the pattern", pattern)
		if err != nil {
			return err
		}
		session.Limit = withinLimit(hosts, session.Limit)
	}
	if len(withinLimit(spec.Names(session.Source.Machines()), session.Limit)) == 0 {
		return usagef("that selects no node or etcd host; `spray exec PATTERN -- systemctl reboot` reboots other machines")
	}
	recap, err := playbooks.Reboot(c.hard, session, wait)
	c.recap.Merge(recap)
	return err
}

// rotating returns the command that replaces that kind of key.
func rotating(kind string) func(*call) error {
	return func(c *call) error {
		return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
			return rotate.Run(ctx, s, rotate.Request{Kind: kind, CAs: c.args, KeepPods: c.flags.Bool("keep-pods")})
		})
	}
}
