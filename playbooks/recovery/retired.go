package recovery

import (
	"context"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
)

// leaveRetired mends what restored data has of keys that a rotation has retired since. The hosts keep the new ones.
func (v *recovery) leaveRetired(ctx context.Context, c *spec.Cluster) error {
	if v.attempt.Backup == nil {
		return nil
	}
	if pki.ShareKey(v.attempt.Backup.Keys.ServiceAccount.Cert, v.Survey.Retired) {
		v.Warn("the backup is from before a rotation of the service account key, so the tokens in its token Secrets are refused; delete those that you use, and make them again")
	}
	if !pki.ShareKey(pki.Bundle(v.attempt.Backup.Keys.Cluster.Cert, v.attempt.Backup.CAs), v.Survey.Retired) || pki.ShareKey(v.attempt.Backup.Keys.Cluster.Cert, v.Survey.Keys.Cluster.Cert) {
		return nil
	}
	// The kubelets start the restored pods before the controller manager has replaced the CA that those are given.
	api := v.Live.API
	published := api.AwaitPublished(v.Survey.Keys.Cluster.Cert, c.StartTimeout)
	if err := v.Execute(ctx, []engine.Node{{Name: nodePublished, Steps: graph.Do(published)}}, v.Options()); err != nil {
		return err
	}
	now, err := api.Now(ctx)
	if err != nil {
		return err
	}
	holders, err := api.Holders(ctx, now)
	if err != nil {
		return err
	}
	var restarts []engine.Change
	var others []string
	for _, h := range holders {
		if h.Own && h.Rolls {
			restarts = append(restarts, api.Restart(h, now))
		} else {
			others = append(others, h.String())
		}
	}
	if len(others) > 0 {
		v.Warn("the backup is from before a rotation of the CA, so these may have started with the old one; restart those that use the API: " + prose.Some(others, 20))
	}
	return v.Execute(ctx, []engine.Node{{Name: nodeRestart, Steps: graph.Do(graph.Always(restarts...))}}, v.Options())
}
