// Package history keeps the record of a cluster's runs on its control planes.
//
// A run is one file of JSON lines: how it began, each change, and how it ended. The file grows while the run lasts,
// so a run that is killed leaves all but its last moments.
package history

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
)

// Dir holds the files. It is with the host's logs, so it outlasts a reset. Its name carries the format's version.
const Dir = "/var/log/spray/history-v1"

// The outcomes of a run.
const (
	Succeeded   = "succeeded"
	Failed      = "failed"
	Refused     = "refused"
	Interrupted = "interrupted"
	// Killed and Running are never stored: they describe a run that has no end.
	Killed  = "killed"
	Running = "running"
)

// Start is what is known of a run as it begins. All of it is the word of the operator's machine.
type Start struct {
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	// Operator is the person, Machine where spray ran, and Login the SSH user that the inventory or the flags name, if any.
	Operator string `json:"operator"`
	Machine  string `json:"machine"`
	Login    string `json:"login"`
	// Command has no value that was given with -e. Variables has the names of those.
	Command   string   `json:"command"`
	Variables []string `json:"variables"`
	Spray     string   `json:"spray"`
	Inventory string   `json:"inventory"`
	// Commit is empty for an inventory outside git. Modified says that its directory differs from that commit.
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
}

// NewID returns the ID of a run that begins at that time. IDs sort by time.
func NewID(began time.Time) string {
	return began.UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:4])
}

// Who returns the operator with their machine.
func (s Start) Who() string { return s.Operator + "@" + s.Machine }

// Holder describes the run to whoever finds a host's lock taken.
func (s Start) Holder() string {
	return fmt.Sprintf("%s, run %s, since %s", s.Who(), s.ID, s.Began.UTC().Format(time.RFC3339))
}

// End is how a run has ended.
type End struct {
	Ended    time.Time        `json:"ended,omitzero"`
	Outcome  string           `json:"outcome"`
	Error    string           `json:"error,omitempty"`
	Failures []engine.Failure `json:"failures,omitempty"`
}

// Change is a change that a run has made.
type Change struct {
	Time    time.Time `json:"time"`
	Host    string    `json:"host,omitempty"`
	Step    string    `json:"step"`
	Summary string    `json:"summary"`
	Diff    string    `json:"diff,omitempty"`
}

// line is one line of a run's file. Changed counts the changes so far, so that the first and the last line sum a run up.
type line struct {
	Start   *Start  `json:"start,omitempty"`
	Change  *Change `json:"change,omitempty"`
	End     *End    `json:"end,omitempty"`
	Changed int     `json:"changed"`
}

// Run is one run, as far as its file tells.
type Run struct {
	Start
	End
	Changed int `json:"changed"`
	// Changes is nil in a list of runs. It may lack the last changes of a very large run.
	Changes []Change `json:"changes,omitzero"`
}

// parse reads lines of a run's file. It passes over one that a crash has cut.
func parse(content []byte) (r Run) {
	r.Outcome, r.Changes = Killed, []Change{}
	for text := range bytes.Lines(content) {
		var l line
		if json.Unmarshal(text, &l) != nil {
			continue
		}
		switch r.Changed = max(r.Changed, l.Changed); {
		case l.Start != nil:
			r.Start = *l.Start
		case l.Change != nil:
			r.Changes = append(r.Changes, *l.Change)
		case l.End != nil:
			r.End = *l.End
		}
	}
	return r
}

// Cluster tells a cluster's runs from those of an earlier one on the same hosts. It has a mark for each CA that the cluster
// has had, the present one first. It is empty where the hosts have no cluster, and then owns all runs.
type Cluster []string

// ClusterOf returns the Cluster of these CA certificates.
func ClusterOf(ca, retired []byte) (c Cluster) {
	if len(ca) == 0 {
		return nil
	}
	for _, key := range pki.KeyIDs(pki.Bundle(ca, retired)) {
		c = append(c, layout.Digest(key)[:8])
	}
	return c
}

// fileName returns the name of a run's file.
func (c Cluster) fileName(id string) string {
	return id + "." + append(c[:len(c):len(c)], "none")[0] + ".jsonl"
}

// owns reports whether the file is that of one of the cluster's runs.
func (c Cluster) owns(file string) bool {
	parts := strings.Split(file, ".")
	return len(parts) == 3 && (len(c) == 0 || slices.Contains(c, parts[1]))
}
