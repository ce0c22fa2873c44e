package ssh

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// The root shell's answers to a request for the lock.
const (
	lockTaken = "0"
	lockHeld  = "1" // by another
	lockBusy  = "3" // taken, but commands of its last holder still run
)

// Lock implements engine.Conn. It waits for commands that an earlier holder has left running.
// lost is also closed by Close, which frees the lock.
func (c *Conn) Lock(ctx context.Context, holder string) (lost <-chan struct{}, err error) {
	l, release, err := c.use(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	l.locking.Lock()
	defer l.locking.Unlock()
	tune, began := c.pool.tune, time.Now()
	for !l.locked.Load() {
		id, replies := l.shell.expect()
		l.shell.send(request("lock", id, []byte(strings.ReplaceAll(holder, "\n", " "))))
		rep, err := l.shell.receive(ctx, replies)
		late := time.Since(began) > tune.lockWait // a dying run or a rollback may hold it for a moment
		switch {
		case err != nil:
			return nil, err
		// A command that has outlasted its grace and a KILL will not act any more.
		case rep.status == lockTaken, rep.status == lockBusy && time.Since(began) > tune.grace+5*tune.lockWait:
			l.locked.Store(true)
			continue
		case rep.status == lockBusy && late:
			c.pool.warn(fmt.Sprintf("%s is still running a command of an interrupted run; waiting up to %s for that to end", c.config.Name, tune.grace))
		case rep.status == lockHeld && late:
			other := cmp.Or(oneLine(string(rep.stdout)), "a rollback or detached job is running")
			return nil, &engine.LockedError{Host: c.config.Name, Holder: other}
		case rep.status != lockHeld && rep.status != lockBusy:
			return nil, fmt.Errorf("%s: cannot open %s; check that it is a file and its directory is writable", c.config.Name, tune.lockPath)
		}
		if !wait(ctx, tune.lockWait/16) {
			return nil, ctx.Err()
		}
	}
	return l.shell.done, nil
}
