package ssh

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spray/spray/engine"
)

// Conn acts as root on one host. After a break, the next call connects again.
type Conn struct {
	pool    *Pool
	config  Config
	owner   string // tells this Conn's lock from any other's
	sudo    sudo
	link    lazy[*link]
	closing sync.Mutex

	mu    sync.Mutex
	users int
	used  bool    // since the last look for idleness
	links []*link // those that Broke has not seen end
}

var _ engine.Conn = (*Conn)(nil)

// link is one connection of a Conn, from its login until its shell ends.
type link struct {
	target    *target    // nil for this machine
	transport *transport // nil for this machine
	shell     *shell
	sftp      lazy[*sftpSession]
	locking   sync.Mutex
	locked    atomic.Bool
	closed    atomic.Bool // on purpose
	noForward atomic.Bool
	gone      chan struct{} // closed when all of it is closed
}

func (l *link) alive() bool { return l.shell.alive() }

func (l *link) close() error {
	l.closed.Store(l.alive())
	err := l.shell.quit()
	<-l.gone
	return err
}

// Exec implements engine.Conn.
func (c *Conn) Exec(ctx context.Context, cmd engine.Command) (engine.Result, error) {
	l, release, err := c.use(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	defer release()
	return l.shell.exec(ctx, cmd)
}

// Connect connects now, and not on first need.
func (c *Conn) Connect(ctx context.Context) error {
	_, release, err := c.use(ctx)
	if err == nil {
		release()
	}
	return err
}

// Close drops the link and its lock, and forgets a failure to connect. A later
// call connects again.
func (c *Conn) Close() error {
	c.closing.Lock()
	defer c.closing.Unlock()
	return c.link.detach()()
}

// use returns the link, which does not count as idle until release is called.
func (c *Conn) use(ctx context.Context) (l *link, release func(), err error) {
	count := func(n int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.users += n
		c.used = true
	}
	count(1)
	if l, err = c.link.get(ctx); err != nil {
		count(-1)
		return nil, nil, err
	}
	return l, sync.OnceFunc(func() { count(-1) }), nil
}

func (c *Conn) open(ctx context.Context) (*link, error) {
	l := &link{gone: make(chan struct{})}
	if err := c.establish(ctx, l); err != nil {
		return nil, fmt.Errorf("%s is %w: %w", c.config.Name, engine.ErrUnreachable, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links = append(slices.DeleteFunc(c.links, func(l *link) bool { return l.closed.Load() }), l)
	go c.supervise(l)
	return l, nil
}

// Broke reports whether a link to the host has ended since the last call, other than by Close.
func (c *Conn) Broke() (broke bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links = slices.DeleteFunc(c.links, func(l *link) bool {
		ended := !l.alive()
		broke = broke || ended && !l.closed.Load()
		return ended
	})
	return broke
}

func (c *Conn) establish(ctx context.Context, l *link) (err error) {
	if !c.config.Local {
		if l.target, err = c.pool.resolve(c.config, 0); err != nil {
			return err
		}
	}
	ctx, clk, stop := c.pool.startClock(ctx, l.target)
	defer stop()
	launch, who := launcher(launchLocal), localUser()+" on this machine"
	if l.target != nil {
		if l.transport, err = c.pool.connect(ctx, l.target, clk); err != nil {
			return err
		}
		launch, who = l.transport.launch, l.target.login()
	}
	asRoot := func(ctx context.Context, program string) (*process, error) {
		return c.sudo.start(ctx, launch, program)
	}
	if l.shell, err = startShell(ctx, c.config.Name, asRoot, c.pool.tune, c.owner); err != nil {
		if l.transport != nil {
			l.transport.fail(err)
		}
		return fmt.Errorf("%s cannot get a root shell: %w", who, err)
	}
	l.sftp = lazy[*sftpSession]{failureTTL: time.Minute, open: func(ctx context.Context) (*sftpSession, error) {
		ctx, _, stop := c.pool.startClock(ctx, l.target)
		defer stop()
		return startSFTP(ctx, asRoot, c.pool.tune.sftpServers)
	}}
	return nil
}

// supervise makes the parts of a link end together.
func (c *Conn) supervise(l *link) {
	defer close(l.gone)
	c.pool.links.Add(1)
	defer c.pool.links.Add(-1)
	var broken <-chan struct{}
	if l.transport != nil {
		broken = l.transport.done
	}
	ticks := time.Tick(c.pool.tune.beat)
	for l.alive() {
		select {
		case <-l.shell.done:
		case <-broken:
			l.shell.end(l.transport.cause)
		case <-ticks:
			c.closeIfIdle(l)
		}
	}
	if l.transport != nil {
		l.transport.fail(l.shell.cause)
	}
	l.shell.proc.close()
	_ = l.sftp.detach()()
}

func (c *Conn) closeIfIdle(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := c.users == 0 && !c.used && !l.locked.Load()
	c.used = false
	if idle && l.alive() && c.pool.links.Load() > int64(c.pool.tune.maxLinks) && c.closing.TryLock() {
		closeLink := c.link.detach()
		go func() {
			defer c.closing.Unlock()
			_ = closeLink()
		}()
	}
}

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
