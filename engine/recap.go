package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// Counts sums up a host, or a whole run.
type Counts struct {
	OK           int `json:"ok"`          // nodes that had nothing to change
	Changed      int `json:"changed"`     // changes made, or in a dry run planned
	Failed       int `json:"failed"`      // nodes
	Skipped      int `json:"skipped"`     // nodes
	Unreachable  int `json:"unreachable"` // hosts
	PendingSteps int `json:"pending"`     // steps that a dry run could not plan yet
}

func (c *Counts) add(d Counts) {
	c.OK += d.OK
	c.Changed += d.Changed
	c.Failed += d.Failed
	c.Skipped += d.Skipped
	c.Unreachable += d.Unreachable
	c.PendingSteps += d.PendingSteps
}

// Timing is how long a node took, without the wait for its turn in a roll.
type Timing struct {
	Host     string  `json:"host,omitempty"`
	Step     string  `json:"step"`
	Duration Seconds `json:"duration"`
}

// Failure is a node that failed, or that found its host unreachable.
type Failure struct {
	Host        string `json:"host,omitempty"`
	Step        string `json:"step"`
	Message     string `json:"error"`
	Unreachable bool   `json:"unreachable,omitempty"`
	Err         error  `json:"-"`
}

// Error names the node and says why it failed.
func (f Failure) Error() string { return label(f.Step, f.Host) + ": " + f.Message }

// Unwrap returns Err.
func (f Failure) Unwrap() error { return f.Err }

// Recap is the outcome of one run or several. The zero value is an empty one.
type Recap struct {
	Counts
	Hosts   map[string]Counts `json:"hosts"`
	Cluster Counts            `json:"cluster"` // nodes without a host
	// Slowest has the slowest steps, slowest first, each on its slowest host.
	Slowest []Timing `json:"slowest"`
	// CriticalPath is the chain of nodes, each released by the one before, that ended last.
	CriticalPath []Timing  `json:"critical_path"`
	Failures     []Failure `json:"failures"`
	Interrupted  bool      `json:"interrupted"`
	DryRun       bool      `json:"dry_run"`
	Elapsed      Seconds   `json:"elapsed"`
}

// MarshalJSON makes the recap an event, in which no collection is null.
func (r Recap) MarshalJSON() ([]byte, error) {
	type fields Recap
	if r.Hosts == nil {
		r.Hosts = map[string]Counts{}
	}
	r.Slowest = append([]Timing{}, r.Slowest...)
	r.CriticalPath = append([]Timing{}, r.CriticalPath...)
	r.Failures = append([]Failure{}, r.Failures...)
	return json.Marshal(struct {
		Event string `json:"event"`
		fields
	}{"recap", fields(r)})
}

// Pending reports whether a dry run found anything to do.
func (r *Recap) Pending() bool { return r.DryRun && r.Changed+r.PendingSteps > 0 }

// Err joins the failures, and is nil if there are none. An interrupt is not a failure.
func (r *Recap) Err() error {
	errs := make([]error, len(r.Failures))
	for i, f := range r.Failures {
		errs[i] = f
	}
	return errors.Join(errs...)
}

// Fail records a failure from outside a graph, as it is given: nothing is redacted.
// If err is ErrUnreachable, the host counts as unreachable instead, and only once.
func (r *Recap) Fail(host, step string, err error) {
	r.record(Failure{Host: host, Step: step, Message: err.Error(), Err: err, Unreachable: host != "" && errors.Is(err, ErrUnreachable)})
}

func (r *Recap) record(f Failure) {
	switch {
	case !f.Unreachable:
		r.count(f.Host, Counts{Failed: 1})
	case r.Hosts[f.Host].Unreachable == 0:
		r.count(f.Host, Counts{Unreachable: 1})
	default:
		return
	}
	r.Failures = append(r.Failures, f)
}

func (r *Recap) count(host string, d Counts) {
	r.add(d)
	if host == "" {
		r.Cluster.add(d)
		return
	}
	if r.Hosts == nil {
		r.Hosts = map[string]Counts{}
	}
	c := r.Hosts[host]
	c.add(d)
	r.Hosts[host] = c
}

// Merge adds a run that came after those in r. later may be nil.
func (r *Recap) Merge(later *Recap) {
	if later == nil {
		return
	}
	for _, f := range later.Failures {
		if !f.Unreachable || r.Hosts[f.Host].Unreachable == 0 {
			r.Failures = append(r.Failures, f)
		}
	}
	for host, c := range later.Hosts {
		if r.Hosts[host].Unreachable > 0 {
			c.Unreachable = 0
		}
		r.count(host, c)
	}
	r.count("", later.Cluster)
	r.Slowest = slowest(slices.Concat(r.Slowest, later.Slowest))
	r.CriticalPath = append(r.CriticalPath, later.CriticalPath...)
	r.Interrupted = r.Interrupted || later.Interrupted
	r.DryRun = r.DryRun || later.DryRun
	r.Elapsed += later.Elapsed
}

func slowest(timings []Timing) []Timing {
	const keep = 5
	byStep := map[string]Timing{}
	for _, t := range timings {
		if worst, ok := byStep[t.Step]; !ok || t.Duration > worst.Duration {
			byStep[t.Step] = t
		}
	}
	sorted := slices.SortedFunc(maps.Values(byStep), func(a, b Timing) int {
		return cmp.Or(cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.Step, b.Step))
	})
	return sorted[:min(keep, len(sorted))]
}
