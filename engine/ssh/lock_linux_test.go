package ssh

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/spray/spray/engine"
)

func lock(t *testing.T, c *Conn, holder string) <-chan struct{} {
	t.Helper()
	lost, err := c.Lock(t.Context(), holder)
	must(t, err)
	return lost
}

func wantLocked(t *testing.T, c *Conn, holder string) {
	t.Helper()
	_, err := c.Lock(t.Context(), "second")
	if locked, ok := errors.AsType[*engine.LockedError](err); !ok || *locked != (engine.LockedError{Host: "node1", Holder: holder}) {
		t.Fatalf("got %v, want the holder %q", err, holder)
	}
}

func TestLock(t *testing.T) {
	f := newFixture(t)
	first, second := f.conn(), f.conn()
	const holder = `ann@laptop's "spray" | 100% \n since 10:00`
	lost := lock(t, first, holder)
	if lock(t, first, "again") != lost || isClosed(lost) {
		t.Error("locking again changed the lock")
	}
	wantLocked(t, second, holder)
	must(t, first.Close())
	if !f.lockFree() {
		t.Error("Close did not free the lock")
	}
	lock(t, second, "bob")
	wantLocked(t, first, "bob")
}

func TestLockHeldByAJob(t *testing.T) {
	f := newFixture(t)
	writeFile(t, f.tune.lockPath, "a run that crashed\n99999999 TOKEN\n")
	job, err := os.Open(f.tune.lockPath)
	must(t, err)
	must(t, syscall.Flock(int(job.Fd()), syscall.LOCK_EX))
	wantLocked(t, f.conn(), "a rollback or detached job is running")

	f.tune.lockWait = 8 * time.Second
	c := f.conn()
	run(t, c, "true")
	time.AfterFunc(50*time.Millisecond, func() { _ = job.Close() })
	lock(t, c, "patient")
}

func TestLockFileUnusable(t *testing.T) {
	f := newFixture(t)
	must(t, os.Mkdir(f.tune.lockPath, 0o700))
	c := f.conn()
	_, err := c.Lock(t.Context(), "me")
	wantText(t, err, "node1", "cannot open "+f.tune.lockPath)
	run(t, c, "true")
}

func TestBrokenLink(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		t.Run(fmt.Sprint("terminal=", terminal), func(t *testing.T) {
			f := newFixture(t)
			f.sudo(t, "", terminal)
			f.tune.grace = time.Minute
			c, dir := f.conn(), t.TempDir()
			lost := lock(t, c, "me")
			_, result := background(t.Context(), t, c,
				"cd "+engine.Quote(dir)+`; echo $$ >"$pid"; until [ -e go ]; do sleep 0.02; done; echo noise; echo yes >finished`)
			f.disconnect()
			if err := <-result; !errors.Is(err, engine.ErrConnectionLost) {
				t.Errorf("got %v", err)
			}
			<-lost
			eventually(t, "the lock is free and the files are gone", func() bool { return f.lockFree() && f.clean() })
			writeFile(t, filepath.Join(dir, "go"), "")
			eventually(t, "the command finishes", func() bool { return readFile(filepath.Join(dir, "finished")) != "" })
			if isClosed(lock(t, c, "me")) || f.logins.Load() != 2 {
				t.Errorf("no new lock after %d logins", f.logins.Load())
			}
		})
	}
}

func TestSilentOperator(t *testing.T) { checkSilentOperator(t, newFixture(t)) }

func TestSilentOperatorUnderBash(t *testing.T) {
	f := newFixture(t)
	f.underBash(false)
	checkSilentOperator(t, f)
}

func checkSilentOperator(t *testing.T, f *fixture) {
	f.tune.beat = 250 * time.Millisecond
	c := f.conn()
	lock(t, c, "me")
	pid, result := background(t.Context(), t, c, `echo $$ >"$pid"; exec sleep 100`)
	time.Sleep(9 * f.tune.beat)
	if f.lockFree() {
		t.Fatal("the lock was lost despite heartbeats")
	}
	f.dropPackets()
	eventually(t, "the shell gives up", func() bool { return f.lockFree() && f.clean() })
	eventually(t, "the command's time is up", func() bool { return !running(pid) })
	f.disconnect()
	<-result
}

func TestSilentHost(t *testing.T) {
	f := newFixture(t)
	f.tune.probe, f.tune.lockWait = 200*time.Millisecond, 4*time.Second
	c := f.conn()
	lost := lock(t, c, "me")
	f.dropPackets()
	// More than the window holds, so that the writer is stuck too.
	_, err := c.Exec(t.Context(), engine.Command{Script: "cat", Stdin: noise(8 << 20)})
	if !errors.Is(err, engine.ErrConnectionLost) || !isClosed(lost) {
		t.Fatalf("got %v", err)
	}
	wantText(t, err, "node1", "no answer")
	if f.lockFree() {
		t.Fatal("the old shell cannot know yet")
	}
	lock(t, c, "me again")
	f.tune.lockWait = time.Millisecond
	wantLocked(t, f.conn(), "me again")
}

func TestIdleLinksCloseInACrowd(t *testing.T) {
	f := newFixture(t)
	f.tune.beat, f.tune.maxLinks = 250*time.Millisecond, 0
	p := f.pool()
	locked := p.Conn(f.host)
	f.host.Name = "node2"
	idle := p.Conn(f.host)
	lost := lock(t, locked, "me")
	run(t, idle, "true")
	eventually(t, "one link is closed", func() bool { return p.links.Load() == 1 })
	run(t, idle, "true")
	if isClosed(lost) || f.logins.Load() != 3 || p.Conn(Config{Name: "node1"}) != locked {
		t.Errorf("the locked link was touched; %d logins", f.logins.Load())
	}
}

func TestLockWaitsForTheLastHoldersCommands(t *testing.T) {
	f := newFixture(t)
	f.tune.grace = time.Minute
	first, second, dir := f.conn(), f.conn(), t.TempDir()
	lock(t, first, "ann")
	go func() { // its answer is lost with the link
		_, _ = first.Exec(t.Context(), engine.Sh("cd %s; : >began; until [ -e go ]; do sleep 0.02; done; sleep 0.2; : >ended", dir))
	}()
	run(t, second, engine.Sh("until [ -e %s/began ]; do sleep 0.02; done", dir).Script)
	if first.Broke() {
		t.Error("a link that works counts as broken")
	}
	l, err := first.link.get(t.Context())
	must(t, err)
	l.transport.fail(errPeerClosed)
	<-l.gone
	if !first.Broke() || first.Broke() {
		t.Error("a break is to be reported once")
	}
	run(t, second, engine.Sh("until flock -n %s true; do sleep 0.02; done; : >%s/go", f.tune.lockPath, dir).Script)
	lock(t, second, "bob")
	_, err = os.Stat(filepath.Join(dir, "ended"))
	must(t, err)
	if must(t, second.Close()); second.Broke() {
		t.Error("a link that was closed counts as broken")
	}
}
