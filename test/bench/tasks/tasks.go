package main

import (
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

// tasks are those of playbook.yml, in its order. None is grouped: each is planned after the changes before it.
func tasks(host string) (all []engine.Step) {
	repeat := func(count int, task func(i int) engine.Step) {
		for i := range count {
			all = append(all, task(i))
		}
	}
	part := func(i int) string { return fmt.Sprint("/srv/app/part", i%8) }
	for _, name := range []string{"curl", "iptables"} {
		all = append(all, steps.Package{Needs: []steps.Requirement{steps.Named(name)}})
	}
	repeat(8, func(i int) engine.Step { return steps.Directory{Path: part(i), Mode: 0o750} })
	repeat(12, func(i int) engine.Step {
		return steps.File{Path: fmt.Sprintf("%s/file%d.conf", part(i), i), Content: fmt.Appendf(nil, "number = %d\n", i)}
	})
	repeat(8, func(i int) engine.Step {
		return steps.File{Path: part(i) + "/host.conf", Content: fmt.Appendf(nil, "host = %s\npart = %d\n", host, i), Mode: 0o640}
	})
	repeat(4, func(i int) engine.Step { return steps.File{Path: fmt.Sprint("/srv/app/link", i), Link: part(i)} })
	repeat(8, func(i int) engine.Step {
		return steps.Edit{Path: "/srv/app/settings", Transform: withLine(fmt.Sprintf("key%d = on\n", i))}
	})
	repeat(6, func(i int) engine.Step {
		done := fmt.Sprint("/srv/app/done", i)
		return steps.Command{Summary: "touch " + done, Unless: engine.Sh("[ -e %s ]", done), Run: engine.Sh("touch %s", done)}
	})
	for _, unit := range []string{"ssh", "systemd-journald"} {
		all = append(all, steps.Command{
			Summary: "start " + unit, Unless: engine.Sh("systemctl is-active --quiet %s", unit), Run: engine.Sh("systemctl start %s", unit),
		})
	}
	return all
}

func withLine(line string) func(string) string {
	return func(content string) string {
		if strings.Contains("\n"+content, "\n"+line) {
			return content
		}
		return content + line
	}
}
