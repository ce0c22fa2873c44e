package release

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spray/spray/internal/prose"
)

// State is what really runs in a cluster.
type State struct {
	Hosts []Host
	// KubeProxy and CoreDNS are the oldest that run, or zero where the add-on is not spray's to
	// upgrade. They are how a plan learns that a hop was cut short just before its end.
	KubeProxy, CoreDNS Version
}

// Host is what runs on one host. A zero Version means that the host has no such component.
type Host struct {
	Name string
	// APIServer makes the host a control plane. Where ControllerManager or Scheduler is
	// zero, it is taken to be level with the API server.
	APIServer, ControllerManager, Scheduler Version
	Kubelet, Containerd, Runc, Etcd         Version
	// Crictl and CNI are known only where another installer chose them.
	Crictl, CNI Version
}

func (h Host) isControlPlane() bool { return !h.APIServer.IsZero() }

// controlPlane returns the version that all of the host's control plane has reached.
func (h Host) controlPlane() Version {
	if !h.isControlPlane() {
		return Version{}
	}
	return Older(h.APIServer, Older(h.ControllerManager, h.Scheduler))
}

// Uniform returns the state to plan from when there are no hosts to ask: a control plane with
// etcd, and a worker, with that version's default components or the pinned ones if they are older.
func Uniform(kubernetes Version, pins Pins) (State, error) {
	r, err := For(kubernetes)
	if err != nil {
		return State{}, err
	}
	containerd := Older(r.Containerd, pins.Containerd)
	return State{
		Hosts: []Host{
			{Name: "control-plane", APIServer: kubernetes, Kubelet: kubernetes, Containerd: containerd, Etcd: Older(r.Etcd, pins.Etcd)},
			{Name: "worker", Kubelet: kubernetes, Containerd: containerd},
		},
		KubeProxy: kubernetes,
	}, nil
}

// span returns the oldest and newest of one component, or zeros if no host has it.
func (s State) span(component func(Host) Version) (oldest, newest Version) {
	for _, h := range s.Hosts {
		oldest, newest = Older(oldest, component(h)), Newer(newest, component(h))
	}
	return oldest, newest
}

// after returns the state once the hop is over.
func (s State) after(hop Hop) State {
	raise := func(v *Version, to Version) {
		if !v.IsZero() {
			*v = Newer(*v, to)
		}
	}
	nodes := make(map[string]Node, len(hop.Nodes))
	for _, n := range hop.Nodes {
		nodes[n.Name] = n
	}
	s.Hosts = slices.Clone(s.Hosts)
	for i := range s.Hosts {
		h := &s.Hosts[i]
		if len(hop.EtcdSteps) > 0 {
			raise(&h.Etcd, hop.Components.Etcd)
		}
		raise(&h.APIServer, hop.To)
		raise(&h.ControllerManager, hop.To)
		raise(&h.Scheduler, hop.To)
		raise(&h.Kubelet, nodes[h.Name].Kubelet)
		raise(&h.Containerd, nodes[h.Name].Containerd)
	}
	raise(&s.KubeProxy, hop.To)
	if !s.CoreDNS.IsZero() {
		s.CoreDNS = hop.Components.CoreDNS
	}
	return s
}

// Request is the upgrade that the user asks for.
type Request struct {
	To Version
	// Via gives the patch for every minor on the way, in order. Entries that the cluster
	// has passed are ignored, so that the same request carries on after an interruption.
	Via []Version
	// Pins are the versions to end with.
	Pins Pins
	// Limit names the only hosts that may change. Empty means all.
	Limit []string
	// Stock chooses the patches that nothing else names.
	Stock Stock
}

// Plan is the way from what runs to what was asked for.
type Plan struct {
	// From is the oldest version in the control plane.
	From     Version  `json:"from"`
	To       Version  `json:"to"`
	Hops     []Hop    `json:"hops"`
	Warnings []string `json:"warnings,omitempty"`
}

