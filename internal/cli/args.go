package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/spray/spray/internal/suggest"
)

// A line is a command line, split by Ansible's rules: flags go anywhere, and short ones may be
// joined to each other and to their value. urfave/cli does neither, so it is given the canonical form.
type line struct {
	command *command // nil if none was named
	// family holds the commands that begin with the word given, if that needs a second one.
	family []*command
	flags  []givenFlag
	args   []string
	// beforeDashes counts the arguments before "--", and is -1 if there is no "--".
	beforeDashes int
	// err is the first fault. The rest is still read, to learn how to report it.
	err error
}

type givenFlag struct{ typed, name, value string }

func split(words []string, commands []*command) *line {
	known := map[string]cli.Flag{}
	index := func(flags ...cli.Flag) {
		for _, f := range flags {
			for _, name := range f.Names() {
				known[name] = f
			}
		}
	}
	index(toggle("version", ""))
	for _, c := range commands {
		index(c.flags()...)
	}

	l := &line{beforeDashes: -1}
	var unknown string
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			l.beforeDashes, l.args, words = len(l.args), append(l.args, words...), nil
		case len(word) < 2 || word[0] != '-':
			l.args = append(l.args, word)
		default:
			var stray string
			words, stray = l.readFlags(word, words, known)
			unknown = cmp.Or(unknown, stray)
		}
	}
	noCommand := l.findCommand(commands)
	if unknown != "" {
		// What followed it may have been its value, so it explains any other fault.
		l.err = l.unknownFlag(unknown, known)
	}
	l.fail(noCommand)
	l.checkFlags(commands)
	if l.command != nil && l.command.needsDashes && l.beforeDashes < 0 && len(l.args) > 1 {
		// As in `exec all df -h`: what was read as flags belongs to the hosts' command.
		l.flags = slices.DeleteFunc(l.flags, func(f givenFlag) bool { return f.name == "help" })
		l.err = l.command.checkArgs(l)
	}
	return l
}

func (l *line) fail(err error) { l.err = cmp.Or(l.err, err) }

// readFlags reads one word of flags, and from rest the value that it may lack.
func (l *line) readFlags(word string, rest []string, known map[string]cli.Flag) (left []string, unknown string) {
	typed, attached, hasValue := strings.Cut(word, "=")
	name := strings.TrimPrefix(typed, "--")
	if name == typed {
		if len(typed) > 2 && known[typed[1:]] != nil {
			return rest, typed
		}
		letters := word[1:]
		for len(letters) > 1 && letters[1] != '=' && known[letters[:1]] != nil && !takesValue(known[letters[:1]]) {
			l.flags = append(l.flags, givenFlag{"-" + letters[:1], known[letters[:1]].Names()[0], "true"})
			letters = letters[1:]
		}
		_, size := utf8.DecodeRuneInString(letters)
		name = letters[:size]
		typed, attached, hasValue = "-"+name, strings.TrimPrefix(letters[len(name):], "="), len(letters) > len(name)
	}
	f := known[name]
	switch {
	case f == nil:
		return rest, typed
	case !takesValue(f) && hasValue:
		l.fail(usagef("%s takes no value", typed))
	case !takesValue(f):
		attached = "true"
	case hasValue:
	case len(rest) == 0 || len(rest[0]) > 1 && rest[0][0] == '-' && !strings.Contains(rest[0], " "):
		l.fail(usagef("%s needs a value; if that starts with a dash, write --%s=VALUE", typed, f.Names()[0]))
	default:
		attached, rest = rest[0], rest[1:]
	}
	l.flags = append(l.flags, givenFlag{typed, f.Names()[0], attached})
	return rest, ""
}

func takesValue(f cli.Flag) bool {
	_, toggles := f.(*cli.BoolFlag)
	return !toggles
}

// playbookNames are Kubespray's names for commands, and other likely guesses.
var playbookNames = map[string]string{
	"upgrade-cluster": "upgrade", "upgrade_cluster": "upgrade", "install": "cluster", "apply": "cluster",
	"add-node": "scale", "remove": "remove-node", "validate": "check", "destroy": "reset",
	"recover-control-plane": "etcd recover", "backup": "etcd backup", "restore": "etcd restore", "recover": "etcd recover",
}

