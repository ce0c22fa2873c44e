package kubeletconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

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
