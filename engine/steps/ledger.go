package steps

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

const (
	// StateRoot holds one directory per version of the state's format.
	StateRoot = "/var/lib/spray"
	// StateDir is the version that this code reads and writes.
	StateDir = StateRoot + "/v1"

	// The ledger has one entry per path that a step wrote: what was there
	// before, or an empty mark that nothing was.
	beforeDir  = StateDir + "/before"
	createdDir = StateDir + "/created"

	// DownloadsDir has a record for each Download, under its escaped ID: the checksum, then a line of stamp and path per program.
	DownloadsDir = StateDir + "/downloads"
	// StartedDir has a file for each Service. It is empty unless that has started well from the files that are in place.
	StartedDir = StateDir + "/started"
	unitsDir   = StateDir + "/units"
)

// entry is the file in dir that stands for name.
func entry(dir, name string) string { return dir + "/" + url.PathEscape(name) }

// script builds a shell script that stops at its first failure.
type script struct{ text strings.Builder }

func newScript() *script {
	s := &script{}
	s.line("set -e")
	return s
}

// line adds a line; each %s becomes an argument, quoted.
func (s *script) line(format string, args ...string) {
	s.text.WriteString(engine.Sh(format, args...).Script)
	s.text.WriteByte('\n')
}

func (s *script) run(ctx context.Context, host engine.Target, stdin []byte) error {
	_, err := host.Run(ctx, engine.Command{Script: s.text.String(), Stdin: stdin})
	return err
}

// change returns the Change that runs the script as it is now.
func (s *script) change(summary string) engine.Change {
	return Run(summary, engine.Command{Script: s.text.String()})
}

// stateDirs makes the state's directories, any of which an operator may have deleted.
func (s *script) stateDirs() {
	s.line(`for dir in %s %s %s %s %s; do [ -d "$dir" ] || (umask 077; mkdir -p "$dir"); done`, beforeDir, createdDir, DownloadsDir, StartedDir, unitsDir)
}

// directory makes dir and its parents, and records those that it made.
func (s *script) directory(dir string) {
	if within(dir, StateRoot) {
		s.line("[ -d %s ] || (umask 077; mkdir -p %s)", dir, dir)
		return
	}
	if dir == "/" {
		return
	}
	s.directory(path.Dir(dir))
	s.line("[ -d %s ] || { : > %s; mkdir -p %s; }", dir, entry(createdDir, dir), dir)
}

// record notes what is at file, unless an earlier write did.
func (s *script) record(file string) {
	if within(file, StateRoot) {
		return
	}
	before, created, partial := entry(beforeDir, file), entry(createdDir, file), entry(beforeDir, "."+file)
	s.line("if [ -e %s ] || [ -L %s ] || [ -e %s ]; then :", before, before, created)
	s.line("elif [ -e %s ] || [ -L %s ]; then cp -aT %s %s; mv -fT %s %s", file, file, file, partial, partial, before)
	s.line("else : > %s; fi", created)
}

// replace renames from over to. A rename keeps the SELinux label of the old name.
func (s *script) replace(from, to string) {
	s.line("mv -fT %s %s", from, to)
	s.line("[ ! -e /sys/fs/selinux/enforce ] || ! command -v restorecon >/dev/null || restorecon -F %s", to)
}

// beside names a hidden file next to file. systemd and the kubelet ignore such names.
func beside(file, suffix string) string {
	return path.Join(path.Dir(file), "."+path.Base(file)+".spray-"+suffix)
}

func within(file, dir string) bool {
	return file == dir || strings.HasPrefix(file, strings.TrimSuffix(dir, "/")+"/")
}

// Ledger lists the paths that steps have written on a host.
type Ledger struct {
	Replaced []string // something else was there before
	Created  []string
}

// ReadLedger returns the host's ledger, which is empty on a host that no step has written to.
func ReadLedger(ctx context.Context, host engine.Observer) (Ledger, error) {
	out, err := host.Query(ctx, engine.Sh(`printf '%%s\n' %s/* %s/*`, beforeDir, createdDir))
	if err != nil {
		return Ledger{}, err
	}
	var l Ledger
	for _, line := range strings.Fields(out) {
		file, err := url.PathUnescape(path.Base(line))
		switch {
		case err != nil || !path.IsAbs(file): // an unmatched pattern
		case path.Dir(line) == beforeDir:
			l.Replaced = append(l.Replaced, file)
		default:
			l.Created = append(l.Created, file)
		}
	}
	return l, nil
}

// Restore undoes what steps wrote at or below Paths: files that they replaced come
// back, and those that they created go. A directory that holds anything else stays.
type Restore struct{ Paths []string }

// Plan implements engine.Step.
func (r Restore) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	ledger, err := ReadLedger(ctx, host)
	if err != nil {
		return nil, err
	}
	outside := func(file string) bool {
		return !slices.ContainsFunc(r.Paths, func(dir string) bool { return within(file, dir) })
	}
	replaced, created := slices.DeleteFunc(ledger.Replaced, outside), slices.DeleteFunc(ledger.Created, outside)
	slices.Sort(created)
	slices.Reverse(created) // a directory after its content

	var changes []engine.Change
	for _, file := range replaced {
		s := newScript()
		s.line("mkdir -p %s", path.Dir(file))
		s.line("cp -aT %s %s", entry(beforeDir, file), beside(file, "new"))
		s.replace(beside(file, "new"), file)
		s.line("rm -f %s %s", beside(file, "good"), entry(beforeDir, file))
		changes = append(changes, s.change("put back the original "+file))
	}
	if len(created) > 0 {
		s := newScript()
		for _, file := range created {
			s.line("if [ -d %s ] && [ ! -L %s ]; then rmdir %s 2>/dev/null || :; rm -f %s", file, file, file, entry(createdDir, file))
			s.line("else rm -f %s %s %s %s; fi", file, beside(file, "new"), beside(file, "good"), entry(createdDir, file))
		}
		changes = append(changes, s.change("remove "+list(created)))
	}
	return changes, nil
}

// Original returns the path at which the ledger keeps a file that a step has replaced.
func Original(file string) string { return entry(beforeDir, file) }

// Disown returns the Change that strikes a file from the ledger, so that Restore leaves it as it is.
func Disown(file string) engine.Change {
	forget := engine.Sh("rm -f %s %s", entry(createdDir, file), entry(beforeDir, file))
	return bookkeeping(Run("leave "+file+" to the operator", forget))
}

// list names a few of the paths.
func list(paths []string) string {
	const shown = 3
	if len(paths) <= shown+1 {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:shown], ", "), len(paths)-shown)
}
