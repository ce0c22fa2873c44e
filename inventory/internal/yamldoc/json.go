package yamldoc

import (
	"encoding/json"
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/inventory/internal/py"
)

// jsonTree gives valid JSON the shape of parsed YAML, with lines.
func jsonTree(text string) (*yaml.Node, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	stack := []*yaml.Node{{}}
	line, counted := 1, 0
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
