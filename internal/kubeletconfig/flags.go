package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/shellwords"
)

// ReadCommandLine is a script that prints the running kubelet's command line, or nothing. ProcessFlags reads its output.
const ReadCommandLine = `pid=$(systemctl show --property=MainPID kubelet.service); pid=${pid#*=}; [ "$pid" = 0 ] || cat "/proc/$pid/cmdline"`

// ProcessFlags returns the flags in a /proc/PID/cmdline, each as "--name=value" or "--name".
func ProcessFlags(cmdline string) []string {
	return joinValues(strings.Split(strings.TrimSuffix(cmdline, "\x00"), "\x00")[1:])
}

// EnvFlags returns the flags in a kubelet.env, however it was edited. systemd unquotes each value, and then splits it.
func EnvFlags(env string) ([]string, error) {
	var kept []string
	for line := range strings.Lines(env) {
		if trimmed := strings.TrimSpace(line); !strings.HasPrefix(trimmed, "#") && !strings.HasPrefix(trimmed, ";") {
			kept = append(kept, line)
		}
	}
	assignments, err := shellwords.Assignments(strings.ReplaceAll(strings.Join(kept, ""), "\\\n", " "))
	if err != nil {
		return nil, err
	}
	var args []string
	for _, word := range assignments {
		// A word with no name before it is the rest of a value that has no quotes.
		if value := assignment.ReplaceAllString(word, ""); value == word || strings.Contains(value, "--") {
			words, err := shellwords.UnitWords(value)
			if err != nil {
				return nil, fmt.Errorf("%s %w", assignment.FindString(word), err)
			}
			args = append(args, words...)
		}
	}
	return slices.DeleteFunc(joinValues(args), func(arg string) bool { return !strings.HasPrefix(arg, "-") }), nil
}

var assignment = regexp.MustCompile(`^([A-Z_][A-Z0-9_]*(=|$)|=)`)

// joinValues turns "--name", "value" into "--name=value".
func joinValues(args []string) (flags []string) {
	for _, arg := range args {
		if n := len(flags) - 1; n >= 0 && !strings.HasPrefix(arg, "-") && !strings.Contains(flags[n], "=") {
			flags[n] += "=" + arg
		} else {
			flags = append(flags, arg)
		}
	}
	return flags
}

// SplitFlag returns a flag's name without dashes before it, and its value, which is "true" where none is written.
// The kubelet reads an underscore in a name as a dash.
func SplitFlag(flag string) (name, value string) {
	name, value, hasValue := strings.Cut(flag, "=")
	if !hasValue {
		value = "true"
	}
	return strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"), value
}

// HasFlag reports whether one of the flags has that name.
func HasFlag(flags []string, name string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { other, _ := SplitFlag(flag); return other == name })
}

