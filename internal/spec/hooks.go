package spec

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Hooks are the operator's own steps, by host. A host that has none is absent.
type Hooks map[string]HostHooks

// HostHooks are one host's, by the point at which they run.
type HostHooks struct {
	BeforeInstall, AfterInstall, BeforeUpgrade, AfterUpgrade []Hook
}

// Hook is one of a file, some packages, and a command.
type Hook struct {
	File     File
	Mode     fs.FileMode // zero: the usual one
	Packages []string

	Name, Command string
	// The command is not needed if the path Creates exists, or if the script Unless succeeds.
	Creates, Unless string
	Timeout         time.Duration
}

// declaredHook is a Hook as the inventory gives it.
type declaredHook struct {
	Hook
	hosts, src string
}

const (
	hookShape = "{file, content or src}, {packages} or {name, command, creates or unless}"
	// A hook's file is compared whole on every run, and a command travels in one variable of the environment.
	largestHookFile, largestHookScript = 1 << 20, 32 << 10
)

var (
	fileMode = kind[fs.FileMode]{`a mode in quotes, such as "0644"`, func(v value) (fs.FileMode, error) {
		// A number has lost its spelling: 0644 and 420 are the same.
		s, _ := v.scalar()
		mode, err := strconv.ParseUint(s, 8, 9)
		if err != nil || mode == 0 || !v.isText() {
			return 0, unfit(v, `a mode in quotes, such as "0644"`)
		}
		return fs.FileMode(mode), nil
	}}
	packageName = matching("a package's name, without a version", `[A-Za-z0-9][\w.+-]*`)
)

// hookList reads a point's hooks. Where every run comes by, a command must say when it is not needed.
func hookList(guarded bool) kind[[]declaredHook] {
	return listOf("a list of files, packages and commands", recordOf(hookShape, func(rec *record) declaredHook {
		h := declaredHook{hosts: take(rec, "hosts", text), src: take(rec, "src", text), Hook: Hook{
			Name:     take(rec, "name", text),
			File:     File{Path: take(rec, "file", absolutePath), Content: []byte(take(rec, "content", verbatim)), Secret: take(rec, "secret", boolean)},
			Mode:     take(rec, "mode", fileMode),
			Packages: take(rec, "packages", listOf("a list of packages", packageName)),
			Command:  take(rec, "command", verbatim),
			Creates:  take(rec, "creates", absolutePath),
			Unless:   take(rec, "unless", verbatim),
			Timeout:  cmp.Or(take(rec, "timeout", timeout), 10*time.Minute),
		}}
		kinds := slices.DeleteFunc([]string{"file", "packages", "command"}, func(key string) bool { return !rec.has(key) })
		rec.refuse(len(kinds) != 1, "must have exactly one of file, packages and command", "give "+hookShape)
		for _, key := range []string{"content", "src", "mode", "secret"} {
			rec.refuse(rec.has(key) && !rec.has("file"), "has "+key+", which is for a file", "remove it")
		}
		for _, key := range []string{"creates", "unless", "timeout"} {
			rec.refuse(rec.has(key) && !rec.has("command"), "has "+key+", which is for a command", "remove it")
		}
		_, hasContent := rec.fields["content"] // it may be empty
		rec.refuse(rec.has("file") && hasContent == rec.has("src"), "must have exactly one of content and src", "give the text, or a file on this machine")
		rec.refuse(rec.has("command") && h.Name == "", "lacks name", "name the command: its text may hold secrets, and is never shown")
		rec.refuse(rec.has("command") && guarded && h.Creates+h.Unless == "", "would run on every run",
			"add creates, a path that it makes; or unless, a script that succeeds once its work is done")
		rec.refuse(len(h.Command)+len(h.Unless) > largestHookScript, "has more than 32 KiB of script", "write it to a file, and run that")
		return h
	}))
}

// hookReader reads each file, and matches each pattern, once for all hosts.
type hookReader struct {
	hostReader
	files    map[string][]byte
	patterns map[string]map[string]bool
}

func (r *reader) hooks(c *Cluster) Hooks {
	var all Hooks
	k := hookReader{files: map[string][]byte{}, patterns: map[string]map[string]bool{}}
	for _, h := range c.Hosts {
		if h.Facts == nil && !r.static {
			continue
		}
		k.hostReader = hostReader{r.hostReader(h.Name), h}
		// Both points of an install are met by every run, so two hooks for one file would never settle.
		installed := map[string]bool{}
		own := HostHooks{
			k.point(beforeInstall, installed), k.point(afterInstall, installed),
			k.point(beforeUpgrade, map[string]bool{}), k.point(afterUpgrade, map[string]bool{}),
		}
		if len(own.BeforeInstall)+len(own.AfterInstall)+len(own.BeforeUpgrade)+len(own.AfterUpgrade) == 0 {
			continue
		}
		if all == nil {
			all = Hooks{}
		}
		all[h.Name] = own
	}
	return all
}

// point returns those of v's hooks that are for the host. taken has the files and names so far.
func (k hookReader) point(v *variable[[]declaredHook], taken map[string]bool) (hooks []Hook) {
	for _, h := range v.get(k.reader) {
		if h.hosts != "" && !k.matching(h.hosts, v.declaration)[k.Name] {
			continue
		}
		var id string
		if h.File.Path != "" {
			id = "the file " + h.File.Path
		} else if h.Command != "" {
			id = fmt.Sprintf("the command %q", h.Name)
		}
		if id != "" && taken[id] {
			k.refuse("has "+id+" a second time", "keep one", v.declaration)
		}
		if taken[id] = true; h.src != "" {
			h.File.Content = k.read(h.src, v.declaration)
		}
		if h.File.Secret {
			k.hide(string(h.File.Content))
		}
		hooks = append(hooks, h.Hook)
	}
	return hooks
}

func (k hookReader) matching(pattern string, d *declaration) map[string]bool {
	if known, ok := k.patterns[pattern]; ok {
		return known
	}
	names, err := k.source.inv.Match(pattern)
	if err != nil {
		k.refuse("hosts: "+err.Error(), "", d)
	}
	k.patterns[pattern] = map[string]bool{}
	for _, name := range names {
		k.patterns[pattern][name] = true
	}
	return k.patterns[pattern]
}

func (k hookReader) read(src string, d *declaration) []byte {
	if !filepath.IsAbs(src) {
		src = filepath.Join(k.source.dir, src)
	}
	if known, ok := k.files[src]; ok {
		return known
	}
	if info, err := os.Stat(src); err == nil && info.Size() > largestHookFile {
		k.refuse(src+" is larger than 1 MiB", "bring it in a package, or fetch it with a command", d)
		return nil
	}
	content, err := os.ReadFile(src)
	if err != nil {
		k.refuse(err.Error(), "src is a file on this machine, relative to the inventory", d)
		return nil
	}
	k.files[src] = content
	return content
}
