// Package download brings each host the programs and images that the other roles name.
package download

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/runtime"
)

// Role downloads programs and images.
type Role struct{ spec.NoVariables }

// Install pulls each node's images, in the order in which they are needed.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Nodes() {
		s, last := g.Supplies(h), graph.ImagesReady
		image := etcd.Of(h).Image
		if g.Intends(h.Name, graph.Resume) {
			s.First = []string{image}
		}
		first := g.Add(h, graph.ImagesReady, Pull(g, h, s.First...)).Tags("download").After(graph.RuntimeUp)
		if image != "" {
			first.Serves(graph.TakeOver | graph.Resume)
		}
		if h.ControlPlane {
			last = graph.ManagerImagesReady
			g.Add(h, last, runtime.Pull(h, s.Managers...)).Tags("download").After(graph.ImagesReady)
		}
		g.Add(h, graph.DaemonImagesReady, runtime.Pull(h, s.Daemons...)).Tags("download").After(last)
	}
}

// Upgrade fetches all that each host needs before anything stops. At the end, it lets the kubelets collect the old images.
func (Role) Upgrade(g *graph.Builder) {
	for _, h := range g.Members(g.Cluster.Hosts) {
		if !g.Selects(h.Name) {
			g.Add(h, graph.Staged)
			continue
		}
		g.Add(h, graph.Staged, stage(g, h)...).After(graph.PackagesReady, graph.SystemReady)
		planned, moves := g.Hop.Node[h.Name]
		arrives := planned.Kubelet == g.Hop.To || !moves && g.Versions[h.Name].Kubelet == g.Hop.To
		if h.IsNode() && h.IsSentImages() && arrives && !g.Ahead(g.Hop, h) {
			g.Add(h, "upgrade/unpin", unpin(g, h)).AfterAll(graph.RolledOut)
		}
	}
}

// staging asks every role what a hop brings to h.
func staging(g *graph.Builder, hop *graph.Hop, h *spec.Host) (s graph.Staging) {
	for _, role := range spec.RolesWith[graph.Stager](g.Source) {
		role.Stage(g, hop, h, &s)
	}
	slices.SortStableFunc(s.Downloads, func(a, b steps.Download) int { return strings.Compare(a.ID, b.ID) })
	s.Downloads = slices.CompactFunc(s.Downloads, func(a, b steps.Download) bool { return a.ID == b.ID })
	return s
}

// stage returns the steps that bring h the programs and images of a hop.
func stage(g *graph.Builder, h *spec.Host) []engine.Step {
	s := staging(g, g.Hop, h)
	var fetch steps.Group
	for _, d := range s.Downloads {
		fetch = append(fetch, d)
	}
	all := append(graph.Do(fetch), s.Tools...)
	if !h.IsNode() {
		return all
	}
	supplies := g.Supplies(h)
	images := slices.Concat(supplies.Daemons, s.Images)
	if h.ControlPlane || g.Hop.Moves(h) {
		images = slices.Concat(images, supplies.First, supplies.Managers)
	}
	all = slices.Concat(all, graph.Do(Pull(g, h, images...)), s.Prepare)
	if len(s.NetworkImages) > 0 && !g.Skips(graph.NetworkGate) {
		all = append(all, graph.WithSkipHint(runtime.Pull(h, s.NetworkImages...))...)
	}
	return all
}

// unpin returns the step that lets the kubelet collect the images that h no longer needs.
func unpin(g *graph.Builder, h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		current, err := allImages(ctx, g, h)
		if err != nil {
			return nil, err
		}
		return runtime.Of(h).Unpin(h, current...).Plan(ctx, host)
	})
}

// allImages returns the images that a node needs if it can pull none: any pod of an add-on may come to it.
func allImages(ctx context.Context, g *graph.Builder, h *spec.Host) ([]string, error) {
	list, err := addons.ManifestImages(ctx, g, h)
	s := g.Supplies(h)
	return slices.Concat(list, s.First, s.Managers, s.Daemons, s.Others, h.Downloads.ExtraImages), err
}

