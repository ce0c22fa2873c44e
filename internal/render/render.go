// Package render fills the roles' templates so that a value stays a value, whatever characters it has.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"text/template"
)

var controls = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

var functions = template.FuncMap{
	// quote gives a YAML string.
	"quote": func(s string) (string, error) {
		quoted, err := json.Marshal(s)
		// JSON lets these through, but YAML refuses them or takes them for white space.
		return controls.ReplaceAllStringFunc(string(quoted), func(c string) string { return fmt.Sprintf(`\u%04x`, []rune(c)[0]) }), err
	},
}

// Template parses text, which is part of the program, and returns the function that fills it.
// A template that does not fit T is a bug, and panics.
func Template[T any](text string) func(T) []byte {
	t := template.Must(template.New("").Funcs(functions).Parse(text))
	return func(data T) []byte {
		var out bytes.Buffer
		if err := t.Execute(&out, data); err != nil {
			panic(fmt.Sprintf("template for %T: %v", data, err))
		}
		return out.Bytes()
	}
}

// EnvLine gives one line of a systemd EnvironmentFile, which a shell can source too.
func EnvLine(name, value string) string {
	if strings.Trim(value, plain) == "" {
		return name + "=" + value + "\n"
	}
	return QuotedEnvLine(name, value)
}

// QuotedEnvLine is EnvLine with quotes around any value.
func QuotedEnvLine(name, value string) string {
	return name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + "\"\n"
}

const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=+.,:/@"

// Word quotes one argument for a variable that a unit's command line splits into words.
func Word(arg string) string {
	if arg != "" && strings.Trim(arg, plain) == "" {
		return arg
	}
	return `'` + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(arg) + `'`
}

// UnitWord quotes one word of a unit file: a path, an argument or an assignment.
func UnitWord(s string) string {
	if strings.ContainsAny(s, " \t\n\"'\\") {
		s = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(s) + `"`
	}
	return UnitText(s)
}

// UnitText escapes the % that would start a specifier. It is for a setting that takes no quotes, such as EnvironmentFile.
func UnitText(s string) string { return strings.ReplaceAll(s, "%", "%%") }
