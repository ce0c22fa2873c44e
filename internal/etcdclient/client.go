// Package etcdclient asks and changes etcd's members, through SSH.
package etcdclient

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
)

// Client talks to etcd's members through SSH. Every call has a connection of its own to
// one member: a balancing client would hide which member answered, and wait out its back-off.
type Client struct {
	tls   *tls.Config
	Hosts []*Host
}

// Host is a machine through which members are dialled.
type Host struct {
	Name   string
	Target engine.Target
	*facts.Facts
}

// New returns a client of the members that run on hosts, and of those that these can reach.
func New(ca pki.Pair, hosts []*Host) (*Client, error) {
	config, err := ca.ClientTLS("localhost")
	return &Client{config, hosts}, err
}

// route is a way to a member: an address, and the host that dials it.
type route struct {
	from    *Host
	address string
}

func local(h *Host) route { return route{h, layout.Loopback(layout.EtcdClientPort)} }

func (e *Client) call(ctx context.Context, r route, timeout time.Duration, f func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	link, err := r.from.Target.Dial(ctx, r.address)
	if err != nil {
		return fmt.Errorf("it does not answer: %v", err)
	}
	defer link.Close() //nolint:errcheck // gRPC has usually closed it
	links := make(chan net.Conn, 1)
	links <- link
	close(links)
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(credentials.NewTLS(e.tls)),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if link, ok := <-links; ok {
				return link, nil
			}
			return nil, errors.New("it closed the connection")
		}))
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // nothing is buffered
	if err := f(ctx, conn); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

const changeTimeout = 20 * time.Second

// Serves says why the member on host does not serve, or returns nil. A voting one must answer a read
// that needs the quorum, and a learner must follow a leader.
func (e *Client) Serves(ctx context.Context, host string) error { return e.askOn(ctx, host).problem }

// IsLearner reports whether the member on host says that it is a learner.
func (e *Client) IsLearner(ctx context.Context, host string) bool {
	return e.askOn(ctx, host).status.GetIsLearner()
}

func (e *Client) askOn(ctx context.Context, host string) answer {
	h, err := e.host(host)
	if err != nil {
		return answer{problem: err}
	}
	return e.ask(ctx, local(h))
}

func (e *Client) host(name string) (*Host, error) {
	for _, h := range e.Hosts {
		if h.Name == name {
			return h, nil
		}
	}
	return nil, fmt.Errorf("%s cannot be reached", name)
}

// get asks the member on h over HTTP.
func (e *Client) get(ctx context.Context, h *Host, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
	defer cancel()
	return probe.Get(ctx, &http.Transport{
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return h.Target.Dial(ctx, address) },
		TLSClientConfig: e.tls.Clone(), DisableKeepAlives: true,
	}, "https://"+local(h).address+path)
}

func (e *Client) clusterVersion(ctx context.Context, h *Host) (release.Version, error) {
	body, err := e.get(ctx, h, "/version")
	var answer struct {
		Cluster release.Version `json:"etcdcluster"`
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer.Cluster, err
}

// ClusterVersion returns the oldest version that any member believes the whole cluster to be at.
func (e *Client) ClusterVersion(ctx context.Context) (oldest release.Version, _ error) {
	for _, h := range e.Hosts {
		v, err := e.clusterVersion(ctx, h)
		if err != nil {
			return oldest, fmt.Errorf("%s: %v", h.Name, err)
		}
		oldest = release.Older(oldest, v)
	}
	return oldest, nil
}

// NewestClusterVersion returns the newest such version among the members that answer, or zero.
func (e *Client) NewestClusterVersion(ctx context.Context) (newest release.Version) {
	for _, h := range e.Hosts {
		if v, err := e.clusterVersion(ctx, h); err == nil {
			newest = release.Newer(newest, v)
		}
	}
	return newest
}

// change calls f on a healthy voting member other than except.
func (e *Client) change(ctx context.Context, state *State, except uint64, f func(context.Context, pb.ClusterClient) error) error {
	for _, m := range state.Members {
		if m.Healthy() && !m.Learner && m.ID != except {
			return e.call(ctx, m.route, changeTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
				return f(ctx, pb.NewClusterClient(conn))
			})
		}
	}
	return errors.New("no etcd member is healthy")
}

// AddMember announces a member. A learner has no vote, so it cannot cost the quorum should it fail to start.
func (e *Client) AddMember(ctx context.Context, state *State, peerURL string, learner bool) error {
	return e.change(ctx, state, 0, func(ctx context.Context, c pb.ClusterClient) error {
		_, err := c.MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: learner})
		return err
	})
}

// Promote gives a learner its vote. It fails until the learner has caught up.
func (e *Client) Promote(ctx context.Context, state *State, m *Member) error {
	return e.change(ctx, state, m.ID, func(ctx context.Context, c pb.ClusterClient) error {
		_, err := c.MemberPromote(ctx, &pb.MemberPromoteRequest{ID: m.ID})
		return err
	})
}

// RemoveMember takes a member out. A leader hands over first, which spares the cluster an election.
func (e *Client) RemoveMember(ctx context.Context, state *State, m *Member) error {
	for _, successor := range state.Members {
		if m.Leader && successor.ID != m.ID && successor.Healthy() && !successor.Learner {
			// Where this fails, as before etcd 3.3, the others elect a leader.
			_ = e.call(ctx, m.route, probe.Timeout, func(ctx context.Context, conn *grpc.ClientConn) error {
				_, err := pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: successor.ID})
				return err
			})
			break
		}
	}
	return e.change(ctx, state, m.ID, func(ctx context.Context, c pb.ClusterClient) error {
		_, err := c.MemberRemove(ctx, &pb.MemberRemoveRequest{ID: m.ID})
		return err
	})
}

// HostPort returns the host and port of a URL, or "" if it is not valid.
func HostPort(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return u.Host
}
