package playbooks

import (
	"errors"
	"slices"
	"testing"

	"github.com/spray/spray/engine"
)

func TestNoAPIServerEncryptsBeforeAllCanRead(t *testing.T) {
	w := running(t, usual("kube_encrypt_secret_data: true"), "1.33.1")
	nodes := must(w.clusterGraph(w.spec()))
	valid(t, nodes)
	stops(t, nodes, "controlplane/apiserver@cp3", "controlplane/encrypting@cp1 controlplane/encrypted", "controlplane/apiserver@cp1")
	stops(t, nodes, "controlplane/encrypting@cp2", "controlplane/encrypted", "")

	whole, scale := must(w.steadyBuilder(w.spec(), nil)), must(w.steadyBuilder(w.spec(), nil))
	fails(t, errors.Join(whole.install(), scale.membership(w.isNew)))
	same(t, []bool{whole.atRest.MayTurnOn(), scale.atRest.MayTurnOn()}, []bool{true, false})
	w.lose("cp2")
	same(t, must(w.newBuilder(w.spec())).atRest.Absent, []string{"cp2"})
}

func TestAllFoundersHaveTheKeyBeforeAnyAPIServerStarts(t *testing.T) {
	stops(t, blank(t, usual("kube_encrypt_secret_data: true")).founding(), "controlplane/keys@cp3", "controlplane/apiserver@cp1", "")
}

// A rerun may find the API server down, since the host is rolling it back.
func TestNothingUsesTheAPIBetweenTheTwoRolls(t *testing.T) {
	w := running(t, roster{"cp1", "cp1", "w1", "kube_encrypt_secret_data: true"}, "1.33.1")
	clear(w.live.APIServers)
	waits := 0
	for _, n := range must(w.clusterGraph(w.spec())) {
		if slices.Contains([]string{planeAccess, dnsObjects, kubeProxyObjects, networkObjects, addonsRemove, nodeRegistered}, n.Name) {
			if waits++; !slices.Contains(n.Needs, engine.AfterSettled(planeEncrypting)) {
				t.Errorf("%s does not wait for the second roll", label(n))
			}
		}
	}
	same(t, waits, 7)
}
