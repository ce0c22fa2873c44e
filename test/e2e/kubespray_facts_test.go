//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/yaml.v3"
)

// facts are what a file, a listing or an object says, whatever its order, quoting and comments.
type facts map[string]bool

func (f facts) add(words ...string) { f[strings.Join(words, " ")] = true }

// missingFrom returns the facts that the others lack, sorted.
func (f facts) missingFrom(others facts) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(fact string) bool { return others[fact] })
}

// addFile reads a text in the format that its name implies.
func (f facts) addFile(t *testing.T, at, name, text string) {
	t.Helper()
	switch base, extension := path.Base(name), path.Ext(name); {
	case base == "nginx.conf" || base == "Corefile":
		f.addDirectives(at, text)
	case base == "resolv.conf":
		// Here the order counts, and so do the comments, which say who wrote the lines.
		for i, line := range strings.Split(strings.TrimSpace(text), "\n") {
			f.add(at, fmt.Sprint("line ", i+1, ":"), line)
		}
	case extension == ".toml":
		var table map[string]any
		must(t, toml.Unmarshal([]byte(text), &table))
		var node yaml.Node
		must(t, node.Encode(table))
		f.addNode(at, &node)
	case slices.Contains([]string{".yaml", ".yml", ".json", ".conflist"}, extension) || strings.Contains(text, "apiVersion:"):
		f.addDocuments(t, at, text)
	default:
		f.addSettings(at, text)
	}
}

// addDocuments reads YAML or JSON. Documents are told apart by their kinds.
func (f facts) addDocuments(t *testing.T, at, text string) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatalf("%s: %v", at, err)
		}
		root := document.Content[0]
		f.addNode(strings.TrimSpace(at+" "+field(root, "kind")), root)
	}
}

// field returns the text under a key of a mapping, if it has one.
func field(mapping *yaml.Node, key string) string {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1].Value
		}
	}
	return ""
}

// addNode adds one fact for each value that is not empty. Items with a name, and options, count in any order.
func (f facts) addNode(at string, node *yaml.Node) {
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			f.addNode(at+"."+node.Content[i].Value, node.Content[i+1])
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			key := field(item, "name")
			if key == "" && !strings.HasPrefix(item.Value, "--") {
				key = fmt.Sprint(i)
			}
			f.addNode(at+"["+key+"]", item)
		}
	default:
		if node.Tag == "!!bool" {
			f.add(at, "=", strings.ToLower(node.Value))
		} else if node.Tag != "!!null" && node.Value != "" {
			f.add(at, "=", node.Value)
		}
	}
}

var (
	continuation = regexp.MustCompile(`\\\n`)
	directive    = regexp.MustCompile(`[^;{}\n]*[;{}\n]`)
	truth        = regexp.MustCompile(`=(True|False)$`)
)

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// addSettings reads a unit, an environment file or any other list of lines.
func (f facts) addSettings(at, text string) {
	section := at
	for line := range strings.Lines(continuation.ReplaceAllString(text, " ")) {
		switch line = squeeze(line); {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			section = at + " " + line
		default:
			f.add(section, truth.ReplaceAllStringFunc(line, strings.ToLower))
		}
	}
}

// addDirectives reads the nested blocks of nginx and CoreDNS.
func (f facts) addDirectives(at, text string) {
	blocks := []string{at}
	for _, match := range directive.FindAllString(text+"\n", -1) {
		words, end := squeeze(match[:len(match)-1]), match[len(match)-1]
		if words != "" {
			f.add(strings.Join(blocks, " > "), ">", words)
		}
		switch end {
		case '{':
			blocks = append(blocks, words)
		case '}':
			blocks = blocks[:len(blocks)-1]
		}
	}
}
