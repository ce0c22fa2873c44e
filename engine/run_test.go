package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestInvalidGraphs(t *testing.T) {
	for want, nodes := range map[string][]Node{
		"a on h was added twice":                    {node("a", "h", nil), node("a", "h", nil)},
		"a on h needs b on h, which does not exist": {node("a", "h", nil, After("b")), node("b", "i", nil)},
		"a on h needs b, which does not exist":      {node("a", "h", nil, AfterAny("b"))},
		"a cycle: a on h needs b needs a on h":      {node("a", "h", nil, AfterAll("b")), node("b", "", nil, AfterSettled("a"))},
	} {
		var g Graph
		g.Add(nodes...)
		_, err := Run(t.Context(), &g, Options{})
		if wantError(t, err, want); !errors.Is(err, ErrInvalidGraph) {
			t.Errorf("%v is not ErrInvalidGraph", err)
		}
	}
	play(t, func(s *scene) { s.want(s.run(), "", Counts{}) })
}

func TestATagThatSelectsNothingWarns(t *testing.T) {
	var g Graph
	g.Add(Node{Name: "a", Tags: []string{"etcd", "dns"}})
	var said []string
	_, err := Run(t.Context(), &g, Options{Tags: []string{"helm"}, SkipTags: []string{"multus"}, Events: func(e Event) { said = append(said, e.Message) }})
	if diff := cmp.Diff([]string{"no step of this run has the tag helm"}, said); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestAnUnchangedHostCostsOneCommand(t *testing.T) {
	play(t, func(s *scene) {
		s.Connect = func(host string) Conn {
			return funcConn{exec: func(context.Context, Command) (Result, error) {
				s.note(host)
				return Result{Stdout: []byte("1 /f\x00")}, nil
			}}
		}
		stat := StepFunc(func(ctx context.Context, h Observer) ([]Change, error) { _, err := h.Stat(ctx, "/f"); return nil, err })
		first := Node{Name: "a", Host: "h", Steps: []Step{stat, stat}, Roll: &Roll{Before: []Step{stat}, After: []Step{stat}}}
		s.want(s.run(first, node("b", "h", stat, After("a")), node("c", "h", stat, After("b"))), "h@0", Counts{OK: 3})
	})
}

func TestPlansAgainOnlyDownstreamOfAChange(t *testing.T) {
	for _, kind := range []Kind{Plain, Wait} {
		play(t, func(s *scene) {
			look := func(name string) Step {
				return StepFunc(func(context.Context, Observer) ([]Change, error) { s.note(name); return nil, nil })
			}
			slow := StepFunc(func(context.Context, Observer) ([]Change, error) { time.Sleep(time.Second); return nil, nil })
			first := Node{Name: "a", Host: "h", Steps: []Step{slow, s.act(kind, "a", 1, nil), look("later")}}
			recap := s.run(first, node("b", "h", converged, After("a")), node("c", "h", look("c"), After("b")), node("d", "h", look("d")))
			s.want(recap, "later@0 c@0 d@0 a@1 later@2 c@2", map[Kind]Counts{Plain: {OK: 3, Changed: 1}, Wait: {OK: 4}}[kind])
		})
	}
}

func TestNoNodeWaitsForAVoidPlan(t *testing.T) {
	play(t, func(s *scene) {
		stuck := StepFunc(func(context.Context, Observer) ([]Change, error) {
			if time.Since(s.began) == 0 {
				time.Sleep(time.Hour)
			}
			return nil, nil
		})
		recap := s.run(node("a", "h", s.act(Plain, "a", 1, nil)), node("b", "h", stuck, After("a")), node("c", "h", s.act(Plain, "c", 0, nil), After("b")))
		s.want(recap, "a@0 c@1", Counts{OK: 1, Changed: 2})
	})
}

func TestPending(t *testing.T) {
	play(t, func(s *scene) {
		var known atomic.Bool
		learn := StepFunc(func(context.Context, Observer) ([]Change, error) {
			time.Sleep(time.Second)
			known.Store(true)
			return nil, nil
		})
		use := StepFunc(func(context.Context, Observer) ([]Change, error) {
			if !known.Load() {
				return nil, ErrPending
			}
			return nil, nil
		})
		recap := s.run(Node{Name: "a", Steps: []Step{learn, use}}, node("b", "h", use, AfterAll("a")), node("c", "h", planError(ErrPending)))
		if s.want(recap, "", Counts{OK: 2, Failed: 1}); !errors.Is(recap.Err(), ErrPending) {
			s.Error(recap.Err())
		}
	})
	play(t, func(s *scene) {
		s.DryRun = true
		recap := s.run(
			Node{Name: "a", Host: "h", Steps: []Step{s.act(Plain, "a", 0, nil), planError(errBoom)}},
			node("b", "h", planError(errBoom), After("a")), node("c", "h", planError(ErrPending)), node("d", "h", planError(errBoom)))
		s.want(recap, "", Counts{Changed: 1, PendingSteps: 3, Failed: 1})
		if !(&Recap{DryRun: true, Counts: Counts{PendingSteps: 1}}).Pending() {
			s.Error("a pending step alone is not Pending")
		}
	})
}

func TestBarriersDecideAsSoonAsTheyCan(t *testing.T) {
	play(t, func(s *scene) {
		recap := s.run(
			node("m", "1", s.act(Wait, "m", 1, nil)), node("m", "2", s.act(Wait, "m", 2, errBoom)),
			node("m", "3", s.act(Wait, "m", 3, nil)), node("m", "4", s.act(Wait, "m", 4, nil)), node("m", "5", s.act(Wait, "m", 9, nil)),
			node("any", "", s.act(Wait, "any", 0, nil), AfterAny("m")), node("quorum", "", s.act(Wait, "quorum", 0, nil), AfterQuorum("m")),
			node("all", "", converged, AfterAll("m")), node("last", "", s.act(Wait, "last", 1, nil), AfterSettled("m"), AfterSettled("none")))
		s.want(recap, "m@0 m@0 m@0 m@0 m@0 any@1 quorum@4 last@9", Counts{OK: 7, Failed: 1, Skipped: 1})
		if e := s.eventsOf(EventSkipped)[0]; e.Time.Sub(s.began) != 2*time.Second || e.Message != "m on 2 failed" {
			s.Errorf("%+v", e)
		}
		want := []Timing{{"5", "m", Seconds(9 * time.Second)}, {"", "last", Seconds(time.Second)}}
		if !cmp.Equal(recap.CriticalPath, want) || !cmp.Equal(recap.Slowest[:2], want) {
			s.Errorf("critical path %v, slowest %v", recap.CriticalPath, recap.Slowest)
		}
	})
}

func TestUnreachable(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		play(t, func(s *scene) {
			s.DryRun = dryRun
			s.Connect = func(string) Conn {
				return funcConn{exec: func(context.Context, Command) (Result, error) { return Result{}, ErrUnreachable }}
			}
			ask := Until("it", time.Hour, func(ctx context.Context, h Observer) error { _, err := h.Query(ctx, Command{}); return err })
			recap := s.run(node("a", "dead", ask), node("b", "dead", ask), node("c", "dead", converged, AfterAll("slow")),
				node("slow", "", s.act(Wait, "", 1, nil), AfterAll("a")), node("other", "alive", planError(ErrUnreachable)))
			s.want(recap, "", Counts{Unreachable: 1, Skipped: 3, Failed: 1})
			if len(s.eventsOf(EventUnreachable)) != 1 || recap.Hosts["alive"].Failed != 1 {
				s.Errorf("%+v", recap)
			}
		})
	}
}

