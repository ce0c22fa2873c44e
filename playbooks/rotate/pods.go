package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/keys"
	"github.com/spray/spray/roles/kubeproxy"
)

// gateOldPods holds a rotation while pods that the operator is to restart may still depend on the old key.
var gateOldPods = graph.NewGate("old-pods")

// concernsPods reports whether pods have been given what the rotation replaces, and have yet to move.
func (v *rotation) concernsPods() bool {
	return v.record.ReplacesClusterCA() && v.record.Stage <= survey.StageTrust || v.Kind == survey.RotateServiceAccount && v.record.Stage <= survey.StageSwitch
}

// oldUsers are what may still depend on the old key.
type oldUsers struct {
	// own are spray's and Kubernetes' workloads, others the operator's, and fixed those whose pods spray cannot replace.
	own, others, fixed []kube.Holder
	tokens             []corev1.Secret
}

func (v *rotation) findOldUsers(ctx context.Context) (u oldUsers, err error) {
	holders, err := v.g.API.Holders(ctx, v.record.Since)
	for _, h := range holders {
		list := vars.If(!h.Rolls, &u.fixed, vars.If(h.Own, &u.own, &u.others))
		*list = append(*list, h)
	}
	if err != nil || v.Kind != survey.RotateServiceAccount {
		return u, err
	}
	u.tokens, err = v.g.API.TokenSecrets(ctx)
	u.tokens = slices.DeleteFunc(u.tokens, func(s corev1.Secret) bool {
		return s.Annotations[kube.RotatedMark] == v.record.ID || !v.record.Since.IsZero() && s.CreationTimestamp.After(v.record.Since)
	})
	return u, err
}

func nameHolders(holders []kube.Holder) (names []string) {
	for _, h := range holders {
		names = append(names, h.String())
	}
	return names
}

// offered names what spray moves only if the operator agrees.
func (u oldUsers) offered() []string {
	names := nameHolders(u.others)
	for _, s := range u.tokens {
		names = append(names, "Secret "+s.Namespace+"/"+s.Name)
	}
	return names
}

// offerRoll names the pods and token Secrets that may depend on the old key, and asks whether to renew them.
func (v *rotation) offerRoll(ctx context.Context) error {
	if !v.concernsPods() {
		return nil
	}
	u, err := v.findOldUsers(ctx)
	if err != nil {
		return err
	}
	v.warnOfFixed(u)
	if *v.rolls = !v.KeepPods; len(u.offered()) == 0 {
		return nil
	}
	v.Info("These may depend on the old key until they are restarted or issued again:\n  " + strings.Join(u.offered(), "\n  "))
	if v.KeepPods || v.Yes || v.DryRun {
		return nil
	}
	*v.rolls, err = v.Ask("Have spray do that, in a roll?")
	return err
}

func (v *rotation) warnOfFixed(u oldUsers) {
	if len(u.fixed) > 0 {
		v.Warn("spray cannot restart the pods of " + strings.Join(nameHolders(u.fixed), ", ") + "; one that reads its CA or its token only at its start must be restarted")
	}
}

// moveToCA restarts the pods that may trust only the old CA, before any API server presents a certificate from the new one.
func (v *rotation) moveToCA(ctx context.Context) error {
	if !v.record.ReplacesClusterCA() {
		return nil
	}
	err := v.perform(ctx, func(g *graph.Builder) {
		g.AddOnce("rotate/published", g.API.AwaitPublished(v.record.New.Cluster.Cert, g.Cluster.StartTimeout))
	})
	if err != nil {
		return err
	}
	_, err = v.movePods(ctx)
	return err
}

// moveTokens gives every pod a token from the new key.
func (v *rotation) moveTokens(ctx context.Context) error {
	// Kubernetes' client libraries read their token again each minute.
	const rereading = 70 * time.Second
	u, err := v.findOldUsers(ctx)
	if err != nil {
		return err
	}
	err = v.perform(ctx, func(g *graph.Builder) {
		var changes []engine.Change
		for _, secret := range vars.If(*v.rolls, u.tokens, nil) {
			changes = append(changes, g.API.ReissueToken(secret, v.record.ID, g.Cluster.StartTimeout))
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
	return v.perform(ctx, func(g *graph.Builder) {
		for _, h := range g.Nodes() {
			g.Add(h, "rotate/tokens", keys.RenewTokens(v.record.Old.ServiceAccount.Cert, g.Cluster.StartTimeout)).Roll(&engine.Roll{Budgets: g.NodeRoll(h).Budgets})
		}
		wait := engine.Change{Summary: "give the pods that run on a minute to read their tokens again", Kind: engine.Wait, Apply: func(ctx context.Context, _ engine.Target) error {
			select {
			case <-time.After(rereading):
			case <-ctx.Done():
			}
			return ctx.Err()
		}}
		g.AddOnce("rotate/reread", vars.If(left, graph.Do(graph.Always(wait)), nil)...).AfterAll("rotate/tokens")
	})
}

// movePods restarts the workloads from before now: spray's own, and then the operator's if that is agreed. It reports whether any old pod is left.
func (v *rotation) movePods(ctx context.Context) (left bool, err error) {
	if v.record.Since.IsZero() {
		if v.record.Since, err = v.g.API.Now(ctx); err != nil {
			return false, err
		}
		if err := v.store(ctx); err != nil {
			return false, err
		}
	}
	u, err := v.findOldUsers(ctx)
	if err != nil {
		return false, err
	}
	if err := v.restart(ctx, u.own); err != nil {
		return false, err
	}
	if *v.rolls {
		return len(u.fixed) > 0, v.restart(ctx, u.others)
	}
	if names := u.offered(); len(names) > 0 && !v.Skips(gateOldPods) {
		return true, fmt.Errorf("the cluster accepts both keys, and these may still depend on the old one: %s; restart or replace them, and run `%s` again (to go on regardless: --skip-gate %s)",
			prose.Some(names, 20), v.record.Command(), gateOldPods)
	}
	return len(u.fixed)+len(u.others) > 0, nil
}

// restart rolls the workloads, a few at a time, once Services follow their pods again.
func (v *rotation) restart(ctx context.Context, holders []kube.Holder) error {
	const atOnce, followed = 4, "rotate/services"
	if len(holders) == 0 {
		return nil
	}
	return v.perform(ctx, func(g *graph.Builder) {
		g.AddOnce(followed, kubeproxy.AwaitWatchers(g)...)
		var names []graph.Milestone
		for i, h := range holders {
			names = append(names, graph.Milestone("rotate/"+strings.ToLower(h.Kind)+"/"+h.Namespace+"/"+h.Name))
			n := g.AddOnce(names[i], graph.Always(g.API.Restart(h, v.record.Since)), g.API.AwaitRestarted(h, v.record.Since, g.Cluster.StartTimeout)).AfterAll(followed)
			if i >= atOnce {
				n.AfterAll(names[i-atOnce])
			}
		}
	})
}
