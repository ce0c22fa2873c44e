package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Graph is a set of nodes. The zero value is empty, and running a graph leaves it as it was.
type Graph struct {
	nodes []*Node
}

// Add adds nodes. They may need nodes that are added later. Where
// several could go next, those that were added first do.
func (g *Graph) Add(nodes ...Node) {
	for _, n := range nodes {
		g.nodes = append(g.nodes, &n)
	}
}

// ErrInvalidGraph marks a cycle, a need for an unknown node, or a node that was added twice.
var ErrInvalidGraph = errors.New("invalid graph")

type state uint8

const (
	blocked state = iota
	ready         // waits for a fork slot
	running
	ended
)

// vertex is a node within one run, or a barrier that stands for a group.
type vertex struct {
	node       *Node // nil for a barrier
	index      int
	needs      []*vertex
	dependents []*vertex
	// want is how many more needs must succeed, and spare how many more may fail.
	want, spare int
	settles     bool // the barrier of AfterSettled

	role  role
	state state
	// invalidated says that something upstream has changed, or in a dry run would.
	invalidated bool
	host        *host
	task        *task
	cause       *vertex // whose end let it go
	took        Seconds
}

func label(name, host string) string {
	if host == "" {
		return name
	}
	return name + " on " + host
}

type group struct {
	members  []*vertex
	byHost   map[string]*vertex
	barriers [needSettled + 1]*vertex
}

// link returns the nodes' vertices in the graph's order, followed by the barriers.
func (g *Graph) link() ([]*vertex, error) {
	vertices := make([]*vertex, len(g.nodes))
	groups := map[string]*group{}
	for i, n := range g.nodes {
		grp := groups[n.Name]
		if grp == nil {
			grp = &group{byHost: map[string]*vertex{}}
			groups[n.Name] = grp
		}
		if grp.byHost[n.Host] != nil {
			return nil, fmt.Errorf("%w: %s was added twice", ErrInvalidGraph, label(n.Name, n.Host))
		}
		vertices[i] = &vertex{node: n, index: i}
		grp.members = append(grp.members, vertices[i])
		grp.byHost[n.Host] = vertices[i]
	}
	for i, n := range g.nodes {
		for _, need := range n.Needs {
			var upstream *vertex
			if need.kind == needSameHost {
				need.host = n.Host
			}
			switch grp := groups[need.name]; {
			case grp == nil && need.kind == needSettled:
				continue
			case grp == nil:
			case need.kind == needSameHost || need.kind == needHost:
				upstream = grp.byHost[need.host]
			default:
				if grp.barriers[need.kind] == nil {
					grp.barriers[need.kind] = newBarrier(len(vertices), need.kind, grp.members)
					vertices = append(vertices, grp.barriers[need.kind])
				}
				upstream = grp.barriers[need.kind]
			}
			if upstream == nil {
				return nil, fmt.Errorf("%w: %s needs %s, which does not exist",
					ErrInvalidGraph, label(n.Name, n.Host), label(need.name, need.host))
			}
			vertices[i].need(upstream)
		}
	}
	return vertices, findCycle(vertices)
}

func (v *vertex) need(upstream *vertex) {
	v.needs = append(v.needs, upstream)
	v.want++
	upstream.dependents = append(upstream.dependents, v)
}

func newBarrier(index int, kind needKind, members []*vertex) *vertex {
	b := &vertex{index: index, settles: kind == needSettled}
	for _, m := range members {
		b.need(m)
	}
	switch kind {
	case needQuorum:
		b.want = len(members)/2 + 1
	case needAny:
		b.want = 1
	}
	b.spare = len(members) - b.want
	return b
}

func findCycle(vertices []*vertex) error {
	const unseen, onPath, cleared = 0, 1, 2
	marks := make([]uint8, len(vertices))
	var path []*vertex
	var visit func(v *vertex) []*vertex
	visit = func(v *vertex) []*vertex {
		switch marks[v.index] {
		case onPath:
			return path[slices.Index(path, v):]
		case unseen:
			marks[v.index], path = onPath, append(path, v)
			for _, upstream := range v.needs {
				if cycle := visit(upstream); cycle != nil {
					return cycle
				}
			}
			marks[v.index], path = cleared, path[:len(path)-1]
		}
		return nil
	}
	for _, v := range vertices {
		var names []string
		for _, member := range visit(v) {
			if member.node != nil {
				names = append(names, label(member.node.Name, member.node.Host))
			}
		}
		if names != nil {
			return fmt.Errorf("%w: a cycle: %s needs %s", ErrInvalidGraph, strings.Join(names, " needs "), names[0])
		}
	}
	return nil
}
