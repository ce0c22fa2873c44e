package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
)

// Conn is a way to act as root on one host. It is safe for concurrent use, and
// connects on first need.
type Conn interface {
	// Exec runs a command. A non-zero status is a Result, not an error.
	Exec(ctx context.Context, cmd Command) (Result, error)
	// Upload streams r into path, which it creates with mode 0600 or truncates.
	Upload(ctx context.Context, path string, r io.Reader) error
	// Download streams path into w.
	Download(ctx context.Context, path string, w io.Writer) error
	// Dial opens a TCP connection from the host.
	Dial(ctx context.Context, address string) (net.Conn, error)
	// Lock takes the host's run lock, at LockPath, until the Conn is closed or
	// its link breaks; lost is closed when the link breaks. Locking again is
	// harmless. When another run has the lock, the error is a *LockedError.
	Lock(ctx context.Context, holder string) (lost <-chan struct{}, err error)
}

// LockPath is the file on a host that a changing run holds a flock on.
const LockPath = "/run/spray.lock"

// Command is a POSIX shell script, run as root with a fixed PATH, locale and umask.
// Neither the script nor its input appears in a process's argument list.
type Command struct {
	Script string
	Stdin  []byte
}

// Result is what a Command produced.
type Result struct {
	Stdout, Stderr []byte
	Status         int
}

var (
	// ErrUnreachable marks a failure to connect, to log in or to become root.
	ErrUnreachable = errors.New("unreachable")
	// ErrConnectionLost marks a link that broke. What was running may or may not have finished.
	ErrConnectionLost = errors.New("connection lost")
)

// LockedError says that another run holds a host's lock.
type LockedError struct {
	Host   string
	Holder string // as that run described itself: who, and since when
}

// Error names the host and the holder of its lock.
func (e *LockedError) Error() string {
	return fmt.Sprintf("%s is locked by another run (%s); wait for it to end", e.Host, e.Holder)
}
