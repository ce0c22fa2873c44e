package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
)

func rebootCommands() []*command {
	return []*command{{
		name: "reboot", args: "[PATTERN]", maxArgs: 1, summary: "Drain, reboot and await hosts, in a roll",
		about: "Without a pattern it takes every host of the cluster: one etcd member and one control plane at a time, then one worker, " +
			"then serial of them. After an interruption the same command carries on, and reboots no host twice.",
		examples: []string{"spray reboot", "spray reboot kube_node -e serial=3", "spray reboot worker2 --wait 30m"},
		sections: changing(own(value("wait", "wait up to `TIME` for a host to boot (default: 15m)"))),
		isRun:    true, run: (*call).reboot,
	}}
}

func (c *call) reboot() error {
	wait, err := duration(c.flags, "wait")
	if err != nil {
		return err
	}
	session, inv, err := c.session()
	if err != nil {
		return err
	}
	for _, pattern := range c.args {
		if pattern == "" { // an unset shell variable must not reboot every host
			return usagef("the pattern is empty; name hosts, or leave it out")
		}
		hosts, err := match(inv, "the pattern", pattern)
		if err != nil {
			return err
		}
		if limit := session.Limit; limit != nil {
			hosts = slices.DeleteFunc(hosts, func(host string) bool { return !slices.Contains(limit, host) })
		}
		session.Limit = hosts
	}
	chosen := func(m spec.Machine) bool { return session.Limit == nil || slices.Contains(session.Limit, m.Name) }
	if !slices.ContainsFunc(session.Source.Machines(), chosen) {
		return usagef("that selects no node or etcd host; `spray exec PATTERN -- systemctl reboot` reboots other machines")
	}
	recap, err := playbooks.Reboot(c.hard, session, cmp.Or(wait, 15*time.Minute))
	c.recap.Merge(recap)
	return err
}
