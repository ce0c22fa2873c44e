package etcdclient

import (
	"context"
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
		if size, inUse = status.GetDbSize(), status.GetDbSizeInUse(); inUse == 0 {
			inUse = size
		}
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
