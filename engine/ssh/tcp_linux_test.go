package ssh

import (
	"net"
	"testing"
	"time"
)

func TestSendQueue(t *testing.T) {
	conn, err := net.Dial("tcp", listen(t, func(net.Conn) { <-t.Context().Done() }).String())
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write([]byte("unread, but acknowledged"))
	must(t, err)
	eventually(t, "the queue is empty", func() bool { return sendQueueEmpty(conn) })
	if acknowledged(conn) {
		t.Error("a peer on loopback was trusted")
	}
	eventually(t, "the peer's buffer is full", func() bool {
		must(t, conn.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
		_, _ = conn.Write(make([]byte, 1<<20))
		return !sendQueueEmpty(conn)
	})
}
