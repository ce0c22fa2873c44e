package ansiblecfg

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enter makes a working directory with these files, and hides the machine's own settings. It returns the directory.
func enter(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	t.Chdir(dir)
	check(t, os.Chmod(dir, 0o755))
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "ANSIBLE_") {
			t.Setenv(name, "")
			check(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", dir+"/home")
	system := SystemFile
	SystemFile = dir + "/etc/ansible.cfg"
	t.Cleanup(func() { SystemFile = system })
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(name), 0o700))
		check(t, os.WriteFile(name, []byte(text), 0o600))
	}
	return dir
}

func load(t *testing.T) *Config {
	t.Helper()
	c, err := Load()
	check(t, err)
	return c
}

func same(t *testing.T, what string, got, want *Config) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTheFirstPlaceAloneIsRead(t *testing.T) {
	user := func(name string) string { return "[defaults]\nremote_user=" + name }
	enter(t, map[string]string{
		"named/ansible.cfg": user("named"), "ansible.cfg": user("here"), "home/.ansible.cfg": user("home"), "etc/ansible.cfg": user("etc") + "\nforks=3",
	})
	want := func(user, warning string) {
		t.Helper()
		c := load(t)
		if said := strings.Join(c.Warnings, "\n"); c.User != user || !strings.Contains(said, warning) || warning == "" && said != "" || (c.Forks == 3) != (user == "etc") {
			t.Errorf("got %+v, want %s with the warning %q", c, user, warning)
		}
	}
	for _, c := range [][3]string{{"named/ansible.cfg", "named"}, {"named", "named"}, {os.DevNull}, {"absent.cfg", "here", "there is no file absent.cfg"}, {"", "here"}} {
		t.Setenv(Variable, c[0])
		want(c[1], c[2])
	}
	check(t, os.Chmod(".", 0o777))
	want("home", "anyone may write to this directory")
	check(t, os.Remove("ansible.cfg"))
	want("home", "")
	check(t, os.Remove("home/.ansible.cfg"))
	want("etc", "")
	check(t, os.Remove("etc/ansible.cfg"))
	want("", "")
}

const sample = `# A comment.
[DEFAULT]
forks = 7
[defaults]
Inventory: hosts, ~/more,
  $SITE/third
remote_user = "deploy" ; who
private_key_file = ../keys/id
vault_password_file = /run/vault
remote_port = 2222
timeout = 30
host_key_checking = False
[ssh_connection]
timeout = 40
ssh_args = -C -o ControlPath=/tmp/%h;%p
  # between
  -o 'ProxyJump=a gate'
`

func sampleConfig(dir string) *Config {
	return &Config{
		File: "p/ansible.cfg", Inventory: []string{"p/hosts", dir + "/home/more", "p/east/third"}, InventoryOrigin: "p/ansible.cfg:5",
		User: "deploy", KeyFile: "keys/id", VaultPasswordFile: "/run/vault", Port: 2222, Forks: 7, TimeoutSeconds: 40,
		SSHArgs: []string{"-C", "-o", "ControlPath=/tmp/%h;%p", "-o", "ProxyJump=a gate"},
	}
}

func TestSettings(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	check(t, err)
	for name, text := range map[string]string{
		"plain": sample, "UTF-16": utf16, "BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"),
		"trailing space": strings.ReplaceAll(sample, "\n", " \n"), "Latin-1 comment": strings.Replace(sample, "comment", "caf\xe9", 1),
	} {
		dir := enter(t, map[string]string{"p/ansible.cfg": text})
		t.Setenv(Variable, "p")
		t.Setenv("SITE", "east")
		same(t, name, load(t), sampleConfig(dir))
	}
}

func TestTheEnvironmentBeatsTheFile(t *testing.T) {
	want := sampleConfig(enter(t, map[string]string{"p/ansible.cfg": sample}))
	for name, value := range map[string]string{
		Variable: "p", "ANSIBLE_INVENTORY": "a,b", "ANSIBLE_REMOTE_USER": "me", "ANSIBLE_PRIVATE_KEY_FILE": "key", "ANSIBLE_TIMEOUT": "5", "ANSIBLE_FORKS": "2", "ANSIBLE_SSH_ARGS": "",
	} {
		t.Setenv(name, value)
	}
	want.Inventory, want.InventoryOrigin, want.User, want.KeyFile = []string{"a", "b"}, "ANSIBLE_INVENTORY", "me", "key"
	want.TimeoutSeconds, want.Forks, want.SSHArgs = 5, 2, nil
	same(t, "settings", load(t), want)
}

func TestFaultsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"forks = 1":                            "ansible.cfg:1: a setting comes before the first section",
		"[defaults]\nhunter2":                  "ansible.cfg:2: the line is neither",
		"[defaults]\nforks=1\nForks=2":         "ansible.cfg:3: forks is also set on line 2",
		"[defaults]\nforks=many":               `ansible.cfg:2: forks is "many"`,
		"[defaults]\nremote_port=70000":        "from 1 to 65535",
		"[defaults]\nremote_user=me # note":    "ansible.cfg:2: remote_user has a # comment",
		"[defaults]\nremote_user=me\n forks=1": "ansible.cfg:2: remote_user goes on in the next line",
		"[defaults]\nremote_user=caf\xe9":      "ansible.cfg:2: remote_user is not valid UTF-8",
		"[defaults]\nforks\u200b=1":            "ansible.cfg:2: a name has the invisible character U+200B",
		"[ssh_connection]\nssh_args=-o 'a":     "ansible.cfg:2: ssh_args cannot be read",
		strings.Repeat("#", maxSize+1):         "larger than the limit",
	} {
		enter(t, map[string]string{"ansible.cfg": text})
		if _, err := Load(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestWhatWouldChangeTheMeaningIsWarnedOf(t *testing.T) {
	enter(t, map[string]string{"ansible.cfg": "[defaults]\nhash_behaviour=merge\njinja2_native=no\n[privilege_escalation]\nbecome_method=su"})
	got := load(t).Warnings
	if len(got) != 2 || !strings.HasPrefix(got[0], "ansible.cfg:2: hash_behaviour: ") || !strings.HasPrefix(got[1], "ansible.cfg:5: become_method: ") {
		t.Errorf("%q", got)
	}
}