// Pull returns the step that brings h those images, or with a supply all that it may need.
func Pull(g *graph.Builder, h *spec.Host, images ...string) engine.Step {
	if !h.IsSentImages() {
		return runtime.Pull(h, slices.Concat(images, h.Downloads.ExtraImages)...)
	}
	return sendImages{g, h, images}
}

// sendImages is the step that sends a host all its images. It lists them only when it is planned, since manifests name some.
type sendImages struct {
	g     *graph.Builder
	h     *spec.Host
	named []string
}

func (s sendImages) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	list, err := allImages(ctx, s.g, s.h)
	if err != nil {
		return nil, err
	}
	return runtime.Pull(s.h, append(list, s.named...)...).Plan(ctx, host)
}

func (s sendImages) Available(ctx context.Context, host engine.Observer) error {
	list, err := allImages(ctx, s.g, s.h)
	if step, ok := runtime.Pull(s.h, append(list, s.named...)...).(graph.Fetching); ok && err == nil {
		return step.Available(ctx, host)
	}
	return err
}

// CheckUpgrade adds the gates that every hop's programs can be downloaded, and that each host has room. A supply has its own gate.
func (Role) CheckUpgrade(g *graph.Builder, hops []*graph.Hop) {
	for _, h := range g.Chosen(g.Cluster.Hosts) {
		if h.Downloads.Supply == nil {
			g.HostGate(h.Name, graph.DownloadsGate, func(ctx context.Context, host engine.Observer) ([]string, error) {
				return checkDownloads(ctx, g, host, h.Name, hops)
			})
		}
		g.HostGate(h.Name, graph.DiskGate, func(ctx context.Context, host engine.Observer) ([]string, error) {
			return checkRoom(ctx, host, h.Name, hops)
		})
	}
}

func checkDownloads(ctx context.Context, g *graph.Builder, host engine.Observer, name string, hops []*graph.Hop) (problems []string, _ error) {
	all := map[string]steps.Download{}
	for _, hop := range hops {
		for _, d := range staging(g, hop, hop.Cluster.Host(name)).Downloads {
			all[d.ID] = d
		}
	}
	ids := slices.Sorted(maps.Keys(all))
	for i, err := range parallel.Map(4, ids, func(id string) error { return all[id].Available(ctx, host) }) {
		if errors.Is(err, engine.ErrConnectionLost) {
			return nil, err
		} else if err != nil {
			problems = append(problems, fmt.Sprintf("%s is not to be had: %v", ids[i], err))
		}
	}
	return problems, nil
}

// checkRoom checks the space for one hop's programs beside the running ones, every hop's images, a snapshot and a copy of etcd's data.
func checkRoom(ctx context.Context, host engine.Observer, name string, hops []*graph.Hop) (problems []string, _ error) {
	const programsMB, imagesMB = 600, 400
	h := hops[0].Cluster.Host(name)
	needs := map[string]int{h.Paths.Bin: programsMB}
	if h.IsNode() {
		needs[h.Paths.ContainerdRoot] = imagesMB * len(hops)
	}
	for _, dir := range slices.Sorted(maps.Keys(needs)) {
		free, err := steps.FreeMB(ctx, host, dir)
		if err != nil {
			return nil, err
		}
		if free < needs[dir] {
			problems = append(problems, fmt.Sprintf("the disk of %s has %d MB free, and the upgrade needs %d MB; make room", dir, free, needs[dir]))
		}
	}
	if !h.EtcdMember {
		return problems, nil
	}
	err := etcd.SnapshotRoom(ctx, host, h)
	if exit := new(engine.ExitError); errors.As(err, &exit) {
		return append(problems, exit.Error()), nil
	}
	if err == nil && slices.ContainsFunc(hops, func(h *graph.Hop) bool { return len(h.EtcdSteps) > 0 }) {
		err = etcd.TrialRoom(ctx, host, h)
	}
	if errors.As(err, new(*etcd.RoomError)) {
		return append(problems, err.Error()), nil
	}
	return problems, err
}
