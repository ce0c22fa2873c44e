package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/internal/secrettest"
	"github.com/spray/spray/internal/vars"
)

// wantDiscreet runs the commands that read an inventory with these files, in text and as JSON. check must end with that status.
func wantDiscreet(t *testing.T, secrets *secrettest.Maker, status int, files map[string]string, commands ...string) (said string) {
	t.Helper()
	dir := t.TempDir()
	all := map[string]string{"hosts.ini": closedInventory(t), "password": secrettest.Password}
	for name, content := range files {
		all[name] = content
	}
	for name, content := range all {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, command := range append([]string{"check -v", "check -o json"}, commands...) {
		cmd := sprayCommand(t, append(strings.Fields(command), "-i", filepath.Join(dir, "hosts.ini"), "--vault-password-file", filepath.Join(dir, "password"))...)
		var out strings.Builder
		// What `spray inventory` answers is what was asked for.
		if cmd.Stderr = &out; !strings.HasPrefix(command, "inventory") {
			cmd.Stdout = &out
		}
		if got := statusOf(cmd.Run()); got != status && strings.HasPrefix(command, "check") {
			t.Errorf("spray %s: exit status %d, want %d\n%s", command, got, status, &out)
		}
		secrets.WantNone(t, "spray "+command, out.String())
		said += out.String()
	}
	return said
}

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func TestAValueOfTheWrongShapeIsNotShown(t *testing.T) {
	t.Parallel()
	const on = "metallb_enabled: true\nkube_vip_enabled: true\nkube_network_plugin: weave\n"
	for i, shape := range []string{"%s", "[%s]", "[[%s], [a]]", "{a: [{b: %s}]}", "[{%s: a}]", "{layer3: {metallb_peers: [{password: %s}]}}"} {
		secrets := secrettest.New(uint64(i))
		plain, encrypted := on, ""
		for name, marked := range vars.Variables() {
			value := quoted(secrets.Make(name, secrettest.Alphabets[i%2]))
			switch {
			case strings.Contains(on, name+":"), strings.HasPrefix(name, "ansible_") && !marked: // the hosts stay at their closed port
			case marked:
				plain += name + ": " + fmt.Sprintf(shape, value) + "\n"
			case !strings.Contains(shape, "%s:"): // a key is no secret
				encrypted += name + ": " + fmt.Sprintf(shape, value) + "\n"
			}
		}
		files := map[string]string{"group_vars/all/plain.yml": plain, "group_vars/all/vault.yml": secrettest.Encrypt(t, encrypted)}
		if said := wantDiscreet(t, secrets, exitUsage, files, "cluster --dry-run -vv -o json"); !strings.Contains(said, "metallb_config") {
			t.Errorf("nothing is said of metallb_config in the shape %s", shape)
		}
	}
}

func TestAFaultInAnEncryptedFileIsNotQuoted(t *testing.T) {
	t.Parallel()
	secrets := secrettest.New(1)
	word := secrets.Make("the file", "-")[:5]
	for file, texts := range map[string][]string{
		"group_vars/all.yml": {
			"a: *SECRET", "a: &SECRET [*SECRET]", "a: {SECRET: 1, SECRET: 2}\nkube_version: []",
			`cluster_name: "a{{SECRET}}"`, `cluster_name: "a{{ 1 | SECRET }}"`, `cluster_name: "a{% SECRET %}"`,
			`cluster_name: "SECRET {{ inventory_hostname }}"`, `a: "1:SECRET"` + "\n" + `cluster_name: "{{ a.split(':')[1] | upper | lower }}!"`,
		},
		"hosts.ini": {"[all:vars]\n[SECRET a]", "[a:SECRET]", "[a]\nh\nSECRET:", "[a]\nSECRET=1 b"},
	} {
		for _, text := range texts {
			files := map[string]string{file: secrettest.Encrypt(t, strings.ReplaceAll(text, "SECRET", word)+"\n")}
			if said := wantDiscreet(t, secrets, exitUsage, files, "inventory --host cp1 --rendered"); !strings.Contains(said, file+":") {
				t.Errorf("%q: the place is not named:\n%s", text, said)
			}
		}
	}
}

func TestWhatAFilterMakesOfASecretIsNotShown(t *testing.T) {
	t.Parallel()
	secrets := secrettest.New(1)
	files := map[string]string{
		"group_vars/all/vault.yml": secrettest.Encrypt(t, "a: "+quoted(secrets.Make("a", secrettest.Alphabets[1]))),
		"group_vars/all/plain.yml": "kube_log_level: '{{ a[7:] }}'\nkube_apiserver_port: '{{ a.split() | last }}'\nkube_proxy_mode: \"{{ a | regex_replace('\\\\W', '_') }}\"\n" +
			"kubelet_custom_flags: ['--provider-id={{ a }}']",
	}
	wantDiscreet(t, secrets, exitUsage, files)
}
