package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"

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
		return lend(ctx, r.Read, func(source *loan) error { return s.upload(path, source) })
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
		return lend(ctx, w.Write, func(sink *loan) error { return s.download(path, sink) })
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

// run makes an error of a failed script.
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

// loan is a caller's Read or Write, in the hands of a transfer that may outlive the call.
type loan struct {
	mu  sync.Mutex
	io  func([]byte) (int, error)
	err error
}

func (l *loan) Write(p []byte) (int, error) { return l.Read(p) }

func (l *loan) Read(p []byte) (int, error) {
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

// lend returns when ctx ends, even if the host is silent, and f is not called after that.
func lend(ctx context.Context, f func([]byte) (int, error), transfer func(*loan) error) error {
	l := &loan{io: f}
	_, err := await(ctx, func() (struct{}, error) { return struct{}{}, transfer(l) }, func(struct{}) {})
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	err, l.err = cmp.Or(l.err, err), errClosed
	return err
}
