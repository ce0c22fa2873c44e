// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"iter"
	"strings"
)

var fold = strings.NewReplacer("_", "", "-", "")

// Nearest returns the candidate closest to name, or "" if none is close.
// Case, dashes and underscores do not count. Ties go to the first in sort order.
func Nearest(name string, candidates iter.Seq[string]) string {
	want := strings.ToLower(fold.Replace(name))
	best, least := "", min(3, len(want)/4)+1
	for candidate := range candidates {
		have := strings.ToLower(fold.Replace(candidate))
		if max(len(have)-len(want), len(want)-len(have)) > least {
			continue
		}
		if d := distance(want, have); d < least || d == least && candidate < best {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := old[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(old[j]+1, row[j-1]+1, replace)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
