package steps

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
)

// Purge deletes files and whole trees, whoever made them, and strikes them from the ledger.
// The last element of a path may hold the wildcard *.
//
// It never deletes through a mount. Mounts below a path are unmounted, innermost first;
// if one stays, so does that whole tree, and the step fails. A directory that is itself
// a mount point, or that a symbolic link stands for, is emptied and kept.
// What is marked immutable or append-only in a tree goes too.
type Purge struct{ Paths []string }

// tree is a path that exists, and where it leads.
type tree struct {
	path, real string
	dir        bool
}

// Plan implements engine.Step.
func (p Purge) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	trees, mounts, err := p.observe(ctx, host)
	if err != nil {
		return nil, err
	}
	var changes []engine.Change
	var files []string
	for _, t := range trees {
		switch {
		case !t.dir:
			files = append(files, t.path)
		case strings.Count(t.real, "/") < 2 && !slices.Contains(mounts, t.real), t.real == "/":
			return nil, fmt.Errorf("refusing to delete %s, which is the top-level directory %s", t.path, t.real)
		default:
			changes = append(changes, engine.Change{Summary: "delete " + t.path, Apply: t.delete})
		}
	}
	if len(files) > 0 {
		s := newScript()
		for _, file := range files {
			s.line("rm -f %s %s %s %s", file, beside(file, "good"), entry(beforeDir, file), entry(createdDir, file))
		}
		changes = slices.Insert(changes, 0, s.change("delete "+list(p.byPattern(files))))
	}
	return changes, nil
}

// byPattern names files by the wildcard that found them, so that hosts with the same work say the same.
func (p Purge) byPattern(files []string) []string {
	var names []string
	for _, file := range files {
		i := slices.IndexFunc(p.Paths, func(pattern string) bool {
			found, _ := path.Match(pattern, file) // a pattern that is malformed finds nothing
			return found
		})
		if i >= 0 {
			file = p.Paths[i]
		}
		names = append(names, file)
	}
	return slices.Compact(names)
}

// observe finds the paths that hold something to delete.
func (p Purge) observe(ctx context.Context, host engine.Observer) ([]tree, []string, error) {
	var patterns []string
	for _, file := range p.Paths {
		if !path.IsAbs(file) || path.Clean(file) != file || strings.Contains(path.Dir(file), "*") {
			return nil, nil, fmt.Errorf("refusing to delete %q: not a clean absolute path", file)
		}
		parts := strings.Split(file, "*")
		for i, part := range parts {
			if part != "" {
				parts[i] = engine.Quote(part)
			}
		}
		patterns = append(patterns, strings.Join(parts, "*"))
	}
	out, err := host.Query(ctx, engine.Command{Script: `
for p in ` + strings.Join(patterns, " ") + `; do
	if [ -d "$p" ]; then
		kind=empty
		for f in "$p"/* "$p"/.[!.]*; do
			if [ "$f" != "$p/lost+found" ] && { [ -e "$f" ] || [ -L "$f" ]; }; then kind=full; break; fi
		done
		printf '%s\0%s\0%s\0' "$kind" "$p" "$(cd -P "$p" && pwd -P)"
	elif [ -e "$p" ] || [ -L "$p" ]; then
		printf 'file\0%s\0\0' "$p"
	fi
done
cat /proc/self/mountinfo`})
	if err != nil {
		return nil, nil, err
	}
	fields := strings.Split(out, "\x00")
	mounts := mountPoints(fields[len(fields)-1])
	var trees []tree
	for ; len(fields) > 3; fields = fields[3:] {
		t := tree{path: fields[1], real: fields[2], dir: fields[0] != "file"}
		if t.dir && !path.IsAbs(t.real) {
			return nil, nil, fmt.Errorf("cannot tell where %s leads", t.path)
		}
		if fields[0] != "empty" || !t.kept(mounts) {
			trees = append(trees, t)
		}
	}
	return trees, mounts, nil
}

