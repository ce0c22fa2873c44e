package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestCanonicalForm(t *testing.T) {
	for typed, want := range map[string]string{
		"-i a cluster -i b":                   "cluster --inventory=a --inventory=b --",
		"-bKvv cluster -f5 -e@x.yml -ea=b,c":  "cluster --become=true --ask-become-pass=true --verbose=true --verbose=true --forks=5 --extra-vars=@x.yml --extra-vars=a=b,c --",
		"cluster -bi=hosts --tags=a,b -C":     "cluster --become=true --inventory=hosts --tags=a,b --dry-run=true --",
		"remove-node a --yes b -l c":          "remove-node --yes=true --limit=c -- a b",
		"-u reset status":                     "status --user=reset --",
		"exec all -f 2 -- rm -f -- --help":    "exec --forks=2 -- all rm -f -- --help",
		"init -i - a":                         "init --inventory=- -- a",
		"cluster --inventory-file=-x --check": "cluster --inventory=-x --dry-run=true --",
	} {
		l := split(strings.Fields(typed), commands())
		if l.err != nil {
			t.Errorf("%s: %v", typed, l.err)
		} else if got := strings.Join(l.canonical()[1:], " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", typed, got, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("-bKvv cluster -é --=x -= --- -- help")
	f.Add("-- help -\xff -b\xff")
	f.Fuzz(func(t *testing.T, typed string) {
		l := split(strings.Split(typed, " "), commands())
		if l.err != nil || l.command == nil {
			return
		}
		again := split(slices.DeleteFunc(l.canonical()[1:], func(w string) bool { return strings.HasSuffix(w, "=true") && !slices.Contains(l.args, w) }), commands())
		if again.command.name != l.command.name || !slices.Equal(again.args, l.args) {
			t.Errorf("%q became %q", typed, l.canonical())
		}
	})
}

// A flag may precede its command, so its spelling alone must tell whether a value follows.
func TestASpellingHasOneMeaning(t *testing.T) {
	type meaning struct {
		name  string
		value bool
	}
	seen := map[string]meaning{}
	for _, c := range commands() {
		for _, f := range c.flags() {
			for _, name := range f.Names() {
				m := meaning{f.Names()[0], takesValue(f)}
				if other, ok := seen[name]; ok && other != m || foreignFlags[name] != "" {
					t.Errorf("%s of %s has another meaning", name, c.name)
				}
				seen[name] = m
			}
		}
	}
}

func TestHelpFitsAndIsDocumented(t *testing.T) {
	manual := read(t, fromRoot(t, "docs/commands.md"))
	text := overview(commands())
	for _, c := range commands() {
		text += c.help()
		mustHave(t, c.help(), "Examples:\n  ", "spray "+c.name)
		mustHave(t, manual, "`spray "+c.name)
		for _, f := range c.flags() {
			if !strings.Contains(manual, "--"+f.Names()[0]) {
				t.Errorf("docs/commands.md lacks --%s", f.Names()[0])
			}
		}
		for _, example := range c.examples {
			if words := strings.Fields(example); words[0] == "spray" {
				if l := split(words[1:], commands()); l.err != nil || l.command.name != c.name || c.checkArgs(l) != nil {
					t.Errorf("the example %q is refused: %v", example, l.err)
				}
			}
		}
	}
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) > columns {
			t.Errorf("too long: %s", line)
		}
	}
}

func TestHintLeadsToTheSameCluster(t *testing.T) {
	c := &call{line: split([]string{"cluster", "-i", "my hosts", "-bK", "-e", "ansible_password=hunter2", "-e@v.yml", "-l", "cp1", "--user=me", "-f", "9", "-v"}, commands())}
	if got, want := c.sameCluster(), " -i 'my hosts' -K -e @v.yml --user me"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
