package etcdclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/testkit"
)

// fakeMember answers as an etcd member does.
type fakeMember struct {
	pb.UnimplementedKVServer
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer

	listed              *pb.Member
	cluster, id, leader uint64
	revision            int64
	members             []*pb.Member
	alarms              []*pb.AlarmMember
	down, unsurveyed    bool
	cutOff              bool // it still believes in its leader, but reaches no quorum
	stalls              bool // the same, and it keeps a read waiting
}

func (f *fakeMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: f.cluster, MemberId: f.id, Revision: f.revision}, Leader: f.leader, IsLearner: f.listed.IsLearner, Version: "3.5.21"}, nil
}

func (f *fakeMember) Range(ctx context.Context, _ *pb.RangeRequest) (*pb.RangeResponse, error) {
	if f.stalls {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if f.cutOff || f.listed.IsLearner {
		return nil, errors.New("request timed out")
	}
	return &pb.RangeResponse{}, nil
}

func (f *fakeMember) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	return &pb.MemberListResponse{Members: f.members}, nil
}

func (f *fakeMember) Alarm(context.Context, *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	return &pb.AlarmResponse{Alarms: f.alarms}, nil
}

// look returns the state of three members, etcd1 to etcd3 on the hosts e1 to e3, led by the second.
func look(t *testing.T, edit func([]*fakeMember)) *State {
	var members []*pb.Member
	for id := uint64(1); id <= 3; id++ {
		url := fmt.Sprint("https://10.0.0.", id)
		members = append(members, &pb.Member{ID: id, Name: fmt.Sprint("etcd", id), PeerURLs: []string{url + ":2380"}, ClientURLs: []string{url + ":2379"}})
	}
	var fakes []*fakeMember
	for _, m := range members {
		fakes = append(fakes, &fakeMember{listed: m, cluster: 0xa, id: m.ID, leader: 2, members: members})
	}
	edit(fakes)

	listeners := map[string]net.Listener{}
	for i, f := range fakes {
		if f.down {
			continue
		}
		server := grpc.NewServer(grpc.Creds(credentials.NewTLS(testkit.ServerTLS(testkit.Keys().Etcd, "localhost"))))
		pb.RegisterKVServer(server, f)
		pb.RegisterClusterServer(server, f)
		pb.RegisterMaintenanceServer(server, f)
		l := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
		go func() { _ = server.Serve(l) }()
		t.Cleanup(server.Stop)
		listeners[fmt.Sprintf("10.0.0.%d:2379", i+1)] = l
	}
	var hosts []*Host
	for i, f := range fakes {
		name, address := fmt.Sprint("e", i+1), fmt.Sprint("10.0.0.", i+1)
		to := map[string]net.Listener{layout.Loopback(layout.EtcdClientPort): listeners[address+":2379"]}
		for remote, l := range listeners {
			to[remote] = l
		}
		if !f.unsurveyed {
			hosts = append(hosts, &Host{Target: engine.NewTarget(name, testkit.Routes{To: to}), Name: name, Facts: at(address)})
		}
	}
	return testkit.Must(New(testkit.Keys().Etcd, hosts)).State(t.Context())
}

