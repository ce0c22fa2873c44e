// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
)

var fold = strings.NewReplacer("_", "", "-", "")

// Names are candidates, prepared for many searches.
type Names []candidate

type candidate struct {
	name, folded string
	// letters has a bit for each byte of folded, and pairs one for each two neighbours. Some share a bit.
	letters, pairs uint64
}

func prepare(name string) candidate {
	c := candidate{name: name, folded: strings.ToLower(fold.Replace(name))}
	for i := range len(c.folded) {
		if c.letters |= 1 << (c.folded[i] % 64); i > 0 {
			c.pairs |= 1 << ((uint(c.folded[i-1])*31 + uint(c.folded[i])) % 64)
		}
	}
	return c
}

// mayBeWithin rules out most names that are more edits away. An edit loses at most one letter, and three pairs.
func (c *candidate) mayBeWithin(edits int, o *candidate) bool {
	lost := func(a, b uint64) int { return max(bits.OnesCount64(a&^b), bits.OnesCount64(b&^a)) }
	return max(len(c.folded)-len(o.folded), len(o.folded)-len(c.folded)) <= edits && lost(c.letters, o.letters) <= edits && lost(c.pairs, o.pairs) <= 3*edits
}

// Among prepares the candidates.
func Among(candidates iter.Seq[string]) (names Names) {
	for name := range candidates {
		names = append(names, prepare(name))
	}
	return names
}

// Nearest returns the candidate closest to name, or "" if none is close.
// Case, dashes and underscores do not count. Ties go to the first in sort order.
func Nearest(name string, candidates iter.Seq[string]) string { return Among(candidates).Nearest(name) }

// Nearest is the function Nearest, for these candidates.
func (names Names) Nearest(name string) string {
	want := prepare(name)
	best, most := "", min(3, len(want.folded)/4)
	for i := range names {
		have := &names[i]
		if !want.mayBeWithin(most, have) {
			continue
		}
		if d := distance(want.folded, have.folded, most); d < most || d == most && (best == "" || have.name < best) {
			best, most = have.name, d
		}
	}
	return best
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b. It gives up beyond most.
func distance(a, b string, most int) int {
	n := len(b) + 1
	cells := make([]int, 3*n)
	older, old, row := cells[:n], cells[n:2*n], cells[2*n:]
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
		if slices.Min(row) > most {
			return most + 1
		}
	}
	return row[len(b)]
}
