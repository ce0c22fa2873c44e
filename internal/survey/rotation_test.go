package survey

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/testkit"
)

func rotationOfCA(t *testing.T) Rotation {
	fresh, err := pki.GenerateWith(pki.ECDSA, time.Hour, "-2")
	testkit.Fails(t, err)
	return Rotation{ID: "1", Kind: RotateCA, Old: pki.Keys{Cluster: testkit.Keys().Cluster}, New: pki.Keys{Cluster: fresh.Cluster}}
}

func TestHostsOfNeighbouringStagesAcceptEachOther(t *testing.T) {
	r := rotationOfCA(t)
	var cas []pki.Pair
	for r.Stage = StagePrepare; r.Stage <= StageRetire; r.Stage++ {
		keys := testkit.Keys()
		r.apply(&keys)
		testkit.Same(t, keys.Etcd, testkit.Keys().Etcd)
		cas = append(cas, keys.Cluster)
	}
	var accepted, kept [4][4]bool
	for issuer, ca := range cas {
		pair, err := ca.Issue(pki.Request{CommonName: "a", Validity: time.Hour})
		testkit.Fails(t, err)
		leaf, err := pki.Leaf(pair.Cert)
		testkit.Fails(t, err)
		for stage, checker := range cas {
			accepted[issuer][stage], kept[issuer][stage] = checker.Signed(leaf), checker.Accepts(leaf)
		}
	}
	testkit.Same(t, accepted, [4][4]bool{{true, true, true}, {true, true, true}, {1: true, true, true}, {1: true, true, true}})
	// From the third stage on, a certificate of the old CA is issued again.
	testkit.Same(t, kept[StageTrust], [4]bool{true, true})
}

func TestTheFurthestRecordDecides(t *testing.T) {
	behind := rotationOfCA(t)
	ahead := behind
	behind.Stage, ahead.Stage = StageSwitch, StageRetire
	s := &Survey{Keys: testkit.Keys()}
	s.followRotation([]*Host{{Rotation: &behind}, {Rotation: &ahead}, {}})
	testkit.Same(t, s.Keys.Cluster, ahead.New.Cluster)
	testkit.Same(t, pki.KeyIDs(s.Retired), pki.KeyIDs(ahead.Old.Cluster.Cert))

	// An older backup is of this cluster, and does not bring its CA back.
	testkit.Fails(t, s.Supply(&backup.Backup{Keys: testkit.Keys()}))
	testkit.Same(t, s.Keys.Cluster, ahead.New.Cluster)
}

// Hosts hold this text, so it must open whole in every later version.
func TestStoredRotation(t *testing.T) {
	const stored = `{"id":"20260102T030405Z","kind":"encryption-key","stage":2,"encryption":["YQ==","Yg=="],"since":"2026-01-02T03:04:05Z"}`
	var r Rotation
	testkit.Fails(t, json.Unmarshal([]byte(stored), &r))
	testkit.Same(t, r, Rotation{
		ID: "20260102T030405Z", Kind: RotateEncryption, Stage: StageSwitch, Encryption: [][]byte{[]byte("a"), []byte("b")}, Since: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	})
}
