package release

import (
	"fmt"
	"strings"
)

// Problem is a setting that does not suit a version.
type Problem struct {
	// Setting is the flag (with its dashes), field, gate or plugin at fault.
	Setting string `json:"setting"`
	// Message says what is wrong and what to do. It names the setting and the version.
	Message string `json:"message"`
	// Fatal says that the component is known not to start, or to ignore the setting.
	// Anything else deserves only a warning.
	Fatal bool `json:"fatal"`
}

// Span is the minors of Kubernetes 1 that have a setting: from Added up to, but not
// including, Removed. A bound of 0 lies outside the table.
type Span struct {
	Added, Removed int
	// An unconfirmed bound may be off, so crossing it is not a fatal Problem.
	AddedUnconfirmed, RemovedUnconfirmed bool
}

// Has reports whether v has the setting.
func (s Span) Has(v Version) bool {
	return v.Minor >= s.Added && (s.Removed == 0 || v.Minor < s.Removed)
}

// check returns the problem, if any, of giving the setting to v. What is the setting
// in words, such as "the kubelet flag --v", and advice is what to do once it is removed.
func (s Span) check(v Version, setting, what, advice string) []Problem {
	hedge := map[bool]string{true: "probably "}
	switch {
	case s.Has(v):
		return nil
	case v.Minor < s.Added:
		return []Problem{{setting, fmt.Sprintf("Kubernetes %s %slacks %s, which came with 1.%d: remove it until then",
			v.Line(), hedge[s.AddedUnconfirmed], what, s.Added), !s.AddedUnconfirmed}}
	}
	return []Problem{{setting, fmt.Sprintf("Kubernetes %s %slacks %s, which was removed in 1.%d: %s",
		v.Line(), hedge[s.RemovedUnconfirmed], what, s.Removed, advice), !s.RemovedUnconfirmed}}
}

// minorsByName turns lists of names by minor inside out.
func minorsByName(lists map[int]string) map[string]int {
	minors := map[string]int{}
	for minor, names := range lists {
		for name := range strings.FieldsSeq(names) {
			minors[name] = minor
		}
	}
	return minors
}

// flagName reduces "--a_b=c" to "a-b"; Kubernetes' programs read underscores as dashes.
func flagName(arg string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

func commaList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`, "'`, r) })
}
