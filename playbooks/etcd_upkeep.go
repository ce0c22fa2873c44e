package playbooks

import (
	"context"
	"errors"
	"fmt"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
)

// openEtcd surveys the core hosts, and returns a client of their members.
func openEtcd(ctx context.Context, r *run.Run) (*etcdclient.Client, error) {
	if err := r.Open(ctx, r.Machines(spec.Machine.IsCore)); err != nil {
		return nil, err
	}
	r.WarnOfUnreachable()
	if len(r.Survey.Keys.Etcd.Key) == 0 {
		return nil, errors.New("no reachable host has the key of an etcd CA, so there is no etcd to ask")
	}
	return r.Survey.EtcdClient()
}

// EtcdStatus reports on etcd's members. It does not need the API.
func EtcdStatus(ctx context.Context, s *run.Session) (*etcd.Report, error) {
	r := s.NewRun()
	client, err := openEtcd(ctx, r)
	if err != nil {
		return nil, err
	}
	return etcd.Status(ctx, r.State, client), ctx.Err()
}

// Defragment shrinks each member's database in turn, and lifts the alarm NOSPACE.
func Defragment(ctx context.Context, s *run.Session) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		if r.Limit != nil {
			return spec.Usage(errors.New("etcd defrag does not take --limit: the alarm is lifted only once every member has room"))
		}
		if err := r.RefuseTags("etcd defrag"); err != nil {
			return err
		}
		client, err := openEtcd(ctx, r)
		if err != nil {
			return err
		}
		what := "It defragments one etcd member at a time, the leader last. A member serves nobody meanwhile."
		if voters, _ := r.Live.Etcd.Voters(); voters > 0 && voters < 3 {
			what += fmt.Sprintf(" With %s, the API pauses.", prose.Count(voters, "member"))
		}
		if err := r.Confirm(!r.UI.Interactive(), what); err != nil {
			return err
		}
		return r.Execute(ctx, []engine.Node{{Name: "etcd/defrag", Steps: graph.Do(etcd.Defragment(r.State, client))}}, r.Options())
	})
}
