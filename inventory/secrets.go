package inventory

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

// shortestSecret is the length below which a secret counts only as a whole value. A shorter one is part of most texts.
const shortestSecret = 4

// SecretsIn returns those of Secrets that text holds.
func (inv *Inventory) SecretsIn(text string) (found []string) {
	inv.secrets.mu.Lock()
	defer inv.secrets.mu.Unlock()
	for secret := range inv.secrets.index {
		if secret == text || len(secret) >= shortestSecret && strings.Contains(text, secret) {
			found = append(found, secret)
		}
	}
	slices.Sort(found)
	return found
}

func (inv *Inventory) keepSecret(v any) {
	py.Walk(v, func(leaf any) {
		switch leaf := leaf.(type) {
		case string:
			inv.secrets.add(leaf)
		case yamldoc.Unsafe:
			inv.secrets.add(string(leaf))
		case int:
			// A number this long is a password rather than a port or a count.
			if leaf > 99_999 {
				inv.secrets.add(py.Str(leaf))
			}
		}
	})
}

var secretName = regexp.MustCompile(`(?i)pass|pwd|secret|token|key$|credential|^vault_`)

// keepSecretVariable is for an encrypted hosts file, where only values with telling names count
// as secrets: output without its addresses and user names could not be read.
func (inv *Inventory) keepSecretVariable(name string, v any) {
	if secretName.MatchString(name) {
		inv.keepSecret(v)
		return
	}
	switch v := v.(type) {
	case *py.Dict:
		for _, k := range v.Keys() {
			inv.keepSecretVariable(py.Str(k), v.At(k))
		}
	case *py.List:
		for _, item := range v.Items {
			inv.keepSecretVariable("", item)
		}
	}
}

// Derived makes a secret of the text that a filter, a method or a slice has made from one, as b64encode and split do.
func (e *evaluation) Derived(result, subject any, arguments []any) {
	inv := e.scope.inv
	_, toText := result.(string)
	if _, fromText := subject.(string); !toText && !fromText || inv.secrets.empty() {
		return
	}
	// open is the input without its secrets. What is part of that has not been made from them.
	var open strings.Builder
	tainted := false
	py.Walk(py.NewList(append([]any{subject}, arguments...)...), func(leaf any) {
		text, _ := leaf.(string)
		for _, secret := range inv.SecretsIn(text) {
			text, tainted = strings.ReplaceAll(text, secret, "\x00"), true
		}
		open.WriteString(text + "\x00")
	})
	if !tainted {
		return
	}
	py.Walk(result, func(leaf any) {
		if text, _ := leaf.(string); len(text) >= shortestSecret && !strings.Contains(open.String(), text) && inv.SecretsIn(text) == nil {
			inv.secrets.add(text)
		}
	})
}

// onlyExpressions matches a template that adds no text of its own to what it refers to.
var onlyExpressions = regexp.MustCompile(`^(?:\s*\{\{[^'"{}]*\}\})+\s*$`)

// keepRendered makes a secret of the value of a template that is one.
func (inv *Inventory) keepRendered(source string, value any) {
	if inv.secrets.has(source) && !onlyExpressions.MatchString(source) {
		inv.keepSecret(value)
	}
}

// unquoted is an error that leaves out the words of an encrypted text.
type unquoted struct {
	error
	text string
}

var wordPattern = regexp.MustCompile(`[\pL\pN]{3,}`)

func (e unquoted) Error() string {
	words := wordPattern.FindAllString(e.text, -1)
	return wordPattern.ReplaceAllStringFunc(e.error.Error(), func(word string) string {
		if slices.Contains(words, word) {
			return "[redacted]"
		}
		return word
	})
}

func (e unquoted) Unwrap() error { return e.error }

// withoutTemplate keeps a secret that was read as a template out of that template's error.
func (inv *Inventory) withoutTemplate(source string, err error) error {
	if _, elsewhere := errors.AsType[*variableError](err); err == nil || elsewhere || !inv.secrets.has(source) {
		return err
	}
	return unquoted{err, source}
}

// withoutLine keeps the line of an encrypted file out of an error that is placed there.
func (inv *Inventory) withoutLine(err error) error {
	if placed, ok := errors.AsType[*Error](err); ok {
		if text, encrypted := inv.decrypted.Load(placed.Origin.File); encrypted {
			if lines := strings.Split(text.(string), "\n"); placed.Origin.Line > 0 && placed.Origin.Line <= len(lines) {
				return &Error{placed.Origin, unquoted{placed.Err, lines[placed.Origin.Line-1]}}
			}
		}
	}
	return err
}
