package kubelet

import (
	"context"
	_ "embed"
	"fmt"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
)

// ApproverTimer has a control plane approve the kubelets' requests.
const ApproverTimer = steps.Unit(approver + ".timer")

const (
	approver      = "kubelet-csr-approver"
	approverUnits = "/etc/systemd/system/" + approver

	approverService = `[Unit]
Description=Approve the kubelets' requests for serving certificates

[Service]
Type=oneshot
ExecStart=/bin/sh %s
TimeoutStartSec=10min
`
	// A kubelet waits 15 minutes for an answer before it asks again.
	approverSchedule = `[Unit]
Description=Approve the kubelets' requests for serving certificates

[Timer]
OnActiveSec=1min
OnUnitInactiveSec=1min

[Install]
WantedBy=timers.target
`
)

//go:embed approve.sh
var approveText string

func approverScript(p layout.Paths) string { return path.Join(p.Config, approver+".sh") }

func approveScript(p layout.Paths, port int) []byte {
	return []byte(engine.Sh("kubectl=%s kubeconfig=%s server=%s prefix=%s\n",
		path.Join(p.Bin, "kubectl"), path.Join(p.Config, "admin.conf"), layout.Loopback(port), allowedPrefix).Script + approveText)
}

// Approver returns the step that has a control plane approve the requests that Allowed has recorded.
func (r Steps) Approver(h *spec.Host) engine.Step {
	script := approverScript(h.Paths)
	return steps.Service{
		Name: approver, Process: ApproverTimer, Timeout: r.Cluster.StartTimeout,
		Files: steps.Files{
			{Path: script, Content: approveScript(h.Paths, r.Cluster.API.Port)},
			{Path: approverUnits + ".service", Content: fmt.Appendf(nil, approverService, render.UnitPath(script))},
			{Path: approverUnits + ".timer", Content: []byte(approverSchedule)},
		},
		Healthy: func(context.Context, engine.Observer) error { return nil },
	}
}

// RemoveApprover returns the step that undoes Approver.
func RemoveApprover(m spec.Machine) engine.Step {
	script := approverScript(m.Paths)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Stat(ctx, script); err != nil || len(found) == 0 {
			return nil, err
		}
		return steps.Group{ApproverTimer.Stopped(), steps.Purge{Paths: []string{approverUnits + ".timer", approverUnits + ".service", script}}}.Plan(ctx, host)
	})
}