func TestPanicIsAFailure(t *testing.T) {
	play(t, func(s *scene) {
		recap := s.run(node("a", "h", StepFunc(func(context.Context, Observer) ([]Change, error) { panic("oops") })),
			node("b", "h", do(Plain, func(context.Context) error { panic("oops") })), node("c", "h", converged))
		s.want(recap, "", Counts{OK: 1, Failed: 2})
		wantError(t, recap.Err(), "run_test.go")
	})
}

func TestLimitChecksDirectPrerequisites(t *testing.T) {
	play(t, func(s *scene) {
		s.Limit = []string{"in"}
		recap := s.run(node("deep", "out", s.act(Plain, "deep", 0, nil)),
			Node{Name: "up", Host: "out", Needs: []Need{After("deep")}, Steps: []Step{s.act(Bookkeeping, "stamp", 0, nil), s.act(Wait, "wait", 1, nil)}},
			node("drifted", "out", s.act(Plain, "drifted", 0, nil)), node("cluster", "", s.act(Plain, "cluster", 0, nil)),
			node("a", "in", s.act(Plain, "a", 0, nil), AfterAll("up")), node("b", "in", converged, AfterAll("drifted")))
		s.want(recap, "wait@0 cluster@0 a@1", Counts{OK: 1, Changed: 2, Failed: 1, Skipped: 1})
		wantError(t, recap.Err(), "out is outside --limit, but needs a change first (do it)")
	})
}

