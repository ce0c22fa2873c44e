package vars

import (
	"iter"
	"strings"
	"sync"
)

// entries yields each name of a list, with the usual values that it has of its own, as words.
func entries(list string) iter.Seq2[string, string] {
	return func(yield func(name, usual string) bool) {
		for entry := range strings.FieldsSeq(list) {
			name, usual, _ := strings.Cut(entry, "=")
			if !yield(name, strings.ReplaceAll(usual, "|", " ")) {
				return
			}
		}
	}
}

// nameList is a list of entries, parsed.
type nameList struct {
	exact    map[string]string
	patterns []pattern
}

// pattern is an entry with a *.
type pattern struct{ start, end, usual string }

var nameLists sync.Map // text -> *nameList

func parseList(list string) *nameList {
	if known, ok := nameLists.Load(list); ok {
		return known.(*nameList)
	}
	parsed := &nameList{exact: map[string]string{}}
	for name, usual := range entries(list) {
		if start, end, open := strings.Cut(name, "*"); open {
			parsed.patterns = append(parsed.patterns, pattern{start, end, usual})
		} else {
			parsed.exact[name] = usual
		}
	}
	nameLists.Store(list, parsed)
	return parsed
}

// listed finds a name among the entries of a list, in which one * of an entry matches any text.
func listed(name, list string) (usual string, found bool) {
	parsed := parseList(list)
	if usual, found = parsed.exact[name]; found {
		return usual, true
	}
	for _, p := range parsed.patterns {
		if rest, starts := strings.CutPrefix(name, p.start); starts && strings.HasSuffix(rest, p.end) {
			return p.usual, true
		}
	}
	return "", false
}

// MatchesAny reports whether a list of words has the name. One * of a word matches any text.
func MatchesAny(name, list string) bool {
	_, found := listed(name, list)
	return found
}
