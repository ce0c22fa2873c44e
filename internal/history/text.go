package history

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// WriteList prints runs for people, one a line.
func WriteList(w io.Writer, runs []Run) error {
	if len(runs) == 0 {
		_, err := io.WriteString(w, "The control planes have no record of a run.\n")
		return err
	}
	var rows [][]string
	for _, r := range runs {
		rows = append(rows, []string{r.ID, r.Who(), r.Outcome, r.took(), strconv.Itoa(r.Changed), r.revision(7), r.Command})
	}
	return prose.Table(w, []string{"ID (UTC)", "OPERATOR", "OUTCOME", "TOOK", "CHANGES", "INVENTORY", "COMMAND"}, rows)
}

func (r Run) took() string {
	if r.Ended.IsZero() {
		return "-"
	}
	return engine.Seconds(r.Ended.Sub(r.Began)).String()
}

// revision returns so many characters of the inventory's commit, with a + if the files were modified.
func (r Run) revision(length int) string {
	if r.Modified {
		return fmt.Sprintf("%.*s+", length, r.Commit)
	}
	return cmp.Or(fmt.Sprintf("%.*s", length, r.Commit), "-")
}

// Write prints a run and its changes for people, and on request their diffs.
func (r Run) Write(w io.Writer, diffs bool) error {
	var text strings.Builder
	text.WriteString(prose.Columns("", [][]string{
		{"Run:", r.ID}, {"Command:", r.Command}, {"Set with -e:", cmp.Or(strings.Join(r.Variables, ", "), "-")},
		{"Operator:", r.Who()}, {"SSH login:", cmp.Or(r.Login, "-")}, {"Began:", r.Began.UTC().Format("2006-01-02 15:04:05 UTC")}, {"Took:", r.took()},
		{"Outcome:", r.Outcome}, {"spray:", r.Spray}, {"Inventory:", r.Inventory}, {"Commit:", r.revision(len(r.Commit))},
	}))
	fmt.Fprintf(&text, "\n%s\n", prose.Count(r.Changed, "change"))
	for _, c := range r.Changes {
		fmt.Fprintf(&text, "%s [%s] %s: %s\n", c.Time.UTC().Format(time.TimeOnly), cmp.Or(c.Host, "cluster"), c.Step, c.Summary)
		if diffs {
			text.WriteString(c.Diff)
		}
	}
	if more := r.Changed - len(r.Changes); more > 0 {
		fmt.Fprintf(&text, "and %d more, which only the log on %s has\n", more, r.Machine)
	}
	for _, f := range r.Failures {
		fmt.Fprintf(&text, "\nfailed: %v\n", f)
	}
	if r.Error != "" {
		fmt.Fprintf(&text, "\nerror: %s\n", r.Error)
	}
	_, err := io.WriteString(w, prose.Printable(text.String()))
	return err
}
