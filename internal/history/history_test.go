package history

import (
	"fmt"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/testkit"
)

func newHost(t *testing.T) *stepstest.Sandbox {
	return stepstest.New(t, "dd", "head", "tail", "sort", "awk", "wc", "find", "xargs", "flock", "ls", "sed", "tac", "seq", "touch", "truncate")
}

// record stores a run with one change.
func record(t *testing.T, c Cluster, id, outcome string, hosts ...engine.Target) {
	r := NewRecorder(func() Start { return Start{ID: id, Operator: "alice"} })
	r.Begin(c, hosts)
	r.Add(engine.Event{Host: "worker1", Step: "kubelet", Summary: "restart in " + id})
	testkit.Fails(t, r.Finish(End{Outcome: outcome}))
}

func outcomes(t *testing.T, c Cluster, hosts ...engine.Target) (all []string) {
	for _, r := range testkit.Must(testkit.Must(Open(t.Context(), c, hosts)).Runs(t.Context())) {
		all = append(all, fmt.Sprint(r.ID, " ", r.Outcome, " ", r.Changed))
	}
	return all
}

func TestANewControlPlaneGetsTheEarlierRunsOfItsOwnCluster(t *testing.T) {
	old, blank := newHost(t), newHost(t)
	record(t, Cluster{"earlier"}, "1", Succeeded, old)
	record(t, Cluster{"first"}, "2", Failed, old)
	rotated := Cluster{"second", "first"}
	record(t, rotated, "3", Succeeded, old, blank)
	testkit.Same(t, outcomes(t, rotated, blank), []string{"2 failed 1", "3 succeeded 1"})
	testkit.Same(t, outcomes(t, nil, old), []string{"1 succeeded 1", "2 failed 1", "3 succeeded 1"})
}

func TestARunWhoseFileIsCutWasKilled(t *testing.T) {
	host := newHost(t)
	record(t, nil, "1", Succeeded, host)
	host.Sh("truncate -s -9 " + Dir + "/*")
	r := testkit.Must(testkit.Must(Open(t.Context(), nil, []engine.Target{host})).Run(t.Context(), "1"))
	testkit.Same(t, []string{r.Outcome, r.Changes[0].Summary}, []string{Killed, "restart in 1"})
	testkit.Same(t, outcomes(t, nil, host), []string{"1 killed 1"})
}

func TestTheOldestRunsAreDeleted(t *testing.T) {
	host := newHost(t)
	host.Sh(fmt.Sprintf("mkdir -p %s; cd %[1]s; for n in $(seq 1001 %d); do echo > $n.none.jsonl; done", Dir, 1000+keptRuns))
	record(t, nil, "3000", Succeeded, host)
	host.Want("ls "+Dir+" | wc -l; ls "+Dir+" | head -n 1", fmt.Sprint(keptRuns, "\n1002.none.jsonl"))
	host.Sh(fmt.Sprintf("truncate -s %d %s/2000.none.jsonl", keptBytes, Dir))
	record(t, nil, "3001", Succeeded, host)
	host.Want("ls "+Dir, "3000.none.jsonl\n3001.none.jsonl")
}
