package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

const (
	// smallFile goes through the shell in one round trip; SFTP needs three, once it is open.
	smallFile = 256 << 10
	// blockSize is the unit in which the shell carries a large file when there is no SFTP.
	blockSize = 1 << 20
)

// Upload implements engine.Conn.
func (c *Conn) Upload(ctx context.Context, path string, r io.Reader) error {
	l, release, err := c.use(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := l.upload(ctx, path, r); err != nil {
		return fmt.Errorf("upload to %s:%s: %w", c.config.Name, path, err)
	}
	return nil
}

// Download implements engine.Conn. The error for a missing file is fs.ErrNotExist.
func (c *Conn) Download(ctx context.Context, path string, w io.Writer) error {
	l, release, err := c.use(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := l.download(ctx, path, w); err != nil {
		return fmt.Errorf("download of %s:%s: %w", c.config.Name, path, err)
	}
	return nil
}

func (l *link) upload(ctx context.Context, path string, r io.Reader) error {
	head, err := io.ReadAll(io.LimitReader(r, smallFile))
	if err != nil {
		return err
	}
	create := "umask 077; exec cat >" + engine.Quote(path)
	if len(head) < smallFile {
		_, err := l.run(ctx, create, head)
		return err
	}
	r = io.MultiReader(bytes.NewReader(head), r)
	if s, err := l.sftp.get(ctx); err == nil {
		return withRevocableIO(ctx, r.Read, func(source *revocableIO) error { return s.upload(path, source) })
	}
	if _, err := l.run(ctx, create, nil); err != nil {
		return err
	}
	blocks, ctx := errgroup.WithContext(ctx)
	blocks.SetLimit(3)
	for i := 0; ctx.Err() == nil; i++ {
		block, err := io.ReadAll(io.LimitReader(r, blockSize))
		if err != nil || len(block) == 0 {
			return errors.Join(err, blocks.Wait())
		}
		blocks.Go(func() error {
			_, err := l.run(ctx, fmt.Sprintf("exec dd of=%s bs=%d seek=%d conv=notrunc status=none", engine.Quote(path), blockSize, i), block)
			return err
		})
	}
	return cmp.Or(blocks.Wait(), ctx.Err())
}

func (l *link) download(ctx context.Context, path string, w io.Writer) error {
	open := "exec <" + engine.Quote(path) + "; "
	head, err := l.run(ctx, fmt.Sprintf("%sexec head -c %d", open, smallFile), nil)
	if err != nil {
		return err
	}
	if len(head.Stdout) < smallFile {
		_, err := w.Write(head.Stdout)
		return err
	}
	if s, err := l.sftp.get(ctx); err == nil {
		return withRevocableIO(ctx, w.Write, func(sink *revocableIO) error { return s.download(path, sink) })
	}
	var inode []byte
	for i := 0; ; i++ {
		block, err := l.run(ctx, fmt.Sprintf("%sstat -c %%i - >&2; exec dd bs=%d skip=%d count=1 iflag=fullblock status=none", open, blockSize, i), nil)
		if err != nil {
			return err
		}
		if i > 0 && !bytes.Equal(inode, block.Stderr) {
			return errors.New("the file was replaced meanwhile; try again")
		}
		inode = block.Stderr
		if _, err := w.Write(block.Stdout); err != nil || len(block.Stdout) < blockSize {
			return err
		}
	}
}

// run runs a script, and returns a non-zero status as an error.
func (l *link) run(ctx context.Context, script string, stdin []byte) (engine.Result, error) {
	if err := ctx.Err(); err != nil {
		return engine.Result{}, err
	}
	res, err := l.shell.exec(ctx, engine.Command{Script: script, Stdin: stdin})
	switch text := oneLine(string(res.Stderr)); {
	case err != nil || res.Status == 0:
		return res, err
	case strings.Contains(text, ": No such file") || strings.HasSuffix(text, ": Directory nonexistent"):
		return res, fs.ErrNotExist
	default:
		return res, fmt.Errorf("status %d: %s", res.Status, text)
	}
}

// revocableIO wraps a caller's Read or Write for a transfer that may outlive the call.
type revocableIO struct {
	mu  sync.Mutex
	io  func([]byte) (int, error)
	err error
}

func (l *revocableIO) Write(p []byte) (int, error) { return l.Read(p) }

func (l *revocableIO) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return 0, l.err
	}
	n, err := l.io(p)
	if err != io.EOF {
		l.err = err
	}
	return n, err
}

// withRevocableIO runs transfer over f. It returns when ctx ends, even if the host is silent, and f is not called after that.
func withRevocableIO(ctx context.Context, f func([]byte) (int, error), transfer func(*revocableIO) error) error {
	l := &revocableIO{io: f}
	_, err := await(ctx, func() (struct{}, error) { return struct{}{}, transfer(l) }, func(struct{}) {})
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	err, l.err = cmp.Or(l.err, err), errClosed
	return err
}

// sftpSession is sftp-server running as root. sshd's own subsystem would run as the login.
type sftpSession struct {
	*lifetime
	client *sftp.Client
	proc   *process
}

func startSFTP(ctx context.Context, asRoot func(context.Context, string) (*process, error), servers []string) (*sftpSession, error) {
	var program strings.Builder
	program.WriteString("umask 077\n")
	for _, server := range servers {
		server = engine.Quote(server)
		program.WriteString("[ -x " + server + " ] && " + announceReady + " && exec " + server + " 2>/dev/null\n")
	}
	proc, err := asRoot(ctx, program.String())
	if err != nil {
		return nil, err
	}
	s := &sftpSession{lifetime: newLifetime(), proc: proc}
	s.client, err = await(ctx, func() (*sftp.Client, error) {
		return sftp.NewClientPipe(proc.out, processInput{proc}, sftp.UseFstat(true))
	}, func(*sftp.Client) {})
	if err != nil {
		proc.close()
		return nil, err
	}
	go func() {
		s.end(s.client.Wait())
		proc.close()
	}()
	return s, nil
}

type processInput struct{ *process }

func (p processInput) Write(data []byte) (int, error) { return p.in.Write(data) }

func (p processInput) Close() error {
	p.close()
	return nil
}

func (s *sftpSession) close() error {
	s.end(errClosed)
	s.proc.close()
	return nil
}

// requestsInFlight fills sshd's window of 2 MiB.
const requestsInFlight = 64

func (s *sftpSession) upload(path string, r io.Reader) error {
	f, err := s.client.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return explainSFTP(err)
	}
	_, err = f.ReadFromWithConcurrency(r, requestsInFlight)
	return explainSFTP(cmp.Or(err, f.Close()))
}

func (s *sftpSession) download(path string, w io.Writer) error {
	f, err := s.client.Open(path)
	if err != nil {
		return explainSFTP(err)
	}
	_, err = f.WriteTo(w)
	return explainSFTP(cmp.Or(err, f.Close()))
}

// explainSFTP turns the server's refusal into advice, and the lack of an answer into engine.ErrConnectionLost.
func explainSFTP(err error) error {
	if err == nil || errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return err
	}
	if _, answered := errors.AsType[*sftp.StatusError](err); answered {
		// The protocol has one code for all of these.
		return errors.New("the host refused; check that the disk is not full or read-only, and that the path is no directory")
	}
	return engine.ErrConnectionLost
}
