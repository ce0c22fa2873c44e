package hooks

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	beforeInstall = vars.Declare(spec.HookVars, hookList(true), "hooks_before_install", "",
		"[Files, packages and commands](hooks.md) that come before all else on the host.")
	afterInstall = vars.Declare(spec.HookVars, hookList(true), "hooks_after_install", "",
		"[Files, packages and commands](hooks.md) that come once the host has taken its roles.")
	beforeUpgrade = vars.Declare(spec.HookVars, hookList(false), "hooks_before_node_upgrade", "",
		"[Files, packages and commands](hooks.md) that come before the node is drained for an upgrade.")
	afterUpgrade = vars.Declare(spec.HookVars, hookList(false), "hooks_after_node_upgrade", "",
		"[Files, packages and commands](hooks.md) that come once the node is upgraded and Ready, before it is uncordoned.")
)

// declaredHook is a Hook as the inventory gives it.
type declaredHook struct {
	spec.Hook
	hosts, src string
}

const (
	hookShape = "{file, content or src}, {packages} or {name, command, creates or unless}"
	// A hook's file is compared whole on every run, and a command travels in one variable of the environment.
	largestHookFile, largestHookScript = 1 << 20, 32 << 10
)

var (
	fileMode = vars.Kind[fs.FileMode]{Name: `a mode in quotes, such as "0644"`, Parse: func(v vars.Value) (fs.FileMode, error) {
		// A number has lost its spelling: 0644 and 420 are the same.
		s, _ := v.Scalar()
		mode, err := strconv.ParseUint(s, 8, 9)
		if err != nil || mode == 0 || !v.IsText() {
			return 0, vars.Unfit(v, `a mode in quotes, such as "0644"`)
		}
		return fs.FileMode(mode), nil
	}}
	packageName = vars.Matching("a package's name, without a version", `[A-Za-z0-9][\w.+-]*`)
)

// hookList returns the kind of a list of hooks. If guarded, every run checks them, so a command must say when it is not needed.
func hookList(guarded bool) vars.Kind[[]declaredHook] {
	return vars.ListOf("a list of files, packages and commands", vars.RecordOf(hookShape, func(rec *vars.Record) declaredHook {
		h := declaredHook{hosts: vars.Take(rec, "hosts", vars.Text), src: vars.Take(rec, "src", vars.Text), Hook: spec.Hook{
			Name:     vars.Take(rec, "name", vars.Text),
			File:     spec.File{Path: vars.Take(rec, "file", vars.AbsolutePath), Content: []byte(vars.Take(rec, "content", vars.Verbatim)), Secret: vars.Take(rec, "secret", vars.Boolean)},
			Mode:     vars.Take(rec, "mode", fileMode),
			Packages: vars.Take(rec, "packages", vars.ListOf("a list of packages", packageName)),
			Command:  vars.Take(rec, "command", vars.Verbatim),
			Creates:  vars.Take(rec, "creates", vars.AbsolutePath),
			Unless:   vars.Take(rec, "unless", vars.Verbatim),
			Timeout:  cmp.Or(vars.Take(rec, "timeout", vars.Timeout), 10*time.Minute),
		}}
		kinds := slices.DeleteFunc([]string{"file", "packages", "command"}, func(key string) bool { return !rec.Has(key) })
		rec.Refuse(len(kinds) != 1, "must have exactly one of file, packages and command", "give "+hookShape)
		for _, key := range []string{"content", "src", "mode", "secret"} {
			rec.Refuse(rec.Has(key) && !rec.Has("file"), "has "+key+", which is for a file", "remove it")
		}
		for _, key := range []string{"creates", "unless", "timeout"} {
			rec.Refuse(rec.Has(key) && !rec.Has("command"), "has "+key+", which is for a command", "remove it")
		}
		_, hasContent := rec.Fields["content"] // it may be empty
		rec.Refuse(rec.Has("file") && hasContent == rec.Has("src"), "must have exactly one of content and src", "give the text, or a file on this machine")
		rec.Refuse(rec.Has("command") && h.Name == "", "lacks name", "name the command: its text may hold secrets, and is never shown")
		rec.Refuse(rec.Has("command") && guarded && h.Creates+h.Unless == "", "would run on every run",
			"add creates, a path that it makes; or unless, a script that succeeds once its work is done")
		rec.Refuse(len(h.Command)+len(h.Unless) > largestHookScript, "has more than 32 KiB of script", "write it to a file, and run that")
		return h
	}))
}

// hookReader reads each file, and matches each pattern, once for all hosts.
type hookReader struct {
	spec.HostReader
	files    map[string][]byte
	patterns map[string]sets.Set[string]
}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	c.Hooks = spec.Hooks{}
	k := hookReader{files: map[string][]byte{}, patterns: map[string]sets.Set[string]{}}
	for _, k.HostReader = range r.Hosts(nil) {
		// Both points of an install are met by every run, so two hooks for one file would keep overwriting each other.
		installed := map[string]bool{}
		own := spec.HostHooks{
			BeforeInstall: k.point(beforeInstall, installed), AfterInstall: k.point(afterInstall, installed),
			BeforeUpgrade: k.point(beforeUpgrade, map[string]bool{}), AfterUpgrade: k.point(afterUpgrade, map[string]bool{}),
		}
		if len(own.BeforeInstall)+len(own.AfterInstall)+len(own.BeforeUpgrade)+len(own.AfterUpgrade) > 0 {
			c.Hooks[k.Name] = own
		}
	}
}

// point returns those of v's hooks that are for the host. taken has the files and names so far.
func (k hookReader) point(v *vars.Variable[[]declaredHook], taken map[string]bool) (hooks []spec.Hook) {
	for _, h := range v.Get(k) {
		if h.hosts != "" && !k.matching(h.hosts, v).Has(k.Name) {
			continue
		}
		var id string
		if h.File.Path != "" {
			id = "the file " + h.File.Path
		} else if h.Command != "" {
			id = fmt.Sprintf("the command %q", h.Name)
		}
		if id != "" && taken[id] {
			k.Refuse("has "+id+" a second time", "keep one", v)
		}
		if taken[id] = true; h.src != "" {
			h.File.Content = k.read(h.src, v)
		}
		if h.File.Secret {
			k.Hide(string(h.File.Content))
		}
		hooks = append(hooks, h.Hook)
	}
	return hooks
}

func (k hookReader) matching(pattern string, d vars.Var) sets.Set[string] {
	if known, ok := k.patterns[pattern]; ok {
		return known
	}
	names, err := k.Inv.Match(pattern)
	if err != nil {
		k.Refuse("hosts: "+err.Error(), "", d)
	}
	k.patterns[pattern] = sets.New(names...)
	return k.patterns[pattern]
}

func (k hookReader) read(src string, d vars.Var) []byte {
	src = k.Source.LocalPath(src)
	if known, ok := k.files[src]; ok {
		return known
	}
	if info, err := os.Stat(src); err == nil && info.Size() > largestHookFile {
		k.Refuse(src+" is larger than 1 MiB", "bring it in a package, or fetch it with a command", d)
		return nil
	}
	content, err := k.Source.ReadFile(src)
	if err != nil {
		k.Refuse(err.Error(), "src is a file on this machine, relative to the inventory", d)
		return nil
	}
	k.files[src] = content
	return content
}

func init() {
	vars.Ignored("post_upgrade_hooks", "off", "spray runs no Ansible tasks", "declare their work in hooks_after_node_upgrade")
}
