package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/firewall"
)

// probe asks whether one host can reach a port of another.
type probe struct {
	from, to   *subject
	port       port
	bind, dial netip.Addr
}

func (p probe) address() string { return netip.AddrPortFrom(p.dial, uint16(p.port.number)).String() }

func (p probe) listenAddress() string {
	return netip.AddrPortFrom(p.bind, uint16(p.port.number)).String()
}

// probes returns the probes to make. Their number grows linearly with the number of workers.
func (k *checker) probes() []probe {
	if k.skip(gateFirewall) {
		return nil
	}
	members := slices.DeleteFunc(slices.Clone(k.hosts), func(s *subject) bool { return !s.EtcdMember })
	planes := slices.DeleteFunc(slices.Clone(k.hosts), func(s *subject) bool { return !s.ControlPlane })
	nodes := slices.DeleteFunc(slices.Clone(k.hosts), func(s *subject) bool { return !s.IsNode() })
	var all []probe
	// add reports whether it found the probe possible and worth making. client is what will connect.
	add := func(from *subject, client service, to *subject, p port) bool {
		running := to.serves[p.service]
		bind, dial := to.IP, to.AccessIP
		if p.service == etcdMember {
			bind, dial = cmp.Or(etcd.Of(to.Host).ListenIP, bind), cmp.Or(etcd.Of(to.Host).AdvertiseIP, dial)
		}
		switch {
		case from == to, from.Facts == nil, !dial.IsValid():
		case !from.checked && !to.checked, from.serves[client] && running:
		case !running && !to.checked, running && p.udp: // no listener can be set up
		case !spec.Part[settings](from.Host).ProbePorts, to.Facts != nil && !spec.Part[settings](to.Host).ProbePorts:
		default:
			all = append(all, probe{from, to, p, bind, dial})
			return true
		}
		return false
	}
	for _, to := range members {
		for _, from := range members {
			add(from, etcdMember, to, port{etcdPeerPort, false, "etcd's peers", etcdMember})
		}
		for _, from := range planes {
			add(from, apiServer, to, port{etcdClientPort, false, "etcd", etcdMember})
		}
	}
	for i, node := range nodes {
		for _, plane := range planes {
			add(node, kubeletService, plane, port{k.c.API.Port, false, "the API server", apiServer})
		}
		for j := range planes {
			if add(planes[(i+j)%len(planes)], apiServer, node, port{kubeletPort, false, "the kubelet", kubeletService}) {
				break
			}
		}
		for _, p := range pluginPorts(k.c, true) {
			for j := 1; j < len(nodes) && node.checked && !node.serves[kubeletService]; j++ {
				if add(nodes[(i+j)%len(nodes)], kubeletService, node, p) {
					break
				}
			}
		}
	}
	return all
}

// participants returns the hosts that must dial or listen, or show their firewall.
func participants(probes []probe) []*subject {
	var all []*subject
	seen := map[*subject]bool{}
	for _, p := range probes {
		for _, s := range []*subject{p.from, p.to} {
			if !seen[s] && (s == p.from || !s.serves[p.port.service] || firewall.Manages(s.Host)) {
				seen[s], all = true, append(all, s)
			}
		}
	}
	return all
}

// blocked describes a failed probe, with the command for the firewall that the host has.
func (p probe) blocked(from, reason string) problem {
	open := func(f facts.Firewall) string { return "`" + firewall.OpenPort(f, p.port.String()) + "`" }
	command := open(facts.Firewalld) + " or " + open(facts.UFW)
	if f := p.to.Facts; f != nil && f.Firewall != "" {
		command = open(f.Firewall)
	}
	return problem{gate: gateFirewall, warning: spec.Part[settings](p.from.Host).IgnoreChecks || spec.Part[settings](p.to.Host).IgnoreChecks, text: fmt.Sprintf(
		"%s cannot reach port %s of %s (%s), for %s: %s; open it on %s, as with %s, and in any security group between them",
		from, p.port, p.to.Name, p.dial, p.port.program, reason, p.to.Name, command)}
}

// untested returns the warning for a probe that could not be made.
func (p probe) untested(reason string) problem {
	return problem{gate: gateFirewall, warning: true, text: fmt.Sprintf("port %s of %s was not probed: %s", p.port, p.to.Name, reason)}
}

const (
	// listener stands in for a service that does not run yet: a closed port and a REJECT rule look the same.
	listener = "systemd-socket-activate"
	// maxParallel bounds the destinations under test, and the dials to each.
	maxParallel = 32
	// dialTimeout allows for one lost SYN.
	dialTimeout = 2500 * time.Millisecond
)

func (k *checker) networkStep(probes []probe, involved []*subject) engine.Step {
	var (
		mu       sync.Mutex
		problems []problem
		done     bool // a plan that fails is made again, and need not wait for the same silence twice
	)
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (_ []engine.Change, err error) {
		if slices.ContainsFunc(involved, func(s *subject) bool { return s.sharedObserver() == nil }) {
			return nil, engine.ErrPending
		}
		mu.Lock()
		defer mu.Unlock()
		if !done {
			if problems, err = k.probeAll(ctx, probes); err != nil {
				return nil, err
			}
			done = true
		}
		return nil, k.report(ctx, slices.Clone(problems))
	})
}

// probeAll tests each port of each host from all of its sources.
func (k *checker) probeAll(ctx context.Context, probes []probe) ([]problem, error) {
	type destination struct {
		host *subject
		port port
	}
	var groups [][]probe
	index := map[destination]int{}
	for _, p := range probes {
		d := destination{p.to, p.port}
		if _, known := index[d]; !known {
			index[d], groups = len(groups), append(groups, nil)
		}
		groups[index[d]] = append(groups[index[d]], p)
	}
	found := make([][]problem, len(groups))
	var running errgroup.Group
	running.SetLimit(maxParallel)
	for i, group := range groups {
		running.Go(func() (err error) { found[i], err = k.probePort(ctx, group); return err })
	}
	err := errors.Join(running.Wait(), ctx.Err())
	return slices.Concat(found...), err
}

