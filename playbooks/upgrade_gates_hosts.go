package playbooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/roles/etcd"
)

func downloadsOf(name string, hops []*hop) map[string]steps.Download {
	all := map[string]steps.Download{}
	for _, h := range hops {
		for _, d := range h.downloads(hostIn(h.c, name)) {
			all[d.ID] = d
		}
	}
	return all
}

func checkDownloads(ctx context.Context, host engine.Observer, name string, hops []*hop) ([]string, error) {
	all := downloadsOf(name, hops)
	ids := slices.Sorted(maps.Keys(all))
	problems := make([]string, len(ids))
	var g errgroup.Group
	g.SetLimit(4)
	for i, id := range ids {
		g.Go(func() error {
			err := all[id].Available(ctx, host)
			if err == nil || errors.Is(err, engine.ErrConnectionLost) {
				return err
			}
			problems[i] = fmt.Sprintf("%s is not to be had: %v", id, err)
			return nil
		})
	}
	err := g.Wait()
	return slices.DeleteFunc(problems, func(p string) bool { return p == "" }), err
}

// checkRoom wants space for one hop's programs beside the running ones, for every hop's images, for a snapshot, and for a copy of etcd's data.
func checkRoom(ctx context.Context, host engine.Observer, name string, hops []*hop) (problems []string, _ error) {
	const programsMB, imagesMB = 600, 400
	h := hostIn(hops[0].c, name)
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
		if err == nil && slices.ContainsFunc(hops, func(h *hop) bool { return len(h.EtcdSteps) > 0 }) {
			err = etcd.TrialRoom(ctx, host, h)
		}
		if errors.As(err, new(*etcd.RoomError)) {
			return append(problems, err.Error()), nil
		}
		return problems, err
	}
	return problems, nil
}
