package playbooks

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/containerd"
)

// allImages are those that a node needs if it can pull none: any pod of an add-on may come to it.
func (b *builder) allImages(ctx context.Context, h *spec.Host) ([]string, error) {
	list, err := b.manifestImages.get(ctx, h, b.allAddons())
	list = slices.Concat(list, b.ownImages(h), b.addonImages(), b.cacheImages(), h.Downloads.ExtraImages)
	if b.c.DNS.CoreDNS {
		list = append(list, b.c.Images.CoreDNS)
	}
	return list, err
}

// pull returns the step that brings h those images, or with a supply all that it may need.
func (b *builder) pull(h *spec.Host, images ...string) engine.Step {
	if !h.IsSentImages() {
		return containerd.Pull(h, slices.Concat(images, h.Downloads.ExtraImages)...)
	}
	return sendImages{b, h, images}
}

// sendImages learns its images only when it is planned, since manifests name some.
type sendImages struct {
	b     *builder
	h     *spec.Host
	named []string
}

func (s sendImages) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	list, err := s.b.allImages(ctx, s.h)
	if err != nil {
		return nil, err
	}
	return containerd.Pull(s.h, append(list, s.named...)...).Plan(ctx, host)
}

func (s sendImages) Available(ctx context.Context, host engine.Observer) error {
	list, err := s.b.allImages(ctx, s.h)
	if step, ok := containerd.Pull(s.h, append(list, s.named...)...).(fetching); ok && err == nil {
		return step.Available(ctx, host)
	}
	return err
}

// unpin lets the kubelet of a node that has moved collect the images that it no longer needs.
func (b *builder) unpin(h *hop, host *spec.Host) {
	if !host.IsSentImages() || !b.selects(host.Name) || b.ahead(h, host) {
		return
	}
	if n, planned := h.nodes[host.Name]; planned && n.Kubelet != h.To || !planned && b.versions[host.Name].Kubelet != h.To {
		return
	}
	b.add("upgrade/unpin", host.Name, "", do(engine.StepFunc(func(ctx context.Context, observer engine.Observer) ([]engine.Change, error) {
		current, err := b.allImages(ctx, host)
		if err != nil {
			return nil, err
		}
		return containerd.Unpin(host, current...).Plan(ctx, observer)
	})), engine.AfterAll(addonsRollout))
}

// hopGates returns the supplies' gates for all hops together.
func (r *run) hopGates(hops []*hop) ([]engine.Node, error) {
	first, last := hops[0], hops[len(hops)-1]
	var nodes []engine.Node
	r.supplies.remedy = fmt.Sprintf(" --from %s --to %s", first.From.Bare(), last.To.Bare())
	for _, h := range hops {
		if !slices.ContainsFunc(h.c.Hosts, func(h *spec.Host) bool { return h.Downloads.Supply != nil }) {
			continue
		}
		graph, err := r.hopGraph(h)
		if err != nil {
			return nil, err
		}
		if nodes = append(nodes, graph...); h != last && h.From != h.To {
			r.supplies.remedy += " --via " + h.To.Bare()
		}
	}
	var etcd, runtime release.Version
	for _, v := range r.versions {
		etcd, runtime = release.Older(etcd, v.Etcd), release.Older(runtime, v.Containerd)
	}
	if !etcd.IsZero() {
		r.supplies.remedy += " --from-etcd " + etcd.Bare()
	}
	if !runtime.IsZero() {
		r.supplies.remedy += " --from-containerd " + runtime.Bare()
	}
	return r.supplyGates(nodes), nil
}