// Hop takes the cluster to one Kubernetes version, in this order: etcd, every control plane,
// the nodes, the add-ons. From equals To in a hop that only brings up what lags behind the control plane.
type Hop struct {
	From Version `json:"from"`
	To   Version `json:"to"`
	// Components are the versions in force after the hop. A Node may differ in kubelet and containerd.
	Components Components `json:"components"`
	// EtcdSteps are taken in order, each by every member that is older than it.
	EtcdSteps []Version `json:"etcdSteps,omitempty"`
	// ControlPlaneMoves says that some host's control plane is older than To; ControlPlanes names them.
	ControlPlaneMoves bool     `json:"controlPlaneMoves"`
	ControlPlanes     []string `json:"controlPlanes,omitempty"`
	// Nodes has every host with a kubelet, in the State's order, whether or not it moves.
	Nodes []Node `json:"nodes"`
}

// Node is one node's part in a hop. containerd takes its steps before the kubelet moves.
type Node struct {
	Name string `json:"name"`
	// Kubelet and Containerd are what the node runs after the hop.
	Kubelet         Version   `json:"kubelet"`
	Containerd      Version   `json:"containerd,omitzero"`
	KubeletMoves    bool      `json:"kubeletMoves"`
	ContainerdSteps []Version `json:"containerdSteps,omitempty"`
}

// Moves reports whether the hop changes the node.
func (n Node) Moves() bool { return n.KubeletMoves || len(n.ContainerdSteps) > 0 }

// Release returns the Release of the hop's To, with the hop's Components.
func (h Hop) Release() (Release, error) {
	r, err := For(h.To)
	if err != nil {
		return Release{}, err
	}
	r.Components = h.Components
	return r, nil
}

// Upgrade plans the hops from what runs to what is asked for. With nothing to do there are none.
func Upgrade(state State, req Request) (Plan, error) {
	target, err := req.Stock.For(req.To)
	if err != nil {
		return Plan{}, err
	}
	target, warnings := target.Pin(req.Pins)
	if err := target.Workable(); err != nil {
		return Plan{}, err
	}
	if err := checkRequest(state, req); err != nil {
		return Plan{}, err
	}
	stops, err := route(state, req)
	if err != nil {
		return Plan{}, err
	}

	plan := Plan{From: stops[0], To: req.To, Hops: []Hop{}, Warnings: append(warnings, skewWarnings(state)...)}
	p := planner{Request: req, limit: map[string]bool{}}
	for _, name := range req.Limit {
		p.limit[name] = true
	}
	_, furthest := state.span(func(h Host) Version { return h.APIServer })
	var legs []leg
	for i, stop := range stops {
		legs = append(legs, leg{from: stops[max(i-1, 0)], to: stop, overtaken: stop.Before(furthest)})
		if i+1 < len(stops) {
			legs[i].next = stops[i+1]
		}
	}
	// One more is needed only by a pinned etcd that the old API servers could not talk to.
	for _, l := range append(legs, leg{from: req.To, to: req.To}) {
		hop, needed, err := p.hop(state, l)
		if err != nil {
			return Plan{}, err
		}
		if needed {
			plan.Hops = append(plan.Hops, hop)
			state = state.after(hop)
		}
	}
	if left := p.leftBehind(state); len(left) > 0 {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("--limit leaves %s behind %s: upgrade again without it to finish", prose.Some(left, 5), req.To))
	}
	return plan, nil
}

type planner struct {
	Request
	limit map[string]bool
}

// leg is a hop's place on the route.
type leg struct {
	// next is zero on the last leg.
	from, to, next Version
	// overtaken says that some API server is already past to. What can wait then
	// waits for the leg that levels the control plane.
	overtaken bool
}

func (l leg) last() bool { return l.next.IsZero() }

func (p planner) mayChange(h Host) bool { return len(p.limit) == 0 || p.limit[h.Name] }

