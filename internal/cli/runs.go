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
)

type playbook func(context.Context, *run.Session) (*engine.Recap, error)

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
		c.afterword = fmt.Sprintf("\nTo use the cluster:\n  spray kubeconfig%s --merge\n  kubectl get nodes\nTo see its health:\n  spray status%[1]s", c.sameCluster())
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
