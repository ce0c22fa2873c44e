package survey

import (
	"encoding/hex"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

// realLog is how a file of the log of etcd 3.6.17 begins, whose cluster etcdctl shows as cdf818194e3a8c32.
const realLog = "040000000000008408041000000000002000000000000000080110bb81c7fc051a1608cdd2918bd2b881cf8e0110b298eaf1948386fccd010e00000000000082"

func TestTheClusterIsReadFromTheLog(t *testing.T) {
	log := testkit.Must(hex.DecodeString(realLog))
	host := stepstest.New(t, "od", "tr")
	host.Write(map[string]string{
		"/data/my etcd/member/wal/0.wal": "purged", "/data/my etcd/other/wal/0.wal": "",
		"/data/my etcd/member.aside-1/wal/0.wal": "damaged beyond repair", "/data/my etcd/member.aside-2/snap/db": "",
	})
	testkit.Must(host.Run(t.Context(), engine.Command{Script: "cat >'/data/my etcd/member/wal/1.wal'", Stdin: log}))
	testkit.Same(t, testkit.Must(ReadEtcdClusters(t.Context(), host, "/data/my etcd")), map[string]EtcdClusterID{"member": "cdf818194e3a8c32", "member.aside-1": "", "member.aside-2": ""})
	testkit.Same(t, testkit.Must(ReadEtcdClusters(t.Context(), host, "/none")), nil)
	for size := range len(log) {
		if id := clusterOfLog(log[:size]); id != "" && id != "cdf818194e3a8c32" {
			t.Errorf("its first %d bytes name the cluster %s", size, id)
		}
	}
}

// holding surveys a host for each name, with the directories of data and the record that it is given.
func holding(hosts map[string]EtcdFiles) *Survey {
	s := &Survey{}
	for name, files := range hosts {
		h := machine(name, "10.0.0.1", nil)
		h.Keys, h.Etcd, h.EtcdData, h.EtcdMember, h.ControlPlane = testkit.Keys(), files, files.Clusters[layout.MemberDir] != "", name != "w", name != "w"
		s.put(h)
	}
	return s
}

func TestFindSuperseded(t *testing.T) {
	type dirs = map[string]EtcdClusterID
	record := func(id string, made EtcdClusterID) *Replacement {
		return &Replacement{ID: id, Cluster: made, CA: Fingerprint(testkit.Keys().Etcd.Cert)}
	}
	old, recovered := EtcdFiles{Clusters: dirs{"member": "01d"}}, EtcdFiles{Clusters: dirs{"member": "2e3"}, Replacement: record("1", "2e3")}
	for name, c := range map[string]struct {
		hosts      map[string]EtcdFiles
		superseded []string
		refusal    []string
		mixed      bool
	}{
		"one cluster":                {hosts: map[string]EtcdFiles{"a": old, "b": old}},
		"a member that joined later": {hosts: map[string]EtcdFiles{"a": recovered, "b": {Clusters: dirs{"member": "2e3", "member.aside-2": "01d"}}}},
		"two return after the first": {hosts: map[string]EtcdFiles{"a": recovered, "b": old, "c": old}, superseded: []string{"b", "c"}},
		"two return before the last": {hosts: map[string]EtcdFiles{"a": old, "b": old, "c": recovered}, superseded: []string{"a", "b"}},
		"only a worker knows": {hosts: map[string]EtcdFiles{"a": old, "b": old, "w": {Replacement: recovered.Replacement}},
			superseded: []string{"a", "b"}, refusal: []string{"the etcd data on a, b is from before"}},
		"one missed the second recovery": {hosts: map[string]EtcdFiles{"a": recovered, "b": {Clusters: dirs{"member": "3"}, Replacement: record("2", "3")}},
			superseded: []string{"a"}},
		"no record, but data that was set aside": {hosts: map[string]EtcdFiles{"a": old, "b": old, "c": {Clusters: dirs{"member": "2e3", "member.aside-1": "01d"}}},
			superseded: []string{"a", "b"}},
		"all data was replaced by hand": {hosts: map[string]EtcdFiles{"a": {Clusters: old.Clusters, Replacement: recovered.Replacement}, "b": old}},
		"a record of another cluster":   {hosts: map[string]EtcdFiles{"a": old, "w": {Replacement: &Replacement{ID: "1", Cluster: "2e3", CA: "other"}}}},
		"nothing tells":                 {hosts: map[string]EtcdFiles{"a": old, "b": {Clusters: recovered.Clusters}}, mixed: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := holding(c.hosts)
			s.FindSuperseded()
			testkit.Same(t, spec.Names(s.Superseded()), c.superseded)
			testkit.Fails(t, s.unfinishedRecovery(), c.refusal...)
			testkit.Same(t, s.checkOneEtcd([]string{"a", "b", "c"}) != nil, c.mixed)
			for _, h := range s.Superseded() {
				testkit.Fails(t, h.Err, h.Name+" has come back", "`spray cluster`")
				h.Admit()
				testkit.Same(t, h.Reachable(), true)
			}
			s.Keys = pki.Keys{Cluster: testkit.Keys().Cluster, Etcd: testkit.Keys().Etcd}
			asked := len(s.EtcdHosts()) - len(c.superseded)
			testkit.Same(t, []int{len(testkit.Must(s.EtcdClient()).Hosts), len(testkit.Must(s.APIClient(6443)).Servers)}, []int{asked, asked})
		})
	}
}

func TestAnUndoIsOfferedOnlyWhereTheOldDataIs(t *testing.T) {
	type dirs = map[string]EtcdClusterID
	const again, undo = "run `spray etcd restore FILE` again", ", or undo it with `spray etcd recover`, which goes on from the data that the cluster had before"
	current := Recovery{ID: "2", Snapshot: "digest", Cluster: "bac", LastResort: []EtcdClusterID{"bac"}}
	for name, c := range map[string]struct {
		record     Recovery
		has        dirs
		lastResort []EtcdClusterID
		want       string
	}{
		"stopped":                 {current, dirs{"member": "01d"}, current.LastResort, again + undo},
		"placed":                  {current, dirs{"member": "bac", "member.aside-2": "01d"}, current.LastResort, again + undo},
		"on a blank host":         {current, dirs{"member": "bac"}, current.LastResort, again},
		"with data from long ago": {current, dirs{"member": "bac", "member.aside-1": "01d"}, current.LastResort, again},
		"stopped, without its ID": {Recovery{ID: "2", Snapshot: "digest"}, dirs{"member": "01d"}, nil, again + undo},
		"placed, without its ID":  {Recovery{ID: "2", Snapshot: "digest"}, dirs{"member": "bac", "member.aside-2": "01d"}, current.LastResort, again + undo},
		"blank, without its ID":   {Recovery{ID: "2", Snapshot: "digest", Seed: "a"}, dirs{"member": "bac"}, current.LastResort, again},
	} {
		t.Run(name, func(t *testing.T) {
			s := holding(map[string]EtcdFiles{"a": {Clusters: c.has}})
			s.Host("a").Recovery = &c.record
			testkit.Same(t, s.LastResort(&c.record), c.lastResort)
			testkit.Same(t, s.unfinishedRecovery().Error(), "a restore of etcd is unfinished; "+c.want)
		})
	}
}
