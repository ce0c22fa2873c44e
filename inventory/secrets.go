package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/vault"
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

func (inv *Inventory) recordSecret(v any) {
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

// recordSecretVariable records the values in v whose names suggest a secret. It serves encrypted hosts files:
// output would be unreadable if their addresses and user names were hidden too.
func (inv *Inventory) recordSecretVariable(name string, v any) {
	if secretName.MatchString(name) {
		inv.recordSecret(v)
		return
	}
	switch v := v.(type) {
	case *py.Dict:
		for _, k := range v.Keys() {
			inv.recordSecretVariable(py.Str(k), v.At(k))
		}
	case *py.List:
		for _, item := range v.Items {
			inv.recordSecretVariable("", item)
		}
	}
}

// Derived records as a secret the text that a filter, a method or a slice has made from one, as b64encode and split do.
func (e *evaluation) Derived(result, subject any, arguments []any) {
	inv := e.scope.inv
	_, toText := result.(string)
	if _, fromText := subject.(string); !toText && !fromText || inv.secrets.len() == 0 {
		return
	}
	// public is the input without its secrets. Text that occurs in it was not made from them.
	var public strings.Builder
	tainted := false
	py.Walk(py.NewList(append([]any{subject}, arguments...)...), func(leaf any) {
		text, _ := leaf.(string)
		for _, secret := range inv.SecretsIn(text) {
			text, tainted = strings.ReplaceAll(text, secret, "\x00"), true
		}
		public.WriteString(text + "\x00")
	})
	if !tainted {
		return
	}
	py.Walk(result, func(leaf any) {
		if text, _ := leaf.(string); len(text) >= shortestSecret && !strings.Contains(public.String(), text) && inv.SecretsIn(text) == nil {
			inv.secrets.add(text)
		}
	})
}

// onlyExpressions matches a template that adds no text of its own to what it refers to.
var onlyExpressions = regexp.MustCompile(`^(?:\s*\{\{[^'"{}]*\}\})+\s*$`)

// recordRendered records value as a secret if its template is one and adds text of its own.
func (inv *Inventory) recordRendered(source string, value any) {
	if inv.secrets.has(source) && !onlyExpressions.MatchString(source) {
		inv.recordSecret(value)
	}
}

// redactedError is an error that leaves out the words of an encrypted text.
type redactedError struct {
	error
	text string
}

var wordPattern = regexp.MustCompile(`[\pL\pN]{3,}`)

func (e redactedError) Error() string {
	words := wordPattern.FindAllString(e.text, -1)
	return wordPattern.ReplaceAllStringFunc(e.error.Error(), func(word string) string {
		if slices.Contains(words, word) {
			return "[redacted]"
		}
		return word
	})
}

func (e redactedError) Unwrap() error { return e.error }

// withoutTemplate redacts err if the template that caused it is a secret.
func (inv *Inventory) withoutTemplate(source string, err error) error {
	if _, elsewhere := errors.AsType[*variableError](err); err == nil || elsewhere || !inv.secrets.has(source) {
		return err
	}
	return redactedError{err, source}
}

// withoutLine redacts the words of the line that err points to, if its file is encrypted.
func (inv *Inventory) withoutLine(err error) error {
	if placed, ok := errors.AsType[*Error](err); ok {
		if text, encrypted := inv.decrypted.Load(placed.Origin.File); encrypted {
			for number, line := range numberedLines(text.(string)) {
				if number == placed.Origin.Line {
					return &Error{placed.Origin, redactedError{placed.Err, line}}
				}
			}
		}
	}
	return err
}

// ErrNeedsVaultPassword is matched by the error for an encrypted file or value when no password was given.
var ErrNeedsVaultPassword = errors.New("it is encrypted with Ansible Vault; pass --ask-vault-pass or --vault-password-file")

// VaultPasswordFile returns an Options.VaultPassword that reads path or, if it is a program, runs it.
func VaultPasswordFile(ctx context.Context, path string) func() ([]byte, error) {
	return func() ([]byte, error) {
		password, err := readPasswordFile(ctx, localfile.ExpandHome(path))
		if err == nil && len(password) == 0 {
			err = errors.New("the password is empty")
		}
		if err != nil {
			return nil, fmt.Errorf("vault password file %w", Origin{File: path}.wrap(err))
		}
		return password, nil
	}
}

func readPasswordFile(ctx context.Context, path string) ([]byte, error) {
	if isProgram(path) {
		cmd := exec.CommandContext(ctx, absolute(path))
		cmd.Stdin, cmd.Stderr = os.Stdin, os.Stderr // it may prompt
		out, err := cmd.Output()
		return bytes.Trim(out, "\r\n"), err
	}
	data, err := readFile(ctx, path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return bytes.TrimSpace(data), err
}

func (inv *Inventory) decrypt(text string) ([]byte, error) {
	return vault.Decrypt(text, func() ([]byte, error) {
		if inv.vaultPassword == nil {
			return nil, ErrNeedsVaultPassword
		}
		return inv.vaultPassword()
	})
}

// decryptValue decrypts an inline value once, since deriving its key is slow by design.
func (inv *Inventory) decryptValue(text string) (string, error) {
	return inv.vaulted.get(text, func() (string, error) {
		data, err := inv.decrypt(text)
		inv.secrets.add(string(data))
		inv.secrets.add(string(bytes.TrimSpace(data)))
		return string(data), err
	})
}
