package jinja

import (
	"encoding/json"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

func init() {
	register(map[string]filter{
		"to_json":      toJSON(nil, false),
		"to_nice_json": toJSON(4, true),
		"tojson":       toJSON(nil, true),
		"to_yaml":      toYAML(2, nil),
		"to_nice_yaml": toYAML(4, false),
		"from_yaml":    fromYAML,
		"from_json": func(r *run, v any, a arguments) any {
			if !json.Valid([]byte(r.str(v))) {
				fail("from_json: the text is not JSON")
			}
			return fromYAML(r, r.str(v), a)
		},
	})
}

func fromYAML(r *run, v any, _ arguments) any {
	if !isString(v) {
		return v
	}
	r.spend(len(r.str(v)))
	return must(py.Map(must(yamldoc.Parse(r.str(v), nil)).Value, func(leaf any) (any, error) {
		if r.spend(1); !py.IsScalar(leaf) {
			fail("!vault and !unsafe cannot be read from text")
		}
		return leaf, nil
	}))
}

func toJSON(indent any, sorted bool) filter {
	return func(r *run, v any, a arguments) any {
		style := py.JSON{SortKeys: truth(a.get(byName, "sort_keys", sorted)), ASCII: truth(a.get(byName, "ensure_ascii", true))}
		if width := a.get(0, "indent", indent); width != nil {
			style.Indent = strings.Repeat(" ", max(0, min(integer(width), 16)))
		}
		if separators := a.get(byName, "separators", nil); separators != nil {
			style.Comma, style.Colon = r.str(r.item(separators, 0)), r.str(r.item(separators, 1))
			if len(style.Comma)+len(style.Colon) > 16 {
				fail("to_json: the separators are too long")
			}
		}
		return string(style.Append(nil, r.plain(v), 0))
	}
}

// toYAML gives the data that PyYAML would; its line breaks and indentation may differ.
func toYAML(indent int, flow any) filter {
	return func(r *run, v any, a arguments) any {
		var out strings.Builder
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(max(2, min(integer(a.get(0, "indent", indent)), 9)))
		node := yamlNode(r.plain(v), truth(a.get(byName, "sort_keys", true)), key(a.get(byName, "default_flow_style", flow)))
		must(0, encoder.Encode(node))
		must(0, encoder.Close())
		return out.String()
	}
}

var yamlDate = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?`)

// yamlNode takes flow as PyYAML does: nil puts only collections of scalars on one line.
func yamlNode(v any, sorted bool, flow any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	var children []any
	switch v := v.(type) {
	case *py.List:
		n.Kind, children = yaml.SequenceNode, v.Items
	case *py.Dict:
		keys := v.Keys()
		if n.Kind = yaml.MappingNode; sorted {
			keys = py.SortedKeys(v)
		}
		for _, k := range keys {
			children = append(children, k, v.At(k))
		}
	case string:
		if n.Value = strings.ToValidUTF8(v, "\ufffd"); !isString(py.YAMLScalar(v)) || yamlDate.MatchString(v) {
			n.Style = yaml.SingleQuotedStyle
		}
		return n
	default:
		n.Value = py.KeyText(v)
		return n
	}
	for _, child := range children {
		n.Content = append(n.Content, yamlNode(child, sorted, flow))
	}
	if flow == true || flow == nil && len(keep(children, py.IsScalar)) == len(children) {
		n.Style = yaml.FlowStyle
	}
	return n
}
