package reboot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preinstall"
)

var (
	upgradePackages = vars.Declare(spec.SystemVars, vars.Boolean, "system_upgrade", "false",
		"[Upgrade each host's packages](reboot.md#patch-the-hosts) while it is drained, in `spray upgrade` and `spray reboot`.")
	rebootAfter = vars.Declare(spec.SystemVars, vars.OneOf("on-upgrade", "always", "never"), "system_upgrade_reboot", "on-upgrade",
		"When a host is rebooted after `system_upgrade`. `on-upgrade` reboots only one that needs it.")
	autoremove = vars.Declare(spec.SystemVars, vars.Boolean, "system_upgrade_autoclean", "false", "After `system_upgrade`, remove the packages that nothing needs any more.")
)

// Settings say whether and how a host's packages are upgraded.
type Settings struct {
	Upgrade, Autoremove bool
	Reboot              string
}

// Of returns h's settings.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

// Role upgrades the hosts' packages in the last hop of an upgrade.
type Role struct{}

// Configure reads the settings of each host.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Hosts(nil) {
		spec.SetPart(h.Host, Settings{Upgrade: upgradePackages.Get(h.Reader), Autoremove: autoremove.Get(h.Reader), Reboot: rebootAfter.Get(h.Reader)})
	}
}

// Restarter returns the step that reboots a host. A hop that holds one as a part upgrades the hosts' packages.
type Restarter func(*spec.Host) engine.Step

// Patched returns the chosen hosts of the cluster whose packages are to be upgraded.
func Patched(s *survey.State, c *spec.Cluster) []*spec.Host {
	return slices.DeleteFunc(s.Members(c.Hosts), func(h *spec.Host) bool { return !Of(h).Upgrade || !s.Selects(h.Name) })
}

// Describe tells the operator what happens to those hosts.
func Describe(patched []*spec.Host) string {
	return "It upgrades the packages of " + prose.Some(spec.Names(patched), 8) + ", each after a drain, and reboots as system_upgrade_reboot says."
}

// needsReboot succeeds if the packages say so, or if a kernel, the C library or systemd has been installed since the boot.
// A package's files keep the time of their build, so it goes by the time at which they were put in place.
const needsReboot = `[ ! -e /run/reboot-required ] || exit 0
booted=$(( $(sed -n 's/^btime //p' /proc/stat) + $(sed 's/.*) //' /proc/1/stat | cut -d' ' -f20) / 100 ))
for changed in $(stat -L -c %Z /boot/vmlinuz-* /lib/modules/*/vmlinuz /lib*/libc.so.6 /lib/*-linux-gnu/libc.so.6 /lib/systemd/systemd 2>/dev/null); do
	[ "$changed" -le $((booted + 1)) ] || exit 0
done
exit 1`

// restart returns the steps that upgrade h's packages, if the inventory asks for that, and reboot it as far as is then needed.
func restart(h *spec.Host, reboot engine.Step) []engine.Step {
	s := Of(h)
	if !s.Upgrade {
		return graph.Do(reboot)
	}
	upgrade := steps.Upgrade{HTTP: preinstall.PackageProxy(h), Autoremove: s.Autoremove}
	switch s.Reboot {
	case "never":
		return graph.Do(upgrade)
	case "always":
		return graph.Do(upgrade, reboot)
	}
	return graph.Do(upgrade, graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
		_, err := host.Query(ctx, engine.Command{Script: needsReboot})
		if _, answered := errors.AsType[*engine.ExitError](err); answered {
			return false, nil
		}
		return err == nil, err
	}, reboot))
}

// Upgrade takes the etcd hosts that are no nodes, one at a time. The others are patched in their nodes' units.
func (Role) Upgrade(g *graph.Builder) {
	reboot := *spec.Part[Restarter](g.Hop)
	if reboot == nil {
		return
	}
	for _, h := range Patched(g.State, g.Cluster) {
		if !h.IsNode() {
			all, roll := unit(g, h, reboot(h))
			g.Add(h, "upgrade/system", all...).AfterAll(graph.EtcdUpgraded).BeforeAll(graph.UpstreamsMounted).Roll(roll)
		}
		g.Add(h, "reboot/finish", clearMark()).AfterAll(graph.RolledOut)
	}
}

// UpgradeNode patches a node after its programs have been replaced, and waits for all that runs on it.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	reboot := *spec.Part[Restarter](g.Hop)
	if reboot == nil || !Of(h).Upgrade {
		return
	}
	if h.EtcdMember && !h.Paths.StackedEtcd { // a stacked member has those already
		u.Budgets, u.Gates = append(u.Budgets, g.EtcdBudget), append(u.Gates, etcd.For(g).CanSpare(h))
	}
	u.System = slices.Concat(restart(h, reboot(h)), awaitCore(g, h), graph.Do(reported(g.API, h.NodeName, g.Cluster.StartTimeout)), node.AwaitReady(g, h))
}

// RefuseOwnHost fails if spray runs on one of the hosts, and may reboot it.
func RefuseOwnHost(s *survey.State, hosts []*spec.Host) error {
	own, _ := os.ReadFile(bootIDFile) // only Linux has it, and only Linux can be a host
	for _, h := range hosts {
		if never := Of(h).Upgrade && Of(h).Reboot == "never"; !never && len(own) > 0 && strings.TrimSpace(string(own)) == s.Survey.Host(h.Name).BootID {
			return spec.Usage(fmt.Errorf("spray is running on %s, and would not outlive its reboot; run it elsewhere, or use the pattern 'all:!%[1]s'", h.Name))
		}
	}
	return nil
}
