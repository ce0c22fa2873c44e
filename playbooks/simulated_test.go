package playbooks_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/preflight"
)

// simulated answers every command at once. A guard fails, so that each step has a change to apply.
type simulated struct {
	engine.Conn
	applied *atomic.Int64
}

func (s simulated) Exec(_ context.Context, cmd engine.Command) (engine.Result, error) {
	if cmd.Script == "false" {
		return engine.Result{Status: 1}, nil
	}
	s.applied.Add(1)
	return engine.Result{}, nil
}

func (simulated) Lock(context.Context, string) (<-chan struct{}, error) { return nil, nil }

// simulate loads and checks an inventory of that many hosts, and builds the real graphs that check and install them.
// It runs these with their edges, rolls and output, each host's node being one look and one change.
func simulate(t testing.TB, hosts int) {
	w := blank(t, roster{"cp1 cp2 cp3", "cp1 cp2 cp3", fmt.Sprintf("w[1:%d]", hosts-3), "kube_pods_subnet: 10.128.0.0/10\nkube_service_addresses: 10.96.0.0/16\n"})
	testkit.Fails(t, w.Identify())
	c := w.spec()
	testkit.Fails(t, playbooks.PrepareNewCluster(w.State, c))
	var applied atomic.Int64
	o, want := w.Options(), 0
	o.Connect = func(string) engine.Conn { return simulated{applied: &applied} }
	step := graph.Do(steps.Command{Summary: "change something", Unless: engine.Sh("false"), Run: engine.Sh("true")})
	schedule := func(nodes []engine.Node) {
		for i := range nodes {
			if nodes[i].Steps = nil; nodes[i].Host != "" {
				nodes[i].Steps, want = step, want+1
			}
			if roll := nodes[i].Roll; roll != nil {
				roll.Before, roll.After = nil, nil
			}
		}
		testkit.Fails(t, w.Perform(t.Context(), nodes, o))
	}
	schedule(preflight.Nodes(c, preflight.Options{Hosts: c.Hosts}))
	schedule(testkit.Must(playbooks.ClusterGraph(w.Run, c)))
	testkit.Same(t, int(applied.Load()), want)
	testkit.Same(t, len(w.Recap.Hosts), hosts)
	testkit.Same(t, strings.Count(w.said.String(), "changed:"), want)
}

func TestAHundredHostsAreScheduled(t *testing.T) { simulate(t, 100) }

func BenchmarkSimulated(b *testing.B) {
	for _, hosts := range []int{500, 5000} {
		b.Run(strconv.Itoa(hosts), func(b *testing.B) {
			for b.Loop() {
				simulate(b, hosts)
			}
		})
	}
}
