package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/internal/localfile"
)

// target is an SSH server with all its settings worked out.
type target struct {
	alias    string // the name that ssh would be given
	host     string
	port     int
	user     string
	password string
	settings settings
	jump     *target
	command  string // ProxyCommand; with jump set too, the fall-back for it
	timeout  time.Duration

	file string // of -F
	// fileIsDefault and proxyIsDefault say that these come from Config.DefaultArgs.
	fileIsDefault, proxyIsDefault bool
}

func (t *target) address() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }
func (t *target) login() string   { return t.user + "@" + t.address() }

// identity returns a key that is equal for targets that can share a connection.
func (t *target) identity() string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%q %q %q %q %s", t.login(), t.password, t.settings, t.command, t.jump.identity())
}

const maxJumps = 8

// unsafeName finds what would be syntax in a ProxyCommand or in known_hosts.
var unsafeName = regexp.MustCompile("^-|[\\s\\x00-\\x1f'\"`$;&<>|(){},*?!]")

func (p *Pool) resolve(c Config, depth int) (*target, error) {
	t := &target{alias: strings.Trim(cmp.Or(c.Address, c.Name), "[]"), password: c.Password, timeout: c.Timeout}
	if depth > maxJumps {
		return nil, fmt.Errorf("the jump hosts form a loop at %s; give that host \"ProxyJump none\"", t.alias)
	}
	err := p.gather(c, t)
	if err != nil {
		return nil, err
	}
	s := t.settings
	t.host = strings.ReplaceAll(cmp.Or(s.get("hostname"), t.alias), "%h", t.alias)
	t.user = cmp.Or(s.get("user"), localUser())
	if t.port, err = strconv.Atoi(cmp.Or(s.get("port"), "22")); err != nil || t.port < 1 || t.port > 65535 {
		return nil, fmt.Errorf("the SSH port %q is not a number from 1 to 65535", s.get("port"))
	}
	if t.host == "" || unsafeName.MatchString(t.host) || unsafeName.MatchString(t.alias) {
		return nil, fmt.Errorf("%q is not a host name or address; check ansible_host", t.host)
	}

	switch jumps, command := s.get("proxyjump"), s.get("proxycommand"); {
	case strings.EqualFold(jumps+command, "none"):
	case jumps != "":
		t.jump, err = p.resolve(t.lastJump(t.expand(jumps)), depth+1)
	case command != "":
		if strings.Contains(command, "%r") && unsafeName.MatchString(t.user) {
			return nil, fmt.Errorf("the user name %q cannot be put into a ProxyCommand; write it there in quotes instead of %%r", t.user)
		}
		t.command = t.expand(command)
		if jump, ok := t.jumpInCommand(); ok {
			t.jump, err = p.resolve(t.asDefaults(jump), depth+1)
		}
	case c.Jump != nil:
		t.jump, err = p.resolve(*c.Jump, depth+1)
	}
	return t, err
}

// readArgs parses a host's arguments, and warns of those that have no effect.
func (p *Pool) readArgs(args []string) (commandLine, error) {
	cl, err := parseArgs(args)
	if err != nil {
		return cl, err
	}
	if len(cl.operands) > 0 {
		return cl, fmt.Errorf("%q in the SSH arguments is no option; put a value with spaces in quotes", cl.operands[0])
	}
	for _, name := range cl.ignored {
		p.warn("spray ignores the SSH argument " + name)
	}
	return cl, nil
}

// gather collects t's settings, from the strongest source to the weakest.
func (p *Pool) gather(c Config, t *target) error {
	own, ownErr := p.readArgs(c.Args)
	defaults, defaultsErr := p.readArgs(c.DefaultArgs)
	if err := cmp.Or(ownErr, defaultsErr); err != nil {
		return err
	}
	s := settings{}
	for key, value := range map[string]string{"user": c.User, "identityfile": c.KeyFile, "port": strconv.Itoa(c.Port)} {
		if value != "" && (key != "port" || c.Port != 0) {
			s[key] = []string{value}
		}
	}
	for _, o := range own.options {
		s.add(o)
	}
	ownProxy := s.proxied()
	for _, o := range defaults.options {
		s.addDefault(o)
	}
	t.settings, t.file, t.fileIsDefault = s, cmp.Or(own.file, defaults.file), own.file == "" && defaults.file != ""
	t.proxyIsDefault = !ownProxy && (s.proxied() || t.fileIsDefault)
	if err := p.applyFiles(t); err != nil {
		return err
	}
	if c.Jump != nil && !ownProxy {
		delete(s, "proxyjump")
		delete(s, "proxycommand")
	}
	return nil
}

