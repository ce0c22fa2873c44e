package cli

import (
	"os/exec"
	"strings"
	"testing"
)

func TestComplete(t *testing.T) {
	for line, want := range map[string]string{
		"re":                        "remove-node reset reboot",
		"e":                         "etcd exec",
		"-i hosts.yaml sc":          "scale",
		"etcd re":                   "restore recover",
		"--v":                       "--version",
		"upgrade --v":               "--via --vault-password-file --vault-id --verbose",
		"status -vo ":               "json text",
		"cluster --skip-gate clo":   "clock",
		"completion ":               "bash fish zsh",
		"cluster -i ":               "",
		"etcd backup ":              "",
		"exec all -- ls --ver":      "",
		"versions --ask-vault-pass": "",
	} {
		var got []string
		for offer := range strings.Lines(complete(strings.Split(line, " "), commands())) {
			got = append(got, strings.Fields(offer)[0])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestShellsComplete(t *testing.T) {
	for shell, script := range map[string]string{
		"bash": `source <(spray completion bash); COMP_WORDS=(spray etcd ba) COMP_CWORD=2; _spray spray; echo "${COMPREPLY[@]}"`,
		"zsh":  `compdef() { :; }; _describe() { print -l ${(P)2}; }; source <(spray completion zsh); words=(spray etcd ba) CURRENT=3; set-off() { _spray; }; set-off`,
		"fish": `spray completion fish | source; complete --do-complete 'spray etcd ba'`,
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			cmd := exec.Command(shell, "-c", script)
			cmd.Env = sprayCommand(t).Env
			out, err := cmd.CombinedOutput()
			if err != nil || !strings.HasPrefix(string(out), "backup") || strings.Count(string(out), "\n") != 1 {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}

func TestManualHasEveryCommandAndFlag(t *testing.T) {
	manual := Manual(Build{Version: "v1.2.3"})
	for _, c := range commands() {
		mustHave(t, manual, "## spray "+c.name, c.examples[0])
		for _, s := range c.listed() {
			for _, f := range s.flags {
				if _, usage := describeFlag(f); usage != "" {
					mustHave(t, manual, "--"+f.Names()[0])
				}
			}
		}
	}
}
