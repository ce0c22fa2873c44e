package vars

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"
)

//go:embed kubespray.txt
var kubesprayTable string

var (
	reference       = regexp.MustCompile(`\$\{(\w+)\}`)
	taggedReference = regexp.MustCompile(`\bv\$\{(\w+)\}`)
	identifier      = regexp.MustCompile(`\w+`)
)

// kubesprayLines has each default of the table as text, with its references turned into templates.
var kubesprayLines = sync.OnceValue(func() map[string]string {
	lines := map[string]string{}
	for line := range strings.Lines(kubesprayTable) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.Contains(text, "${") {
			text = taggedReference.ReplaceAllString(text, "v{{ $1 | string | regex_replace('^v', '') }}")
			text = reference.ReplaceAllString(text, "{{ $1 }}")
		}
		if name != "#" {
			lines[name] = text
		}
	}
	return lines
})

// KubesprayDefaults returns what Kubespray takes for each variable that is unset. The values may hold templates, and must not be changed.
var KubesprayDefaults = sync.OnceValue(func() map[string]any {
	defaults := make(map[string]any, len(kubesprayLines()))
	for name, text := range kubesprayLines() {
		var value any = text
		switch {
		case text == "true" || text == "false":
			value = text == "true"
		case json.Valid([]byte(text)):
			// Unlike the JSON decoder, this one keeps whole numbers whole.
			if err := yaml.Unmarshal([]byte(text), &value); err != nil {
				panic(fmt.Sprintf("Kubespray's default of %s: %v", name, err))
			}
		}
		defaults[name] = value
	}
	return defaults
})

// namesInDefault returns the words of a default's templates, which include the variables that they name.
func namesInDefault(name string) []string {
	if text := kubesprayLines()[name]; strings.Contains(text, "{{") {
		return identifier.FindAllString(text, -1)
	}
	return nil
}

// defaultOf returns the name under which a variable's default can be evaluated although the inventory sets the variable.
func defaultOf(name string) string { return "the default of " + name }

// TemplateDefaults returns Kubespray's defaults, with the given ones above them, as an Environment of this inventory needs them.
func (s *Index) TemplateDefaults(above map[string]any) map[string]any {
	defaults := maps.Clone(KubesprayDefaults())
	for name, value := range KubesprayDefaults() {
		if s.Origins[name] != nil {
			defaults[defaultOf(name)] = value
		}
	}
	maps.Copy(defaults, above)
	return defaults
}

// hasDefault reports whether a setting is what Kubespray would have taken without it.
func (s *Scope) hasDefault(found Setting) bool {
	standard, known, err := s.Vars.Lookup(defaultOf(found.Name))
	if !known || err != nil {
		return false
	}
	data, err := json.Marshal(standard.Data)
	return err == nil && reflect.DeepEqual(meaning(found.Value), meaning(Value{JSON: data}))
}

// meaning returns a value without what only its spelling decides: 1 is "1", yes is true, and v1.2 is 1.2.
func meaning(v Value) any {
	var data any
	if json.Unmarshal(v.Unfolded().JSON, &data) != nil {
		return nil
	}
	var plain func(any) any
	plain = func(data any) any {
		switch data := data.(type) {
		case nil:
			return ""
		case []any:
			for i, item := range data {
				data[i] = plain(item)
			}
			return data
		case map[string]any:
			for key, field := range data {
				data[key] = plain(field)
			}
			return data
		}
		text, _ := ValueOf(data).Scalar()
		if on, isBool := ParseBool(text); isBool {
			return on
		}
		return strings.TrimPrefix(strings.TrimSpace(text), "v")
	}
	return plain(data)
}
