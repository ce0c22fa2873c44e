package inventory

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/jinja"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/vault"
)

// lookupCall is one use of lookup() or query().
type lookupCall struct {
	*evaluation
	options map[string]any
}

// Lookup runs a look-up plugin for a template.
func (e *evaluation) Lookup(name string, terms []any, options map[string]any) ([]any, error) {
	call := lookupCall{e, options}
	if name == "first_found" {
		return call.firstFound(terms)
	}
	plugin := map[string]func(term string) ([]any, error){
		"env":                 call.env,
		"file":                call.file(true),
		"unvault":             call.file(false),
		"fileglob":            call.fileglob,
		"template":            call.templateFile,
		"password":            call.password,
		"pipe":                call.pipe,
		"vars":                call.vars,
		"varnames":            call.varNames,
		"lines":               call.lines,
		"inventory_hostnames": call.hostnames,
	}[name]
	if plugin == nil {
		return nil, fmt.Errorf("the look-up %s is not supported; use env, file, fileglob, first_found, inventory_hostnames, lines, password, pipe, template, unvault, varnames or vars", name)
	}
	var found []any
	for _, term := range terms {
		values, err := plugin(py.Str(term))
		if err != nil {
			return nil, fmt.Errorf("lookup('%s'): %w", name, err)
		}
		found = append(found, values...)
	}
	return found, nil
}

func (c lookupCall) env(term string) ([]any, error) {
	name, _, _ := strings.Cut(strings.TrimSpace(term), " ")
	if value, ok := os.LookupEnv(name); ok {
		return []any{value}, nil
	}
	if fallback, ok := c.options["default"]; ok {
		return []any{fallback}, nil
	}
	return []any{""}, nil
}

func (c lookupCall) vars(name string) ([]any, error) {
	value, err := c.Resolve(name)
	if undefined, ok := value.(*jinja.Undefined); ok {
		if value, ok = c.options["default"]; !ok {
			err = undefined.Err
		}
	}
	return []any{value}, err
}

// varNames returns the names of the inventory's variables that a pattern finds, sorted.
func (c lookupCall) varNames(pattern string) ([]any, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	c.PerHost()
	return py.Strings(slices.DeleteFunc(c.scope.Names(), func(name string) bool { return !re.MatchString(name) })).Items, nil
}

func (c lookupCall) hostnames(pattern string) ([]any, error) {
	names, _ := c.scope.inv.Match(pattern) // here Ansible's answer to no match is an empty list
	return py.Strings(names).Items, nil
}

// locate finds a relative path. Ansible starts from the playbook; the working directory
// stands in for that, and the inventory's directory comes after it.
func (c lookupCall) locate(path, subdirectory string) string {
	if path = localfile.ExpandHome(path); filepath.IsAbs(path) {
		return path
	}
	for _, dir := range []string{subdirectory, ".", filepath.Join(c.scope.inv.Dir(), subdirectory), c.scope.inv.Dir()} {
		if _, err := os.Stat(filepath.Join(dir, path)); err == nil {
			return filepath.Join(dir, path)
		}
	}
	return path
}

func (c lookupCall) read(path, subdirectory string) (string, error) {
	data, err := readFile(c.scope.inv.ctx, c.locate(path, subdirectory))
	if err == nil && vault.IsEncrypted(string(data)) {
		return c.scope.inv.decryptValue(string(data))
	}
	return string(data), err
}

func (c lookupCall) file(strip bool) func(string) ([]any, error) {
	return func(path string) ([]any, error) {
		text, err := c.read(path, "files")
		if c.options["lstrip"] == true {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if strip && c.options["rstrip"] != false {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		}
		return []any{text}, err
	}
}

func (c lookupCall) firstFound(terms []any) (found []any, err error) {
	py.Walk(py.NewList(terms...), func(term any) {
		path := c.locate(py.Str(term), "files")
		if _, err := os.Stat(path); err == nil && found == nil {
			found = []any{absolute(path)}
		}
	})
	if slices.ContainsFunc(terms, func(term any) bool { return py.TypeName(term) == "dict" }) {
		return nil, errors.New("lookup('first_found') takes only paths here, not a map of files and paths")
	}
	if found == nil && c.options["skip"] != true {
		err = errors.New("lookup('first_found'): none of the files exists")
	}
	return found, err
}

func (c lookupCall) fileglob(pattern string) (found []any, err error) {
	paths, err := filepath.Glob(filepath.Join(c.locate(filepath.Dir(pattern), "files"), filepath.Base(pattern)))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			found = append(found, absolute(path))
		}
	}
	return found, err
}

func (c lookupCall) templateFile(path string) ([]any, error) {
	text, err := c.read(path, "templates")
	if err != nil {
		return nil, err
	}
	// As a variable of its own, the file comes under the limit on recursion.
	v := newVariable(path, text, "", Origin{File: path})
	c.result.perHost = true
	r, err := c.scope.evaluate(v, c.evaluation)
	return []any{r.value}, err
}