func TestOrderHoldsAcrossASkippedNode(t *testing.T) {
	play(t, func(s *scene) {
		s.Tags, s.SkipTags = []string{"c"}, []string{"b"}
		tagged := func(name, tag string, needs ...Need) Node {
			return Node{Name: name, Host: "h", Tags: []string{tag}, Needs: needs, Steps: []Step{s.act(Plain, name, 1, nil)}}
		}
		recap := s.run(tagged("a", "a"), tagged("b", "b", After("a")), tagged("c", "c", After("b")),
			tagged("d", "d"), tagged("e", TagAlways, AfterSettled("d")))
		s.want(recap, "a@0 c@1 e@0", Counts{Changed: 3})
	})
}

func TestLock(t *testing.T) {
	play(t, func(s *scene) {
		var link chan struct{}
		s.Holder = "me"
		s.Connect = func(host string) Conn {
			return funcConn{lock: func(holder string) (<-chan struct{}, error) {
				if host == "taken" {
					return nil, &LockedError{Host: host, Holder: "you"}
				}
				s.note(holder)
				link = make(chan struct{})
				return link, nil
			}}
		}
		reboot := do(Plain, func(context.Context) error { time.Sleep(time.Second); close(link); return nil })
		recap := s.run(Node{Name: "a", Host: "h", Steps: []Step{s.act(Wait, "w", 1, nil), s.act(Plain, "a", 1, nil), reboot, s.act(Plain, "b", 0, nil)}},
			node("a", "taken", s.act(Plain, "never", 0, nil)))
		if s.want(recap, "w@0 me@1 a@1 me@3 b@3", Counts{Changed: 3, Failed: 1}); !errors.As(recap.Err(), new(*LockedError)) {
			s.Error(recap.Err())
		}
	})
}

func TestInterruptAndAbandon(t *testing.T) {
	play(t, func(s *scene) {
		s.interruptAfter(time.Second)
		recap := s.run(node("wait", "h", Until("ever", time.Hour, never)),
			Node{Name: "a", Host: "h", Steps: []Step{s.act(Plain, "a", 2, nil), s.act(Plain, "b", 0, nil)}})
		if s.want(recap, "a@0", Counts{Changed: 1, Skipped: 2}); !recap.Interrupted || recap.Elapsed != Seconds(2*time.Second) {
			s.Errorf("%+v", recap)
		}
	})
	play(t, func(s *scene) {
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		var g Graph
		g.Add(node("deaf", "h", s.act(Plain, "deaf", 9, nil)))
		recap, err := Run(ctx, &g, s.Options)
		must(t, err)
		time.Sleep(time.Minute)
		if s.want(recap, "deaf@0", Counts{Skipped: 1}); !recap.Interrupted || recap.Elapsed != Seconds(time.Second) || len(s.events) != 2 {
			s.Errorf("%+v %+v", recap, s.events)
		}
	})
}

