//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitPending = 3

	longestRun = 30 * time.Minute
)

// event is a line of `-o json`; the last one is the recap.
type event struct {
	Kind                         string `json:"event"`
	Host, Step                   string
	Summary, Diff, What, Message string
	Changed, Failed, Unreachable int
	Error                        string
}

func (e event) String() string {
	if e.Kind == "recap" {
		return fmt.Sprintf("recap: changed %d, failed %d, unreachable %d %s", e.Changed, e.Failed, e.Unreachable, e.Error)
	}
	return fmt.Sprintf("%s [%s] %s: %s", e.Kind, e.Host, e.Step, strings.TrimSpace(e.Summary+e.What+" "+e.Message))
}

// run is one spray process.
type run struct {
	title string
	cmd   *exec.Cmd
	began time.Time
	ended chan struct{}

	mu             sync.Mutex
	log            io.Writer
	events         []event
	stdout, stderr strings.Builder // without the events
}

// lineWriter hands on whole lines.
type lineWriter struct {
	rest []byte
	take func(line string)
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.rest = append(w.rest, p...)
	for {
		line, rest, whole := bytes.Cut(w.rest, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		w.take(string(line))
		w.rest = rest
	}
}

func (w *lineWriter) flush() {
	if len(w.rest) > 0 {
		w.take(string(w.rest))
	}
}

// start runs spray as a colleague would who has only the inventory and the key: every run has a new, empty home.
func (l *lab) start(t *testing.T, args ...string) *run {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), longestRun)
	r := &run{title: "spray " + strings.Join(args, " "), began: time.Now(), ended: make(chan struct{}), log: t.Output()}
	r.cmd = l.command(ctx, slices.Concat([]string{"run", "--", "env", "-i", "HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"),
		"SPRAY_INVENTORY=" + l.inventory(), "SPRAY_OPERATOR=" + l.operator, filepath.Join(l.bin, "spray")}, args)...)
	r.cmd.Dir = l.dir
	// A query's answer is long, and a kubeconfig is secret.
	query := args[0] == "status" || args[0] == "kubeconfig" || args[0] == "history"
	stdout := &lineWriter{take: func(line string) { r.take(&r.stdout, line, !query) }}
	stderr := &lineWriter{take: func(line string) { r.take(&r.stderr, line, true) }}
	r.cmd.Stdout, r.cmd.Stderr = stdout, stderr
	t.Logf("$ %s", r.title)
	if err := r.cmd.Start(); err != nil {
		cancel()
		t.Fatal(err)
	}
	go func() {
		defer close(r.ended)
		_ = r.cmd.Wait() // the status is in ProcessState
		stdout.flush()
		stderr.flush()
	}()
	t.Cleanup(func() { cancel(); <-r.ended })
	return r
}

func (r *run) take(text *strings.Builder, line string, show bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var e event
	if json.Unmarshal([]byte(line), &e) == nil && e.Kind != "" {
		r.events = append(r.events, e)
		line, show = e.String(), !slices.Contains([]string{"start", "done", "waited", "skipped", "pending"}, e.Kind)
	} else {
		text.WriteString(line + "\n")
	}
	if show {
		_, _ = fmt.Fprintf(r.log, "%6.1fs %s\n", time.Since(r.began).Seconds(), line)
	}
}

// wait ends the test unless the run ends with that status.
func (r *run) wait(t *testing.T, status int) *run {
	t.Helper()
	<-r.ended
	t.Logf("%s: %s after %s", r.title, r.cmd.ProcessState, since(r.began))
	if r.cmd.ProcessState.ExitCode() != status {
		if len(r.events) == 0 && !strings.HasPrefix(r.title, "spray kubeconfig") {
			t.Log(r.stdout.String())
		}
		t.Fatalf("%s: want exit status %d", r.title, status)
	}
	return r
}

// until polls for something that must happen while the run lasts.
func (r *run) until(t *testing.T, what string, happened func() bool) {
	t.Helper()
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for !happened() {
		select {
		case <-r.ended:
			t.Fatalf("%s ended (%s) before %s", r.title, r.cmd.ProcessState, what)
		case <-tick.C:
		}
	}
}

func (r *run) kill(t *testing.T) {
	t.Helper()
	must(t, r.cmd.Process.Kill())
	r.wait(t, -1)
}

// spray runs a command to its end with `-o json`.
func (l *lab) spray(t *testing.T, status int, args ...string) *run {
	t.Helper()
	return l.start(t, slices.Concat(args, []string{"-o", "json"})...).wait(t, status)
}

func (r *run) eventsOf(kinds ...string) []event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e event) bool { return !slices.Contains(kinds, e.Kind) })
}

func (r *run) recap(t *testing.T) event {
	t.Helper()
	if len(r.events) == 0 || r.events[len(r.events)-1].Kind != "recap" {
		t.Fatalf("%s did not end with a recap", r.title)
	}
	return r.events[len(r.events)-1]
}

// changed lists the host of each change whose summary begins so.
func (r *run) changed(summary string) (hosts []string) {
	for _, e := range r.eventsOf("change") {
		if strings.HasPrefix(e.Summary, summary) {
			hosts = append(hosts, e.Host)
		}
	}
	return hosts
}

// remarks is what a finished run had to say, without its progress, which names every host.
func (r *run) remarks() string {
	text := r.stdout.String() + r.stderr.String()
	for _, e := range r.eventsOf("warning", "failed", "unreachable", "recap") {
		text += e.String() + "\n"
	}
	return text
}

// labWarning matches what is said of the lab itself: its pins, its old versions, its mirror without TLS and its small etcd.
var labWarning = regexp.MustCompile(`is pinned to|its end of life|over plain HTTP|etcd has 2 members`)

func (r *run) warnings() (found []string) {
	for line := range strings.Lines(r.remarks()) {
		if strings.HasPrefix(line, "warning") && !labWarning.MatchString(line) {
			found = append(found, strings.TrimSpace(line))
		}
	}
	return found
}

func (r *run) says(t *testing.T, words ...string) {
	t.Helper()
	contains(t, r.title, r.remarks(), words...)
}

type report struct {
	Healthy bool
	Version string
	Strays  []string
	Hosts   []hostReport
}

type hostReport struct {
	Name                     string
	Roles                    []string
	Reachable, Joined, Ready bool
	Kubelet                  string
	APIServer                string `json:"api_server"`
	Etcd                     struct {
		Version         string
		Healthy, Leader bool
	}
	CertificateDays int  `json:"certificate_days"`
	NeedsUpdate     bool `json:"needs_update"`
}

func decodeReport(t *testing.T, r *run) (s report) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout.String()), &s); err != nil {
		t.Fatalf("%s: %v in:\n%s", r.title, err, r.stdout.String())
	}
	return s
}

func (l *lab) status(t *testing.T, status int, args ...string) report {
	t.Helper()
	return decodeReport(t, l.spray(t, status, append([]string{"status"}, args...)...))
}

func (l *lab) awaitHealth(t *testing.T) report {
	t.Helper()
	return l.status(t, exitDone, "--wait", patience.String())
}

func (s report) host(t *testing.T, name string) hostReport {
	t.Helper()
	i := slices.IndexFunc(s.Hosts, func(h hostReport) bool { return strings.EqualFold(h.Name, name) })
	if i < 0 {
		t.Fatalf("status does not list %s: %+v", name, s)
	}
	return s.Hosts[i]
}

func bare(version string) string { return strings.TrimPrefix(version, "v") }
