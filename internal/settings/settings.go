// Package settings reads configuration of several formats as named values, and compares those by meaning.
package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// Map holds settings by name. One that is absent and one that is empty are the same.
type Map map[string]string

// on is the value of a setting that has only a name.
const on = "(on)"

// FromYAML reads YAML or JSON. Names are dotted paths. What cannot be read has no settings.
func FromYAML(data []byte) Map {
	data, _ = yaml.YAMLToJSON(data) // an error leaves nil, which reads as null
	return From(json.RawMessage(data))
}

// FromTOML reads TOML, as FromYAML does YAML.
func FromTOML(data []byte) Map {
	var tables map[string]any
	_ = toml.Unmarshal(data, &tables) // it has no settings then
	return From(tables)
}

// From reads a value as its JSON form.
func From[T any](value T) Map {
	m := Map{}
	if data, err := json.Marshal(value); err == nil {
		m.add("", data)
	}
	return m
}

func (m Map) add(name string, value json.RawMessage) {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case json.Unmarshal(value, &fields) == nil: // null too
		for key, field := range fields {
			m.add(strings.TrimPrefix(name+"."+key, "."), field)
		}
	case json.Unmarshal(value, &items) == nil:
		m.addList(name, items)
	case text(value) != "":
		m[name] = text(value)
	}
}

// addList joins scalars. It names a record by its name, or else by its content, so that order does not count.
func (m Map) addList(name string, items []json.RawMessage) {
	var scalars []string
	for _, item := range items {
		var record map[string]json.RawMessage
		switch {
		case json.Unmarshal(item, &record) != nil:
			scalars = append(scalars, text(item))
		case len(record) > 1 && record["name"] != nil:
			key := name + "[" + text(record["name"]) + "]"
			delete(record, "name")
			for field, value := range record {
				m.add(key+"."+field, value)
			}
		default:
			m[name+" "+strings.ReplaceAll(string(item), `"`, "")] = on
		}
	}
	if len(scalars) > 0 {
		m[name] = strings.Join(scalars, ",")
	}
}

func text(scalar json.RawMessage) string {
	var s string
	if json.Unmarshal(scalar, &s) != nil {
		return string(bytes.TrimSpace(scalar))
	}
	return s
}

// FromFlags reads a command line. A flag's value follows an equals sign, or is the next word.
func FromFlags(args []string) Map {
	m, open := Map{}, ""
	for _, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		switch isFlag := strings.HasPrefix(arg, "-"); {
		case isFlag && hasValue:
			m[name], open = value, ""
		case isFlag:
			m[name], open = "true", name
		case open != "":
			m[open], open = arg, ""
		}
	}
	return m
}

// FromLines reads lines of the form NAME=VALUE, as in a unit or an environment file.
func FromLines(content []byte) Map {
	m := Map{}
	for line := range strings.Lines(string(content)) {
		name, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if found && !strings.ContainsAny(name, "#; ") {
			m[name] = strings.Trim(value, `"`)
		}
	}
	return m
}

// FromPod reads a pod's spec. Flags go by their names, and mounts by their paths, whatever their volumes are called.
func FromPod(pod corev1.PodSpec) Map {
	m := Map{}
	for i, c := range slices.Concat(pod.Containers, pod.InitContainers) {
		own := FromFlags(slices.Concat(c.Command, c.Args))
		for _, mount := range c.VolumeMounts {
			own["mount "+mount.MountPath] = source(pod.Volumes, mount.Name)
		}
		for _, e := range c.Env {
			own["env "+e.Name] = cmp.Or(e.Value, on)
		}
		for _, p := range c.Ports {
			own["port "+cmp.Or(p.Name, string(p.Protocol))] = on
		}
		prefix := ""
		if i > 0 {
			prefix = c.Name + " "
		}
		c.Name, c.Command, c.Args, c.VolumeMounts, c.Env, c.Ports = "", nil, nil, nil, nil, nil
		own.Add("", From(c))
		m.Add(prefix, own)
	}
	pod.Containers, pod.InitContainers, pod.Volumes, pod.DeprecatedServiceAccount = nil, nil, nil, ""
	m.Add("", From(pod))
	return m
}

// source says what the named volume holds.
func source(volumes []corev1.Volume, name string) string {
	for _, v := range volumes {
		switch {
		case v.Name != name:
		case v.HostPath != nil:
			return strings.TrimSuffix(v.HostPath.Path, "/")
		case v.ConfigMap != nil:
			return "ConfigMap " + v.ConfigMap.Name
		case v.Secret != nil:
			return "Secret " + v.Secret.SecretName
		}
	}
	return on
}

// Set returns settings that have only names.
func Set(prefix string, names ...string) Map {
	m := Map{}
	for _, name := range names {
		m[prefix+name] = on
	}
	return m
}

// Without returns the settings but for those whose names begin with one of the prefixes.
func (m Map) Without(prefixes ...string) Map {
	rest := maps.Clone(m)
	maps.DeleteFunc(rest, func(name, _ string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
	return rest
}

// Ending returns the value of a setting whose name has one of these endings.
func (m Map) Ending(suffixes ...string) string {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			return m[name]
		}
	}
	return ""
}

// Add copies other's settings, with a prefix before each name.
func (m Map) Add(prefix string, other Map) {
	for name, value := range other {
		m[prefix+name] = value
	}
}

// Same reports whether two values mean the same, as True and true do, 60s and 1m, or 1Gi and 1024Mi.
func Same(a, b string) bool {
	if a == b {
		return true
	}
	if _, err := strconv.ParseBool(a); err == nil && strings.EqualFold(a, b) {
		return true
	}
	first, errFirst := time.ParseDuration(a)
	second, errSecond := time.ParseDuration(b)
	if errFirst == nil && errSecond == nil {
		return first == second
	}
	x, errX := resource.ParseQuantity(a)
	y, errY := resource.ParseQuantity(b)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}

// Changes describes each setting of the subject that differs, in the order of their names.
func Changes(subject string, before, after Map) (changes []string) {
	both := Map{}
	maps.Copy(both, before)
	maps.Copy(both, after)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		switch old, now := before[name], after[name]; {
		case Same(old, now):
		case old == "" && now == on:
			changes = append(changes, subject+": gains "+name)
		case old == on && now == "":
			changes = append(changes, subject+": loses "+name)
		default:
			changes = append(changes, subject+": "+name+": "+word(old)+" -> "+word(now))
		}
	}
	return changes
}

func word(value string) string {
	if value == on {
		return "default"
	}
	return cmp.Or(value, "unset")
}
