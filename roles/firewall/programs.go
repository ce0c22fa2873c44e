package firewall

import (
	"context"
	"regexp"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
)

// program changes one kind of firewall, now and for later boots. It never reloads one, which would drop the operator's temporary rules.
type program interface {
	// list returns the sources that need no rule.
	list(context.Context, engine.Observer) (map[string]bool, error)
	add(sources []string) engine.Command
	// remove also succeeds if a rule, or the firewall itself, is gone.
	remove(sources []string) engine.Command
}

var (
	firewalls = []facts.Firewall{facts.Firewalld, facts.UFW}
	programs  = map[facts.Firewall]program{facts.Firewalld: firewalld{}, facts.UFW: ufw{}}
)

// firewalld binds the sources to its zone "trusted".
type firewalld struct{}

const (
	firewalldRuns = "systemctl is-active --quiet firewalld"
	// listBindings prints the sources that any zone has now, and those in the zones' files.
	listBindings = `if ` + firewalldRuns + `; then firewall-cmd --get-active-zones || exit; else echo stopped; fi
grep -hs '<source ' /etc/firewalld/zones/*.xml; exit 0`
)

var storedSource = regexp.MustCompile(`<source [^>]*address="([^"]+)"`)

// list counts a source that the operator has bound to another zone too, since a source can have only one.
func (firewalld) list(ctx context.Context, host engine.Observer) (map[string]bool, error) {
	out, err := host.Query(ctx, engine.Command{Script: listBindings})
	live, has := map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(out) {
		if sources, ok := strings.CutPrefix(strings.TrimSpace(line), "sources:"); ok {
			for source := range strings.FieldsSeq(sources) {
				live[source] = true
			}
		}
	}
	for _, m := range storedSource.FindAllStringSubmatch(out, -1) {
		has[m[1]] = live[m[1]] || strings.HasPrefix(out, "stopped\n")
	}
	return has, err
}

// change returns the command that gives an option for each source. A source that is as asked already is no failure.
func (firewalld) change(option string, sources []string) engine.Command {
	options := []string{"--zone=trusted"}
	for _, source := range sources {
		options = append(options, option+"="+source)
	}
	return engine.Command{Script: "set -- " + engine.QuoteAll(options) + `
try() { "$@" >&2; case $? in 0 | 11 | 12 | 16 | 30) ;; *) exit 1 ;; esac; }
if ` + firewalldRuns + `; then try firewall-cmd --permanent "$@"; try firewall-cmd "$@"
elif command -v firewall-offline-cmd >/dev/null; then try firewall-offline-cmd "$@"; fi`}
}

func (f firewalld) add(sources []string) engine.Command { return f.change("--add-source", sources) }

func (f firewalld) remove(sources []string) engine.Command {
	return f.change("--remove-source", sources)
}

// ufw has two rules for each source: for the host itself, and for what it forwards to pods.
type ufw struct{}

// ufwRule matches a rule of `ufw show added` that allows all from a source.
var ufwRule = regexp.MustCompile(`(?m)^ufw (route )?allow from (\S+)(?: comment .*)?$`)

func (ufw) list(ctx context.Context, host engine.Observer) (map[string]bool, error) {
	out, err := host.Query(ctx, engine.Command{Script: "LC_ALL=C ufw show added"})
	rules, has := map[string]int{}, map[string]bool{}
	for _, m := range ufwRule.FindAllStringSubmatch(out, -1) {
		rules[m[2]]++
		has[m[2]] = rules[m[2]] == 2
	}
	return has, err
}

// add leaves a rule that the operator has already as it is, without spray's comment.
func (ufw) add(sources []string) engine.Command {
	return eachRule(sources, `echo "$rules" | sed 's/ comment .*//' | grep -qxF "ufw $kind from $source" || ufw $kind from "$source" comment spray`)
}

func (ufw) remove(sources []string) engine.Command {
	cmd := eachRule(sources, `! echo "$rules" | grep -qxF "ufw $kind from $source comment 'spray'" || ufw ${kind%allow} delete allow from "$source"`)
	cmd.Script = "command -v ufw >/dev/null || exit 0\n" + cmd.Script
	return cmd
}

func eachRule(sources []string, script string) engine.Command {
	return engine.Command{Script: "set -e; rules=$(LC_ALL=C ufw show added)\nfor source in " + engine.QuoteAll(sources) + "; do for kind in allow 'route allow'; do\n" + script + "\ndone; done"}
}

// OpenPort returns the command with which an operator opens a port, such as 6443/tcp, to all.
func OpenPort(firewall facts.Firewall, port string) string {
	if firewall == facts.UFW {
		return "ufw allow " + port
	}
	return "firewall-cmd --permanent --add-port=" + port + " && firewall-cmd --add-port=" + port
}
