package ui

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// effectsShown is how many effects one subject gets without -v.
const effectsShown = 12

// Outlook tells, on standard error, what will behave differently after these planned changes, and what will restart.
func (p *Printer) Outlook(changes []engine.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	if text := p.outlookText(&p.stderr, changes); text != "" {
		p.write(&p.stderr, text+"\n")
	}
}

// Foresee adds changes to the list that ends a dry run, without showing them as the run's own.
func (p *Printer) Foresee(changes []engine.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outlook = append(p.outlook, changes...)
}

// sharedLines gathers lines, each once, with the hosts that have them.
type sharedLines []*shared

func (all *sharedLines) add(l shared) {
	if !slices.ContainsFunc(*all, func(s *shared) bool { return s.join(l) }) {
		*all = append(*all, &l)
	}
}

func (p *Printer) outlookText(to *stream, changes []engine.Event) string {
	var effects, restarts sharedLines
	for _, e := range changes {
		for _, effect := range e.Effects {
			effects.add(p.share(firstLine(effect), e.Host))
		}
		if e.Disruptive {
			restarts.add(p.share(firstLine(e.Summary), e.Host))
		}
	}
	var interrupted []string
	for _, r := range restarts {
		interrupted = append(interrupted, "  "+r.lines[0]+where(r.hosts))
	}
	slices.Sort(interrupted)
	text := ""
	for _, part := range []struct {
		title string
		lines []string
	}{{"What will behave differently", p.bySubject(effects)}, {"What will restart", interrupted}} {
		if len(part.lines) > 0 {
			text += "\n" + to.paint(bold, part.title) + "\n" + to.fold(prose.Printable(strings.Join(part.lines, "\n"))) + "\n"
		}
	}
	return text
}

// bySubject lists effects below a heading for each subject and its hosts.
func (p *Printer) bySubject(effects sharedLines) (lines []string) {
	groups := map[string][]string{}
	for _, e := range effects {
		subject, what, _ := strings.Cut(e.lines[0], ": ")
		groups[subject+where(e.hosts)] = append(groups[subject+where(e.hosts)], "    "+what)
	}
	for _, heading := range slices.Sorted(maps.Keys(groups)) {
		group := groups[heading]
		if more := len(group) - effectsShown; more > 1 && p.opts.Verbosity == 0 {
			group = append(group[:effectsShown], fmt.Sprintf("    and %d more, which -v lists", more))
		}
		lines = append(append(lines, "  "+heading), group...)
	}
	return lines
}

// where names the hosts. The cluster's own changes have none.
func where(hosts []string) string {
	if slices.Contains(hosts, "") {
		return ""
	}
	return " on " + hostList(hosts, 6)
}
