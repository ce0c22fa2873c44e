// Package graph builds the graph of a command. Each role adds its own nodes to a Builder, and orders them by milestones.
// No code changes a node that other code has added.
package graph

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Builder makes the nodes of one graph, for one spec.
type Builder struct {
	*survey.State
	Cluster *spec.Cluster
	API     *kube.API
	Etcd    *etcdclient.Client
	// Planes has the spec for each version that a control plane keeps, where that is not Cluster.
	Planes map[release.Version]*spec.Cluster

	// Intents has what the command does with each host, and under "" with the cluster. Without any, it converges all.
	Intents map[string]Intent
	// Hop is set in an upgrade, and Recovery in a restore or recovery.
	Hop      *Hop
	Recovery Recovery

	EtcdBudget, PlaneBudget, NodeBudget *engine.Budget

	nodes  []*Node
	shared sync.Map
}

// Intent is what a command does with a host, or with the cluster as a whole. A node has steps only if it serves that.
type Intent uint8

const (
	// Converge brings all of it in line with the inventory. Every node serves it.
	Converge Intent = 1 << iota
	// TakeOver replaces another installer's files. A host's nodes serve it unless they say otherwise.
	TakeOver
	// UpdateEndpoints tells it of a change of control planes or etcd members.
	UpdateEndpoints
	// Resume changes nothing but etcd, and starts a control plane from the files that it had.
	Resume
	// Resize is the intent of the cluster and of every host, when hosts join or leave.
	Resize
)

// Recovery is what the roles must know of a restore or recovery.
type Recovery struct {
	// Seed is the member that has the new data, and so starts first.
	Seed string
	// Reconnect has each node wait until its kubelet has reported after Since. Until then, a Node's status is from the restored data.
	Reconnect bool
	Since     time.Time
	// Restart names the hosts whose kubelets must restart for that.
	Restart []string
}

// Hop is a release.Hop with its specs.
type Hop struct {
	release.Hop
	// Cluster is the cluster once the hop is over.
	Cluster *spec.Cluster
	// Before is the cluster as the hop begins. It is set only where a role has work to do at those versions.
	Before *spec.Cluster
	// AtEtcd and AtRuntime have the cluster at each version that these take on the way.
	AtEtcd, AtRuntime map[release.Version]*spec.Cluster
	// EtcdRuns has the version of each member as the upgrade begins.
	EtcdRuns map[string]release.Version
	// ClearsV2 is the step of etcd at which the members turn v2 off and clear it from their logs, or zero.
	ClearsV2 release.Version
	// Node has the plan of each node, by host.
	Node map[string]release.Node
	// Record is stored for an undo. Resumed says that an earlier run has stored it, and has begun the hop.
	Record  *survey.LastHop
	Resumed bool
	// Parts holds what roles have read of the hosts as the hop begins.
	spec.Parts
}

// TakesEtcd reports whether the host's member takes the step. One that is ahead of it does not.
func (h *Hop) TakesEtcd(host string, v release.Version) bool { return !v.Before(h.EtcdRuns[host]) }

// Ahead reports whether a host's API server is already past the hop. An API server is never downgraded.
func (g *Builder) Ahead(h *Hop, host *spec.Host) bool {
	return h.To.Before(g.Versions[host.Name].APIServer)
}

// Moves reports whether the hop changes a program of the host's node.
func (h *Hop) Moves(host *spec.Host) bool { return h.Node[host.Name].Moves() }

// New returns an empty graph, without clients. c may be nil for a graph that only resets hosts.
func New(s *survey.State, c *spec.Cluster) *Builder {
	g := &Builder{State: s, Cluster: c, Planes: map[release.Version]*spec.Cluster{}}
	if c != nil {
		g.EtcdBudget, g.PlaneBudget = &engine.Budget{Name: "etcd", Size: 1}, &engine.Budget{Name: "control plane", Size: 1}
		g.NodeBudget = &engine.Budget{Name: "nodes", Size: c.Rollout.Serial, Canary: true}
	}
	return g
}

// Shared returns the graph's one value of that type, which create makes on first use.
func Shared[T any](g *Builder, create func() T) T {
	once, _ := g.shared.LoadOrStore(reflect.TypeFor[T](), sync.OnceValue(create))
	return once.(func() T)()
}

// Intends reports whether the command has any of those intents for the host.
func (g *Builder) Intends(host string, intents Intent) bool {
	if g.Intents == nil {
		return intents&Converge != 0
	}
	return g.Intents[host]&intents != 0
}

// FollowsEndpoint returns the intent that a node must serve if its steps name the nodes' endpoint, which may be one control plane.
func (g *Builder) FollowsEndpoint() Intent {
	if g.Cluster.API.Direct != "" {
		return UpdateEndpoints
	}
	return 0
}

// Hosts returns the surveyed hosts, which are those that the graph can have nodes on.
func (g *Builder) Hosts() []*spec.Host { return spec.Surveyed(g.Cluster.Hosts) }

// Nodes returns those of Hosts that run a kubelet.
func (g *Builder) Nodes() []*spec.Host { return spec.Surveyed(g.Cluster.Nodes()) }

// ControlPlanes returns those of Hosts that run an API server.
func (g *Builder) ControlPlanes() []*spec.Host { return spec.Surveyed(g.Cluster.ControlPlanes()) }

// EtcdHosts returns those of Hosts that run etcd.
func (g *Builder) EtcdHosts() []*spec.Host { return spec.Surveyed(g.Cluster.EtcdHosts()) }

// Chosen returns those of the hosts that are in the cluster, and within the limit.
func (g *Builder) Chosen(hosts []*spec.Host) []*spec.Host {
	return slices.DeleteFunc(g.Members(hosts), func(h *spec.Host) bool { return !g.Selects(h.Name) })
}

// PlaneVersion returns the version that h's control plane is to run. It never goes back.
func (g *Builder) PlaneVersion(h *spec.Host) release.Version {
	return release.Newer(g.Versions[h.Name].APIServer, g.Cluster.Release.Kubernetes)
}

// Plane returns the spec for h's control plane, and h as that has it.
func (g *Builder) Plane(h *spec.Host) (*spec.Cluster, *spec.Host) {
	c := cmp.Or(g.Planes[g.PlaneVersion(h)], g.Cluster)
	return c, c.Host(h.Name)
}

// Add adds a node on a host.
func (g *Builder) Add(h *spec.Host, name Milestone, steps ...engine.Step) *Node {
	return g.AddOn(h.Name, name, steps...)
}

// AddOn is Add for a host that the spec may lack.
func (g *Builder) AddOn(host string, name Milestone, steps ...engine.Step) *Node {
	n := &Node{g: g, node: engine.Node{Name: string(name), Host: host, Steps: steps}, serves: Converge}
	if host != "" {
		n.serves |= TakeOver
	}
	g.nodes = append(g.nodes, n)
	return n
}

// AddOnce adds a node of the cluster as a whole.
func (g *Builder) AddOnce(name Milestone, steps ...engine.Step) *Node {
	return g.AddOn("", name, steps...)
}

// Do returns the steps as a slice.
func Do(steps ...engine.Step) []engine.Step { return steps }
