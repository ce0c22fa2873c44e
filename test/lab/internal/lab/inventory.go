package lab

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const emptyInventory = `all:
  hosts:
  children:
    kube_control_plane:
      hosts:
    kube_node:
      hosts:
    etcd:
      hosts:
`

// A group is its present name, then those that Kubespray once used.
type group []string

var (
	controlPlaneGroup = group{"kube_control_plane", "kube-master", "kube_master"}
	nodeGroup         = group{"kube_node", "kube-node"}
	etcdGroup         = group{"etcd"}
)

func (s state) groups(h host) []group {
	switch h.role {
	case worker:
		return []group{nodeGroup}
	case etcdMember:
		return []group{etcdGroup}
	}
	groups := []group{controlPlaneGroup}
	if s.ControlPlaneEtcd {
		groups = append(groups, etcdGroup)
	}
	if s.ControlPlaneNode {
		groups = append(groups, nodeGroup)
	}
	return groups
}

// addToInventory enters a host in a YAML inventory, and keeps what others have written there.
func addToInventory(text string, h host, groups []group) (string, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
		return "", err
	}
	if len(doc.Content) == 0 || doc.Content[0].Kind != yaml.MappingNode {
		return "", errors.New("not a YAML inventory: want a mapping of groups")
	}
	root := doc.Content[0]
	entry, err := descend(root, "all", "hosts", h.name(), "ansible_host")
	if err != nil {
		return "", err
	}
	entry.SetString(h.ip().String())
	for _, g := range groups {
		path := findGroup(root, g)
		if path == nil {
			path = []string{"all", "children", g[0]}
		}
		if _, err := descend(root, append(path, "hosts", h.name())...); err != nil {
			return "", err
		}
	}
	return toYAML(&doc)
}

// findGroup returns the keys that lead to a group, preferring a place that lists its hosts.
func findGroup(groups *yaml.Node, g group) []string {
	var mention []string
	var walk func(groups *yaml.Node, path []string) []string
	walk = func(groups *yaml.Node, path []string) []string {
		for i := 0; groups != nil && i+1 < len(groups.Content); i += 2 {
			name, body := groups.Content[i].Value, groups.Content[i+1]
			here := slices.Concat(path, []string{name})
			if slices.Contains(g, name) {
				if lookup(body, "hosts") != nil {
					return here
				}
				mention = here
			}
			if found := walk(lookup(body, "children"), append(here, "children")); found != nil {
				return found
			}
		}
		return nil
	}
	if found := walk(groups, nil); found != nil {
		return found
	}
	return mention
}

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// descend follows keys through mappings, and makes those that are missing.
func descend(node *yaml.Node, keys ...string) (*yaml.Node, error) {
	for _, key := range keys {
		if node.Tag == "!!null" {
			node.Kind, node.Tag, node.Value = yaml.MappingNode, "!!map", ""
		}
		if node.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: want a mapping, to hold %s", node.Line, key)
		}
		next := lookup(node, key)
		if next == nil {
			next = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
			node.Style &^= yaml.FlowStyle
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, next)
		}
		node = next
	}
	return node, nil
}

func toYAML[T any](value T) (string, error) {
	var out strings.Builder
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	err := errors.Join(enc.Encode(value), enc.Close())
	return out.String(), err
}
