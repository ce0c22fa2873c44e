package etcd

import (
	"context"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
)

// V2Keys returns the top-level keys that clients have left in a member's v2 store. It reads the newest
// raft snapshot, as etcd does at its start, and so needs neither the v2 API nor a particular etcdutl.
func V2Keys(ctx context.Context, host engine.Observer, m spec.Machine) ([]string, error) {
	// The store is JSON inside the snapshot. /0 is etcd's own, and /1 the clients'.
	out, err := host.Query(ctx, engine.Sh(`for newest in %s/*.snap; do :; done
[ ! -e "$newest" ] || LC_ALL=C grep -ao '"Path":"/1/[^"/]*"' "$newest" || [ $? = 1 ]`, path.Join(m.Paths.EtcdData, "member/snap")))
	var keys []string
	for line := range strings.Lines(out) {
		keys = append(keys, strings.TrimSuffix(strings.TrimPrefix(line, `"Path":"/1`), "\"\n"))
	}
	return keys, err
}
