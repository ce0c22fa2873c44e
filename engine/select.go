package engine

import (
	"slices"
	"time"
)

// tagAll is Ansible's name for every node.
const tagAll = "all"

// Tags lists the tags of the graph's nodes, sorted.
func (g *Graph) Tags() []string {
	var tags []string
	for _, n := range g.nodes {
		tags = append(tags, n.Tags...)
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// warnOfUnusedTags names each wanted tag that selects nothing. Whether a tag is misspelt is for the caller to judge.
func (g *Graph) warnOfUnusedTags(o Options) {
	if len(o.Tags) == 0 || o.Events == nil {
		return
	}
	known := g.Tags()
	for _, tag := range o.Tags {
		if tag != tagAll && tag != TagAlways && !slices.Contains(known, tag) {
			o.Events(Event{Kind: EventWarning, Time: time.Now(), Message: "no step of this run has the tag " + tag})
		}
	}
}

// role is what a run does with a vertex.
type role uint8

const (
	// passed vertices do nothing, but still carry order and failure from their needs to their dependents.
	passed role = iota
	checked
	applied
)

func assignRoles(vertices []*vertex, o Options) {
	limit := map[string]bool{"": true}
	for _, host := range o.Limit {
		limit[host] = true
	}
	inLimit := func(n *Node) bool { return o.Limit == nil || limit[n.Host] }
	has := func(n *Node, tags []string) bool {
		return slices.ContainsFunc(n.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
	}
	always := func(n *Node) bool { return slices.Contains(n.Tags, TagAlways) }
	left := func(n *Node) bool { return has(n, o.SkipTags) || slices.Contains(o.SkipTags, tagAll) && !always(n) }
	everything := len(o.Tags) == 0 || slices.Contains(o.Tags, tagAll)

	seen := make([]bool, len(vertices))
	var include func(v *vertex)
	include = func(v *vertex) {
		if seen[v.index] || v.settles {
			return
		}
		seen[v.index] = true
		if v.node != nil && !inLimit(v.node) {
			if !left(v.node) {
				v.role = checked
			}
			return
		}
		if v.node != nil && !left(v.node) {
			v.role = applied
		}
		for _, upstream := range v.needs {
			include(upstream)
		}
	}
	for _, v := range vertices {
		if n := v.node; n != nil && inLimit(n) && !left(n) && (everything || always(n) || has(n, o.Tags)) {
			include(v)
		}
	}
	for _, v := range vertices {
		if v.role == passed {
			v.dependents = slices.DeleteFunc(v.dependents, func(d *vertex) bool {
				if d.settles {
					d.want--
				}
				return d.settles
			})
		}
	}
}
