package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/spray/spray/internal/prose"
)

// Build identifies the binary. What is empty is taken from what Go recorded in it.
type Build struct{ Version, Commit string }

// complete fills in what is empty.
func (b Build) complete() Build {
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, strings.Trim(info.Main.Version, "()"))
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				b.Commit = cmp.Or(b.Commit, s.Value)
			}
		}
	}
	return Build{cmp.Or(b.Version, "devel"), fmt.Sprintf("%.12s", cmp.Or(b.Commit, "unknown"))}
}

func (b Build) String() string {
	b = b.complete()
	return fmt.Sprintf("spray %s (commit %s, %s, %s/%s)", b.Version, b.Commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// short returns the version, with the commit unless the version has that.
func (b Build) short() string {
	if b = b.complete(); strings.Contains(b.Version, b.Commit) {
		return b.Version
	}
	return b.Version + "+" + b.Commit
}

const columns = 80

func helpCommand(c *command) string {
	if c == nil {
		return "spray --help"
	}
	return "spray " + c.name + " --help"
}

func overview(commands []*command) string {
	text := "spray installs, scales, upgrades and resets Kubernetes clusters over SSH, from a\nKubespray inventory.\n\n" +
		"Usage:\n  spray COMMAND [flags]\n\nCommands:\n" + summaries(commands)
	return text + `
Examples:
  spray init -u ubuntu 192.0.2.11 192.0.2.12 192.0.2.13
  spray cluster -i hosts.yaml

Flags are spelt as in Ansible. "spray COMMAND --help" lists a command's own, and
"spray --version" names this build.
`
}

// familyHelp returns the help for a word that several commands begin with.
func familyHelp(family []*command) string {
	text := "Commands:\n" + summaries(family) + "\nExamples:\n"
	for _, c := range family {
		text += "  " + c.examples[0] + "\n"
	}
	return text
}

func summaries(commands []*command) (text string) {
	for _, c := range commands {
		text += hang("  "+c.name, 18, c.summary)
	}
	return text
}

func (c *command) help() string {
	text := hang("", 0, c.summary+".") + "\nUsage:\n  " + c.usage() + " [flags]\n"
	if c.needsDashes {
		text = strings.Replace(strings.TrimSuffix(text, " [flags]\n"), " -- ", " [flags] -- ", 1) + "\n"
	}
	text += "\n" + hang("", 0, c.about) + "\nExamples:\n  " + strings.Join(c.examples, "\n  ") + "\n"
	for _, s := range c.listed() {
		text += "\n" + s.title + ":\n"
		for _, f := range s.flags {
			if head, usage := describeFlag(f); usage != "" {
				text += hang(head, 28, usage)
			}
		}
	}
	return text
}

// listed returns the sections that the command's help shows.
func (c *command) listed() []section {
	return slices.DeleteFunc(slices.Clone(c.sections), func(s section) bool { return s.title == "" })
}

func (c *command) usage() string { return strings.TrimSpace("spray " + c.name + " " + c.args) }

// describeFlag returns a flag's names and its usage for the help. Both are empty for a hidden one.
func describeFlag(f cli.Flag) (head, usage string) {
	documented, ok := f.(cli.DocGenerationFlag)
	if !ok || documented.GetUsage() == "" {
		return "", ""
	}
	names, usage := f.Names(), documented.GetUsage()
	head = "      --" + names[0]
	if len(names) > 1 && len(names[1]) == 1 {
		head = "  -" + names[1] + ", --" + names[0]
	}
	if parts := strings.Split(usage, "`"); len(parts) == 3 {
		head, usage = head+" "+parts[1], strings.Join(parts, "")
	}
	return head, usage
}

// hang wraps text in a column that starts at indent, beside head or, if that is too long, below it.
func hang(head string, indent int, text string) string {
	above := ""
	if head != "" && len(head)+2 > indent {
		above, head = head+"\n", ""
	}
	return above + prose.Fold(fmt.Sprintf("%-*s%s", indent, head, strings.Join(strings.Fields(text), " ")), columns, indent) + "\n"
}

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
	return text + "# ENVIRONMENT\n\n**SPRAY_INVENTORY**\n: The inventory, unless -i names one.\n\n**SPRAY_OPERATOR**\n: Your name in the history and in the audit log, in place of your login.\n\n**NO_COLOR**\n: Turns colour off.\n\n" +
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
