package settings

import (
	"errors"
	"regexp"
	"strings"
)

// token matches a quoted word, a comment or a bare word, as CoreDNS tells them apart.
var token = regexp.MustCompile(`"(?:\\.|[^"\\])*"|#.*|[^\s#]+`)

// ParseFragment reads directives that are to go inside a block. It refuses a text that would end that block, or swallow what follows.
func ParseFragment(text string) ([]Directive, error) {
	var lines strings.Builder
	depth := 0
	for line := range strings.Lines(text) {
		named := false
		for _, word := range token.FindAllString(line, -1) {
			switch {
			case word[0] == '#':
			case strings.Count(strings.NewReplacer(`\\`, "", `\"`, "").Replace(word), `"`)%2 != 0:
				return nil, errors.New("has a quote that does not end on its line")
			case word == `"{"` || word == `"}"`:
				return nil, errors.New("has a brace in quotes, which CoreDNS still takes for a brace")
			case word == "{" && !named:
				return nil, errors.New("has a { that is not on the line of its plugin")
			case word == "{":
				lines.WriteString("{\n")
				depth, named = depth+1, false
			case word == "}" && depth == 0:
				return nil, errors.New("has a } that closes nothing")
			case word == "}":
				lines.WriteString("\n}\n")
				depth, named = depth-1, false
			default:
				lines.WriteString(word + " ")
				named = true
			}
		}
		lines.WriteString("\n")
	}
	if depth > 0 {
		return nil, errors.New("has a { that is never closed")
	}
	return ParseBlocks(lines.String()), nil
}
