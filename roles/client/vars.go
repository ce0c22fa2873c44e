package client

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings says what is written on the operator's machine.
type Settings struct {
	Kubeconfig   bool // write ArtifactsDir/admin.conf
	Kubectl      bool // copy a control plane's kubectl there
	UseSSHHost   bool // its server is a control plane's SSH address
	ArtifactsDir string
}

// Role gives the operator's machine a kubeconfig and kubectl.
type Role struct{}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	spec.SetPart(c, Settings{
		Kubeconfig:   localKubeconfig.Get(r),
		Kubectl:      localKubectl.Get(r),
		UseSSHHost:   localSSHHost.Get(r),
		ArtifactsDir: r.Source.LocalPath(artifactsDir.Or(r, "artifacts")),
	})
}

var (
	localKubeconfig = vars.Declare(spec.RolloutVars, vars.Boolean, "kubeconfig_localhost", "false", "Write `admin.conf` into `artifacts_dir`.")
	localKubectl    = vars.Declare(spec.RolloutVars, vars.Boolean, "kubectl_localhost", "false", "Copy a control plane's `kubectl` there, and with `admin.conf` write `kubectl.sh`, which uses both.")
	localSSHHost    = vars.Declare(spec.RolloutVars, vars.Boolean, "kubeconfig_localhost_ansible_host", "false", "Its server is a control plane's SSH address.")
	artifactsDir    = vars.Declare(spec.RolloutVars, vars.Text, "artifacts_dir", "", "Else `artifacts` beside the inventory.")
)

// Of returns the settings of what c's operator is given.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }
