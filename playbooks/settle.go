package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/survey"
)

// letSettle gives what is starting, as after a reboot or a rollback, a minute before the gates judge it.
// With nodes, that goes for their readiness too.
func (r *run) letSettle(ctx context.Context, nodes bool) {
	const patience = time.Minute
	why := r.starting(ctx, nodes)
	if why == nil || r.DryRun {
		return
	}
	r.UI.Info(fmt.Sprintf("Waiting up to %s, since %v.", patience, why))
	// If it does not come, the gates say so.
	_ = r.unlessInterrupted(ctx, func(gentle context.Context) error {
		return engine.Await(gentle, "the cluster", patience, func(context.Context) error {
			_ = r.lookAgain(ctx) // whole, even at the deadline
			return r.starting(ctx, nodes)
		})
	})
}

// starting names something that does not work although its unit runs. What an interrupted run has left half-changed does not count.
func (r *run) starting(ctx context.Context, nodes bool) error {
	for _, h := range r.survey.Reachable(nil) {
		var fault error
		unit := "kubelet.service"
		member, node := r.live.Etcd.Member(h.Name, ""), r.live.Nodes[h.NodeName]
		switch {
		case h.EtcdData && !r.atWork(h, "etcd") && (member != nil && !member.Healthy() || !r.live.Etcd.HasQuorum()):
			if fault = errors.New("etcd"); h.EtcdPod == nil {
				unit = "etcd.service"
			}
		case h.APIServer != nil && r.live.API != nil && h.Started[release.APIServer]:
			if r.live.APIErr != nil || !r.apiServerReady(ctx, h.Name) {
				fault = errors.New("the API server")
			}
		}
		if nodes && node != nil && kube.NodeReady(node) != nil && !r.atWork(h, "kubelet") {
			fault = cmp.Or(fault, errors.New("the node"))
		}
		if fault == nil {
			continue
		}
		if _, err := h.Target.Query(ctx, engine.Sh("systemctl is-active %s | grep -qE '^(de)?activating|^active'", unit)); err == nil {
			return fmt.Errorf("%w on %s may be starting", fault, h.Name)
		}
	}
	return nil
}

func (r *run) apiServerReady(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	rel, err := release.For(r.live.APIServers[host])
	return err == nil && r.live.API.Ready(ctx, host, rel) == nil
}

// lookAgain renews what is known of the core hosts and the cluster.
func (r *run) lookAgain(ctx context.Context) error {
	r.survey.Refresh(ctx, func(h *survey.Host) bool { return isCore(h.Machine) && r.versions[h.Name].Name != "" })
	r.live = r.survey.Look(ctx)
	for name := range r.versions {
		if err := r.survey.Host(name).Err; err != nil {
			return err
		}
	}
	r.readVersions(ctx, false)
	return r.live.APIErr
}
