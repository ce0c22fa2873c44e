package etcdclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
)

// State is one look at every member.
type State struct {
	Members []*Member // by name; none if no member answers
	// ForeignHosts are hosts whose etcd belongs to another cluster than the others'.
	ForeignHosts []string
	// Corrupt has the ID in each alarm of that name. It may be that of a member that has left, or 0 if etcd cannot tell who is wrong.
	Corrupt []uint64
}

// Member is a member of etcd.
type Member struct {
	ID      uint64
	Name    string // empty until a member that was added has started
	PeerURL string
	Host    string // the surveyed host that it is on, or empty
	// Started says that it has been part of the cluster, and so has had data.
	Started         bool
	Learner, Leader bool
	Version         release.Version
	Revision        int64
	Alarms          []string
	// Problem is why it does not serve, or nil.
	Problem error

	route route
}

// Healthy reports whether the member serves.
func (m *Member) Healthy() bool { return m.Problem == nil }

// Address returns the member's peer address; it is not valid where the URL has a name.
func (m *Member) Address() netip.Addr {
	address, _ := netip.ParseAddrPort(HostPort(m.PeerURL))
	return address.Addr()
}

func (m *Member) String() string { return cmp.Or(m.Host, m.Name, m.Address().String()) }

// answer is what one member says.
type answer struct {
	route   route
	status  *pb.StatusResponse // nil if it says nothing
	members []*pb.Member
	alarms  []*pb.AlarmMember
	problem error
}

func (e *Client) ask(ctx context.Context, r route) answer {
	a := answer{route: r}
	a.problem = e.call(ctx, r, probe.Timeout+time.Second, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		// The read also brings the member up to date, and with that its list of members.
		reading := make(chan error, 1)
		go func() {
			// A member that has just lost its quorum keeps the read waiting, and must still have time to list the others.
			ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
			defer cancel()
			_, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("health"), CountOnly: true})
			reading <- err
		}()
		if a.status, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}); err != nil {
			return err
		}
		var read error
		switch {
		case a.status.Leader == 0:
			read = errors.New("it has no leader")
		case a.status.IsLearner:
			return nil
		default:
			read = <-reading
		}
		var g errgroup.Group
		g.Go(func() error {
			list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
			a.members = list.GetMembers()
			return err
		})
		if read == nil {
			g.Go(func() error {
				list, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
				a.alarms = list.GetAlarms()
				return err
			})
		}
		return cmp.Or(read, g.Wait())
	})
	return a
}

// State asks every member.
func (e *Client) State(ctx context.Context) *State {
	answers := parallel.Map(0, e.Hosts, func(h *Host) *answer { return new(e.ask(ctx, local(h))) })
	best := bestAnswer(answers)
	if best == nil {
		return &State{}
	}
	state := &State{}
	for _, a := range answers {
		if a.status != nil && a.status.Header.ClusterId != best.status.Header.ClusterId {
			state.ForeignHosts = append(state.ForeignHosts, a.route.from.Name)
		}
	}
	for _, alarm := range best.alarms {
		if alarm.Alarm == pb.AlarmType_CORRUPT {
			state.Corrupt = append(state.Corrupt, alarm.MemberID)
		}
	}
	state.Members = parallel.Map(0, best.members, func(listed *pb.Member) *Member {
		m := &Member{ID: listed.ID, Name: listed.Name, PeerURL: strings.Join(listed.PeerURLs, ","), Learner: listed.IsLearner, Started: len(listed.ClientURLs) > 0}
		a := answerOf(m, answers)
		if a != nil {
			m.Host = a.route.from.Name
		} else if a = (&answer{problem: errors.New("it has never started")}); m.Started {
			*a = e.ask(ctx, route{best.route.from, HostPort(listed.ClientURLs[0])})
		}
		m.take(a, best)
		return m
	})
	slices.SortFunc(state.Members, func(a, b *Member) int { return strings.Compare(a.String(), b.String()) })
	return state
}

// recoveredAbove is below the revision that a restore or a recovery sets, and above any that writes can reach.
const recoveredAbove = 1e15

// bestAnswer returns the answer to believe. Should there be two clusters, it is from the one that was restored or recovered
// last, then the one that lists more of the hosts, then the one of which more answer; and in it from a healthy member.
func bestAnswer(answers []*answer) (best *answer) {
	rank := func(a *answer) int {
		n := 0
		for _, other := range answers {
			if slices.ContainsFunc(a.members, func(m *pb.Member) bool {
				return other.route.from.HasAddress((&Member{PeerURL: strings.Join(m.PeerURLs, ",")}).Address())
			}) {
				n += 2*len(answers) + 2
			}
			if other.status != nil && other.status.Header.ClusterId == a.status.Header.ClusterId {
				n += 2
			}
		}
		if a.problem == nil {
			n++
		}
		return n
	}
	for _, a := range answers {
		switch {
		case len(a.members) == 0:
		case best == nil:
			best = a
		case a.status.Header.ClusterId != best.status.Header.ClusterId && max(a.status.Header.Revision, best.status.Header.Revision) > recoveredAbove:
			if a.status.Header.Revision > best.status.Header.Revision {
				best = a
			}
		case rank(a) > rank(best):
			best = a
		}
	}
	return best
}

