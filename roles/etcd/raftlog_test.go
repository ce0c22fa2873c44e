package etcd

import (
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/testkit"
)

// TestMembersLastThroughRestarts needs the loopback ports 2379 and 2380.
func TestMembersLastThroughRestarts(t *testing.T) {
	for name, saved := range map[string]bool{"etcd alone": false, "with a raft snapshot": true} {
		t.Run(name, func(t *testing.T) {
			withTwoLines(t, func(t *testing.T, h trialHost) {
				if !release.EtcdTraits(h.to.Host.Release.Etcd).MisreplaysMembers {
					t.Skip("this line does not have the fault")
				}
				const count = "ETCD_SNAPSHOT_COUNT=3000"
				r, _ := h.onLoopback(t)
				r.Cluster.StartTimeout, h.to.Steps.Cluster.StartTimeout = time.Minute, time.Minute
				pending := func() bool {
					index, err := r.replayedChange(t.Context(), h, h.to.Host)
					if err != nil {
						t.Fatal(err)
					}
					return index > 0
				}

				stop := h.run(t, h.from, count)
				testkit.Same(t, pending(), false)
				// etcd replays 1 MB at a time, so its snapshot falls between the two changes.
				h.Sh(`set -ae; . /tmp/env; set -- $(/old/etcdctl member add other --learner --peer-urls https://127.0.0.1:1)
for n in 1 2 3 4; do printf %0600000d 0 | /old/etcdctl put key; done
/old/etcdctl member remove "$2"`)
				testkit.Same(t, pending(), true)
				if saved {
					h.Converge(r.saveMembers(h.to.Host))
					testkit.Same(t, pending(), false)
				}
				stop()

				// The second start takes a snapshot as it replays the old line's version, and the third starts from that.
				for range 3 {
					stop = h.run(t, h.to, count)
					h.Converge(h.to.Steps.awaitAgreed(h.to.Host.Release.Etcd))
					stop()
				}
				testkit.Same(t, strings.Contains(h.Sh("cat /tmp/log"), "Validation on configuration change failed"), !saved)
			})
		})
	}
}
