package rotate

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/vars"
)

// gateOldPods holds a rotation while pods that the operator is to restart may still depend on the old key.
var gateOldPods = graph.NewGate("old-pods")

// offerRoll names the pods and token Secrets that may depend on the old key, and asks whether to renew them.
func (v *attempt) offerRoll(ctx context.Context) error {
	if !v.plan.ConcernsPods() {
		return nil
	}
	u, err := v.plan.FindOldUsers(ctx)
	if err != nil {
		return err
	}
	v.plan.WarnOfFixed(u)
	if *v.rolls = !v.plan.Request.KeepPods; len(u.Offered()) == 0 {
		return nil
	}
	v.Info("These may depend on the old key until they are restarted or issued again:\n  " + strings.Join(u.Offered(), "\n  "))
	if v.plan.Request.KeepPods || v.Yes || v.DryRun {
		return nil
	}
	*v.rolls, err = v.Ask("Have spray do that, in a roll?")
	return err
}

// moveToCA restarts the pods that may trust only the old CA, before any API server presents a certificate from the new one.
func (v *attempt) moveToCA(ctx context.Context) error {
	if !v.plan.Record.ReplacesClusterCA() {
		return nil
	}
	err := v.perform(ctx, func(g *graph.Builder) {
		g.AddOnce("rotate/published", g.API.AwaitPublished(v.plan.Record.New.Cluster.Cert, g.Cluster.StartTimeout))
	})
	if err != nil {
		return err
	}
	_, err = v.movePods(ctx)
	return err
}

// moveTokens gives every pod a token from the new key.
func (v *attempt) moveTokens(ctx context.Context) error {
	u, err := v.plan.FindOldUsers(ctx)
	if err != nil {
		return err
	}
	err = v.perform(ctx, func(g *graph.Builder) {
		var changes []engine.Change
		for _, secret := range vars.If(*v.rolls, u.Tokens, nil) {
			changes = append(changes, g.API.ReissueToken(secret, v.plan.Record.ID, g.Cluster.StartTimeout))
		}
		g.AddOnce("rotate/token-secrets", graph.Always(changes...))
	})
	if err != nil {
		return err
	}
	left, err := v.movePods(ctx)
	if err != nil {
		return err
	}
	return v.perform(ctx, func(g *graph.Builder) { v.plan.RenewTokens(g, left) })
}

// movePods restarts the workloads from before now: spray's own, and then the operator's if that is agreed. It reports whether any old pod is left.
func (v *attempt) movePods(ctx context.Context) (left bool, err error) {
	if v.plan.Record.Since.IsZero() {
		if v.plan.Record.Since, err = v.plan.API.Now(ctx); err != nil {
			return false, err
		}
		if err := v.store(ctx); err != nil {
			return false, err
		}
	}
	u, err := v.plan.FindOldUsers(ctx)
	if err != nil {
		return false, err
	}
	if err := v.restart(ctx, u.Own); err != nil {
		return false, err
	}
	if *v.rolls {
		return len(u.Fixed) > 0, v.restart(ctx, u.Others)
	}
	if names := u.Offered(); len(names) > 0 && !v.Skips(gateOldPods) {
		return true, fmt.Errorf("the cluster accepts both keys, and these may still depend on the old one: %s; restart or replace them, and run `%s` again (to go on regardless: --skip-gate %s)",
			prose.Some(names, 20), v.plan.Record.Command(), gateOldPods)
	}
	return len(u.Fixed)+len(u.Others) > 0, nil
}

// restart rolls the workloads, if there are any.
func (v *attempt) restart(ctx context.Context, holders []kube.Holder) error {
	if len(holders) == 0 {
		return nil
	}
	return v.perform(ctx, func(g *graph.Builder) { v.plan.RollWorkloads(g, holders) })
}
