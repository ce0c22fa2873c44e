package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/spray/spray/inventory/internal/py"
)

func init() {
	register(map[string]filter{
		"regex_replace": regexReplace,
		"regex_search":  regexSearch,
		"regex_findall": regexFindAll,
		"regex_escape": textFilter(func(s string) string {
			return regexSpecial.ReplaceAllString(s, `\$0`)
		}),
	})
}

var (
	regexSpecial   = regexp.MustCompile(`[()\[\]{}?*+\-|^$\\.&~#\s]`)
	pythonSyntax   = regexp.MustCompile(`(?s)\\.|\{,\d+\}`)
	groupReference = regexp.MustCompile(`(?s)\\(?:g<(\w+)>|(\d\d?)|.)`)
	// patterns holds compiled expressions, since every host uses the same few.
	patterns struct {
		sync.Mutex
		byText map[string]*regexp.Regexp
	}
)

func (r *run) compile(pattern string, ignoreCase, multiline bool) *regexp.Regexp {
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
	re, err := regexp.Compile(pythonSyntax.ReplaceAllStringFunc(pattern, func(s string) string {
		if s == `\Z` {
			return `\z`
		} else if s[0] == '{' {
			return "{0" + s[1:]
		}
		return s
	}))
	if err != nil {
		fail("%w (look-around and back-references in a pattern are not supported)", err)
	}
	if patterns.byText == nil || len(patterns.byText) > 1000 {
		patterns.byText = map[string]*regexp.Regexp{}
	}
	patterns.byText[pattern] = re
	return re
}

// subject is the text to match, charged for.
func (r *run) subject(v any) string {
	s := r.str(v)
	r.spend(5 + len(s)/2)
	return s
}

func group(re *regexp.Regexp, s string, match []int, name string) string {
	n, err := strconv.Atoi(name)
	if err != nil {
		n = re.SubexpIndex(name)
	}
	if n < 0 || n > re.NumSubexp() {
		fail("the pattern has no group %s", name)
	}
	if match[2*n] < 0 {
		return ""
	}
	return s[match[2*n]:match[2*n+1]]
}

func regexReplace(r *run, v any, a arguments) any {
	re := r.compile(r.str(a.get(0, "pattern", "")), a.flag(2, "ignorecase"), a.flag(3, "multiline"))
	s, replacement, count := r.subject(v), r.str(a.get(1, "replacement", "")), integer(a.get(4, "count", 0))
	if count == 0 {
		count = maxItems
	}
	var out strings.Builder
	done := 0
	for _, match := range re.FindAllStringSubmatchIndex(s, count) {
		r.subject(replacement)
		out.WriteString(s[done:match[0]])
		out.WriteString(substitute(groupReference, replacement, func(m []string) string {
			if m[1]+m[2] != "" {
				return group(re, s, match, m[1]+m[2])
			}
			return py.Unescape(m[0])
		}))
		checkText(out.Len())
		done = match[1]
	}
	return out.String() + s[done:]
}

func regexSearch(r *run, v any, a arguments) any {
	re, s := r.compile(r.str(a.need(0, "regex")), a.flag(byName, "ignorecase"), a.flag(byName, "multiline")), r.subject(v)
	match := re.FindStringSubmatchIndex(s)
	switch {
	case match == nil:
		return nil
	case len(a.list) < 2:
		return s[match[0]:match[1]]
	}
	return each(a.list[1:], func(reference any) any {
		m := groupReference.FindStringSubmatch(r.str(reference))
		if m == nil {
			fail(`regex_search takes groups as \1 or \g<name>`)
		}
		return group(re, s, match, m[1]+m[2])
	})
}

func regexFindAll(r *run, v any, a arguments) any {
	re := r.compile(r.str(a.need(0, "regex")), a.flag(2, "ignorecase"), a.flag(1, "multiline"))
	found := py.NewList()
	for _, m := range re.FindAllStringSubmatch(r.subject(v), maxItems+1) {
		if len(m) <= 2 {
			found.Items = append(found.Items, m[len(m)-1])
		} else {
			found.Items = append(found.Items, py.NewTuple(py.Strings(m[1:]).Items...))
		}
	}
	return found
}

// regexTest makes the tests match, search and regex.
func regexTest(kind string) test {
	return func(r *run, v any, a arguments) bool {
		re, s := r.compile(r.str(a.get(0, "pattern", "")), a.flag(1, "ignorecase"), a.flag(2, "multiline")), r.subject(v)
		switch r.str(a.get(3, "match_type", kind)) {
		case "match":
			re = r.compile(`\A(?:`+re.String()+`)`, false, false)
		case "fullmatch":
			re = r.compile(`\A(?:`+re.String()+`)\z`, false, false)
		}
		return re.MatchString(s)
	}
}
