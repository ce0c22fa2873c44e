package inventory

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

type stateReader struct {
	inv      *Inventory
	file     string
	public   map[string]*yamldoc.Node // floating and elastic addresses, by the ID of their instance or port
	machines map[string]string        // the resource's address, by the host's name
	hosts    int
}

func (inv *Inventory) readTerraform(file string, root *yamldoc.Node) error {
	resources, err := stateResources(file, root)
	if err != nil {
		return err
	}
	s := &stateReader{inv: inv, file: file, public: map[string]*yamldoc.Node{}, machines: map[string]string{}}
	// Each pass builds on the one before: ansible_host resources have the last word.
	passes := []map[string]func(*resource) error{{
		"openstack_networking_floatingip_v2":           s.publicAddress,
		"openstack_networking_floatingip_associate_v2": s.publicAddress,
		"openstack_compute_floatingip_associate_v2":    s.publicAddress,
		"aws_eip":             s.publicAddress,
		"aws_eip_association": s.publicAddress,
	}, {
		"openstack_compute_instance_v2": s.openStackInstance,
		"aws_instance":                  s.awsInstance,
		"aws_spot_instance_request":     s.awsInstance,
	}, {
		"ansible_host":  s.ansibleHost,
		"ansible_group": s.ansibleGroup,
	}}
	for _, readers := range passes {
		for _, r := range resources {
			if read := readers[r.kind]; read != nil {
				if err := read(r.flattened()); err != nil {
					return err
				}
			}
		}
	}
	if s.hosts == 0 {
		inv.warn(Origin{File: file}, "the state has no ansible_host resource, and no OpenStack or AWS instance with kubespray_groups in its metadata or tags")
	}
	return nil
}

func (s *stateReader) publicAddress(r *resource) error {
	owner, address := r.first("port_id", "instance_id", "instance"), r.first("floating_ip", "public_ip", "address")
	if owner.Text != "" && address.Text != "" {
		s.public[owner.Text] = address
	}
	return nil
}

func (s *stateReader) openStackInstance(r *resource) error {
	direct := r.first("floating_ip", "network.0.floating_ip", "access_ip_v4", "network.0.fixed_ip_v4")
	floating := cmp.Or(s.public[r.first("id").Text], s.public[r.first("network.0.port").Text])
	variables := map[string]*yamldoc.Node{
		"ansible_host": cmp.Or(floating, direct),
		"access_ip":    cmp.Or(floating, direct),
		"ip":           r.first("network.0.fixed_ip_v4"),
		"ansible_user": r.first("metadata.ssh_user"),
		"ansible_port": r.first("metadata.ssh_port"),
	}
	if r.first("metadata.use_access_ip").Text == "0" {
		delete(variables, "access_ip")
	}
	if v6 := r.first("access_ip_v6"); floating == nil && v6.Text != "" && (direct.Text == "" || r.first("metadata.prefer_ipv6").Text == "1") {
		variables["ansible_host"] = &yamldoc.Node{Text: strings.Trim(v6.Text, "[]"), Line: v6.Line}
	}
	groups := r.first("metadata.kubespray_groups", "all_metadata.kubespray_groups").Text
	for _, tag := range r.under("tags") {
		if listed, ok := strings.CutPrefix(tag.Node.Text, "kubespray_groups="); ok {
			groups += "," + listed
		}
	}
	return s.machine(r, r.first("name").Text, groups, variables)
}

func (s *stateReader) awsInstance(r *resource) error {
	if state := r.first("instance_state").Text; state == "terminated" || state == "shutting-down" {
		return nil
	}
	groups := r.first("tags.kubespray_groups", "tags_all.kubespray_groups", "tags.kubespray-role")
	return s.machine(r, r.first("tags.Name", "private_dns", "id").Text, groups.Text, map[string]*yamldoc.Node{
		"ansible_host": cmp.Or(s.public[r.first("spot_instance_id", "id").Text], r.first("public_ip", "private_ip", "ipv6_addresses.0")),
		"ip":           r.first("private_ip"),
		"ansible_user": r.first("tags.ssh_user"),
		"ansible_port": r.first("tags.ssh_port"),
	})
}