func TestEtcdState(t *testing.T) {
	corrupt := func(ids ...uint64) func([]*fakeMember) {
		return func(e []*fakeMember) {
			for _, f := range e {
				for _, id := range ids {
					f.alarms = append(f.alarms, &pb.AlarmMember{MemberID: id, Alarm: pb.AlarmType_CORRUPT})
				}
			}
		}
	}
	for name, c := range map[string]struct {
		edit            func(e []*fakeMember)
		voters, healthy int
		problems        []string
	}{
		"healthy": {func([]*fakeMember) {}, 3, 3, nil},
		"a host without SSH is asked through another": {func(e []*fakeMember) { e[2].unsurveyed = true }, 3, 3, nil},
		"a stopped member is known by its address": {func(e []*fakeMember) { e[0].down = true }, 3, 2,
			[]string{"etcd member e1 is not healthy (it does not answer"}},
		"a dead host is known by its member's name": {func(e []*fakeMember) { e[0].down, e[0].unsurveyed = true, true }, 3, 2,
			[]string{"`spray remove-node etcd1`"}},
		"answering is not serving":     {func(e []*fakeMember) { e[0].cutOff = true }, 3, 2, []string{"e1 is not healthy (request timed out)"}},
		"a stale list is not believed": {func(e []*fakeMember) { e[0].cutOff, e[0].members = true, e[0].members[:2] }, 3, 2, []string{"e1 is not healthy"}},
		"no quorum": {func(e []*fakeMember) { e[0].leader, e[1].down, e[2].down = 0, true, true }, 3, 0,
			[]string{"e1 is not healthy (it has no leader)", "e2 is not healthy", "e3 is not healthy", "`spray etcd recover`"}},
		"the quorum has just gone": {func(e []*fakeMember) { e[0].stalls, e[1].down, e[2].down = true, true, true }, 3, 0,
			[]string{"e1 is not healthy", "e2 is not healthy", "e3 is not healthy", "etcd has no quorum"}},
		"all stopped": {func(e []*fakeMember) { e[0].down, e[1].down, e[2].down = true, true, true }, 0, 0, []string{"no etcd member answers"}},
		"a learner":   {func(e []*fakeMember) { e[0].listed.IsLearner = true }, 2, 2, []string{"e1 is still a learner; `spray scale`"}},
		"added, and never started": {func(e []*fakeMember) {
			e[2].down, e[2].unsurveyed, e[2].listed.Name, e[2].listed.ClientURLs = true, true, "", nil
		}, 3, 2, []string{"member 10.0.0.3 is not healthy (it has never started)"}},
		"an alarm": {func(e []*fakeMember) {
			for _, f := range e {
				f.alarms = []*pb.AlarmMember{{MemberID: 3, Alarm: pb.AlarmType_NOSPACE}}
			}
		}, 3, 3, []string{"e3 has the alarm NOSPACE"}},
		"a corrupt member":                  {corrupt(3), 3, 3, []string{"`spray etcd recover`"}},
		"a corrupt member that has left":    {corrupt(7), 3, 3, []string{"`spray etcd recover`"}},
		"corruption that etcd cannot place": {corrupt(0), 3, 3, []string{"`spray etcd restore FILE`"}},
		"every member is corrupt":           {corrupt(1, 2, 3), 3, 3, []string{"`spray etcd restore FILE`"}},
		"two members have come back from before a recovery": {func(e []*fakeMember) {
			e[2].cluster, e[2].id, e[2].leader, e[2].revision = 0xb, 9, 9, 1.8e15
			e[2].members = []*pb.Member{{ID: 9, Name: "e3", PeerURLs: e[2].listed.PeerURLs, ClientURLs: e[2].listed.ClientURLs}}
		}, 1, 1, []string{"the etcd on e1 is a cluster of its own", "the etcd on e2 is a cluster of its own"}},
		"the first host has founded its own cluster": {func(e []*fakeMember) {
			e[0].cluster, e[0].id, e[0].leader, e[0].members = 0xb, 9, 9, []*pb.Member{{ID: 9, Name: "default"}}
		}, 3, 2, []string{"the etcd on e1 is a cluster of its own", "another etcd runs in its place, of the cluster b and not a"}},
	} {
		t.Run(name, func(t *testing.T) {
			state := look(t, c.edit)
			voters, healthy := state.Voters()
			testkit.Same(t, [2]int{voters, healthy}, [2]int{c.voters, c.healthy})
			testkit.Same(t, state.HasQuorum(), c.healthy > 0)
			problems := state.Problems()
			if len(problems) != len(c.problems) {
				t.Fatalf("problems: %q, want %q", problems, c.problems)
			}
			for i, want := range c.problems {
				if !strings.Contains(problems[i], want) {
					t.Errorf("%q lacks %q", problems[i], want)
				}
			}
		})
	}
}

func TestAHealthyStrangerIsNotBelieved(t *testing.T) {
	state := look(t, func(e []*fakeMember) {
		e[0].cluster, e[0].leader, e[0].members = 0xb, 1, e[0].members[:1]
		e[1].leader, e[2].down = 0, true
	})
	testkit.Same(t, state.ForeignHosts, []string{"e1"})
	testkit.Same(t, state.HasQuorum(), false)
}

func TestFindingAMember(t *testing.T) {
	state := look(t, func(e []*fakeMember) { e[2].unsurveyed = true })
	second := state.Member("e2", "")
	testkit.Same(t, fmt.Sprint(second.Name, " ", second.Version, " ", second.Leader), "etcd2 v3.5.21 true")
	testkit.Same(t, state.Member("e3", "https://10.0.0.3:2380").ID, 3)
	testkit.Same(t, state.MemberOn("e3", at("10.0.0.3")).ID, 3)
	for _, m := range []*Member{state.Member("", ""), state.Member("e3", ""), state.MemberOn("twin", at("10.0.0.1"))} {
		if m != nil {
			t.Errorf("found %s, want none", m)
		}
	}
}

func at(address string) *facts.Facts {
	return &facts.Facts{Addresses: []facts.Address{{Prefix: netip.MustParsePrefix(address + "/24")}}}
}

func TestFreshest(t *testing.T) {
	for want, edit := range map[string]func(e []*fakeMember){
		"e1": func([]*fakeMember) {},
		"e2": func(e []*fakeMember) { e[0].listed.IsLearner, e[2].cutOff, e[2].revision = true, true, 9 },
		"e3": func(e []*fakeMember) { e[0].leader, e[1].down, e[2].leader, e[2].revision = 0, true, 0, 9 },
	} {
		testkit.Same(t, look(t, edit).Freshest().Host, want)
	}
}
