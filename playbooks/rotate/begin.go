package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// open surveys the hosts that have the keys or depend on them. All must answer, since one that missed a stage would be locked out.
func (v *attempt) open(ctx context.Context) error {
	if err := v.RefuseTags("rotate"); err != nil {
		return err
	}
	if v.Limit != nil {
		return spec.Usage(errors.New("rotate does not take --limit: all hosts must change together"))
	}
	if err := v.OpenAll(ctx, v.Machines(func(m spec.Machine) bool { return m.IsCore() || v.plan.Request.Kind != survey.RotateEncryption })); err != nil {
		return err
	}
	if v.ReportUnreachable(); v.Recap.Err() != nil {
		return errors.New("keys are rotated only while every host answers")
	}
	if err := v.RequireClusterAndCore(); err != nil {
		return err
	}
	v.WaitForStartingServices(ctx, false)
	if err := v.RequireAPI(); err != nil {
		return err
	}
	if strays := v.Strays(); len(strays) > 0 {
		return fmt.Errorf("keys are rotated only while the inventory has every host: %s", strays[0])
	}
	return v.newGraph()
}

// begin takes up the rotation that is under way, or else makes the new keys, and asks.
func (v *attempt) begin(ctx context.Context) error {
	earlier := v.Survey.Rotation
	if earlier == nil {
		if err := v.requireConverged(ctx); err != nil {
			return err
		}
		if err := v.plan.Generate(ctx); err != nil {
			return err
		}
	} else if v.plan.Record = *earlier; !v.plan.Continues(earlier) {
		return fmt.Errorf("another rotation is unfinished; run `%s` first", earlier.Command())
	}
	what, err := v.plan.Describe(ctx)
	if err != nil {
		return err
	}
	if earlier != nil {
		what = append(what, fmt.Sprintf("This carries on at stage %d of the rotation %s.", earlier.Stage+1, earlier.ID))
	}
	asked := *v.Agreed
	if err := v.Confirm(false, what...); err != nil || asked {
		return err
	}
	return v.offerRoll(ctx)
}

// requireConverged refuses to begin while the stages would also apply other changes of the inventory.
func (v *attempt) requireConverged(ctx context.Context) error {
	nodes, o, err := v.keyedNodes()
	if err != nil {
		return err
	}
	changes, err := v.Preview(ctx, nodes, o)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(e engine.Event) bool { return e.Step == string(graph.KubeconfigCopied) })
	if len(changes) > 0 || len(v.Inherited(v.plan.Cluster)) > 0 {
		return errors.New("the cluster is not as the inventory has it, and a rotation changes only keys; run `spray cluster` first")
	}
	return nil
}