// FromFlag returns the setting that a flag with this value amounts to. field is the dotted path of the flag's field.
// It is not ok for the few flags whose syntax is their own.
func FromFlag(field, value string) (Document, bool) {
	path := strings.Split(field, ".")
	t := configType
	for _, name := range path {
		if t = fieldsOf(t)[name]; t == nil {
			return nil, false
		}
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	items := strings.FieldsFunc(value, func(c rune) bool { return c == ',' })
	var raw json.RawMessage
	switch {
	case t == reflect.TypeFor[[]string]():
		raw = encode(append([]string{}, items...))
	case t.Kind() == reflect.Map && t.Elem().Kind() != reflect.Slice:
		pairs := map[string]string{}
		for _, item := range items {
			key, rest, _ := strings.Cut(strings.Replace(item, "<", "=", 1), "=")
			pairs[strings.TrimSpace(key)] = strings.TrimSpace(rest)
		}
		raw = encode(pairs)
	case t.Kind() == reflect.Map || t.Kind() == reflect.Slice:
		return nil, false
	default:
		if on, err := strconv.ParseBool(value); err == nil && t.Kind() == reflect.Bool {
			value = strconv.FormatBool(on)
		}
		raw = encode(value)
	}
	for i := len(path) - 1; i > 0; i-- {
		raw = encode(Document{path[i]: raw})
	}
	return Document{path[0]: raw}, true
}

// Without returns those of the flags that are not among the others.
func Without(flags, others []string) []string {
	return slices.DeleteFunc(append([]string{}, flags...), func(flag string) bool { return slices.Contains(others, flag) })
}

// stockFlags are those that Kubespray gives every kubelet, with the values that a kubelet of spray's can do without.
// nil stands for any value.
var stockFlags = map[string][]string{
	"v": nil, "bootstrap-kubeconfig": nil, "runtime-cgroups": nil, "kubelet-cgroups": nil,
	"logtostderr": {"true"}, "allow-privileged": {"true"}, "cadvisor-port": {"0"}, "docker-disable-shared-pid": {"true"},
	"cni-conf-dir": {"/etc/cni/net.d"}, "cni-bin-dir": {"/opt/cni/bin"},
	// spray chooses between these from the host's resolver.
	"resolv-conf": {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"},
	// These act only when the Node is registered, and it keeps what they gave it.
	"node-labels": nil, "register-with-taints": nil,
}

// IsStock reports whether a kubelet that another installer set up loses no setting with this flag.
func IsStock(flag string) bool {
	name, value := SplitFlag(flag)
	if values, known := stockFlags[name]; known {
		return values == nil || slices.ContainsFunc(values, func(stock string) bool { return sameValue(stock, value) })
	}
	// Templates write empty flags. This one, when empty, turns off what the kubelet does by default.
	return value == "" && name != "enforce-node-allocatable" || release.IsRuntimeFlag(name)
}

// WithImplied adds to a kubelet's flags the one that is implied where it has no configuration file.
// Such a kubelet lets every authenticated client in, and one with a file asks the API.
func WithImplied(flags []string) []string {
	if len(flags) == 0 || HasFlag(flags, "config") || HasFlag(flags, "authorization-mode") {
		return flags
	}
	return append(slices.Clone(flags), "--authorization-mode=AlwaysAllow")
}

// Holds reports whether the document says what the flag does, in any spelling: True is true, and 60s is 1m0s.
// A map may have more keys than the flag names.
func (d Document) Holds(flag string) bool {
	name, value := SplitFlag(flag)
	info, _ := release.KubeletFlag(name)
	setting, ok := FromFlag(info.Field, value)
	return ok && includes(encode(d), encode(setting))
}

func includes(has, want json.RawMessage) bool {
	var hasFields, wantFields Document
	var hasItems, wantItems []json.RawMessage
	switch {
	case has == nil:
		return false
	case json.Unmarshal(want, &wantFields) == nil:
		return json.Unmarshal(has, &hasFields) == nil &&
			!slices.ContainsFunc(slices.Collect(maps.Keys(wantFields)), func(key string) bool { return !includes(hasFields[key], wantFields[key]) })
	case json.Unmarshal(want, &wantItems) == nil:
		return json.Unmarshal(has, &hasItems) == nil && slices.EqualFunc(hasItems, wantItems, includes)
	}
	return sameValue(scalar(has), scalar(want))
}

func scalar(raw json.RawMessage) (text string) {
	if json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

// sameValue reports whether two texts are the same quantity, duration, truth value or text.
func sameValue(a, b string) bool {
	return a == b ||
		parseAlike(a, b, resource.ParseQuantity, resource.Quantity.Equal) ||
		parseAlike(a, b, time.ParseDuration, func(x, y time.Duration) bool { return x == y }) ||
		parseAlike(a, b, strconv.ParseBool, func(x, y bool) bool { return x == y })
}

func parseAlike[T any](a, b string, parse func(string) (T, error), equal func(x, y T) bool) bool {
	x, errA := parse(a)
	y, errB := parse(b)
	return errA == nil && errB == nil && equal(x, y)
}
