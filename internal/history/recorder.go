package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
)

// The bounds of the history, on each host.
const (
	keptRuns, keptBytes = 1000, 64 << 20
	// A run's file takes no more diffs from diffsUpTo on, and no more changes from changesUpTo on.
	diffsUpTo, changesUpTo = 1 << 20, 4 << 20
	keptFailures           = 50
)

const (
	flushEvery = time.Second
	// leaveAlone is how long a host that has failed a write gets no other. It may be booting, and ban those who keep knocking.
	leaveAlone = 30 * time.Second
	patience   = 10 * time.Second
)

// Recorder writes one run to the control planes, in the background. Its methods do nothing on a nil Recorder.
type Recorder struct {
	start  func() Start
	ending chan struct{}
	active sync.WaitGroup

	mu      sync.Mutex
	file    string
	content []byte
	changed int
	faults  map[string]error // by host, of its last write
}

// NewRecorder returns a Recorder that calls start when it begins.
func NewRecorder(start func() Start) *Recorder {
	return &Recorder{start: start, ending: make(chan struct{}), faults: map[string]error{}}
}

// Begin starts to write to the hosts, and gives each the cluster's earlier runs that it lacks. Only the first call that has a host counts.
func (r *Recorder) Begin(c Cluster, hosts []engine.Target) {
	if r == nil || len(hosts) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != "" {
		return
	}
	start := r.start()
	r.file, r.content = c.fileName(start.ID), append(encode(line{Start: &start}), r.content...)
	for _, host := range hosts {
		r.active.Go(func() { r.follow(host) })
	}
	if len(c) > 0 && len(hosts) > 1 {
		r.active.Go(func() { spread(c, hosts, r.file) })
	}
}

// Begun reports whether a call of Begin has counted.
func (r *Recorder) Begun() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.file != ""
}

func encode(l line) []byte {
	text, _ := json.Marshal(l) // it holds only text, times and numbers
	return append(text, '\n')
}

// Add records a change, whose texts must be redacted.
func (r *Recorder) Add(e engine.Event) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := Change{Time: e.Time.UTC(), Host: e.Host, Step: e.Step, Summary: e.Summary}
	if len(r.content)+len(e.Diff) < diffsUpTo {
		c.Diff = e.Diff
	}
	if r.changed++; len(r.content) < changesUpTo {
		r.content = append(r.content, encode(line{Change: &c, Changed: r.changed})...)
	}
}

// Finish records the end, whose texts must be redacted, and waits for the hosts. It fails if the run has begun, and no host has all of it.
func (r *Recorder) Finish(end End) error {
	if !r.Begun() {
		return nil
	}
	end.Failures = end.Failures[:min(len(end.Failures), keptFailures)]
	r.mu.Lock()
	r.content = append(r.content, encode(line{End: &end, Changed: r.changed})...)
	r.mu.Unlock()
	close(r.ending)
	r.active.Wait()
	var faults []error
	for host, err := range r.faults {
		if err == nil {
			return nil
		}
		faults = append(faults, fmt.Errorf("%s: %w", host, err))
	}
	return errors.Join(faults...)
}

// follow keeps a host's file up to date until the run has ended.
func (r *Recorder) follow(host engine.Target) {
	for written, last := 0, false; ; {
		r.mu.Lock()
		fresh := r.content[written:]
		r.mu.Unlock()
		pause := flushEvery
		if len(fresh) > 0 {
			err := write(host, r.file, written, fresh)
			if err == nil {
				written += len(fresh)
			} else {
				pause = leaveAlone
			}
			r.mu.Lock()
			r.faults[host.Name()] = err
			r.mu.Unlock()
		}
		if last {
			return
		}
		select {
		case <-time.After(pause):
		case <-r.ending:
			last = true
		}
	}
}

// prune deletes the oldest runs beyond the bounds, but never the file $own.
var prune = fmt.Sprintf(`n=0 bytes=0
stat -c '%%n %%s' -- *.jsonl | sort -r | while read -r name size; do
	n=$((n + 1)) bytes=$((bytes + size))
	[ "$name" = "$own" ] || [ $n -le %d -a $bytes -le %d ] || rm -f -- "$name"
done
`, keptRuns, keptBytes)

// write puts content at an offset of a run's file, so that a write whose outcome is unknown can be repeated.
func write(host engine.Target, file string, offset int, content []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := engine.Sh(`set -e; umask 077; own=%s; [ -d %s ] || mkdir -p %s; cd %s
dd of="$own" bs=1M seek=%s oflag=seek_bytes conv=notrunc status=none
`, file, Dir, Dir, Dir, strconv.Itoa(offset))
	if cmd.Stdin = content; offset == 0 {
		cmd.Script += prune
	}
	_, err := host.Run(ctx, cmd)
	return err
}

// spread copies each of the cluster's runs from the host that has most of it to those that have less. What fails is left to the next run.
func spread(c Cluster, hosts []engine.Target, except string) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	defer cancel()
	sizes := parallel.Map(0, hosts, func(host engine.Target) map[string]int { has, _ := list(ctx, host, c); return has })
	for _, file := range slices.Backward(namesIn(sizes)) {
		best := fullest(sizes, file)
		var content []byte
		for i, host := range hosts {
			if file == except || sizes[i] == nil || sizes[i][file] == sizes[best][file] {
				continue
			}
			if content == nil {
				found, _ := hosts[best].Read(ctx, path.Join(Dir, file))
				content = found[path.Join(Dir, file)].Content
			}
			if len(content) > 0 && write(host, file, 0, content) != nil {
				sizes[i] = nil
			}
		}
	}
}
