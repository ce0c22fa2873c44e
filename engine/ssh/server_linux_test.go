package ssh

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// server is an sshd on loopback that runs real shells. Set its fields before the first connection.
type server struct {
	port      int
	config    *ssh.ServerConfig
	hostKey   ssh.Signer
	bin       string // first on the login's PATH
	shell     string
	noForward bool
	drop      atomic.Int32 // connections to close at once, as beyond MaxStartups

	logins, sessions, mostSessions, terminals atomic.Int32

	mu    sync.Mutex
	conns []*cuttable
}

// cuttable can lose all packets without closing.
type cuttable struct {
	net.Conn
	cut  atomic.Bool
	over context.Context
}

func (c *cuttable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.cut.Load() {
		<-c.over.Done()
		return 0, io.EOF
	}
	return n, err
}

func (c *cuttable) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (s *server) each(f func(*cuttable)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		f(c)
	}
}

func (s *server) dropPackets() { s.each(func(c *cuttable) { c.cut.Store(true) }) }
func (s *server) disconnect()  { s.each(func(c *cuttable) { _ = c.Close() }) }

func newKey(t testing.TB) (ed25519.PrivateKey, ssh.Signer) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	return key, signer
}

func writeKey(t testing.TB, path string, key ed25519.PrivateKey) {
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	writeFile(t, path, string(pem.EncodeToMemory(block)))
}

func acceptOnly(key ssh.PublicKey) func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
	return func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !sameKey(key, offered) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}
}

func listen(t testing.TB, serve func(net.Conn)) *net.TCPAddr {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn)
			}()
		}
	}()
	return l.Addr().(*net.TCPAddr)
}

func newServer(t testing.TB, user ssh.PublicKey) *server {
	s := &server{bin: t.TempDir(), shell: "/bin/sh", config: &ssh.ServerConfig{PublicKeyCallback: acceptOnly(user)}}
	_, s.hostKey = newKey(t)
	s.config.AddHostKey(s.hostKey)
	s.tool(t, "id", "echo 0")
	over, end := context.WithCancel(context.Background())
	t.Cleanup(func() {
		end()
		s.disconnect()
		// A shell that is still ending writes in the test's directories, which are deleted next.
		eventually(t, "the sessions to end", func() bool { return s.sessions.Load() == 0 })
	})
	s.port = listen(t, func(conn net.Conn) {
		if s.drop.Add(-1) >= 0 {
			return
		}
		c := &cuttable{Conn: conn, over: over}
		s.mu.Lock()
		s.conns = append(s.conns, c)
		s.mu.Unlock()
		s.serve(c)
	}).Port
	return s
}

// configure changes the server in a way that the race detector can follow.
func (s *server) configure(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *server) tool(t testing.TB, name, script string) {
	// A fork while the file is open for writing would make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(filepath.Join(s.bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
}

// sudo makes the login an ordinary user, with a sudo that behaves like the real one and logs to bin/log.
func (s *server) sudo(t testing.TB, password string, requireTTY bool) {
	s.tool(t, "id", "echo 1000")
	s.tool(t, "sudo", fmt.Sprintf(`password='%s' log=%s/log
echo "run $*" >>$log
if %t && ! [ -t 0 ]; then echo "sudo: sorry, you must have a tty to run sudo" >&2; exit 1; fi
echo "sudo: unable to resolve host" >&2
if [ "$1" = -n ]; then
	[ -z "$password" ] || { echo "sudo: a password is required" >&2; exit 1; }
	shift
else
	while [ "$password" ]; do
		printf %%s "$3" >&2
		IFS= read -r given || exit 1
		echo attempt >>$log
		[ "$given" = "$password" ] && break
		echo "Sorry, try again." >&2
	done
	shift 3
fi
shift
exec sh "$@"`, password, s.bin, requireTTY))
}

func (s *server) serve(conn net.Conn) {
	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return
	}
	s.logins.Add(1)
	go ssh.DiscardRequests(requests)
	for open := range channels {
		if open.ChannelType() == "session" {
			go s.session(open)
		} else {
			go s.forward(open)
		}
	}
}

func (s *server) forward(open ssh.NewChannel) {
	var to struct {
		Host     string
		Port     uint32
		From     string
		FromPort uint32
	}
	if s.noForward || ssh.Unmarshal(open.ExtraData(), &to) != nil || to.Host != "127.0.0.1" {
		_ = open.Reject(ssh.Prohibited, "open failed")
		return
	}
	conn, err := net.Dial("tcp", net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))))
	if err != nil {
		_ = open.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}
	ch, requests, err := open.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() { _, _ = io.Copy(conn, ch); _ = conn.Close() }()
	_, _ = io.Copy(ch, conn)
	_ = ch.Close()
}

func (s *server) session(open ssh.NewChannel) {
	ch, requests, err := open.Accept()
	if err != nil {
		return
	}
	defer func() { _ = ch.Close() }()
	s.configure(func() { s.mostSessions.Store(max(s.mostSessions.Load(), s.sessions.Add(1))) })
	defer s.sessions.Add(-1)
	terminal := false
	for req := range requests {
		var line struct{ Command string }
		if req.Type == "pty-req" {
			terminal = true
		} else if req.Type == "exec" && ssh.Unmarshal(req.Payload, &line) == nil {
			cmd := exec.Command(s.shell, "-c", line.Command)
			cmd.Env = []string{"PATH=" + s.bin + ":/usr/bin:/bin", "TMOUT=1", "LANG=de_DE.UTF-8", "FROM_LOGIN=1"}
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
			if terminal {
				s.terminals.Add(1)
				runOnTerminal(cmd, ch)
			} else {
				runOnPipes(cmd, ch)
			}
			return
		}
	}
}

func runOnPipes(cmd *exec.Cmd, ch ssh.Channel) {
	cmd.Stdout, cmd.Stderr = ch, ch.Stderr()
	if in, err := cmd.StdinPipe(); err == nil {
		go func() { _, _ = io.Copy(in, ch); _ = in.Close() }()
		_ = cmd.Run()
	}
}

// runOnTerminal ignores the modes that were asked for, as some servers do.
func runOnTerminal(cmd *exec.Cmd, ch ssh.Channel) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	master := os.NewFile(uintptr(fd), "ptmx")
	defer func() { _ = master.Close() }()
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) != nil {
		return
	}
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	if err := errors.Join(cmd.Start(), tty.Close()); err != nil {
		return
	}
	go func() { _, _ = io.Copy(master, ch); _ = master.Close() }()
	_, _ = io.Copy(ch, master)
	_ = cmd.Wait()
}

// closedPort is bound, so that nothing else takes it, but refuses connections.
func closedPort(t testing.TB) int {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(fd)
	must(t, err)
	return address.(*unix.SockaddrInet4).Port
}
