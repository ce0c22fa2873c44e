package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/shellwords"
	"github.com/spray/spray/internal/testkit"
)

// manual returns the text of each page, and of each example script, by its path.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.sh"} {
		for _, file := range testkit.Must(filepath.Glob(filepath.Join(fromRoot(t, "."), pattern))) {
			pages[file] = read(t, file)
		}
	}
	return pages
}

func TestEveryCommandInTheManualIsAccepted(t *testing.T) {
	whole := regexp.MustCompile(`(?m)^(?:\s*\$ (?:\S+=\S+ )*|\t*)spray ((?:'[^']*'|"[^"]*"|[^|<>#&;\n])+)`)
	inText := regexp.MustCompile("`spray ([^`|]+)`")
	found := 0
	for file, page := range manual(t) {
		shown := inText.FindAllStringSubmatch(page, -1)
		for _, block := range regexp.MustCompile("(?s)```(?:console|sh)\n.*?```|^#!/.*").FindAllString(page, -1) {
			shown = append(shown, whole.FindAllStringSubmatch(block, -1)...)
		}
		for _, match := range shown {
			words, err := shellwords.Split(match[1])
			testkit.Fails(t, err)
			if words[0] == "COMMAND" || strings.HasSuffix(match[1], "--version") {
				continue
			}
			found++
			// A sentence may name a command, or a group of them, without its arguments.
			named := match[0][0] == '`'
			if named && slices.ContainsFunc(commands(), func(c *command) bool { return strings.HasPrefix(c.name, match[1]+" ") }) {
				continue
			}
			l := split(words, commands())
			if err = l.err; err == nil && !named {
				err = l.command.checkArgs(l)
			}
			if err != nil && (!named && !strings.HasSuffix(match[1], "-i ") || !strings.Contains(err.Error(), "needs a value")) {
				t.Errorf("%s: %s: %v", filepath.Base(file), match[0], err)
			}
		}
	}
	if found < 300 {
		t.Errorf("only %d commands were found", found)
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages, punctuation := manual(t), regexp.MustCompile(`[^\w -]`)
	for file, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(page, -1) {
			target := file
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(file), link[1])
			}
			_, err := os.Stat(target)
			anchored := slices.ContainsFunc(regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(pages[target], -1), func(heading []string) bool {
				return strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(heading[1], "")), " ", "-") == link[2]
			})
			if err != nil || link[2] != "" && !anchored {
				t.Errorf("%s: %s leads nowhere", filepath.Base(file), link[0][1:])
			}
		}
	}
}
