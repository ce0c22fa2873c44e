package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// route is the way to a server's port.
type route struct {
	dial func(context.Context) (net.Conn, error)
	via  string // for messages
	gate string // routes with the same gate count against one server's MaxStartups
}

func (p *Pool) route(ctx context.Context, t *target, clk *clock) (route, error) {
	if t.jump != nil {
		resume := clk.pause() // the jump host has a clock of its own
		jump, err := p.bastion(t.jump).get(ctx)
		resume()
		if err == nil {
			return jumpRoute(jump, t), nil
		}
		// ssh itself may have ways to log in that spray lacks, such as Kerberos.
		if t.command == "" || !errors.Is(err, errLoginRefused) {
			return route{}, fmt.Errorf("jump host %s: %w", t.jump.alias, err)
		}
	}
	if t.command != "" {
		dial := func(context.Context) (net.Conn, error) { return startProxy(t.command) }
		// Where the commands lead is unknown; most likely all to one server.
		return route{dial: dial, via: " through the ProxyCommand", gate: "ProxyCommand"}, nil
	}
	network := "tcp" + map[string]string{"inet": "4", "inet6": "6"}[t.settings.get("addressfamily")]
	dial := func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, t.address())
	}
	return route{dial: dial, gate: t.address()}, nil
}

func jumpRoute(jump *transport, t *target) route {
	dial := func(ctx context.Context) (net.Conn, error) {
		conn, err := jump.dial(ctx, t.address())
		if isProhibited(err) {
			err = errors.New("the jump host forbids forwarding (AllowTcpForwarding, PermitOpen)")
		}
		return conn, err
	}
	return route{dial: dial, via: " through " + t.jump.alias, gate: t.jump.address() + " " + t.address()}
}

func isProhibited(err error) bool {
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok && (refusal.Reason == ssh.Prohibited || refusal.Reason == ssh.UnknownChannelType)
}

// bastion returns the one connection that all hosts behind t share.
func (p *Pool) bastion(t *target) *lazy[*transport] {
	return loadOrStore(&p.mu, p.bastions, t.identity(), func() *lazy[*transport] {
		return &lazy[*transport]{failureTTL: p.tune.failureTTL, open: func(ctx context.Context) (*transport, error) {
			ctx, clk, stop := p.startClock(ctx, t)
			defer stop()
			return p.connect(ctx, t, clk)
		}}
	})
}

// proxyConn is a connection through a ProxyCommand.
type proxyConn struct {
	net.Conn
	process *process
}

func startProxy(command string) (net.Conn, error) {
	// The first Ctrl-C must not cut the connection; the terminal stays, for prompts.
	cmd := exec.Command("/bin/sh", "-c", "trap '' INT; exec "+strings.TrimPrefix(command, "exec "))
	proc, err := startLocal(cmd)
	if err != nil {
		return nil, err
	}
	hangUp := func() {
		proc.close()
		time.AfterFunc(time.Second, func() { _ = cmd.Process.Kill() })
	}
	return &proxyConn{Conn: newStream(proc.out, proc.in, hangUp, "ProxyCommand", nil), process: proc}, nil
}

func (c *proxyConn) complaint() string {
	if text := c.process.stderrTail(); text != "" {
		return " (it said: " + text + ")"
	}
	return ""
}
