// Package preflight checks hosts, and the network between them, before anything changes.
//
// All of its work is done while planning, so a dry run checks as much as a real one.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/preinstall"
)

var (
	gateSystemd      = graph.NewGate("systemd")
	gateArchitecture = graph.NewGate("architecture")
	gateMemory       = graph.NewGate("memory")
	gateCgroups      = graph.NewGate("cgroups")
	gateKernel       = graph.NewGate("kernel")
	gateResolvers    = graph.NewGate("resolvers")
	gatePorts        = graph.NewGate("ports")
	gateFirewall     = graph.NewGate("firewall")
)

var probePorts = vars.Declare(spec.SystemVars, vars.Boolean, "ping_access_ip", "true", "Probe the cluster's ports between hosts before installing.")

// settings holds the settings of one host's checks.
type settings struct {
	IgnoreChecks bool // failed checks only warn
	ProbePorts   bool
}

// Role checks the hosts.
type Role struct{}

// Configure reads each host's variables.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Hosts(nil) {
		spec.SetPart(h.Host, settings{IgnoreChecks: preinstall.IgnoreChecks.Get(h), ProbePorts: probePorts.Get(h)})
	}
}

// Options says what to check.
type Options struct {
	// Hosts are checked. The cluster's other surveyed hosts only take part in probes to and from these.
	Hosts []*spec.Host
	// Serving says what runs on a host already. Nil means nothing, anywhere.
	Serving func(*spec.Host) (apiServer, etcd, kubelet bool)
	// Skip says whether the operator has waived a gate. It may be nil.
	Skip func(gate string) bool
	// OnBlocked, if set, is told of each checked host at either end of a blocked port, perhaps concurrently.
	OnBlocked func(host string)
}

// service is one of the things that Options.Serving reports.
type service int

const (
	apiServer service = iota
	etcdMember
	kubeletService
)

// checker is what the nodes of one graph share.
type checker struct {
	c     *spec.Cluster
	skip  func(gate string) bool
	hosts []*subject
	clock *spec.Host // the one that the others' clocks are compared with

	byMachineID map[string][]*subject
}

// subject is a host, and what has been learnt of it.
type subject struct {
	*spec.Host
	checked bool
	blame   func(host string)
	serves  [3]bool

	mu       sync.Mutex
	observer engine.Observer // once its node has been planned
	survey   *findings
}

// Nodes returns the checks as a graph of their own. No host without Facts is contacted.
func Nodes(c *spec.Cluster, o Options) []engine.Node {
	k := &checker{c: c, skip: o.Skip, clock: preinstall.ReferenceClock(c.Hosts), byMachineID: map[string][]*subject{}}
	if k.skip == nil {
		k.skip = func(string) bool { return false }
	}
	checked := map[string]bool{}
	for _, h := range o.Hosts {
		checked[h.Name] = h.Facts != nil
	}
	tags := []string{engine.TagAlways, "asserts"}
	var nodes []engine.Node
	for _, h := range c.Hosts {
		s := &subject{Host: h, checked: checked[h.Name], blame: o.OnBlocked}
		if o.Serving != nil {
			s.serves[apiServer], s.serves[etcdMember], s.serves[kubeletService] = o.Serving(h)
		}
		if k.hosts = append(k.hosts, s); h.Facts != nil {
			k.byMachineID[h.Facts.MachineID] = append(k.byMachineID[h.Facts.MachineID], s)
		}
		if s.checked {
			nodes = append(nodes, engine.Node{Name: "preflight/host", Host: h.Name, Tags: tags, Steps: []engine.Step{k.hostStep(s)}})
		}
	}
	probes := k.probes()
	if len(probes) == 0 {
		return nodes
	}
	// A probe acts on two hosts at once, so each shares its Observer with one node of the cluster.
	const reach = "preflight/reach"
	involved := participants(probes)
	for _, s := range involved {
		nodes = append(nodes, engine.Node{Name: reach, Host: s.Name, Tags: tags, Steps: []engine.Step{engine.StepFunc(s.shareObserver)}})
	}
	return append(nodes, engine.Node{Name: "preflight/network", Tags: tags,
		Steps: []engine.Step{k.networkStep(probes, involved)}, Needs: []engine.Need{engine.AfterAll(reach)}})
}

func (s *subject) shareObserver(_ context.Context, host engine.Observer) ([]engine.Change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer = host
	return nil, nil
}

func (s *subject) sharedObserver() engine.Observer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.observer
}

// problem is a failed check.
type problem struct {
	gate, text string
	warning    bool // it does not fail the run
}

func failure(gate, format string, args ...any) []problem {
	return []problem{{gate: gate, text: fmt.Sprintf(format, args...)}}
}

// report warns of the problems that are warnings, and returns the rest as one error. It drops those of skipped gates.
func (k *checker) report(ctx context.Context, problems []problem) error {
	var failures []error
	for _, p := range slices.Compact(problems) {
		switch {
		case k.skip(p.gate):
		case p.warning:
			engine.Warn(ctx, p.text)
		default:
			failures = append(failures, fmt.Errorf("%s (to go on regardless: --skip-gate %s)", p.text, p.gate))
		}
	}
	return errors.Join(failures...)
}

func (k *checker) hostStep(s *subject) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		var kernel []problem
		var asking errgroup.Group
		asking.Go(func() (err error) { kernel, err = k.kernel(ctx, host, s); return err })
		found, err := s.surveyed(ctx, host, k.c)
		if err := cmp.Or(asking.Wait(), err); err != nil {
			return nil, err
		}
		held, err := k.heldPorts(ctx, host, s, found)
		if err != nil {
			return nil, err
		}
		problems := slices.Concat(system(s), machine(s), k.clones(s), cgroups(s), kernel, k.resolvers(s, found), k.clocks(s), disk(s, found), held)
		for i := range problems {
			problems[i].warning = problems[i].warning || spec.Part[settings](s.Host).IgnoreChecks
		}
		return nil, k.report(ctx, problems)
	})
}
