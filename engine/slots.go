package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// host is one host within a run, or the cluster.
type host struct {
	name        string
	vertices    []*vertex
	conn        Conn
	target      Target // nil until its first slot
	unreachable atomic.Bool

	// users counts the tasks and plans at work. While there are any, the host has a fork slot.
	users   int
	waiters []func() (took bool)

	inUnit bool
	parked []*claim // claims that wait only for the host

	lockMu sync.Mutex
	tried  bool
	locked bool
	lost   <-chan struct{}
	// lapses counts the times that another run may have had the host, which makes plans stale.
	lapses atomic.Int32
}

// enter calls admit once the host has a slot. If that takes a share in the slot, leave gives it back.
// A host that has no slot gets one no sooner than the next fillSlots.
func (r *run) enter(h *host, admit func() (took bool)) {
	if h.users > 0 {
		if admit() {
			h.users++
		}
		return
	}
	if h.waiters = append(h.waiters, admit); len(h.waiters) > 1 {
		return
	}
	// Hosts that have begun go first: they hold connections, plans and perhaps budgets.
	if h.target != nil {
		r.returning = append(r.returning, h)
	} else {
		r.unseen = append(r.unseen, h)
	}
}

func (r *run) leave(h *host) {
	if h.users--; h.users == 0 {
		r.freeSlots++
	}
	r.fillSlots()
}

func (r *run) fillSlots() {
	for r.freeSlots > 0 && len(r.returning)+len(r.unseen) > 0 {
		line := &r.returning
		if len(*line) == 0 {
			line = &r.unseen
		}
		h := (*line)[0]
		*line = (*line)[1:]
		if h.target == nil && r.stopped() == nil {
			r.open(h)
		}
		for _, admit := range h.waiters {
			if h.target != nil && admit() {
				h.users++
			}
		}
		if h.waiters = nil; h.users > 0 {
			r.freeSlots--
		}
	}
}

// open plans all of a host's nodes at once, so that their reads share round trips.
func (r *run) open(h *host) {
	if h.conn = (noConn{}); h.name != "" {
		h.conn = r.Connect(h.name)
	}
	h.target = NewTarget(h.name, h.conn)
	for _, v := range h.vertices {
		if v.state != ended && (!v.invalidated || r.DryRun) {
			r.taskOf(v).planEarly()
		}
	}
}

// lock takes the host's run lock, and takes it again if the link has broken since, as in a reboot.
func (h *host) lock(ctx context.Context, holder string) error {
	if h.name == "" {
		return nil
	}
	h.lockMu.Lock()
	defer h.lockMu.Unlock()
	select {
	case <-h.lost:
	default:
		if h.locked {
			return nil
		}
	}
	lost, err := h.conn.Lock(ctx, holder)
	if err == nil && h.tried {
		h.lapses.Add(1)
	}
	h.tried, h.locked, h.lost = true, err == nil, lost
	return markLink(h.name, err)
}

func (t *task) pause() {
	t.r.locked(func() {
		if t.applying {
			t.dropSlot()
		}
	})
}

func (t *task) dropSlot() {
	if t.hasSlot {
		t.hasSlot = false
		t.r.leave(t.v.host)
	}
}

func (t *task) resume() error {
	admitted := make(chan struct{})
	t.r.locked(func() {
		t.r.enter(t.v.host, func() bool {
			close(admitted)
			if t.hasSlot || t.v.state == ended {
				return false
			}
			t.hasSlot = true
			return true
		})
		t.r.fillSlots()
	})
	select {
	case <-admitted:
		return nil
	case <-t.r.ctx.Done():
		return t.r.ctx.Err()
	}
}
