package ssh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"
)

// process is a command that runs on a host, or on this machine.
type process struct {
	in    io.Writer
	out   *bufio.Reader
	close func() // closes its input and output, without waiting

	stderr tail
	quiet  chan struct{} // closed at the end of stderr
}

// launcher hands a command line to the login's shell.
type launcher func(ctx context.Context, command string, terminal bool) (*process, error)

func newProcess(in io.Writer, out, stderr io.Reader, closeAll func()) *process {
	p := &process{in: in, out: bufio.NewReaderSize(out, 16<<10), close: sync.OnceFunc(closeAll), quiet: make(chan struct{})}
	go func() {
		defer close(p.quiet)
		for buf := make([]byte, 1024); ; {
			n, err := stderr.Read(buf)
			if p.stderr.add(buf[:n]); err != nil {
				return
			}
		}
	}()
	return p
}

// stderrTail returns the end of stderr, which may lag behind the end of stdout.
func (p *process) stderrTail() string {
	select {
	case <-p.quiet:
	case <-time.After(200 * time.Millisecond):
	}
	return p.stderr.String()
}

// tail keeps the end of some output, for a message.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) add(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-400):]
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return oneLine(string(t.text))
}

func oneLine(s string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) || r == ' ' }), " ")
}

// rawModes make a terminal pass every byte as it is.
var rawModes = []byte{ssh.ECHO, ssh.ICANON, ssh.ISIG, ssh.IEXTEN, ssh.OPOST, ssh.ICRNL, ssh.INLCR, ssh.IGNCR, ssh.IXON, ssh.IXOFF, ssh.ISTRIP}

// launch runs a command in a new session. It asks for no confirmations: each would cost a round trip,
// and a refusal shows as silence or the end of the output.
func (t *transport) launch(ctx context.Context, command string, terminal bool) (*process, error) {
	return await(ctx, func() (*process, error) {
		ch, requests, err := t.client.OpenChannel("session", nil)
		if err != nil {
			return nil, fmt.Errorf("sshd refused a session: %w", err)
		}
		go ssh.DiscardRequests(requests)
		p := newProcess(ch, ch, ch.Stderr(), func() { go func() { _ = ch.Close() }() })
		if terminal {
			var modes []byte
			for _, mode := range rawModes {
				modes = append(modes, mode, 0, 0, 0, 0)
			}
			_, err = ch.SendRequest("pty-req", false, ssh.Marshal(struct {
				Term                         string
				Columns, Rows, Width, Height uint32
				Modes                        []byte
			}{Term: "dumb", Columns: 80, Rows: 24, Modes: append(modes, 0)}))
		}
		if err == nil {
			_, err = ch.SendRequest("exec", false, ssh.Marshal(struct{ Command string }{command}))
		}
		if err != nil {
			p.close()
			return nil, fmt.Errorf("sshd closed the session: %w", err)
		}
		return p, nil
	}, func(p *process) { p.close() })
}

func launchLocal(_ context.Context, command string, terminal bool) (*process, error) {
	if terminal {
		return nil, errors.New("sudo needs a terminal; run spray from one, or as root")
	}
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	return startLocal(cmd)
}

// startLocal starts cmd on this machine. It makes its own pipes, because Wait would close exec's before all is read.
func startLocal(cmd *exec.Cmd) (*process, error) {
	var readers, writers [3]*os.File
	closeAll := func(files ...*os.File) {
		for _, f := range files {
			_ = f.Close()
		}
	}
	var err error
	for i := 0; i < 3 && err == nil; i++ {
		readers[i], writers[i], err = os.Pipe()
	}
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = readers[0], writers[1], writers[2]
		err = cmd.Start()
	}
	closeAll(readers[0], writers[1], writers[2])
	if err != nil {
		closeAll(writers[0], readers[1], readers[2])
		return nil, err
	}
	p := newProcess(writers[0], readers[1], readers[2], func() { closeAll(writers[0], readers[1]) })
	go func() {
		_ = cmd.Wait()
		<-p.quiet
		closeAll(readers[2])
	}()
	return p, nil
}
