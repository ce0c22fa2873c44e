// Lab runs real hosts, and a mirror for them, on one machine. See docs/lab.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spray/spray/test/lab/internal/lab"
	"github.com/spray/spray/test/lab/internal/parts"
)

func main() {
	r, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "lab: %v\nSee `lab help`.\n", err)
		os.Exit(2)
	}
	if err := run(r); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(r request) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make namespaces, mounts and cgroups: run it with sudo")
	}
	l, err := lab.Open(cmp.Or(os.Getenv("LAB_DIR"), ".lab"), r.name)
	if err := errors.Join(err, lab.CompletePath()); err != nil {
		return err
	}
	// These keep the caller's umask and the usual effect of signals.
	switch r.verb {
	case "run":
		return l.Run(r.command)
	case "exec":
		return l.Exec(r.hosts[0], r.command)
	case "_serve":
		return l.Serve()
	case "_mirror":
		return l.ServeMirror()
	case "_delay":
		return l.Delay(context.Background(), r.delay)
	}
	// The hosts' files must be readable by their users.
	syscall.Umask(0o022)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	switch r.verb {
	case "prepare":
		_, err := prepare(ctx, r)
		return err
	case "up":
		return up(ctx, l, r)
	case "add":
		return l.Add(ctx, r.hosts)
	case "stop":
		return l.Stop(ctx, r.hosts)
	case "start":
		return l.Start(ctx, r.hosts)
	case "wipe":
		return l.Wipe(ctx, r.hosts)
	case "mirror stop":
		return l.StopMirror(ctx)
	case "mirror start":
		return l.StartMirror(ctx)
	case "delay":
		return l.SetDelay(ctx, r.delay)
	case "down":
		return l.Down(ctx)
	}
	return fmt.Errorf("there is no command %q", r.verb)
}

func prepare(ctx context.Context, r request) (parts.Kit, error) {
	if err := lab.InstallTools(ctx, os.Stderr, r.virtual); err != nil {
		return parts.Kit{}, err
	}
	cache, err := parts.OpenCache(os.Stderr)
	if err != nil {
		return parts.Kit{}, err
	}
	kit, err := cache.Prepare(ctx, r.versions, r.extras)
	if err == nil {
		err = cache.PrepareSystems(ctx, &kit, slices.Compact(slices.Sorted(maps.Values(r.shape.Systems))))
	}
	if err == nil && r.virtual {
		kit.VirtualRootFS, err = cache.PrepareVirtual(ctx)
	}
	return kit, err
}

func up(ctx context.Context, l *lab.Lab, r request) error {
	// Before the builds, which can take long.
	if err := l.CheckFree(); err != nil {
		return err
	}
	kit, err := prepare(ctx, r)
	if err != nil {
		return err
	}
	if err := l.Up(ctx, r.shape, kit); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "lab: up, with Kubernetes %s on the mirror; the inventory is %s\n", strings.Join(r.versions, ", "), l.Inventory())
	return nil
}
