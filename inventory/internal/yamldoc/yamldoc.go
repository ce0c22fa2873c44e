// Package yamldoc reads YAML 1.1 and JSON as Ansible does, and keeps lines and source text.
package yamldoc

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/spray/spray/inventory/internal/py"
)

// Vault is an encrypted value.
type Vault struct{ Ciphertext string }

// Unsafe is text that must not be read as a template.
type Unsafe string

// Node is a value with its place.
type Node struct {
	Value   any // a py value, whose leaves may also be *Vault or Unsafe
	Text    string
	Line    int
	Entries []Entry // of a map
	Items   []*Node // of a list

	size, height int
}

// Entry is one key of a map.
type Entry struct {
	Key  string
	Line int
	Node *Node

	key any
}

// IsMap reports whether n is a map, empty or not.
func (n *Node) IsMap() bool {
	_, ok := n.Value.(*py.Dict)
	return ok
}

// Get returns the value under key, or a null node.
func (n *Node) Get(key string) *Node {
	for _, e := range n.Entries {
		if e.Key == key {
			return e.Node
		}
	}
	return &Node{Line: n.Line}
}

// Error is a fault at a line.
type Error struct {
	Line  int
	Cause string
}

// Error returns the line and the cause.
func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// Parse reads one document; an empty one is a null node. It calls duplicate, if that is not nil,
// for a key that replaces an earlier one. Its errors are of type *Error.
func Parse(text string, quota *Quota, duplicate func(key string, line, earlier int)) (*Node, error) {
	root, err := syntaxTree(text, quota)
	if err != nil {
		return nil, err
	}
	b := builder{anchors: map[*yaml.Node]*Node{}, quota: quota, duplicate: duplicate}
	return b.node(root, 0, false)
}

func syntaxTree(text string, quota *Quota) (*yaml.Node, error) {
	// JSON comes first because YAML 1.1 reads some of it differently, such as 1e3.
	if json.Valid([]byte(text)) {
		return jsonTree(text, quota)
	}
	if err := quota.checkMarks(text); err != nil {
		return nil, err
	}
	root, err := decode(text)
	if err != nil && !strings.Contains(text, questionMark) {
		text = mask(text)
		if root, err = decode(text); err == nil {
			unmask(root)
		}
	}
	if _, placed := errors.AsType[*Error](err); err != nil && !placed {
		return nil, explain(text, err)
	}
	return root, err
}

func decode(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	root := &yaml.Node{Kind: yaml.ScalarNode, Line: 1}
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case len(doc.Content) == 0 || isEmpty(doc.Content[0]):
		case !isEmpty(root):
			return nil, &Error{doc.Line, "a second YAML document starts here; remove the --- line"}
		default:
			root = doc.Content[0]
		}
	}
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 }

type builder struct {
	anchors   map[*yaml.Node]*Node
	quota     *Quota
	duplicate func(key string, line, earlier int)
}

func (b *builder) node(y *yaml.Node, depth int, unsafe bool) (n *Node, err error) {
	if y.Kind == yaml.AliasNode {
		return b.alias(y, depth)
	}
	if depth > py.MaxDepth {
		return nil, tooDeep(y.Line)
	}
	if err := b.quota.Spend(1, y.Line); err != nil {
		return nil, err
	}
	n = &Node{Line: y.Line, size: 1 + len(y.Value)/64} // where an alias repeats text, 64 bytes count as a value
	unsafe = unsafe || y.Tag == "!unsafe"
	switch {
	case y.Kind == yaml.ScalarNode:
		n.Text = y.Value
		n.Value, err = scalar(y)
		if s, ok := n.Value.(string); ok && unsafe {
			n.Value = Unsafe(s)
		}
	case y.Style&yaml.TaggedStyle != 0 && y.Tag != "!unsafe" && y.Tag != "!!map" && y.Tag != "!!seq":
		err = unknownTag(y)
	case y.Kind == yaml.SequenceNode:
		err = b.list(n, y, depth, unsafe)
	default:
		err = b.dict(n, y, depth, unsafe)
	}
	if y.Anchor != "" {
		b.anchors[y] = n
	}
	return n, err
}

func tooDeep(line int) error {
	return &Error{line, fmt.Sprintf("values are nested more than %d deep", py.MaxDepth)}
}

func unknownTag(y *yaml.Node) error {
	return &Error{y.Line, "the value starts with !, which YAML reads as a tag, and only !vault and !unsafe are known; put the value in quotes"}
}

