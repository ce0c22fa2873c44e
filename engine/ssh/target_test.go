package ssh

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSplitArgs(t *testing.T) {
	for text, want := range map[string][]string{
		" \t\n":                                nil,
		`-o ProxyCommand="ssh -W %h:%p 'a b'"`: {"-o", "ProxyCommand=ssh -W %h:%p 'a b'"},
		`a\ b '' "c\"d\e" 'f\' #g $HOME`:       {"a b", "", `c"d\e`, `f\`, "#g", "$HOME"},
	} {
		if got, err := SplitArgs(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{`-o "a`, `'`, `a\`} {
		if got, err := SplitArgs(text); err == nil {
			t.Errorf("%s gave %q", text, got)
		}
	}
}

func describe(t *target) string {
	text := t.login()
	if keys := t.settings["identityfile"]; keys != nil {
		text += fmt.Sprint(keys)
	}
	if t.jump != nil {
		return text + " via " + describe(t.jump)
	}
	return strings.TrimSpace(text + " " + t.command)
}

func TestResolve(t *testing.T) {
	home := emptyHome(t)
	writeFile(t, home+"/.ssh/config", `
Include conf.d/* absent
Match exec "test -f /x" host db
  User never
Host web? !web9   # a comment
  HostName=%h.example.com
  Port 2200
  IdentityFile "a key"
Match host *.example.com !originalhost web2
  IdentityFile matched
Host inner
  ProxyJump gate
Host loop
  ProxyJump loop
Host *
  User everyone
  UnknownKeyword is fine
`)
	writeFile(t, home+"/.ssh/conf.d/gate", "host gate\r\n\tuser keeper\r\n")
	writeFile(t, home+"/other", "User other")
	writeFile(t, home+"/broken", "\nUser")
	var warnings []string
	p := NewPool(Options{Warn: func(s string) { warnings = append(warnings, s) }})
	p.tune.systemDir = t.TempDir()
	bastion := &Config{Name: "bastion"}

	for _, tc := range []struct {
		config     Config
		args, want string
	}{
		{Config{Name: "db"}, "", "everyone@db:22"},
		{Config{Name: "x", Address: "fd00::1"}, "-4Cq", "everyone@[fd00::1]:22"},
		{Config{Name: "web1"}, "", "everyone@web1.example.com:2200[a key matched]"},
		{Config{Name: "web9"}, "-o Ciphers=aes128-ctr", "everyone@web9:22"},
		{Config{Name: "web1"}, "-p1 -l root -i k -oPort=2", "root@web1.example.com:1[k a key matched]"},
		{Config{Name: "db", Port: 3, User: "me", KeyFile: "own"}, "-p 1 -l root -i k", "me@db:3[own k]"},
		{Config{Name: "web1"}, "-F ~/other", "other@web1:22"},
		{Config{Name: "inner"}, "", "everyone@inner:22 via keeper@gate:22"},
		{Config{Name: "inner", Jump: bastion}, "", "everyone@inner:22 via everyone@bastion:22"},
		{Config{Name: "inner", Jump: bastion}, "-o ProxyCommand=none", "everyone@inner:22"},
		{Config{Name: "db"}, "-J a@one:1,ssh://b@[::1]:2", "everyone@db:22 via b@[::1]:2 via a@one:1"},
		{Config{Name: "db"}, `-o ProxyCommand="ssh -i 'k 1' -W [%h]:%p -q root@gate -p 7"`, "everyone@db:22 via root@gate:7[k 1]"},
		{Config{Name: "db"}, `-o ProxyCommand="ssh gate nc %h %p"`, "everyone@db:22 ssh gate nc db 22"},
		{Config{Name: "db"}, `-o ProxyCommand="ssh -K -W %h:%p gate"`, "everyone@db:22 ssh -K -W db:22 gate"},
		{Config{Name: "loop"}, "", "error: form a loop"},
		{Config{Name: "a;b"}, "", "error: not a host name"},
		{Config{Name: "db", Port: 70000}, "", "error: 1 to 65535"},
		{Config{Name: "db"}, "-o ProxyCommand=ssh gate", "error: in quotes"},
		{Config{Name: "db"}, "-o", "error: needs a value"},
		{Config{Name: "db"}, "-o Port", "error: Name=value"},
		{Config{Name: "db"}, "-Z", "error: not an option of ssh"},
		{Config{Name: "db"}, "-F ~/absent", "error: no such file"},
		{Config{Name: "db"}, "-F ~/broken", "error: broken:2"},
	} {
		var err error
		tc.config.Args, err = SplitArgs(tc.args)
		must(t, err)
		got, err := p.resolve(tc.config, 0)
		if part, bad := strings.CutPrefix(tc.want, "error: "); bad {
			wantText(t, err, part)
		} else if must(t, err); describe(got) != tc.want {
			t.Errorf("%s %s gave %s, want %s", tc.config.Name, tc.args, describe(got), tc.want)
		}
	}
	if len(warnings) != 2 || !strings.Contains(warnings[0], "config:3: spray does not evaluate Match exec") || !strings.Contains(warnings[1], "ciphers") {
		t.Errorf("warnings: %q", warnings)
	}
}
