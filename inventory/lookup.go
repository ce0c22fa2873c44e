package inventory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

func (c lookupCall) plugin(name string) func(term string) ([]any, error) {
	switch name {
	case "env":
		return c.env
	case "file", "unvault":
		return c.file(name == "file")
	case "fileglob":
		return c.fileglob
	case "template":
		return c.templateFile
	case "password":
		return c.password
	case "pipe":
		return c.pipe
	case "vars":
		return c.vars
	case "inventory_hostnames":
		return c.hostnames
	}
	return nil
}

// Lookup runs a look-up plugin for a template.
func (e *evaluation) Lookup(name string, terms []any, options map[string]any) ([]any, error) {
	call := lookupCall{e, options}
	if name == "first_found" {
		return call.firstFound(terms)
	}
	plugin := call.plugin(name)
	if plugin == nil {
		return nil, fmt.Errorf("the look-up %s is not supported; use env, file, fileglob, first_found, inventory_hostnames, password, pipe, template, unvault or vars", name)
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
	data, err := readFile(c.locate(path, subdirectory))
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
	c.result.personal = true
	r, err := c.scope.evaluate(v, c.evaluation)
	return []any{r.value}, err
}

// pipe runs each command once, however many hosts use it.
func (c lookupCall) pipe(command string) ([]any, error) {
	out, err := c.scope.inv.commands.get(command, func() (string, error) {
		out, err := runProgram(c.scope.inv.ctx, "/bin/sh", "-c", command)
		return strings.TrimRightFunc(string(out), unicode.IsSpace), err
	})
	return []any{out}, err
}
