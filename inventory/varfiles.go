package inventory

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

var varExtensions = []string{"", ".yml", ".yaml", ".json"}

// varDir is a directory beside a source, with the names in its group_vars and host_vars.
type varDir struct {
	path  string
	names map[string]bool // such as "group_vars/all.yml"
}

func (inv *Inventory) addVarDir(path string) error {
	if inv.dir == "" {
		inv.dir = absolute(path)
	}
	// Only the last mention of a directory matters, since it overrides the earlier ones.
	inv.varDirs = slices.DeleteFunc(inv.varDirs, func(d *varDir) bool { return absolute(d.path) == absolute(path) })
	d := &varDir{path: path, names: map[string]bool{}}
	for _, kind := range []string{"group_vars", "host_vars"} {
		at := Origin{File: filepath.Join(path, kind)}
		entries, err := os.ReadDir(at.File)
		if errors.Is(err, syscall.ENOTDIR) {
			inv.warn(at, "skipped, because it is not a directory")
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return at.wrap(err)
		}
		for _, e := range entries {
			d.names[kind+"/"+e.Name()] = true
		}
	}
	inv.varDirs = append(inv.varDirs, d)
	return nil
}

func (inv *Inventory) readGroupVars(g *group) error {
	g.files = make([]vars, len(inv.varDirs))
	for i, d := range inv.varDirs {
		g.files[i] = vars{}
		if err := inv.readEntity(g.files[i], d, "group_vars/"+g.name); err != nil {
			return err
		}
	}
	return nil
}

func (inv *Inventory) readHostVars(h *host) error {
	h.files = vars{}
	for _, d := range inv.varDirs {
		if err := inv.readEntity(h.files, d, "host_vars/"+h.name); err != nil {
			return err
		}
	}
	return nil
}

// readEntity reads the first of name, name.yml, name.yaml and name.json.
func (inv *Inventory) readEntity(into vars, d *varDir, name string) error {
	chosen := ""
	for _, ext := range varExtensions {
		if !d.names[name+ext] {
			continue
		}
		path := filepath.Join(d.path, name+ext)
		if chosen != "" {
			inv.warn(Origin{File: path}, "not read, because %s hides it, as in Ansible; merge the two", chosen)
			continue
		}
		read, err := inv.readVarPath(into, path, 0)
		if err != nil {
			return err
		}
		if read {
			chosen = path
		}
	}
	return nil
}

func (inv *Inventory) readVarPath(into vars, path string, depth int) (read bool, err error) {
	at := Origin{File: path}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		inv.warn(at, "skipped, because it is a broken link")
		return false, nil
	case err != nil:
		return false, at.wrap(err)
	case info.Mode().IsRegular():
		return true, inv.readVarFile(into, path)
	case !info.IsDir():
		return false, nil
	case depth > 0 && filepath.Ext(path) != "":
		inv.warn(at, "not read, because the directory's name has a dot")
		return false, nil
	case depth > maxDirDepth:
		return false, at.errorf("directories are nested more than %d deep; is there a loop of links?", maxDirDepth)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return false, at.wrap(err)
	}
	for _, e := range entries {
		switch name, inner := e.Name(), filepath.Join(path, e.Name()); {
		case name[0] == '.' || strings.HasSuffix(name, "~"):
		case e.IsDir() || slices.Contains(varExtensions, filepath.Ext(name)):
			if _, err := inv.readVarPath(into, inner, depth+1); err != nil {
				return false, err
			}
		case !notVariables.MatchString(name):
			inv.warn(Origin{File: inner}, unreadEnding)
		}
	}
	return true, nil
}

func (inv *Inventory) readVarFile(into vars, path string) error {
	doc, err := inv.readDocument(path)
	if err != nil {
		return err
	}
	return inv.readVarDocument(into, doc)
}

func (inv *Inventory) readVarDocument(into vars, doc document) error {
	root, err := inv.parseYAML(doc)
	if err != nil {
		return err
	}
	variables, err := inv.variablesOf(doc.file, root, "the top level")
	into.set(variables...)
	return err
}

