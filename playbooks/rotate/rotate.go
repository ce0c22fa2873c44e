// Package rotate has the commands that replace a running cluster's keys.
//
// A rotation is a record on the hosts, whose stage decides which keys the cluster has. Each stage is reached by the roles of
// `spray cluster`, behind their gates. So a killed rotation carries on, and any other command can run in the middle of one.
package rotate

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/keys"
	"github.com/spray/spray/roles/rotation"
)

// Request says what is to be replaced.
type Request = rotation.Request

// attempt is one run of a rotation.
type attempt struct {
	*run.Run
	plan rotation.Plan
	// rolls says that the operator's workloads are to be restarted.
	rolls *bool
}

// stages has what follows the hosts' arrival at each stage, by the kind of rotation.
var stages = map[string]map[survey.Stage]func(*attempt, context.Context) error{
	survey.RotateCA:             {survey.StageTrust: (*attempt).moveToCA},
	survey.RotateServiceAccount: {survey.StageSwitch: (*attempt).moveTokens},
	survey.RotateEncryption:     {survey.StageSwitch: (*attempt).moveObjects},
}

var stageNames = []string{"back the cluster up", "accept the new beside the old", "use the new", "drop the old"}

// Run replaces keys of a running cluster, or finishes doing so.
func Run(ctx context.Context, s *run.Session, request Request) (*engine.Recap, error) {
	if err := request.Check(); err != nil {
		return &engine.Recap{DryRun: s.DryRun}, spec.Usage(err)
	}
	// A link that breaks while the records are deleted must not make for a second rotation.
	var rolls, retired bool
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		v := &attempt{Run: r, plan: rotation.Plan{Request: request}, rolls: &rolls}
		if err := v.open(ctx); err != nil || retired && r.Survey.Rotation == nil {
			return err
		}
		if err := v.begin(ctx); err != nil {
			return err
		}
		if r.DryRun {
			return v.preview(ctx)
		}
		for stage := v.plan.Record.Stage; stage <= survey.StageRetire; stage++ {
			if err := v.reach(ctx, stage); err != nil {
				return err
			}
		}
		retired = true
		return v.finish(ctx)
	})
}

// reach records the stage on the hosts, brings them in line with it, and does what must be done before the next.
func (v *attempt) reach(ctx context.Context, stage survey.Stage) error {
	v.Info(fmt.Sprintf("Stage %d of %d: %s.", stage+1, len(stageNames), stageNames[stage]))
	v.plan.Record.Stage = stage
	if err := v.store(ctx); err != nil {
		return err
	}
	if err := v.Resurvey(ctx); err != nil {
		return err
	}
	if err := v.newGraph(); err != nil {
		return err
	}
	if stage == survey.StagePrepare {
		if err := v.backUp(ctx, "before"); err != nil {
			return err
		}
	}
	if err := v.converge(ctx); err != nil {
		return err
	}
	if move := stages[v.plan.Request.Kind][stage]; move != nil {
		return move(v, ctx)
	}
	return nil
}

func (v *attempt) newGraph() error {
	c, err := v.SteadySpec(nil)
	if err == nil {
		v.plan.Builder, err = v.SteadyGraph(c, nil)
	}
	return err
}

// perform runs the nodes that add gives to an empty graph.
func (v *attempt) perform(ctx context.Context, add func(*graph.Builder)) error {
	g, err := v.SteadyGraph(v.plan.Cluster, nil)
	if err != nil {
		return err
	}
	add(g)
	return v.Execute(ctx, g.Build(), v.Options())
}

// store writes the record to every control plane and etcd host.
func (v *attempt) store(ctx context.Context) error {
	v.Survey.Rotation = new(v.plan.Record)
	return v.perform(ctx, func(g *graph.Builder) {
		for _, h := range spec.CoreHosts(g.Cluster) {
			g.Add(h, graph.RecordsStored, keys.Store(g.State, h))
		}
	})
}

// keyed are the nodes of `spray cluster` that write or load a key.
var keyed = []graph.Milestone{
	graph.RecordsStored, graph.EtcdUp, graph.EtcdHealthy, graph.BackupsScheduled, graph.KubeletUp, graph.PlaneSettled, graph.Encrypting, graph.AccessGranted,
	graph.VirtualAddressUp, graph.RenewalScheduled, graph.RetiredDistrusted, graph.KubeconfigCopied,
}

// keyedNodes returns the graph of `spray cluster`, and the options that run only its keyed nodes and what they need.
func (v *attempt) keyedNodes() ([]engine.Node, engine.Options, error) {
	nodes, err := playbooks.ClusterGraph(v.Run, v.plan.Cluster)
	nodes, o := v.Part(nodes, v.Options(), func(name graph.Milestone, _ *survey.Host) bool { return slices.Contains(keyed, name) })
	return nodes, o, err
}

func (v *attempt) converge(ctx context.Context) error {
	nodes, o, err := v.keyedNodes()
	if err != nil {
		return err
	}
	return v.Execute(ctx, nodes, o)
}

// preview shows the changes of the first stage that has any.
func (v *attempt) preview(ctx context.Context) error {
	v.plan.Record.Stage = max(v.plan.Record.Stage, survey.StageTrust)
	v.Info(fmt.Sprintf("These are the changes of stage %d of %d: %s.", v.plan.Record.Stage+1, len(stageNames), stageNames[v.plan.Record.Stage]))
	v.Survey.Follow(&v.plan.Record)
	return v.converge(ctx)
}

// backUp writes a backup on the first etcd host.
func (v *attempt) backUp(ctx context.Context, when string) error {
	return v.perform(ctx, func(g *graph.Builder) {
		h := g.EtcdHosts()[0]
		g.Add(h, "rotate/backup", etcd.BackUpNow(g, h, when+"-rotation-"+v.plan.Record.ID)...)
	})
}

// finish takes a backup with the new keys, and deletes the record, which holds the old ones.
func (v *attempt) finish(ctx context.Context) error {
	if err := v.backUp(ctx, "after"); err != nil {
		return err
	}
	err := v.perform(ctx, func(g *graph.Builder) {
		for _, h := range spec.CoreHosts(g.Cluster) {
			g.Add(h, "rotate/done", controlplane.RemoveSigner(h.Paths), steps.Purge{Paths: []string{layout.RotationFile}})
		}
	})
	if err != nil {
		return err
	}
	v.Info("The rotation is over. Backups from before it still hold the old keys, and still restore.")
	if v.plan.Record.ReplacesClusterCA() {
		v.Info("Every earlier kubeconfig is now refused; `spray kubeconfig --merge` gives you a new one.")
	}
	return nil
}

// moveObjects has the API store all under the new key.
func (v *attempt) moveObjects(ctx context.Context) error {
	return v.perform(ctx, v.plan.RewriteObjects)
}
