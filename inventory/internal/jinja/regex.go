package jinja

import (
	"errors"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/spray/spray/inventory/internal/py"
)

// Python's patterns have look-around and back-references, which the standard library lacks.
// The engine that has them backtracks, so a match needs a time limit.
const matchTimeout = 2 * time.Second

func init() {
	register(map[string]filter{
		"regex_replace": regexReplace,
		"regex_search":  regexSearch,
		"regex_findall": regexFindAll,
		"regex_escape":  textFilter(func(s string) string { return regexSpecial.ReplaceAllString(s, `\$0`) }),
	})
}

var (
	regexSpecial   = regexp.MustCompile(`[()\[\]{}?*+\-|^$\\.&~#\s]`)
	pythonSyntax   = regexp.MustCompile(`(?s)\\.|\{,\d+\}|\(\?P<|\(\?P=\w+\)`)
	groupReference = regexp.MustCompile(`(?s)\\(?:g<(\w+)>|(\d\d?)|.)`)
	// patterns holds compiled expressions, since every host uses the same few.
	patterns struct {
		sync.Mutex
		byText map[string]*regexp2.Regexp
	}
)

func fromPythonSyntax(s string) string {
	switch {
	case s == `\Z`:
		return `\z`
	case s == `\_`:
		return "_"
	case s[0] == '{':
		return "{0" + s[1:]
	case s == "(?P<":
		return "(?<"
	case s[0] == '(':
		return `\k<` + s[len("(?P="):len(s)-1] + ">"
	}
	return s
}

func (r *run) compile(pattern string, ignoreCase, multiline bool) *regexp2.Regexp {
	if len(pattern) > 10_000 {
		fail("the pattern is longer than 10000 characters")
	}
	if ignoreCase {
		pattern = "(?i)" + pattern
	}
	if multiline {
		pattern = "(?m)" + pattern
	}
	patterns.Lock()
	defer patterns.Unlock()
	if re := patterns.byText[pattern]; re != nil {
		return re
	}
	r.spend(1000 + 10*len(pattern))
	re := must(regexp2.Compile(pythonSyntax.ReplaceAllStringFunc(pattern, fromPythonSyntax), regexp2.OptionMaintainCaptureOrder()))
	re.MatchTimeout = matchTimeout
	if patterns.byText == nil || len(patterns.byText) > 1000 {
		patterns.byText = map[string]*regexp2.Regexp{}
	}
	patterns.byText[pattern] = re
	return re
}

// scanText returns v as text, and charges the budget for scanning it.
func (r *run) scanText(v any) string {
	s := r.str(v)
	r.spend(5 + len(s)/2)
	return s
}

func (r *run) matches(re *regexp2.Regexp, s string) iter.Seq[*regexp2.Match] {
	return func(yield func(*regexp2.Match) bool) {
		m, err := re.FindStringMatch(s)
		for ; err == nil && m != nil && yield(m); m, err = re.FindNextMatch(m) {
			r.spend(20)
		}
		// The library's own message quotes the text, which may be a secret.
		if errors.Is(err, regexp2.ErrMatchTimeout) || errors.Is(err, regexp2.ErrBacktrackingStackLimit) {
			exceed("the pattern %s backtracks too much", re)
		}
		must(0, err)
	}
}

func group(m *regexp2.Match, name string) string {
	g := m.GroupByName(name)
	if n, err := strconv.Atoi(name); err == nil {
		g = m.GroupByNumber(n)
	}
	if g == nil {
		fail("the pattern has no group %s", name)
	}
	return g.String()
}

func regexReplace(r *run, v any, a arguments) any {
	re := r.compile(r.str(a.get(0, "pattern", "")), a.flag(2, "ignorecase"), a.flag(3, "multiline"))
	s, left := r.scanText(v), integer(a.get(4, "count", 0))
	var out strings.Builder
	done := 0
	for match := range r.matches(re, s) {
		start, length := match.ByteRange()
		out.WriteString(s[done:max(done, start)])
		out.WriteString(substitute(groupReference, r.scanText(a.get(1, "replacement", "")), func(m []string) string {
			if m[1]+m[2] != "" {
				return group(match, m[1]+m[2])
			}
			return py.Unescape(m[0])
		}))
		checkText(out.Len())
		if done, left = start+length, left-1; left == 0 {
			break
		}
	}
	return out.String() + s[done:]
}

func regexSearch(r *run, v any, a arguments) any {
	re := r.compile(r.str(a.need(0, "regex")), a.flag(byName, "ignorecase"), a.flag(byName, "multiline"))
	for match := range r.matches(re, r.scanText(v)) {
		if len(a.list) < 2 {
			return match.String()
		}
		return each(a.list[1:], func(reference any) any {
			m := groupReference.FindStringSubmatch(r.str(reference))
			if m == nil {
				fail(`regex_search takes groups as \1 or \g<name>`)
			}
			return group(match, m[1]+m[2])
		})
	}
	return nil
}

func regexFindAll(r *run, v any, a arguments) any {
	re := r.compile(r.str(a.need(0, "regex")), a.flag(2, "ignorecase"), a.flag(1, "multiline"))
	found := py.NewList()
	for match := range r.matches(re, r.scanText(v)) {
		checkItems(len(found.Items) * match.GroupCount())
		var groups []any
		for _, g := range match.Groups() {
			groups = append(groups, g.String())
		}
		if len(groups) <= 2 {
			found.Items = append(found.Items, groups[len(groups)-1])
		} else {
			found.Items = append(found.Items, py.NewTuple(groups[1:]...))
		}
	}
	return found
}

// regexTest makes the tests match, search and regex.
func regexTest(kind string) test {
	return func(r *run, v any, a arguments) bool {
		pattern, how := r.str(a.get(0, "pattern", "")), r.str(a.get(3, "match_type", kind))
		if how == "fullmatch" {
			pattern = `\A(?:` + pattern + `)\Z`
		}
		for match := range r.matches(r.compile(pattern, a.flag(1, "ignorecase"), a.flag(2, "multiline")), r.scanText(v)) {
			return how == "search" || match.RuneIndex == 0
		}
		return false
	}
}
