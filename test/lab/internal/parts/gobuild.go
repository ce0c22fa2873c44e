package parts

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/test/lab/internal/sys"
)

//go:embed shared-modules.txt
var sharedModules string

// compiler lets one build run at a time: two at once would each compile what they have in common.
var compiler sync.Mutex

// A module is a generated Go module that builds other people's commands.
type module struct {
	require  []string          // "path version"
	replace  []string          // "path version"
	files    map[string]string // source of its own
	packages []string
	tags     string
	stamps   map[string]string // variables that the linker sets
	linker   string            // its other flags
	env      []string          // for the compiler
	// suite is a package whose tests become the command e2e.test.
	suite string
}

func shared() []string {
	var modules []string
	for line := range strings.Lines(sharedModules) {
		if !strings.HasPrefix(line, "#") {
			modules = append(modules, strings.TrimSpace(line))
		}
	}
	return modules
}

func (m module) goMod() string {
	lines := []string{"module lab", "go 1.26.8"}
	for _, r := range m.require {
		lines = append(lines, "require "+r)
	}
	for _, r := range m.replace {
		lines = append(lines, "replace "+strings.Fields(r)[0]+" => "+r)
	}
	return strings.Join(lines, "\n") + "\n"
}

// build returns the directory of the stripped, static commands.
func (m module) build(ctx context.Context, j job) (string, error) {
	dir, bin := filepath.Join(j.scratch, "module"), filepath.Join(j.scratch, "bin")
	if err := sys.WriteFile(filepath.Join(dir, "go.mod"), m.goMod(), 0o644); err != nil {
		return "", err
	}
	for name, source := range m.files {
		if err := sys.WriteFile(filepath.Join(dir, name), source, 0o644); err != nil {
			return "", err
		}
	}
	// Listing downloads the sources, which need not wait for the compiler.
	if _, err := goCommand(ctx, dir, m.env, append([]string{"list", "-mod=mod", "-deps", "-tags=" + m.tags}, m.packages...)...); err != nil {
		return "", err
	}
	ldflags := "-s -w " + m.linker
	for name, value := range m.stamps {
		ldflags += fmt.Sprintf(" -X %s=%s", name, value)
	}
	compiler.Lock()
	defer compiler.Unlock()
	flags := []string{"-mod=mod", "-buildvcs=false", "-tags=" + m.tags, "-ldflags=" + ldflags, "-o", bin + "/"}
	_, err := goCommand(ctx, dir, m.env, slices.Concat([]string{"build"}, flags, m.packages)...)
	if err == nil && m.suite != "" {
		_, err = goCommand(ctx, dir, m.env, slices.Concat([]string{"test", "-c", "-vet=off"}, flags, []string{m.suite})...)
	}
	return bin, err
}

func goCommand(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	cmd := sys.Command(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(os.Environ(), []string{"CGO_ENABLED=0", "GOWORK=off", "GOOS=linux", "GOARCH=" + arch}, env)
	return sys.Output(cmd)
}

// moduleFile reads one file of a published module.
func moduleFile(ctx context.Context, j job, path, version, file string) (string, error) {
	out, err := goCommand(ctx, j.scratch, nil, "mod", "download", "-json", path+"@"+version)
	if err != nil {
		return "", err
	}
	var info struct{ Dir string }
	if err := json.Unmarshal([]byte(out), &info); err != nil {
		return "", err
	}
	content, err := os.ReadFile(filepath.Join(info.Dir, file))
	return string(content), err
}

func under(prefix string, names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = prefix + "/" + name
	}
	return paths
}
