package survey

import (
	"context"
	"path"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
)

// askVersions prints a line for each program, under the name of its download. A script, such as the
// one that starts etcd in Docker, is not asked. The large programs are asked only before a takeover.
const askVersions = `cd %s || exit 0; all=%s
ask() { name=$1; shift; [ ! -x "$1" ] || [ "$(head -c 2 "$1")" = '#!' ] || echo "$name" $("$@" 2>&1 < /dev/null | head -n 1); }
ask runc ./runc --version; ask crictl ./crictl --version; ask cni /opt/cni/bin/bridge
[ -n "$all" ] || exit 0
ask containerd ./containerd --version; ask etcd ./etcd --version
ask kubelet ./kubelet --version; ask kubeadm ./kubeadm version --output short; ask kubectl ./kubectl version --client`

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

// observePrograms finds the versions of the programs and images on a host that another installer built.
func (h *Host) observePrograms(ctx context.Context) error {
	if !h.TakenOver && !h.NotTakenOver() {
		return nil
	}
	var g errgroup.Group
	g.Go(func() error {
		manifest := path.Join(h.Paths.Manifests, "nginx-proxy.yml")
		files, err := h.Target.Read(ctx, manifest)
		if proxy := container(files, manifest); proxy != nil {
			h.Kept.Nginx = imageTag(proxy.Image)
		}
		return err
	})
	all := ""
	if h.NotTakenOver() {
		all = "yes"
	}
	out, err := h.Target.Query(ctx, engine.Sh(askVersions, h.Paths.Bin, all))
	if readErr := g.Wait(); readErr != nil {
		return readErr
	}
	h.Kept.Programs, h.Kept.Pause = map[string]release.Version{}, imageTag(h.Kept.RunningContainerd.Ending(".sandbox_image", ".pinned_images.sandbox"))
	for line := range strings.Lines(out) {
		name, said, _ := strings.Cut(line, " ")
		if v, err := release.ParseVersion(versionNumber.FindString(said)); err == nil {
			h.Kept.Programs[name] = v
		}
	}
	return err
}
