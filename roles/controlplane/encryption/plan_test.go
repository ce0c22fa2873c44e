package encryption

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var on = Request{On: true, Algorithm: "secretbox", Resources: []string{"secrets"}}

func secret(letter string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

// handWritten has a comment, which only a file that is kept byte for byte retains.
func handWritten(letters ...string) []byte {
	text := "# ours\nkind: EncryptionConfig\napiVersion: v1\nresources:\n- resources: [secrets]\n  providers:\n  - aescbc:\n      keys:\n"
	for _, letter := range letters {
		text += fmt.Sprintf("      - {name: %s, secret: %s}\n", letter, secret(letter))
	}
	return []byte(text + "  - identity: {}\n")
}

func using(name string, file []byte) Host {
	return Host{Name: name, File: file, Serves: true, Uses: "/ssl/" + FileName, Used: file}
}

func decide(t rapid.TB, want Request, hosts ...Host) *Plan {
	t.Helper()
	p, err := Decide(want, hosts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func parsed(t rapid.TB, text []byte) *file {
	t.Helper()
	if text == nil {
		return &file{}
	}
	f, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAFoundFileIsKeptAndSpread(t *testing.T) {
	found := handWritten("b", "a")
	other := on
	other.Token = strings.Repeat("z", 32)
	for name, hosts := range map[string][]Host{
		"a new control plane": {{Name: "cp1"}, using("cp2", found)},
		"a lost file":         {using("cp1", nil), using("cp2", found)},
		"a key added on one":  {using("cp1", handWritten("a")), using("cp2", found)},
		"a restore":           {{Name: "cp1"}, {Name: "cp2", File: found}},
	} {
		for _, want := range []Request{on, other, {}} {
			p := decide(t, want, hosts...)
			for _, h := range hosts {
				if !bytes.Equal(p.First[h.Name], found) || !bytes.Equal(p.Final[h.Name], found) {
					t.Errorf("%s, %+v: %s gets\n%s\nand then\n%s", name, want, h.Name, p.First[h.Name], p.Final[h.Name])
				}
			}
		}
	}
}

func TestANewClusterEncryptsFromItsStart(t *testing.T) {
	want := on
	want.Token = strings.Repeat("t", 32)
	p := decide(t, want, Host{Name: "cp1"}, Host{Name: "cp2"})
	if !parsed(t, p.First["cp2"]).encrypts("secrets") || !slices.Equal(p.Secrets, []string{secret("t")}) || !p.Met {
		t.Errorf("%s", p.First["cp2"])
	}
	if p := decide(t, Request{}, Host{Name: "cp1"}); len(p.First) > 0 {
		t.Errorf("a cluster that asks for nothing gets %s", p.First["cp1"])
	}
}

func TestRefusals(t *testing.T) {
	for want, hosts := range map[string][]Host{
		"different keys on cp1, cp2": {using("cp1", handWritten("a")), using("cp2", handWritten("b"))},
		"put the file back":          {using("cp1", nil)},
		"would lose those keys":      {{Name: "cp1", Serves: true, Uses: "/own.yaml", Used: handWritten("a"), File: handWritten("b")}},
		"cp1 is damaged":             {using("cp1", handWritten("a")[:150])},
		"aescbc:a has 6 bytes":       {using("cp1", bytes.Replace(handWritten("a"), []byte(secret("a")), []byte(secret("a")[:8]), 1))},
	} {
		if _, err := Decide(on, hosts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret("a")[:8]) {
			t.Errorf("error = %v, want one with %q and no key", err, want)
		}
	}
}

// Runs with changing wishes die at any point. All along, every API server reads whatever any has written.
func TestNoInterruptionMakesDataUnreadable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live := rapid.Bool().Draw(t, "live")
		hosts := []Host{{Name: "cp1", Serves: live}, {Name: "cp2", Serves: live}, {Name: "cp3", Serves: live && rapid.Bool().Draw(t, "third")}}
		written := map[string][]key{}
		all := []string{"secrets", "configmaps", "widgets.example.com"}
		check := func() {
			for _, h := range hosts {
				for _, resource := range all {
					if f := parsed(t, h.Used); f.encrypts(resource) {
						written[resource] = append(written[resource], f.Rules[f.ruleFor(resource)].keys()[0])
					}
				}
			}
			for _, h := range hosts {
				for resource, keys := range written {
					f := parsed(t, h.Used)
					if i := f.ruleFor(resource); h.Serves && (i < 0 || slices.ContainsFunc(keys, func(k key) bool { return !slices.Contains(f.Rules[i].keys(), k) })) {
						t.Fatalf("%s cannot read %s", h.Name, resource)
					}
				}
			}
		}
		run := func(want Request, steps int) *Plan {
			p := decide(t, want, hosts...)
			for phase, files := range []map[string][]byte{p.First, p.First, p.Final} {
				for _, i := range rapid.Permutation([]int{0, 1, 2}).Draw(t, "order") {
					switch h := &hosts[i]; {
					case steps == 0:
						return p
					case phase == 0 && h.File == nil:
						h.File = files[h.Name]
					case phase > 0 && files[h.Name] != nil:
						*h = using(h.Name, files[h.Name])
					case phase > 0:
						h.Serves = true
					}
					steps--
					check()
				}
			}
			return p
		}
		want := on
		for range 4 {
			want.On, want.Resources = rapid.Bool().Draw(t, "on"), all[:rapid.IntRange(1, 3).Draw(t, "resources")]
			run(want, rapid.IntRange(0, 9).Draw(t, "steps"))
		}
		want.On = true
		run(want, 9)
		again := decide(t, want, hosts...)
		for _, h := range hosts {
			if !again.Met || len(again.Secrets) != 1 || !bytes.Equal(again.First[h.Name], h.File) || !bytes.Equal(again.Final[h.Name], h.File) {
				t.Fatalf("%s has not settled: %+v", h.Name, again)
			}
		}
	})
}
