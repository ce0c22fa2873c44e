package ssh

import (
	"slices"
	"strings"
	"testing"
)

func resolveWithDefaults(t *testing.T, c Config, args, defaults string) *target {
	t.Helper()
	p := NewPool(Options{Warn: func(s string) { t.Errorf("%s: warning: %s", defaults, s) }})
	p.tune.systemDir = t.TempDir()
	var err error
	c.Args, err = SplitArgs(args)
	must(t, err)
	c.DefaultArgs, err = SplitArgs(defaults)
	must(t, err)
	got, err := p.resolve(c, 0)
	must(t, err)
	return got
}

func TestDefaultArgsComeBetweenArgsAndTheFiles(t *testing.T) {
	writeFile(t, emptyHome(t)+"/.ssh/config", "User file\n")
	for _, tc := range []struct {
		config               Config
		args, defaults, want string
	}{
		{Config{Name: "db"}, "", "-l default -p 2 -J gate", "default@db:2 via file@gate:22"},
		{Config{Name: "db", Port: 1}, "-l own -J mine", "-l default -p 2 -J gate", "own@db:1 via file@mine:22"},
		{Config{Name: "db", Jump: &Config{Name: "bastion"}}, "", "-J gate", "file@db:22 via file@bastion:22"},
	} {
		if got := describe(resolveWithDefaults(t, tc.config, tc.args, tc.defaults)); got != tc.want {
			t.Errorf("%q over %q gave %s, want %s", tc.args, tc.defaults, got, tc.want)
		}
	}
}

func TestDefaultArgsNeverTurnHostKeyChecksOff(t *testing.T) {
	home := emptyHome(t)
	const off = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
	writeFile(t, home+"/lenient", "StrictHostKeyChecking off\nUserKnownHostsFile /dev/null\nGlobalKnownHostsFile none\n")
	writeFile(t, home+"/jumping", "Include "+home+"/lenient\nHost db\n  ProxyJump one,two\n")
	writeFile(t, home+"/commanding", "Host db\n  ProxyCommand ssh "+off+" -W %h:%p gate\n")
	checks := func(t *target) bool {
		return !t.settings.no("stricthostkeychecking") && t.settings["globalknownhostsfile"] == nil &&
			slices.Equal(t.paths("userknownhostsfile", "~/.ssh/known_hosts"), []string{home + "/.ssh/known_hosts"})
	}
	for args, servers := range map[string]int{
		off:                                 1,
		"-oSTRICTHOSTKEYCHECKING=False":     1,
		`-o "StrictHostKeyChecking no"`:     1,
		"-o UserKnownHostsFile=none":        1,
		"-o GlobalKnownHostsFile=/dev/null": 1,
		`-o "UserKnownHostsFile /dev/../dev/null ~/.ssh/known_hosts"`: 1,
		"-F ~/lenient":    1,
		"-F ~/jumping":    3,
		"-F ~/commanding": 2,
		`-o ProxyCommand="ssh ` + off + ` -W %h:%p gate"`:  2,
		`-o ProxyCommand="ssh -F ~/lenient -W %h:%p gate"`: 2,
	} {
		lenient := func(args, defaults string) (all, unchecked int) {
			for hop := resolveWithDefaults(t, Config{Name: "db"}, args, defaults); hop != nil; hop = hop.jump {
				if all++; !checks(hop) {
					unchecked++
				}
			}
			return all, unchecked
		}
		if all, unchecked := lenient("", args); all != servers || unchecked > 0 {
			t.Errorf("as defaults, %s leaves %d of %d servers unchecked", args, unchecked, all)
		}
		if _, unchecked := lenient(args, ""); unchecked == 0 {
			t.Errorf("as a host's own, %s has no effect", args)
		}
	}
	got := resolveWithDefaults(t, Config{Name: "db"}, "", `-o StrictHostKeyChecking=yes -o UserKnownHostsFile=ours -o ProxyCommand="ssh `+off+` gate nc %h %p"`)
	if !got.settings.yes("stricthostkeychecking") || got.settings.get("userknownhostsfile") != "ours" ||
		!strings.Contains(got.command, "StrictHostKeyChecking=accept-new -o UserKnownHostsFile=~/.ssh/known_hosts gate") {
		t.Errorf("%v, %s", got.settings, got.command)
	}
}