// hop plans one leg, and says whether anything calls for it.
func (p planner) hop(state State, l leg) (hop Hop, needed bool, err error) {
	defaults, err := p.Stock.For(l.to)
	if err != nil {
		return Hop{}, false, err
	}
	hop = Hop{From: l.from, To: l.to, Components: p.components(state, l, defaults)}
	if hop.ControlPlanes, err = p.controlPlanes(state, l); err != nil {
		return Hop{}, false, err
	}
	hop.ControlPlaneMoves = len(hop.ControlPlanes) > 0
	if hop.Nodes, err = p.nodes(state, l, defaults); err != nil {
		return Hop{}, false, err
	}
	needed = hop.ControlPlaneMoves || (!state.KubeProxy.IsZero() && state.KubeProxy.Before(l.to) && !l.overtaken) ||
		slices.ContainsFunc(hop.Nodes, func(n Node) bool { return n.KubeletMoves })
	// Other components that lag can wait for the next hop, if there is one.
	if !needed && !l.last() {
		return Hop{}, false, nil
	}
	if hop.EtcdSteps, hop.Components.Etcd, err = p.etcd(state, l, defaults, hop.ControlPlaneMoves); err != nil {
		return Hop{}, false, err
	}
	needed = needed || len(hop.EtcdSteps) > 0 || slices.ContainsFunc(hop.Nodes, Node.Moves) ||
		(!state.CoreDNS.IsZero() && state.CoreDNS != hop.Components.CoreDNS)
	return hop, needed, nil
}

func (p planner) components(state State, l leg, defaults Release) Components {
	r, _ := defaults.Pin(p.Pins)
	if p.Pins.CoreDNS.IsZero() || !r.supportsCoreDNS(r.CoreDNS) {
		r.CoreDNS = Newer(defaults.CoreDNS, state.CoreDNS)
	}
	var running Version
	for _, h := range state.Hosts {
		if h.isControlPlane() {
			running = Older(running, h.Containerd)
		}
		// Only a pin lowers these.
		r.Runc = cmp.Or(p.Pins.Runc, Newer(r.Runc, h.Runc))
		r.Crictl = cmp.Or(p.Pins.Crictl, Newer(r.Crictl, h.Crictl))
		r.CNI = cmp.Or(p.Pins.CNI, Newer(r.CNI, h.CNI))
	}
	r.Containerd = l.wanted(running, defaults.Containerd, p.Pins.Containerd)
	return r.Components
}

// wanted chooses the version of etcd or containerd after this leg. It never goes down. A pin that
// is ahead of the leg's own line waits for a later one, and until then only a change of line is made.
func (l leg) wanted(running, byDefault, pin Version) Version {
	switch {
	case pin.IsZero():
		return Newer(running, byDefault)
	case l.last() || !lineBefore(byDefault, pin):
		return Newer(running, pin)
	case lineBefore(running, byDefault):
		return byDefault
	}
	return running
}

func (p planner) controlPlanes(state State, l leg) ([]string, error) {
	var moving, barred []string
	for _, h := range state.Hosts {
		if h.isControlPlane() && h.controlPlane().Before(l.to) {
			moving = append(moving, h.Name)
			if !p.mayChange(h) {
				barred = append(barred, h.Name)
			}
		}
	}
	if len(barred) > 0 {
		return nil, fmt.Errorf("--limit leaves out %s, but every control plane must reach %s before any node does: add them all to --limit, or drop it",
			prose.Some(barred, 5), p.To)
	}
	return moving, nil
}

