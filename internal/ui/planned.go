package ui

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// shared is a text that some hosts have in common, but for their own names and addresses.
type shared struct {
	// lines are as the first host has them, or else in general form where another's differ.
	lines, general []string
	hosts          []string
}

// SetAddresses lets a dry run print once what differs between hosts only in their own addresses.
func (p *Printer) SetAddresses(byHost map[string][]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addresses = byHost
}

func (p *Printer) share(text, host string) shared {
	general := text
	for _, address := range p.addresses[host] {
		general = replaceWord(general, address, "<address>")
	}
	// A host's name is also part of its files' names.
	if host != "" {
		general = strings.NewReplacer("-"+host+"-", "-<host>-", "-"+host+".", "-<host>.").Replace(anyHost(general, host))
	}
	return shared{strings.Split(text, "\n"), strings.Split(general, "\n"), []string{host}}
}

// join adds other's host, if each of its lines is the same as it stands or in general form.
func (s *shared) join(other shared) bool {
	if len(other.lines) != len(s.lines) {
		return false
	}
	lines := slices.Clone(s.lines)
	for i, l := range other.lines {
		switch {
		case l == lines[i]:
		case other.general[i] == s.general[i] && (len(s.hosts) == 1 || lines[i] == s.general[i]):
			lines[i] = s.general[i]
		default:
			return false
		}
	}
	if s.lines = lines; !slices.Contains(s.hosts, other.hosts[0]) {
		s.hosts = append(s.hosts, other.hosts...)
	}
	return true
}

// plannedChange is a dry run's line, and below it its diff.
type plannedChange struct {
	line
	shared
}

// plan holds a dry run's change back, so that the hosts which share it get one line.
func (p *Printer) plan(l line, e engine.Event) {
	text := p.share(firstLine(l.text)+"\n"+e.Diff, e.Host)
	for _, c := range p.planned {
		if c.step == l.step && c.verb == l.verb && (e.Kind == engine.EventPending || !slices.Contains(c.hosts, e.Host)) && c.join(text) {
			return
		}
	}
	p.planned = append(p.planned, &plannedChange{l, text})
}

// writePlanned prints the changes step by step, in the order in which the steps came up.
func (p *Printer) writePlanned() {
	for len(p.planned) > 0 {
		step := p.planned[0].step
		for _, c := range p.planned {
			if c.step == step {
				text := "[" + hostList(c.hosts, screenful) + "] " + step + ": " + c.lines[0]
				p.write(&p.stdout, p.stdout.labelled(c.colour, c.verb+":", strings.TrimSpace(text))+p.stdout.paintDiff(strings.Join(c.lines[1:], "\n")))
			}
		}
		p.planned = slices.DeleteFunc(p.planned, func(c *plannedChange) bool { return c.step == step })
	}
}

// effectsShown is how many effects one subject gets without -v.
const effectsShown = 12

// Outlook tells, on standard error, what will behave differently after these planned changes, and what will restart.
func (p *Printer) Outlook(changes []engine.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
	if text := p.outlookText(&p.stderr, changes); text != "" {
		p.write(&p.stderr, text+"\n")
	}
}

// AddToOutlook adds changes to the list that ends a dry run, without showing them as the run's own.
func (p *Printer) AddToOutlook(changes []engine.Event) {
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
