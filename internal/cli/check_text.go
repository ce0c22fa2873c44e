package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

var statuses = []vars.Status{vars.Honoured, vars.Harmless, vars.Unsupported, vars.Unknown}

// showFindings prints the errors and then the warnings: all of them if verbose, and else as many as fit a screen beside the summary.
func (c *call) showFindings(faults, warnings []vars.Problem, verbose bool) {
	const room, leastWarnings = 13, 3
	errorLines, warningLines := lines(faults), lines(warnings)
	if !verbose {
		warningLines = lines(merged(warnings))
		errorLines = abridged(errorLines, room-min(len(warningLines), leastWarnings))
		warningLines = abridged(warningLines, room-len(errorLines))
	}
	for _, line := range errorLines {
		c.ui.Info("error: " + line)
	}
	for _, line := range warningLines {
		c.ui.Warn(line)
	}
}

func lines(problems []vars.Problem) (all []string) {
	for _, p := range problems {
		all = append(all, p.String())
	}
	return all
}

func abridged(lines []string, most int) []string {
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most-1], fmt.Sprintf("there are %d more, which -v shows", len(lines)-most+1))
}

// merged makes one warning of those that say the same of several variables. It has the place of the first.
func merged(warnings []vars.Problem) (all []vars.Problem) {
	places, names := map[[3]string]int{}, map[int][]string{}
	for _, w := range warnings {
		key := [3]string{w.Cause, w.Fix, strings.Join(w.Hosts, " ")}
		i, seen := places[key]
		if w.Variable == "" {
			all = append(all, w)
			continue
		}
		if !seen {
			i, all = len(all), append(all, w)
		}
		places[key], names[i] = i, append(names[i], w.Variable)
	}
	for i, several := range names {
		all[i].Variable = prose.Some(vars.SortedSet(several), 3)
	}
	return all
}

// tally counts what the verdict rests on.
func (r *checkReport) tally() string {
	var parts []string
	for _, kind := range []struct {
		n    int
		noun string
	}{{len(r.Problems), "error"}, {len(r.Warnings), "warning"}, {len(r.unknown), "unknown variable"}} {
		if kind.n > 0 {
			parts = append(parts, prose.Count(kind.n, kind.noun))
		}
	}
	if len(parts) == 3 {
		return parts[0] + ", " + parts[1] + " and " + parts[2]
	}
	return strings.Join(parts, " and ")
}

// writeVariables lists every variable that is set, and the accepted warnings.
func (r *checkReport) writeVariables(w io.Writer) error {
	// What an error or a warning says is not said here too.
	said := map[string]bool{}
	for _, p := range append(r.warnings[:len(r.warnings):len(r.warnings)], r.Problems...) {
		said[p.Variable] = true
	}
	var text strings.Builder
	for _, status := range statuses {
		if n := r.count(status); n > 0 {
			fmt.Fprintf(&text, "Variables, %s (%d):\n", status, n)
			for _, f := range r.Variables {
				if f.Status == status {
					text.WriteString(explain(f, said[f.Variable] || said[f.GoesWith] && f.GoesWith != ""))
				}
			}
			text.WriteString("\n")
		}
	}
	if len(r.Accepted) > 0 {
		fmt.Fprintf(&text, "Accepted warnings (%d):\n  %s\n\n", len(r.Accepted), prose.Printable(strings.Join(r.Accepted, "\n  ")))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func explain(f vars.Finding, said bool) string {
	text := prose.Printable(fmt.Sprintf("  %s (%s)\n", f.Variable, abridge(append([]string{f.Origin}, f.AlsoAt...))))
	note := strings.Trim(f.Reason+"; "+f.Fix, "; ")
	if said {
		note = vars.If(f.GoesWith == "", "", "it goes with "+f.GoesWith)
	}
	if note != "" {
		text += hang("", 6, note)
	}
	return text
}

func (r *checkReport) count(status vars.Status) (n int) {
	for _, f := range r.Variables {
		if f.Status == status {
			n++
		}
	}
	return n
}

// writeSummary describes the cluster, and gives the verdict on a valid inventory. That on another is the command's error.
func (r *checkReport) writeSummary(w io.Writer, verbose bool) error {
	if len(r.Problems) > 0 {
		return nil
	}
	version := fmt.Sprintf("%s on a new cluster, since %s is unset", release.Default(), versionVariable)
	if !r.Kubernetes.IsZero() {
		version = r.Kubernetes.String()
	}
	rows := append(roleRows(r.ControlPlanes, r.Etcd, r.Workers), []string{"Kubernetes:", version})
	var counts []string
	for _, status := range statuses {
		if n := r.count(status); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, status))
		}
	}
	if !verbose && counts != nil {
		rows = append(rows, []string{"Variables:", strings.Join(counts, ", ") + "; -v lists them"})
	}
	if !verbose && r.unknown != nil {
		rows = append(rows, []string{"Unknown:", prose.Some(r.unknown, 3)})
	}
	if err := prose.Table(w, nil, rows); err != nil || !r.Valid {
		return err
	}
	verdict := "The inventory is valid"
	if tally := r.tally(); tally != "" {
		verdict += ", with " + tally
	}
	_, err := fmt.Fprintf(w, "\n%s.\n", verdict)
	return err
}
