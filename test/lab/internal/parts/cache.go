// Package parts builds what the lab serves and boots from, once, into the user's cache directory.
package parts

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/test/lab/internal/sys"
)

// layout names the cache's subdirectory. Raise it when a recipe's result changes.
const layout = "v3"

// A part is a directory of the cache. It exists only once it is complete.
type part struct {
	name  string
	build func(ctx context.Context, job job) error
}

// A job is one build of a part.
type job struct {
	out     string // becomes the part
	scratch string // is deleted afterwards
}

// Cache is the directory of finished parts.
type Cache struct {
	dir string

	mu       sync.Mutex
	progress io.Writer
	active   map[string]bool
}

// OpenCache opens the current user's cache, and reports builds to progress.
func OpenCache(progress io.Writer) (*Cache, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	c := &Cache{dir: filepath.Join(base, "spray-lab", layout), progress: progress, active: map[string]bool{}}
	return c, os.MkdirAll(c.dir, 0o755)
}

func (c *Cache) path(p part, file ...string) string {
	return filepath.Join(c.dir, p.name, filepath.Join(file...))
}

// ensure builds p unless it exists. Other processes that want it wait for this one.
func (c *Cache) ensure(ctx context.Context, p part) error {
	dir := c.path(p)
	if sys.Exists(dir) {
		return nil
	}
	c.setActive(p.name, true)
	defer c.setActive(p.name, false)
	return sys.Locked(ctx, filepath.Join(c.dir, "."+p.name+".lock"), func() error {
		if sys.Exists(dir) {
			return nil
		}
		c.say("building %s", p.name)
		start := time.Now()
		work := filepath.Join(c.dir, "."+p.name+".work")
		if err := os.RemoveAll(work); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(work) }()
		j := job{out: filepath.Join(work, "out"), scratch: filepath.Join(work, "scratch")}
		for _, d := range []string{j.out, j.scratch} {
			if err := os.MkdirAll(d, 0o755); err != nil {
				return err
			}
		}
		if err := p.build(ctx, j); err != nil {
			return fmt.Errorf("build %s: %w", p.name, err)
		}
		c.say("built %s after %s", p.name, time.Since(start).Round(time.Second))
		return os.Rename(j.out, dir)
	})
}

// ensureAll builds in parallel. One failure does not stop the rest, whose work stays useful.
func (c *Cache) ensureAll(ctx context.Context, all []part) error {
	done := make(chan struct{})
	defer close(done)
	go c.heartbeat(done)
	return sys.Each(all, func(p part) error { return c.ensure(ctx, p) })
}

func (c *Cache) heartbeat(done <-chan struct{}) {
	start := time.Now()
	tick := time.NewTicker(30 * time.Second)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return
		case <-tick.C:
			c.mu.Lock()
			names := slices.Sorted(maps.Keys(c.active))
			c.mu.Unlock()
			c.say("%s: waiting for %s", time.Since(start).Round(time.Second), strings.Join(names, ", "))
		}
	}
}

func (c *Cache) setActive(name string, active bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if active {
		c.active[name] = true
	} else {
		delete(c.active, name)
	}
}

func (c *Cache) say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = fmt.Fprintf(c.progress, "lab: "+format+"\n", args...)
}
