package survey

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/testkit"
)

func TestAnUnfinishedRecoveryStopsOtherCommands(t *testing.T) {
	s, cp1, cp2, e1, _ := blank()
	cp1.EtcdMember, cp1.EtcdData, e1.EtcdData = true, true, true
	first := Recovery{ID: "2", Snapshot: "digest"}

	cp1.Recovery, cp2.Recovery = &first, &first
	testkit.Fails(t, s.identify()) // nothing is stopped before all have the record
	first.Dead = []string{"e1"}
	testkit.Fails(t, s.identify(), "`spray etcd restore FILE --dead e1` again")
	first.Dead, e1.Recovery = nil, &first
	testkit.Fails(t, s.identify(), "`spray etcd restore FILE` again")

	// A later attempt counts, whatever its operator's clock says, and so does its latest stage.
	second := Recovery{ID: "1", Earlier: []string{"2"}}
	placed := second
	placed.Placed = time.Now()
	cp1.Recovery, cp2.Recovery = &second, &placed
	if s.Recovery() != &placed {
		t.Errorf("the attempt is %+v", s.Recovery())
	}
	testkit.Fails(t, s.identify(), "`spray etcd recover` again")
	s.Recovering = true
	testkit.Fails(t, s.identify())

	s.Recovering, cp2.APIServer = false, &corev1.Container{}
	testkit.Fails(t, s.identify())
}

func TestSupplyTakesOnlyWhatTheHostsLack(t *testing.T) {
	k := testkit.Keys()
	s := &Survey{Keys: pki.Keys{Cluster: pki.Pair{Cert: k.Cluster.Cert}, FrontProxy: k.FrontProxy}}
	testkit.Fails(t, s.Supply(&backup.Backup{Keys: pki.Keys{Cluster: k.Cluster, Etcd: k.Etcd, ServiceAccount: k.ServiceAccount}}))
	testkit.Same(t, s.Keys, k)
	testkit.Fails(t, s.Supply(&backup.Backup{Keys: pki.Keys{Cluster: k.Etcd}}), "its cluster CA is "+Fingerprint(k.Etcd.Cert))
}

// Hosts hold this text, so it must open whole in every later version.
const storedRecovery = `{"id":"b","earlier":["a"],"snapshot":"sha256:00","dead":["cp3"],"kubernetes":"v1.34.3","etcd":"v3.6.17",` +
	`"settings":{"name":"prod","dns_domain":"cluster.local","dns_address":"10.233.0.3","dns_cache":"169.254.25.10","services":"10.233.0.0/18",` +
	`"pods":"10.233.64.0/18","node_prefix":24,"no_node_ranges":true,"plugin":"cni","other_plugins":["calico"],"proxy_mode":"ipvs","api_port":6443},` +
	`"placed":"2026-01-02T03:04:05Z","seed":"cp1","bumped":true}`

func TestStoredRecoveryOpensWhole(t *testing.T) {
	var r Recovery
	if err := json.Unmarshal([]byte(storedRecovery), &r); err != nil {
		t.Fatal(err)
	}
	r.Settings = SettingsOf(new(Survey).Recall(r.Settings))
	if again, err := json.Marshal(r); err != nil || string(again) != storedRecovery {
		t.Errorf("it is written back as %s, %v", again, err)
	}
}
