package controlplane

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// EncryptionFor returns the control planes' encryption configuration that reads most of the snapshot, or nil.
func EncryptionFor(ctx context.Context, r *survey.State, s *backup.Snapshot) (best []byte, err error) {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
		files, err := h.Target.Read(ctx, etcd.EncryptionFile(h.Paths))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		if own := files[etcd.EncryptionFile(h.Paths)].Content; len(own) > 0 && (best == nil || len(s.Undecryptable(own)) < len(s.Undecryptable(best))) {
			best = own
		}
	}
	return best, nil
}

// AsideKeys begins the path of a copy of the keys for encryption at rest. The ID of the data that they read follows it.
func AsideKeys(p layout.Paths) string { return etcd.EncryptionFile(p) + ".aside-" }

// KeepEncryption copies a control plane's keys for the data that is set aside under id, which is of no use without them.
func KeepEncryption(m spec.Machine, id string) engine.Step {
	file, aside := etcd.EncryptionFile(m.Paths), AsideKeys(m.Paths)+id
	return steps.Command{
		Summary: "keep the present encryption keys as " + aside,
		Unless:  engine.Sh("[ ! -e %s ] || [ -e %s ]", file, aside),
		Run:     engine.Sh(`set -e; umask 077; new=%s; cp %s "$new"; sync "$new"; mv -T "$new" %s`, file+".spray-new", file, aside),
	}
}

// PlaceEncryption gives a control plane those keys. It must follow keepEncryption.
func PlaceEncryption(m spec.Machine, keys []byte) []engine.Step {
	if !m.ControlPlane || keys == nil {
		return nil
	}
	return graph.Do(steps.File{Path: etcd.EncryptionFile(m.Paths), Content: keys, Secret: true})
}

// CurrentEncryption returns the keys of a control plane that keep holds for and that is not superseded, or nil.
func CurrentEncryption(ctx context.Context, r *survey.State, keep func(*survey.Host) bool) ([]byte, error) {
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane && !h.Superseded() && keep(h) }) {
		file := etcd.EncryptionFile(h.Paths)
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

// Stopping ends a host's control plane and member in such a way that neither a reboot nor a rollback starts them.
// With save, the control plane's manifests are kept for controlplane.Resume.
func Stopping(m spec.Machine, save bool) []engine.Step {
	all := graph.Do(engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{{Summary: "roll back what a dead run left", Kind: engine.Bookkeeping, Apply: steps.RollBackUnconfirmed}}, nil
	}))
	if save {
		all = append(all, SaveManifests(m))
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

// Retirement returns the nodes that end a superseded host's part in the other cluster. The data goes last, since it is
// what tells a later run that there is more to do. All hosts stop first, or those that are left could go on writing.
func Retirement(h *survey.Host, etcdEndpoints []string, encryptionKeys []byte, id string) []engine.Node {
	m := h.Machine
	m.ControlPlane, m.EtcdMember = m.ControlPlane || h.APIServer != nil, true
	inherited := m.ControlPlane && (h.Inherited("kubelet") || RunsInheritedPods(h))
	var clearing []engine.Step
	if m.ControlPlane {
		clearing = append(Halt(m), KeepEncryption(m, id)) // Halt again, for a container that was just being started
	}
	clearing = append(clearing, PlaceEncryption(m, encryptionKeys)...)
	if inherited { // a takeover reads its settings from the manifests
		clearing = append(clearing, Resume(m, etcdEndpoints), kubelet.Start)
	}
	clearing = append(clearing, steps.Purge{Paths: []string{layout.RecoveryFile, layout.HaltedDir}}, etcd.SetAside(m, id))
	return []engine.Node{
		{Name: supersededStop, Host: h.Name, Steps: Stopping(m, inherited)},
		{Name: supersededClear, Host: h.Name, Steps: clearing, Needs: []engine.Need{engine.After(supersededStop), engine.AfterSettled(supersededStop)}},
	}
}
