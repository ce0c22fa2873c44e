package etcd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// membershipTimeout bounds a change of members. etcd refuses one until all have been connected for 5 s.
const membershipTimeout = 90 * time.Second

// admission returns the step that tells a member without data how to start: as a founder, or by joining.
func (r Steps) admission(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		wal, err := host.Query(ctx, engine.Sh(`for f in %s/member/wal/*.wal; do [ ! -e "$f" ] || echo "$f"; done`, h.Paths.EtcdData))
		if err != nil || wal != "" {
			return nil, err
		}
		known := r.Members.Member(h.Name, PeerURL(h))
		if known != nil && known.Healthy() && known.Started {
			return nil, fmt.Errorf("etcd is running, but its data is not in %s; the data directory of a member cannot change: set etcd_data_dir back, or replace the member with `spray remove-node` and `spray scale`", h.Paths.EtcdData)
		}
		if slices.Contains(slices.Collect(maps.Values(r.Founders)), PeerURL(h)) && (known == nil || !known.Started) {
			return []engine.Change{{Summary: "found etcd with " + strings.Join(slices.Sorted(maps.Keys(r.Founders)), ", "),
				Apply: func(ctx context.Context, host engine.Target) error {
					return r.bootstrap(ctx, host, h, "new", r.Founders)
				}}}, nil
		}
		summary := "add " + h.Name + " to etcd"
		if known != nil && known.Started {
			summary = "replace the etcd member " + h.Name + ", which has lost its data"
		}
		// Disruptive, so that members join one at a time.
		return []engine.Change{{Summary: summary, Kind: engine.Disruptive, Apply: func(ctx context.Context, host engine.Target) error {
			peers, err := r.join(ctx, h)
			if err != nil {
				return err
			}
			return r.bootstrap(ctx, host, h, "existing", peers)
		}}}, nil
	})
}

// bootstrap writes the settings that a member needs only for its first start.
func (r Steps) bootstrap(ctx context.Context, host engine.Target, h *spec.Host, state string, peers map[string]string) error {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		for peerURL := range strings.SplitSeq(peers[name], ",") {
			list = append(list, name+"="+peerURL)
		}
	}
	cmd := engine.Sh("set -e; mkdir -p %s; chmod 700 %s; cat > %s", h.Paths.EtcdData, h.Paths.EtcdData, bootstrapFile)
	cmd.Stdin = envFile(map[string]string{
		"ETCD_INITIAL_CLUSTER":       strings.Join(list, ","),
		"ETCD_INITIAL_CLUSTER_STATE": state,
		// The cluster's ID follows from the token, so clusters that reuse addresses can be told apart.
		"ETCD_INITIAL_CLUSTER_TOKEN": layout.Digest(string(r.CA.Cert)),
	})
	_, err := host.Run(ctx, cmd)
	return err
}

// join leaves h listed as a member that has yet to start, and returns all members' peer URLs by name.
// It looks again after each request, so it also carries on from an interrupted run.
func (r Steps) join(ctx context.Context, h *spec.Host) (peers map[string]string, err error) {
	err = engine.Await(ctx, "etcd to admit "+h.Name, membershipTimeout, func(ctx context.Context) error {
		state := r.Client.State(ctx)
		own := state.Member(h.Name, PeerURL(h))
		var err error
		switch {
		// Before the quorum is asked for: a second member that is no learner has just taken it away.
		case own != nil && !own.Started && own.PeerURL == PeerURL(h):
			peers = map[string]string{r.name(h): own.PeerURL}
			for _, m := range state.Members {
				if m != own {
					peers[fmt.Sprintf("%x", m.ID)] = m.PeerURL
				}
			}
			return nil
		case !state.HasQuorum():
			return errors.New("etcd has no quorum: " + strings.Join(state.Problems(), "; "))
		case own != nil && own.Healthy():
			return engine.Permanent(errors.New("it is a healthy member already; run again"))
		case own == nil:
			err = r.Client.AddMember(ctx, state, PeerURL(h), learners(state, h))
		default:
			// Without its data it has forgotten its votes, so it may return only as a new member.
			err = r.Client.RemoveMember(ctx, state, own)
		}
		if err != nil {
			return errors.New(strings.Join(append([]string{err.Error()}, faults(state, own)...), "; "))
		}
		return errors.New("the members have changed")
	})
	return peers, err
}