func (b *builder) alias(y *yaml.Node, depth int) (*Node, error) {
	n := b.anchors[y.Alias]
	if n == nil {
		return nil, &Error{y.Line, "an alias is used inside its own anchor"}
	}
	if err := b.quota.Spend(n.size, y.Line); err != nil {
		return nil, &Error{y.Line, fmt.Sprintf("aliases expand %s to more than %d values", b.quota.Owner, b.quota.Limit)}
	}
	if depth+n.height > py.MaxDepth {
		return nil, tooDeep(y.Line)
	}
	return n, nil
}

func (n *Node) contain(child *Node) {
	n.size += child.size
	n.height = max(n.height, child.height+1)
}

func (b *builder) list(n *Node, y *yaml.Node, depth int, unsafe bool) error {
	list := py.NewList(make([]any, len(y.Content))...)
	n.Items = make([]*Node, len(y.Content))
	for i, item := range y.Content {
		child, err := b.node(item, depth+1, unsafe)
		if err != nil {
			return err
		}
		n.contain(child)
		// The library's tree is let go as this one grows, which halves the memory.
		n.Items[i], list.Items[i], y.Content[i] = child, child.Value, nil
	}
	n.Value = list
	return nil
}

func (b *builder) dict(n *Node, y *yaml.Node, depth int, unsafe bool) error {
	var merged []Entry
	own := make([]Entry, 0, len(y.Content)/2)
	for i := 0; i+1 < len(y.Content); i += 2 {
		k, err := b.node(y.Content[i], depth+1, false)
		if err != nil {
			return err
		}
		if !py.IsScalar(k.Value) {
			return &Error{k.Line, `a key must be a plain value; if this is a template, put it in quotes: "{{ name }}"`}
		}
		v, err := b.node(y.Content[i+1], depth+1, unsafe)
		if err != nil {
			return err
		}
		n.contain(k)
		n.contain(v)
		written := y.Content[i]
		if y.Content[i], y.Content[i+1] = nil, nil; written.Tag != "!!merge" {
			own = append(own, Entry{Key: k.Text, Line: written.Line, Node: v, key: k.Value})
			continue
		}
		sources := []*Node{v}
		if _, ok := v.Value.(*py.List); ok {
			sources = v.Items
		}
		for _, source := range slices.Backward(sources) {
			if !source.IsMap() {
				return &Error{k.Line, "<< takes a map or a list of maps"}
			}
			merged = append(merged, source.Entries...)
		}
	}
	b.fill(n, merged, own)
	// This is how ansible-inventory writes such values, so its output can be read back.
	if len(n.Entries) == 1 {
		switch e := n.Entries[0]; e.Key {
		case "__ansible_vault":
			n.Value, n.Entries = &Vault{e.Node.Text}, nil
		case "__ansible_unsafe":
			n.Value, n.Entries = Unsafe(e.Node.Text), nil
		}
	}
	return nil
}

// fill sets the entries and value of the map n. The last of two equal keys wins, in the place of the first.
func (b *builder) fill(n *Node, merged, own []Entry) {
	dict := py.NewDict()
	type seen struct {
		index int
		own   bool
	}
	index := map[any]seen{}
	all := own
	if merged != nil {
		all = append(merged, own...)
	}
	n.Entries = all[:0] // it never grows past the entry that is being read
	for i, e := range all {
		dict.Set(e.key, e.Node.Value)
		at, ok := index[e.key]
		if !ok {
			at.index = len(n.Entries)
			n.Entries = append(n.Entries, e)
		} else if at.own && b.duplicate != nil {
			b.duplicate(e.Key, e.Line, n.Entries[at.index].Line)
		}
		n.Entries[at.index] = e
		index[e.key] = seen{at.index, i >= len(merged)}
	}
	n.Value = dict
}

func scalar(y *yaml.Node) (any, error) {
	if y.Style == 0 {
		return py.YAMLScalar(y.Value), nil
	}
	if y.Style&yaml.TaggedStyle == 0 {
		return y.Value, nil
	}
	switch y.Tag {
	case "!vault", "!vault-encrypted":
		return &Vault{y.Value}, nil
	case "!unsafe", "!!str", "!!timestamp", "!!python/unicode":
		return y.Value, nil
	case "!!null":
		return nil, nil
	case "!!int", "!!bool":
		if v := py.YAMLScalar(y.Value); "!!"+py.TypeName(v) == y.Tag {
			return v, nil
		}
	case "!!float":
		if f, err := strconv.ParseFloat(y.Value, 64); err == nil {
			return f, nil
		}
	case "!!binary":
		if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(y.Value), "")); err == nil {
			return string(data), nil
		}
	default:
		return nil, unknownTag(y)
	}
	return nil, &Error{y.Line, "the value is not a valid " + y.Tag}
}