// applyFiles adds what OpenSSH's configuration files say.
func (p *Pool) applyFiles(t *target) error {
	userDir := localfile.ExpandHome("~/.ssh")
	files := [][2]string{{filepath.Join(userDir, "config"), userDir}, {filepath.Join(p.tune.systemDir, "ssh_config"), p.tune.systemDir}}
	if t.file == "none" {
		files = nil
	} else if t.file != "" {
		files = [][2]string{{localfile.ExpandHome(t.file), userDir}}
	}
	add := t.settings.add
	if t.fileIsDefault {
		add = t.settings.addDefault
	}
	for _, file := range files {
		lines, err := p.configs.load(file[0], file[1])
		if err != nil && (t.file != "" || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("cannot read the SSH configuration: %w", err)
		}
		p.configs.apply(lines, t.alias, t.settings, add)
	}
	return nil
}

// lastJump returns the last hop of a ProxyJump list.
func (t *target) lastJump(list string) Config {
	var args []string
	if i := strings.LastIndexByte(list, ','); i >= 0 {
		args, list = []string{"-J", list[:i]}, list[i+1:]
	}
	c := destination(list, args)
	if t.fileIsDefault {
		c.DefaultArgs = []string{"-F", t.file}
	} else if t.file != "" {
		c.Args = append(c.Args, "-F", t.file)
	}
	return c
}

// destination reads [ssh://][user@]host[:port].
func destination(text string, args []string) Config {
	text = strings.TrimPrefix(strings.TrimSpace(text), "ssh://")
	if i := strings.LastIndexByte(text, '@'); i >= 0 {
		args, text = append(args, "-l", text[:i]), text[i+1:]
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		args, text = append(args, "-p", port), host
	}
	return Config{Address: text, Args: args}
}

// jumpInCommand recognises "ssh -W %h:%p bastion", so that all hosts share one
// login there instead of starting one each.
func (t *target) jumpInCommand() (Config, bool) {
	words, err := SplitArgs(strings.TrimPrefix(t.command, "exec "))
	if err != nil || len(words) == 0 || filepath.Base(words[0]) != "ssh" || strings.ContainsAny(t.command, "$`;|&<>") {
		return Config{}, false
	}
	cl, err := parseArgs(words[1:])
	port := ":" + strconv.Itoa(t.port)
	if err != nil || len(cl.operands) != 1 || len(cl.ignored) > 0 || cl.forward != t.host+port && cl.forward != "["+t.host+"]"+port {
		return Config{}, false
	}
	var args []string
	if cl.file != "" {
		args = []string{"-F", cl.file}
	}
	for _, o := range cl.options {
		value := o.words[0]
		if o.key != "proxycommand" {
			value = `"` + strings.Join(o.words, `" "`) + `"`
		}
		args = append(args, "-o", o.key+"="+value)
	}
	return destination(cl.operands[0], args), true
}

// expand replaces OpenSSH's % tokens.
func (t *target) expand(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	return strings.NewReplacer("%%", "%", "%h", t.host, "%n", t.alias, "%p", strconv.Itoa(t.port), "%r", t.user,
		"%k", cmp.Or(t.settings.get("hostkeyalias"), t.alias), "%u", localUser(), "%d", localfile.ExpandHome("~"),
		"%i", strconv.Itoa(os.Getuid())).Replace(s)
}

var envReference = regexp.MustCompile(`\$\{\w+\}`)

// paths returns the files that an option names, or else the defaults.
func (t *target) paths(key string, defaults ...string) []string {
	names := t.settings[key]
	if names == nil {
		names = defaults
	}
	var paths []string
	for _, name := range names {
		if !strings.EqualFold(name, "none") {
			paths = append(paths, localfile.ExpandHome(envReference.ReplaceAllStringFunc(t.expand(name), os.ExpandEnv)))
		}
	}
	return paths
}

var localUser = sync.OnceValue(func() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
})
