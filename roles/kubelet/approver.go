package kubelet

import (
	_ "embed"
	"fmt"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/timer"
)

// ApproverTimer has a control plane approve the kubelets' requests.
const ApproverTimer = steps.Unit(approver + ".timer")

const (
	approver = "kubelet-csr-approver"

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

func approverOf(p layout.Paths) timer.Timer {
	return timer.Timer{Name: approver, Script: path.Join(p.Config, approver+".sh")}
}

func approveScript(p layout.Paths, port int) []byte {
	return []byte(engine.Sh("kubectl=%s kubeconfig=%s server=%s prefix=%s\n",
		path.Join(p.Bin, "kubectl"), path.Join(p.Config, "admin.conf"), layout.Loopback(port), allowedPrefix).Script + approveText)
}

// Approver returns the step that has a control plane approve the requests that Allowed has recorded.
func (r Steps) Approver(h *spec.Host) engine.Step {
	t := approverOf(h.Paths)
	return t.Install(timer.Files{
		Script: approveScript(h.Paths, r.Cluster.API.Port), Service: fmt.Appendf(nil, approverService, render.UnitWord(t.Script)), Timer: []byte(approverSchedule),
	})
}
