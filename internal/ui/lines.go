package ui

import (
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// line is a lasting line of output, without the hosts that it is about.
type line struct {
	verb, colour string
	step, text   string
	result       bool // it belongs on standard output
}

// heldLine gathers the hosts that have the same thing to say, so that 250 of them take one line.
type heldLine struct {
	line
	// general is the line of the first host, without that host's name.
	general line
	hosts   []string
	since   time.Time
}

const holdAtMost = 5 * time.Second

func (p *Printer) show(e engine.Event) {
	l := line{verb: string(e.Kind), step: e.Step, text: e.Message}
	switch e.Kind {
	case engine.EventChange:
		l.verb, l.colour, l.text, l.result = "changed", yellow, e.Summary, true
		if e.DryRun {
			l.verb = "would change"
		}
		if e.Disruptive {
			l.text += " (disruptive)"
		}
	case engine.EventPending:
		l.verb, l.colour, l.text, l.result = "will run", yellow, firstLine(e.Message), true
	case engine.EventWarning:
		l.colour = yellow
	case engine.EventFailed, engine.EventUnreachable:
		// The whole text follows the recap.
		l.colour, l.text = red, firstLine(e.Message)
	case engine.EventDone, engine.EventSkipped:
		if p.opts.Verbosity < 2 {
			return
		}
		if e.Kind == engine.EventDone {
			l.text = e.Duration.String()
		}
	default:
		return
	}
	switch {
	case e.DryRun && l.result:
		p.outlook = append(p.outlook, e)
		p.plan(l, e)
	case e.Diff != "" && p.opts.Verbosity > 0:
		p.release(true)
		p.writeLine(l, []string{e.Host})
		p.write(&p.stdout, p.stdout.paintDiff(e.Diff))
	case p.live && p.opts.Verbosity == 0 && !e.DryRun && (!l.result || p.stdout.size != nil):
		p.hold(l, e.Host)
	default:
		p.writeLine(l, []string{e.Host})
	}
}

func (p *Printer) hold(l line, host string) {
	general := l
	general.text = anyHost(l.text, host)
	i := slices.IndexFunc(p.held, func(h *heldLine) bool { return h.line == l })
	if i < 0 {
		i = slices.IndexFunc(p.held, func(h *heldLine) bool { return h.general == general })
	}
	if i < 0 {
		i, p.held = len(p.held), append(p.held, &heldLine{line: l, general: general, since: time.Now()})
	}
	h := p.held[i]
	if h.line != l {
		h.line = general
	}
	if !slices.Contains(h.hosts, host) {
		h.hosts = append(h.hosts, host)
	}
}

// release prints held lines: all, or those whose step runs nowhere or that have waited long enough.
func (p *Printer) release(all bool) {
	if len(p.held) == 0 {
		return
	}
	busy := map[string]bool{}
	for id := range p.progress.running {
		busy[id.step] = true
	}
	var kept []*heldLine
	for _, h := range p.held {
		if all || !busy[h.step] || time.Since(h.since) >= holdAtMost {
			p.writeLine(h.line, h.hosts)
		} else {
			kept = append(kept, h)
		}
	}
	p.held = kept
}

func (p *Printer) writeLine(l line, hosts []string) {
	to := &p.stderr
	if l.result {
		to = &p.stdout
	}
	text := "[" + hostList(hosts, 3) + "] " + l.step + ": " + l.text
	p.write(to, to.labelled(l.colour, l.verb+":", strings.TrimSpace(text)))
}
