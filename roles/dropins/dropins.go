// Package dropins reports the systemd drop-ins of the cluster's services that are not from the inventory.
package dropins

import (
	"context"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/spec"
)

// Role reports drop-ins that are not from the inventory.
type Role struct{ spec.NoVariables }

// Install warns of each such drop-in. No run removes one, but a dry run counts it: what runs is not what the inventory says.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Hosts() {
		g.Add(h, "drift/drop-ins", engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
			found, err := drift.Foreign(ctx, host, g.Cluster, h)
			for _, d := range found {
				engine.Warn(ctx, string(d.Unit)+" differs from the inventory by "+d.String()+"; "+d.Advice(h.Name))
				if g.DryRun {
					changes = append(changes, engine.Change{Summary: "leave " + d.String()})
				}
			}
			return changes, err
		})).Tags("node kubelet container-engine containerd etcd")
	}
}

// Examine warns of each such drop-in, and lists them in the report.
func (Role) Examine(e *health.Exam) {
	e.Check(health.ComponentDropIn, func(context.Context) (found []health.Finding, _ error) {
		dropIns, err := e.DropIns()
		for _, d := range dropIns {
			e.Report.DropIns = append(e.Report.DropIns, d.Path)
			way := health.Remedy{Command: d.Remedy(e.Has.Name), Advice: d.Advice(e.Has.Name)}
			found = append(found, e.Warning(health.ComponentDropIn, "differs from the inventory by "+d.String(), way))
		}
		return found, err
	})
}
