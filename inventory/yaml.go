package inventory

import (
	"strings"

	"github.com/spray/spray/inventory/internal/yamldoc"
)

type yamlReader struct {
	inv     *Inventory
	file    string
	absFile string
}

func (inv *Inventory) readYAML(file string, root *yamldoc.Node) error {
	if !root.IsMap() {
		return Origin{file, root.Line}.errorf("a YAML inventory is a map of groups that starts like \"all:\", not %s", describe(root))
	}
	if plugin := root.Get("plugin"); plugin.Text != "" {
		return Origin{file, plugin.Line}.errorf("this configures Ansible's inventory plugin %s, which only Ansible can run; "+
			"save the output of \"ansible-inventory -i %s --list\" and pass that file", plugin.Text, file)
	}
	r := yamlReader{inv: inv, file: file, absFile: absolute(file)}
	groups := 0
	for _, e := range root.Entries {
		g, err := r.group(e)
		if err != nil {
			return err
		}
		if g != nil {
			groups++
		}
	}
	if groups == 0 && len(root.Entries) > 0 {
		return Origin{file, root.Line}.errorf("this defines no group; if it is a file of variables, pass it with -e @%s", file)
	}
	return nil
}

// group returns nil for an entry that Ansible skips.
func (r yamlReader) group(e yamldoc.Entry) (*group, error) {
	at := Origin{r.file, e.Line}
	if err := checkInvisible(e.Key, at); err != nil {
		return nil, err
	}
	if e.Key == "" {
		return nil, at.errorf("a group has an empty name")
	}
	if !e.Node.IsMap() && e.Node.Value != nil {
		r.inv.warn(at, "%s is skipped: a group is a map with hosts, children or vars, not %s", e.Key, describe(e.Node))
		return nil, nil
	}
	g := r.inv.ensureGroup(e.Key, at)
	for _, section := range e.Node.Entries {
		if err := r.section(g, section); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (r yamlReader) section(g *group, section yamldoc.Entry) error {
	at := Origin{r.file, section.Line}
	if section.Key == "vars" {
		return r.inv.setGroupVariables(g, r.file, section.Node)
	}
	if section.Key != "hosts" && section.Key != "children" {
		r.inv.warn(at, "%s is skipped: the group %s can hold only hosts, children and vars; check the indentation", section.Key, g.name)
		return checkInvisible(section.Key, at)
	}
	entries := section.Node.Entries
	if name, ok := section.Node.Value.(string); ok {
		if strings.ContainsAny(name, " \n") {
			return at.errorf("each name under %s of the group %s needs a colon after it", section.Key, g.name)
		}
		entries = []yamldoc.Entry{{Key: name, Line: section.Node.Line, Node: &yamldoc.Node{}}}
	} else if !section.Node.IsMap() && !isBlank(section.Node) {
		return at.errorf(`%s of the group %s must be a map, not %s: write "name:" for each, with no dash`, section.Key, g.name, describe(section.Node))
	}
	for _, e := range entries {
		read := r.child
		if section.Key == "hosts" {
			read = r.host
		}
		if err := read(g, e); err != nil {
			return err
		}
	}
	return nil
}

func (r yamlReader) host(g *group, e yamldoc.Entry) error {
	variables, err := variablesOf(r.file, e.Node, "what follows the host "+e.Key)
	if err != nil {
		return err
	}
	return r.inv.addHosts(e.Key, g, Origin{r.file, e.Line}, r.absFile, variables)
}

func (r yamlReader) child(g *group, e yamldoc.Entry) error {
	at := Origin{r.file, e.Line}
	if !e.Node.IsMap() && e.Node.Value != nil {
		return at.errorf("the group %s must be a map with hosts, children or vars, not %s", e.Key, describe(e.Node))
	}
	child, err := r.group(e)
	if err != nil {
		return err
	}
	return g.addChild(child, at)
}

func (inv *Inventory) setGroupVariables(g *group, file string, n *yamldoc.Node) error {
	variables, err := variablesOf(file, n, "vars of the group "+g.name)
	for i := 0; i < len(variables) && err == nil; i++ {
		err = g.set(variables[i])
	}
	return err
}
