package playbooks_test

import (
	"errors"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/reboot"
)

func TestOnlySettingsCountAsOtherChanges(t *testing.T) {
	diff := func(file, old, new string) string { return engine.Diff(file, []byte(old), []byte(new)) }
	testkit.Same(t, playbooks.ChangesSettings(""), false)
	testkit.Same(t, playbooks.ChangesSettings(diff("/a.yaml", "", "- --v=2\n- --profiling\n")), false)
	testkit.Same(t, playbooks.ChangesSettings(diff("/a.crt", "MIIa\n", "MIIb\n")), false)
	testkit.Same(t, playbooks.ChangesSettings(diff("/a.yaml", "- --v=2\n- mountPath: /.spray-v1-aa\n", "- --v=2\n- mountPath: /.spray-v1-bb\n")), false)
	testkit.Same(t, playbooks.ChangesSettings(diff("/a.yaml", "- --v=2\n- mountPath: /.spray-v1-aa\n", "- --v=3\n- mountPath: /.spray-v1-bb\n")), true)
}

func TestARenewalGoesOnPastAMemberThatFails(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	delete(w.Live.APIServers, "cp2")
	nodes := w.renewing()
	valid(t, nodes)
	stops(t, nodes, "certs/etcd@cp1", "", "certs/controlplane-down@cp2 certs/controlplane@cp1 certs/kubelet@w1")
}

func (w world) rebooting(done ...string) []engine.Node {
	b := testkit.Must(w.SteadyGraph(w.spec(), nil))
	reboot.Add(b, done, func(*spec.Host) engine.Step { return reboot.Step{} })
	return b.Build()
}

func TestARebootFirstFinishesWhatWasBegun(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.Live.Nodes["w2"].Annotations[layout.MarkPrefix+"cordoned"] = "true"
	nodes := w.rebooting("cp2")
	valid(t, nodes)
	stops(t, nodes, "reboot/done@cp2", "reboot/drained@w2 reboot/core@cp1", "")
	stops(t, nodes, "reboot/core@cp3", "reboot/watchers reboot/worker@w1", "reboot/drained@w2")
	stops(t, nodes, "reboot/worker@w1", "reboot/finish@cp1 reboot/finish@cp2", "reboot/watchers")
}

func TestARebootHoldsTheBudgetOfEachRole(t *testing.T) {
	w := running(t, roster{"cp1 cp2", "cp1 e1 w1", "w1 w2", ""}, "1.33.1")
	w.Live.Etcd.Member("w1", "").Problem = errors.New("down")
	var units []string
	for _, n := range w.rebooting() {
		if n.Roll != nil {
			unit := n.Host + ":"
			for _, budget := range n.Roll.Budgets {
				unit += " " + budget.Name
			}
			units = append(units, unit)
		}
	}
	testkit.Same(t, units, []string{"w1: nodes etcd", "cp1: control plane etcd", "cp2: control plane", "e1: etcd", "w2: nodes"})
}
