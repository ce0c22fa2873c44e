package survey

import (
	"context"
	"path"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
)

// recallSecrets learns the secrets that the host's services run with, which their logs and
// command lines show. The inventory may have changed or dropped them.
func (h *Host) recallSecrets(ctx context.Context) error {
	files := []string{path.Join(h.Paths.Config, "kubelet.env"), path.Join(h.Paths.Config, "kubelet-config.yaml"), layout.EtcdEnvFile, layout.ContainerdConfig}
	for _, pod := range []string{release.APIServer, release.ControllerManager, release.Scheduler, "etcd"} {
		files = append(files, layout.ManifestFile(h.Paths, pod))
	}
	return steps.RecallSecrets(ctx, h.Target, files...)
}