// answerOf returns the answer from the member's host, which it finds by the member's ID, else by its address.
func answerOf(m *Member, answers []*answer) *answer {
	for _, a := range answers {
		if a.status != nil && a.status.Header.MemberId == m.ID {
			return a
		}
	}
	for _, a := range answers {
		if a.route.from.HasAddress(m.Address()) {
			return a
		}
	}
	return nil
}

// take fills in the member from its own answer, and from the one that speaks for the cluster.
func (m *Member) take(a, best *answer) {
	m.route, m.Problem, m.Leader = a.route, a.problem, best.status.Leader == m.ID
	for _, alarm := range best.alarms {
		if alarm.MemberID == m.ID {
			m.Alarms = append(m.Alarms, alarm.Alarm.String())
		}
	}
	switch {
	case a.status == nil:
	case a.status.Header.ClusterId != best.status.Header.ClusterId || a.status.Header.MemberId != m.ID:
		m.Problem = fmt.Errorf("another etcd runs in its place, of the cluster %x and not %x", a.status.Header.ClusterId, best.status.Header.ClusterId)
	default:
		m.Version, _ = release.ParseVersion(a.status.Version) // unknown stays zero
		m.Revision = a.status.Header.Revision
	}
}

// Member returns the member on the named host or with that peer URL, or nil.
func (s *State) Member(host, peerURL string) *Member {
	for _, m := range s.Members {
		if host != "" && m.Host == host || m.PeerURL == peerURL {
			return m
		}
	}
	return nil
}

// MemberOn returns the member that answers on the host or has one of its addresses, whatever it is called, or nil.
func (s *State) MemberOn(host string, has *facts.Facts) *Member {
	for _, m := range s.Members {
		if m.Host == host || m.Host == "" && has.HasAddress(m.Address()) {
			return m
		}
	}
	return nil
}

// Voters counts the voting members, and those of them that are healthy, leaving out the given ones.
func (s *State) Voters(without ...*Member) (all, healthy int) {
	for _, m := range s.Members {
		if !m.Learner && !slices.Contains(without, m) {
			all++
			if m.Healthy() {
				healthy++
			}
		}
	}
	return all, healthy
}

// HasQuorum reports whether the cluster can take writes. A voter is healthy only if it can.
func (s *State) HasQuorum() bool {
	_, healthy := s.Voters()
	return healthy > 0
}

// HasSoundMember reports whether etcd has found corrupt data, and a member that serves on a surveyed host is not to blame.
func (s *State) HasSoundMember() bool {
	return len(s.Corrupt) > 0 && !slices.Contains(s.Corrupt, 0) && slices.ContainsFunc(s.Members, func(m *Member) bool {
		return m.Healthy() && m.Host != "" && !slices.Contains(s.Corrupt, m.ID)
	})
}

// Problems describes everything that is wrong, each with the way out.
func (s *State) Problems() []string {
	if len(s.Members) == 0 {
		return []string{"no etcd member answers; `spray cluster` starts those that are stopped, and `spray etcd recover` or `spray etcd restore FILE` replaces data that is lost"}
	}
	var problems []string
	for _, host := range s.ForeignHosts {
		problems = append(problems, fmt.Sprintf("the etcd on %s is a cluster of its own; keep a copy of its data, then run `spray remove-node %s` and `spray scale`",
			host, strings.Join(s.ForeignHosts, " ")))
	}
	for _, m := range s.Members {
		switch {
		case !m.Healthy():
			problems = append(problems, m.Fault())
		case m.Learner:
			problems = append(problems, fmt.Sprintf("etcd member %s is still a learner; `spray scale` finishes its joining", m))
		}
		if slices.Contains(m.Alarms, pb.AlarmType_NOSPACE.String()) {
			problems = append(problems, fmt.Sprintf("etcd member %s has the alarm NOSPACE; `spray etcd defrag` frees space and lifts it", m))
		}
	}
	if s.HasSoundMember() {
		problems = append(problems, "etcd has the alarm CORRUPT, and refuses every write; `spray etcd recover` goes on from the members whose data is sound")
	} else if len(s.Corrupt) > 0 {
		problems = append(problems, "etcd has the alarm CORRUPT, refuses every write, and knows of no member with sound data; `spray etcd restore FILE` brings back a backup")
	}
	if !s.HasQuorum() {
		problems = append(problems, "etcd has no quorum; if too few members can come back with their data, run `spray etcd recover`")
	}
	return problems
}

// Fault describes a member that is not healthy, with the way out.
func (m *Member) Fault() string {
	return fmt.Sprintf("etcd member %s is not healthy (%v); `spray cluster` starts it again, and `spray remove-node %s` takes it out", m, m.Problem, m)
}
