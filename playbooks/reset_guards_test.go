package playbooks_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/preflight"
)

// resetting judges a reset of the named hosts, or with none of all.
func (w world) resetting(names ...string) error {
	w.Limit = names
	_ = w.Survey.IdentifyAmong(func(h *survey.Host) bool { return !w.Selects(h.Name) })
	return preflight.CheckReset(w.t.Context(), w.State, w.Survey.Reachable(func(h *survey.Host) bool { return w.Selects(h.Name) }), names != nil)
}

func runsAs(node string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: "system:node:" + node}}
}

func separateEtcd(t *testing.T) world { return running(t, roster{"cp1 cp2", "e1", "w1", ""}, "1.33.1") }

func TestResetSparesWhatTheClusterNeeds(t *testing.T) {
	w := separateEtcd(t)
	testkit.Fails(t, w.resetting("cp1"), "`spray remove-node cp1`")
	testkit.Fails(t, w.resetting("e1"), "`spray remove-node e1`")
	testkit.Fails(t, w.resetting("w1"))
	testkit.Fails(t, w.resetting())
	for _, file := range [][]byte{[]byte(string(w.Survey.Keys.Cluster.Cert) + "\n"), nil} {
		w.Survey.Host("cp1").Keys.Cluster.Cert = file
		testkit.Fails(t, w.resetting("cp1"), "`spray remove-node cp1`")
	}

	w = separateEtcd(t)
	w.Survey.Host("cp1").APIServer = nil
	testkit.Fails(t, w.resetting("cp1"), "`spray remove-node cp1`")
	delete(w.Live.Nodes, "cp2") // it was removed while it was down
	testkit.Fails(t, w.resetting("cp2"))
	w.lose("cp1")
	testkit.Fails(t, w.resetting("cp2"), "no other reachable host has the key of the cluster CA")
}

func TestResetGoesByWhatAHostIs(t *testing.T) {
	w := separateEtcd(t)
	w.Live.Nodes["old"], w.Survey.Host("cp1").KubeletCert = w.Live.Nodes["cp1"], runsAs("old")
	delete(w.Live.Nodes, "cp1")
	testkit.Fails(t, w.resetting("cp1"), "running as the node old")
	testkit.Fails(t, w.resetting())

	w = separateEtcd(t)
	w.Survey.Host("w1").Facts = w.Survey.Host("cp1").Facts
	testkit.Fails(t, w.resetting("w1"), "cp1 and w1 are the same machine")
}

func TestResetSparesAnotherClustersKeys(t *testing.T) {
	w := separateEtcd(t)
	stranger := w.Survey.Host("w1")
	stranger.Keys, stranger.Origin = pki.Keys{Cluster: keys().FrontProxy}, survey.Origin{Inventory: "/srv/prod/hosts.yaml", Endpoints: []string{"192.0.2.1:6443"}}
	for _, limit := range [][]string{{"w1"}, nil} {
		testkit.Fails(t, w.resetting(limit...), "w1 holds keys", "/srv/prod/hosts.yaml at 192.0.2.1:6443", "--skip-gate other-cluster")
	}
	w.SkipGates = []string{"other-cluster"}
	testkit.Fails(t, w.resetting("w1"))
	question := w.Describe() + strings.Join(run.DescribeReset(w.State, []*survey.Host{stranger}, true), "\n")
	for _, part := range []string{"hosts.ini", "w1 belongs to another cluster", "/srv/prod/hosts.yaml", "/var/lib/containerd"} {
		testkit.Same(t, strings.Contains(question, part), true)
	}
}

func TestResetOfAllNeedsTheWholeCluster(t *testing.T) {
	w := separateEtcd(t)
	w.Live.Etcd.Members = append(w.Live.Etcd.Members, &etcdclient.Member{Name: "e2", PeerURL: "https://10.9.9.9:2380"})
	testkit.Fails(t, w.resetting(), "also has e2")
}

func TestABlankMachineReplacesANodeOnlyAtItsAddress(t *testing.T) {
	w := separateEtcd(t)
	c := w.spec()
	w.Survey.Host("w1").Joined, w.Survey.Host("e1").EtcdData = false, false
	testkit.Fails(t, preflight.CheckChanges(w.State, c))
	w.Live.Nodes["w1"].Status.Addresses[0].Address = "10.9.9.8"
	w.Live.Etcd.Members[0].Host, w.Live.Etcd.Members[0].PeerURL = "", "https://10.9.9.9:2380"
	testkit.Fails(t, preflight.CheckChanges(w.State, c), "w1 is a node at 10.9.9.8", "e1 is an etcd member at 10.9.9.9")
}
