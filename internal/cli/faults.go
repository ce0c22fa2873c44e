package cli

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/inventory"
)

// reach says on which hosts a command reads its variables. The zero reach is every host.
type reach int

const (
	// coreHosts are the control planes and the etcd hosts.
	coreHosts reach = iota + 1
	// limitedHosts are those, and the others within --limit.
	limitedHosts
	// matchedHosts are those of the first argument, within --limit.
	matchedHosts
)

// narrow returns the inventory's faults that stop the command, and warns of the others.
func (c *call) narrow(source *spec.Source, inv *inventory.Inventory, limit []string) error {
	command := c.line.command
	var matched, hosts []string
	if command.reaches == matchedHosts {
		matched, _ = inv.Match(c.args[0]) // the command reports a faulty pattern
	}
	within := func(host string) bool { return limit == nil || slices.Contains(limit, host) }
	for _, m := range source.Machines() {
		core := m.ControlPlane || m.EtcdMember
		if command.reaches == coreHosts && core || command.reaches == limitedHosts && (core || within(m.Name)) {
			hosts = append(hosts, m.Name)
		}
	}
	hosts = append(hosts, slices.DeleteFunc(matched, func(host string) bool { return !within(host) })...)
	tolerated, err := source.Narrow(command.uses, hosts...)
	for _, p := range tolerated {
		c.warn(fmt.Sprintf("%s (this stops `spray cluster`)", p))
	}
	return err
}
