package ssh

import (
	"net"

	"golang.org/x/sys/unix"
)

// acknowledged reports whether the peer's kernel has confirmed all that was
// sent. A peer on loopback is usually a relay, which proves nothing.
func acknowledged(conn net.Conn) bool {
	peer, ok := conn.RemoteAddr().(*net.TCPAddr)
	return ok && !peer.IP.IsLoopback() && sendQueueEmpty(conn)
}

func sendQueueEmpty(conn net.Conn) (empty bool) {
	control(conn, func(fd int) {
		queued, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		empty = err == nil && queued == 0
	})
	return empty
}

// acknowledgeNow skips the delay of 40 ms. An sshd without a session, such as
// a jump host, holds back each small packet until the last is acknowledged.
func acknowledgeNow(conn net.Conn) {
	control(conn, func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
}

func control(conn net.Conn, f func(fd int)) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { f(int(fd)) })
		}
	}
}
