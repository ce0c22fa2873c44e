package playbooks_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/secrettest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles"
)

// shape is a way to put a secret into a variable, in YAML. SECRET stands for it, WORD for it in a shell's quotes, and LOGIN for it in a URL.
type shape struct {
	text string
	// tells says that it is secret without being encrypted: in any variable, or in one that is marked.
	tells, tellsIfMarked bool
	alphabet             string
}

// shapes are tried in order, until a variable takes one. Those that it refuses try its errors.
func shapes() (all []shape) {
	for _, s := range []shape{
		{text: `[{registry: registry.test, username: me, password: "SECRET"}]`, tells: true},
		{text: `[{prefix: registry.test, mirrors: [{host: "https://me:LOGIN@mirror.test", header: {Authorization: "Bearer SECRET"}}]}]`, tells: true},
		{text: `{address_pools: {a: {ip_range: [192.0.2.0/28]}}, layer3: {metallb_peers: {p: {my_asn: 1, peer_asn: 2, peer_address: 192.0.2.1, address_pool: [a], password: "SECRET"}}}}`, tells: true},
		{text: `[{name: own, content: {apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {password: "SECRET"}}}]`, tells: true},
		{text: `[{name: chart, chart: "https://charts.test/a.tgz", values: {password: "SECRET"}}]`, tells: true},
		{text: `[{file: /etc/NAME.conf, content: "first = 1\nlogin SECRET\nlast = 2\n"}]`},
		{text: `[{target: kube-apiserver, patch: {metadata: {annotations: {note: "SECRET"}}}}]`},
		{text: `[{addon: coredns, kind: Deployment, patch: {metadata: {annotations: {note: "SECRET"}}}}]`},
		{text: `{note: "SECRET"}`},
		{text: `["--provider-id=WORD"]`},
	} {
		for _, s.alphabet = range secrettest.Alphabets[:2] {
			all = append(all, s)
		}
	}
	all = append(all, shape{text: `["192.0.2.1:65000:SECRET:false"]`, tellsIfMarked: true, alphabet: secrettest.Alphabets[2]})
	for _, alphabet := range secrettest.Alphabets[:3] {
		all = append(all, shape{text: `"SECRET"`, tellsIfMarked: true, alphabet: alphabet})
	}
	return append(all, shape{text: `"https://me:LOGIN@files.test/a"`, tells: true, alphabet: secrettest.Alphabets[0]})
}

// secretInventory has a secret in every variable that takes one.
type secretInventory struct {
	t       *testing.T
	hosts   roster
	secrets *secrettest.Maker
	shapeOf map[string]int // by variable
}

// newSecretInventory finds the shape of each variable that the roster leaves unset, and checks every error on the way.
// To save time it begins where the search for another roster has ended, if that is given.
func newSecretInventory(t *testing.T, hosts roster, seed uint64, earlier map[string]int) secretInventory {
	s := secretInventory{t, hosts, secrettest.New(seed), map[string]int{}}
	var set map[string]json.RawMessage
	testkit.Fails(t, yaml.Unmarshal([]byte(hosts.vars), &set))
	for name, marked := range vars.Variables() {
		if shape, taken := earlier[name]; set[name] == nil && (taken || marked || earlier == nil) {
			s.shapeOf[name] = shape
		}
	}
	for {
		w, err := s.open()
		s.secrets.WantNone(t, "a check", w.said.String())
		faults, isFaulty := errors.AsType[*vars.Error](err)
		if !isFaulty {
			testkit.Fails(t, err)
			return s
		}
		refused := map[string]bool{}
		for _, p := range faults.Problems {
			if _, tried := s.shapeOf[p.Variable]; tried {
				refused[p.Variable] = true
			}
		}
		if len(refused) == 0 {
			t.Fatal(err)
		}
		for name := range refused {
			if s.shapeOf[name]++; s.shapeOf[name] == len(shapes()) {
				delete(s.shapeOf, name)
			}
		}
	}
}

// without returns the inventory with no secrets.
func (s secretInventory) without() secretInventory {
	s.shapeOf = nil
	return s
}

// files returns the plain variables and the encrypted ones, with new secrets.
func (s secretInventory) files() (plain, encrypted string) {
	plain, all, marked := s.hosts.vars, shapes(), vars.Variables()
	for _, name := range slices.Sorted(maps.Keys(s.shapeOf)) {
		shape := all[s.shapeOf[name]]
		secret := s.secrets.Make(name, shape.alphabet)
		var fill *strings.Replacer
		if shape.tells || shape.tellsIfMarked && marked[name] {
			quoted := string(testkit.Must(json.Marshal(secret)))
			fill = strings.NewReplacer("SECRET", quoted[1:len(quoted)-1], "LOGIN", strings.ReplaceAll(url.QueryEscape(secret), "+", "%20"))
		} else {
			encrypted += fmt.Sprintf("hidden_%s: %s\n", name, testkit.Must(json.Marshal(secret)))
			fill = strings.NewReplacer("SECRET", "{{ hidden_"+name+" }}", "WORD", "{{ hidden_"+name+" | quote }}", "NAME", name)
		}
		plain += name + ": " + fill.Replace(shape.text) + "\n"
	}
	return plain, encrypted
}

// open begins a command that knows nothing of earlier ones, and has it say all that `spray check` would.
func (s secretInventory) open() (world, error) {
	t, dir := s.t, s.t.TempDir()
	plain, encrypted := s.files()
	testkit.Fails(t, os.MkdirAll(filepath.Join(dir, "group_vars", "all"), 0o755))
	for name, content := range map[string]string{
		"hosts.ini":                "[kube_control_plane]\ncp1\n[etcd]\ncp1\n[kube_node]\ncp1\n",
		"group_vars/all/plain.yml": plain, "group_vars/all/vault.yml": secrettest.Encrypt(t, encrypted),
	} {
		testkit.Fails(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	inv, err := inventory.Load(t.Context(), inventory.Options{
		Sources: []string{filepath.Join(dir, "hosts.ini")}, VaultPassword: func() ([]byte, error) { return []byte(secrettest.Password), nil },
	})
	testkit.Fails(t, err)

	w := blank(t, s.hosts)
	if w.Source, err = roles.Open(inv, spec.CommandLine{}); err == nil {
		testkit.Fails(t, w.Identify())
		_, err = w.SteadySpec(nil)
	}
	for _, secret := range w.Source.Secrets() {
		w.Redactor.Add(secret)
	}
	w.said.WriteString(w.Redactor.Redact(fmt.Sprintln(err, strings.Join(append(inv.Warnings(), w.Source.Warnings()...), "\n"))))
	for _, f := range w.Source.Report() {
		w.said.WriteString(w.Redactor.Redact(f.Reason + "; " + f.Fix + "\n"))
	}
	return w, err
}