func (k *checker) probePort(ctx context.Context, group []probe) ([]problem, error) {
	p := group[0]
	// A firewall that this run has yet to open would hide what else is in the way.
	if closed, err := firewall.Closed(ctx, p.to.sharedObserver(), k.c, p.to.Host); err != nil || closed {
		return nil, err
	}
	if p.to.serves[p.port.service] {
		return dialAll(ctx, group)
	}
	host := p.to.sharedObserver()
	found, err := p.to.surveyed(ctx, host, k.c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.to.Name, err)
	}
	// heldPorts reports a port that is held; what holds it may end or refuse at any time.
	if _, held := found.holder(p.to.Host, p.port); held {
		return nil, nil
	}
	if p.port.udp {
		return probeUDP(ctx, p)
	}
	lifetime := 10*time.Second + time.Duration(len(group)/maxParallel+1)*dialTimeout // enough for every dial to time out
	// Should the run die, timeout ends the listener. It must outlive the pipe that tells of its start, and Rust's timeout would undo a trap outside it.
	out, err := host.Query(ctx, engine.Sh(`{ SYSTEMD_LOG_TARGET=console SYSTEMD_LOG_LEVEL=info setsid timeout %s sh -c 'trap "" PIPE; exec "$@"' sh `+
		listener+` --accept --listen %s true </dev/null 2>&1 & echo "pid $!"; } 2>/dev/null |
head -n 2`, fmt.Sprint(int(lifetime.Seconds())), p.listenAddress()))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.to.Name, err)
	}
	var pid, said string
	for line := range strings.Lines(out) {
		if id, isID := strings.CutPrefix(strings.TrimSpace(line), "pid "); isID {
			pid = id
		} else {
			said = strings.TrimSpace(line)
		}
	}
	if !strings.Contains(said, "Listening on") {
		return []problem{p.untested(said)}, nil
	}
	problems, err := dialAll(ctx, group)
	stopCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_, stopErr := host.Query(stopCtx, engine.Sh(`! grep -qsF `+listener+` /proc/%s/cmdline || kill -TERM -%s; exit 0`, pid, pid))
	return problems, errors.Join(err, stopErr)
}

func dialAll(ctx context.Context, group []probe) ([]problem, error) {
	outcomes := make([]error, len(group))
	var running errgroup.Group
	running.SetLimit(maxParallel)
	for i, p := range group {
		running.Go(func() error {
			// With many hosts its connection may have been closed, and opening it must not count as silence.
			if _, err := p.from.sharedObserver().Stat(ctx, "/"); err != nil {
				return fmt.Errorf("%s: %w", p.from.Name, err)
			}
			ctx, cancel := context.WithTimeout(ctx, dialTimeout+2*p.from.Facts.ClockError)
			defer cancel()
			conn, err := p.from.sharedObserver().Dial(ctx, p.address())
			switch {
			case err == nil:
				_ = conn.Close() // that it opened is the answer
			case ctx.Err() != nil:
				outcomes[i] = errors.New("no answer")
			case errors.Is(err, engine.ErrUnreachable), errors.Is(err, engine.ErrConnectionLost):
				return fmt.Errorf("%s: %w", p.from.Name, err)
			default:
				outcomes[i] = err
			}
			return nil
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	var problems []problem
	var sources []string
	var reason error
	for i, err := range outcomes {
		switch {
		case err == nil:
		case strings.Contains(err.Error(), "prohibited"):
			problems = append(problems, group[i].untested("sshd on "+group[i].from.Name+" forbids TCP forwarding"))
		default:
			group[i].blame()
			sources, reason = append(sources, group[i].from.Name), err
		}
	}
	if reason != nil {
		problems = append(problems, group[0].blocked(prose.Some(sources, 5), reason.Error()))
	}
	return problems, nil
}

func (p probe) blame() {
	for _, end := range []*subject{p.from, p.to} {
		if end.checked && end.blame != nil {
			end.blame(end.Name)
		}
	}
}

// probeUDP tests a UDP port. The listener ends with the first datagram, and util-linux's logger sends until it has.
func probeUDP(ctx context.Context, p probe) ([]problem, error) {
	wait := dialTimeout + 2*(p.from.Facts.ClockError+p.to.Facts.ClockError)
	heard := make(chan error, 1)
	go func() {
		_, err := p.to.sharedObserver().Query(ctx, engine.Sh("SYSTEMD_LOG_TARGET=console timeout %s "+listener+" --datagram --listen %s true",
			fmt.Sprint(wait.Seconds()), p.listenAddress()))
		heard <- err
	}()
	const timedOut, notFound = 124, 127
	send := engine.Sh("logger --udp --server %s --port %s spray", p.dial.String(), fmt.Sprint(p.port.number))
	var sendErr error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		select {
		case <-time.After(pause):
			_, sendErr = p.from.sharedObserver().Query(ctx, send)
		case err := <-heard:
			listening, sending := new(engine.ExitError), new(engine.ExitError)
			switch {
			case !errors.As(err, &listening):
				return nil, err
			case listening.Status != timedOut:
				return []problem{p.untested(listening.Error())}, nil
			case sendErr != nil && (!errors.As(sendErr, &sending) || sending.Status == notFound):
				return []problem{p.untested(p.from.Name + " could not send: " + sendErr.Error())}, nil
			}
			p.blame()
			return []problem{p.blocked(p.from.Name, "no datagram arrived")}, nil
		}
	}
}
