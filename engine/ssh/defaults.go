package ssh

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/localfile"
)

// keepingChecks returns o without what would turn the check of host keys off. It is not ok if nothing is left.
func keepingChecks(o option) (_ option, ok bool) {
	switch o.key {
	case "stricthostkeychecking":
		return o, !settings{o.key: o.words}.no(o.key)
	case "userknownhostsfile", "globalknownhostsfile":
		o.words = slices.DeleteFunc(slices.Clone(o.words), forgetsKeys)
		return o, len(o.words) > 0
	case "proxycommand":
		command := lenientInCommand.ReplaceAllString(o.words[0], "${1}accept-new")
		o.words = []string{forgetfulInCommand.ReplaceAllString(command, "${1}~/.ssh/known_hosts")}
	}
	return o, true
}

// These find the same options in a ProxyCommand, which may be run as it is.
var (
	lenientInCommand   = regexp.MustCompile(`(?i)(StrictHostKeyChecking[\s="'\\]+)(?:no|off|false)\b`)
	forgetfulInCommand = regexp.MustCompile(`(?i)(UserKnownHostsFile[\s="'\\]+)(?:/dev/\w+|none\b)`)
)

// forgetsKeys reports whether a known_hosts file is none, or a device such as /dev/null.
func forgetsKeys(name string) bool {
	info, err := os.Stat(localfile.ExpandHome(envReference.ReplaceAllStringFunc(name, os.ExpandEnv)))
	return strings.EqualFold(name, "none") || strings.EqualFold(name, "nul") || err == nil && !info.Mode().IsRegular()
}

// addDefault is add for an option of Config.DefaultArgs, or of the file that those name.
func (s settings) addDefault(o option) {
	if o, ok := keepingChecks(o); ok {
		s.add(o)
	}
}

// asDefaults returns the jump host c with all its options as defaults, if those of the host behind it led there.
func (t *target) asDefaults(c Config) Config {
	if t.proxyIsDefault {
		c.Args, c.DefaultArgs = nil, c.Args
	}
	return c
}
