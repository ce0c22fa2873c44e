package kubelet

import (
	"context"
	"fmt"

	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
)

// Examine checks the kubelet, and the timer that approves serving certificates.
func (Role) Examine(e *health.Exam) {
	e.Check(health.ComponentKubelet, func(ctx context.Context) ([]health.Finding, error) { return examine(ctx, e) })
	e.Timer(health.Timer{Unit: approverTimer, Expected: e.Host != nil && e.Has.ControlPlane && Approved(e.Host), Frequent: true})
}

func examine(ctx context.Context, e *health.Exam) ([]health.Finding, error) {
	units, err := e.Units()
	if err != nil || !e.Has.Joined {
		return nil, err
	}
	own := !e.Has.Inherited("kubelet")
	found := e.JudgeService(ctx, health.ComponentKubelet, health.KubeletUnit, units, own)
	if units[health.KubeletUnit].Fault()+units[e.RuntimeUnit()].Fault() != "" || e.Host == nil || Of(e.Host).HealthPort == 0 || !own {
		return found, nil
	}
	probing, cancel := context.WithTimeout(ctx, health.ProbeTimeout)
	defer cancel()
	// It has the inventory's port only once that is applied, so a closed port is no fault while the Node is Ready.
	err = probe.Health(probing, e.Has.Target, release.HealthEndpoint{Port: Of(e.Host).HealthPort, Path: "/healthz"}.URL())
	if err != nil && (probing.Err() != nil || e.Node == nil || kube.NodeReady(e.Node) != nil) {
		f := e.Problem(health.ComponentKubelet, fmt.Sprintf("has a kubelet that runs, but is not healthy: %v", err), e.Restart(health.KubeletUnit))
		f.Log = health.CauseIn(health.KubeletUnit.Log(ctx, e.Has.Target))
		found = append(found, f)
	}
	return found, nil
}
