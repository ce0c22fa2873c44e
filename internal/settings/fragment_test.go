package settings

import (
	"strings"
	"testing"
)

func TestAFragmentStaysInsideItsBlock(t *testing.T) {
	for text, want := range map[string]string{
		"log # all }\n\nwhoami":                      "log\nwhoami\n",
		"hosts { 192.0.2.1 a\n fallthrough }\nlocal": "hosts {\n    192.0.2.1 a\n    fallthrough\n}\nlocal\n",
		`answer "{{ .Name }}  # \" }" {1}.svc`:       `answer "{{ .Name }}  # \" }" {1}.svc` + "\n",
	} {
		if got, err := ParseFragment(text); err != nil || FormatBlocks(got) != want {
			t.Errorf("%q became %q, %v", text, FormatBlocks(got), err)
		}
	}
	for text, want := range map[string]string{
		"}\nexample.org {": "closes nothing", "cache {": "never closed", "cache\n{\n}": "not on the line", `log . "a` + "\nb\"": "quote", `log "}"`: "brace in quotes",
	} {
		if _, err := ParseFragment(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