func TestRedactsEventsAndFailures(t *testing.T) {
	play(t, func(s *scene) {
		s.Redact = strings.NewReplacer("boom", "***").Replace
		leak := StepFunc(func(ctx context.Context, _ Observer) ([]Change, error) {
			Warn(ctx, "boom")
			Warn(ctx, "boom")
			return []Change{{Summary: "boom", Diff: "boom", Apply: func(context.Context, Target) error { return nil }}}, nil
		})
		recap := s.run(Node{Name: "a", Host: "h", Steps: []Step{leak, Until("boom", time.Second, never)}})
		text, err := json.Marshal([]any{s.events, recap, recap.Err().Error(), recap.Failures[0].Err.Error()})
		if err != nil || strings.Contains(string(text), "boom") || !errors.Is(recap.Err(), errBoom) || len(s.eventsOf(EventWarning)) != 1 {
			s.Errorf("%s, %v", text, err)
		}
	})
}

func TestRecapMergesAndMarshals(t *testing.T) {
	var all, hop Recap
	all.Fail("h", "survey", ErrUnreachable)
	hop.Fail("h", "etcd", ErrUnreachable)
	hop.Fail("", "dns", errBoom)
	hop.Elapsed = Seconds(1500 * time.Millisecond)
	all.Merge(&hop)
	got, err := json.Marshal(all)
	must(t, err)
	want := `{"event":"recap","ok":0,"changed":0,"failed":1,"skipped":0,"unreachable":1,"pending":0,` +
		`"hosts":{"h":{"ok":0,"changed":0,"failed":0,"skipped":0,"unreachable":1,"pending":0}},` +
		`"cluster":{"ok":0,"changed":0,"failed":1,"skipped":0,"unreachable":0,"pending":0},"slowest":[],"critical_path":[],` +
		`"failures":[{"host":"h","step":"survey","error":"unreachable","unreachable":true},{"step":"dns","error":"boom"}],` +
		`"interrupted":false,"dry_run":false,"elapsed":1.5}`
	if string(got) != want {
		t.Error(cmp.Diff(want, string(got)))
	}
	var back Recap
	if err := json.Unmarshal(got, &back); err != nil || back.Counts != all.Counts || back.Elapsed != all.Elapsed {
		t.Errorf("%+v, %v", back, err)
	}
}

// BenchmarkSchedule runs 30 nodes a host: chains, barriers and a roll.
func BenchmarkSchedule(b *testing.B) {
	for _, changing := range []bool{false, true} {
		for _, hosts := range []int{500, 5000} {
			b.Run(fmt.Sprintf("changing=%t/hosts=%d", changing, hosts), func(b *testing.B) {
				step := converged
				if changing {
					step = StepFunc(func(context.Context, Observer) ([]Change, error) {
						return []Change{{Kind: Disruptive, Apply: func(context.Context, Target) error { return nil }}}, nil
					})
				}
				var g Graph
				roll := &Roll{Budgets: []*Budget{{Size: hosts / 5, Canary: true}}}
				for h := range hosts {
					for i := range 30 {
						n := node(fmt.Sprint(i), fmt.Sprint("h", h), step)
						if i%10 != 0 {
							n.Needs = []Need{After(fmt.Sprint(i - 1))}
						} else if i > 0 {
							n.Needs, n.Roll = []Need{AfterAll(fmt.Sprint(i - 1))}, roll
						}
						g.Add(n)
					}
				}
				for b.Loop() {
					recap, err := Run(b.Context(), &g, Options{Connect: func(string) Conn { return funcConn{} }, Events: func(Event) {}})
					if err != nil || recap.OK+recap.Changed != 30*hosts {
						b.Fatal(recap.Counts, err)
					}
				}
			})
		}
	}
}
