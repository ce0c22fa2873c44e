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

// meteredConn notes signs of life.
type meteredConn struct {
	net.Conn
	heard atomic.Bool
	broke atomic.Bool // by the peer's doing
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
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
		c.broke.Store(true)
	}
}

// transport is an SSH connection that is logged in and watched.
type transport struct {
	*fate
	client *ssh.Client
	wire   *meteredConn
}

func newTransport(client *ssh.Client, wire *meteredConn, probe time.Duration) *transport {
	t := &transport{fate: newFate(), client: client, wire: wire}
	go func() {
		_ = client.Wait()
		t.fail(errors.New("the other side closed the connection"))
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

// Silence is counted in probes, not by the wall clock, so that a stall of this
// machine does not count against the peer.
const (
	deadAfter    = 6
	stalledAfter = 25
)

// keepAlive ends the transport when the peer is gone. A peer that is only slow
// gets longer: its kernel still acknowledges, or it has answered late before.
func (t *transport) keepAlive(probe time.Duration) {
	ticker := time.NewTicker(probe)
	defer ticker.Stop()
	var asking, nudging atomic.Bool
	silent, unacknowledged, slowness := 0, 0, 0
	for {
		select {
		case <-t.done:
			return
		case <-ticker.C:
		}
		if t.wire.heard.Swap(false) {
			slowness = max(slowness-1, 3*silent)
			silent, unacknowledged = 0, 0
		} else if silent++; acknowledged(t.wire.Conn) {
			unacknowledged = 0
		} else {
			unacknowledged++
		}
		if unacknowledged >= deadAfter+slowness || silent >= stalledAfter {
			t.fail(fmt.Errorf("no answer for %s", (time.Duration(silent) * probe).Round(time.Second)))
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
	return newStream(conn, conn, func() { _ = conn.Close() }, address, t.fate), nil
}
