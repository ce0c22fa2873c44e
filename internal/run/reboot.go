package run

import (
	"context"
	"sync/atomic"

	"github.com/spray/spray/internal/spec"
)

// Link is a reboot.Link.
type Link struct {
	r        *Run
	machine  spec.Machine
	expected *atomic.Int32
}

// ExpectBreaks lets the run outlive the loss of a core host's lock, as often as it reboots one. It must precede the survey.
func (r *Run) ExpectBreaks() func(spec.Machine) Link {
	expected, stop := &atomic.Int32{}, r.lockLost
	r.lockLost = func() {
		if expected.Add(-1) < 0 {
			stop()
		}
	}
	return func(m spec.Machine) Link { return Link{r, m, expected} }
}

func (l Link) Expect(breaks bool) {
	switch {
	case !spec.Machine.IsCore(l.machine): // only their locks are watched
	case breaks:
		l.expected.Add(1)
	default:
		l.expected.Add(-1)
	}
}

func (l Link) Forget() {
	conn := l.r.Pool.Conn(l.machine.SSH)
	_ = conn.Close() // there is no link to close badly
	conn.Broke()
}

func (l Link) Regain(ctx context.Context) error {
	conn := l.r.Pool.Conn(l.machine.SSH)
	lost, err := conn.Lock(ctx, holder())
	conn.Broke() // this break is no reason to start again
	if err == nil && spec.Machine.IsCore(l.machine) {
		go l.r.watchLock(lost)
	}
	return err
}
