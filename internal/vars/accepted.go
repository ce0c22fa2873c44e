package vars

import (
	"regexp"
	"slices"
	"strings"
)

// AcceptedName is the variable that lists the warnings which the operator has accepted.
const AcceptedName = "accepted_warnings"

// acceptedWarnings has the entries of that variable, by their kind.
type acceptedWarnings struct {
	names   string // as for MatchesAny
	phrases []string
}

var namePattern = regexp.MustCompile(`^\w*\*?\w*$`)

// Accept records the accepted warnings. An entry is the name of a warning's variable, in which a * matches any text, or else a phrase of the warning.
func (s *Index) Accept(entries []string) {
	var names, phrases []string
	for _, entry := range entries {
		if namePattern.MatchString(entry) {
			names = append(names, entry)
		} else {
			phrases = append(phrases, entry)
		}
	}
	s.accepted = acceptedWarnings{strings.Join(names, " "), phrases}
}

// Accepts reports whether the operator has accepted the warning.
func (s *Index) Accepts(warning Problem) bool {
	return warning.Variable != "" && MatchesAny(warning.Variable, s.accepted.names) || s.accepted.phrases != nil && s.AcceptsText(warning.String())
}

// AcceptsText is Accepts for a warning that is about no variable.
func (s *Index) AcceptsText(warning string) bool {
	return slices.ContainsFunc(s.accepted.phrases, func(phrase string) bool { return strings.Contains(warning, phrase) })
}

// Unaccepted returns as text the warnings that the operator has not accepted.
func (s *Index) Unaccepted(warnings Problems) (lines []string) {
	for _, warning := range warnings.List() {
		if !s.Accepts(warning) {
			lines = append(lines, warning.String())
		}
	}
	return lines
}
