package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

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
	return newStream(proc.out, proc.in, func() { t.fail(errClosed) }, address, t.lifetime), nil
}

// stream makes a net.Conn of an SSH channel or a process. Those have no
// deadlines, and their Close waits for the peer; pipes in between give both.
// Each direction has its own pipe, so a failed write loses nothing yet to be read.
type stream struct {
	in, out net.Conn
	peer    streamAddr
	link    *lifetime // may be nil
	closed  *lifetime
}

func newStream(r io.Reader, w io.Writer, hangUp func(), peer string, link *lifetime) *stream {
	in, feed := net.Pipe()
	out, drain := net.Pipe()
	s := &stream{in: in, out: out, peer: streamAddr(peer), link: link, closed: newLifetime()}
	var flushing sync.WaitGroup
	flushing.Go(func() {
		_, _ = io.Copy(w, drain)
		_ = drain.Close()
	})
	go func() {
		_, _ = io.Copy(feed, r)
		_ = feed.Close()
	}()
	go func() {
		<-s.closed.done
		// What was written still goes out, unless the peer has stopped reading.
		hangUp := sync.OnceFunc(hangUp)
		defer time.AfterFunc(5*time.Second, hangUp).Stop()
		flushing.Wait()
		hangUp()
	}()
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	return n, s.explain(err)
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.out.Write(p)
	return n, s.explain(err)
}

func (s *stream) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case !s.closed.alive():
		return net.ErrClosed
	case s.link != nil && !s.link.alive():
		return fmt.Errorf("%w: %w", engine.ErrConnectionLost, s.link.cause)
	}
	return err
}

func (s *stream) Close() error {
	s.closed.end(net.ErrClosed)
	return errors.Join(s.in.Close(), s.out.Close())
}

func (s *stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *stream) SetReadDeadline(t time.Time) error  { return s.ifClosed(s.in.SetReadDeadline(t)) }
func (s *stream) SetWriteDeadline(t time.Time) error { return s.ifClosed(s.out.SetWriteDeadline(t)) }

// ifClosed drops the error that a pipe gives once the far end has finished: a socket gives none.
func (s *stream) ifClosed(err error) error {
	if err != nil && !s.closed.alive() {
		return net.ErrClosed
	}
	return nil
}

func (s *stream) LocalAddr() net.Addr  { return streamAddr("ssh") }
func (s *stream) RemoteAddr() net.Addr { return s.peer }

type streamAddr string

func (streamAddr) Network() string  { return "tcp" }
func (a streamAddr) String() string { return string(a) }
