package cli

import (
	"embed"
	"slices"
	"strings"

	"github.com/spray/spray/internal/graph"
)

//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "fish", "zsh"}

// completeWord is how those scripts ask. It is no command for people.
const completeWord = "__complete"

func completionCommand() *command {
	return &command{
		name: "completion", args: "bash | zsh | fish", minArgs: 1, maxArgs: 1, summary: "Print a script that completes spray's commands and flags",
		about:    "The .deb and .rpm packages install these themselves.",
		examples: []string{"source <(spray completion bash)", "spray completion fish"},
		sections: []section{own(helpFlag())}, run: (*call).completion,
	}
}

func (c *call) completion() error {
	if !slices.Contains(shells, c.args[0]) {
		return usagef("there is no completion for %q; choose from %s", c.args[0], strings.Join(shells, ", "))
	}
	script, err := completionScripts.ReadFile("completion/spray." + c.args[0])
	if err != nil {
		return err
	}
	return c.print(script)
}

// complete lists what the last of the words may become: one a line, with a tab before any description.
// With none, the shell offers files.
func complete(words []string, commands []*command) (text string) {
	if len(words) == 0 {
		return ""
	}
	before, current := words[:len(words)-1], words[len(words)-1]
	for _, offer := range offers(before, current, commands) {
		if strings.HasPrefix(offer, current) && !strings.Contains("\n"+text, "\n"+offer+"\n") {
			text += offer + "\n"
		}
	}
	return text
}

func offers(before []string, current string, commands []*command) (all []string) {
	const unset = "\x00"
	if l := split(append(slices.Clone(before), unset), commands); len(l.flags) > 0 && l.flags[len(l.flags)-1].value == unset {
		return map[string][]string{"output": {"json", "text"}, "skip-gate": graph.Gates()}[l.flags[len(l.flags)-1].name]
	}
	switch l := split(before, commands); {
	case l.beforeDashes >= 0:
	case l.command == nil && strings.HasPrefix(current, "-"):
		return []string{"--help", "--version"}
	case l.family != nil:
		for _, c := range l.family {
			_, second, _ := strings.Cut(c.name, " ")
			all = append(all, second+"\t"+c.summary)
		}
	case l.command == nil:
		for _, c := range commands {
			if first, _, family := strings.Cut(c.name, " "); family {
				all = append(all, first)
			} else {
				all = append(all, first+"\t"+c.summary)
			}
		}
	case strings.HasPrefix(current, "-"):
		for _, s := range l.command.listed() {
			for _, f := range s.flags {
				if _, usage := describeFlag(f); usage != "" {
					all = append(all, "--"+f.Names()[0]+"\t"+usage)
				}
			}
		}
	case l.command.name == completionCommand().name:
		return shells
	}
	return all
}
