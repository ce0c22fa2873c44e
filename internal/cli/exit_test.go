package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/internal/vars"
)

func TestExitStatus(t *testing.T) {
	changed, badInput := &engine.Recap{Counts: engine.Counts{Changed: 1}}, fmt.Errorf("hop 2: %w", &vars.Error{})
	for name, c := range map[string]struct {
		recap              *engine.Recap
		err                error
		signalled, pending bool
		want               int
	}{
		"changes made":             {recap: changed, want: 0},
		"a late signal":            {recap: changed, signalled: true, want: 0},
		"pending":                  {recap: changed, pending: true, want: 3},
		"pending, but incomplete":  {recap: &engine.Recap{Counts: engine.Counts{Unreachable: 1}}, pending: true, want: 1},
		"a gate":                   {err: errors.New("no quorum"), want: 1},
		"bad input":                {err: badInput, want: 2},
		"bad input after a change": {recap: changed, err: badInput, want: 1},
		"interrupted run":          {recap: &engine.Recap{Interrupted: true}, pending: true, want: 130},
		"interrupted query":        {err: context.Canceled, signalled: true, want: 130},
		"interrupted prompt":       {err: spec.Usage(ui.ErrInterrupted), want: 130},
	} {
		if got := exitStatus(c.recap, c.err, c.signalled, c.pending); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// The host accepts and then says nothing, so that the command waits until it is abandoned.
func TestSecondSignalAbandons(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		var stdout bytes.Buffer
		cmd := sprayCommand(t, "exec", "-i", write(t, loopbackInventory(listener.Addr())), "-T", "60", "-f", "1", "-o", "json", "all", "--", "true")
		cmd.Stdout = &stdout
		stderr, err := cmd.StderrPipe()
		if err := errors.Join(err, cmd.Start(), listener.SetDeadline(time.Now().Add(time.Minute))); err != nil {
			t.Fatal(err)
		}
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })

		first := cmd.Process.Signal(signal)
		notice, err := bufio.NewReader(stderr).ReadString('\n')
		if err := errors.Join(first, err, cmd.Process.Signal(signal)); err != nil {
			t.Fatal(err)
		}
		mustHave(t, notice, "interrupt again")
		_, _ = io.Copy(io.Discard, stderr)
		if got := statusOf(cmd.Wait()); got != 130 {
			t.Errorf("%v: exit status %d", signal, got)
		}
		mustHave(t, stdout.String(), `"event":"recap"`, `"interrupted":true`, `"skipped":2`)
	}
}

func TestOneSignalEndsAPrompt(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		cmd := sprayCommand(t, "cluster", "-i", write(t, closedInventory(t)), "-K")
		_, silent := cmd.StdinPipe()
		stderr, err := cmd.StderrPipe()
		if err := errors.Join(silent, err, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		prompt, err := bufio.NewReader(stderr).ReadString(':')
		if err := errors.Join(err, cmd.Process.Signal(signal)); err != nil {
			t.Fatal(err)
		}
		mustHave(t, prompt, "sudo password")
		overdue := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
		_, _ = io.Copy(io.Discard, stderr)
		if got := statusOf(cmd.Wait()); !overdue.Stop() || got != 130 {
			t.Errorf("%v: exit status %d", signal, got)
		}
	}
}

type fakeHost struct {
	engine.Conn
	result engine.Result
}

func (h fakeHost) Exec(context.Context, engine.Command) (engine.Result, error) { return h.result, nil }

func TestExecOutput(t *testing.T) {
	for json, want := range map[bool]string{
		false: "a: one\na: MASK\nb: two\n",
		true: `{"event":"result","host":"a","status":0,"stdout":"one\nMASK","stderr":""}` + "\n" +
			`{"event":"result","host":"b","status":3,"stdout":"two\n","stderr":"oops\n"}` + "\n",
	} {
		var stdout, stderr bytes.Buffer
		c := &call{
			options: options{forks: 1, json: json}, gentle: t.Context(), hard: t.Context(), recap: &engine.Recap{},
			stdout: &stdout, ui: ui.New(&stdout, &stderr, ui.Options{}), redactor: &ui.Redactor{},
		}
		const secret = `pa"ss<word>`
		c.redactor.Add(secret)
		err := c.execOn([]string{"a", "b"}, map[string]engine.Conn{
			"a": fakeHost{result: engine.Result{Stdout: []byte("one\n" + secret)}},
			"b": fakeHost{result: engine.Result{Stdout: []byte("two\n"), Stderr: []byte("oops\n"), Status: 3}},
		}, "true")
		if err := errors.Join(err, c.ui.Close()); err != nil {
			t.Fatal(err)
		}
		if want = strings.ReplaceAll(want, "MASK", c.redactor.Redact(secret)); stdout.String() != want || strings.Contains(want, "word") {
			t.Errorf("got\n%swant\n%s", &stdout, want)
		}
		if c.recap.OK != 1 || c.recap.Hosts["b"].Failed != 1 || !json && stderr.String() != "b: oops\n" {
			t.Errorf("recap %+v, standard error %q", c.recap, &stderr)
		}
	}
}
