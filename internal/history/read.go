package history

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
)

// list returns the size of each of the cluster's files on a host. It is nil only with an error.
func list(ctx context.Context, host engine.Observer, c Cluster) (map[string]int, error) {
	out, err := host.Query(ctx, engine.Sh(`cd %s 2>/dev/null && stat -c '%n %%s' -- *.jsonl 2>/dev/null; :`, Dir))
	if err != nil {
		return nil, err
	}
	sizes := map[string]int{}
	for text := range strings.Lines(out) {
		if file, size, _ := strings.Cut(strings.TrimSpace(text), " "); c.owns(file) {
			sizes[file], _ = strconv.Atoi(size)
		}
	}
	return sizes, nil
}

// namesIn returns the files of all hosts, oldest first.
func namesIn(sizes []map[string]int) (names []string) {
	for _, has := range sizes {
		names = slices.AppendSeq(names, maps.Keys(has))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// fullest returns the index of the host that has most of a file. Each host's copy is a beginning of the whole.
func fullest(sizes []map[string]int, file string) (best int) {
	for i, has := range sizes {
		if has[file] > sizes[best][file] {
			best = i
		}
	}
	return best
}

// Log is the history that some hosts hold between them.
type Log struct {
	hosts []engine.Target
	sizes []map[string]int
	// holders has the text of each host's lock, while a run holds that.
	holders string
}

// Open lists the cluster's runs on the hosts.
func Open(ctx context.Context, c Cluster, hosts []engine.Target) (*Log, error) {
	type answer struct {
		sizes  map[string]int
		holder string
		err    error
	}
	l := &Log{hosts: hosts}
	for i, a := range parallel.Map(0, hosts, func(host engine.Target) (a answer) {
		// The lock is looked at, not tried: that could turn a run away.
		a.holder, a.err = host.Query(ctx, engine.Sh(`lock=%s; { read -r holder && read -r pid _; } 2>/dev/null <"$lock" && [ "/proc/$pid/fd/9" -ef "$lock" ] && echo "$holder"; :`, engine.LockPath))
		if a.err == nil {
			a.sizes, a.err = list(ctx, host, c)
		}
		return a
	}) {
		if a.err != nil {
			return nil, fmt.Errorf("%s: %w", hosts[i].Name(), a.err)
		}
		l.sizes, l.holders = append(l.sizes, a.sizes), l.holders+a.holder
	}
	return l, nil
}

func (l *Log) parse(content []byte) Run {
	r := parse(content)
	if r.Outcome == Killed && strings.Contains(l.holders, "run "+r.ID+",") {
		r.Outcome = Running
	}
	return r
}

// Runs returns every run without its changes, oldest first.
func (l *Log) Runs(ctx context.Context) ([]Run, error) {
	files := make([][]string, len(l.hosts))
	for _, file := range namesIn(l.sizes) {
		best := fullest(l.sizes, file)
		files[best] = append(files[best], file)
	}
	runs := []Run{}
	for i, host := range l.hosts {
		if files[i] == nil {
			continue
		}
		// The last line may be cut, so the one before it comes too.
		out, err := host.Query(ctx, engine.Command{Script: "cd " + Dir + "; for f in " + engine.QuoteAll(files[i]) + `; do head -n 1 "$f"; tail -n 2 "$f"; printf '\0'; done 2>/dev/null`})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", host.Name(), err)
		}
		for content := range strings.SplitSeq(out, "\x00") {
			if r := l.parse([]byte(content)); r.ID != "" {
				r.Changes = nil
				runs = append(runs, r)
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return a.Began.Compare(b.Began) })
	return runs, nil
}

// Find returns the IDs that have this part.
func (l *Log) Find(part string) (ids []string) {
	for _, file := range namesIn(l.sizes) {
		if id, _, _ := strings.Cut(file, "."); strings.Contains(id, part) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Run returns the run of an ID that Find has given.
func (l *Log) Run(ctx context.Context, id string) (Run, error) {
	names := namesIn(l.sizes)
	file := names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, id+".") })]
	found, err := l.hosts[fullest(l.sizes, file)].Read(ctx, path.Join(Dir, file))
	return l.parse(found[path.Join(Dir, file)].Content), err
}
