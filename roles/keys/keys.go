// Package keys keeps what the hosts know of the cluster's security besides its keys: its defaults, a rotation's stage, and the retired keys.
package keys

import (
	"context"
	"encoding/json"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Role keeps the records. It reads no variable.
type Role struct{ spec.NoVariables }

// DefaultsRecord returns the content of layout.DefaultsFile, or nil for a cluster that has none yet.
func DefaultsRecord(r *survey.State) []byte {
	if d := r.Defaults(); d != spec.EarlierDefaults {
		return []byte(d + "\n")
	}
	return nil
}

// Store returns the step that gives a host the records. A worker gets only the retired keys, by which it tells an old backup from a foreign one.
func Store(r *survey.State, h *spec.Host) engine.Step {
	var files steps.Files
	if h.IsCore() {
		if record := DefaultsRecord(r); record != nil {
			files = append(files, steps.File{Path: layout.DefaultsFile, Content: record})
		}
		if r.Survey.Rotation != nil {
			record, _ := json.Marshal(r.Survey.Rotation) // it holds only text and bytes
			files = append(files, steps.File{Path: layout.RotationFile, Content: record, Secret: true})
		}
	}
	if len(r.Survey.Retired) > 0 {
		files = append(files, steps.File{Path: layout.RetiredFile, Content: r.Survey.Retired})
	}
	return graph.OfKind(engine.Bookkeeping, files)
}

// Install stores the records before any key or setting that follows from them.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Hosts() {
		n := g.Add(h, graph.RecordsStored, Store(g.State, h)).Serves(graph.TakeOver | graph.Resume)
		if h.ControlPlane {
			n.Before(graph.CAsReady)
		}
		if h.EtcdMember {
			n.Before(graph.EtcdKeysReady)
		}
	}
	if len(g.Survey.Retired) > 0 {
		g.AddOnce(graph.RetiredDistrusted, g.API.Distrust(g.Survey.Retired)).AfterAPI()
	}
}

// Findings says that a rotation is unfinished, or that the cluster has yet to get the safe defaults.
func (Role) Findings(_ context.Context, r *survey.State, _ *spec.Cluster) (found []health.Finding) {
	if rotation := r.Survey.Rotation; rotation != nil {
		found = append(found, health.Warning("", health.ComponentCerts, "a rotation is unfinished", health.Runs(rotation.Command(), "%s finishes the rotation")))
	}
	if r.Live.API != nil && r.Defaults() == spec.EarlierDefaults {
		found = append(found, health.Warning("", "inventory", "the cluster is from before spray's safe defaults; `spray cluster --dry-run` shows what they change", health.Remedy{}))
	}
	return found
}
