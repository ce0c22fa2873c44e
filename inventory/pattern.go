package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/localfile"
)

// Match returns the hosts that an Ansible host pattern selects: terms joined by commas or colons,
// with ! to exclude, & to intersect, wildcards, ~regex, [subscripts] and @file.
// Unlike in Ansible, a term that names nothing is an error; a group that is empty is not.
func (inv *Inventory) Match(pattern string) ([]string, error) {
	terms, err := inv.patternTerms(pattern)
	if err != nil {
		return nil, err
	}
	if len(terms) == 0 {
		return nil, errors.New("the host pattern is empty")
	}
	// Whatever their order, unions come first, then intersections, then exclusions.
	rank := func(term string) int { return strings.IndexByte("&!", term[0]) + 1 }
	slices.SortStableFunc(terms, func(a, b string) int { return rank(a) - rank(b) })
	if rank(terms[0]) > 0 {
		terms = slices.Insert(terms, 0, "all")
	}
	var selected []string
	for _, term := range terms {
		names, err := inv.matchTerm(term[min(rank(term), 1):])
		if err != nil {
			return nil, err
		}
		if rank(term) == 0 {
			selected = append(selected, names...)
			continue
		}
		named := map[string]bool{}
		for _, name := range names {
			named[name] = true
		}
		selected = slices.DeleteFunc(selected, func(name string) bool { return named[name] == (term[0] == '!') })
	}
	return unique(selected), nil
}

// unique keeps the first of equal items, in place.
func unique[T comparable](items []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		again := seen[item]
		seen[item] = true
		return again
	})
}

var (
	colonTerm = regexp.MustCompile(`(?:[^\s:\[\]]|\[[^\]]*\])+`)
	subscript = regexp.MustCompile(`^(.+)\[(?:(-?[0-9]+)|([0-9]*)[:-]([0-9]*))\]$`)
)

func (inv *Inventory) patternTerms(pattern string) (terms []string, err error) {
	for part := range strings.SplitSeq(pattern, ",") {
		part = strings.TrimSpace(part)
		switch bare := strings.TrimLeft(part, "!&"); {
		case part == "":
		case part[0] == '@':
			doc, err := inv.readDocument(localfile.ExpandHome(part[1:]))
			if err != nil {
				return nil, err
			}
			for line := range strings.Lines(doc.text) {
				if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
					terms = append(terms, line)
				}
			}
		case inv.hosts[bare] != nil, strings.HasPrefix(bare, "~"):
			terms = append(terms, part)
		default:
			terms = append(terms, colonTerm.FindAllString(part, -1)...)
		}
	}
	return terms, nil
}

func (inv *Inventory) matchTerm(term string) ([]string, error) {
	if inv.hosts[term] != nil {
		return []string{term}, nil
	}
	m := subscript.FindStringSubmatch(term)
	if m == nil || term[0] == '~' {
		return inv.matchNames(term)
	}
	names, err := inv.matchNames(m[1])
	if err != nil {
		return nil, fmt.Errorf("%s: %w (brackets at the end pick hosts of a group by position)", term, err)
	}
	first, _ := strconv.Atoi(m[2] + m[3])
	last := len(names) - 1
	if first < 0 {
		first += len(names)
	}
	if m[2] != "" {
		last = min(last, first)
	} else if n, err := strconv.Atoi(m[4]); err == nil {
		last = min(last, n)
	}
	if first < 0 || first > last {
		return nil, fmt.Errorf("%q matches no host: %s has %d, counted from 0", term, m[1], len(names))
	}
	return names[first : last+1], nil
}

func (inv *Inventory) matchNames(term string) (names []string, err error) {
	expression, isRegexp := strings.CutPrefix(term, "~")
	if !isRegexp {
		expression = globExpression(term) + "$"
	}
	re, err := regexp.Compile("^(?:" + expression + ")")
	if err != nil {
		return nil, fmt.Errorf("host pattern %q: %w", term, err)
	}
	found := false
	for _, g := range inv.groupList {
		if re.MatchString(g.name) {
			names, found = append(names, hostNames(g.members())...), true
		}
	}
	if !found || isRegexp || strings.ContainsAny(term, ".?*[") {
		for _, h := range inv.hostList {
			if re.MatchString(h.name) {
				names, found = append(names, h.name), true
			}
		}
	}
	if !found {
		return nil, fmt.Errorf("%q matches no host or group of the inventory", term)
	}
	return unique(names), nil
}

var globPart = regexp.MustCompile(`(?s)\[!?[^\]]+\]|.`)

func globExpression(glob string) string {
	return globPart.ReplaceAllStringFunc(glob, func(part string) string {
		switch {
		case part == "*":
			return ".*"
		case part == "?":
			return "."
		case strings.HasPrefix(part, "[!"):
			return "[^" + part[2:]
		case len(part) > 1 && part[0] == '[':
			return part
		}
		return regexp.QuoteMeta(part)
	})
}
