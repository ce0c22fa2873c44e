package playbooks_test

import (
	"slices"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/controlplane"
)

func TestNoAPIServerEncryptsBeforeAllCanRead(t *testing.T) {
	w := running(t, usual("kube_encrypt_secret_data: true"), "1.33.1")
	nodes := testkit.Must(playbooks.ClusterGraph(w.Run, w.spec()))
	valid(t, nodes)
	stops(t, nodes, "controlplane/apiserver@cp3", "controlplane/encrypting@cp1 controlplane/encrypted", "controlplane/apiserver@cp1")
	stops(t, nodes, "controlplane/encrypting@cp2", "controlplane/encrypted", "")

	whole := testkit.Must(w.SteadyGraph(w.spec(), nil))
	whole.Install(playbooks.Install...)
	testkit.Same(t, []bool{controlplane.For(whole).Encryption.MayTurnOn, controlplane.For(w.scale()).Encryption.MayTurnOn}, []bool{true, false})
	w.lose("cp2")
	testkit.Same(t, controlplane.For(testkit.Must(w.NewGraph(w.spec()))).Encryption.Absent, []string{"cp2"})
}

func TestAllFoundersHaveTheKeyBeforeAnyAPIServerStarts(t *testing.T) {
	stops(t, blank(t, usual("kube_encrypt_secret_data: true")).founding(), "controlplane/keys@cp3", "controlplane/apiserver@cp1", "")
}

// A rerun may find the API server down, since the host is rolling it back.
func TestNothingUsesTheAPIBetweenTheTwoRolls(t *testing.T) {
	w := running(t, roster{"cp1", "cp1", "w1", "kube_encrypt_secret_data: true"}, "1.33.1")
	clear(w.Live.APIServers)
	waits := 0
	for _, n := range testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())) {
		if slices.Contains([]string{"controlplane/access", "dns/objects", "kube-proxy/objects", "network/objects", "addons/remove", "node/registered"}, n.Name) {
			if waits++; !slices.Contains(n.Needs, engine.AfterSettled("controlplane/encrypting")) {
				t.Errorf("%s does not wait for the second roll", label(n))
			}
		}
	}
	testkit.Same(t, waits, 7)
}