// kept reports whether the directory is only emptied, because it is a mount point or is reached through a link.
func (t tree) kept(mounts []string) bool { return t.real != t.path || slices.Contains(mounts, t.real) }

// removeTree defines a shell function. Some storage drivers make a mount point immutable, so that nothing is written below the mount.
const removeTree = `remove() {
	! rm -rf --one-file-system "$1" 2>/dev/null || return 0
	find "$1" -xdev \( -type d -o -type f \) -exec chattr -ia {} + || :
	rm -rf --one-file-system "$1"
}
`

func (t tree) delete(ctx context.Context, host engine.Target) error {
	mounts, err := readMounts(ctx, host)
	if err != nil {
		return err
	}
	if below := t.below(mounts); len(below) > 0 {
		var unmount strings.Builder
		for _, m := range below {
			// Not lazily: a detached mount would be hidden while it is still in use.
			unmount.WriteString(engine.Sh("timeout 30 umount -c %s 2>&1\n", m).Script)
		}
		said, err := host.Run(ctx, engine.Command{Script: unmount.String() + "exit 0"})
		if err != nil {
			return err
		}
		if mounts, err = readMounts(ctx, host); err != nil {
			return err
		}
		if left := t.below(mounts); len(left) > 0 {
			return fmt.Errorf("%s is still mounted, so nothing in %s was deleted; stop what uses it and run again (%s)",
				strings.Join(left, ", "), t.path, strings.TrimSpace(said))
		}
	}
	s := newScript()
	s.text.WriteString(removeTree)
	if t.kept(mounts) {
		s.line(`for f in %s/* %s/.[!.]*; do [ "$f" = %s ] || remove "$f"; done`, t.real, t.real, t.real+"/lost+found")
	} else {
		s.line("remove %s", t.real)
	}
	s.line("rm -f %s* %s*", entry(beforeDir, t.path+"/"), entry(createdDir, t.path+"/"))
	return s.run(ctx, host, nil)
}

// below returns the mounts inside the tree, the last mounted first.
func (t tree) below(mounts []string) []string {
	var below []string
	for _, m := range slices.Backward(mounts) {
		if m != t.real && within(m, t.real) {
			below = append(below, m)
		}
	}
	slices.SortStableFunc(below, func(a, b string) int { return strings.Count(b, "/") - strings.Count(a, "/") })
	return below
}

func readMounts(ctx context.Context, host engine.Observer) ([]string, error) {
	out, err := host.Query(ctx, engine.Command{Script: "cat /proc/self/mountinfo"})
	return mountPoints(out), err
}

var octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)

// mountPoints parses /proc/self/mountinfo, which writes odd characters as \ooo.
func mountPoints(mountinfo string) []string {
	var points []string
	for line := range strings.Lines(mountinfo) {
		fields := strings.Split(line, " ")
		if len(fields) < 5 {
			continue
		}
		points = append(points, octalEscape.ReplaceAllStringFunc(fields[4], func(escape string) string {
			n, _ := strconv.ParseUint(escape[1:], 8, 8)
			return string([]byte{byte(n)})
		}))
	}
	return points
}

// RemoveIfEmpty removes, in order, those of the directories that hold nothing and are no mount point.
type RemoveIfEmpty []string

// Plan implements engine.Step.
func (dirs RemoveIfEmpty) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	quoted := engine.QuoteAll(dirs)
	out, err := host.Query(ctx, engine.Command{Script: `for d in ` + quoted + `; do
	[ ! -d "$d" ] || [ -L "$d" ] || [ -n "$(ls -A "$d")" ] || mountpoint -q "$d" || echo "$d"
done`})
	if err != nil || out == "" {
		return nil, err
	}
	empty := strings.Split(strings.TrimSpace(out), "\n")
	return []engine.Change{Run("remove "+list(empty), engine.Command{Script: "rmdir " + quoted + " 2>/dev/null; exit 0"})}, nil
}
