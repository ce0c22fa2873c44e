package graph

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// A role takes part in a command by implementing that command's interface. A playbook lists the roles.
type (
	// Installer adds the nodes that bring the hosts and the cluster in line with the inventory.
	Installer interface{ Install(*Builder) }
	// Upgrader adds the nodes of the hop in Builder.Hop.
	Upgrader interface{ Upgrade(*Builder) }
	// Checker adds the gates of an upgrade, for all of its hops. Builder.Cluster is the last one's.
	Checker interface{ CheckUpgrade(*Builder, []*Hop) }
	// Renewer adds the nodes that issue its certificates again.
	Renewer interface{ Renew(*Builder) }
	// Resetter gives its steps to the teardown of one host.
	Resetter interface{ Reset(*Teardown) }
)

// One role asks all others through these, in the order of the list of all roles.
type (
	// Supplier says what it needs on a host.
	Supplier interface {
		Supply(*Builder, *spec.Host, *Supplies)
	}
	// Packager names the packages that it may install on a host, for a bundle.
	Packager interface {
		Packages(*spec.Cluster, *spec.Host) []steps.Requirement
	}
	// Stager says what a hop must bring to a host before anything stops.
	Stager interface {
		Stage(*Builder, *Hop, *spec.Host, *Staging)
	}
	// UnitUpgrader gives its steps to the unit in which a node is upgraded.
	UnitUpgrader interface {
		UpgradeNode(*Builder, *spec.Host, *Unit)
	}
	// Guard returns the gates that a node must pass before one of its services stops.
	Guard interface {
		Guard(*Builder, *spec.Host) []engine.Step
	}
	// Roller returns the waits for its pods, after its objects have been applied.
	Roller interface{ Rollouts(*Builder) []engine.Step }
	// Consumer returns the files of a host's hooks that its services read.
	Consumer interface {
		HookedFiles(*Builder, *spec.Host) steps.Files
	}
	// Encrypter returns the API servers' encryption configuration as the graph will leave it, or nil if there is none or it is unknown.
	Encrypter interface {
		EncryptionKeys(context.Context, *Builder) []byte
	}
	// Fixer returns its settings that a joined node's pods depend on, as they are and as they are wanted.
	Fixer interface {
		Fixed(context.Context, *survey.Host, *spec.Host) ([]survey.FixedSetting, error)
	}
)

// Supplies are what a host downloads.
type Supplies struct {
	Programs []spec.Download
	// First are the images that must be there when its kubelet starts. Managers can come while the API server starts.
	// Daemons are those of the pods that every node runs. Others are pulled when a pod needs them.
	First, Managers, Daemons, Others []string
}

// Staging is what a hop brings to a host, in this order.
type Staging struct {
	Downloads []steps.Download
	// Tools installs programs that no service runs.
	Tools  []engine.Step
	Images []string
	// Prepare is what the kubelet needs before it starts with the hop's settings.
	Prepare []engine.Step
	// NetworkImages are left out where the operator skips NetworkGate.
	NetworkImages []string
}

// Unit has the slots of one node's upgrade, in the order in which they run.
type Unit struct {
	// After are other hosts whose units go first.
	After   []string
	Budgets []*engine.Budget
	// Gates and Hooks come before the drain.
	Gates, Hooks []engine.Step
	// Programs replaces the runtime and the kubelet. Pods waits for the static pods under the new kubelet.
	Programs, Pods []engine.Step
	// System upgrades the host's packages, and reboots it if need be.
	System []engine.Step
	// Verify follows the node's readiness. Finish comes last, before the uncordon.
	Verify, Finish []engine.Step
}

// Install adds the roles' nodes. It sorts them by host, so that the first hosts are done early.
func (g *Builder) Install(roles ...Installer) {
	for _, role := range roles {
		role.Install(g)
	}
	slices.SortStableFunc(g.nodes, func(a, b *Node) int { return strings.Compare(a.node.Host, b.node.Host) })
}

// Upgrade adds the roles' nodes for a hop.
func (g *Builder) Upgrade(h *Hop, roles ...Upgrader) {
	g.Hop = h
	for _, role := range roles {
		role.Upgrade(g)
	}
}

// Supplies returns what all roles need on h.
func (g *Builder) Supplies(h *spec.Host) (s Supplies) {
	for _, role := range spec.RolesWith[Supplier](g.Source) {
		role.Supply(g, h, &s)
	}
	return s
}

// NodeRoll returns the roll for h's node: one control plane at a time, while another serves; or one worker first, then `serial` of them.
func (g *Builder) NodeRoll(h *spec.Host) *engine.Roll {
	roll := &engine.Roll{Budgets: []*engine.Budget{g.NodeBudget}}
	if h.ControlPlane {
		roll = g.PlaneRoll()
	}
	for _, role := range spec.RolesWith[Guard](g.Source) {
		roll.Before = append(roll.Before, role.Guard(g, h)...)
	}
	return roll
}

// PlaneRoll returns a roll of one control plane at a time, without a gate. It is for components that the API can serve without.
func (g *Builder) PlaneRoll() *engine.Roll {
	return &engine.Roll{Budgets: []*engine.Budget{g.PlaneBudget}}
}

// Canary returns a budget that tries a change on one node first, and stops all if it fails there.
// It is the only budget that control planes and workers share.
func (g *Builder) Canary() *engine.Budget {
	return &engine.Budget{Size: len(g.Cluster.Hosts), Canary: true}
}
