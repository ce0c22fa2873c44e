package cli

import (
	"reflect"
	"slices"

	"github.com/spray/spray/internal/plan"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
)

// shapingFlags decide what a run does, besides the inventory. A saved plan has them.
var shapingFlags = []string{"limit", "tags", "skip-tags", "skip-gate", "to", "via", "undo", "dead", "from", "force", "keep-pods"}

func (l *line) request() plan.Request {
	r := plan.Request{Command: l.command.name, Args: append([]string{}, l.args...), Flags: map[string][]string{}}
	for _, name := range shapingFlags {
		if l.has(name) {
			r.Flags[name] = l.values(name)
		}
	}
	return r
}

// readPlanning reads --save-plan and --plan. It adds to the line what a saved plan has, and the line leaves out.
func (c *call) readPlanning() error {
	l := c.line
	save, apply := l.values("save-plan"), l.values("plan")
	switch {
	case !l.command.isRun || len(save)+len(apply) == 0:
		return nil
	case len(save)+len(apply) > 1:
		return usagef("give --save-plan or --plan, and only once")
	case append(save, apply...)[0] == "":
		return usagef("the name of the plan's file is empty")
	case c.recap == nil:
		return usagef("a saved plan needs the real cluster; leave out --from")
	case save != nil && !l.has("dry-run"):
		return usagef("--save-plan needs --dry-run")
	case save != nil:
		c.planning = run.Planning{File: save[0], Request: l.request()}
		return spec.Usage(plan.Replaceable(save[0]))
	}
	approved, err := plan.Read(apply[0])
	if err != nil {
		return spec.Usage(err)
	}
	if approved.Command != l.command.name {
		return usagef("%s is a plan of `spray %s`", apply[0], approved.Command)
	}
	if len(l.args) == 0 {
		l.args = slices.Clone(approved.Args)
	}
	for _, name := range shapingFlags {
		if l.has(name) || !l.command.takes(name) {
			continue
		}
		for _, value := range approved.Flags[name] {
			l.flags = append(l.flags, givenFlag{"--" + name, name, value})
		}
	}
	if !reflect.DeepEqual(l.request(), approved.Request) {
		return usagef("%s was made with other arguments or flags; leave them out, and those of the plan apply", apply[0])
	}
	c.planning = run.Planning{File: apply[0], Approved: approved}
	return nil
}
