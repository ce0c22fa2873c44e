package engine

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
)

// Observer looks at a host and changes nothing. Calls to Read and Stat that are
// made at about the same time share one command on the host.
// A node without a host gets an Observer whose methods fail.
type Observer interface {
	Name() string
	// Query runs a script that changes nothing, and returns its standard output.
	// A non-zero status is an *ExitError.
	Query(ctx context.Context, cmd Command) (string, error)
	// Read returns small files with their content, by absolute path. Absent ones
	// are left out. It neither follows a final symbolic link nor descends into directories.
	Read(ctx context.Context, paths ...string) (map[string]File, error)
	// Stat returns a stamp for each of the files that exist.
	Stat(ctx context.Context, paths ...string) (map[string]Stamp, error)
	// Download streams a file of any size.
	Download(ctx context.Context, path string, w io.Writer) error
	// Dial opens a TCP connection from the host.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Target is a host that may be changed.
type Target interface {
	Observer
	// Run is Query for a script that changes something.
	Run(ctx context.Context, cmd Command) (string, error)
	// Upload streams r into path, which it creates with mode 0600 or truncates.
	Upload(ctx context.Context, path string, r io.Reader) error
}

// File is a file, directory or symbolic link as it is on a host.
type File struct {
	Content []byte
	Mode    fs.FileMode // permissions and type
	UID     int
	Link    string // where a symbolic link points
}

// Stamp identifies a large file without reading it. It survives a rename.
// Its form is that of `stat -L -c StampFormat`.
type Stamp string

// StampFormat gives size, mode, inode and modification time.
const StampFormat = "%s:%a:%i:%.9Y"

// NewTarget makes a Target of a connection. It caches nothing.
func NewTarget(name string, conn Conn) Target {
	t := &target{name: name, conn: conn}
	t.reads.fetch = t.readFiles
	t.stats.fetch = t.statFiles
	return t
}

type target struct {
	name  string
	conn  Conn
	reads batcher[File]
	stats batcher[Stamp]
}

func (t *target) Name() string { return t.name }

func (t *target) exec(ctx context.Context, cmd Command) (Result, error) {
	res, err := t.conn.Exec(ctx, cmd)
	return res, markLink(t.name, err)
}

func (t *target) Query(ctx context.Context, cmd Command) (string, error) {
	res, err := t.exec(ctx, cmd)
	if err == nil && res.Status != 0 {
		err = &ExitError{Status: res.Status, Stdout: string(res.Stdout), Stderr: string(res.Stderr)}
	}
	return string(res.Stdout), err
}

func (t *target) Run(ctx context.Context, cmd Command) (string, error) { return t.Query(ctx, cmd) }

func (t *target) Read(ctx context.Context, paths ...string) (map[string]File, error) {
	return t.reads.get(ctx, paths)
}

func (t *target) Stat(ctx context.Context, paths ...string) (map[string]Stamp, error) {
	return t.stats.get(ctx, paths)
}

func (t *target) Download(ctx context.Context, path string, w io.Writer) error {
	return markLink(t.name, t.conn.Download(ctx, path, w))
}

func (t *target) Upload(ctx context.Context, path string, r io.Reader) error {
	return markLink(t.name, t.conn.Upload(ctx, path, r))
}

func (t *target) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := t.conn.Dial(ctx, address)
	return conn, markLink(t.name, err)
}

// linkError remembers whose link failed, because a step may also talk to other hosts.
type linkError struct {
	host string
	error
}

func (e *linkError) Unwrap() error { return e.error }

func (e *linkError) Is(target error) bool { return target == linkOf(e.host) }

// linkOf matches, through errors.Is, a failure of the link to that host.
type linkOf string

func (l linkOf) Error() string { return "the link to " + string(l) + " failed" }

func markLink(host string, err error) error {
	if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrConnectionLost) {
		return &linkError{host, err}
	}
	return err
}

// noConn is the Conn of nodes without a host. All its methods fail.
type noConn struct{}

var errNoHost = errors.New("this step belongs to the cluster and has no host to act on")

func (noConn) Exec(context.Context, Command) (Result, error)         { return Result{}, errNoHost }
func (noConn) Upload(context.Context, string, io.Reader) error       { return errNoHost }
func (noConn) Download(context.Context, string, io.Writer) error     { return errNoHost }
func (noConn) Dial(context.Context, string) (net.Conn, error)        { return nil, errNoHost }
func (noConn) Lock(context.Context, string) (<-chan struct{}, error) { return nil, errNoHost }
