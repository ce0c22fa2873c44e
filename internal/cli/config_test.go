package cli

import (
	"flag"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/ansiblecfg"
	"github.com/spray/spray/internal/ui"
)

func TestVariablesBeatFlagsWhichBeatAnsibleCfg(t *testing.T) {
	for _, name := range []string{"REMOTE_USER", "REMOTE_PORT", "PRIVATE_KEY_FILE", "FORKS", "TIMEOUT", "SSH_TIMEOUT", "SSH_ARGS", "SSH_COMMON_ARGS", "SSH_EXTRA_ARGS"} {
		t.Setenv("ANSIBLE_"+name, "")
		if err := os.Unsetenv("ANSIBLE_" + name); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv(ansiblecfg.Variable, write(t, "[defaults]\nremote_user=cfg\nprivate_key_file=/cfg\nremote_port=2\nforks=3\ntimeout=300\nhost_key_checking=False\n"+
		"[ssh_connection]\nssh_args=-C\nssh_common_args=-4\n"))
	const rest = "-p 2 -o ConnectTimeout=300"
	hosts := write(t, "[kube_control_plane]\nplain\nown ansible_user=own ansible_private_key_file=/own ansible_ssh_args=-q ansible_ssh_timeout=7\n[etcd]\nplain\n")
	words := func(text string) []string {
		words, _ := ssh.SplitArgs(text)
		return words
	}
	for flags, want := range map[string]struct {
		forks      int
		plain, own ssh.Config
	}{
		"": {3,
			ssh.Config{Name: "plain", User: "cfg", KeyFile: "/cfg", DefaultArgs: words("-C -4 " + rest)},
			ssh.Config{Name: "own", User: "own", KeyFile: "/own", Args: words("-q"), DefaultArgs: words("-4 " + rest), Timeout: 7 * time.Second}},
		"--user=flag --private-key=/flag --forks=9 --ssh-common-args=-6": {9,
			ssh.Config{Name: "plain", User: "flag", KeyFile: "/flag", Args: words("-6"), DefaultArgs: words("-C " + rest)},
			ssh.Config{Name: "own", User: "own", KeyFile: "/own", Args: words("-q -6"), DefaultArgs: words(rest), Timeout: 7 * time.Second}},
	} {
		set := flag.NewFlagSet("", flag.ContinueOnError)
		for _, f := range connectionFlags().flags {
			if err := f.Apply(set); err != nil {
				t.Fatal(err)
			}
		}
		if err := set.Parse(words(flags)); err != nil {
			t.Fatal(err)
		}
		c := &call{line: &line{}, flags: cli.NewContext(nil, set, nil), gentle: t.Context(), ui: ui.New(io.Discard, io.Discard, ui.Options{}), redactor: &ui.Redactor{}}
		if err := c.read(c.flags); err != nil {
			t.Fatal(err)
		}
		c.inventories = []string{hosts}
		inv, err := c.load()
		if c.liftMemoryLimit(); err != nil {
			t.Fatal(err)
		}
		source, err := c.open(inv, c.identity())
		if err != nil || c.forks != want.forks {
			t.Fatalf("%q: %d forks, %v", flags, c.forks, err)
		}
		machines := source.Machines()
		if diff := cmp.Diff([]ssh.Config{want.own, want.plain}, []ssh.Config{machines[0].SSH, machines[1].SSH}); diff != "" {
			t.Errorf("%q (-want +got):\n%s", flags, diff)
		}
	}
}

// The settings are of the kind that Kubespray ships.
func TestAnsibleCfgWithoutHostKeyChecksPassesQuietly(t *testing.T) {
	config := write(t, "[defaults]\nhost_key_checking=False\nlibrary=./absent\n[ssh_connection]\n"+
		"ssh_args = -o ControlPersist=1m -o ConnectionAttempts=9 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null\n")
	hosts := write(t, closedInventory(t))
	said := func(env ...string) string {
		cmd := sprayCommand(t, "exec", "cp1", "-i", hosts, "-o", "json", "--", "true")
		cmd.Env = append(cmd.Env, env...)
		var stderr strings.Builder
		if cmd.Stderr = &stderr; statusOf(cmd.Run()) != exitFailed {
			t.Errorf("the closed port did not fail the command: %s", &stderr)
		}
		return stderr.String()
	}
	if with, without := said(ansiblecfg.Variable+"="+config), said(); with != without {
		t.Errorf("with the file:\n%s\nwithout it:\n%s", with, without)
	}
}
