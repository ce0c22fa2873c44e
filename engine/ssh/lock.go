package ssh

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// Lock implements engine.Conn. lost is also closed by Close, which frees the lock.
func (c *Conn) Lock(ctx context.Context, holder string) (lost <-chan struct{}, err error) {
	l, release, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	// A dying run or a rollback may hold the lock for a moment.
	deadline := time.Now().Add(c.pool.tune.lockWait)
	for !l.locked.Load() {
		id, replies := l.shell.expect()
		l.shell.send(request("lock", id, []byte(strings.ReplaceAll(holder, "\n", " "))))
		rep, err := l.shell.receive(ctx, replies)
		switch {
		case err != nil:
			return nil, err
		case rep.status == "0":
			l.locked.Store(true)
		case rep.status != "1":
			return nil, fmt.Errorf("%s: cannot open %s; check that it is a file and its directory is writable", c.config.Name, c.pool.tune.lockPath)
		case time.Now().After(deadline):
			other := cmp.Or(oneLine(string(rep.stdout)), "a rollback or detached job is running")
			return nil, &engine.LockedError{Host: c.config.Name, Holder: other}
		case !wait(ctx, c.pool.tune.lockWait/16):
			return nil, ctx.Err()
		}
	}
	return l.shell.done, nil
}
