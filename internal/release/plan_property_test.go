package release

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// The rules below restate the projects' policies without the planner's tables.

func allowedLag(kubelet Version) int {
	if kubelet.Minor >= 25 {
		return 3
	}
	return 2
}

func legalContainerdStep(from, to Version) bool {
	jumps := []string{"1.6>2.0", "1.7>2.0", "1.7>2.3"}
	return (from.Major == to.Major && to.Minor-from.Minor <= 1) || slices.Contains(jumps, from.Line()+">"+to.Line())
}

func legalEtcdStep(oldestMember, to Version) bool {
	minimum := map[int]Version{6: {3, 5, 32}, 7: {3, 6, 11}}
	return to.Minor-oldestMember.Minor <= 1 && !oldestMember.Before(minimum[to.Minor])
}

type failer interface{ Fatalf(string, ...any) }

// change is one restart.
type change struct {
	Host, Component string
	To              Version
}

// simulate carries a plan out one restart at a time, holds each against the rules,
// and returns the restarts and the state after each.
func simulate(t failer, s State, hops []Hop) (changes []change, states []State) {
	s.Hosts = slices.Clone(s.Hosts)
	index := map[string]int{}
	for i, h := range s.Hosts {
		index[h.Name] = i
	}
	set := func(host, component string, field *Version, to Version, legal bool) {
		if !legal || !field.Before(to) {
			t.Fatalf("%s on %q may not go from %s to %s in %+v\n%q", component, host, *field, to, s, outline(hops))
		}
		*field = to
		snapshot := s
		snapshot.Hosts = slices.Clone(s.Hosts)
		changes, states = append(changes, change{host, component, to}), append(states, snapshot)
	}
	oldestAPI := func() Version { oldest, _ := s.span(func(h Host) Version { return h.APIServer }); return oldest }
	allKubeletsReach := func(to Version) bool {
		return !slices.ContainsFunc(s.Hosts, func(h Host) bool {
			return !h.Kubelet.IsZero() && to.Minor-h.Kubelet.Minor > allowedLag(h.Kubelet)
		})
	}
	for _, hop := range hops {
		if from, _ := s.span(Host.controlPlane); hop.From != from || hop.Components.Kubernetes != hop.To || hop.ControlPlaneMoves != (hop.From != hop.To) {
			t.Fatalf("the control plane is at %s, but the hop is %+v", from, hop)
		}
		predicted, before := s.after(hop), len(changes)
		for _, step := range hop.EtcdSteps {
			for i := range s.Hosts {
				if h := &s.Hosts[i]; !h.Etcd.IsZero() && h.Etcd.Before(step) {
					oldest, _ := s.span(func(h Host) Version { return h.Etcd })
					set(h.Name, "etcd", &h.Etcd, step, oldest.SameLine(step) || legalEtcdStep(oldest, step))
				}
			}
		}
		for _, name := range hop.ControlPlanes {
			h := &s.Hosts[index[name]]
			if h.APIServer.Before(hop.To) {
				set(name, "apiserver", &h.APIServer, hop.To, hop.To.Minor-oldestAPI().Minor <= 1 && allKubeletsReach(hop.To))
			}
			if h.Scheduler.Before(hop.To) && !h.Scheduler.IsZero() {
				set(name, "scheduler", &h.Scheduler, hop.To, true)
			}
		}
		for _, n := range hop.Nodes {
			h := &s.Hosts[index[n.Name]]
			for _, step := range n.ContainerdSteps {
				set(n.Name, "containerd", &h.Containerd, step, legalContainerdStep(h.Containerd, step))
			}
			if n.KubeletMoves {
				sharesCRI := h.Containerd.IsZero() || ((hop.To.Minor >= 23 || h.Containerd.Major < 2) && (hop.To.Minor < 26 || h.Containerd.AtLeast(1, 6)))
				set(n.Name, "kubelet", &h.Kubelet, hop.To, !oldestAPI().Before(hop.To) && sharesCRI)
			}
		}
		if !s.KubeProxy.IsZero() && s.KubeProxy.Before(hop.To) {
			set("", "kube-proxy", &s.KubeProxy, hop.To, !oldestAPI().Before(hop.To))
		}
		if len(changes) == before {
			t.Fatalf("the hop to %s changes nothing: %q", hop.To, outline(hops))
		}
		if !slices.Equal(predicted.Hosts, s.Hosts) || predicted.KubeProxy != s.KubeProxy {
			t.Fatalf("After disagrees with the hop's steps:\n%s", cmp.Diff(predicted, s))
		}
	}
	return changes, states
}

