package vars

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/prose"
)

// Hide notes a secret, and returns it.
func (p *Pass) Hide(text string) string {
	if text != "" {
		p.Secrets[text] = true
	}
	return text
}

// HideLogin notes the password in a URL, or the user name if that stands alone as a token, and returns the URL.
func (p *Pass) HideLogin(address string) string {
	p.hideSecretsIn("", address)
	return address
}

// hideSecretsIn notes what a variable's data gives away as secret: logins in addresses, and values under keys such as password.
// It comes before the data is checked, so it holds for any shape.
func (p *Pass) hideSecretsIn(name string, data any) {
	eachText(name, data, func(name, text string) {
		for _, found := range secret.InSetting(name, text) {
			p.Hide(found)
		}
	})
}

// eachText calls f for each text in decoded JSON, with the key that it is under.
func eachText(name string, data any, f func(name, text string)) {
	switch data := data.(type) {
	case string:
		f(name, data)
	case []any:
		for _, item := range data {
			eachText(name, item, f)
		}
	case map[string]any:
		for key, field := range data {
			if label, isPair := data["name"].(string); isPair && key == "value" {
				key = label
			}
			eachText(key, field, f)
		}
	}
}

// hideSources notes the operator's own variables with names such as registry_password, where a template of that variable uses them.
func (s *Scope) hideSources(name string) {
	for source := range s.Pass.Uses[name] {
		if Declared[source] == nil && secret.InSetting(source, "any text") != nil {
			if v, _, err := s.Vars.Lookup(source); err == nil {
				s.Pass.hideSecretsIn(source, v.Data)
			}
		}
	}
}

// SecretsIn returns the secrets that a value holds.
func (p *Pass) SecretsIn(v Value) (found []string) {
	var data any
	if json.Unmarshal(v.JSON, &data) != nil {
		return nil
	}
	if written, isScalar := v.Scalar(); isScalar {
		data = written
	}
	eachText("", data, func(_, text string) {
		found = append(found, p.Inv.SecretsIn(text)...)
		for known := range p.Secrets {
			if known == text || len(known) > 3 && strings.Contains(text, known) {
				found = append(found, known)
			}
		}
	})
	return SortedSet(found)
}

// holdsSecret reports whether v must be kept from a host's ordinary users.
// It passes over what is secret only because it shares an encrypted file with secrets, such as a number or a path.
func (p *Pass) holdsSecret(v Value) bool {
	return slices.ContainsFunc(p.SecretsIn(v), func(text string) bool { return !secret.Plain(text) })
}

var secretive = regexp.MustCompile(`(?i)key|pass|pwd|secret|token|credential`)

// mayShow reports whether a message may quote a variable's value as it was written. It errs on the safe side.
func (p *Pass) mayShow(name, written string) bool {
	const longest = 80
	if d := Declared[name]; written == "" || len(written) > longest || d != nil && d.Secret || prose.Printable(written) != written || strings.ContainsAny(written, "@\n") {
		return false
	}
	_, isSwitch := ParseBool(written)
	return (isSwitch || strings.HasSuffix(name, "_size") || !secretive.MatchString(name)) && secret.InSetting(name, written) == nil && p.SecretsIn(ValueOf(written)) == nil
}

// checkArguments warns of the one place from which spray cannot keep a secret: a flag that the operator asks for.
func (r *Reader) checkArguments(found Setting) {
	r.AtEnd(func() {
		if r.holdsSecret(found.Value) {
			r.Warnings.Add(Problem{Origin: found.Origin, Variable: found.Name, Cause: "puts a secret on a command line, which every user of that host can read",
				Fix: "if the program can read it from a file, write that with a hook"})
		}
	})
}

// SecretSettings returns the names of the settings whose values are secret.
func (p *Pass) SecretSettings(settings map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(name string) bool { return !p.holdsSecret(ValueOf(settings[name])) })
}

// Variables returns the name of each variable that spray honours, and whether it is marked as one that holds secrets.
func Variables() map[string]bool {
	marked := map[string]bool{}
	for _, d := range Declarations {
		marked[d.Name] = d.Secret
	}
	return marked
}
