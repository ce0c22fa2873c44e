package preflight

import (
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
	"github.com/spray/spray/internal/prose"
)

const (
	// listener stands in for a service that does not run yet: a closed port and a REJECT rule look the same.
	listener = "systemd-socket-activate"
	// atOnce bounds the destinations under test, and the dials to each.
	atOnce = 32
)

// patience allows for one lost SYN.
const patience = 2500 * time.Millisecond

func (k *checker) networkStep(probes []probe, lenders []*subject) engine.Step {
	var (
		mu       sync.Mutex
		problems []problem
		done     bool // a plan that fails is made again, and need not wait for the same silence twice
	)
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) (_ []engine.Change, err error) {
		if slices.ContainsFunc(lenders, func(s *subject) bool { return s.lent() == nil }) {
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
		return nil, k.verdict(ctx, slices.Clone(problems))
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
	var g errgroup.Group
	g.SetLimit(atOnce)
	for i, group := range groups {
		g.Go(func() (err error) { found[i], err = k.probePort(ctx, group); return err })
	}
	err := errors.Join(g.Wait(), ctx.Err())
	return slices.Concat(found...), err
}

func (k *checker) probePort(ctx context.Context, group []probe) ([]problem, error) {
	p := group[0]
	if p.to.serves[p.port.service] {
		return dialAll(ctx, group)
	}
	host := p.to.lent()
	found, err := p.to.surveyed(ctx, host, k.c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.to.Name, err)
	}
	// A port that is held is the other check's matter; what holds it may end or refuse at any time.
	if _, held := found.holder(p.to.Host, p.port); held {
		return nil, nil
	}
	if p.port.udp {
		return probeUDP(ctx, p)
	}
	// Should the run die, timeout ends the listener. It must outlive the pipe that tells of its start.
	out, err := host.Query(ctx, engine.Sh(`trap '' PIPE
{ SYSTEMD_LOG_TARGET=console SYSTEMD_LOG_LEVEL=info setsid timeout %s `+listener+` --accept --listen %s true </dev/null 2>&1 & echo "pid $!"; } 2>/dev/null |
head -n 2`, fmt.Sprint(int(lifetime(len(group)).Seconds())), p.listenAddress()))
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
	_, stopErr := host.Query(stopCtx, engine.Sh(`! grep -qsF `+listener+` /proc/%s/cmdline || kill %s; exit 0`, pid, pid))
	return problems, errors.Join(err, stopErr)
}

// lifetime is long enough for every dial to time out.
func lifetime(dials int) time.Duration {
	return 10*time.Second + time.Duration(dials/atOnce+1)*patience
}

func (p probe) listenAddress() string {
	return netip.AddrPortFrom(p.bind, uint16(p.port.number)).String()
}

func dialAll(ctx context.Context, group []probe) ([]problem, error) {
	outcomes := make([]error, len(group))
	var g errgroup.Group
	g.SetLimit(atOnce)
	for i, p := range group {
		g.Go(func() error {
			// With many hosts its connection may have been closed, and opening it must not count as silence.
			if _, err := p.from.lent().Stat(ctx, "/"); err != nil {
				return fmt.Errorf("%s: %w", p.from.Name, err)
			}
			ctx, cancel := context.WithTimeout(ctx, patience+2*p.from.Facts.ClockError)
			defer cancel()
			conn, err := p.from.lent().Dial(ctx, p.address())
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
	if err := g.Wait(); err != nil {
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

// probeUDP has the listener end with the first datagram, while util-linux's logger sends until it has.
func probeUDP(ctx context.Context, p probe) ([]problem, error) {
	wait := patience + 2*(p.from.Facts.ClockError+p.to.Facts.ClockError)
	heard := make(chan error, 1)
	go func() {
		_, err := p.to.lent().Query(ctx, engine.Sh("SYSTEMD_LOG_TARGET=console timeout %s "+listener+" --datagram --listen %s true",
			fmt.Sprint(wait.Seconds()), p.listenAddress()))
		heard <- err
	}()
	const timedOut, notFound = 124, 127
	send := engine.Sh("logger --udp --server %s --port %s spray", p.dial.String(), fmt.Sprint(p.port.number))
	var sendErr error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		select {
		case <-time.After(pause):
			_, sendErr = p.from.lent().Query(ctx, send)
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
