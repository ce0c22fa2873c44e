package ui

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// screenful is how many hosts a terminal gets a line each for. Beyond it, hosts that fared alike share one.
const screenful = 20

// Recap ends a run's output. The failures follow it on standard error, with JSON too.
func (p *Printer) Recap(recap *engine.Recap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.progress.running)
	p.flush()
	p.writePlanned()
	r := *recap
	r.Failures = p.redacted(r.Failures)
	p.log(fmt.Sprintf("recap: %d changed, %d failed, %d unreachable, after %s", r.Changed, r.Failed, r.Unreachable, r.Elapsed))
	switch {
	case p.opts.JSON:
		p.writeJSON(r)
	case r.DryRun && !r.Pending() && len(p.outlook) == 0 && !r.Interrupted && r.Failed+r.Unreachable+r.Skipped == 0 && p.opts.Verbosity == 0:
		p.write(&p.stdout, "Nothing to change\n")
	default:
		p.write(&p.stdout, p.recapText(&r)+p.outlookText(&p.stdout, p.outlook))
	}
	p.writeFailures(r.Failures)
}

// Failures writes the part of Recap that goes to standard error, for a caller that writes the recap itself.
func (p *Printer) Failures(recap *engine.Recap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writeFailures(p.redacted(recap.Failures))
}

func (p *Printer) redacted(failures []engine.Failure) []engine.Failure {
	failures = slices.Clone(failures)
	for i, f := range failures {
		failures[i].Message = p.opts.Redact(f.Message)
	}
	return failures
}

func (p *Printer) writeFailures(failures []engine.Failure) {
	for _, g := range groupFailures(failures) {
		verb := "failed:"
		if g.Unreachable {
			verb = "unreachable:"
		}
		text := fmt.Sprintf("[%s] %s\n%s", hostList(g.hosts, 10), g.Step, strings.TrimSpace(g.Message))
		p.log(verb + " " + text)
		p.write(&p.stderr, "\n"+p.stderr.labelled(red, verb, strings.ReplaceAll(text, "\n", "\n  ")))
	}
}

func (p *Printer) recapText(r *engine.Recap) string {
	title := "Recap after " + r.Elapsed.String()
	if r.DryRun {
		title += " (dry run: nothing was changed)"
	}
	if r.Interrupted {
		title += " (interrupted: run the same command again to go on)"
	}
	text := p.section(title, p.countRows(r))
	if len(r.Slowest) > 0 {
		text += p.section("Slowest steps", timingRows(r.Slowest))
	}
	if len(r.CriticalPath) > 0 && p.opts.Verbosity > 0 {
		text += p.section("Critical path", timingRows(r.CriticalPath))
	}
	return text
}

func (p *Printer) section(title string, rows [][]string) string {
	return "\n" + p.stdout.paint(bold, title) + "\n" + prose.Columns("  ", rows)
}

func (p *Printer) countRows(r *engine.Recap) [][]string {
	var rows [][]string
	add := func(name string, c engine.Counts) {
		row := []string{name, fmt.Sprint("ok=", c.OK), fmt.Sprint("changed=", c.Changed), fmt.Sprint("failed=", c.Failed),
			fmt.Sprint("skipped=", c.Skipped), fmt.Sprint("unreachable=", c.Unreachable)}
		if r.PendingSteps > 0 {
			row = append(row, fmt.Sprint("pending=", c.PendingSteps))
		}
		rows = append(rows, row)
	}
	hosts := slices.SortedFunc(maps.Keys(r.Hosts), compareHosts)
	share := p.stdout.size != nil && len(hosts) > screenful && p.opts.Verbosity == 0
	alike := map[engine.Counts][]string{}
	for _, host := range hosts {
		alike[r.Hosts[host]] = append(alike[r.Hosts[host]], host)
	}
	for _, host := range hosts {
		c := r.Hosts[host]
		if group := alike[c]; !share || len(group) <= 3 {
			add(host, c)
		} else if group[0] == host {
			add(hostList(group, 1), c)
		}
	}
	if r.Cluster != (engine.Counts{}) || len(hosts) == 0 {
		add(hostName(""), r.Cluster)
	}
	return rows
}

func timingRows(timings []engine.Timing) [][]string {
	var rows [][]string
	for _, t := range timings {
		rows = append(rows, []string{fmt.Sprintf("%6s", t.Duration), t.Step, hostName(t.Host)})
	}
	return rows
}

type failureGroup struct {
	engine.Failure
	hosts []string
}

// groupFailures joins the failures of a step that differ in nothing but the host's name.
func groupFailures(failures []engine.Failure) []*failureGroup {
	type key struct {
		step, message string
		unreachable   bool
	}
	var groups []*failureGroup
	index := map[key]*failureGroup{}
	for _, f := range failures {
		exact := key{f.Step, f.Message, f.Unreachable}
		general := key{f.Step, anyHost(f.Message, f.Host), f.Unreachable}
		g := index[exact]
		if g == nil {
			if g = index[general]; g != nil {
				g.Message = general.message
			}
		}
		if g == nil {
			g = &failureGroup{Failure: f}
			groups, index[exact], index[general] = append(groups, g), g, g
		}
		g.hosts = append(g.hosts, f.Host)
	}
	return groups
}
