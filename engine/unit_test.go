package engine

import (
	"context"
	"errors"
	"testing"
	"time"
)

func rolled(name, host string, budget *Budget, steps ...Step) Node {
	return Node{Name: name, Host: host, Steps: steps, Roll: &Roll{Budgets: []*Budget{budget}}}
}

// between plans step only during that span of the scene's seconds.
func (s *scene) between(from, to time.Duration, step Step) Step {
	return StepFunc(func(ctx context.Context, h Observer) ([]Change, error) {
		if now := time.Since(s.began) / time.Second; now < from || now >= to {
			return nil, nil
		}
		return step.Plan(ctx, h)
	})
}

func TestCanaryThenSizeInGraphOrder(t *testing.T) {
	play(t, func(s *scene) {
		budget := &Budget{Name: "nodes", Size: 2, Canary: true}
		var nodes []Node
		for _, h := range []string{"e", "d", "c", "b", "a"} {
			nodes = append(nodes, rolled("r", h, budget, s.act(Disruptive, h, 1, nil)))
		}
		recap := s.run(nodes...)
		s.want(recap, "e@0 d@1 c@1 b@2 a@2", Counts{Changed: 5})
		if recap.Slowest[0].Duration != Seconds(time.Second) || len(recap.CriticalPath) != 3 {
			s.Errorf("slowest %v, critical path %v", recap.Slowest, recap.CriticalPath)
		}
	})
}

func TestRepairGoesFirstButAWaitDoesNot(t *testing.T) {
	play(t, func(s *scene) {
		budget := &Budget{Size: 1}
		recap := s.run(rolled("r", "a", budget, s.act(Disruptive, "restart", 1, nil)),
			rolled("r", "b", budget, s.act(Plain, "repair", 1, nil), s.act(Wait, "verify", 1, nil)),
			rolled("r", "c", budget, s.act(Wait, "wait", 9, nil)))
		s.want(recap, "repair@0 wait@0 verify@1 restart@2", Counts{OK: 1, Changed: 2})
	})
}

func TestUnitIsSkippedIfNothingDisruptiveIsLeft(t *testing.T) {
	play(t, func(s *scene) {
		budget := &Budget{Size: 1}
		late := rolled("r", "b", budget, s.between(0, 1, s.act(Disruptive, "b", 1, nil)))
		late.Roll.Before = []Step{s.act(Plain, "drain", 0, nil)}
		recap := s.run(rolled("r", "a", budget, s.act(Disruptive, "a", 1, nil)), late, rolled("r", "c", budget, s.act(Disruptive, "c", 1, nil)))
		s.want(recap, "a@0 c@1", Counts{OK: 1, Changed: 2})
	})
}

func TestUnitBeginsWhereDisruptionShows(t *testing.T) {
	play(t, func(s *scene) {
		n := rolled("r", "a", &Budget{}, s.act(Plain, "one", 1, nil), s.act(Plain, "two", 1, nil), s.between(1, 99, s.act(Disruptive, "restart", 1, nil)))
		n.Roll.Before, n.Roll.After = []Step{s.act(Plain, "drain", 1, nil)}, []Step{s.act(Plain, "uncordon", 1, nil)}
		s.want(s.run(n), "one@0 drain@1 two@2 restart@3 uncordon@4", Counts{Changed: 5})
	})
}

func TestFailedUnitRunsAfterAndStopsTheRoll(t *testing.T) {
	play(t, func(s *scene) {
		budget := &Budget{Size: 1}
		bad := rolled("r", "a", budget, s.act(Disruptive, "a", 1, errBoom))
		bad.Roll.After = []Step{s.act(Plain, "uncordon", 1, ErrPending)}
		recap := s.run(bad, rolled("r", "b", budget, s.act(Disruptive, "b", 1, nil)), rolled("r", "c", budget, converged))
		s.want(recap, "a@0 uncordon@1", Counts{OK: 1, Failed: 1, Skipped: 1})
		if !errors.Is(recap.Err(), errBoom) || !errors.Is(recap.Err(), ErrPending) {
			s.Error(recap.Err())
		}
	})
}

func TestAfterWithoutAUnitWaitsForTheHostsUnit(t *testing.T) {
	play(t, func(s *scene) {
		idle := rolled("idle", "h", &Budget{}, s.act(Wait, "wait", 1, nil))
		idle.Roll.After = []Step{s.act(Plain, "uncordon", 0, nil)}
		s.want(s.run(idle, rolled("busy", "h", &Budget{}, s.act(Disruptive, "restart", 5, nil))), "wait@0 restart@0 uncordon@5", Counts{Changed: 2})
	})
}

func TestInterruptEndsAGateButNotAVerify(t *testing.T) {
	play(t, func(s *scene) {
		s.interruptAfter(time.Second)
		gated := rolled("r", "a", &Budget{}, s.act(Disruptive, "a", 0, nil))
		gated.Roll.Before = []Step{Until("health", time.Hour, never)}
		begun := rolled("r", "b", &Budget{}, s.act(Disruptive, "b", 0, nil), Until("health", 3*time.Second, never))
		begun.Roll.After = []Step{s.act(Plain, "uncordon", 0, nil)}
		s.want(s.run(gated, begun), "b@0 uncordon@3", Counts{Changed: 2, Failed: 1, Skipped: 1})
	})
}

func TestDryRunShowsTheDrainOnlyBeforeDisruption(t *testing.T) {
	play(t, func(s *scene) {
		s.DryRun = true
		roll := &Roll{Before: []Step{s.act(Plain, "drain", 0, nil)}}
		recap := s.run(Node{Name: "r", Host: "a", Roll: roll, Steps: []Step{s.act(Disruptive, "a", 0, nil)}},
			Node{Name: "r", Host: "b", Roll: roll, Steps: []Step{s.act(Plain, "b", 0, nil)}})
		if s.want(recap, "", Counts{Changed: 3}); recap.Hosts["a"].Changed != 2 {
			s.Errorf("%+v", recap.Hosts)
		}
	})
}

func TestAfterRunsWhenTheUnitHasLostItsHost(t *testing.T) {
	play(t, func(s *scene) {
		link := make(chan struct{})
		s.Connect = func(string) Conn {
			return funcConn{lock: func(string) (<-chan struct{}, error) {
				select {
				case <-link:
					return nil, ErrUnreachable
				default:
					return link, nil
				}
			}}
		}
		n := rolled("r", "h", &Budget{}, do(Disruptive, func(context.Context) error { close(link); return nil }), s.act(Plain, "never", 0, nil))
		n.Roll.After = []Step{s.act(Plain, "uncordon", 0, nil)}
		s.want(s.run(n), "uncordon@0", Counts{Changed: 2, Unreachable: 1})
	})
}

func TestALockThatNeverHoldsEndsTheNode(t *testing.T) {
	play(t, func(s *scene) {
		link := make(chan struct{})
		close(link)
		s.Connect = func(string) Conn { return funcConn{lock: func(string) (<-chan struct{}, error) { return link, nil }} }
		recap := s.run(Node{Name: "a", Host: "h", Steps: []Step{s.act(Plain, "one", 0, nil), s.act(Plain, "two", 0, nil)}})
		s.want(recap, "one@0", Counts{Changed: 1, Failed: 1})
		wantError(t, recap.Err(), "the run lock was lost")
	})
}
