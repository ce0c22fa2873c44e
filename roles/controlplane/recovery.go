package controlplane

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// findProcesses is shell text that sets $pids to the three pods' processes.
// The test of the network namespace leaves out a workload that is another cluster's control plane.
const findProcesses = `pids=
for f in $(grep -lsxE 'kube-(apiserver|controller|scheduler)' /proc/[0-9]*/comm); do
	p=${f%/*}
	[ ! "$p/ns/net" -ef /proc/self/ns/net ] || pids="$pids ${p#/proc/}"
done
`

// Halt returns the steps that end the three pods at once and remove their manifests.
// It needs neither etcd nor a kubelet, without which they would not end in good time.
func Halt(m spec.Machine) []engine.Step {
	var manifests steps.Purge
	for _, name := range podNames {
		manifest := layout.ManifestFile(m.Paths, name)
		manifests.Paths = append(manifests.Paths, manifest, steps.LastGood(manifest))
	}
	kill := engine.Change{Summary: "stop the control plane", Apply: func(ctx context.Context, host engine.Target) error {
		return engine.Await(ctx, "the control plane to stop", time.Minute, func(ctx context.Context) error {
			pids, err := host.Run(ctx, engine.Command{Script: findProcesses + `[ -z "$pids" ] || kill -9 $pids 2>/dev/null; echo $pids`})
			if pids = strings.TrimSpace(pids); err == nil && pids != "" {
				return fmt.Errorf("the processes %s are still there", pids)
			}
			return err
		})
	}}
	running := func(ctx context.Context, host engine.Observer) (bool, error) {
		pids, err := host.Query(ctx, engine.Command{Script: findProcesses + "echo $pids"})
		return strings.TrimSpace(pids) != "", err
	}
	return graph.Do(manifests, graph.When(running, graph.Always(kill)))
}

func savedManifest(pod string) string { return path.Join(layout.HaltedDir, pod+".yaml") }

