package encryption

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Request is what the inventory asks for.
type Request struct {
	On bool
	// Algorithm and Token are for a first key. Without a token it is random.
	Algorithm, Token string
	Resources        []string
	// OldKind asks for the file's form before Kubernetes 1.13. Later versions read it too.
	OldKind bool
}

// Host is what one control plane has.
type Host struct {
	Name string
	// File is nil if the host has none.
	File []byte
	// Serves says that it has an API server, and Uses names the configuration that this is started with, if any.
	Serves bool
	Uses   string
	// Used is that file's content, or nil.
	Used []byte
}

// Plan holds each host's file. Where First and Final differ, Final may be
// used only once every API server runs with its First.
type Plan struct {
	// First and Final are empty for a cluster without encryption.
	First, Final map[string][]byte
	// Encrypted lists the resources that some API server writes encrypted in the end, and Writers the keys that do that.
	Encrypted, Writers []string
	// Met says that every API server then encrypts all of the request's resources.
	Met bool
	// Secrets are all keys, in base64.
	Secrets []string
}

// Decide plans each host's file. It never drops or replaces a key. Unless the request is on, it only spreads what the hosts have.
func Decide(want Request, hosts []Host) (*Plan, error) {
	own, fullest, err := gather(hosts)
	if err != nil {
		return nil, err
	}
	if want.On {
		fullest = extend(fullest, want)
	}
	p := &Plan{First: map[string][]byte{}, Final: map[string][]byte{}, Met: fullest != nil}
	if fullest == nil {
		return p, nil
	}
	promoted := func(f *file) *file {
		for _, resource := range want.Resources {
			if i := f.ruleFor(resource); want.On && !f.encrypts(resource) {
				f = f.with(i, f.Rules[i].writing())
			}
		}
		return f
	}

	// What no API server encrypts yet, another may be unable to read; but the first ones all start together.
	safe := promoted(fullest)
	if slices.ContainsFunc(hosts, func(h Host) bool { return h.Serves }) {
		safe = fullest
		for i, r := range fullest.Rules {
			inUse := func(h Host) bool {
				return h.Uses != "" && own[h.Name] != nil && slices.ContainsFunc(r.Resources, own[h.Name].encrypts)
			}
			if !r.Providers[0].plain() && !slices.ContainsFunc(hosts, inUse) {
				safe = safe.with(i, r.reading())
			}
		}
	}
	for _, h := range hosts {
		first := own[h.Name]
		if h.Uses == "" || first == nil || !first.reads(fullest) {
			first = safe
		}
		final := promoted(first)
		p.First[h.Name], p.Final[h.Name] = first.text(), final.text()
		p.add(final, want)
	}
	for _, list := range []*[]string{&p.Encrypted, &p.Writers, &p.Secrets} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
	}
	return p, nil
}

// add adds the resources and keys of one host's final file to the plan.
func (p *Plan) add(final *file, want Request) {
	p.Met = p.Met && !slices.ContainsFunc(want.Resources, func(resource string) bool { return !final.encrypts(resource) })
	for _, r := range final.Rules {
		for _, k := range r.keys() {
			p.Secrets = append(p.Secrets, k.Secret)
		}
		if !r.Providers[0].plain() {
			p.Encrypted, p.Writers = append(p.Encrypted, r.Resources...), append(p.Writers, r.keys()[0].Name)
		}
	}
}

// gather parses the hosts' files, and picks one that has the keys of all. That is nil if there is none.
func gather(hosts []Host) (own map[string]*file, fullest *file, err error) {
	own = map[string]*file{}
	var holders []string
	for _, h := range hosts {
		if h.File == nil {
			continue
		}
		if own[h.Name], err = parse(h.File); err != nil {
			return nil, nil, fmt.Errorf("%s on %s is damaged: %w; correct it, or move it away if another control plane has a good one", FileName, h.Name, err)
		}
		holders = append(holders, h.Name)
	}
	for _, name := range holders {
		f := own[name]
		lacks := slices.ContainsFunc(holders, func(other string) bool { return !f.reads(own[other]) })
		if !lacks && (fullest == nil || f.writers() > fullest.writers()) {
			fullest = f
		}
	}
	if fullest == nil && len(holders) > 0 {
		return nil, nil, fmt.Errorf("%s holds different keys on %s, and Secrets may have been written with each; "+
			"list all of the keys in the file of one host, and run again", FileName, strings.Join(holders, ", "))
	}
	var problems []error
	for _, h := range hosts {
		used, err := parse(h.Used)
		switch {
		case h.Uses == "":
		case fullest == nil && h.Used == nil:
			problems = append(problems, fmt.Errorf("the API server of %s decrypts with %s, which is gone, and no reachable control plane has %s; "+
				"a new key would not read the Secrets, so put the file back from a backup", h.Name, h.Uses, FileName))
		case fullest == nil, err == nil && !fullest.reads(used):
			problems = append(problems, fmt.Errorf("the API server of %s decrypts with %s, and would lose those keys; "+
				"keep encryption-provider-config in kube_kubeadm_apiserver_extra_args, or copy the file to %s in the certificate directory", h.Name, h.Uses, FileName))
		}
	}
	return own, fullest, errors.Join(problems...)
}

// writers counts the rules that write encrypted.
func (f *file) writers() (n int) {
	for _, r := range f.Rules {
		if !r.Providers[0].plain() {
			n++
		}
	}
	return n
}

// extend gives each wanted resource the file's keys to read with, or a new key if it has none.
func extend(f *file, want Request) *file {
	if f == nil {
		f = &file{APIVersion: "apiserver.config.k8s.io/v1", Kind: "EncryptionConfiguration"}
		if want.OldKind {
			f.APIVersion, f.Kind = "v1", "EncryptionConfig"
		}
	}
	var providers []provider
	if i := slices.IndexFunc(f.Rules, func(r rule) bool { return len(r.keyed()) > 0 }); i >= 0 {
		providers = f.Rules[i].keyed()
	} else {
		providers = []provider{newKey(want, "key")}
	}
	added := rule{Providers: providers}
	for _, resource := range want.Resources {
		if i := f.ruleFor(resource); i < 0 {
			added.Resources = append(added.Resources, resource)
		} else if len(f.Rules[i].keyed()) == 0 {
			f = f.with(i, rule{f.Rules[i].Resources, providers}.reading())
		}
	}
	if len(added.Resources) > 0 {
		f = f.with(len(f.Rules), added.reading())
	}
	return f
}

func newKey(want Request, name string) provider {
	secret := []byte(want.Token)
	if len(secret) == 0 {
		secret = make([]byte, 32)
		_, _ = rand.Read(secret) // it cannot fail
	}
	settings, _ := json.Marshal(keyList{[]key{{name, base64.StdEncoding.EncodeToString(secret)}}}) // nor can this
	return provider{want.Algorithm: settings}
}
