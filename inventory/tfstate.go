package inventory

import (
	"strconv"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

// resource is one managed object of a Terraform or OpenTofu state.
type resource struct {
	kind       string
	address    string
	origin     Origin
	attributes map[string]*yamldoc.Node // scalars by path, such as "network.0.port"
	paths      []string
}

func newResource(kind, address, file string, attributes *yamldoc.Node) *resource {
	r := &resource{kind: kind, address: address, origin: Origin{file, attributes.Line}, attributes: map[string]*yamldoc.Node{}}
	r.flatten("", attributes)
	return r
}

// flatten gives the nested attributes of state version 4 the flat form of version 3.
func (r *resource) flatten(path string, n *yamldoc.Node) {
	for _, e := range n.Entries {
		r.flatten(path+"."+e.Key, e.Node)
	}
	for i, item := range n.Items {
		r.flatten(path+"."+strconv.Itoa(i), item)
	}
	isCount := strings.HasSuffix(path, ".#") || strings.HasSuffix(path, ".%")
	if path != "" && n.Value != nil && py.IsScalar(n.Value) && !isCount {
		r.attributes[path[1:]] = n
		r.paths = append(r.paths, path[1:])
	}
}

// first returns the first of paths that is set and not empty, or a null node.
func (r *resource) first(paths ...string) *yamldoc.Node {
	for _, path := range paths {
		if n := r.attributes[path]; n != nil && n.Text != "" {
			return n
		}
	}
	return &yamldoc.Node{}
}

// under returns the items of a list or the entries of a map.
func (r *resource) under(parents ...string) (entries []yamldoc.Entry) {
	for _, path := range r.paths {
		for _, parent := range parents {
			if key, ok := strings.CutPrefix(path, parent+"."); ok {
				entries = append(entries, yamldoc.Entry{Key: key, Line: r.attributes[path].Line, Node: r.attributes[path]})
			}
		}
	}
	return entries
}

func isTerraformState(root *yamldoc.Node) bool {
	return root.Get("terraform_version").Text != "" || root.Get("lineage").Text != ""
}

func stateResources(file string, root *yamldoc.Node) (resources []*resource, err error) {
	at := Origin{file, root.Line}
	switch version := root.Get("version"); {
	case root.Get("encrypted_data").Value != nil:
		return nil, at.errorf(`the state is encrypted; pass the output of "tofu state pull"`)
	case root.Get("backend").Value != nil:
		return nil, at.errorf(`this only points to a remote state; pass the output of "terraform state pull"`)
	case version.Text == "4":
		return version4Resources(file, root), nil
	case version.Text != "3":
		return nil, at.errorf(`only versions 3 and 4 of Terraform's state can be read; pass the output of "terraform state pull"`)
	}
	for _, module := range root.Get("modules").Items {
		for _, e := range module.Get("resources").Entries {
			if !strings.HasPrefix(e.Key, "data.") {
				resources = append(resources, newResource(e.Node.Get("type").Text, e.Key, file, e.Node.Get("primary").Get("attributes")))
			}
		}
	}
	return resources, nil
}

func version4Resources(file string, root *yamldoc.Node) (resources []*resource) {
	for _, block := range root.Get("resources").Items {
		kind := block.Get("type").Text
		for _, instance := range block.Get("instances").Items {
			// A deposed instance has been replaced, and only waits to be destroyed.
			if block.Get("mode").Text == "data" || instance.Get("deposed").Text != "" {
				continue
			}
			address := strings.TrimPrefix(block.Get("module").Text+"."+kind+"."+block.Get("name").Text, ".")
			if index := instance.Get("index_key"); index.Value != nil {
				address += "[" + index.Text + "]"
			}
			attributes := instance.Get("attributes")
			if attributes.Value == nil {
				attributes = instance.Get("attributes_flat")
			}
			resources = append(resources, newResource(kind, address, file, attributes))
		}
	}
	return resources
}
