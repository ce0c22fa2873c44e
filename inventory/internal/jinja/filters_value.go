package jinja

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

func init() {
	register(map[string]filter{
		"default": withDefault,
		"d":       withDefault,
		"mandatory": func(r *run, v any, a arguments) any {
			if u, ok := v.(*Undefined); ok {
				fail("%s", r.str(a.get(0, "msg", "a mandatory variable is missing: "+u.Err.Error())))
			}
			return v
		},
		"ternary": func(_ *run, v any, a arguments) any {
			if other := a.get(2, "none_val", nil); v == nil && other != nil {
				return other
			} else if truth(v) {
				return a.need(0, "true_val")
			}
			return a.need(1, "false_val")
		},
		"type_debug": func(_ *run, v any, _ arguments) any { return py.TypeName(v) },
		"string":     func(r *run, v any, _ arguments) any { return r.str(v) },
		"bool": func(r *run, v any, _ arguments) any {
			if s, ok := v.(string); ok {
				return slices.Contains([]string{"yes", "on", "1", "true"}, strings.ToLower(s))
			} else if v == nil {
				return nil
			}
			return r.equal(v, 1)
		},
		"int": toInt,
		"float": func(_ *run, v any, a arguments) any {
			if f, ok := parseFloat(v); ok {
				return f
			}
			return a.get(0, "default", 0.0)
		},
		"abs": func(r *run, v any, _ arguments) any {
			if number(v) < 0 {
				return r.arithmetic("-", 0, v)
			}
			return v
		},
		"round": round,
		"pow":   func(_ *run, v any, a arguments) any { return math.Pow(number(v), number(a.need(0, "y"))) },
		"root":  func(_ *run, v any, a arguments) any { return math.Pow(number(v), 1/number(a.get(0, "base", 2))) },
		"log": func(_ *run, v any, a arguments) any {
			base := number(a.get(0, "base", math.E))
			if base == 10 {
				return math.Log10(number(v))
			}
			return math.Log(number(v)) / math.Log(base)
		},

		"items": func(r *run, v any, _ arguments) any { return r.pairs(v) },
		"dictsort": func(r *run, v any, a arguments) any {
			position := slices.Index([]any{"key", "value"}, key(a.get(1, "by", "key")))
			return py.NewList(r.sorted(r.pairs(v).Items, r.getter(position, a.flag(0, "case_sensitive")), a.flag(2, "reverse"))...)
		},
		"dict2items": func(r *run, v any, a arguments) any {
			d := r.dict(v)
			return each(d.Keys(), func(k any) any {
				return py.NewDict(key(a.get(0, "key_name", "key")), k, key(a.get(1, "value_name", "value")), d.At(k))
			})
		},
		"items2dict": func(r *run, v any, a arguments) any {
			d := py.NewDict()
			for _, item := range r.items(v) {
				d.Set(key(r.item(item, a.get(0, "key_name", "key"))), defined(r.item(item, a.get(1, "value_name", "value"))))
			}
			return d
		},
		"dict":    func(r *run, v any, _ arguments) any { return newDict(r, arguments{list: []any{v}}) },
		"dict_kv": func(_ *run, v any, a arguments) any { return py.NewDict(key(a.need(0, "key")), v) },
		"extract": func(r *run, v any, a arguments) any {
			v = r.item(a.need(0, "container"), v)
			if more := a.get(1, "morekeys", nil); more != nil {
				for _, k := range r.oneOrMany(more) {
					v = r.item(v, k)
				}
			}
			return v
		},
		"combine": func(r *run, v any, a arguments) any {
			merged := py.NewDict()
			for _, d := range flatten(nil, r.items(r.plain(py.NewList(append([]any{v}, a.list...)...))), 1, true) {
				r.merge(merged, r.dict(d), a.flag(byName, "recursive"), r.str(a.get(byName, "list_merge", "replace")))
			}
			return merged
		},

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

func withDefault(_ *run, v any, a arguments) any {
	if is[*Undefined](v) || a.flag(1, "boolean") && !truth(v) {
		return a.get(0, "default_value", "")
	}
	return v
}

func parseFloat(v any) (float64, bool) {
	s, ok := v.(string)
	if !ok {
		return asFloat(v)
	}
	f, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(s), "_", ""), 64)
	return f, err == nil
}

func toInt(_ *run, v any, a arguments) any {
	if n, ok := asInt(v); ok {
		return n
	}
	if s, ok := v.(string); ok {
		base := integer(a.get(1, "base", 10))
		s = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), map[int]string{2: "0b", 8: "0o", 16: "0x"}[base])
		if n, err := strconv.ParseInt(s, base, 64); err == nil {
			return int(n)
		}
	}
	f, ok := parseFloat(v)
	if !ok || math.IsNaN(f) {
		return a.get(0, "default", 0)
	}
	if math.Abs(f) >= 1<<63 {
		fail("int: the number does not fit in 64 bits")
	}
	return int(f)
}

