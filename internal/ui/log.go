package ui

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
)

// keptLogs is how many runs' logs the operator's machine keeps.
const keptLogs = 100

// OpenLog has all that follows written to a new file, at full detail and with times, and deletes the oldest such files.
// IDs must sort by time. It returns the file's path.
func (p *Printer) OpenLog(id, heading string) (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		state = filepath.Join(home, ".local", "state")
	}
	dir := filepath.Join(state, "spray", "logs")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	entries, _ := os.ReadDir(dir) // if it cannot be read, nothing is deleted
	for _, old := range entries[:max(0, len(entries)+1-keptLogs)] {
		if ours, _ := filepath.Match("????????-??????-????.log", old.Name()); ours {
			_ = os.Remove(filepath.Join(dir, old.Name())) // another run may have been quicker
		}
	}
	file, err := os.OpenFile(filepath.Join(dir, id+".log"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.logFile = file
	p.log(p.opts.Redact(heading))
	return file.Name(), nil
}

// log writes a redacted text to the log, if there is one. A full disk is no reason to stop a run.
func (p *Printer) log(text string) {
	if text = strings.TrimSpace(text); p.logFile != nil && text != "" {
		_, _ = fmt.Fprintln(p.logFile, time.Now().UTC().Format("15:04:05.000"), prose.Printable(text))
	}
}

func (p *Printer) logEvent(e engine.Event) {
	if p.logFile == nil {
		return
	}
	parts := []string{e.Summary, e.What, e.Message}
	if e.Duration > 0 {
		parts = append(parts, "("+e.Duration.String()+")")
	}
	said := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
	p.log(fmt.Sprintf("%s [%s] %s: %s\n%s", e.Kind, cmp.Or(e.Host, "cluster"), e.Step, said, e.Diff))
}