// saveManifests returns the step that copies the three pods' manifests, so that restoreManifests can undo Halt.
func saveManifests(m spec.Machine) engine.Step {
	var unless, run string
	for _, pod := range podNames {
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

// restoreManifests returns the step that puts back the manifests that saveManifests has copied.
// They stay as they were, except that the API server gets these members of etcd if it lists others.
func restoreManifests(m spec.Machine, etcdEndpoints []string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
		var paths []string
		for _, pod := range podNames {
			paths = append(paths, layout.ManifestFile(m.Paths, pod), savedManifest(pod))
		}
		files, err := host.Read(ctx, paths...)
		for _, pod := range podNames {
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

// withEtcdServers returns the manifest with these etcd endpoints.
// It leaves alone an API server that uses only its own host's member, as kubeadm's do.
func withEtcdServers(manifest []byte, endpoints []string) []byte {
	found := etcdServers.FindSubmatch(manifest)
	if found == nil || string(found[1]) == "https://"+layout.Loopback(layout.EtcdClientPort) ||
		slices.Equal(slices.Sorted(strings.SplitSeq(string(found[1]), ",")), slices.Sorted(slices.Values(endpoints))) {
		return manifest
	}
	return etcdServers.ReplaceAllLiteral(manifest, []byte("--etcd-servers="+strings.Join(endpoints, ",")))
}

// EncryptionFor returns the control planes' encryption configuration that reads most of the snapshot, or nil.
func EncryptionFor(ctx context.Context, r *survey.State, s *backup.Snapshot) (best []byte, err error) {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
		files, err := h.Target.Read(ctx, encryptionFile(h.Paths))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		if own := files[encryptionFile(h.Paths)].Content; len(own) > 0 && (best == nil || len(s.Undecryptable(own)) < len(s.Undecryptable(best))) {
			best = own
		}
	}
	return best, nil
}

// EncryptionCopyPrefix returns the path prefix of a copy of the keys for encryption at rest. The ID of the data that they read follows it.
func EncryptionCopyPrefix(p layout.Paths) string { return encryptionFile(p) + ".aside-" }

// BackUpEncryptionKeys returns the step that copies a control plane's keys for the data that is set aside under id,
// which cannot be read without them.
func BackUpEncryptionKeys(m spec.Machine, id string) engine.Step {
	file, aside := encryptionFile(m.Paths), EncryptionCopyPrefix(m.Paths)+id
	return steps.Command{
		Summary: "keep the present encryption keys as " + aside,
		Unless:  engine.Sh("[ ! -e %s ] || [ -e %s ]", file, aside),
		Run:     engine.Sh(`set -e; umask 077; new=%s; cp %s "$new"; sync "$new"; mv -T "$new" %s`, file+".spray-new", file, aside),
	}
}

// PlaceEncryption returns the steps that give a control plane these encryption keys, if any. They must follow KeepEncryption.
func PlaceEncryption(m spec.Machine, keys []byte) []engine.Step {
	if !m.ControlPlane || keys == nil {
		return nil
	}
	return graph.Do(steps.File{Path: encryptionFile(m.Paths), Content: keys, Secret: true})
}

// CurrentEncryption returns the encryption keys of a control plane that keep accepts and that is not superseded, or nil.
func CurrentEncryption(ctx context.Context, r *survey.State, keep func(*survey.Host) bool) ([]byte, error) {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane && !h.Superseded() && keep(h) }) {
		file := encryptionFile(h.Paths)
		files, err := h.Target.Read(ctx, file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		if keys := files[file].Content; len(keys) > 0 {
			return keys, nil
		}
	}
	return nil, nil
}

// Stopping returns the steps that stop a host's control plane and etcd member, so that neither a reboot nor a rollback starts them.
// With save, the control plane's manifests are kept, to be put back later.
func Stopping(m spec.Machine, save bool) []engine.Step {
	rollBack := engine.Change{Summary: "roll back what a dead run left", Kind: engine.Bookkeeping, Apply: steps.RollBackUnconfirmed}
	all := graph.Do(graph.Always(rollBack))
	if save {
		all = append(all, saveManifests(m))
	}
	if m.ControlPlane {
		all = slices.Concat(all, graph.Do(kubelet.Stop()), Halt(m))
	}
	if m.EtcdMember {
		all = append(all, etcd.Stop(m)...)
	}
	return all
}

const (
	supersededStop  = "superseded/stop"
	supersededClear = "superseded/set-aside"
)

// SupersededNodes returns the nodes that end a superseded host's part in the other cluster. The data goes last, since it is
// what tells a later run that there is more to do. All hosts stop first, or those that are left could go on writing.
func SupersededNodes(h *survey.Host, etcdEndpoints []string, encryptionKeys []byte, id string) []engine.Node {
	m := h.Machine
	m.ControlPlane, m.EtcdMember = m.ControlPlane || h.APIServer != nil, true
	inherited := m.ControlPlane && (h.Inherited("kubelet") || RunsInheritedPods(h))
	var clearing []engine.Step
	if m.ControlPlane {
		clearing = append(Halt(m), BackUpEncryptionKeys(m, id)) // Halt again, for a container that was just being started
	}
	clearing = append(clearing, PlaceEncryption(m, encryptionKeys)...)
	if inherited { // a takeover reads its settings from the manifests
		clearing = append(clearing, restoreManifests(m, etcdEndpoints), kubelet.Start)
	}
	clearing = append(clearing, steps.Purge{Paths: []string{layout.RecoveryFile, layout.HaltedDir}}, etcd.SetAside(m, id))
	return []engine.Node{
		{Name: supersededStop, Host: h.Name, Steps: Stopping(m, inherited)},
		{Name: supersededClear, Host: h.Name, Steps: clearing, Needs: []engine.Need{engine.After(supersededStop), engine.AfterSettled(supersededStop)}},
	}
}