// learners reports whether h and all healthy members support learners.
func learners(state *etcdclient.State, h *spec.Host) bool {
	return release.EtcdTraits(h.Release.Etcd).Learners && !slices.ContainsFunc(state.Members, func(m *etcdclient.Member) bool {
		return m.Healthy() && !release.EtcdTraits(m.Version).Learners
	})
}

// faults describes the voting members, other than the given ones, that are not healthy.
func faults(state *etcdclient.State, except ...*etcdclient.Member) []string {
	var faults []string
	for _, m := range state.Members {
		if !m.Learner && !m.Healthy() && !slices.Contains(except, m) {
			faults = append(faults, m.Fault())
		}
	}
	return faults
}

// promotion returns the step that gives a learner its vote.
func (r Steps) promotion(h *spec.Host) engine.Step {
	learning := func(ctx context.Context, _ engine.Observer) (bool, error) {
		return r.Client.IsLearner(ctx, h.Name), nil
	}
	promote := func(ctx context.Context, _ engine.Target) error {
		return engine.Await(ctx, h.Name+" to catch up with etcd", r.Cluster.StartTimeout, func(ctx context.Context) error {
			state := r.Client.State(ctx)
			own := state.Member(h.Name, PeerURL(h))
			switch {
			case own == nil:
				return errors.New("etcd does not list it")
			case own.Learner:
				if err := r.Client.Promote(ctx, state, own); err != nil {
					return err
				}
			}
			if r.Client.IsLearner(ctx, h.Name) {
				return errors.New("it has not heard of its vote yet")
			}
			return r.Client.Serves(ctx, h.Name)
		})
	}
	return graph.When(learning, graph.Always(engine.Change{Summary: "give the etcd member " + h.Name + " its vote", Apply: promote}))
}

// Leave returns the step that takes a member out of etcd, if the others keep their quorum without it.
func (r Steps) Leave(member *etcdclient.Member) engine.Step {
	leave := func(ctx context.Context) error {
		state := r.Client.State(ctx)
		var own *etcdclient.Member
		if i := slices.IndexFunc(state.Members, func(m *etcdclient.Member) bool { return m.ID == member.ID }); i >= 0 {
			own = state.Members[i]
		}
		if own == nil && state.HasQuorum() {
			return nil
		}
		if err := MayLeave(state, own); err != nil {
			return err
		}
		return r.Client.RemoveMember(ctx, state, own)
	}
	return graph.Always(engine.Change{Summary: fmt.Sprintf("take %s out of etcd", member), Apply: func(ctx context.Context, _ engine.Target) error {
		return engine.Await(ctx, fmt.Sprintf("etcd to let %s go", member), membershipTimeout, leave)
	}})
}

// MayLeave says why etcd cannot do without these members, or returns nil.
func MayLeave(state *etcdclient.State, leaving ...*etcdclient.Member) error {
	if !state.HasQuorum() {
		return errors.New("etcd has no quorum, so its members cannot change: " + strings.Join(state.Problems(), "; "))
	}
	staying, healthy := state.Voters(leaving...)
	if staying == 0 {
		return errors.New("that would remove the last etcd member; add another first, or remove the whole cluster with `spray reset`")
	}
	if healthy <= staying/2 {
		return fmt.Errorf("that would cost etcd its quorum: only %d of the %d members that stay would be healthy, and %d are needed\n%s",
			healthy, staying, staying/2+1, strings.Join(faults(state, leaving...), "\n"))
	}
	return nil
}
