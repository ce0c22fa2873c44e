// Package prose formats text for people: lists, counts, folded lines and tables.
package prose

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Some lists the first few names, and counts the rest if that is shorter.
func Some(names []string, shown int) string {
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// FirstFew returns the first items, and as one more item the number of the rest, if there are any.
func FirstFew(items []string, shown int) []string {
	if len(items) > shown {
		return append(items[:shown:shown], fmt.Sprintf("%d more", len(items)-shown))
	}
	return items
}

// Count returns a number with its noun, whose plural must end in a plain s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// word is a word with the spaces before it. A `quoted command` counts as one, so that it can be copied.
var word = regexp.MustCompile(" *(?:`[^`]*`|[^ ])+")

// Fold breaks a line at spaces to fit the columns, and indents what it moves down. It breaks no word, and
// nowhere in the first indent columns.
func Fold(line string, columns, indent int) string {
	var b strings.Builder
	at := 0
	for _, w := range word.FindAllString(line, -1) {
		if at > indent && at+utf8.RuneCountInString(w) > columns {
			w, at = strings.Repeat(" ", indent)+strings.TrimLeft(w, " "), 0
			b.WriteByte('\n')
		}
		b.WriteString(w)
		at += utf8.RuneCountInString(w)
	}
	return b.String()
}

// Printable spells out control characters: what a host printed must not drive the terminal.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Table writes rows in aligned columns, below header unless that is nil.
func Table(w io.Writer, header []string, rows [][]string) error {
	if header != nil {
		rows = append([][]string{header}, rows...)
	}
	_, err := io.WriteString(w, Columns("", rows))
	return err
}

// Columns returns rows as lines of aligned columns, each after indent.
func Columns(indent string, rows [][]string) string {
	oneLine := strings.NewReplacer("\n", " ", "\t", " ")
	var widths []int
	cells := make([][]string, len(rows))
	for r, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			cell = oneLine.Replace(Printable(cell))
			cells[r], widths[i] = append(cells[r], cell), max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	for _, row := range cells {
		for i, cell := range row {
			row[i] = fmt.Sprintf("%-*s", widths[i], cell)
		}
		b.WriteString(strings.TrimRight(indent+strings.Join(row, "  "), " ") + "\n")
	}
	return b.String()
}
