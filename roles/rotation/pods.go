package rotation

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/keys"
	"github.com/spray/spray/roles/kubeproxy"
)

// ConcernsPods reports whether pods have been given what the rotation replaces, and have yet to move.
func (p *Plan) ConcernsPods() bool {
	return p.Record.ReplacesClusterCA() && p.Record.Stage <= survey.StageTrust || p.Request.Kind == survey.RotateServiceAccount && p.Record.Stage <= survey.StageSwitch
}

// OldUsers are what may still depend on the old key.
type OldUsers struct {
	// Own are spray's and Kubernetes' workloads, Others the operator's, and Fixed those whose pods spray cannot replace.
	Own, Others, Fixed []kube.Holder
	Tokens             []corev1.Secret
}

// FindOldUsers asks the API what may still depend on the old key.
func (p *Plan) FindOldUsers(ctx context.Context) (u OldUsers, err error) {
	holders, err := p.API.Holders(ctx, p.Record.Since)
	for _, h := range holders {
		list := vars.If(!h.Rolls, &u.Fixed, vars.If(h.Own, &u.Own, &u.Others))
		*list = append(*list, h)
	}
	if err != nil || p.Request.Kind != survey.RotateServiceAccount {
		return u, err
	}
	u.Tokens, err = p.API.TokenSecrets(ctx)
	u.Tokens = slices.DeleteFunc(u.Tokens, func(s corev1.Secret) bool {
		return s.Annotations[kube.RotatedMark] == p.Record.ID || !p.Record.Since.IsZero() && s.CreationTimestamp.After(p.Record.Since)
	})
	return u, err
}

func nameHolders(holders []kube.Holder) (names []string) {
	for _, h := range holders {
		names = append(names, h.String())
	}
	return names
}

// Offered names what spray moves only if the operator agrees.
func (u OldUsers) Offered() []string {
	names := nameHolders(u.Others)
	for _, s := range u.Tokens {
		names = append(names, "Secret "+s.Namespace+"/"+s.Name)
	}
	return names
}

// WarnOfFixed names the workloads whose pods spray cannot restart.
func (p *Plan) WarnOfFixed(u OldUsers) {
	if len(u.Fixed) > 0 {
		p.Warn("spray cannot restart the pods of " + strings.Join(nameHolders(u.Fixed), ", ") + "; one that reads its CA or its token only at its start must be restarted")
	}
}

// RenewTokens adds the nodes that give the running pods new tokens. With left, some pods have not been restarted, and get time to read them.
func (p *Plan) RenewTokens(g *graph.Builder, left bool) {
	// Kubernetes' client libraries read their token again each minute.
	const rereading = 70 * time.Second
	for _, h := range g.Nodes() {
		g.Add(h, "rotate/tokens", keys.RenewTokens(p.Record.Old.ServiceAccount.Cert, g.Cluster.StartTimeout)).Roll(&engine.Roll{Budgets: g.NodeRoll(h).Budgets})
	}
	wait := engine.Change{Summary: "give the pods that run on a minute to read their tokens again", Kind: engine.Wait, Apply: func(ctx context.Context, _ engine.Target) error {
		select {
		case <-time.After(rereading):
		case <-ctx.Done():
		}
		return ctx.Err()
	}}
	g.AddOnce("rotate/reread", vars.If(left, graph.Do(graph.Always(wait)), nil)...).AfterAll("rotate/tokens")
}

// RollWorkloads adds the nodes that restart the workloads, a few at a time, once Services follow their pods again.
func (p *Plan) RollWorkloads(g *graph.Builder, holders []kube.Holder) {
	const atOnce, followed = 4, "rotate/services"
	g.AddOnce(followed, kubeproxy.AwaitWatchers(g)...)
	var names []graph.Milestone
	for i, h := range holders {
		names = append(names, graph.Milestone("rotate/"+strings.ToLower(h.Kind)+"/"+h.Namespace+"/"+h.Name))
		n := g.AddOnce(names[i], graph.Always(g.API.Restart(h, p.Record.Since)), g.API.AwaitRestarted(h, p.Record.Since, g.Cluster.StartTimeout)).AfterAll(followed)
		if i >= atOnce {
			n.AfterAll(names[i-atOnce])
		}
	}
}
