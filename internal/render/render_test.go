package render

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// text is rich in what a shell, systemd or YAML gives a meaning to.
var text = rapid.StringOf(rapid.RuneFrom([]rune("ab0-=/ \t\n\\\\\"\"''$`%#;:*?~&|<>(){}[],!é世😀")))

// envValue reads one assignment by the rules for EnvironmentFile in systemd.exec(5).
func envValue(t *rapid.T, line string) string {
	_, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
	if !strings.HasPrefix(value, `"`) {
		if strings.ContainsAny(value, " \t\n\\'\"") {
			t.Fatalf("%q needs quotes", line)
		}
		return value
	}
	var out []byte
	for i := 1; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"' && i == len(value)-1:
			return string(out)
		case c == '"':
			t.Fatalf("the quotes of %q end early", line)
		case c == '\\' && value[i+1] == '\n':
			i++
		case c == '\\' && strings.ContainsRune("\"\\`$", rune(value[i+1])):
			i++
			out = append(out, value[i])
		default:
			out = append(out, c)
		}
	}
	t.Fatalf("the quotes of %q never end", line)
	return ""
}

// words splits as systemd does a $VARIABLE in a command line. Unlike in a shell, a backslash escapes within single quotes too.
func words(value string) (all []string) {
	var quote byte
	inWord := false
	for i := 0; i < len(value); i++ {
		c := value[i]
		if quote == 0 && strings.ContainsRune(" \t\n\r", rune(c)) {
			inWord = false
			continue
		}
		if !inWord {
			all, inWord = append(all, ""), true
		}
		switch {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case c == '\\' && i+1 < len(value):
			i++
			fallthrough
		default:
			all[len(all)-1] += value[i : i+1]
		}
	}
	return all
}

func TestAValueSurvivesAnEnvironmentFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := text.Draw(t, "value")
		if got := envValue(t, EnvLine("A", value)); got != value {
			t.Fatalf("systemd reads %q", got)
		}
	})
}

func TestArgumentsSurviveWordSplitting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOf(text).Draw(t, "args")
		var quoted []string
		for _, arg := range args {
			quoted = append(quoted, Word(arg))
		}
		line := QuotedEnvLine("A", strings.Join(quoted, " "))
		if got := words(envValue(t, line)); !slices.Equal(got, args) {
			t.Fatalf("from %s the program gets %q", line, got)
		}
	})
}

func TestAShellCanSourceTheFile(t *testing.T) {
	values := []string{"", "~", "a:~", "$(echo x)", "`echo x`", "${HOME}", `\`, "a\\\nb", " a ", "a #b"}
	for seed := range 300 {
		values = append(values, text.Example(seed))
	}
	var script strings.Builder
	for _, value := range values {
		script.WriteString(EnvLine("A", value) + `printf '%s\0' "$A"` + "\n")
	}
	sh := exec.Command("sh")
	sh.Stdin, sh.Dir = strings.NewReader(script.String()), t.TempDir()
	out, err := sh.Output()
	got := strings.Split(string(out), "\x00")
	if err != nil || len(got) != len(values)+1 {
		t.Fatalf("%d of %d values: %v", len(got)-1, len(values), err)
	}
	for i, value := range values {
		if got[i] != value {
			t.Errorf("sh reads %q as %q", value, got[i])
		}
	}
}

func TestOnlyWhatNeedsQuotesGetsThem(t *testing.T) {
	for _, c := range [][2]string{
		{EnvLine("A", "https://10.0.0.1:2379,https://b"), "A=https://10.0.0.1:2379,https://b\n"},
		{Word("--node-labels=a/b=c"), "--node-labels=a/b=c"},
		{UnitWord("/usr/local/bin/etcd"), "/usr/local/bin/etcd"},
		{UnitWord("/opt/100% k8s/etcd"), `"/opt/100%% k8s/etcd"`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestQuoteGivesAYAMLString(t *testing.T) {
	fill := Template[string]("block: {{quote .}}\nflow: [{{quote .}}]\n")
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(text, rapid.SampledFrom([]string{"no", "1.30", "null", "0755", "\r\x1b\u2028", "a\x7f\u0085b"})).Draw(t, "value")
		var got map[string]any
		if err := yaml.Unmarshal(fill(value), &got); err != nil || got["block"] != value || got["flow"].([]any)[0] != value {
			t.Fatalf("%s is read as %#v, %v", fill(value), got, err)
		}
	})
}

func TestATemplateThatDoesNotFitPanics(t *testing.T) {
	defer func() {
		if said := fmt.Sprint(recover()); !strings.Contains(said, "Missing") {
			t.Errorf("panic = %s, want one that names the field", said)
		}
	}()
	Template[struct{ Name string }]("{{.Missing}}")(struct{ Name string }{})
}
