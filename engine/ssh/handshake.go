package ssh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	maxHandshakes = 64
	// maxStartups stays below the 10 at which a stock sshd begins to drop logins.
	maxStartups = 8
)

// errDropped is how sshd refuses a connection beyond MaxStartups, or under a penalty.
var errDropped = errors.New("closed the connection before the SSH handshake")

// connect logs in to t.
func (p *Pool) connect(ctx context.Context, t *target, clk *clock) (*transport, error) {
	r, err := p.route(ctx, t, clk)
	if err != nil {
		return nil, err
	}
	release, err := p.takeTurn(ctx, r.gate, clk)
	if err != nil {
		return nil, err
	}
	defer release()
	var dropped error
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		tr, err := p.handshake(ctx, t, r, clk)
		if err != nil && ctx.Err() != nil && dropped != nil {
			return nil, dropped
		}
		if !errors.Is(err, errDropped) {
			return tr, err
		}
		// The server's words are lost where its reset overtakes them.
		if dropped == nil || !strings.Contains(dropped.Error(), refusal) {
			dropped = err
		}
		if !wait(ctx, pause+rand.N(pause)) {
			return nil, dropped
		}
	}
}

// takeTurn bounds the handshakes in progress: with one server, and in all.
func (p *Pool) takeTurn(ctx context.Context, gate string, clk *clock) (release func(), err error) {
	defer clk.pause()()
	server := loadOrStore(&p.mu, p.gates, gate, func() chan struct{} { return make(chan struct{}, maxStartups) })
	select {
	case server <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case p.handshakes <- struct{}{}:
		return func() { <-p.handshakes; <-server }, nil
	case <-ctx.Done():
		<-server
		return nil, context.Cause(ctx)
	}
}

func (p *Pool) handshake(ctx context.Context, t *target, r route, clk *clock) (*transport, error) {
	check, err := p.newHostKeyCheck(t)
	if err != nil {
		return nil, err
	}
	l := &login{target: t, hostKey: check, clock: clk}
	resume := clk.pause()
	l.keys, l.problems = p.keys.identities(t)
	resume()

	conn, err := r.dial(ctx)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return nil, fmt.Errorf("cannot connect to %s%s: %s; check that the host is up, and ansible_host and ansible_port",
			t.address(), r.via, strings.TrimPrefix(err.Error(), "connect: "))
	}
	wire := &meteredConn{Conn: conn, lifetime: newLifetime()}
	var greeted atomic.Bool
	config := &ssh.ClientConfig{
		User:              t.user,
		AuthCallback:      l.next,
		HostKeyAlgorithms: check.algorithms(),
		HostKeyCallback:   pinned(check, &greeted),
	}
	client, err := await(ctx, func() (*ssh.Client, error) {
		c, channels, requests, err := ssh.NewClientConn(wire, t.address(), config)
		if err != nil {
			return nil, err
		}
		return ssh.NewClient(c, channels, requests), nil
	}, func(*ssh.Client) {})
	if err == nil {
		return newTransport(client, wire, p.tune.probe), nil
	}
	_ = conn.Close()

	var said string
	if proxy, ok := conn.(*proxyConn); ok {
		said = proxy.complaint()
	}
	rejected, isKey := errors.AsType[hostKeyError](err)
	switch {
	case isKey:
		return nil, rejected.error
	case ctx.Err() != nil:
		return nil, fmt.Errorf("cannot log in to %s%s: %w%s; check that sshd runs there, or raise --timeout", t.login(), r.via, context.Cause(ctx), said)
	case l.allowed != nil:
		if !errors.Is(err, errLoginRefused) {
			l.problems = append(l.problems, strings.TrimPrefix(err.Error(), "ssh: handshake failed: "))
		}
		return nil, l.refusal()
	case wire.turnedAway.Load():
		return nil, fmt.Errorf("%s%s %w, with the words %q; after failed logins, sshd's PerSourcePenalties turn an address away "+
			"for up to ten minutes, so fix the login and wait, or list this address in its PerSourcePenaltyExemptList", t.address(), r.via, errDropped, refusal)
	case !greeted.Load() && !wire.lifetime.alive() && (said == "" || strings.Contains(said, "_exchange_identification")):
		return nil, fmt.Errorf("%s%s %w%s; check that sshd runs there, and its log", t.address(), r.via, errDropped, said)
	case said != "":
		return nil, fmt.Errorf("cannot connect to %s%s%s; try that command by hand", t.address(), r.via, said)
	}
	return nil, fmt.Errorf("cannot connect to %s%s: %w", t.address(), r.via, err)
}

type hostKeyError struct{ error }

// pinned verifies the first key exchange, and holds later ones to the same key.
func pinned(check *hostKeyCheck, greeted *atomic.Bool) ssh.HostKeyCallback {
	var first ssh.PublicKey
	return func(_ string, _ net.Addr, key ssh.PublicKey) error {
		if greeted.Store(true); first != nil && sameKey(first, key) {
			return nil
		}
		if err := check.verify(key); err != nil {
			return hostKeyError{err}
		}
		first = key
		return nil
	}
}
