package playbooks

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// builder makes the nodes of one graph, for one spec.
type builder struct {
	*run
	c   *spec.Cluster
	api *kube.API

	etcd    etcd.Role
	kubelet kubelet.Role
	// planes has a role for each version that a control plane is to run: one, but for a half-upgraded cluster.
	planes map[release.Version]controlplane.Role
	// atRest is shared by all of them.
	atRest *controlplane.Encryption

	etcdBudget, planeBudget, nodeBudget *engine.Budget
	nodes                               []engine.Node
	// asking lets one unit at a time put a question.
	asking sync.Mutex

	addonInstaller *addons.Installer
	manifestImages manifestImages
}

func (r *run) newBuilder(c *spec.Cluster) (*builder, error) {
	if err := r.requireOneEtcd(c); err != nil {
		return nil, err
	}
	keys := r.survey.Keys
	b := &builder{
		run: r, c: c, api: r.live.API,
		etcdBudget:  &engine.Budget{Name: "etcd", Size: 1},
		planeBudget: &engine.Budget{Name: "control plane", Size: 1},
		nodeBudget:  &engine.Budget{Name: "nodes", Size: c.Rollout.Serial, Canary: true},
	}
	client, err := r.survey.EtcdClient()
	if err == nil && b.api == nil {
		b.api, err = r.survey.APIClient(c.API.Port)
	}
	b.etcd = etcd.Role{Cluster: c, Client: client, Authority: keys.Etcd, Members: r.live.Etcd, Hosts: r.survey.EtcdHosts()}
	b.etcd.OldestAPIServer, _ = r.planeVersions()
	if r.survey.Founding != nil {
		b.etcd.Founders = r.survey.Founding.Members
	}
	b.kubelet = kubelet.Role{Cluster: c, API: b.api, Authority: keys.Cluster}
	b.atRest = b.newEncryption()
	b.planes = map[release.Version]controlplane.Role{c.Release.Kubernetes: {Cluster: c, API: b.api, Keys: keys, Encryption: b.atRest, KeptNames: r.survey.KeptNames()}}
	return b, err
}

// steadyBuilder returns a builder for a command that moves no version.
func (r *run) steadyBuilder(c *spec.Cluster, without []string) (*builder, error) {
	b, err := r.newBuilder(c)
	if err != nil {
		return nil, err
	}
	for _, h := range c.ControlPlanes() {
		version := b.planeVersion(h)
		if role, ok := b.planes[version]; ok && hostIn(role.Cluster, h.Name).Release.Kubernetes == version {
			continue
		}
		// The host's kubelet, or the other control planes, are at another version than its API server.
		components, err := r.components(version)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		own, err := r.build(r.observed(components, without))
		if err != nil {
			return nil, err
		}
		b.planes[version] = controlplane.Role{Cluster: own, API: b.api, Keys: r.survey.Keys, Encryption: b.atRest, KeptNames: r.survey.KeptNames()}
	}
	return b, nil
}

func (b *builder) planeVersion(h *spec.Host) release.Version {
	return release.Newer(b.versions[h.Name].APIServer, b.c.Release.Kubernetes)
}

// plane returns the control-plane role for h, and h as that role's spec has it.
func (b *builder) plane(h *spec.Host) (controlplane.Role, *spec.Host) {
	role := b.planes[b.planeVersion(h)]
	return role, hostIn(role.Cluster, h.Name)
}

// clusterPlane is the role for what belongs to no one control plane.
func (b *builder) clusterPlane() controlplane.Role { return b.planes[b.c.Release.Kubernetes] }

func hostIn(c *spec.Cluster, name string) *spec.Host {
	i, _ := slices.BinarySearchFunc(c.Hosts, name, func(h *spec.Host, name string) int { return strings.Compare(h.Name, name) })
	return c.Hosts[i]
}

// surveyed returns the hosts that the graph can have nodes on.
func surveyed(hosts []*spec.Host) []*spec.Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *spec.Host) bool { return h.Facts == nil })
}

// add appends a node. tags is a list of words.
func (b *builder) add(name, host, tags string, steps []engine.Step, needs ...engine.Need) *engine.Node {
	b.nodes = append(b.nodes, engine.Node{Name: name, Host: host, Tags: strings.Fields(tags), Steps: steps, Needs: needs})
	return &b.nodes[len(b.nodes)-1]
}

// amend edits the nodes of that name, which have been added already.
func (b *builder) amend(name string, edit func(*engine.Node)) {
	for i := range b.nodes {
		if b.nodes[i].Name == name {
			edit(&b.nodes[i])
		}
	}
}

func do(steps ...engine.Step) []engine.Step { return steps }

// etcdRoll restarts one member at a time, and only while the others are healthy.
func (b *builder) etcdRoll(h *spec.Host) *engine.Roll {
	return &engine.Roll{Budgets: []*engine.Budget{b.etcdBudget}, Before: do(b.etcd.CanSpare(h))}
}

// nodeRoll takes one control plane at a time, while another serves; and one worker first, then `serial` of them.
func (b *builder) nodeRoll(h *spec.Host) *engine.Roll {
	if !h.ControlPlane {
		return &engine.Roll{Budgets: []*engine.Budget{b.nodeBudget}}
	}
	roll := &engine.Roll{Budgets: []*engine.Budget{b.planeBudget}}
	if !b.skips(controlplane.Gate) {
		var others []string
		for _, other := range b.Source.Machines() {
			if other.ControlPlane && other.Name != h.Name && b.survey.Host(other.Name).Reachable() {
				others = append(others, other.Name)
			}
		}
		roll.Before = do(b.clusterPlane().CanSpare(h, others))
	}
	return roll
}

// endpoints is a digest of what h must know of other hosts.
func endpoints(c *spec.Cluster, h spec.Machine) string {
	switch {
	case h.ControlPlane:
		return layout.Digest(slices.Concat(apiproxy.Upstreams(c), etcd.Endpoints(c))...)
	case c.API.Proxy:
		return layout.Digest(apiproxy.Upstreams(c)...)
	}
	return layout.Digest()
}
