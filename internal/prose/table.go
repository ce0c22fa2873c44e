package prose

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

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
