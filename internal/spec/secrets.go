package spec

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine/secret"
)

// hide notes a secret, and returns it.
func (p *pass) hide(text string) string {
	if text != "" {
		p.secrets[text] = true
	}
	return text
}

// hideLogin notes the password in a URL, or the user name if that stands alone as a token, and returns the URL.
func (p *pass) hideLogin(address string) string {
	p.hideByForm("", address)
	return address
}

// hideByForm notes what a variable's data gives away as secret: logins in addresses, and values under keys such as password.
// It comes before the data is checked, so it holds for any shape.
func (p *pass) hideByForm(name string, data any) {
	eachText(name, data, func(name, text string) {
		for _, found := range secret.InSetting(name, text) {
			p.hide(found)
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
func (s *scope) hideSources(name string) {
	for source := range s.pass.source.uses[name] {
		if declared[source] == nil && secret.InSetting(source, "any text") != nil {
			if v, _, err := s.vars.Lookup(source); err == nil {
				s.pass.hideByForm(source, v.Data)
			}
		}
	}
}

// secretsIn returns the secrets that a value holds.
func (p *pass) secretsIn(v value) (found []string) {
	var data any
	if json.Unmarshal(v.json, &data) != nil {
		return nil
	}
	if written, isScalar := v.scalar(); isScalar {
		data = written
	}
	eachText("", data, func(_, text string) {
		found = append(found, p.source.inv.SecretsIn(text)...)
		for known := range p.secrets {
			if known == text || len(known) > 3 && strings.Contains(text, known) {
				found = append(found, known)
			}
		}
	})
	return sortedSet(found)
}

// holdsSecret is for a text that is about to be put where any user of a host could read it.
// It passes over what is secret only because it shares an encrypted file with secrets, such as a number or a path.
func (p *pass) holdsSecret(v value) bool {
	return slices.ContainsFunc(p.secretsIn(v), func(text string) bool { return !secret.Plain(text) })
}

// inArguments reports whether the variable's value becomes part of a program's command line.
func inArguments(d *declaration) bool {
	return slices.Contains([]*declaration{kubeletFlags.declaration, kubeletWorkerFlags.declaration, apiServerArgs.declaration, controllerArgs.declaration,
		schedulerArgs.declaration, openStackArgs.declaration, certManagerArgs.declaration, ingressArgs.declaration}, d)
}

// checkArguments warns of the one place from which spray cannot keep a secret: a flag that the operator asks for.
func (r *reader) checkArguments(d *declaration, found setting) {
	if inArguments(d) && r.holdsSecret(found.value) {
		r.warnings.add(Problem{Origin: found.origin, Variable: found.name, Cause: "puts a secret on a command line, which every user of that host can read",
			Fix: "if the program can read it from a file, write that with a hook"})
	}
}

// secretSettings returns the names of the settings whose values are secret.
func (p *pass) secretSettings(settings map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(name string) bool { return !p.holdsSecret(valueOf(settings[name])) })
}

// Variables returns the name of each variable that spray honours, and whether it is marked as one that holds secrets.
func Variables() map[string]bool {
	marked := map[string]bool{}
	for _, d := range declarations {
		marked[d.name] = d.secret
	}
	return marked
}
