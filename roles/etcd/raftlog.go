package etcd

import (
	"cmp"
	"context"
	"encoding/binary"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// etcd 3.6 can take a raft snapshot while it replays its log at a start. That snapshot pairs today's list of members
// with the voters of that point in the log. At the start after that, etcd skips the later changes of members as done,
// and keeps the old voters for good: it ignores its leader, or takes itself for a majority.
// So no change of members may stay in the part of the log that is replayed, which begins at the newest raft snapshot.

// logTraces prints the name of the newest raft snapshot, and then the head of each change of members in the log.
// That head is a protocol buffer: the record's type 2, checksum and length, and the entry's type 1, term and index.
const logTraces = `export LC_ALL=C
for newest in "$snapshots"/*.snap; do :; done; printf '%s\0' "$newest"
n=$(printf '[\200-\377]*[\001-\177]')
head=$(printf '\010\002\020%s\032%s\010\001\020%s\030%s"' "$n" "$n" "$n" "$n")
for log in "$logs"/*.wal; do
	[ ! -e "$log" ] || grep -aozE "$head" "$log" || [ $? = 1 ] || exit
done`

// The places of the term and the index among the varints of such a head. Its tags are varints too.
const headTerm, headIndex = 9, 11

func varints(text string) (all []uint64) {
	for r := strings.NewReader(text); ; {
		n, err := binary.ReadUvarint(r)
		if err != nil {
			return all
		}
		all = append(all, n)
	}
}

// walDir returns the directory of the log of h's member.
func (r Steps) walDir(h *spec.Host) string {
	return cmp.Or(r.tuning(h)["ETCD_WAL_DIR"], path.Join(h.Paths.EtcdData, "member/wal"))
}

// replayedChange returns the index of the last change of members that h's member would replay at a start, or 0.
func (r Steps) replayedChange(ctx context.Context, host engine.Observer, h *spec.Host) (last uint64, _ error) {
	out, err := host.Query(ctx, engine.Command{Script: engine.Sh("snapshots=%s logs=%s\n", snapshotDir(h), r.walDir(h)).Script + logTraces})
	traces := strings.Split(out, "\x00")
	for _, head := range traces[1:] {
		// The entries of term 1 list the founders. No raft snapshot falls between those.
		if n := varints(head); len(n) > headIndex && n[headTerm] > 1 && n[headIndex] > snapshotIndex(traces[0]) {
			last = max(last, n[headIndex])
		}
	}
	return last, err
}

// saveMembers returns the step that has h's member take a raft snapshot, if it serves and would replay a change of members.
func (r Steps) saveMembers(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if !release.EtcdTraits(h.Release.Etcd).MisreplaysMembers {
			return nil, nil
		}
		last, err := r.replayedChange(ctx, host, h)
		if last == 0 || r.Client.Serves(ctx, h.Name) != nil {
			return nil, err
		}
		const entriesAtOnce = 5000
		return []engine.Change{{
			Summary: "have etcd take a raft snapshot, so that it keeps its new members through restarts",
			Apply: func(ctx context.Context, host engine.Target) error {
				return r.takeRaftSnapshot(ctx, host, h, last, entriesAtOnce)
			},
		}}, err
	})
}

// savingMembers puts saveMembers before the step's restart of the member.
func (r Steps) savingMembers(h *spec.Host, step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		restarts := slices.ContainsFunc(changes, func(c engine.Change) bool { return c.Kind == engine.Disruptive })
		if err != nil || !restarts {
			return changes, err
		}
		first, err := r.saveMembers(h).Plan(ctx, host)
		return append(first, changes...), err
	})
}

// voted reports whether h had a healthy member with a vote when it was surveyed.
func (r Steps) voted(h *spec.Host) bool {
	m := r.Members.Member(h.Name, PeerURL(h))
	return m != nil && m.Healthy() && !m.Learner
}

// SaveMembers adds the nodes that make a change of members last, once the given milestone has been reached.
func SaveMembers(g *graph.Builder, name, after graph.Milestone) {
	for _, h := range g.EtcdHosts() {
		g.Add(h, name, For(g).saveMembers(h)).Tags("etcd").Serves(graph.Resume | graph.Resize).AfterAll(after)
	}
}

// takeRaftSnapshot has h's member take a raft snapshot that holds the entry at index, or all of today's log if that is shorter.
// etcd takes one only after ETCD_SNAPSHOT_COUNT entries, so this adds entries that change nothing, a batch at a time.
func (r Steps) takeRaftSnapshot(ctx context.Context, host engine.Observer, h *spec.Host, index uint64, batch int) error {
	return engine.Await(ctx, "etcd's raft snapshot", r.Cluster.StartTimeout+time.Minute, func(ctx context.Context) error {
		end, err := r.Client.LogIndex(ctx, h.Name)
		if err != nil {
			return err
		}
		// A member that answers is not waited for, so the timeout does not cut a large count short.
		for index = min(index, end); ; {
			out, err := host.Query(ctx, engine.Sh(`for f in %s/*.snap; do :; done; printf %%s "$f"`, snapshotDir(h)))
			if err != nil || snapshotIndex(out) >= index {
				return err
			}
			if err := r.Client.AdvanceLog(ctx, h.Name, batch); err != nil {
				return err
			}
		}
	})
}

func snapshotDir(h *spec.Host) string { return path.Join(h.Paths.EtcdData, "member/snap") }

// snapshotIndex returns the index in the name of a raft snapshot, which is TERM-INDEX.snap, or 0 for any other name.
func snapshotIndex(file string) uint64 {
	_, index, _ := strings.Cut(path.Base(file), "-")
	n, _ := strconv.ParseUint(strings.TrimSuffix(index, ".snap"), 16, 64)
	return n
}
