package playbooks

import (
	"encoding/json"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preinstall"
)

// founding stores the record of a new cluster before anything else, and deletes it before
// any API server starts: so while it exists, etcd holds nothing that could be lost.
func (b *builder) founding() error {
	record, err := json.Marshal(b.survey.Founding)
	for _, h := range surveyed(b.c.ControlPlanes()) {
		if b.survey.Founding == nil {
			b.add(etcdFounding, h.Name, "", nil)
			b.add(etcdFounded, h.Name, "", nil, engine.AfterSettled(etcdService))
			continue
		}
		b.add(etcdFounding, h.Name, "etcd", do(etcd.Founding(record)))
		b.add(etcdFounded, h.Name, "etcd", do(etcd.Founded()), engine.AfterQuorum(etcdService), engine.After(planeKeys))
	}
	return err
}

func (b *builder) etcdMember(h *spec.Host) {
	b.add(etcdDownload, h.Name, "etcd download", do(etcd.Download(h)), engine.After(preinstall.Fetcher))
	b.add(etcdKeys, h.Name, "etcd etcd-secrets", b.etcd.Keys(h), engine.AfterAll(etcdFounding))
	needs := []engine.Need{engine.After(etcdDownload), engine.After(etcdKeys), engine.After(preinstall.System)}
	if h.Paths.StackedEtcd {
		needs = append(needs, engine.After(kubeletService))
	}
	if b.survey.Founding != nil { // a founder cannot come up alone
		needs = append(needs, engine.AfterQuorum(etcdDownload))
	}
	// etcd takes one learner at a time, so one that an interrupted run has added goes first.
	learning := func(h *spec.Host) bool {
		m := b.live.Etcd.Member(h.Name, "")
		return m != nil && m.Learner
	}
	for _, other := range surveyed(b.c.EtcdHosts()) {
		if learning(other) && !learning(h) && !b.survey.Host(h.Name).EtcdData {
			needs = append(needs, engine.AfterOn(etcdService, other.Name))
		}
	}
	b.add(etcdService, h.Name, "etcd", b.etcd.Service(h), needs...).Roll = b.etcdRoll(h)
}

// shareEtcdAddresses gives the running members' certificates the addresses of new ones, before an API server lists those.
func (b *builder) shareEtcdAddresses(installed map[string]bool) {
	const name = "etcd/addresses"
	if !release.ChecksFirstEtcdAddress(b.c.Release.Kubernetes) {
		return
	}
	for _, h := range b.members(b.c.EtcdHosts()) {
		if !installed[h.Name] {
			b.add(name, h.Name, "etcd", do(b.etcd.ShareAddresses(h)))
		}
	}
	b.amend(planeAPIServer, func(n *engine.Node) { n.Needs = append(slices.Clone(n.Needs), engine.AfterSettled(name)) })
}
