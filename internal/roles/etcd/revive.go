package etcd

import (
	"context"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Revive returns the step that issues a member's expired certificates again, under the member as it runs.
// That leaves a restart owed, which Service pays.
func Revive(m spec.Machine, authority pki.Pair) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		var files steps.Files
		for _, pair := range slices.Compact([]cluster.PairFiles{cluster.EtcdMemberPair(m), cluster.EtcdPeerPair(m)}) {
			live, err := host.Read(ctx, pair.Cert)
			if err != nil {
				return nil, err
			}
			if leaf, _ := pki.Leaf(live[pair.Cert].Content); leaf != nil && time.Now().After(leaf.NotAfter) {
				issued, err := authority.Issue(pki.Like(leaf, Role{}.certificate(pair, "").Request.Validity))
				if err != nil {
					return nil, err
				}
				files = append(files, pair.Holding(issued)...)
			}
		}
		return files.Plan(ctx, host)
	})
}
