package etcd

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

var errDown = errors.New("it does not answer")

func member() *spec.Host {
	address := netip.MustParseAddr("10.0.0.1")
	h := &spec.Host{
		Machine: spec.Machine{Name: "e1", NodeName: "e1", EtcdMember: true, Paths: layout.Paths{Bin: "/usr/local/bin", EtcdData: "/data/my etcd"}},
		IP:      address, AccessIP: address,
	}
	spec.SetPart(h, Settings{BackupDir: "/var/my backups"})
	h.Release.Etcd = release.Version{Major: 3, Minor: 6}
	return h
}

// Every cluster of up to five voters and a learner, with every set of them down, and every set leaving.
func TestMayLeave(t *testing.T) {
	for voters := 1; voters <= 5; voters++ {
		for down := range 1 << voters {
			for leaves := 1; leaves < 1<<(voters+1); leaves++ {
				state, up, staying, stayingUp := &etcdclient.State{}, 0, 0, 0
				var leaving []*etcdclient.Member
				for i := range voters + 1 {
					m := &etcdclient.Member{Host: fmt.Sprint("e", i), Learner: i == voters}
					state.Members = append(state.Members, m)
					if down>>i&1 == 1 {
						m.Problem = errDown
					} else if !m.Learner {
						up++
						stayingUp += 1 - leaves>>i&1
					}
					if leaves>>i&1 == 1 {
						leaving = append(leaving, m)
					} else if !m.Learner {
						staying++
					}
				}
				want := ""
				switch {
				case 2*up <= voters:
					want = "no quorum"
					for _, m := range state.Members[:voters] {
						m.Problem = errDown // without a quorum, none serves
					}
				case staying == 0:
					want = "the last etcd member"
				case 2*stayingUp <= staying:
					want = "cost etcd its quorum"
				}
				if err := MayLeave(state, leaving...); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
					t.Fatalf("%d voters, down %05b, leaving %06b: %v, want %q", voters, down, leaves, err, want)
				}
			}
		}
	}
}

func TestARefusalNamesTheMemberToRepair(t *testing.T) {
	state := &etcdclient.State{Members: []*etcdclient.Member{{Host: "e1"}, {Host: "e2"}, {Host: "e3", Problem: errDown}}}
	if err := MayLeave(state, state.Members[0]); err == nil || !strings.Contains(err.Error(), "`spray remove-node e3`") {
		t.Errorf("error = %v", err)
	}
}

func TestAdmission(t *testing.T) {
	host, h := stepstest.New(t), member()
	founders := map[string]string{"e1": PeerURL(h), "e2": "https://10.0.0.2:2380"}
	plan := func(founders map[string]string, members ...*etcdclient.Member) ([]engine.Change, error) {
		return Steps{Founders: founders, Members: &etcdclient.State{Members: members}}.admission(h).Plan(t.Context(), host)
	}
	announced, wiped := &etcdclient.Member{PeerURL: PeerURL(h), Problem: errDown}, &etcdclient.Member{PeerURL: PeerURL(h), Problem: errDown, Started: true}
	const found, add, replace = "found etcd with e1, e2", "add e1 to etcd", "replace the etcd member e1, which has lost its data"
	for name, c := range map[string]struct {
		founders map[string]string
		members  []*etcdclient.Member
		want     string
	}{
		"a founder":                     {founders, nil, found},
		"a founder that is late":        {founders, []*etcdclient.Member{announced}, found},
		"a founder that lost its data":  {founders, []*etcdclient.Member{wiped}, replace},
		"no founder, during a founding": {map[string]string{"e2": founders["e2"]}, nil, add},
		"no member answers":             {nil, nil, add},
		"an interrupted joining":        {nil, []*etcdclient.Member{announced}, add},
		"a member that lost its data":   {nil, []*etcdclient.Member{wiped}, replace},
	} {
		changes, err := plan(c.founders, c.members...)
		if err != nil || len(changes) != 1 || changes[0].Summary != c.want || (changes[0].Kind == engine.Disruptive) == (c.want == found) {
			t.Errorf("%s: %v, %v; want %q", name, changes, err, c.want)
		}
	}
	if _, err := plan(nil, &etcdclient.Member{Host: "e1", Started: true}); err == nil || !strings.Contains(err.Error(), "set etcd_data_dir back") {
		t.Errorf("with the data directory changed: %v", err)
	}

	if _, err := host.Try(Steps{Founders: founders, Members: &etcdclient.State{}}.admission(h)); err != nil {
		t.Fatal(err)
	}
	host.Want(". "+bootstrapFile+"; echo $ETCD_INITIAL_CLUSTER_STATE $ETCD_INITIAL_CLUSTER", "new e1=https://10.0.0.1:2380,e2=https://10.0.0.2:2380")

	host.Write(map[string]string{h.Paths.EtcdData + "/member/wal/0.wal": ""})
	if changes, err := plan(founders); err != nil || len(changes) > 0 {
		t.Errorf("a member with data: %v, %v; want nothing", changes, err)
	}
}

func TestAMemberJoinsAsALearnerOnlyIfAllKnowThem(t *testing.T) {
	for minor, want := range map[int]bool{3: false, 4: true} {
		state := &etcdclient.State{Members: []*etcdclient.Member{{Problem: errDown}, {Version: release.Version{Major: 3, Minor: minor}}}}
		if got := learners(state, member()); got != want {
			t.Errorf("beside 3.%d: %t", minor, got)
		}
	}
}

func TestEnvKeepsTheNameAndCannotFound(t *testing.T) {
	h := member()
	h.AccessIP = netip.MustParseAddr("192.0.2.1")
	env := string(envFile(Steps{Members: &etcdclient.State{Members: []*etcdclient.Member{{Host: "e1", Name: "etcd7"}}}}.env(h)))
	for line, want := range map[string]bool{
		"ETCD_NAME=etcd7\n":                                                      true,
		"ETCD_DATA_DIR=\"/data/my etcd\"\n":                                      true,
		"ETCD_INITIAL_CLUSTER_STATE=existing\n":                                  true,
		"ETCD_INITIAL_CLUSTER=":                                                  false,
		"ETCD_CLIENT_CERT_AUTH=true\n":                                           true,
		"ETCD_PEER_CLIENT_CERT_AUTH=true\n":                                      true,
		"ETCD_LISTEN_CLIENT_URLS=https://10.0.0.1:2379,https://127.0.0.1:2379\n": true,
		"ETCD_INITIAL_ADVERTISE_PEER_URLS=https://192.0.2.1:2380\n":              true,
	} {
		if strings.Contains(env, line) != want {
			t.Errorf("want %q to be there = %t, in\n%s", line, want, env)
		}
	}
}
