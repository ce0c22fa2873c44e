package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/inventory/internal/py"
)

// jsonTree gives valid JSON the shape of parsed YAML, with lines.
func jsonTree(text string, quota *Quota) (*yaml.Node, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	stack := []*yaml.Node{{}}
	line, counted, values := 1, 0, 0
	for len(stack) > 1 || len(stack[0].Content) == 0 {
		token, err := decoder.Token()
		if err != nil {
			return nil, &Error{line, err.Error()}
		}
		offset := int(decoder.InputOffset())
		line += strings.Count(text[counted:offset], "\n")
		counted = offset
		n := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token := token.(type) {
		case json.Delim:
			switch token {
			case '{':
				n.Kind = yaml.MappingNode
			case '[':
				n.Kind = yaml.SequenceNode
			default:
				stack = stack[:len(stack)-1]
				continue
			}
		case string:
			n.Value, n.Style = token, yaml.DoubleQuotedStyle
		case json.Number:
			if n.Value = token.String(); strings.ContainsAny(n.Value, "eE") {
				n.Tag, n.Style = "!!float", yaml.TaggedStyle
			}
		case bool:
			n.Value = fmt.Sprint(token)
		}
		values++
		if err := quota.fits(values, line); err != nil {
			return nil, err
		}
		parent := stack[len(stack)-1]
		parent.Content = append(parent.Content, n)
		if n.Kind != yaml.ScalarNode {
			if stack = append(stack, n); len(stack) > py.MaxDepth+2 {
				return nil, tooDeep(line)
			}
		}
	}
	return stack[0].Content[0], nil
}

// The library refuses two things that Ansible's parser takes: the escape \/, and a question
// mark inside an unquoted value between brackets, as in a URL. Both are masked before it parses.
const (
	longSlash    = `\U0000002f`
	questionMark = "\ue03f" // for private use
)

var (
	escapedSlashes     = strings.NewReplacer(`\\`, `\\`, `\/`, longSlash)
	innerQuestionMarks = regexp.MustCompile(`([^\s\[{,])\?`)
)

func mask(text string) string {
	return innerQuestionMarks.ReplaceAllString(escapedSlashes.Replace(text), "${1}"+questionMark)
}

func unmask(n *yaml.Node) {
	n.Value = strings.ReplaceAll(n.Value, questionMark, "?")
	if n.Style&yaml.DoubleQuotedStyle == 0 {
		n.Value = strings.ReplaceAll(n.Value, longSlash, `\/`)
	}
	for _, child := range n.Content {
		unmask(child)
	}
}

var libraryError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

// explain gives a syntax error its real line and, where it can, the likely cause.
// It never quotes the line, which may hold a secret.
func explain(text string, err error) *Error {
	if jsonStart.MatchString(text) {
		if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(any))); ok {
			return &Error{1 + strings.Count(text[:max(0, e.Offset-1)], "\n"), "invalid JSON: " + quotedCharacter.ReplaceAllString(e.Error(), "invalid character")}
		}
	}
	line, cause := 1, err.Error()
	if m := libraryError.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(m[1])
		cause = m[2]
	}
	if strings.HasPrefix(cause, "unknown anchor") { // the library quotes it
		cause = "the value starts with *, which YAML reads as an alias, and no anchor has that name; put the value in quotes"
	}
	if len(text) > 1<<20 { // what follows parses the text many times
		return &Error{max(line, 1), "invalid YAML, here or further down: " + cause}
	}
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	line = min(max(line, 1), len(lines))
	// The library names the start of the enclosing block, or no line at all. The fault is
	// on the first line at which the text so far fails in the same way.
	line += sort.Search(len(lines)-line, func(i int) bool {
		_, e := decode(strings.Join(lines[:line+i], ""))
		return e != nil && e.Error() == err.Error()
	})
	if strings.Contains(cause, "tab character") && line < len(lines) && !tabIndented(lines[line-1]) {
		line++
	}
	// A key without its space runs on into the next line, where the library then stumbles.
	for _, suspect := range []int{line, line - 1} {
		if suspect > 0 && strings.Contains(lines[suspect-1], "\u00a0") {
			return &Error{suspect, "invalid YAML: the line has a no-break space (U+00A0); replace it with a plain one"}
		}
	}
	return &Error{line, "invalid YAML: " + cause + hint(lines[line-1], cause)}
}

func tabIndented(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") }

var (
	quotedCharacter = regexp.MustCompile(`^invalid character '.+?'`)
	jsonStart       = regexp.MustCompile(`^\s*\{\s*"`)
	bareTemplate    = regexp.MustCompile(`(?:: |- )\s*\{[{%]`)
	iniAssignment   = regexp.MustCompile(`^\s*\w+\s*=`)
	conflictMarker  = regexp.MustCompile(`^(?:<{7}|={7}|>{7})`)
)

func hint(line, cause string) string {
	switch {
	case tabIndented(line):
		return "; the line is indented with a tab, and YAML allows only spaces"
	case conflictMarker.MatchString(line):
		return "; the file has an unresolved merge conflict"
	case bareTemplate.MatchString(line):
		return `; a value that starts with a template needs quotes: "{{ name }}"`
	case iniAssignment.MatchString(line):
		return "; write name: value, not name=value"
	case strings.Contains(cause, "end of stream"):
		return "; a quote is not closed"
	case strings.Contains(cause, "mapping values"):
		return `; check the indentation and the colon of the line above, and quote a value that contains ": "`
	case strings.Contains(cause, "expected key"), strings.Contains(cause, "'-' indicator"):
		return "; check the indentation and the quotes"
	}
	return ""
}
