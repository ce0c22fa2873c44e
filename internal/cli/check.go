package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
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
	Problems      []vars.Problem  `json:"problems"`
	Error         string          `json:"error,omitempty"`
}

func (c *call) check() error {
	r := checkReport{ControlPlanes: []string{}, Etcd: []string{}, Workers: []string{}, Variables: []vars.Finding{}, Problems: []vars.Problem{}}
	inv, err := c.load()
	if err == nil {
		source, _ := c.open(inv, c.identity()) // Check has its error too
		err = source.Check()
		// One warning only points to this command.
		c.warn(slices.DeleteFunc(source.Warnings(), func(w string) bool { return strings.Contains(w, "; spray check lists") })...)
		c.ignoresHostKeys()
		if r.Variables = append(r.Variables, source.Report()...); err == nil {
			r.describe(source)
			_, err = c.limit(inv)
			err = errors.Join(err, c.checkTags(source))
		}
	}
	if r.Valid, r.Warnings = err == nil, append([]string{}, c.warnings...); err != nil {
		r.Error, r.Problems = err.Error(), problemsOf(err)
	}
	return errors.Join(c.answer(r, func(w io.Writer) error { return r.write(w, c.verbosity > 0) }), err)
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

func (r *checkReport) write(w io.Writer, verbose bool) error {
	var text strings.Builder
	for _, status := range []vars.Status{vars.Honoured, vars.Harmless, vars.Unsupported, vars.Unknown} {
		var names []string
		var details string
		for _, f := range r.Variables {
			if f.Status == status {
				names, details = append(names, f.Variable), details+explain(f)
			}
		}
		if names == nil {
			continue
		}
		if !verbose && (status == vars.Honoured || status == vars.Harmless) {
			details = hang("", 2, strings.Join(names, " "))
		}
		text.WriteString(fmt.Sprintf("Variables, %s (%d):\n", status, len(names)) + details + "\n")
	}
	if _, err := io.WriteString(w, text.String()); err != nil || !r.Valid {
		return err
	}
	version := fmt.Sprintf("%s on a new cluster, since %s is unset", release.Default(), versionVariable)
	if !r.Kubernetes.IsZero() {
		version = r.Kubernetes.String()
	}
	if err := prose.Table(w, nil, append(roleRows(r.ControlPlanes, r.Etcd, r.Workers), []string{"Kubernetes:", version})); err != nil {
		return err
	}
	verdict := "The inventory is valid"
	if len(r.Warnings) > 0 {
		verdict += ", with " + prose.Count(len(r.Warnings), "warning")
	}
	_, err := fmt.Fprintf(w, "\n%s.\n", verdict)
	return err
}

func explain(f vars.Finding) string {
	text := fmt.Sprintf("  %s (%s)\n", f.Variable, abridge(append([]string{f.Origin}, f.AlsoAt...)))
	if note := strings.Trim(f.Reason+"; "+f.Fix, "; "); note != "" {
		text += hang("", 6, note)
	}
	return text
}
