package ssh

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spray/spray/engine"
)

//go:embed shell.sh
var shellSource string

var shellProgram = sync.OnceValue(func() string {
	return regexp.MustCompile(`(?m)^\t*(#.*\n)?`).ReplaceAllString(shellSource, "")
})

// shell is the client of shell.sh.
type shell struct {
	*lifetime
	host    string
	proc    *process
	mark    string // ends each field of a reply; only the shell's memory has it
	runDir  string
	scripts string // what the path of each script ends with, before its number

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan reply
	queue   []outgoing
	wake    chan struct{}
}

type outgoing struct {
	frame   []byte
	written chan struct{}
}

// startShell runs the root shell. Shells with the same owner may take the lock from each other.
func startShell(ctx context.Context, host string, start func(context.Context, string) (*process, error), tune tuning, owner string) (*shell, error) {
	s := &shell{lifetime: newLifetime(), host: host, mark: rand.Text(), runDir: tune.runDir, scripts: rand.Text()[:8],
		waiting: map[uint64]chan reply{}, wake: make(chan struct{}, 1)}
	program := fmt.Sprintf("mark=%s suffix=%s owner=%s run=%s lock=%s tick=%g grace=%d\n%s", s.mark, s.scripts, owner,
		engine.Quote(tune.runDir), engine.Quote(tune.lockPath), tune.beat.Seconds(), int(tune.grace.Seconds()), shellProgram())
	var err error
	if s.proc, err = start(ctx, program); err != nil {
		return nil, err
	}
	go s.read()
	go s.write(tune.beat)
	return s, nil
}

func (s *shell) read() {
	defer s.proc.close()
	for {
		rep, err := readReply(s.proc.out, s.mark)
		switch {
		case errors.Is(err, errGarbled):
			s.end(err)
			return
		case err != nil:
			s.end(errPeerClosed)
			return
		case rep.status == "bye":
			s.end(errShellEnded)
			return
		}
		s.mu.Lock()
		if replies, ok := s.waiting[rep.id]; ok {
			replies <- rep
			delete(s.waiting, rep.id)
		}
		s.mu.Unlock()
	}
}

var errShellEnded = errors.New("the root shell ended")

func (s *shell) write(beat time.Duration) {
	ticks := time.Tick(beat)
	for {
		select {
		case <-s.done:
			return
		case <-ticks:
			s.send(request("beat", 0))
		case <-s.wake:
		}
		s.mu.Lock()
		batch := s.queue
		s.queue = nil
		s.mu.Unlock()
		var data []byte
		for _, o := range batch {
			data = append(data, o.frame...)
		}
		// When this fails, read is about to find out why.
		if _, err := s.proc.in.Write(data); err != nil {
			return
		}
		for _, o := range batch {
			close(o.written)
		}
	}
}

// send queues a frame. It never blocks, and keeps the order of its calls.
func (s *shell) send(frame []byte) (written <-chan struct{}) {
	o := outgoing{frame, make(chan struct{})}
	s.mu.Lock()
	s.queue = append(s.queue, o)
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return o.written
}

func (s *shell) expect() (uint64, <-chan reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	replies := make(chan reply, 1)
	s.waiting[s.lastID] = replies
	return s.lastID, replies
}

func (s *shell) lost() error {
	return fmt.Errorf("%s: %w: %w", s.host, engine.ErrConnectionLost, s.cause)
}

func (s *shell) receive(ctx context.Context, replies <-chan reply) (reply, error) {
	select {
	case rep := <-replies:
		return rep, nil
	case <-ctx.Done():
		return reply{}, ctx.Err()
	case <-s.done:
		if len(replies) > 0 {
			return <-replies, nil
		}
		return reply{}, s.lost()
	}
}

func (s *shell) exec(ctx context.Context, cmd engine.Command) (engine.Result, error) {
	id, replies := s.expect()
	script, err := s.stage(ctx, id, "s", []byte(cmd.Script))
	var stdin []byte
	if err == nil {
		stdin, err = s.stage(ctx, id, "i", cmd.Stdin)
	}
	if err != nil {
		s.send(request("forget", id))
		return engine.Result{}, err
	}
	s.send(request("run", id, script, stdin))
	rep, err := s.receive(ctx, replies)
	if err != nil {
		s.send(request("cancel", id))
		return engine.Result{}, err
	}
	status, err := strconv.Atoi(rep.status)
	if err != nil {
		return engine.Result{}, fmt.Errorf("%s: cannot start a command; check the free space in %s, and the memory", s.host, s.runDir)
	}
	if !rep.intact {
		return engine.Result{}, fmt.Errorf("%s: %w: a command's output did not arrive intact", s.host, engine.ErrConnectionLost)
	}
	return engine.Result{Stdout: rep.stdout, Stderr: s.tidy(rep.stderr), Status: status}, nil
}

// stage sends large data ahead, and returns small data for the request to carry.
func (s *shell) stage(ctx context.Context, id uint64, file string, data []byte) ([]byte, error) {
	if len(data) <= inlineLimit {
		return data, nil
	}
	for chunk := range slices.Chunk(data, chunkSize) {
		select {
		case <-s.send(appendRequest(id, file, chunk, s.mark)):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.done:
			return nil, s.lost()
		}
	}
	return nil, nil
}

// tidy makes sh call itself sh in its complaints, not by the script's temporary path.
func (s *shell) tidy(stderr []byte) []byte {
	if !bytes.Contains(stderr, []byte(s.scripts)) {
		return stderr
	}
	path := regexp.MustCompile(regexp.QuoteMeta(s.runDir) + `/spray-ssh\.\d+\.` + s.scripts + `/\d+\.s`)
	return path.ReplaceAll(stderr, []byte("sh"))
}

// quit ends the shell, and returns once it has freed the lock and removed its files.
func (s *shell) quit() error {
	s.send(request("quit", 0))
	select {
	case <-s.done:
		return nil
	case <-time.After(quitWait):
		s.end(errClosed)
		return fmt.Errorf("%s did not confirm the end of the session; it frees its lock by itself in about 30 s", s.host)
	}
}

const quitWait = 3 * time.Second
