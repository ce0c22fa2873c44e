package steps

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
)

// Sysctl sets kernel parameters now, and for later boots in a Block of File.
type Sysctl struct {
	File     string
	Settings []Setting
}

// Setting is one kernel parameter.
type Setting struct {
	Key, Value string
	// From, if set, derives the value from the live one, as for a minimum.
	From func(live string) string
	// Optional skips a parameter that the kernel lacks, or that is read-only as in a container.
	Optional bool
}

// path returns the parameter's file. As in sysctl.d(5), if the first separator is a dot, dots and slashes change places.
func (s Setting) path() string {
	if i := strings.IndexAny(s.Key, "./"); i >= 0 && s.Key[i] == '/' {
		return "/proc/sys/" + strings.TrimPrefix(s.Key, "/")
	}
	return "/proc/sys/" + strings.NewReplacer(".", "/", "/", ".").Replace(s.Key)
}

// Plan implements engine.Step.
func (s Sysctl) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	live, readOnly, err := s.observe(ctx, host)
	if err != nil {
		return nil, err
	}
	var lines, differing []string
	set := newScript()
	for _, setting := range s.Settings {
		file, value := setting.path(), setting.Value
		current, exists := live[file]
		if setting.Optional && (!exists || readOnly[file]) {
			continue
		}
		if setting.From != nil {
			value = setting.From(current)
		}
		value = oneSpace(value)
		lines = append(lines, setting.Key+" = "+value)
		// One that is absent may yet come with a module, so only the write can fail.
		if !exists || current != value {
			differing = append(differing, setting.Key+"="+value)
			set.line("[ -e %s ] || { echo %s >&2; exit 1; }", file, "this kernel has no parameter "+setting.Key)
			set.line(`printf '%%s\n' %s > %s || { echo %s >&2; exit 1; }`, value, file, fmt.Sprintf("the kernel refused %s = %s", setting.Key, value))
		}
	}
	persist, err := Edit{Path: s.File, Transform: Block(lines...)}.Plan(ctx, host)
	if err != nil || len(differing) == 0 {
		return persist, err
	}
	// Live first, so that a value which the kernel refuses is not kept for the next boot.
	return append([]engine.Change{set.change("set " + strings.Join(differing, ", "))}, persist...), nil
}

func (s Sysctl) observe(ctx context.Context, host engine.Observer) (live map[string]string, readOnly map[string]bool, err error) {
	paths := make([]string, len(s.Settings))
	for i, setting := range s.Settings {
		paths[i] = setting.path()
	}
	out, err := host.Query(ctx, engine.Command{Script: "set -- " + engine.QuoteAll(paths) + `
grep -sHZ '' /dev/null "$@"
for f; do [ -w "$f" ] || printf '%s\n' "$f"; done`})
	live, readOnly = map[string]string{}, map[string]bool{}
	for line := range strings.Lines(out) {
		if file, value, isValue := strings.Cut(strings.TrimSuffix(line, "\n"), "\x00"); isValue {
			live[file] = oneSpace(value)
		} else {
			readOnly[file] = true
		}
	}
	return live, readOnly, err
}

// oneSpace evens out the tabs that the kernel puts between a value's numbers.
func oneSpace(value string) string { return strings.Join(strings.Fields(value), " ") }
