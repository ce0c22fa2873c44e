package cli

import (
	"errors"
	"io"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// checkReport is the answer of `spray check`. Its lists are never null.
type checkReport struct {
	Valid bool `json:"valid"`
	// Kubernetes is what the inventory pins, if anything.
	Kubernetes    release.Version `json:"kubernetes,omitzero"`
	ControlPlanes []string        `json:"control_planes"`
	Etcd          []string        `json:"etcd"`
	Workers       []string        `json:"workers"`
	Variables     []vars.Finding  `json:"variables"`
	Warnings      []string        `json:"warnings"`
	Accepted      []string        `json:"accepted_warnings"`
	Problems      []vars.Problem  `json:"problems"`
	Error         string          `json:"error,omitempty"`

	// warnings are Warnings before they became text. unknown are the variables that are like no known one, and not accepted.
	warnings []vars.Problem
	unknown  []string
}

func (c *call) check() error {
	r := checkReport{
		ControlPlanes: []string{}, Etcd: []string{}, Workers: []string{}, Variables: []vars.Finding{},
		Warnings: []string{}, Accepted: []string{}, Problems: []vars.Problem{},
	}
	// The warnings follow the errors.
	restore := c.ui.SkipWarnings(func(string) bool { return true })
	err := c.examine(&r)
	restore()
	if c.hideSecrets(); c.gentle.Err() != nil { // templates have then failed for that alone
		return c.gentle.Err()
	}
	if err != nil {
		r.Problems = problemsOf(err)
	} else if c.flags.Bool("strict") && len(r.Warnings)+len(r.unknown) > 0 {
		err = usagef("the inventory fails --strict, with %s; correct each, or list it in %s", r.tally(), vars.AcceptedName)
	}
	if r.Valid = err == nil; err != nil {
		r.Error = err.Error()
	}

	verbose := c.verbosity > 0
	if verbose && !c.json {
		if err := c.answer(r, r.writeVariables); err != nil {
			return err
		}
	}
	// A single error is its own verdict.
	if !isUsage(err) || len(r.Problems)+len(r.Warnings) == 1 || len(r.Problems) == 0 {
		c.showFindings(nil, r.warnings, verbose)
	} else {
		c.showFindings(r.Problems, r.warnings, verbose)
		err = usagef("the inventory is not valid: it has %s", r.tally())
	}
	return errors.Join(c.answer(r, func(w io.Writer) error { return r.writeSummary(w, verbose) }), err)
}

// examine fills in the report, and returns what would stop a run.
func (c *call) examine(r *checkReport) error {
	inv, err := c.load()
	if err != nil {
		r.addWarnings(c.warnings, func(string) bool { return false })
		return err
	}
	source, _ := c.open(inv, c.identity()) // the verdict has its error too
	c.ignoresHostKeys()
	verdict := source.Verdict()
	r.Variables, r.unknown = append(r.Variables, source.Report()...), verdict.Unknown
	if len(verdict.Faults) > 0 {
		err = &vars.Error{Problems: verdict.Faults}
	} else {
		r.describe(source)
		_, err = c.limit(inv)
		err = errors.Join(err, c.checkTags(source))
	}
	r.addWarnings(c.warnings, source.AcceptsText)
	for _, warning := range verdict.Warnings {
		r.warnings, r.Warnings = append(r.warnings, warning), append(r.Warnings, warning.String())
	}
	for _, warning := range verdict.Accepted {
		r.Accepted = append(r.Accepted, warning.String())
	}
	return err
}

// addWarnings adds warnings that are about no variable.
func (r *checkReport) addWarnings(warnings []string, accepted func(string) bool) {
	for _, warning := range warnings {
		if accepted(warning) {
			r.Accepted = append(r.Accepted, warning)
		} else {
			r.warnings, r.Warnings = append(r.warnings, vars.Problem{Cause: warning}), append(r.Warnings, warning)
		}
	}
}

func problemsOf(err error) []vars.Problem {
	if many, ok := errors.AsType[*vars.Error](err); ok {
		return many.Problems
	}
	if placed, ok := errors.AsType[*inventory.Error](err); ok {
		return []vars.Problem{{Origin: placed.Origin.String(), Cause: placed.Err.Error()}}
	}
	return []vars.Problem{{Cause: err.Error()}}
}

func (r *checkReport) describe(source *spec.Source) {
	r.Kubernetes = source.Pins().Kubernetes
	for _, m := range source.Machines() {
		if m.ControlPlane {
			r.ControlPlanes = append(r.ControlPlanes, m.Name)
		}
		if m.EtcdMember {
			r.Etcd = append(r.Etcd, m.Name)
		}
		if m.Worker {
			r.Workers = append(r.Workers, m.Name)
		}
	}
}
