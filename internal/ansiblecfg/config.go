// Package ansiblecfg reads those of Ansible's settings that bear on spray, from ansible.cfg and the environment.
package ansiblecfg

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spray/spray/engine/ssh"
)

// Config is what the environment says, or else the file. A field that neither sets is zero.
type Config struct {
	// File is the one that was read, if any. General says that it is the user's or the machine's, and not a project's.
	File    string
	General bool

	Inventory []string
	// InventoryOrigin is the variable, or the file and line, that gives Inventory.
	InventoryOrigin string

	User, KeyFile, VaultPasswordFile string
	AskVaultPassword                 bool
	Port, Forks, TimeoutSeconds      int

	// The options for OpenSSH, split into words.
	SSHArgs, SSHCommonArgs, SSHExtraArgs []string

	// Warnings name what was passed over.
	Warnings []string

	sections sections
	errs     []error
}

// Load finds the file as Ansible does, and reads it. There need be none.
func Load() (*Config, error) {
	c := &Config{}
	if c.File = c.find(); c.File != "" {
		text, err := readText(c.File)
		if err == nil {
			c.sections, err = parse(c.File, text)
		}
		if err != nil {
			return nil, fmt.Errorf("%w (to go on without the file, set %s=%s)", err, Variable, os.DevNull)
		}
	}
	inventory := c.lookUp("ANSIBLE_INVENTORY defaults.inventory")
	c.Inventory, c.InventoryOrigin = inventory.paths(), inventory.origin
	c.User = c.line("ANSIBLE_REMOTE_USER defaults.remote_user").text
	c.KeyFile = c.line("ANSIBLE_PRIVATE_KEY_FILE defaults.private_key_file").path()
	c.VaultPasswordFile = c.line("ANSIBLE_VAULT_PASSWORD_FILE defaults.vault_password_file").path()
	c.AskVaultPassword = c.lookUp("ANSIBLE_ASK_VAULT_PASS defaults.ask_vault_pass").isOn()
	c.Port = c.number("ANSIBLE_REMOTE_PORT defaults.remote_port", math.MaxUint16)
	c.Forks = c.number("ANSIBLE_FORKS defaults.forks", math.MaxInt32)
	c.TimeoutSeconds = c.number("ANSIBLE_SSH_TIMEOUT ANSIBLE_TIMEOUT ssh_connection.timeout defaults.timeout", math.MaxInt32)
	c.SSHArgs = c.options("ANSIBLE_SSH_ARGS ssh_connection.ssh_args")
	c.SSHCommonArgs = c.options("ANSIBLE_SSH_COMMON_ARGS ssh_connection.ssh_common_args")
	c.SSHExtraArgs = c.options("ANSIBLE_SSH_EXTRA_ARGS ssh_connection.ssh_extra_args")
	c.checkUnfollowed()
	return c, errors.Join(c.errs...)
}

// checkUnfollowed warns of the settings with which Ansible would read the inventory, or become root, in another way.
func (c *Config) checkUnfollowed() {
	if s := c.lookUp("ANSIBLE_HASH_BEHAVIOUR defaults.hash_behaviour"); s.text == "merge" {
		c.warnf("%s: spray does not merge maps: the stronger one replaces the other; join them with the filter combine", s)
	}
	if s := c.lookUp("ANSIBLE_JINJA2_NATIVE defaults.jinja2_native"); s.isOn() {
		c.warnf("%s: spray does not follow it, so a number that a template works out is text", s)
	}
	if s := c.lookUp("ANSIBLE_BECOME_METHOD privilege_escalation.become_method"); s.text != "" && !strings.HasSuffix(s.text, "sudo") {
		c.warnf("%s: spray becomes root with sudo", s)
	}
	if s := c.lookUp("ANSIBLE_VAULT_IDENTITY_LIST defaults.vault_identity_list"); s.text != "" && c.VaultPasswordFile == "" {
		c.warnf("%s: spray does not read it; name the one password's file in vault_password_file", s)
	}
}

func (c *Config) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

// setting is a value with its place.
type setting struct {
	text   string
	origin string // the environment's variable, or file:line
	name   string // in the file
	dir    string // that a relative path starts from
}

// String returns the place and the name.
func (s setting) String() string { return strings.TrimSuffix(s.origin+": "+s.name, ": ") }

// lookUp returns the first of the places that is set. Each is a variable of the environment, or section.name.
func (c *Config) lookUp(places string) setting {
	for place := range strings.FieldsSeq(places) {
		section, name, inFile := strings.Cut(place, ".")
		// Empty options for OpenSSH are how those of the file are switched off.
		if text, set := os.LookupEnv(place); !inFile && (text != "" || set && strings.HasSuffix(place, "_ARGS")) {
			return setting{text: text, origin: place}
		}
		if e := c.sections.get(section, name); inFile && e != nil {
			s := setting{unquote(strings.TrimSpace(e.text)), fmt.Sprintf("%s:%d", c.File, e.line), name, filepath.Dir(c.File)}
			if !utf8.ValidString(s.text) {
				c.refuse(s, "is not valid UTF-8; save the file as UTF-8")
			}
			return s
		}
	}
	return setting{}
}

func (c *Config) refuse(s setting, format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf("%s %s", s, fmt.Sprintf(format, args...)))
}

func unquote(s string) string {
	if n := len(s); n > 1 && (s[0] == '"' || s[0] == '\'') && s[n-1] == s[0] && !strings.Contains(s[1:n-1], s[:1]) {
		return s[1 : n-1]
	}
	return s
}

// line is lookUp for a value that has one line and no comment. Ansible would take both for a part of the value.
func (c *Config) line(places string) setting {
	s := c.lookUp(places)
	switch {
	case s.name == "":
	case strings.Contains(s.text, "\n"):
		c.refuse(s, "goes on in the next line, because that is indented further; indent both alike")
		s.text = ""
	case strings.Contains(s.text, " #") || strings.Contains(s.text, "\t#"):
		c.refuse(s, "has a # comment, which Ansible takes for a part of the value; start it with ; or move it to a line of its own")
		s.text = ""
	}
	return s
}

func (c *Config) number(places string, most int) int {
	s := c.line(places)
	if s.text == "" {
		return 0
	}
	n, err := strconv.Atoi(strings.TrimSpace(s.text))
	if err != nil || n < 1 || n > most {
		c.refuse(s, "is %q; give a whole number from 1 to %d", s.text, most)
	}
	return n
}

func (c *Config) options(places string) []string {
	s := c.lookUp(places)
	words, err := ssh.SplitArgs(s.text)
	if err != nil {
		c.refuse(s, "cannot be read: %v", err)
	}
	return words
}

func (s setting) isOn() bool {
	return slices.Contains([]string{"y", "yes", "on", "1", "true", "t"}, strings.ToLower(s.text))
}

func (s setting) path() string {
	path := expand(s.text)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.dir, path)
}

// paths reads a list with commas between its items.
func (s setting) paths() (paths []string) {
	for item := range strings.SplitSeq(s.text, ",") {
		if s.text = unquote(strings.TrimSpace(item)); s.text != "" {
			paths = append(paths, s.path())
		}
	}
	return paths
}
