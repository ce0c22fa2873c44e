package inventory

import (
	"cmp"
	"strings"

	"github.com/spray/spray/inventory/internal/yamldoc"
)

type stateReader struct {
	inv      *Inventory
	file     string
	public   map[string]*yamldoc.Node // floating and elastic addresses, by the ID of their instance or port
	machines map[string]*resource
	hosts    int
}

func (inv *Inventory) readTerraform(file string, root *yamldoc.Node) error {
	resources, err := stateResources(file, root)
	if err != nil {
		return err
	}
	s := &stateReader{inv: inv, file: file, public: map[string]*yamldoc.Node{}, machines: map[string]*resource{}}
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
				if err := read(r); err != nil {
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

// machine adds an instance. One without groups is not ours, and must not be reached through all.
func (s *stateReader) machine(r *resource, name, groups string, variables map[string]*yamldoc.Node) error {
	if groups == "" {
		s.inv.warn(r.origin, "%s is left out, because it has no kubespray_groups", r.address)
		return nil
	}
	if other := s.machines[name]; other != nil {
		return r.origin.errorf("%s and %s are both named %q; give each instance a name of its own", other.address, r.address, name)
	}
	s.machines[name] = r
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
	for _, e := range r.under("variables", "vars") {
		h.inline.set(entryVariable(s.file, e))
	}
	return nil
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
	for _, e := range r.under("variables", "vars") {
		if err := g.set(entryVariable(s.file, e)); err != nil {
			return err
		}
	}
	return nil
}
