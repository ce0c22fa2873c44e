package ssh

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/spray/spray/engine"
)

// stream makes a net.Conn of an SSH channel or a process. Those have no
// deadlines, and their Close waits for the peer; pipes in between give both.
// Each direction has its own pipe, so a failed write loses nothing yet to be read.
type stream struct {
	in, out net.Conn
	peer    streamAddr
	link    *fate // may be nil
	closed  *fate
}

func newStream(r io.Reader, w io.Writer, hangUp func(), peer string, link *fate) *stream {
	in, feed := net.Pipe()
	out, drain := net.Pipe()
	s := &stream{in: in, out: out, peer: streamAddr(peer), link: link, closed: newFate()}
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
