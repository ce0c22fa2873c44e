package ui

import (
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

// shared is a text that some hosts have in common, but for their own names and addresses.
type shared struct {
	// lines are as the first host has them, or else in general form where another's differ.
	lines, general []string
	hosts          []string
}

// KnowAddresses lets a dry run print once what differs between hosts only in their own addresses.
func (p *Printer) KnowAddresses(byHost map[string][]string) {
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

// plan holds a dry run's change back until every host has had its say.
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
	var steps []string
	for _, c := range p.planned {
		if !slices.Contains(steps, c.step) {
			steps = append(steps, c.step)
		}
	}
	for _, step := range steps {
		for _, c := range p.planned {
			if c.step == step {
				text := "[" + hostList(c.hosts, screenful) + "] " + step + ": " + c.lines[0]
				p.write(&p.stdout, p.stdout.labelled(c.colour, c.verb+":", strings.TrimSpace(text))+p.stdout.paintDiff(strings.Join(c.lines[1:], "\n")))
			}
		}
	}
	p.planned = nil
}
