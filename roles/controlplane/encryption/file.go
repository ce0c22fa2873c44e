// Package encryption decides what each API server's encryption configuration holds. It does no I/O.
package encryption

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// FileName is the configuration's name in the certificate directory.
const FileName = "secrets_encryption.yaml"

// file is an EncryptionConfiguration.
type file struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Rules      []rule `json:"resources"`

	// source is the text that it was read from, for as long as it is unchanged.
	source []byte
}

// rule says how some resources are stored: written by the first provider, and read by any.
type rule struct {
	Resources []string   `json:"resources"`
	Providers []provider `json:"providers"`
}

// provider has one entry, from its kind to its settings. Those stay raw, so that a KMS's are kept.
type provider map[string]json.RawMessage

type key struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

type keyList struct {
	Keys []key `json:"keys"`
}

var identity = provider{"identity": json.RawMessage("{}")}

func (p provider) plain() bool { return p["identity"] != nil }

// keys returns the provider's keys, with the kind in each name. A KMS has one, with no secret.
func (p provider) keys() (keys []key) {
	for kind, raw := range p {
		var settings struct {
			keyList
			Name string `json:"name"`
		}
		_ = json.Unmarshal(raw, &settings) // parse refuses a provider without keys
		if kind == "kms" {
			settings.Keys = []key{{Name: settings.Name}}
		}
		for _, k := range settings.Keys {
			keys = append(keys, key{kind + ":" + k.Name, k.Secret})
		}
	}
	return keys
}

// CheckKey returns why an API server would refuse a key of that many bytes, or nil.
func CheckKey(algorithm string, size int) error {
	switch {
	case size == 32:
	case algorithm == "secretbox":
		return fmt.Errorf("has %d bytes, and secretbox needs 32", size)
	case size != 16 && size != 24:
		return fmt.Errorf("has %d bytes, and %s needs 16, 24 or 32", size, algorithm)
	}
	return nil
}

// parse reads and checks a configuration. Its errors quote nothing of the file but the names of keys.
func parse(source []byte) (*file, error) {
	f := &file{source: source}
	if yaml.Unmarshal(source, f) != nil || !strings.HasPrefix(f.Kind, "EncryptionConfig") || len(f.Rules) == 0 {
		return nil, errors.New("it is no EncryptionConfiguration")
	}
	for _, r := range f.Rules {
		if len(r.Resources) == 0 || len(r.Providers) == 0 {
			return nil, errors.New("an item lacks resources or providers")
		}
		for _, p := range r.Providers {
			if len(p) != 1 || !p.plain() && len(p.keys()) == 0 {
				return nil, errors.New("a provider is not of one kind, or has no key")
			}
			for _, k := range p.keys() {
				kind, _, _ := strings.Cut(k.Name, ":")
				secret, err := base64.StdEncoding.DecodeString(k.Secret)
				if err != nil {
					return nil, fmt.Errorf("the key %s is not in base64", k.Name)
				}
				if err := CheckKey(kind, len(secret)); err != nil && kind != "kms" {
					return nil, fmt.Errorf("the key %s %w", k.Name, err)
				}
			}
		}
	}
	return f, nil
}

func (f *file) text() []byte {
	if f.source != nil {
		return f.source
	}
	text, _ := yaml.Marshal(f) // it holds only strings and valid JSON
	return text
}

// with returns a copy in which the rule at i, which may be one past the last, is r.
func (f *file) with(i int, r rule) *file {
	rules := slices.Concat(f.Rules[:i], []rule{r}, f.Rules[min(i+1, len(f.Rules)):])
	return &file{APIVersion: f.APIVersion, Kind: f.Kind, Rules: rules}
}

// Covers reports whether a name in a configuration, which may be *.GROUP or *.*, stands for RESOURCE[.GROUP].
func Covers(name, resource string) bool {
	_, group, _ := strings.Cut(resource, ".")
	return name == resource || name == "*.*" || name == "*."+group
}

// ruleFor returns the index of the rule that decides a resource, or -1.
func (f *file) ruleFor(resource string) int {
	return slices.IndexFunc(f.Rules, func(r rule) bool {
		return slices.ContainsFunc(r.Resources, func(name string) bool { return Covers(name, resource) })
	})
}

func (f *file) encrypts(resource string) bool {
	i := f.ruleFor(resource)
	return i >= 0 && !f.Rules[i].Providers[0].plain()
}

func (r rule) keyed() []provider { return slices.DeleteFunc(slices.Clone(r.Providers), provider.plain) }

func (r rule) keys() (keys []key) {
	for _, p := range r.Providers {
		keys = append(keys, p.keys()...)
	}
	return keys
}

// reading returns the rule with its keys, but writing plain text.
func (r rule) reading() rule { return rule{r.Resources, append([]provider{identity}, r.keyed()...)} }

// writing returns the rule with its keys first.
func (r rule) writing() rule { return rule{r.Resources, append(r.keyed(), identity)} }

// reads reports whether f has, for each resource, every key that other has for it.
func (f *file) reads(other *file) bool {
	for _, r := range other.Rules {
		for _, resource := range r.Resources {
			var has []key
			if i := f.ruleFor(resource); i >= 0 {
				has = f.Rules[i].keys()
			}
			if slices.ContainsFunc(other.Rules[other.ruleFor(resource)].keys(), func(k key) bool { return !slices.Contains(has, k) }) {
				return false
			}
		}
	}
	return true
}
