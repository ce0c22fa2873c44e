package inventory

import (
	"errors"
	"slices"
	"strings"

	"github.com/spray/spray/inventory/internal/yamldoc"
)

var errNotInventory = errors.New("this is not an inventory")

type yamlReader struct {
	inv     *Inventory
	file    string
	absFile string
}

func (inv *Inventory) readYAML(file string, root *yamldoc.Node) error {
	if !root.IsMap() {
		return Origin{file, root.Line}.errorf(`%w: in YAML that is a map of groups, which starts like "all:", and this is %s`, errNotInventory, describe(root))
	}
	if plugin := root.Get("plugin"); plugin.Text != "" {
		return Origin{file, plugin.Line}.errorf("this configures Ansible's inventory plugin %s, which only Ansible can run; "+
			"save the output of \"ansible-inventory -i %s --list\" and pass that file", plugin.Text, file)
	}
	if len(root.Entries) > 0 && !slices.ContainsFunc(root.Entries, isGroup) {
		return Origin{file, root.Line}.errorf("%w: it defines no group; a file of variables goes in group_vars, or after -e @", errNotInventory)
	}
	r := yamlReader{inv: inv, file: file, absFile: absolute(file)}
	for _, e := range root.Entries {
		if err := r.group(e); err != nil {
			return err
		}
	}
	return nil
}

func isGroup(e yamldoc.Entry) bool { return e.Node.IsMap() || e.Node.Value == nil }

func (r yamlReader) group(e yamldoc.Entry) error {
	at := Origin{r.file, e.Line}
	if err := checkInvisible(e.Key, at); err != nil {
		return err
	}
	if e.Key == "" {
		return at.errorf("a group has an empty name")
	}
	if !isGroup(e) {
		r.inv.warn(at, "%s is skipped: a group is a map with hosts, children or vars, not %s", e.Key, describe(e.Node))
		return nil
	}
	g := r.inv.ensureGroup(e.Key, at)
	for _, section := range e.Node.Entries {
		if err := r.section(g, section); err != nil {
			return err
		}
	}
	return nil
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
	read := r.child
	if section.Key == "hosts" {
		read = r.host
	}
	for _, e := range entries {
		if err := read(g, e); err != nil {
			return err
		}
	}
	return nil
}

func (r yamlReader) host(g *group, e yamldoc.Entry) error {
	variables, err := r.inv.variablesOf(r.file, e.Node, "what follows the host "+e.Key)
	if err != nil {
		return err
	}
	return r.inv.addHosts(e.Key, g, Origin{r.file, e.Line}, r.absFile, variables)
}

func (r yamlReader) child(g *group, e yamldoc.Entry) error {
	at := Origin{r.file, e.Line}
	if err := r.group(e); err != nil {
		return err
	}
	child := r.inv.groups[e.Key]
	if child == nil {
		return at.errorf("the group %s must be a map with hosts, children or vars, not %s", e.Key, describe(e.Node))
	}
	return g.addChild(child, at)
}

func (inv *Inventory) setGroupVariables(g *group, file string, n *yamldoc.Node) error {
	variables, err := inv.variablesOf(file, n, "vars of the group "+g.name)
	for i := 0; i < len(variables) && err == nil; i++ {
		err = g.set(variables[i])
	}
	return err
}
