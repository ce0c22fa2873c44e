package playbooks_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

// recovered is a cluster after `etcd recover` without the dead, which still do not answer.
func recovered(t *testing.T, l roster, dead ...string) world {
	w := running(t, l, "1.33.1")
	for _, h := range w.Survey.Hosts() {
		h.Etcd.Replacement = &survey.Replacement{ID: "1", Cluster: "2e3", CA: survey.Fingerprint(keys().Etcd.Cert), Dead: dead}
		if h.EtcdMember {
			h.Etcd.Clusters = map[string]survey.EtcdClusterID{layout.MemberDir: "2e3"}
		}
	}
	w.Live.Etcd.Members = slices.DeleteFunc(w.Live.Etcd.Members, func(m *etcdclient.Member) bool { return slices.Contains(dead, m.Host) })
	for _, name := range dead {
		w.lose(name)
	}
	return w
}

func (w world) wantEndpoints(members, apiServers int) {
	w.t.Helper()
	c := w.spec()
	testkit.Same(w.t, []int{len(etcd.Endpoints(c)), len(apiproxy.Upstreams(c))}, []int{members, apiServers})
}

func TestNothingIsPointedAtTheDead(t *testing.T) {
	w := recovered(t, usual(""), "cp1", "cp2")
	w.wantEndpoints(1, 1)
	valid(t, testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())))
	valid(t, w.scaling())
	testkit.Fails(t, errors.New(health.Examine(t.Context(), w.State, nil, w.Survey.Host("cp2")).Findings[0].Advice), "must not start with its old data")
	valid(t, w.removing("cp1"))
	w.Live.Etcd.Members = nil // the survivor is stopped
	w.wantEndpoints(1, 1)

	// A dead control plane still lists the dead member, and only that is held against it.
	separate := roster{"cp1 cp2", "e1 e2 e3", "w1", ""}
	recovered(t, separate, "cp2", "e3").wantEndpoints(2, 1)
	recovered(t, separate, "cp2").wantEndpoints(3, 2)

	w = running(t, usual(""), "1.33.1")
	w.lose("cp2") // a member that is only down stays
	w.wantEndpoints(3, 3)
}

func TestNothingIsPointedAtTwoEtcdClusters(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	for _, h := range w.Survey.EtcdHosts() {
		h.Etcd.Clusters = map[string]survey.EtcdClusterID{layout.MemberDir: "01d"}
	}
	survivor := w.Survey.Host("cp3")
	survivor.Etcd.Clusters[layout.MemberDir] = "2e3"
	_, err := playbooks.ClusterGraph(w.Run, w.spec())
	testkit.Fails(t, err, "cp1, cp2 of 01d, but cp3 of 2e3")

	survivor.Etcd.Replacement = &survey.Replacement{ID: "1", Cluster: "2e3", CA: survey.Fingerprint(keys().Etcd.Cert)}
	w.Survey.FindSuperseded()
	w.wantEndpoints(1, 1)
	valid(t, testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())))

	report := health.Examine(t.Context(), w.State, nil, w.Survey.Host("cp1"))
	testkit.Same(t, []string{report.Findings[0].Command, fmt.Sprint(len(report.Findings), report.Reachable)}, []string{"spray cluster", "1 true"})

	nodes := slices.Concat(controlplane.SupersededNodes(w.Survey.Host("cp1"), nil, nil, "2"), controlplane.SupersededNodes(w.Survey.Host("cp2"), nil, nil, "2"))
	stops(t, nodes, "superseded/stop@cp1", "superseded/set-aside@cp1", "superseded/set-aside@cp2")
}

func TestALeaverKeepsItsRecoveryRecordUntilItIsReset(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.Survey.Host("cp1").Recovery = &survey.Recovery{ID: "1", Seed: "cp1", Cluster: "7"}
	for _, n := range w.removing("cp1") {
		testkit.Same(t, n.Name == "revival/done" && n.Host == "cp1", false)
	}
}