// fewestDrains searches every schedule for a kubelet under a control plane that goes from one minor to another.
func fewestDrains(kubelet Version, controlPlane int, target Version) int {
	if kubelet == target {
		return 0
	}
	const impossible = 99
	best := map[int]int{}
	var from func(minor int) int
	from = func(minor int) int {
		limit := minor + allowedLag(Version{1, minor, 0})
		if limit >= target.Minor {
			return 1
		}
		if _, done := best[minor]; !done {
			best[minor] = impossible
			for next := max(minor+1, controlPlane); next <= max(limit, controlPlane); next++ {
				best[minor] = min(best[minor], 1+from(next))
			}
		}
		return best[minor]
	}
	return from(kubelet.Minor)
}

// verify checks a whole plan: every restart is legal, it arrives, and no worker is drained more than it must be.
func verify(t failer, start State, req Request) ([]change, []State) {
	plan, err := Upgrade(start, req)
	if err != nil {
		t.Fatalf("%v\n%+v", err, start)
	}
	changes, states := simulate(t, start, plan.Hops)
	end := start
	if len(states) > 0 {
		end = states[len(states)-1]
	}
	target, _ := For(req.To)
	target, _ = target.Pin(req.Pins)
	oldestEtcd, newestEtcd := end.span(func(h Host) Version { return h.Etcd })
	for i, h := range end.Hosts {
		behind := func(have, want Version) bool { return !have.IsZero() && have.Before(want) }
		if behind(h.controlPlane(), req.To) || behind(h.Kubelet, req.To) || behind(end.KubeProxy, req.To) ||
			behind(h.Etcd, target.Etcd) || behind(h.Containerd, target.Containerd) || oldestEtcd != newestEtcd {
			t.Fatalf("%s has not arrived at %s: %+v", h.Name, req.To, end)
		}
		if h.isControlPlane() || h.Kubelet.IsZero() {
			continue
		}
		drains := 0
		for _, hop := range plan.Hops {
			if slices.ContainsFunc(hop.Nodes, func(n Node) bool { return n.Name == h.Name && n.Moves() }) {
				drains++
			}
		}
		want := fewestDrains(start.Hosts[i].Kubelet, plan.From.Minor, req.To)
		if want == 0 && h.Containerd != start.Hosts[i].Containerd {
			want = 1
		}
		if drains != want {
			t.Fatalf("%s is drained %d times, where %d will do: %q", h.Name, drains, want, outline(plan.Hops))
		}
	}
	if again, err := Upgrade(end, req); err != nil || len(again.Hops) > 0 {
		t.Fatalf("after the plan there is still %q, %v", outline(again.Hops), err)
	}
	return changes, states
}

// resume checks that a plan made after any restart reaches the same end, by none but the restarts that were left.
func resume(t failer, changes []change, states []State, done int, req Request) {
	plan, err := Upgrade(states[done], req)
	if err != nil {
		t.Fatalf("after %+v: %v", changes[done], err)
	}
	rest, later := simulate(t, states[done], plan.Hops)
	left := changes[done+1:]
	for _, c := range rest {
		if !slices.Contains(left, c) {
			t.Fatalf("after %+v, %+v is not among what was left (-left +got):\n%s", changes[done], c, cmp.Diff(left, rest))
		}
	}
	got, want := append([]State{states[done]}, later...)[len(later)], states[len(states)-1]
	if !slices.Equal(got.Hosts, want.Hosts) || got.KubeProxy != want.KubeProxy {
		t.Fatalf("after %+v the end differs:\n%s", changes[done], cmp.Diff(want, got))
	}
}

func TestEveryPairOfVersions(t *testing.T) {
	for _, from := range All() {
		for _, to := range All() {
			start, err := Uniform(from.Kubernetes, Pins{})
			if err != nil {
				t.Fatal(err)
			}
			req := Request{To: to.Kubernetes}
			if to.Kubernetes.Before(from.Kubernetes) {
				_, err := Upgrade(start, req)
				wantError(t, err, "downgrade")
				continue
			}
			changes, states := verify(t, start, req)
			for done := range min(len(changes), 12) {
				resume(t, changes, states, done, req)
			}
		}
	}
}

