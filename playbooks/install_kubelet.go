package playbooks

import (
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/node"
)

// startKubelet starts it as late as can be: one that finds no API waits ever longer before it asks again.
func (b *builder) startKubelet(h *spec.Host, needs ...engine.Need) {
	steps := b.kubelet.Service(h)
	if !b.survey.Host(h.Name).Joined {
		steps = slices.Insert(steps, 0, survey.RecordInventory(b.Source.Path()))
		if b.live.Nodes[h.NodeName] != nil {
			steps = slices.Insert(steps, 0, node.MarkJoining(b.api, h))
		}
	}
	b.add(kubeletService, h.Name, kubeletTags, steps, append(needs, engine.After(kubeletDownload), engine.After(images))...).Roll = b.nodeRoll(h)
}
