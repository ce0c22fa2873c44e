package playbooks_test

import (
	"testing"

	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/certs"
	"github.com/spray/spray/roles/preflight"
)

func TestARunningClusterIsNeverFoundedAgain(t *testing.T) {
	for want, edit := range map[string]func(*survey.Host){
		"no reachable one has its etcd data":        func(h *survey.Host) { h.EtcdData = false },
		"no reachable host has the key of the etcd": func(h *survey.Host) { h.Keys.Etcd.Key = nil },
		"no host has that cluster's keys":           func(h *survey.Host) { h.Keys, h.EtcdCert = pki.Keys{}, runsAs("") },
		"not known to be a cluster's":               func(h *survey.Host) { h.Keys = pki.Keys{} },
	} {
		w := running(t, usual(""), "1.33.1")
		testkit.Fails(t, playbooks.PrepareNewCluster(w.State, w.spec()))
		for _, h := range w.Survey.Hosts() {
			edit(h)
		}
		testkit.Fails(t, w.Identify())
		testkit.Fails(t, playbooks.PrepareNewCluster(w.State, w.spec()), want)
		testkit.Same(t, w.Survey.Founding, nil)
	}
}

func TestFoundersAreFixedOnceOneHasStarted(t *testing.T) {
	w := blank(t, roster{"n1", "n1", "n1", ""})
	recorded := map[string]string{"n1": "https://10.0.0.9:2380"}
	w.Survey.Keys, w.Survey.Founding = keys(), &survey.Founding{Members: recorded}
	w.Survey.Host("n1").EtcdData = true
	testkit.Fails(t, playbooks.PrepareNewCluster(w.State, w.spec()))
	testkit.Same(t, w.Survey.Founding.Members, recorded)

	w.Survey.Host("n1").EtcdData = false
	testkit.Fails(t, playbooks.PrepareNewCluster(w.State, w.spec()))
	testkit.Same(t, w.Survey.Founding.Members, map[string]string{"n1": "https://10.0.0.1:2380"})
}

func TestWhatCannotChangeInPlace(t *testing.T) {
	for want, edit := range map[string]func(world){
		"w1 still has a role":          func(w world) { w.Survey.Host("w1").APIServer = w.Survey.Host("cp1").APIServer },
		"w1 runs at 10.9.9.9":          func(w world) { w.Live.Nodes["w1"].Status.Addresses[0].Address = "10.9.9.9" },
		"the etcd member cp1 is at":    func(w world) { w.Live.Etcd.Members[0].PeerURL = "https://10.9.9.9:2380" },
		"cp1 has etcd data, but is no": func(w world) { w.Live.Etcd.Members = w.Live.Etcd.Members[1:] },
	} {
		w := running(t, usual(""), "1.33.1")
		c := w.spec()
		testkit.Fails(t, preflight.CheckChanges(w.State, c))
		edit(w)
		testkit.Fails(t, preflight.CheckChanges(w.State, c), want)
	}
}

func TestRenewalRestartsNoKubeletThatWouldNotComeBack(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	testkit.Fails(t, certs.CheckRestartable(w.State))
	w.Survey.Host("w1").Keys.Cluster.Cert, w.Survey.Host("w1").KubeletLacks = nil, []string{"kubelet.env"}
	testkit.Fails(t, certs.CheckRestartable(w.State), "w1 lacks kubelet.env and a certificate in /etc/kubernetes/ssl/ca.crt", "`spray cluster`")
	w.Limit = []string{"w2"}
	testkit.Fails(t, certs.CheckRestartable(w.State))
}