// mixed draws a cluster as interrupted runs and other tools leave them, and a request that it can meet.
func mixed(t *rapid.T) (State, Request) {
	first, last := releases[0].Kubernetes.Minor, Newest().Minor
	between := func(low, high int, label string) int { return rapid.IntRange(low, high).Draw(t, label) }
	base := between(first, last, "base")
	goal := between(base, last, "goal")
	patch := func(minor int) Version { return Version{1, minor, between(0, 2, "patch")} }
	defaults, _ := For(Version{1, base, 0})
	etcdLine := between(max(2, defaults.Etcd.Minor-1), defaults.Etcd.Minor, "etcd line")
	runtimes := slices.DeleteFunc(versions("1.4.9,1.5.8,1.6.20,1.7.13,1.7.99,2.0.2,2.2.10"), func(c Version) bool { return base < 26 && c.Major > 1 })
	runtime := rapid.SampledFrom(append(runtimes, Version{}))

	var s State
	for i := range between(1, 3, "control planes") {
		h := Host{Name: fmt.Sprint("cp", i), APIServer: patch(base), Kubelet: patch(base - between(0, 1, "lag")), Containerd: runtime.Draw(t, "runtime")}
		if i > 0 {
			h.APIServer = patch(between(base, min(base+1, goal), "ahead"))
		}
		if rapid.Bool().Draw(t, "scheduler seen") {
			h.Scheduler = h.APIServer
		}
		s.Hosts = append(s.Hosts, h)
	}
	for i := range between(0, 3, "members") {
		s.Hosts = append(s.Hosts, Host{Name: fmt.Sprint("etcd", i), Etcd: Version{3, etcdLine, between(0, 50, "etcd patch")}})
	}
	for i := range between(0, 3, "workers") {
		s.Hosts = append(s.Hosts, Host{Name: fmt.Sprint("w", i), Kubelet: patch(base - between(0, 2, "lag")), Containerd: runtime.Draw(t, "runtime")})
	}
	if rapid.Bool().Draw(t, "kube-proxy") {
		s.KubeProxy = patch(base - between(0, 1, "lag"))
	}

	req := Request{To: Version{1, goal, between(2, 3, "goal patch")}}
	if rapid.Bool().Draw(t, "via") {
		for minor := base + 1; minor < goal; minor++ {
			req.Via = append(req.Via, patch(minor))
		}
	}
	for i, h := range s.Hosts { // no cluster before 1.24 can be running the last builds of etcd 3.5
		if ceiling := v("3.5.34"); base < 24 && !h.Etcd.Before(ceiling) {
			s.Hosts[i].Etcd = v("3.5.33")
		}
	}
	if target, _ := For(Version{1, goal, 0}); rapid.Bool().Draw(t, "etcd pinned") {
		if pin := (Version{3, between(etcdLine, 7, "pinned line"), 50}); target.supportsEtcd(pin) {
			req.Pins.Etcd = pin
		}
	}
	if goal >= 26 && rapid.Bool().Draw(t, "containerd pinned") {
		req.Pins.Containerd = rapid.SampledFrom(versions("2.2.10,2.3.4,2.4.2")).Draw(t, "pin")
	}
	return s, req
}

func TestMixedStates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start, req := mixed(t)
		untouched := slices.Clone(start.Hosts)
		changes, states := verify(t, start, req)
		for done := range changes {
			resume(t, changes, states, done, req)
		}
		if !slices.Equal(untouched, start.Hosts) {
			t.Fatalf("Upgrade changed its input")
		}
	})
}

func TestLimitIsKeptOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start, req := mixed(t)
		for _, h := range start.Hosts {
			if rapid.IntRange(0, 3).Draw(t, "left out") < 3 {
				req.Limit = append(req.Limit, h.Name)
			}
		}
		plan, err := Upgrade(start, req)
		if err != nil {
			if len(req.Limit) == 0 || len(req.Limit) == len(start.Hosts) {
				t.Fatalf("refused although every host may change: %v", err)
			}
			return
		}
		changes, states := simulate(t, start, plan.Hops)
		for _, c := range changes {
			if c.Host != "" && len(req.Limit) > 0 && !slices.Contains(req.Limit, c.Host) {
				t.Fatalf("%+v is outside the limit %v", c, req.Limit)
			}
		}
		if len(states) > 0 {
			verify(t, states[len(states)-1], Request{To: req.To, Via: req.Via, Pins: req.Pins})
		}
	})
}
