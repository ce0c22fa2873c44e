package inventory

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spray/spray/inventory/internal/py"
)

func small(t *testing.T, extraVars ...string) *Inventory {
	t.Helper()
	inv, err := Load(t.Context(), Options{Sources: []string{"a,b,"}, ExtraVars: extraVars})
	if err != nil {
		t.Fatal(err)
	}
	inv.vaultPassword = func() ([]byte, error) { return []byte("open sesame"), nil }
	return inv
}

func FuzzSource(f *testing.F) {
	encrypted, err := os.ReadFile("testdata/vault/hosts")
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		"[g]\nn[01:03]:22 a='{\"k\": (1, 2.5)}' # c\n[p:children]\ng\n[p:vars]\nx = \"a\\n\"\n",
		"all:\n  hosts:\n    n[a:c]: &x {a: 1:30, b: !unsafe '{{'}\n  children:\n    g:\n      vars: {<<: *x}\n",
		`{"g": {"hosts": ["a"], "children": ["h"]}, "_meta": {"hostvars": {"a": {"x": 1e3}}}}`,
		`{"version": 4, "lineage": "l", "resources": [{"type": "ansible_host", "instances": [{"attributes": {"name": "n", "groups": ["g"]}}]}]}`,
		"\xff\xfeh\x00\r\x00\n\x00", string(encrypted),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		inv := small(t)
		doc, err := inv.newDocument("hosts", data)
		if err == nil {
			err = inv.readSourceDocument(doc)
		}
		if err == nil {
			err = inv.reconcile()
		}
		if err != nil {
			if e, ok := errors.AsType[*Error](err); !ok || e.Origin.File != "hosts" || e.Origin.Line < 1 {
				t.Fatalf("the error has no file and line: %v", err)
			}
		} else if len(inv.hostList) < 1000 {
			if list, err := inv.List(); err != nil || !json.Valid(list) {
				t.Fatalf("the listing is not JSON: %v\n%s", err, list)
			}
		}
	})
}

var callsLookup = regexp.MustCompile(`lookup|query|q[^a-z]`)

func FuzzTemplate(f *testing.F) {
	var cases []struct{ Template string }
	data, err := os.ReadFile("testdata/templates.json")
	if err = errors.Join(err, json.Unmarshal(data, &cases)); err != nil {
		f.Fatal(err)
	}
	for _, c := range cases {
		f.Add(c.Template)
	}
	variables, err := os.ReadFile("testdata/template_vars.yml")
	if err != nil {
		f.Fatal(err)
	}
	base := &Inventory{used: usage{values: newQuota()}}
	extra := vars{}
	if err := base.readVarDocument(extra, document{file: "vars", text: string(variables)}); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, template string) {
		// Look-ups run commands and read files, which random input must not do.
		if callsLookup.MatchString(template) {
			return
		}
		inv := small(t)
		inv.extra = extra
		v, _, err := inv.Scope("a", &Environment{Defaults: map[string]any{"it": template}}).Lookup("it")
		if err != nil {
			return
		}
		onlyData(t, v.Data)
	})
}

func onlyData(t *testing.T, v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			onlyData(t, item)
		}
	case map[string]any:
		for _, item := range v {
			onlyData(t, item)
		}
	default:
		if !py.IsScalar(v) {
			t.Fatalf("the value holds a %T", v)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	for _, seed := range []string{`a=1 b='x y' c={{ d }} e=\x41`, `{"a": [1]}`, "all:!a:&b*", "~a|b,all[0:1]", "[!a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if strings.Contains(arg, "@") {
			return // it would name a file
		}
		inv := small(t)
		if err := inv.readExtraVars(arg); err != nil && !strings.HasPrefix(err.Error(), "-e: ") {
			t.Fatalf("the error does not name -e: %v", err)
		}
		hosts, _ := inv.Match(arg)
		if got := strings.Join(hosts, ""); !strings.Contains("aba", got) || len(got) > 2 {
			t.Fatalf("matched %q", hosts)
		}
	})
}

func FuzzLiteral(f *testing.F) {
	for _, seed := range []string{`{'a': [1, -2.5e3, None], 2: ("b",)}`, `r'\d' "\x41\u00e9\101"`, "0x_f, 1_0 # c", `'''a'b'''`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, ok := py.Literal(text, false)
		printed := py.Repr(v)
		if !ok || strings.Contains(printed, "inf") {
			return
		}
		if again, ok := py.Literal(printed, false); !ok || py.Repr(again) != printed && !strings.Contains(printed, "\ufffd") {
			t.Fatalf("%q prints as %s, which reads back as %s", text, printed, py.Repr(again))
		}
	})
}
