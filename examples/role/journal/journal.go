// Package journal is an example of a role: it keeps a host's journal across boots, within a size.
//
// A role is a function that returns nodes. Each step in them looks at the host and returns
// changes, so the role gets dry runs, diffs and clean reruns without any code for them.
package journal

import (
	"context"
	"fmt"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

const (
	configFile = "/etc/systemd/journald.conf.d/50-size.conf"
	// loadedFile is the configuration that journald was last restarted with.
	loadedFile = "/var/lib/journal-size.loaded"
)

// Nodes returns the role for the hosts. They are configured together, and restart journald one at a time.
func Nodes(hosts []string, megabytes int) (nodes []engine.Node) {
	config := fmt.Appendf(nil, "[Journal]\nStorage=persistent\nSystemMaxUse=%dM\n", megabytes)
	roll := &engine.Roll{Budgets: []*engine.Budget{{Name: "journald", Size: 1}}}
	for _, host := range hosts {
		nodes = append(nodes,
			engine.Node{Name: "journal/config", Host: host, Steps: []engine.Step{
				steps.Directory{Path: "/var/log/journal"},
				steps.File{Path: configFile, Content: config},
			}},
			engine.Node{Name: "journal/restart", Host: host, Steps: []engine.Step{restart{config}},
				Needs: []engine.Need{engine.After("journal/config")}, Roll: roll},
		)
	}
	return nodes
}

// restart is a step of the role's own. That a restart is owed follows from the host,
// and not from what this run has changed, so a run that is killed half way loses nothing.
type restart struct{ config []byte }

// Plan implements engine.Step.
func (r restart) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	files, err := host.Read(ctx, loadedFile)
	if err != nil || string(files[loadedFile].Content) == string(r.config) {
		return nil, err
	}
	change := steps.Run("restart journald", engine.Sh("systemctl restart systemd-journald && cp %s %s", configFile, loadedFile))
	change.Kind = engine.Disruptive // which puts it in the node's roll
	return []engine.Change{change}, nil
}
