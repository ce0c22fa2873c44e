package engine

import (
	"context"
	"fmt"
	"io"
	"time"
)

// Meter shows how far a transfer has come, as a wait of the node that ctx belongs to. what completes
// "waiting for". have bytes of total are there already; a total below 0 is unknown.
// It says nothing of a transfer that ends within a second. Call done when no more is read.
func Meter(ctx context.Context, what string, r io.Reader, have, total int64) (metered io.Reader, done func()) {
	now := time.Now()
	m := &meter{Reader: r, scope: scopeOf(ctx), what: what, first: have, have: have, total: total, began: now, shownAt: now}
	return m, func() {
		if m.shownAt != m.began {
			m.scope.waited(what)
		}
	}
}

type meter struct {
	io.Reader
	scope              scope
	what               string
	first, have, total int64
	began, shownAt     time.Time
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.have += int64(n); time.Since(m.shownAt) >= reasonEvery {
		m.shownAt = time.Now()
		text := Megabytes(m.have)
		if m.total >= 0 {
			text += " of " + Megabytes(m.total)
		}
		m.scope.waiting(m.what, fmt.Sprintf("%s, at %s/s", text, Megabytes(int64(float64(m.have-m.first)/time.Since(m.began).Seconds()))))
	}
	return n, err
}

// Megabytes spells a size for people.
func Megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
