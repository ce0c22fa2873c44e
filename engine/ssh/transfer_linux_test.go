package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/spray/spray/engine"
)

func checkTransfers(t *testing.T, c *Conn) {
	t.Helper()
	dir := t.TempDir()
	for i, size := range []int{2*blockSize + 5, blockSize, smallFile, 10, 0} {
		data := noise(size)
		// A new file, and one that was longer before.
		for _, path := range []string{filepath.Join(dir, fmt.Sprint("it's $new ", i)), filepath.Join(dir, "old")} {
			must(t, c.Upload(t.Context(), path, bytes.NewReader(data)))
			if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || readFile(path) != string(data) {
				t.Fatalf("the upload of %d bytes is wrong: %v, %v", size, info, err)
			}
		}
		var got bytes.Buffer
		must(t, c.Download(t.Context(), filepath.Join(dir, "old"), &got))
		if !bytes.Equal(got.Bytes(), data) {
			t.Fatalf("the download of %d bytes gave %d", size, got.Len())
		}
	}
	for _, size := range []int{1, blockSize} {
		if err := c.Upload(t.Context(), dir+"/no/file", bytes.NewReader(noise(size))); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("an upload to a missing directory gave %v", err)
		}
		cut := io.MultiReader(bytes.NewReader(noise(size)), iotest.ErrReader(io.ErrUnexpectedEOF))
		if err := c.Upload(t.Context(), dir+"/cut", cut); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a source that broke off gave %v", err)
		}
		if err := c.Upload(t.Context(), "/dev/full", bytes.NewReader(noise(size))); err == nil || errors.Is(err, engine.ErrConnectionLost) {
			t.Errorf("a full disk gave %v", err)
		}
	}
	if err := c.Download(t.Context(), dir+"/missing", io.Discard); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestTransfers(t *testing.T) {
	for _, withSFTP := range []bool{true, false} {
		t.Run(fmt.Sprint("sftp=", withSFTP), func(t *testing.T) {
			f := newFixture(t)
			if withSFTP {
				f.withSFTP()
			}
			checkTransfers(t, f.conn())
			if started := readFile(f.bin + "/sftp-started"); withSFTP != (started == "\n") || f.mostSessions.Load() > 2 {
				t.Errorf("%d SFTP servers, %d sessions", len(started), f.mostSessions.Load())
			}
		})
	}
}

// endless calls then once the transfer is well under way.
type endless struct {
	sent int
	then func()
}

func (e *endless) Read(p []byte) (int, error) {
	if e.sent += len(p); e.sent > blockSize {
		e.then()
	}
	return len(p), nil
}

func TestInterruptedUpload(t *testing.T) {
	f := newFixture(t)
	f.withSFTP()
	c := f.conn()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := c.Upload(ctx, "/dev/null", &endless{then: cancel}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
	if err := c.Upload(t.Context(), "/dev/null", &endless{then: f.disconnect}); !errors.Is(err, engine.ErrConnectionLost) {
		t.Errorf("a broken link gave %v", err)
	}
	eventually(t, "the files are gone", f.clean)
}

func checkDial(t *testing.T, c *Conn) {
	t.Helper()
	body := noise(1 << 20)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
	web.EnableHTTP2 = true
	web.StartTLS()
	defer web.Close()
	client := web.Client()
	client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return c.Dial(ctx, address) }
	resp, err := client.Get(web.URL)
	must(t, err)
	got, err := io.ReadAll(resp.Body)
	if must(t, errors.Join(err, resp.Body.Close())); !bytes.Equal(got, body) || resp.ProtoMajor != 2 {
		t.Errorf("got %d bytes over %s", len(got), resp.Proto)
	}

	ended := make(chan string, 1)
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := c.Dial(ctx, listen(t, func(conn net.Conn) {
		text, _ := io.ReadAll(io.TeeReader(conn, conn))
		ended <- string(text)
	}).String())
	cancel() // ends the dialling only
	must(t, err)
	must(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := conn.Read(got); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past the deadline gave %v", err)
	}
	must(t, conn.SetDeadline(time.Time{}))
	_, err = io.WriteString(conn, "ping")
	must(t, err)
	_, err = io.ReadFull(conn, got[:4])
	must(t, errors.Join(err, conn.Close()))
	if text := <-ended; text != "ping" || string(got[:4]) != "ping" {
		t.Errorf("sent %q, received %q", text, got[:4])
	}

	conn, err = c.Dial(t.Context(), listen(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "bye") }).String())
	must(t, err)
	if got, err := io.ReadAll(conn); err != nil || string(got) != "bye" || conn.Close() != nil {
		t.Errorf("a server that hangs up gave %q, %v", got, err)
	}

	_, err = c.Dial(t.Context(), fmt.Sprint("127.0.0.1:", closedPort(t)))
	if err == nil || !strings.Contains(strings.ToLower(err.Error()), "connection refused") || errors.Is(err, engine.ErrConnectionLost) {
		t.Errorf("a closed port gave %v", err)
	}
}

func TestDial(t *testing.T) {
	f := newFixture(t)
	c := f.conn()
	checkDial(t, c)
	if f.logins.Load() != 1 {
		t.Errorf("%d logins", f.logins.Load())
	}
	_, err := c.Dial(t.Context(), "no-port")
	wantText(t, err, "host:port")

	address := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }).String()
	conn, err := c.Dial(t.Context(), address)
	must(t, err)
	f.dropPackets()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := c.Dial(ctx, address); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("dialling on a silent link gave %v", err)
	}
	f.disconnect()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, engine.ErrConnectionLost) {
		t.Errorf("reading on a broken link gave %v", err)
	}
	must(t, conn.Close())
}

func TestDialWithoutForwarding(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	f := newFixture(t)
	f.noForward = true
	checkDial(t, f.conn())
}
