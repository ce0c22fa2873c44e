package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/spray/spray/engine"
)

// Dial implements engine.Conn.
func (c *Conn) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.HasPrefix(host, "-") {
		return nil, fmt.Errorf("cannot dial %q from %s: the address needs the form host:port", address, c.config.Name)
	}
	if c.config.Local {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	l, release, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	if !l.noForward.Load() {
		if conn, err = l.transport.dial(ctx, address); isProhibited(err) {
			l.noForward.Store(true)
		} else if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
			err = errors.New(strings.ToLower(refusal.Message))
		} else if err != nil {
			err = fmt.Errorf("%w: %v", engine.ErrConnectionLost, err)
		}
	}
	if conn == nil && l.noForward.Load() {
		conn, err = c.relay(ctx, l, host, port)
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("dial %s from %s: %w", address, c.config.Name, cmp.Or(ctx.Err(), err))
	}
	return tunnel{conn, release}, nil
}

// tunnel keeps its link from counting as idle.
type tunnel struct {
	net.Conn
	release func()
}

func (t tunnel) Close() error {
	t.release()
	return t.Conn.Close()
}

// relayProgram connects its input and output to $host:$port. Only with bash is
// a refusal known before the first read.
const relayProgram = `if command -v bash >/dev/null; then
	exec bash -c 'exec 3<>"/dev/tcp/$0/$1" || exit; ` + announceReady + `; exec 2>/dev/null 4<&0
		{ cat <&4 >&3; kill $$; } >/dev/null & exec cat <&3' "$host" "$port"
elif command -v socat >/dev/null; then
	` + announceReady + `; exec socat - "TCP:$address" 2>/dev/null
elif command -v nc >/dev/null; then
	` + announceReady + `; exec nc "$host" "$port" 2>/dev/null
fi
echo "sshd forbids TCP forwarding; allow it, or install bash, socat or nc"`

// relay stands in for TCP forwarding. It logs in again, because a session on
// the link for each tunnel would soon exceed MaxSessions.
func (c *Conn) relay(ctx context.Context, l *link, host, port string) (net.Conn, error) {
	ctx, clk, stop := c.pool.startClock(ctx, l.target)
	defer stop()
	t, err := c.pool.connect(ctx, l.target, clk)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", engine.ErrUnreachable, err)
	}
	address := net.JoinHostPort(host, port)
	proc, err := t.launch(ctx, bootCommand(""), false)
	if err == nil {
		program := fmt.Sprintf("host=%s port=%s address=%s\n%s", engine.Quote(host), port, engine.Quote(address), relayProgram)
		err = boot(ctx, proc, program, "", false)
	}
	if err != nil {
		t.fail(err)
		return nil, err
	}
	go func() {
		select {
		case <-l.shell.done:
			t.fail(l.shell.cause)
		case <-t.done:
		}
	}()
	return newStream(proc.out, proc.in, func() { t.fail(errClosed) }, address, t.fate), nil
}
