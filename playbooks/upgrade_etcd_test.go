package playbooks_test

import (
	"testing"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/hop"
)

// clearingHops plans an upgrade of members that have served v2.
func (w world) clearingHops(to string) []*graph.Hop {
	return testkit.Must(upgrade.SpecifyHops(w.Run, testkit.Must(release.Upgrade(hop.StateOf(w.State), release.Request{To: version(to)})), true))
}

func TestV2IsClearedAtTheLastStepThatKnowsIt(t *testing.T) {
	const old, last, next = "3.5.21", "3.5.33", "3.6.14"
	for name, members := range map[string][3]string{
		"there is such a step":   {old, old, old},
		"one has to be added":    {last, last, last},
		"a member is past it":    {next, last, last},
		"the members are uneven": {"3.5.32", last, "3.5.32"},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, usual(""), "1.33.1")
			for i, host := range []string{"cp1", "cp2", "cp3"} {
				w.runs(host, func(v *release.Host) { v.Etcd = version(members[i]) })
			}
			h := w.clearingHops("1.34.3")[0]
			testkit.Same(t, h.ClearsV2, version(last))
			testkit.Same(t, h.EtcdSteps, []release.Version{version(last), version(next)})
			valid(t, testkit.Must(upgrade.HopGraph(w.Run, h)))
		})
	}
	hops := running(t, usual(""), "1.32.1").clearingHops("1.35.1")
	testkit.Same(t, []bool{hops[0].ClearsV2.IsZero(), hops[1].ClearsV2.IsZero(), hops[2].ClearsV2.IsZero()}, []bool{true, false, true})
}

func TestNoMemberMovesUntilAllArePrepared(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	nodes := testkit.Must(upgrade.HopGraph(w.Run, w.clearingHops("1.34.3")[0]))
	stops(t, nodes, "upgrade/etcd-3.5.33/trial@cp3", "preinstall/system@w1 upgrade/stage@cp1 upgrade/snapshot upgrade/etcd-3.5.33@cp1", "preinstall/fetcher@cp1")
	stops(t, nodes, "upgrade/etcd-3.5.33@cp3", "upgrade/etcd-3.5.33/clear-v2@cp1", "upgrade/snapshot")
	stops(t, nodes, "upgrade/etcd-3.5.33/clear-v2@cp3", "upgrade/etcd-3.6.14/trial@cp1", "upgrade/etcd-3.5.33@cp1")
	stops(t, nodes, "upgrade/etcd-3.6.14/trial@cp3", "upgrade/etcd-3.6.14@cp1", "upgrade/etcd-3.5.33/clear-v2@cp1")
}
