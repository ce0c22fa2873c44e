package etcdclient

import (
	"context"
	"errors"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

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
