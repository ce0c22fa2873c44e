package graph

import (
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

// Node is a node of the graph. Only the role that has added it sets its tags and its place in the order.
type Node struct {
	g      *Builder
	node   engine.Node
	serves Intent
	// holds are the nodes that wait for this one.
	holds []hold
	first bool
}

// hold makes the nodes of a milestone wait.
type hold struct {
	milestone Milestone
	hosts     []string // nil is all
	need      engine.Need
	// inherits gives the holder their other needs.
	inherits bool
}

// Tags adds tags, given as words.
func (n *Node) Tags(words string) *Node {
	n.node.Tags = append(n.node.Tags, strings.Fields(words)...)
	return n
}

// Roll sets the budgets and gates that apply whenever the node would interrupt something that runs.
func (n *Node) Roll(roll *engine.Roll) *Node {
	n.node.Roll = roll
	return n
}

// Serves sets the intents, besides Converge, for which the node keeps its steps.
func (n *Node) Serves(intents Intent) *Node {
	n.serves = Converge | intents
	return n
}

func (n *Node) need(kind func(string) engine.Need, milestones []Milestone) *Node {
	for _, m := range milestones {
		n.node.Needs = append(n.node.Needs, kind(string(m)))
	}
	return n
}

// After waits for the milestones on the node's own host.
func (n *Node) After(m ...Milestone) *Node { return n.need(engine.After, m) }

// AfterAll waits for them on every host, or for the cluster's.
func (n *Node) AfterAll(m ...Milestone) *Node { return n.need(engine.AfterAll, m) }

// AfterQuorum waits for them on most hosts.
func (n *Node) AfterQuorum(m ...Milestone) *Node { return n.need(engine.AfterQuorum, m) }

// AfterSettled waits until their nodes have ended, however they ended. There may be none.
func (n *Node) AfterSettled(m ...Milestone) *Node { return n.need(engine.AfterSettled, m) }

// AfterOn waits for the milestone on another host.
func (n *Node) AfterOn(m Milestone, host string) *Node {
	n.node.Needs = append(n.node.Needs, engine.AfterOn(string(m), host))
	return n
}

// AfterAnyAPIServer waits until one API server is up, and none is between the two rolls that turn encryption on.
func (n *Node) AfterAnyAPIServer() *Node {
	return n.need(engine.AfterAny, []Milestone{APIServerUp}).AfterEncrypting()
}

// AfterEncrypting waits for the second of those rolls. The API servers of a new cluster encrypt from their first start.
func (n *Node) AfterEncrypting() *Node {
	if n.g.Survey.Founding != nil {
		return n
	}
	return n.AfterSettled(Encrypting)
}

// AfterAPI waits until the cluster's objects may change: for the first API server of a new cluster,
// for all rolls of a running one's, and in an upgrade for all nodes.
func (n *Node) AfterAPI() *Node {
	switch {
	case n.g.Hop != nil:
		return n.AfterAll(ClusterRecorded)
	case len(n.g.Live.APIServers) > 0:
		n.AfterSettled(APIServerUp)
	}
	return n.AfterAnyAPIServer()
}

func (n *Node) hold(h hold) *Node {
	n.holds = append(n.holds, h)
	return n
}

// Before has the milestone on the node's own host wait for it.
func (n *Node) Before(m Milestone) *Node {
	return n.hold(hold{milestone: m, hosts: []string{n.node.Host}, need: engine.After(n.node.Name)})
}

// JustBefore is Before, and also waits for all else that the milestone waits for.
func (n *Node) JustBefore(m Milestone) *Node {
	return n.hold(hold{milestone: m, hosts: []string{n.node.Host}, need: engine.After(n.node.Name), inherits: true})
}

// BeforeAll has the milestone, wherever it is, wait for all nodes of this name.
func (n *Node) BeforeAll(m Milestone) *Node {
	return n.hold(hold{milestone: m, need: engine.AfterAll(n.node.Name)})
}

// Precedes has the milestone wait until all nodes of this name have ended, however they ended: on those hosts, or wherever it is.
func (n *Node) Precedes(m Milestone, hosts ...string) *Node {
	return n.hold(hold{milestone: m, hosts: hosts, need: engine.AfterSettled(n.node.Name)})
}

// First has every other node of its host wait for it. For a node of the cluster, all others do.
func (n *Node) First() *Node {
	n.first = true
	return n
}

// Build returns the graph. A node that serves none of the command's intents loses its steps, and stays for its place in the order.
func (g *Builder) Build() []engine.Node {
	nodes, named, first := make([]engine.Node, len(g.nodes)), map[Milestone]map[string]*engine.Node{}, map[string]*Node{}
	for i, n := range g.nodes {
		nodes[i] = n.node
		nodes[i].Needs = slices.Clone(n.node.Needs)
		if !g.Intends(n.node.Host, n.serves) {
			nodes[i].Steps, nodes[i].Roll = nil, nil
		}
		name := Milestone(n.node.Name)
		if named[name] == nil {
			named[name] = map[string]*engine.Node{}
		}
		if named[name][n.node.Host] = &nodes[i]; n.first {
			first[n.node.Host] = n
		}
	}
	for i, n := range g.nodes {
		if f := first[""]; f != nil && f != n {
			addNeeds(&nodes[i], engine.AfterAll(f.node.Name))
		}
		if f := first[n.node.Host]; f != nil && f != n && n.node.Host != "" {
			addNeeds(&nodes[i], engine.After(f.node.Name))
		}
	}
	for _, inherits := range []bool{false, true} { // what is inherited must be complete
		for i, n := range g.nodes {
			for _, h := range n.holds {
				if h.inherits == inherits {
					h.apply(&nodes[i], named[h.milestone])
				}
			}
		}
	}
	return nodes
}

// apply makes the milestone's nodes wait for the holder. Where one is missing, the holder needs it, so that the engine refuses the graph.
func (h hold) apply(holder *engine.Node, byHost map[string]*engine.Node) {
	hosts := h.hosts
	if hosts == nil {
		if hosts = slices.Collect(maps.Keys(byHost)); hosts == nil {
			hosts = []string{""}
		}
	}
	for _, host := range hosts {
		held := byHost[host]
		if held == nil {
			addNeeds(holder, engine.AfterOn(string(h.milestone), host))
			continue
		}
		if h.inherits {
			addNeeds(holder, held.Needs...)
		}
		addNeeds(held, h.need)
	}
}

func addNeeds(n *engine.Node, needs ...engine.Need) {
	for _, need := range needs {
		if !slices.Contains(n.Needs, need) {
			n.Needs = append(n.Needs, need)
		}
	}
}
