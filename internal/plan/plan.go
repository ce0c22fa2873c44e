// Package plan has the file of --save-plan: what a dry run found to do, and from what.
package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/localfile"
)

// format is the one that this code reads and writes.
const format = 1

// Plan is a saved plan. All of its texts are redacted.
type Plan struct {
	Format int       `json:"spray_plan"`
	Made   time.Time `json:"made"`
	By     string    `json:"by"`
	Spray  string    `json:"spray"`
	Request
	// Cluster is the ID of the key of its CA, or empty for a cluster that is yet to be made.
	Cluster string `json:"cluster"`
	// Notes are the lines in which the run has described itself.
	Notes   []string `json:"notes"`
	Changes []Change `json:"changes"`
	// Inputs has a digest of each variable and local file that the run has read. They stand for
	// what no dry run can show: secrets, and the steps that can be planned only when earlier ones are done.
	Inputs map[string]string `json:"inputs"`
	Salt   string            `json:"salt"`
}

// Request is the part of a command line that decides what a run does.
type Request struct {
	Command string   `json:"command"`
	Args    []string `json:"arguments"`
	// Flags has the values of each by its long name.
	Flags map[string][]string `json:"flags"`
}

// Change is one change, or with Later a step that cannot be planned yet.
type Change struct {
	Host       string   `json:"host,omitempty"`
	Step       string   `json:"step"`
	Summary    string   `json:"summary,omitempty"`
	Later      bool     `json:"later,omitempty"`
	Disruptive bool     `json:"disruptive,omitempty"`
	Effects    []string `json:"effects,omitempty"`
	Diff       []string `json:"diff,omitempty"`
}

// Draft gathers a dry run's part of a Plan. Its methods do nothing on a nil Draft.
type Draft struct {
	mu      sync.Mutex
	notes   []string
	changes []Change
}

// Add takes an event of the dry run.
func (d *Draft) Add(e engine.Event) {
	if d == nil || e.Kind != engine.EventChange && e.Kind != engine.EventPending {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changes = append(d.changes, Change{e.Host, e.Step, e.Summary, e.Kind == engine.EventPending, e.Disruptive, e.Effects, lines(e.Diff)})
}

// Note takes a text in which the run describes itself.
func (d *Draft) Note(text string) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notes = append(d.notes, lines(text)...)
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == '\n' })
}

// Fill gives p what the Draft has gathered, in an order that does not depend on which host answered first.
// Paths below dir become relative, since the plan may be applied from another checkout.
func (d *Draft) Fill(p *Plan, dir string) {
	p.Notes, p.Changes = append([]string{}, d.notes...), append([]Change{}, d.changes...)
	for i, c := range p.Changes {
		if c.Host == "" {
			p.Changes[i].Summary = strings.ReplaceAll(c.Summary, dir+"/", "./")
		}
	}
	slices.SortStableFunc(p.Changes, func(a, b Change) int {
		return cmp.Or(strings.Compare(a.Host, b.Host), strings.Compare(a.Step, b.Step), strings.Compare(a.Summary, b.Summary))
	})
	p.Changes = slices.CompactFunc(p.Changes, func(a, b Change) bool { return a.Later && b.Later && a.Host == b.Host && a.Step == b.Step })
}

// Write saves the plan.
func (p *Plan) Write(path string) error {
	p.Format = format
	return localfile.Write(path, 0o600, func(f *os.File) error {
		encoder := json.NewEncoder(f)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(p)
	})
}

var errForeign = errors.New("is not a plan, or is cut short; --dry-run --save-plan FILE writes one")

// Read opens a saved plan.
func Read(path string) (*Plan, error) {
	text, err := localfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	var version struct {
		Format int `json:"spray_plan"`
	}
	if json.Unmarshal(text, &version) == nil && version.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this spray reads format %d; use the spray that made it", path, version.Format, format)
	}
	p := &Plan{}
	if json.Unmarshal(text, p) != nil || p.Format != format {
		return nil, fmt.Errorf("%s %w", path, errForeign)
	}
	return p, nil
}

// Replaceable fails unless path is free, or holds a plan or nothing.
func Replaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(path))
		return err
	}
	if err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return err
	}
	if info.Mode().IsRegular() {
		if _, err := Read(path); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is no plan; name another file", path)
}
