package ssh

import (
	"net"

	"golang.org/x/sys/unix"
)

// acknowledged reports whether the peer's kernel has confirmed all that was
// sent. A peer on loopback is usually a relay, which proves nothing.
func acknowledged(conn net.Conn) bool {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return false
	}
	if peer, ok := tcp.RemoteAddr().(*net.TCPAddr); !ok || peer.IP.IsLoopback() {
		return false
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	empty := false
	err = raw.Control(func(fd uintptr) {
		queued, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		empty = err == nil && queued == 0
	})
	return err == nil && empty
}
