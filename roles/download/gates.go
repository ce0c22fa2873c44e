package download

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/roles/etcd"
)

// CheckUpgrade sees that every hop's programs are to be had, and that each host has room. A supply has a gate of its own.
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

// checkRoom wants space for one hop's programs beside the running ones, for every hop's images, for a snapshot, and for a copy of etcd's data.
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
	if h.EtcdMember {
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
	return problems, nil
}
