package inventory

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
)

var (
	iniSection   = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	iniComment   = regexp.MustCompile(`\s[#;]`)
	iniGroupName = regexp.MustCompile(`^([^:\]\s]+)\s*(?:#.*)?$`)
)

type iniReader struct {
	inv   *Inventory
	doc   document
	file  string // absolute
	group *group
	kind  string
	// pending holds the groups that are used before their own section, in order.
	pending   []*pendingGroup
	undefined map[string]*pendingGroup
}

type pendingGroup struct {
	name    string
	at      Origin
	parents []*group
}

func (inv *Inventory) readINI(doc document) error {
	r := iniReader{inv: inv, doc: doc, file: absolute(doc.file), group: inv.ungrouped, kind: "hosts", undefined: map[string]*pendingGroup{}}
	for number, line := range numberedLines(doc.text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if err := r.line(line, Origin{File: doc.file, Line: number}); err != nil {
			return err
		}
	}
	for _, p := range r.pending {
		switch {
		case r.undefined[p.name] == nil:
		case len(p.parents) == 0:
			return p.at.errorf("[%[1]s:vars] is for a group that is not defined; correct the name, or add a [%[1]s] section", p.name)
		default:
			return p.at.errorf("[%s:children] names the group %[2]q, which is not defined; correct the name, or add a [%[2]s] section", p.parents[0].name, p.name)
		}
	}
	return nil
}

func (r *iniReader) line(line string, at Origin) error {
	if len(line) > maxINILine {
		return at.errorf("the line is longer than %d MiB", maxINILine>>20)
	}
	if err := r.inv.used.values.Spend(1, at.Line); err != nil {
		return placeInFile(at.File, err)
	}
	if m := iniSection.FindStringSubmatch(line); m != nil {
		return r.section(m[1], cmp.Or(m[2], "hosts"), at)
	}
	switch {
	case line[0] == '[' && line[len(line)-1] == ']':
		return at.errorf("%s is not a valid section: write [group], [group:children] or [group:vars], without spaces", line)
	case line[0] == '[' && !strings.Contains(line, "]"):
		return at.errorf("the section header has no closing ]")
	case strings.HasPrefix(line, "<<<<<<<"):
		return at.errorf("the file has an unresolved merge conflict")
	case strings.HasPrefix(line, "//"):
		return at.errorf("// does not start a comment: use # in INI and YAML, and none in JSON")
	case r.kind == "vars":
		return r.groupVariable(line, at)
	case r.kind == "children":
		return r.child(line, at)
	}
	return r.host(line, at)
}

func (r *iniReader) groupVariable(line string, at Origin) error {
	name, text, ok := strings.Cut(line, "=")
	if name, text = strings.TrimSpace(name), strings.TrimSpace(text); !ok || name == "" {
		return at.errorf("a line under [%s:vars] must be name=value", r.group.name)
	}
	if err := checkInvisible(name, at); err != nil {
		return err
	}
	v, err := r.variable(name, text, at)
	if err != nil {
		return err
	}
	if v.raw == text && iniComment.MatchString(text) {
		r.inv.warn(at, "what looks like a comment is part of the value of %s, as in Ansible; move it to a line of its own", name)
	}
	return r.group.set(v)
}

