package etcdclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/spray/spray/internal/probe"
)

// defragmentTimeout is ample for the largest database that etcd supports.
const defragmentTimeout = 10 * time.Minute

// OutOfSpace reports whether a member has outgrown its quota. The whole cluster then refuses writes, until Disarm.
func (s *State) OutOfSpace() bool {
	return slices.ContainsFunc(s.Members, func(m *Member) bool { return slices.Contains(m.Alarms, pb.AlarmType_NOSPACE.String()) })
}

// Space returns the size of a member's database, and how much of that is in use. Before etcd 3.4 all of it counts as in use.
func (e *Client) Space(ctx context.Context, m *Member) (size, inUse int64, _ error) {
	err := e.call(ctx, m.route, probe.Timeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		size, inUse = status.GetDbSize(), cmp.Or(status.GetDbSizeInUse(), status.GetDbSize())
		return err
	})
	return size, inUse, err
}

// Compact drops the history before the member's revision. The API servers do so every five minutes, but only while they can write.
func (e *Client) Compact(ctx context.Context, m *Member) error {
	err := e.call(ctx, m.route, defragmentTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: m.Revision, Physical: true})
		return err
	})
	if err != nil && strings.Contains(err.Error(), "has been compacted") {
		return nil
	}
	return err
}

// Defragment shrinks a member's database to what is in use. The member serves nobody meanwhile.
func (e *Client) Defragment(ctx context.Context, m *Member) error {
	return e.call(ctx, m.route, defragmentTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

// Disarm lifts the member's NOSPACE alarm, if it has one.
func (e *Client) Disarm(ctx context.Context, m *Member) error {
	return e.call(ctx, m.route, changeTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: m.ID, Alarm: pb.AlarmType_NOSPACE})
		return err
	})
}

// Freshest returns the voting member to take a snapshot of, or nil if none answers: a healthy
// follower, which spares the leader; else the leader; else the one with the highest revision.
func (s *State) Freshest() (best *Member) {
	for _, m := range s.Members {
		switch {
		case m.Learner || m.Version.IsZero():
		case best == nil, m.Healthy() && (!best.Healthy() || best.Leader), !best.Healthy() && m.Revision > best.Revision:
			best = m
		}
	}
	return best
}

// Snapshot streams a member's database, and then its hash. It writes nothing on the member's host.
func (e *Client) Snapshot(ctx context.Context, m *Member, w io.Writer) error {
	// A large database takes long over a slow link, so it is silence that ends this.
	const longest, silence = 24 * time.Hour, time.Minute
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errors.New("it has sent nothing for a minute")) })
	defer watchdog.Stop()
	err := e.call(ctx, m.route, longest, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
		for err == nil {
			var part *pb.SnapshotResponse
			if part, err = stream.Recv(); err == io.EOF {
				return nil
			} else if err == nil {
				watchdog.Reset(silence)
				_, err = w.Write(part.Blob)
			}
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
