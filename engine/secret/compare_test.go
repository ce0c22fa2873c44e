package secret

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/yaml.v3"
	"pgregory.net/rapid"

	"github.com/spray/spray/engine"
)

// formats are the ways in which a value gets into a file or a message. The code knows none of them by name.
var formats = map[string]func(string) string{
	"as it is": func(s string) string { return s },
	"Go":       strconv.QuoteToASCII,
	"shell":    engine.Quote,
	"URL":      url.QueryEscape,
	"JSON":     func(s string) string { text, _ := json.Marshal(s); return string(text) },
	"YAML":     func(s string) string { text, _ := yaml.Marshal(map[string]string{"a": s}); return string(text) },
	"TOML":     func(s string) string { text, _ := toml.Marshal(map[string]string{"a": s}); return string(text) },
	"systemd":  strings.NewReplacer("%", "%%", "$", "$$", `\`, `\\`, `"`, `\"`, "\n", `\n`).Replace,
	"env":      strings.NewReplacer("$", `\$`, `\`, `\\`, `"`, `\"`).Replace,
}

var piece = regexp.MustCompile(`[qxz]{3}`)

func drawSecret(t *rapid.T, label string) string {
	return rapid.StringMatching(`["'$%\\]?[qxz]{4,6}(["'$%\\ \n<&é]{1,3}[nt2]?[qxz]{3,6}){1,4}["'$%\\]?`).Draw(t, label)
}

func drawFormat(t *rapid.T) func(string) string {
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"as it is", "Go", "shell", "URL", "JSON", "YAML", "TOML", "systemd", "env"}), 1, 2).Draw(t, "formats")
	return func(s string) string {
		for _, name := range names {
			// A URL's encoding of an escape is no format's.
			if s = formats[name](s); name != "URL" && len(names) > 1 && names[1] == "URL" {
				break
			}
		}
		return s
	}
}

func TestASecretIsFoundInAnyFormat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Set
		secret := drawSecret(t, "secret")
		s.Add(secret)
		if got := s.Redact("before " + drawFormat(t)(secret) + " after"); piece.MatchString(got) || !strings.HasPrefix(got, "before ") || !strings.HasSuffix(got, " after") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestMarksFindASecretThatNothingElseKnows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var writer, reader Set
		first, second, format := drawSecret(t, "first"), drawSecret(t, "second"), drawFormat(t)
		file := func(secret string) []byte { return fmt.Appendf(nil, "port 80\nlogin %s\nend\n", format(secret)) }
		writer.Add(first)
		marks := writer.Mark(file(first))
		edited := append([]byte("# by hand\n"), file(first)...)
		reader.Add(second)
		reader.Recall(edited, marks)
		// Effects and logs have it in other forms than the file.
		got := reader.Diff("file", edited, file(second)) + reader.Redact(first)
		if piece.MatchString(got+string(marks)) || !strings.Contains(got, "-# by hand\n port 80\n") {
			t.Fatalf("marks %s, and\n%s", marks, got)
		}
	})
}

func TestALineWhoseSecretChangesShowsAsChanged(t *testing.T) {
	var s Set
	for _, secret := range []string{"one$1", "two$2", "same$3"} {
		s.Add(secret)
	}
	got := s.Diff("f", []byte("a one$1\nb same$3\n"), []byte("a two$2\nb same$3\n"))
	if want := "-a [redacted]\n+a [redacted]\n b [redacted]\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestOnlyWhatMayBeSecretIsMaskedWithoutMarks(t *testing.T) {
	for _, c := range []struct{ file, old, new, want string }{
		{"kubelet.env", `A="--v=2 --max-pods=30 --root-dir=/mnt/a --id=hunter2 '--note=a b\$c' --gates=A=true,B=false"`, `A="--v=2"`,
			`-A="--v=2 --max-pods=30 --root-dir=/mnt/a --id=X '--note=X' --gates=A=true,B=false"`},
		{"kubelet.env", "A=\"--v=2 \\\n--id=s3cret \\\n\"\n", `A="--v=2"`, "---id=X"},
		{"etcd.env", "QUOTA=2147483648\nPIN=73519284\nURLS=https://10.0.0.1:2379,https://a.test:2379\n", "", "-QUOTA=2147483648\n-PIN=X\n-URLS=https://10.0.0.1:2379,https://a.test:2379\n"},
		{"pod.yaml", "mode: ipvs\nenv:\n- name: NOTE\n  value: correct horse\nimage: a.test/b:v1.2\ntype: DirectoryOrCreate\n", "mode: nftables\n",
			"-mode: ipvs\n-env:\n-- name: NOTE\n-  value: X\n-image: a.test/b:v1.2\n-type: DirectoryOrCreate\n"},
		{"pod.yaml", "note: known\n", "note: 12\n", "-note: X\n"},
		{"pod.yaml", "note: 12\n", "note: known\n", "-note: X\n"},
		{"config.toml", "[runtimes.runsc]\nruntime_type = 'io.containerd.runsc.v1'\nkey = 'a$b c'\n", "", "-[runtimes.runsc]\n-runtime_type = 'io.containerd.runsc.v1'\n-key = 'X'\n"},
		{"own.conf", "port = 80\nlogin with\nthis=word\n", "port = 81\n", "-port = 80\n-X\n-X\n"},
	} {
		var s Set
		s.Add("known")
		old, new := []byte(c.old), []byte(c.new)
		if got := strings.ReplaceAll(s.ComparingUnmarked(c.file, old, new).Diff(c.file, old, new), Mask, "X"); !strings.Contains(got, c.want) {
			t.Errorf("got\n%s\nwant\n%s", got, c.want)
		}
	}
}

func TestSettingsThatGiveThemselvesAway(t *testing.T) {
	for _, c := range [][3]string{
		{"adminPassword", "a b", "a b"}, {"oidc-client-secret", "x", "x"}, {"", "rw,password=abc,uid=0", "abc"},
		{"", "https://me:p%40ss@host/a", "p%40ss|p@ss"}, {"", "https://t0ken@host", "t0ken"},
		{"existingSecret", "grafana", ""}, {"anonymous-auth", "false", ""}, {"token", "/var/run/token", ""}, {"image", "a.test/b@sha256:00", ""},
	} {
		if got := strings.Join(InSetting(c[0], c[1]), "|"); got != c[2] {
			t.Errorf("InSetting(%q, %q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestALineThatIsCutShowsNoStartOfASecret(t *testing.T) {
	var s Set
	s.Add("ghp_16C7e42F292c6912E7710c838347Ae178B4a")
	if got := s.Redact("flag: ghp_16C7e42F292c"); got != "flag: ghp_"+Mask {
		t.Errorf("got %q", got)
	}
}

func TestInheritedValuesThatLookLikePasswords(t *testing.T) {
	var s Set
	const flags = "# Kept.\n--node-labels=a.test/b=c\n--id=pa$$word\n--bearer-token=plain\n--max-pods=30\n"
	s.AddLikely("kubelet-flags", []byte(flags))
	if got := strings.ReplaceAll(s.Redact(flags), Mask, "X"); got != "# Kept.\n--node-labels=a.test/b=c\n--id=X\n--bearer-token=X\n--max-pods=30\n" {
		t.Errorf("got %q", got)
	}
}
