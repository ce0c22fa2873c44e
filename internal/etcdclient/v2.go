package etcdclient

import (
	"context"
	"encoding/json"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// V2Keys lists the top-level keys of the v2 store, but for hidden ones. It fails unless the member on host serves v2.
// The read asks for no quorum, and so adds nothing to the log.
func (e *Client) V2Keys(ctx context.Context, host string) (keys []string, _ error) {
	h, err := e.host(host)
	if err != nil {
		return nil, err
	}
	body, err := e.get(ctx, h, "/v2/keys/")
	if err != nil {
		return nil, err
	}
	var answer struct {
		Node struct {
			Nodes []struct {
				Key string `json:"key"`
			} `json:"nodes"`
		} `json:"node"`
	}
	err = json.Unmarshal(body, &answer)
	for _, n := range answer.Node.Nodes {
		keys = append(keys, n.Key)
	}
	slices.Sort(keys)
	return keys, err
}

// LogIndex returns an entry of the raft log that is no older than any which the cluster has committed.
func (e *Client) LogIndex(ctx context.Context, host string) (uint64, error) {
	// The member has applied this entry when the call returns, and with it all earlier ones.
	if err := e.AdvanceLog(ctx, host, 1); err != nil {
		return 0, err
	}
	a := e.askOn(ctx, host)
	return a.status.GetRaftIndex(), a.problem
}

// AdvanceLog adds entries to the raft log that change nothing: it lists the alarms, which etcd does through the log.
func (e *Client) AdvanceLog(ctx context.Context, host string, entries int) error {
	h, err := e.host(host)
	if err != nil {
		return err
	}
	return e.call(ctx, local(h), changeTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		var g errgroup.Group
		g.SetLimit(500) // enough to fill a slow link, and far below the 5,000 at which etcd refuses more
		for range entries {
			g.Go(func() error {
				_, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
				return err
			})
		}
		return g.Wait()
	})
}