// variablesOf returns the variables of n, which must be a map or blank. Errors call n what.
func (inv *Inventory) variablesOf(file string, n *yamldoc.Node, what string) ([]*variable, error) {
	if !n.IsMap() && !isBlank(n) {
		return nil, originIn(file, n.Line).errorf(`%s must be a map of variables ("name: value", with a space after the colon), not %s`, what, describe(n))
	}
	if err := inv.used.addDefinitions(len(n.Entries), originIn(file, n.Line)); err != nil {
		return nil, err
	}
	variables := make([]*variable, len(n.Entries))
	for i, e := range n.Entries {
		variables[i] = entryVariable(file, e)
		if err := checkInvisible(e.Key, variables[i].origin); err != nil {
			return nil, err
		}
	}
	return variables, nil
}

// checkInvisible refuses a name with an invisible character: it looks like another name, and would silently have no effect.
func checkInvisible(name string, at Origin) error {
	for _, r := range name {
		if r > unicode.MaxASCII && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r)) {
			return at.errorf("a name has the invisible character %U, as pasted text often does; type it again", r)
		}
	}
	return nil
}

func isBlank(n *yamldoc.Node) bool {
	l, ok := n.Value.(*py.List)
	return n.Value == nil || n.Value == "" || ok && len(l.Items) == 0
}

func describe(n *yamldoc.Node) string {
	switch n.Value.(type) {
	case nil:
		return "nothing"
	case *py.Dict:
		return "a map"
	case *py.List:
		return "a list"
	case bool:
		return "a boolean"
	case int, float64:
		return "a number"
	}
	if strings.Contains(n.Text, "\u00a0") {
		return "text with a no-break space (U+00A0)"
	}
	return "text"
}

func (inv *Inventory) readExtraVars(arg string) error {
	if err := inv.used.addBytes(len(arg), commandLine); err != nil {
		return err
	}
	switch arg = strings.TrimSpace(arg); {
	case arg == "":
		return nil
	case arg == "@":
		return commandLine.errorf("@ needs a file name right after it")
	case arg[0] == '@':
		return inv.readVarFile(inv.extra, localfile.ExpandHome(arg[1:]))
	case arg[0] == '{' || arg[0] == '[':
		return inv.readVarDocument(inv.extra, document{file: commandLine.File, text: arg})
	case arg[0] == '/' || arg[0] == '.':
		return commandLine.errorf("to read variables from a file, write -e @%s", arg)
	}
	words, err := splitAssignments(arg)
	if err != nil {
		return err
	}
	previous := ""
	for _, word := range words {
		name, value, ok := strings.Cut(py.Unescape(word), "=")
		switch {
		case ok && name != "":
		case previous != "":
			// The stray word is not shown: it may be the rest of a password.
			return commandLine.errorf(`what follows %[1]s is not name=value; quote a value that has spaces: -e "%[1]s='a b'"`, previous)
		default:
			return commandLine.errorf("%q is not name=value; -e takes name=value pairs with no space around =, JSON, or @file", word)
		}
		if err := checkInvisible(name, commandLine); err != nil {
			return err
		}
		v := newVariable(name, unquote(strings.TrimSpace(value)), "", commandLine)
		if err := inv.used.addVariable(v); err != nil {
			return err
		}
		inv.extra.set(v)
		previous = name
	}
	return nil
}

// splitAssignments splits at white space outside quotes and templates, and keeps the quotes.
func splitAssignments(s string) ([]string, error) {
	var words []string
	var quote byte
	start, depth := 0, 0
	for i := 0; i < len(s); i++ {
		c, pair := s[i], s[i:min(i+2, len(s))]
		switch {
		case (c == '"' || c == '\'') && (i == 0 || s[i-1] != '\\') && (quote == 0 || quote == c):
			quote ^= c
		case quote != 0:
		case pair == "{{" || pair == "{%" || pair == "{#":
			depth++
			i++
		case depth > 0 && (pair == "}}" || pair == "%}" || pair == "#}"):
			depth--
			i++
		case depth == 0 && (c == ' ' || c == '\n' || c == '\t'):
			if word := s[start:i]; word != "" && word != `\` {
				words = append(words, word)
			}
			start = i + 1
		}
	}
	if quote != 0 || depth > 0 {
		return nil, commandLine.errorf("a quote or a template is not closed")
	}
	return append(words, s[start:]), nil
}

func unquote(s string) string {
	if n := len(s); n > 1 && s[0] == s[n-1] && (s[0] == '"' || s[0] == '\'') && s[n-2] != '\\' {
		return s[1 : n-1]
	}
	return s
}
