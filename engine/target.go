package engine

import (
	"context"
	"errors"
	"io"
	"net"
)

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

// noConn stands behind the nodes of the cluster as a whole.
type noConn struct{}

var errNoHost = errors.New("this step belongs to the cluster and has no host to act on")

func (noConn) Exec(context.Context, Command) (Result, error)         { return Result{}, errNoHost }
func (noConn) Upload(context.Context, string, io.Reader) error       { return errNoHost }
func (noConn) Download(context.Context, string, io.Writer) error     { return errNoHost }
func (noConn) Dial(context.Context, string) (net.Conn, error)        { return nil, errNoHost }
func (noConn) Lock(context.Context, string) (<-chan struct{}, error) { return nil, errNoHost }