func round(r *run, v any, a arguments) any {
	digits := max(-300, min(integer(a.get(0, "precision", 0)), 300))
	f, scale := number(v), math.Pow10(digits)
	switch method := r.str(a.get(1, "method", "common")); {
	case method == "ceil":
		return math.Ceil(f*scale) / scale
	case method == "floor":
		return math.Floor(f*scale) / scale
	case method != "common":
		fail("round's method is common, ceil or floor")
	case digits < 0:
		f = math.RoundToEven(f*scale) * math.Pow10(-digits)
	default:
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'f', digits, 64), 64)
	}
	if is[int](v) {
		return int(f)
	}
	return f
}

// merge adds the entries of from to into. It may change into, which holds only values that combine has copied.
func (r *run) merge(into, from *py.Dict, recursive bool, lists string) {
	for _, k := range from.Keys() {
		old, v := into.At(k), from.At(k)
		switch {
		case recursive && isDict(old) && isDict(v):
			r.merge(r.dict(old), r.dict(v), true, lists)
			continue
		case is[*py.List](old) && is[*py.List](v):
			v = r.mergeLists(r.items(old), r.items(v), lists)
		}
		into.Set(k, v)
	}
}

func (r *run) mergeLists(old, added []any, how string) *py.List {
	how, removePresent := strings.CutSuffix(how, "_rp")
	if removePresent {
		old = keep(old, func(item any) bool { return r.indexOf(added, item) < 0 })
	}
	switch how {
	case "replace":
		return py.NewList(added...)
	case "keep":
		return py.NewList(old...)
	case "append":
		return py.NewList(slices.Concat(old, added)...)
	case "prepend":
		return py.NewList(slices.Concat(added, old)...)
	}
	fail("list_merge is replace, keep, append, prepend, append_rp or prepend_rp")
	return nil
}

func fromYAML(r *run, v any, _ arguments) any {
	if !isString(v) {
		return v
	}
	r.spend(len(r.str(v)))
	root := must(yamldoc.Parse(r.str(v), &yamldoc.Quota{Owner: "the text", Limit: maxItems}, nil))
	r.hold(py.SizeOf(root.Value).Memory())
	return must(py.Map(root.Value, func(leaf any) (any, error) {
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
		v = r.plain(v)
		checkText(indentation(v, 0) * len(style.Indent))
		return string(style.Append(nil, v, 0))
	}
}

// indentation returns the levels by which the lines of v are indented, added up.
func indentation(v any, depth int) int {
	levels := depth
	switch v := v.(type) {
	case *py.List:
		for _, item := range v.Items {
			levels += indentation(item, depth+1)
		}
	case *py.Dict:
		for _, k := range v.Keys() {
			levels += indentation(v.At(k), depth+1)
		}
	}
	return levels
}

// toYAML makes a filter that writes the same data as PyYAML; line breaks and indentation may differ.
func toYAML(indent int, flow any) filter {
	return func(r *run, v any, a arguments) any {
		var out strings.Builder
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(max(2, min(integer(a.get(0, "indent", indent)), 9)))
		v = r.plain(v)
		checkText(indentation(v, 0))
		node := yamlNode(v, truth(a.get(byName, "sort_keys", true)), key(a.get(byName, "default_flow_style", flow)))
		must(0, encoder.Encode(node))
		must(0, encoder.Close())
		return out.String()
	}
}

var yamlDate = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?`)

// yamlNode converts v for the encoder. As in PyYAML, a nil flow puts only collections of scalars on one line.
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