// machine adds an instance as a host. It skips one without groups, which is not part of the cluster and must stay out of all.
func (s *stateReader) machine(r *resource, name, groups string, variables map[string]*yamldoc.Node) error {
	if groups == "" {
		s.inv.warn(r.origin, "%s is left out, because it has no kubespray_groups", r.address)
		return nil
	}
	if other := s.machines[name]; other != "" {
		return r.origin.errorf("%s and %s are both named %q; give each instance a name of its own", other, r.address, name)
	}
	s.machines[name] = r.address
	if variables["ansible_host"].Text == "" {
		return r.origin.errorf("%s has no IP address; finish \"terraform apply\" first", r.address)
	}
	h, err := s.host(r, name, strings.FieldsFunc(groups, func(c rune) bool { return c == ',' || c == ' ' }))
	if err != nil {
		return err
	}
	for variable, n := range variables {
		if n.Text != "" {
			h.inline.set(newVariable(variable, n.Text, "", Origin{s.file, n.Line}))
		}
	}
	return nil
}

func (s *stateReader) host(r *resource, name string, groups []string) (*host, error) {
	h, err := s.inv.ensureHost(name, 0, s.inv.ungrouped, r.origin, absolute(s.file))
	if err != nil {
		return nil, err
	}
	s.hosts++
	for _, group := range groups {
		s.inv.ensureGroup(group, r.origin).addHost(h)
	}
	return h, nil
}

// ansibleHost reads the resource of the provider ansible/ansible, and of the older nbering/ansible.
func (s *stateReader) ansibleHost(r *resource) error {
	var groups []string
	for _, e := range r.under("groups") {
		groups = append(groups, cmp.Or(e.Node.Text, "all"))
	}
	h, err := s.host(r, r.first("name", "inventory_hostname").Text, groups)
	if err != nil {
		return err
	}
	variables, err := s.variables(r)
	h.inline.set(variables...)
	return err
}

func (s *stateReader) variables(r *resource) (variables []*variable, err error) {
	entries := r.under("variables", "vars")
	if err := s.inv.used.addDefinitions(len(entries), r.origin); err != nil {
		return nil, err
	}
	for _, e := range entries {
		variables = append(variables, entryVariable(s.file, e))
	}
	return variables, nil
}

func (s *stateReader) ansibleGroup(r *resource) error {
	name := r.first("name", "inventory_group_name").Text
	if name == "" {
		return r.origin.errorf("%s has no name", r.address)
	}
	g := s.inv.ensureGroup(name, r.origin)
	for _, e := range r.under("children") {
		if err := g.addChild(s.inv.ensureGroup(e.Node.Text, r.origin), r.origin); err != nil {
			return err
		}
	}
	variables, err := s.variables(r)
	for i := 0; i < len(variables) && err == nil; i++ {
		err = g.set(variables[i])
	}
	return err
}

// resource is one managed object of a Terraform or OpenTofu state.
type resource struct {
	kind       string
	address    string
	origin     Origin
	nested     *yamldoc.Node
	attributes map[string]*yamldoc.Node // scalars by path, such as "network.0.port"
	paths      []string
}

func newResource(kind, address, file string, attributes *yamldoc.Node) *resource {
	return &resource{kind: kind, address: address, origin: Origin{file, attributes.Line}, nested: attributes}
}

// flattened returns a copy of r that has its attributes by path. Most resources of a state are never read, and need none.
func (r *resource) flattened() *resource {
	flat := &resource{kind: r.kind, address: r.address, origin: r.origin, attributes: map[string]*yamldoc.Node{}}
	flat.flatten("", r.nested)
	return flat
}

// longestPath lies far above that of any attribute that is read.
const longestPath = 256

// flatten gives the nested attributes of state version 4 the flat form of version 3.
func (r *resource) flatten(path string, n *yamldoc.Node) {
	if len(path) > longestPath {
		return
	}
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
