package playbooks

import (
	"testing"

	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
)

func TestARunningClusterIsNeverFoundedAgain(t *testing.T) {
	for want, edit := range map[string]func(*survey.Host){
		"no reachable one has its etcd data":        func(h *survey.Host) { h.EtcdData = false },
		"no reachable host has the key of the etcd": func(h *survey.Host) { h.Keys.Etcd.Key = nil },
		"no host has that cluster's keys":           func(h *survey.Host) { h.Keys, h.EtcdCert = pki.Keys{}, runsAs("") },
		"not known to be a cluster's":               func(h *survey.Host) { h.Keys = pki.Keys{} },
	} {
		w := running(t, usual(""), "1.33.1")
		fails(t, w.found(w.spec()))
		for _, h := range w.survey.Hosts() {
			edit(h)
		}
		fails(t, w.identify())
		fails(t, w.found(w.spec()), want)
		same(t, w.survey.Founding, nil)
	}
}

func TestFoundersAreFixedOnceOneHasStarted(t *testing.T) {
	w := blank(t, roster{"n1", "n1", "n1", ""})
	recorded := map[string]string{"n1": "https://10.0.0.9:2380"}
	w.survey.Keys, w.survey.Founding = keys(), &survey.Founding{Members: recorded}
	w.survey.Host("n1").EtcdData = true
	fails(t, w.found(w.spec()))
	same(t, w.survey.Founding.Members, recorded)

	w.survey.Host("n1").EtcdData = false
	fails(t, w.found(w.spec()))
	same(t, w.survey.Founding.Members, map[string]string{"n1": "https://10.0.0.1:2380"})
}

func TestWhatCannotChangeInPlace(t *testing.T) {
	for want, edit := range map[string]func(world){
		"w1 still has a role":          func(w world) { w.survey.Host("w1").APIServer = w.survey.Host("cp1").APIServer },
		"w1 runs at 10.9.9.9":          func(w world) { w.live.Nodes["w1"].Status.Addresses[0].Address = "10.9.9.9" },
		"the etcd member cp1 is at":    func(w world) { w.live.Etcd.Members[0].PeerURL = "https://10.9.9.9:2380" },
		"cp1 has etcd data, but is no": func(w world) { w.live.Etcd.Members = w.live.Etcd.Members[1:] },
	} {
		w := running(t, usual(""), "1.33.1")
		c := w.spec()
		fails(t, w.checkChanges(c))
		edit(w)
		fails(t, w.checkChanges(c), want)
	}
}

func TestRenewalRestartsNoKubeletThatWouldNotComeBack(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	fails(t, w.checkRestartable())
	w.survey.Host("w1").Keys.Cluster.Cert, w.survey.Host("w1").KubeletLacks = nil, []string{"kubelet.env"}
	fails(t, w.checkRestartable(), "w1 lacks kubelet.env and a certificate in /etc/kubernetes/ssl/ca.crt", "`spray cluster`")
	w.Limit = []string{"w2"}
	fails(t, w.checkRestartable())
}
