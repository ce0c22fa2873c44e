package etcd

import (
	"context"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// From 3.6 on, etcd does not start with a client's keys in its v2 store, and crashes at any v2 request in its log,
// replayed or new. While a member serves v2, each call of its /health adds such a request to the logs of all.
// So v2 goes off on every member, and then each takes a raft snapshot, after which the older log is not replayed.
const (
	enableV2      = "ETCD_ENABLE_V2"
	snapshotCount = "ETCD_SNAPSHOT_COUNT"
	// clearingEntries is how many entries of the log lie between two raft snapshots meanwhile.
	clearingEntries = 500
)

var clearingCount = strconv.Itoa(clearingEntries)

// withoutV2 reports whether h's member must not serve v2, for its own sake or for that of a member that is ahead.
func (r Steps) withoutV2(h *spec.Host) bool {
	return r.ClearingV2 || release.EtcdTraits(h.Release.Etcd).RefusesV2 ||
		slices.ContainsFunc(r.Members.Members, func(m *etcdclient.Member) bool { return release.EtcdTraits(m.Version).RefusesV2 })
}

// servesV2 reports whether a member of that version has the v2 API with these settings.
func servesV2(settings map[string]string, v release.Version) bool {
	if on, err := strconv.ParseBool(settings[enableV2]); err == nil {
		return on
	}
	return release.EtcdTraits(v).V2ByDefault
}

// v2Store is what clients have left of the v2 API in a member's data.
type v2Store struct {
	// Keys are the top-level keys.
	Keys []string
	// Used says that its log has v2 requests, or its newest raft snapshot keys.
	Used bool
}

// v2Traces prints the top-level keys of the newest raft snapshot, and then the v2 requests of the log, oldest first.
// The store is JSON inside the snapshot, with /0 for etcd and /1 for the clients. A request is a protocol buffer,
// whose fields 2 and 3 are its method and its path.
const v2Traces = `export LC_ALL=C
for newest in snap/*.snap; do :; done
[ ! -e "$newest" ] || grep -aoz '"Path":"/1/[^"/]*"' "$newest" || [ $? = 1 ] || exit
for log in wal/*.wal; do
	[ ! -e "$log" ] || grep -aozE "$(printf '\022(\004QGET|\004SYNC|(\003PUT|\004POST|\006DELETE)\032..?/[12](/[^"/]*["/])?)')" "$log" | uniq -z
done`

var v2Write = regexp.MustCompile(`(?s)(PUT|POST|DELETE)\x1a..?/1(/[^"/]+)(["/])$`)

// readV2Store reads a member's files, so it needs neither the v2 API nor a running member.
// The log does not say whether a request failed, so Keys can be wrong where one did.
func readV2Store(ctx context.Context, host engine.Observer, m spec.Machine) (v2Store, error) {
	out, err := host.Query(ctx, engine.Command{Script: engine.Sh("cd %s 2>/dev/null || exit 0\n", path.Join(m.Paths.EtcdData, "member")).Script + v2Traces})
	keys := map[string]bool{}
	for trace := range strings.SplitSeq(out, "\x00") {
		key, stored := strings.CutPrefix(trace, `"Path":"/1`)
		switch write := v2Write.FindStringSubmatch(trace); {
		case stored:
			keys[strings.TrimSuffix(key, `"`)] = true
		case write == nil:
		case write[1] != "DELETE":
			keys[write[2]] = true
		case write[3] == `"`: // the top-level key itself
			delete(keys, write[2])
		}
	}
	return v2Store{Keys: slices.Sorted(maps.Keys(keys)), Used: out != ""}, err
}

// V2Keys returns the top-level keys of the v2 store as it is now: from the member if it serves v2, else from its files.
func (r Steps) V2Keys(ctx context.Context, host engine.Observer, m spec.Machine) ([]string, error) {
	store, err := readV2Store(ctx, host, m)
	if err != nil {
		return nil, err
	}
	if listed, err := r.Client.V2Keys(ctx, m.Name); err == nil {
		hidden := slices.DeleteFunc(store.Keys, func(key string) bool { return !strings.HasPrefix(key, "/_") })
		return append(listed, hidden...), nil
	}
	return store.Keys, nil
}

// clearV2Log returns the step that has h's member take a raft snapshot of all that is in its log now.
// Every member must be running as Steps with ClearingV2 has started it.
func (r Steps) clearV2Log(h *spec.Host) engine.Step {
	return graph.Always(engine.Change{Summary: "have etcd take a raft snapshot, so that it replays no v2 request", Apply: func(ctx context.Context, host engine.Target) error {
		return r.takeRaftSnapshot(ctx, host, h, math.MaxUint64, clearingEntries/4)
	}})
}