func (l *line) findCommand(commands []*command) error {
	shift := func() string {
		word := l.args[0]
		l.args, l.beforeDashes = l.args[1:], max(-1, l.beforeDashes-1)
		return word
	}
	if len(l.args) > 0 && l.args[0] == "help" {
		l.flags = append(l.flags, givenFlag{shift(), "help", "true"})
	}
	if len(l.args) == 0 {
		return nil
	}
	word := shift()
	byName := map[string]*command{}
	for _, c := range commands {
		byName[c.name] = c
	}
	if l.command = byName[word]; l.command != nil {
		return nil
	}
	if family := slices.DeleteFunc(slices.Clone(commands), func(c *command) bool { return !strings.HasPrefix(c.name, word+" ") }); len(family) > 0 {
		if len(l.args) > 0 && byName[word+" "+l.args[0]] != nil {
			l.command = byName[word+" "+shift()]
			return nil
		}
		l.family = family
		var usages []string
		for _, c := range family {
			usages = append(usages, "`"+c.usage()+"`")
		}
		return usagef("%s needs a second word: %s", word, strings.Join(usages, ", "))
	}
	stem := strings.TrimSuffix(strings.TrimSuffix(word[strings.LastIndex(word, "/")+1:], ".yml"), ".yaml")
	if meant := cmp.Or(playbookNames[stem], suggest.Nearest(stem, maps.Keys(byName))); meant != "" {
		return usagef("there is no command %q; did you mean `spray %s`?", word, meant)
	}
	return usagef("there is no command %q; `spray --help` lists them", withoutValue(word))
}

// withoutValue keeps a stray name=value, which may hold a password, out of a message.
func withoutValue(word string) string {
	if name, _, cut := strings.Cut(word, "="); cut {
		return name + "=..."
	}
	return word
}

func (l *line) unknownFlag(typed string, known map[string]cli.Flag) error {
	name := strings.TrimLeft(typed, "-")
	if advice := foreignFlags[name]; advice != "" {
		return usagef("there is no flag %s; %s", typed, advice)
	}
	candidates := maps.Clone(known)
	maps.DeleteFunc(candidates, func(name string, f cli.Flag) bool {
		return len(name) == 1 || l.command != nil && !l.command.takes(f.Names()[0])
	})
	meant := suggest.Nearest(name, maps.Keys(candidates))
	for _, candidate := range slices.Sorted(maps.Keys(candidates)) {
		if meant == "" && len(name) > 2 && strings.HasPrefix(candidate, name) {
			meant = candidate
		}
	}
	if meant != "" {
		return usagef("there is no flag %s; did you mean --%s?", typed, meant)
	}
	return usagef("there is no flag %s; `%s` lists them", typed, helpCommand(l.command))
}

// checkFlags refuses a flag that belongs to other commands.
func (l *line) checkFlags(commands []*command) {
	for _, f := range l.flags {
		if l.command == nil || l.command.takes(f.name) {
			continue
		}
		var owners []string
		for _, c := range commands {
			if c.takes(f.name) {
				owners = append(owners, c.name)
			}
		}
		if len(owners) == 0 {
			l.fail(usagef("%s goes with no command; to name a Kubernetes version, use -e kube_version=V, or `spray upgrade --to V`", f.typed))
			continue
		}
		l.fail(usagef("%s does not take %s, which is for: %s", l.command.name, f.typed, strings.Join(owners, ", ")))
	}
}

// values returns what a flag was given, in order; a toggle has "true" for each use.
func (l *line) values(name string) []string {
	var values []string
	for _, f := range l.flags {
		if f.name == name {
			values = append(values, f.value)
		}
	}
	return values
}

func (l *line) has(name string) bool { return l.values(name) != nil }

func (l *line) canonical() []string {
	words := []string{"spray", l.command.name}
	for _, f := range l.flags {
		words = append(words, "--"+f.name+"="+f.value)
	}
	return append(append(words, "--"), l.args...)
}
