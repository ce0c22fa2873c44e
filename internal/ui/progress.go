package ui

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// longWait is when a wait earns a line where there is no live progress, and remindEvery when it earns another.
const (
	longWait    = 10 * time.Second
	remindEvery = time.Minute
)

type nodeID struct{ step, host string }

type activity struct {
	nodeID
	since time.Time
	waits []*wait
}

type wait struct {
	what, reason string
	queued       bool
	since, due   time.Time
}

// progress is what the events so far say is going on.
type progress struct {
	began                 time.Time
	running               map[nodeID]*activity
	done, changed, failed int
}

func (g *progress) update(e engine.Event) {
	id := nodeID{e.Step, e.Host}
	a := g.running[id]
	same := func(w *wait) bool { return w.what == e.What }
	switch e.Kind {
	case engine.EventStart:
		g.running[id] = &activity{nodeID: id, since: time.Now()}
	case engine.EventChange:
		g.changed++
	case engine.EventWaiting:
		if a == nil {
			return
		}
		if i := slices.IndexFunc(a.waits, same); i >= 0 {
			a.waits[i].reason = e.Message
			return
		}
		a.waits = append(a.waits, &wait{what: e.What, reason: e.Message, queued: e.Queued, since: time.Now(), due: time.Now().Add(longWait)})
	case engine.EventWaited:
		if a != nil {
			a.waits = slices.DeleteFunc(a.waits, same)
		}
	case engine.EventDone:
		g.done++
		delete(g.running, id)
	case engine.EventFailed, engine.EventUnreachable:
		g.failed++
		delete(g.running, id)
	case engine.EventSkipped:
		delete(g.running, id)
	}
}

// byStep groups what runs, with the oldest first so that lines keep their places.
func (g *progress) byStep() [][]*activity {
	var groups [][]*activity
	index := map[string]int{}
	for _, a := range slices.SortedFunc(maps.Values(g.running), func(a, b *activity) int {
		return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.step, b.step), compareHosts(a.host, b.host))
	}) {
		if _, ok := index[a.step]; !ok {
			index[a.step], groups = len(groups), append(groups, nil)
		}
		groups[index[a.step]] = append(groups[index[a.step]], a)
	}
	return groups
}

func (w *wait) String() string {
	if w.reason == "" {
		return w.what
	}
	return w.what + ": " + firstLine(w.reason)
}

// longWaits returns a line for each long wait that is due for one. Waiting for a turn in a roll gets none.
func (g *progress) longWaits() []*heldLine {
	var lines []*heldLine
	for _, group := range g.byStep() {
		for _, a := range group {
			for _, w := range a.waits {
				if w.queued || time.Now().Before(w.due) {
					continue
				}
				w.due = time.Now().Add(remindEvery)
				l := line{verb: "waiting", step: a.step, text: fmt.Sprintf("%s for %s", age(w.since), w)}
				if last := len(lines) - 1; last >= 0 && lines[last].line == l {
					lines[last].hosts = append(lines[last].hosts, a.host)
				} else {
					lines = append(lines, &heldLine{line: l, hosts: []string{a.host}})
				}
			}
		}
	}
	return lines
}

func age(since time.Time) time.Duration { return time.Since(since).Truncate(time.Second) }

// frame returns the live progress, in at most that many lines.
func (g *progress) frame(rows int) []string {
	if len(g.running) == 0 {
		return nil
	}
	head := fmt.Sprintf("%s: %d running, %d done, %d changed", age(g.began), len(g.running), g.done, g.changed)
	if g.failed > 0 {
		head += fmt.Sprintf(", %d failed", g.failed)
	}
	lines, groups := []string{head}, g.byStep()
	for i, group := range groups {
		more := describe(group)
		// One row stays free to say how much is left out.
		if len(lines)+len(more)+min(1, len(groups)-i-1) > rows {
			return append(lines, fmt.Sprintf("  and %d more steps", len(groups)-i))
		}
		lines = append(lines, more...)
	}
	return lines
}

// describe gives a step's hosts, what the one that has waited longest awaits, and how many await their turn.
func describe(group []*activity) []string {
	var (
		hosts           []string
		longest, turn   *wait
		waiter          string
		waiting, queued int
	)
	for _, a := range group {
		if len(a.waits) > 0 && a.waits[0].queued {
			turn, queued = a.waits[0], queued+1
			continue
		}
		hosts = append(hosts, a.host)
		if len(a.waits) > 0 {
			if waiting++; longest == nil || a.waits[0].since.Before(longest.since) {
				longest, waiter = a.waits[0], a.host
			}
		}
	}
	lines := []string{fmt.Sprintf("  %-24s %6s  %s", group[0].step, age(group[0].since), hostList(hosts, 2))}
	if longest != nil {
		who := hostName(waiter)
		if waiting > 1 {
			who += fmt.Sprintf(" and %d more", waiting-1)
		}
		lines = append(lines, fmt.Sprintf("    %s: waiting %s for %s", who, age(longest.since), longest.what))
		if longest.reason != "" {
			lines = append(lines, "      "+firstLine(longest.reason))
		}
	}
	if turn != nil {
		lines = append(lines, fmt.Sprintf("    %d queued, each for %s", queued, turn.what))
	}
	return lines
}

const (
	// A line that wrapped, as wide characters could make it, would spoil the count of lines to erase.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
	maxRows         = 16
)

// draw replaces the last frame in one write, so that it does not flicker.
func (p *Printer) draw() {
	columns, rows := p.stderr.size()
	lines := p.progress.frame(min(rows-1, maxRows))
	if len(lines) == 0 {
		p.erase()
		return
	}
	for i, l := range lines {
		lines[i] = truncate(strings.ReplaceAll(prose.Printable(l), "\t", " "), columns-1)
	}
	lines[0] = p.stderr.paint(bold, lines[0])
	_, _ = io.WriteString(p.stderr, eraser(p.drawn)+wrapOff+strings.Join(lines, "\n")+"\n"+wrapOn)
	p.drawn = len(lines)
}

func (p *Printer) erase() {
	if p.drawn > 0 {
		_, _ = io.WriteString(p.stderr, eraser(p.drawn))
		p.drawn = 0
	}
}

func eraser(lines int) string {
	if lines == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", lines)
}
