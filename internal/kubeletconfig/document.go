// Package kubeletconfig assembles a KubeletConfiguration and finds what a kubelet would refuse or ignore in it.
// A kubelet has no way to check a file other than to run with it.
package kubeletconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/suggest"
)

// Document holds top-level fields as JSON. Unlike the kubelet's own type it tells a zero from an absent field.
type Document map[string]json.RawMessage

// Problem is one fault in a kubelet's settings.
type Problem struct {
	// Fields are the top-level fields involved, the likeliest culprit first.
	Fields     []string
	Cause, Fix string
}

var configType = reflect.TypeFor[v1beta1.KubeletConfiguration]()

// perNode are the fields whose values belong to the one node that a file was saved from.
var perNode = []string{"address", "providerID", "podCIDR", "resolvConf", "registerWithTaints"}

// Parse reads a whole KubeletConfiguration that is meant for many nodes. It also takes the answer of /configz.
func Parse(file []byte) (Document, error) {
	var d Document
	data, err := yaml.YAMLToJSONStrict(file)
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	if inner, wrapped := d["kubeletconfig"]; wrapped {
		d = nil
		err = json.Unmarshal(inner, &d)
	}
	if err != nil {
		return nil, fmt.Errorf("not a YAML map of kubelet fields: %w", err)
	}
	if kind, stated := d["kind"]; stated && string(kind) != `"KubeletConfiguration"` {
		return nil, fmt.Errorf("its kind is %s, not KubeletConfiguration", kind)
	}
	// A kubelet reports the pair that it signed itself as if it were configured, and would then not make one.
	selfSigned := string(d["tlsCertFile"]) == `"/var/lib/kubelet/pki/kubelet.crt"`
	maps.DeleteFunc(d, func(name string, _ json.RawMessage) bool {
		return name == "kind" || name == "apiVersion" || slices.Contains(perNode, name) || selfSigned && (name == "tlsCertFile" || name == "tlsPrivateKeyFile")
	})
	return d, nil
}

// Merge lays other over d. Nested settings such as authentication are merged, so that
// changing one of them keeps the rest; maps and lists are replaced, and null removes a field.
// Fields that are unknown or of the wrong type are reported and left out.
func (d Document) Merge(other Document) []Problem {
	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(other)) {
		w := walker{top: name}
		w.field(d, configType, "", name, other[name])
		problems = append(problems, w.problems...)
	}
	return problems
}

// YAML returns the file that a kubelet reads.
func (d Document) YAML() ([]byte, error) {
	whole := maps.Clone(d)
	whole["apiVersion"] = encode(v1beta1.SchemeGroupVersion.String())
	whole["kind"] = encode("KubeletConfiguration")
	return yaml.Marshal(whole)
}

// Decode returns the document in the kubelet's own type, without defaults.
func (d Document) Decode() (*v1beta1.KubeletConfiguration, error) {
	data, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	var config v1beta1.KubeletConfiguration
	return &config, json.Unmarshal(data, &config)
}

// walker compares one top-level field with the kubelet's type for it.
type walker struct {
	top      string
	problems []Problem
}

func (w *walker) field(into Document, parent reflect.Type, prefix, name string, value json.RawMessage) {
	known := fieldsOf(parent)
	t, ok := known[name]
	switch {
	case !ok:
		fix := "remove it"
		if near := suggest.Nearest(name, maps.Keys(known)); near != "" {
			fix = "did you mean " + prefix + near + "?"
		}
		w.problems = append(w.problems, Problem{[]string{w.top}, "the kubelet has no field " + prefix + name, fix})
	case string(value) == "null":
		delete(into, name)
	default:
		if merged := w.conform(into[name], value, t, prefix+name); merged != nil {
			into[name] = merged
		}
	}
}

// conform returns value as type t has it, or nil. Templates yield text for numbers, and YAML numbers for text.
func (w *walker) conform(old, value json.RawMessage, t reflect.Type, path string) json.RawMessage {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	opaque := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	var object, merged Document
	var list []json.RawMessage
	switch {
	case !opaque && t.Kind() == reflect.Struct && json.Unmarshal(value, &object) == nil:
		if json.Unmarshal(old, &merged) != nil {
			merged = Document{}
		}
		for _, name := range slices.Sorted(maps.Keys(object)) {
			w.field(merged, t, path+".", name, object[name])
		}
		return encode(merged)
	case !opaque && t.Kind() == reflect.Map && json.Unmarshal(value, &object) == nil:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			object[key] = w.conform(nil, object[key], t.Elem(), path+"."+key)
		}
		maps.DeleteFunc(object, func(_ string, v json.RawMessage) bool { return v == nil })
		return encode(object)
	case !opaque && t.Kind() == reflect.Slice && json.Unmarshal(value, &list) == nil:
		for i := range list {
			list[i] = w.conform(nil, list[i], t.Elem(), fmt.Sprintf("%s[%d]", path, i))
		}
		return encode(slices.DeleteFunc(list, func(v json.RawMessage) bool { return v == nil }))
	}
	for _, candidate := range spellings(value) {
		if json.Unmarshal(candidate, reflect.New(t).Interface()) == nil {
			return candidate
		}
	}
	w.problems = append(w.problems, Problem{[]string{w.top}, fmt.Sprintf("%s cannot be %s", path, value), "give " + describe(t)})
	return nil
}

// spellings returns value, and the same scalar with its quotes added or taken off.
func spellings(value json.RawMessage) []json.RawMessage {
	value = bytes.TrimSpace(value)
	var text string
	if json.Unmarshal(value, &text) == nil {
		text = strings.ToLower(text)
		if _, err := strconv.ParseFloat(text, 64); err == nil || text == "true" || text == "false" {
			return []json.RawMessage{value, json.RawMessage(text)}
		}
	} else if _, err := strconv.ParseFloat(string(value), 64); err == nil {
		return []json.RawMessage{value, encode(string(value))}
	}
	return []json.RawMessage{value}
}

func describe(t reflect.Type) string {
	switch kind := t.Kind(); {
	case strings.Contains(t.Name(), "Duration"):
		return "a duration such as 90s"
	case strings.Contains(t.Name(), "Quantity"):
		return "a quantity such as 512Mi"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.String:
		return "text"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Map || kind == reflect.Struct:
		return "a map"
	case kind == reflect.Float64:
		return "a number"
	}
	return "a whole number"
}

// fieldsOf returns a struct's fields by their names in a file.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := make(map[string]reflect.Type, t.NumField())
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Type
		}
	}
	return fields
}

// encode returns v as JSON. It cannot fail for these types, as long as the raw parts came out of a JSON decoder.
func encode[T string | Document | []json.RawMessage | []string | map[string]string](v T) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}