func (r *iniReader) section(name, kind string, at Origin) error {
	if kind != "hosts" && kind != "children" && kind != "vars" {
		return at.errorf("[%s:%s] is not a kind of section: only :children and :vars may follow the group's name", name, kind)
	}
	if err := checkInvisible(name, at); err != nil {
		return err
	}
	if kind == "vars" && r.inv.groups[name] == nil {
		r.markPending(name, at)
	}
	r.group, r.kind = r.inv.ensureGroup(name, at), kind
	if p := r.undefined[name]; p != nil && kind != "vars" {
		delete(r.undefined, name)
		for _, parent := range p.parents {
			if err := parent.addChild(r.group, p.at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *iniReader) markPending(name string, at Origin) *pendingGroup {
	if r.undefined[name] == nil {
		r.undefined[name] = &pendingGroup{name: name, at: at}
		r.pending = append(r.pending, r.undefined[name])
	}
	return r.undefined[name]
}

func (r *iniReader) child(line string, at Origin) error {
	m := iniGroupName.FindStringSubmatch(line)
	if m == nil {
		return at.errorf("a line under [%[1]s:children] must be one group's name; hosts belong under [%[1]s]", r.group.name)
	}
	if err := checkInvisible(m[1], at); err != nil {
		return err
	}
	if child := r.inv.groups[m[1]]; child != nil {
		return r.group.addChild(child, at)
	}
	p := r.markPending(m[1], at)
	p.parents = append(p.parents, r.group)
	return nil
}

func (r *iniReader) host(line string, at Origin) error {
	words, cut, err := shellWords(line)
	if err != nil {
		return at.wrap(err)
	}
	name := words[0]
	if err := checkInvisible(name, at); err != nil {
		return err
	}
	switch {
	case strings.HasSuffix(name, ":") && !isAddress(name), name == "---":
		return at.errorf("%q looks like YAML, but the file began as INI", name)
	case strings.Contains(name, "="):
		variable, _, _ := strings.Cut(name, "=")
		r.inv.warn(at, "%s=... is read as a host's name, as in Ansible; a group's variables go under [%s:vars]", variable, r.group.name)
	case iniSection.MatchString(name) && !hostRange.MatchString(name):
		return at.errorf("only a # comment may follow the section header %s", name)
	}
	var variables []*variable
	for _, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		if !ok && strings.HasPrefix(word, ";") {
			return at.errorf("host %s: a comment after a host starts with #, not with ;", name)
		}
		if !ok || key == "" {
			// The stray word is not shown: it may be the rest of a password.
			after := "the name"
			if len(variables) > 0 {
				after = variables[len(variables)-1].name
			}
			return at.errorf("host %s: what follows %s is not name=value; leave no space around =, and put plain quotes around a value that has spaces", name, after)
		}
		if err := checkInvisible(key, at); err != nil {
			return err
		}
		if before, _, ok := strings.Cut(value, "="); ok && strings.Contains(before, "\u00a0") {
			return at.errorf("host %s: a no-break space (U+00A0) follows the value of %s; replace it with a plain one", name, key)
		}
		v, err := r.variable(key, value, at)
		if err != nil {
			return err
		}
		variables = append(variables, v)
	}
	if cut {
		r.inv.warn(at, "host %s: a # inside a word starts a comment, so the rest of the line is dropped; quote the value to keep it", name)
	}
	return r.inv.addHosts(name, r.group, at, r.file, variables)
}

// variable reads a value as a Python literal, or else as text.
func (r *iniReader) variable(name, text string, at Origin) (*variable, error) {
	value, ok := py.Literal(text, false)
	if !ok {
		value = text
	}
	if r.doc.encrypted {
		r.inv.recordSecretVariable(name, value)
	}
	typed, _, _ := strings.Cut(text, "#")
	v := newVariable(name, value, strings.TrimSpace(typed), at)
	return v, r.inv.used.addVariable(v)
}

// shellWords splits line as Python's shlex does with comments on. Unlike in a shell, # also ends a word; cut reports that it did.
func shellWords(line string) (words []string, cut bool, err error) {
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(line) && !cut; i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(line) {
				return nil, false, errors.New("the line ends in a backslash, but a host's line cannot be continued")
			}
			if quote == '"' && line[i] != '"' && line[i] != '\\' {
				word = append(word, c)
			}
			word, inWord = append(word, line[i]), true
		case (c == '"' || c == '\'') && (quote == 0 || quote == c):
			quote ^= c
			inWord = true
		case quote == 0 && c == '#':
			if cut = inWord; !cut {
				return words, false, nil
			}
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = word[:0], false
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return nil, false, errors.New("a quote is not closed")
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, cut, nil
}
