package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

var errPeerClosed = errors.New("the other side closed the connection")

// meteredConn notes signs of life.
type meteredConn struct {
	net.Conn
	heard    atomic.Bool
	lifetime *lifetime // ends before any channel does, so that a break is not taken for the end of a stream
	// greeting is the start of what the server has sent.
	greeting   []byte
	turnedAway atomic.Bool
}

// refusal is what sshd sends in place of its version to an address that it is penalizing, from OpenSSH 9.8. It says the same when it is busy.
const refusal = "Not allowed at this time"

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
		acknowledgeNow(c.Conn)
	}
	if room := len(refusal) - len(c.greeting); room > 0 {
		c.greeting = append(c.greeting, p[:min(n, room)]...)
		c.turnedAway.Store(string(c.greeting) == refusal)
	}
	c.note(err)
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.note(err)
	return n, err
}

func (c *meteredConn) note(err error) {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		c.lifetime.end(errPeerClosed)
	}
}

// transport is an SSH connection that is logged in and watched.
type transport struct {
	*lifetime
	client *ssh.Client
	wire   *meteredConn
}

func newTransport(client *ssh.Client, wire *meteredConn, probe time.Duration) *transport {
	t := &transport{lifetime: wire.lifetime, client: client, wire: wire}
	go func() {
		_ = client.Wait()
		t.fail(errPeerClosed)
	}()
	go t.keepAlive(probe)
	return t
}

func (t *transport) fail(cause error) {
	t.end(cause)
	_ = t.wire.Close()
}

func (t *transport) close() error {
	t.fail(errClosed)
	return nil
}

// liveness counts silence in probes, not by the wall clock, so that a stall of
// this machine does not count against the peer.
type liveness struct{ silent, unacknowledged, slowness int }

const (
	deadAfter    = 6
	stalledAfter = 25
)

// dead records one probe period, and reports whether to give up on the peer. One that is
// only slow gets longer: its kernel still acknowledges, or it has answered late before.
func (l *liveness) dead(heard, acknowledged bool) bool {
	switch {
	case heard:
		*l = liveness{slowness: max(l.slowness-1, 3*l.silent)}
	case acknowledged:
		l.silent, l.unacknowledged = l.silent+1, 0
	default:
		l.silent, l.unacknowledged = l.silent+1, l.unacknowledged+1
	}
	return l.unacknowledged >= deadAfter+l.slowness || l.silent >= stalledAfter
}

func (t *transport) keepAlive(probe time.Duration) {
	ticks := time.Tick(probe)
	var (
		peer            liveness
		asking, nudging atomic.Bool
	)
	for {
		select {
		case <-t.done:
			return
		case <-ticks:
		}
		if peer.dead(t.wire.heard.Swap(false), acknowledged(t.wire.Conn)) {
			t.fail(fmt.Errorf("no answer for %s", (time.Duration(peer.silent) * probe).Round(time.Second)))
			return
		}
		// Only one request can await its reply; the others give the peer's kernel something to acknowledge.
		busy, wantReply := &asking, true
		if asking.Load() {
			busy, wantReply = &nudging, false
		}
		if !busy.Swap(true) {
			go func() {
				defer busy.Store(false)
				_, _, _ = t.client.SendRequest("keepalive@openssh.com", wantReply, nil)
			}()
		}
	}
}

// dial opens a TCP connection from the server.
func (t *transport) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := t.client.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return newStream(conn, conn, func() { _ = conn.Close() }, address, t.lifetime), nil
}
