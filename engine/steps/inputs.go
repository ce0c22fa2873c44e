package steps

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

// Inputs are files that a Service's process reads when it starts, besides the Service's own.
// They are compared with what the running process has read, so naming a new one restarts nothing.
type Inputs struct {
	// Paths are written by someone else. One that is no regular file is passed over.
	Paths []string
	// Files are written, and rolled back, with the Service's own.
	Files Files
}

// Except returns the Inputs without the given files.
func (in Inputs) Except(own Files) Inputs {
	isOwn := func(file string) bool { return slices.ContainsFunc(own, func(f File) bool { return f.Path == file }) }
	return Inputs{
		Paths: slices.DeleteFunc(slices.Clone(in.Paths), isOwn),
		Files: slices.DeleteFunc(slices.Clone(in.Files), func(f File) bool { return isOwn(f.Path) }),
	}
}

// Empty reports whether there are none.
func (in Inputs) Empty() bool { return len(in.Paths)+len(in.Files) == 0 }

func (in Inputs) paths() []string {
	all := slices.Clone(in.Paths)
	for _, f := range in.Files {
		all = append(all, f.Path)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// readMark begins the lines that follow a Service's fingerprint: "read SHA256 PATH", for each input at the last good start.
const readMark = "read "

// splitRecord returns the fingerprint in a Service's record, and the checksums of its inputs by path.
func splitRecord(record string) (fingerprint string, sums map[string]string) {
	sums = map[string]string{}
	for line := range strings.Lines(record) {
		if rest, isRead := strings.CutPrefix(line, readMark); isRead {
			sum, file, _ := strings.Cut(strings.TrimSuffix(rest, "\n"), " ")
			sums[file] = sum
		} else {
			fingerprint += line
		}
	}
	return fingerprint, sums
}

// eachInput runs a line of shell for each input that is a regular file, with its path in $f and its checksum in $sum.
func (in Inputs) eachInput(line string) string {
	return "for f in " + engine.QuoteAll(in.paths()) + `; do [ -f "$f" ] && sum=$(sha256sum < "$f") || continue; sum=${sum%% *}; ` + line + "; done; :"
}

// record returns the lines for the inputs as they are now.
func (in Inputs) record(ctx context.Context, host engine.Observer) (string, error) {
	if in.Empty() {
		return "", nil
	}
	return host.Query(ctx, engine.Command{Script: in.eachInput(`printf '` + readMark + `%s %s\n' "$sum" "$f"`)})
}

// Changed returns the inputs that the named Service's process has not read as they are, or as they are
// about to be written. pids is a script that prints its process IDs, or nothing.
//
// Where the process is the one that the Service started, checksums decide. One that has
// started since, as after a boot, has read every file that is older than itself.
func (in Inputs) Changed(ctx context.Context, host engine.Observer, service string, pids engine.Command) ([]string, error) {
	if in.Empty() {
		return nil, nil
	}
	var writes []write
	var g errgroup.Group
	g.Go(func() (err error) { writes, err = in.Files.stale(ctx, host); return err })
	out, err := host.Query(ctx, engine.Command{Script: engine.Sh("record=%s\n", entry(StartedDir, service)).Script + `[ -e "$record" ] || exit 0
grep '^` + readMark + `' "$record"; stat -c 'recorded %.3Y' "$record"
for p in $(` + pids.Script + `); do sed 's/.*) /process /' "/proc/$p/stat" 2>/dev/null; done
read -r up _ < /proc/uptime; echo "clock $up $(date +%s.%N)"
` + in.eachInput(`printf 'file %s %s %s %s\n' "$sum" "$(stat -L -c '%.3Y %.3Z' "$f")" "$(stat -c %.3Y "$f")" "$f"`)})
	if staleErr := g.Wait(); staleErr != nil {
		return nil, staleErr
	}
	if err != nil {
		return nil, err
	}
	seen := parseInputs(out)
	var changed []string
	for _, file := range in.paths() {
		has, exists := seen.files[file]
		switch {
		case slices.ContainsFunc(writes, func(w write) bool { return w.path == file }), exists && seen.changed(file, has):
			changed = append(changed, file)
		case !exists && seen.sums[file] != "": // a restart would not end well
			engine.Warn(ctx, inputGone(file, service))
		}
	}
	return changed, nil
}

func inputGone(file, service string) string {
	return file + " is gone, and " + service + " reads it when it starts; put it back, or drop the setting that names it"
}

// Present fails if one of the Paths, which the named Service read at its last good start, is gone.
// A process that runs must then be left alone: it would not start again, and no rollback brings that file back.
func (in Inputs) Present(ctx context.Context, host engine.Observer, service string) error {
	if len(in.Paths) == 0 {
		return nil
	}
	out, err := host.Query(ctx, engine.Command{Script: engine.Sh("grep -s %s %s\n", "^"+readMark, entry(StartedDir, service)).Script +
		"for f in " + engine.QuoteAll(in.Paths) + `; do [ -e "$f" ] || printf '%s\n' "$f"; done`})
	if err != nil {
		return err
	}
	absent, sums := splitRecord(out)
	for file := range strings.SplitSeq(absent, "\n") {
		if sums[file] != "" {
			return fmt.Errorf("%s was not restarted: %s", service, inputGone(file, service))
		}
	}
	return nil
}

// seenInputs is one look at a Service's inputs. Times are the host's, in seconds.
type seenInputs struct {
	sums  map[string]string // as recorded
	files map[string]seenInput
	// started is when the process did. Without a process, it is when the record was written.
	recorded, started float64
}

type seenInput struct {
	sum string
	// written is the time of its content, or of its link. touched also moves with a rename, a mode or another link to it.
	written, touched float64
}

func parseInputs(out string) seenInputs {
	// The kernel counts a process's start in hundredths of a second since the boot, in the 20th field after its name.
	const startField, ticksPerSecond = 20, 100
	number := func(text string) float64 { n, _ := strconv.ParseFloat(text, 64); return n }
	seen := seenInputs{files: map[string]seenInput{}}
	_, seen.sums = splitRecord(out)
	var starts []float64
	var boot float64
	for line := range strings.Lines(out) {
		switch f := strings.Fields(line); {
		case len(f) == 2 && f[0] == "recorded":
			seen.recorded = number(f[1])
		case len(f) > startField && f[0] == "process":
			starts = append(starts, number(f[startField])/ticksPerSecond)
		case len(f) == 3 && f[0] == "clock":
			boot = number(f[2]) - number(f[1])
		case len(f) > 5 && f[0] == "file":
			file := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)[5]
			seen.files[file] = seenInput{sum: f[1], written: max(number(f[2]), number(f[4])), touched: number(f[3])}
		}
	}
	if seen.started = seen.recorded; len(starts) > 0 {
		seen.started = boot + slices.Min(starts)
	}
	return seen
}

func (s seenInputs) changed(file string, has seenInput) bool {
	sum, known := s.sums[file]
	if known && s.started <= s.recorded {
		return sum != has.sum
	}
	return has.written > s.started || has.touched > s.started && sum != has.sum
}
