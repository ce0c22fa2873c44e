package ansiblecfg

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spray/spray/internal/localfile"
)

// Variable names the file to read in place of all others.
const Variable = "ANSIBLE_CONFIG"

const (
	fileName = "ansible.cfg"
	homeFile = "~/.ansible.cfg"
	maxSize  = 1 << 20
)

// SystemFile is the last place that is looked at. Tests replace it.
var SystemFile = "/etc/ansible/ansible.cfg"

// find returns the first of Ansible's places that has a file, or "".
func (c *Config) find() string {
	if path := os.Getenv(Variable); path != "" {
		if path = expand(path); isDir(path) {
			path = filepath.Join(path, fileName)
		}
		if exists(path) {
			return path
		}
		c.warnf("%s: there is no file %s, so the usual places are tried", Variable, path)
	}
	if here, err := os.Stat("."); err == nil && exists(fileName) {
		if here.Mode()&0o002 == 0 {
			return fileName
		}
		c.warnf("%s is not read, because anyone may write to this directory; run chmod o-w on the directory, or name the file in %s", fileName, Variable)
	}
	for _, path := range []string{localfile.ExpandHome(homeFile), SystemFile} {
		if exists(path) {
			c.General = true
			return path
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

var envReference = regexp.MustCompile(`\$(?:\w+|\{\w+\})`)

// expand fills in ~, the environment's variables and {{CWD}}. A variable that is unset stays as it is written.
func expand(path string) string {
	if here, err := os.Getwd(); err == nil {
		path = strings.ReplaceAll(path, "{{CWD}}", here)
	}
	return localfile.ExpandHome(envReference.ReplaceAllStringFunc(path, func(reference string) string {
		if value, ok := os.LookupEnv(strings.Trim(reference, "${}")); ok {
			return value
		}
		return reference
	}))
}

// entry is a value with the line of its name.
type entry struct {
	text string
	line int
}

// sections holds a file's entries by section and name.
type sections map[string]map[string]*entry

// get returns an entry of the section, else of [DEFAULT], or nil.
func (s sections) get(section, name string) *entry {
	if e := s[section][name]; e != nil || s[section] == nil {
		return e
	}
	return s["DEFAULT"][name]
}

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxSize+4), textunicode.BOMOverride(transform.Nop)))
	if info, statErr := f.Stat(); len(data) > maxSize || statErr == nil && info.Size() > maxSize {
		return "", fmt.Errorf("%s: larger than the limit of %d MiB", path, maxSize>>20)
	}
	// Ctrl-Z is the end-of-file mark of DOS tools.
	return strings.TrimSuffix(lineEnds.Replace(string(data)), "\x1a"), err
}

var (
	header        = regexp.MustCompile(`^\[(.+)\]`)
	assignment    = regexp.MustCompile(`^([^=:]+?)\s*[=:]\s*(.*)$`)
	inlineComment = regexp.MustCompile(`\s;.*`)
)

// parser reads the format of Python's configparser, as Ansible sets that up.
type parser struct {
	all     sections
	section map[string]*entry
	last    *entry // which a line that is indented further continues
	indent  int
}

func parse(path, text string) (sections, error) {
	p := parser{all: sections{}}
	for i, line := range strings.Split(text, "\n") {
		if err := p.line(strings.TrimLeft(line, "\ufeff"), i+1); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return p.all, nil
}

// line reads one line. Its errors do not quote it, since it may hold a secret of another tool.
func (p *parser) line(line string, number int) error {
	indent := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
	switch line = strings.TrimSpace(line); {
	case strings.Contains(line, "\x00"):
		return errors.New("this is not a text file: it has a zero byte; save it as UTF-8")
	case line == "" || line[0] == '#' || line[0] == ';':
		return nil
	}
	line = strings.TrimSpace(inlineComment.ReplaceAllString(line, ""))
	if p.last != nil && indent > p.indent {
		p.last.text += "\n" + line
		return nil
	}
	p.indent = indent
	if m := header.FindStringSubmatch(line); m != nil {
		if p.all[m[1]] == nil {
			p.all[m[1]] = map[string]*entry{}
		}
		p.section, p.last = p.all[m[1]], nil
		return checkInvisible(m[1])
	}
	m := assignment.FindStringSubmatch(line)
	switch {
	case m == nil:
		return errors.New("the line is neither a [section] nor name = value")
	case p.section == nil:
		return errors.New("a setting comes before the first section; put [defaults] above it")
	}
	name := strings.ToLower(strings.TrimSpace(m[1]))
	if earlier := p.section[name]; earlier != nil {
		return fmt.Errorf("%s is also set on line %d; keep one", name, earlier.line)
	}
	p.last = &entry{strings.TrimSpace(m[2]), number}
	p.section[name] = p.last
	return checkInvisible(name)
}

// checkInvisible refuses a name that looks like another, and so would silently have no effect.
func checkInvisible(name string) error {
	for _, r := range name {
		if unicode.Is(unicode.Cf, r) {
			return fmt.Errorf("a name has the invisible character %U, as pasted text often does; type it again", r)
		}
	}
	return nil
}
