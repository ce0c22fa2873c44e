package cli

import (
	"fmt"
	"slices"
	"strings"
)

// Manual returns the man page, in the Markdown that go-md2man reads.
func Manual(build Build) string {
	text := fmt.Sprintf("spray 1 \"\" \"spray %s\" \"User Commands\"\n===\n\n", build.Version) +
		"# NAME\n\nspray - install, scale, upgrade and reset Kubernetes clusters over SSH\n\n" +
		"# SYNOPSIS\n\n**spray** *COMMAND* [*flags*]\n\n" +
		"# DESCRIPTION\n\nspray reads a Kubespray inventory, compares the hosts with it, and changes what differs. " +
		"After an interruption, the same command carries on.\n\n# COMMANDS\n\n"
	shared := []section{changeFlags(), inventoryFlags(), connectionFlags(), outputFlags()}
	for _, c := range commands() {
		text += fmt.Sprintf("## %s\n\n%s. %s\n\n```\n%s\n```\n\n", literal(c.usage()), c.summary, literal(c.about), strings.Join(c.examples, "\n"))
		var others []string
		for _, s := range c.listed() {
			if slices.ContainsFunc(shared, func(o section) bool { return o.title == s.title }) {
				others = append(others, strings.Fields(s.title)[0])
			} else {
				text += s.definitions()
			}
		}
		if len(others) > 0 {
			text += "It takes the flags under " + strings.Join(others, ", ") + ".\n\n"
		}
	}
	text += "# FLAGS\n\nThey go before or after the command, and are spelt as in Ansible.\n\n"
	for _, s := range shared {
		text += "## " + s.title + "\n\n" + s.definitions()
	}
	text += "# EXIT STATUS\n\n"
	for _, e := range []struct {
		status  int
		meaning string
	}{
		{exitDone, "Done."}, {exitFailed, "A step, gate or health check failed, or a host was unreachable."},
		{exitUsage, "Wrong usage or inventory. No host was changed."},
		{exitPending, "Changes are pending (only with --dry-run --exit-code)."}, {exitInterrupted, "Interrupted."},
	} {
		text += fmt.Sprintf("**%d**\n: %s\n\n", e.status, e.meaning)
	}
	return text + "# ENVIRONMENT\n\n**SPRAY_INVENTORY**\n: The inventory, unless -i names one.\n\n**NO_COLOR**\n: Turns colour off.\n\n" +
		"# SEE ALSO\n\nThe manual, in /usr/share/doc/spray. **kubectl**(1), **ssh_config**(5)\n"
}

func (s section) definitions() (text string) {
	for _, f := range s.flags {
		if head, usage := describeFlag(f); usage != "" {
			text += fmt.Sprintf("**%s**\n: %s\n\n", strings.TrimSpace(head), literal(usage))
		}
	}
	return text
}

var literal = strings.NewReplacer(`[`, `\[`, `*`, `\*`, `<`, `\<`, `_`, `\_`).Replace
