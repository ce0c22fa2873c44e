package controlplane

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

var threePods = []string{release.APIServer, release.ControllerManager, release.Scheduler}

func savedManifest(pod string) string { return path.Join(layout.HaltedDir, pod+".yaml") }

// SaveManifests returns the step that copies the three pods' manifests, so that Resume can undo Halt.
func SaveManifests(m spec.Machine) engine.Step {
	var unless, run string
	for _, pod := range threePods {
		files := engine.Sh("live=%s saved=%s\n", layout.ManifestFile(m.Paths, pod), savedManifest(pod)).Script
		unless += files + `[ ! -e "$live" ] || exit 1` + "\n"
		run += files + `[ ! -e "$live" ] || { cp -p "$live" "$saved.new"; sync "$saved.new"; mv -f "$saved.new" "$saved"; }` + "\n"
	}
	return steps.Command{
		Summary: "copy the control plane's manifests to " + layout.HaltedDir,
		Unless:  engine.Command{Script: unless},
		Run:     engine.Command{Script: engine.Sh("set -e; umask 077; mkdir -p %s\n", layout.HaltedDir).Script + run},
	}
}

// Resume returns the step that puts back the manifests that SaveManifests has copied.
// They stay as they were, except that the API server gets these members of etcd if it lists others.
func Resume(m spec.Machine, etcdEndpoints []string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
		var paths []string
		for _, pod := range threePods {
			paths = append(paths, layout.ManifestFile(m.Paths, pod), savedManifest(pod))
		}
		files, err := host.Read(ctx, paths...)
		for _, pod := range threePods {
			manifest := layout.ManifestFile(m.Paths, pod)
			saved, wasSaved := files[savedManifest(pod)]
			if _, exists := files[manifest]; exists || !wasSaved {
				continue
			}
			// Not a steps.File: the ledger must not take the manifest for spray's.
			write := engine.Sh(`set -e; umask 077; new=%s; cat >"$new"; chmod --reference %s "$new"; sync "$new"; mv -fT "$new" %s`,
				path.Join(m.Paths.Manifests, "."+pod+".yaml.spray-new"), savedManifest(pod), manifest)
			write.Stdin = withEtcdServers(saved.Content, etcdEndpoints)
			change := steps.Run("put back "+manifest, write)
			change.Diff = secret.From(ctx).Comparing(manifest, saved.Content, write.Stdin).Diff(manifest, saved.Content, write.Stdin)
			changes = append(changes, change)
		}
		return changes, err
	})
}

var etcdServers = regexp.MustCompile(`--etcd-servers=([^\s"']*)`)

// withEtcdServers leaves alone an API server that uses only its own host's member, as kubeadm's do.
func withEtcdServers(manifest []byte, endpoints []string) []byte {
	found := etcdServers.FindSubmatch(manifest)
	if found == nil || string(found[1]) == "https://"+layout.Loopback(layout.EtcdClientPort) ||
		slices.Equal(slices.Sorted(strings.SplitSeq(string(found[1]), ",")), slices.Sorted(slices.Values(endpoints))) {
		return manifest
	}
	return etcdServers.ReplaceAllLiteral(manifest, []byte("--etcd-servers="+strings.Join(endpoints, ",")))
}