// pipe returns the output of a shell command. It runs each command once, however many hosts use it.
func (c lookupCall) pipe(command string) ([]any, error) {
	out, err := c.scope.inv.commands.get(command, func() (string, error) {
		out, err := runProgram(c.scope.inv.ctx, "/bin/sh", "-c", command)
		return strings.TrimRightFunc(string(out), unicode.IsSpace), err
	})
	return []any{out}, err
}

func (c lookupCall) lines(command string) (lines []any, err error) {
	out, err := c.pipe(command)
	for line := range strings.Lines(py.Str(out[0])) {
		if lines = append(lines, strings.TrimRight(line, "\r\n")); len(lines) > maxVariableValues {
			return nil, jinja.Limitf("the command prints more than %d lines", maxVariableValues)
		}
	}
	return lines, err
}

// passwordStore gives every host the same password for a path, stored or not.
type passwordStore struct {
	mu     sync.Mutex
	byPath map[string]string
	stored map[string]bool
}

const (
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	uppercase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits    = "0123456789"
)

var (
	characterSets = map[string]string{
		"ascii_letters": lowercase + uppercase, "ascii_lowercase": lowercase, "ascii_uppercase": uppercase,
		"digits": digits, "hexdigits": digits + "abcdefABCDEF", "octdigits": digits[:8],
		"punctuation": "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
	}
	passwordOption = regexp.MustCompile(`\s+(\w+)=(\S*)`)
)

func (c lookupCall) password(term string) ([]any, error) {
	options := map[string]string{"length": "20", "chars": "ascii_letters,digits,.,,:-_"}
	for name, value := range c.options {
		options[name] = py.Str(value)
		if list, ok := value.(*py.List); ok {
			options[name] = ""
			for _, item := range list.Items {
				options[name] += "," + py.Str(item)
			}
		}
	}
	for _, m := range passwordOption.FindAllStringSubmatch(term, -1) {
		options[m[1]] = unquote(m[2])
	}
	for name := range options {
		if name != "length" && name != "chars" && name != "wantlist" && name != "errors" {
			return nil, fmt.Errorf("the option %s is not supported, only length and chars", name)
		}
	}
	fresh, err := randomText(options["length"], options["chars"])
	if err != nil {
		return nil, err
	}
	inv, path := c.scope.inv, absolute(localfile.ExpandHome(strings.TrimSpace(passwordOption.ReplaceAllString(term, ""))))
	if path == os.DevNull {
		c.result.perHost = true
	} else if fresh, err = inv.storedPassword(path, fresh, c.scope.envCache.env.WriteFiles); err != nil {
		return nil, err
	}
	inv.secrets.add(fresh)
	inv.secrets.add(strings.ToLower(fresh)) // Kubespray's sample passes its key through lower
	return []any{fresh}, nil
}

func randomText(length, chars string) (string, error) {
	n, err := strconv.Atoi(length)
	if err != nil || n < 1 || n > 4096 {
		return "", fmt.Errorf("length must be a number from 1 to 4096, not %q", length)
	}
	var alphabet []rune
	if strings.Contains(chars, ",,") {
		alphabet = append(alphabet, ',')
	}
	for set := range strings.SplitSeq(chars, ",") {
		if named, ok := characterSets[set]; ok {
			set = named
		}
		alphabet = append(alphabet, []rune(set)...)
	}
	if len(alphabet) == 0 {
		return "", errors.New("chars is empty")
	}
	text := make([]rune, n)
	for i := range text {
		at, err := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet))))
		if err != nil {
			return "", err
		}
		text[i] = alphabet[at.Int64()]
	}
	return string(text), nil
}

func (inv *Inventory) storedPassword(path, fresh string, write bool) (string, error) {
	s := &inv.passwords
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPath == nil {
		s.byPath, s.stored = map[string]string{}, map[string]bool{}
	}
	if password, ok := s.byPath[path]; ok {
		if s.stored[path] || !write {
			return password, nil
		}
		fresh = password
	}
	password, err := inv.readPassword(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !write {
			s.byPath[path] = fresh
			return fresh, nil
		}
		if err = createOnce(path, fresh+"\n"); err == nil {
			password, err = inv.readPassword(path)
		}
	}
	if err == nil {
		s.byPath[path], s.stored[path] = password, true
	}
	return password, err
}

func (inv *Inventory) readPassword(path string) (string, error) {
	data, err := readFile(inv.ctx, path)
	text := string(data)
	if vault.IsEncrypted(text) {
		text, err = inv.decryptValue(text)
	}
	text, _, _ = strings.Cut(strings.TrimRight(text, " \t\r\n"), " salt=")
	if err == nil && text == "" {
		err = fmt.Errorf("%s is empty; restore it, or delete it to have a new password made", path)
	}
	return text, err
}

// createOnce creates a file atomically, and keeps one that another run has just created.
func createOnce(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".password-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.WriteString(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(f.Name(), path) // some file systems have no links
}
