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
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/roles/etcd"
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

// checkRoom wants space for one hop's programs beside the running ones, for every hop's images, and for a snapshot.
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
		return problems, err
	}
	return problems, nil
}

// checkV2Store keeps a member from a version that would not start, since a new etcd minor is never rolled back.
func checkV2Store(ctx context.Context, host engine.Observer, name string, hops []*hop) ([]string, error) {
	for _, hop := range hops {
		for _, step := range hop.EtcdSteps {
			if !release.EtcdTraits(step).RefusesV2Keys {
				continue
			}
			keys, err := etcd.V2Keys(ctx, host, hostIn(hop.c, name).Machine)
			if err != nil || len(keys) == 0 {
				return nil, err
			}
			return []string{fmt.Sprintf("etcd's v2 store holds %s, and etcd %s does not start with keys there; "+
				"move or delete them through the v2 API, and let etcd write its next snapshot", prose.Some(keys, 3), step.Line())}, nil
		}
	}
	return nil, nil
}

// checkKubeletFlags refuses to lose a flag at the first hop that moves the kubelet.
func (r *run) checkKubeletFlags(ctx context.Context, host engine.Observer, name string, hops []*hop) ([]string, error) {
	i := slices.IndexFunc(hops, func(h *hop) bool { return h.nodes[name].Moves() })
	if i < 0 {
		return nil, nil
	}
	return r.lostKubeletFlags(ctx, host, hostIn(hops[i].c, name))
}
