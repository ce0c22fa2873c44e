package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spray/spray/internal/localfile"
)

// settings are a host's options. As in OpenSSH the first value wins, except
// that keys and certificates add up.
type settings map[string][]string

func (s settings) add(o option) {
	switch o.key {
	case "identityfile", "certificatefile":
		s[o.key] = append(s[o.key], o.words[0])
	case "proxyjump", "proxycommand":
		if !s.proxied() {
			s[o.key] = o.words
		}
	default:
		if s[o.key] == nil {
			s[o.key] = o.words
		}
	}
}

func (s settings) proxied() bool { return s["proxyjump"] != nil || s["proxycommand"] != nil }

func (s settings) get(key string) string {
	if len(s[key]) == 0 {
		return ""
	}
	return s[key][0]
}

func (s settings) yes(key string) bool {
	v := strings.ToLower(s.get(key))
	return v == "yes" || v == "true"
}

func (s settings) no(key string) bool {
	v := strings.ToLower(s.get(key))
	return v == "no" || v == "false" || v == "off"
}

// directive is a line of an ssh_config file.
type directive struct {
	option
	where    string
	included [][]directive // for Include, one list per file
}

// configFiles reads each ssh_config file once. The libraries for this format
// reject a whole file over one Match line, which stock systems have.
type configFiles struct {
	mu    sync.Mutex
	files map[string][]directive
	warn  func(string)
}

// load returns the directives of a file. It resolves relative Includes against dir.
func (c *configFiles) load(path, dir string) ([]directive, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lines, ok := c.files[path]; ok {
		return lines, nil
	}
	lines, err := readConfig(path, dir, 0)
	if err == nil {
		c.files[path] = lines
	}
	return lines, err
}

func readConfig(path, dir string, depth int) ([]directive, error) {
	if depth > 16 {
		return nil, fmt.Errorf("%s includes itself; remove the Include line that loops", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var lines []directive
	for i, text := range strings.Split(string(data), "\n") {
		if text = strings.TrimSpace(text); text == "" || text[0] == '#' {
			continue
		}
		d := directive{where: fmt.Sprintf("%s:%d", path, i+1)}
		if d.option, err = parseOption(text); err != nil {
			return nil, fmt.Errorf("%s: %w", d.where, err)
		}
		if d.key == "include" {
			if d.included, err = readIncludes(d.words, dir, depth+1); err != nil {
				return nil, err
			}
		}
		lines = append(lines, d)
	}
	return lines, nil
}

func readIncludes(patterns []string, dir string, depth int) ([][]directive, error) {
	var files [][]directive
	for _, pattern := range patterns {
		if pattern = localfile.ExpandHome(pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(dir, pattern)
		}
		paths, err := filepath.Glob(pattern)
		if err != nil {
			return nil, fmt.Errorf("include %s: %w", pattern, err)
		}
		for _, path := range paths {
			if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
				continue
			}
			lines, err := readConfig(path, dir, depth)
			if err != nil {
				return nil, err
			}
			files = append(files, lines)
		}
	}
	return files, nil
}

// apply calls add, which adds to s, for what the lines say about host.
func (c *configFiles) apply(lines []directive, host string, s settings, add func(option)) {
	active := true
	for _, d := range lines {
		switch {
		case d.key == "host":
			active = matchList(d.words, host)
		case d.key == "match":
			active = c.matches(d, host, s)
		case !active:
		case d.key == "include":
			for _, file := range d.included {
				c.apply(file, host, s, add)
			}
		default:
			add(d.option)
		}
	}
}

func (c *configFiles) matches(d directive, host string, s settings) bool {
	subjects := map[string]string{
		"host":         strings.ReplaceAll(cmp.Or(s.get("hostname"), host), "%h", host),
		"originalhost": host,
		"user":         cmp.Or(s.get("user"), localUser()),
		"localuser":    localUser(),
	}
	unknown := ""
	for words := d.words; len(words) > 0; {
		name, negated := strings.CutPrefix(strings.ToLower(words[0]), "!")
		name, patterns, joined := strings.Cut(name, "=")
		words = words[1:]
		met := name != "canonical"
		if name != "all" && name != "final" && name != "canonical" {
			if !joined && len(words) > 0 {
				patterns, words = words[0], words[1:]
			}
			subject, ok := subjects[name]
			if !ok {
				unknown = name
				continue
			}
			met = matchList(strings.Split(patterns, ","), subject)
		}
		if met == negated {
			return false
		}
	}
	if unknown != "" {
		c.warn(fmt.Sprintf("%s: spray does not evaluate Match %s, and skips this block", d.where, unknown))
	}
	return unknown == ""
}

// matchList applies OpenSSH's pattern lists: one must match, and no negated one.
func matchList(patterns []string, s string) bool {
	found := false
	for _, p := range patterns {
		p, negated := strings.CutPrefix(p, "!")
		if matchPattern(strings.ToLower(p), strings.ToLower(s)) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// matchPattern reports whether s matches. Only * and ? are special: brackets are literal in "[host]:port".
func matchPattern(pattern, s string) bool {
	p, i, star, resume := 0, 0, -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, i
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == s[i]):
			p, i = p+1, i+1
		case star >= 0:
			resume++
			p, i = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
