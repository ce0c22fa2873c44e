package playbooks_test

import (
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/hooks"
)

const everyHook = `
hooks_before_install: [{packages: [a]}]
hooks_after_install: [{packages: [b]}]
hooks_before_node_upgrade: [{name: c, command: c}]
hooks_after_node_upgrade: [{name: d, command: d}]
`

func TestInstallHooksComeFirstAndLast(t *testing.T) {
	w := blank(t, roster{"cp1", "e1", "w1 w2", everyHook})
	c := w.spec()
	testkit.Fails(t, playbooks.PrepareNewCluster(w.State, c))
	nodes := testkit.Must(playbooks.ClusterGraph(w.Run, c))
	valid(t, nodes)
	stops(t, nodes, "hooks/before-install@w1", "preinstall/fetcher@w1 preinstall/system@w1 hooks/after-install@w1", "node/joined@w2")
	stops(t, nodes, "node/ready@w1", "hooks/after-install@w1", "hooks/after-install@w2 hooks/after-install@e1")
	stops(t, nodes, "hooks/after-install@w1", "node/joined@w1", "node/joined@w2")
}

func TestOwedHooksGoFirst(t *testing.T) {
	w := running(t, usual(everyHook), "1.33.4")
	h := w.hops("1.34.3")[0]
	owed := hooks.Mark{Upgrade: hooks.Upgrade{From: h.From, To: h.To, Containerd: h.Components.Containerd}, Owed: true}
	spec.SetPart(h, hooks.Marks{"cp3": owed, "w2": owed})
	nodes := testkit.Must(upgrade.HopGraph(w.Run, h))
	valid(t, nodes)
	stops(t, nodes, "upgrade/node@cp3", "upgrade/node@cp1 upgrade/node@w2", "")
	stops(t, nodes, "upgrade/node@w2", "upgrade/node@w1", "upgrade/node@cp1")
}