// nodes plans each node's part in a leg. A worker moves only on the last leg, or when the next would leave it too far
// behind. A newer kubelet never allows less skew, so to put each move off for as long as possible gives the fewest drains.
func (p planner) nodes(state State, l leg, defaults Release) ([]Node, error) {
	nodes := []Node{}
	var stranded []string
	var oldestStranded Version
	for _, h := range state.Hosts {
		if h.Kubelet.IsZero() {
			continue
		}
		n := Node{Name: h.Name, Kubelet: h.Kubelet, Containerd: h.Containerd}
		due := !l.last() && l.next.Minor > newestSupportedMinor(h.Kubelet)
		if due && !p.mayChange(h) {
			stranded, oldestStranded = append(stranded, h.Name), Older(oldestStranded, h.Kubelet)
		}
		if p.mayChange(h) && (due || l.last() || (h.isControlPlane() && h.Kubelet.Before(l.to) && !l.overtaken)) {
			n.Kubelet, n.KubeletMoves = Newer(h.Kubelet, l.to), h.Kubelet.Before(l.to)
			if !h.Containerd.IsZero() {
				n.Containerd = l.wanted(h.Containerd, defaults.Containerd, p.Pins.Containerd)
			}
			var err error
			if n.ContainerdSteps, err = containerdSteps(h.Containerd, n.Containerd); err != nil {
				return nil, fmt.Errorf("%s: %w; upgrade containerd there by hand, or pin it to the version that runs", h.Name, err)
			}
			n.ContainerdSteps = p.Stock.through("containerd", n.ContainerdSteps)
		}
		nodes = append(nodes, n)
	}
	if len(stranded) > 0 {
		// A control plane that cannot move at all is the better thing to report.
		if _, err := p.controlPlanes(state, leg{to: l.next}); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("--limit leaves out %s, but a kubelet at %s works with API servers up to 1.%d only: add them to --limit, or go no further than 1.%[3]d",
			prose.Some(stranded, 5), oldestStranded, newestSupportedMinor(oldestStranded))
	}
	return nodes, nil
}

// newestSupportedMinor returns the newest minor of API server, and of kube-proxy, that a kubelet works with.
func newestSupportedMinor(kubelet Version) int {
	r, err := lookup(kubelet)
	if err != nil {
		// An old worker may predate the table; no State with a newer one gets this far.
		r = releases[0]
	}
	return kubelet.Minor + r.KubeletSkew
}

// etcd returns the leg's steps and the version that results.
func (p planner) etcd(state State, l leg, defaults Release, controlPlaneMoves bool) ([]Version, Version, error) {
	oldest, newest := state.span(func(h Host) Version { return h.Etcd })
	want := l.wanted(newest, defaults.Etcd, p.Pins.Etcd)
	// etcd moves first, so it must suit the API servers before the leg as well as after it.
	running, _ := state.span(func(h Host) Version { return h.APIServer })
	if before, err := lookup(running); !defaults.supportsEtcd(want) || err == nil && !before.supportsEtcd(want) {
		want = Newer(newest, defaults.Etcd)
	}
	if controlPlaneMoves && !defaults.supportsEtcd(want) {
		defaults.Etcd = want
		return nil, Version{}, fmt.Errorf("%w; restore a snapshot onto one first", defaults.Workable())
	}
	if oldest.IsZero() {
		return nil, want, nil
	}
	var allowed, barred []string
	for _, h := range state.Hosts {
		switch {
		case h.Etcd.IsZero() || !h.Etcd.Before(want):
		case p.mayChange(h):
			allowed = append(allowed, h.Name)
		default:
			barred = append(barred, h.Name)
		}
	}
	switch {
	case len(barred) == 0:
		steps, err := etcdSteps(oldest, want)
		return p.Stock.through("etcd", steps), want, err
	case len(allowed) == 0 && (!controlPlaneMoves || oldest.SameLine(want) || onLines(oldest, defaults.etcdLines)):
		return nil, oldest, nil
	}
	return nil, Version{}, fmt.Errorf("--limit leaves out %s, but every etcd member must go to %s for Kubernetes %s: add them to --limit",
		prose.Some(barred, 5), want.Bare(), l.to)
}

// leftBehind names the hosts that the limit kept from the end state.
func (p planner) leftBehind(state State) []string {
	var names []string
	for _, h := range state.Hosts {
		if !h.Kubelet.IsZero() && h.Kubelet.Before(p.To) {
			names = append(names, h.Name)
		}
	}
	return names
}
