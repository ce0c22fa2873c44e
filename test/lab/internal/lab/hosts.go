package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spray/spray/test/lab/internal/sys"
)

// Add boots blank hosts and enters them in the inventory.
func (l *Lab) Add(ctx context.Context, names []string) error {
	s, err := l.load()
	if err != nil {
		return err
	}
	hosts, err := parseHosts(names)
	if err != nil {
		return err
	}
	return l.add(ctx, hosts, s)
}

func (l *Lab) add(ctx context.Context, hosts []host, s state) error {
	err := l.editing(ctx, func() error {
		text, err := os.ReadFile(l.Inventory())
		if err != nil {
			return err
		}
		inventory := string(text)
		for _, h := range hosts {
			if sys.Exists(l.hostPath(h)) {
				return fmt.Errorf("the lab has %s already; `lab wipe %[1]s` makes it blank", h.name())
			}
			if inventory, err = addToInventory(inventory, h, s.groups(h)); err != nil {
				return fmt.Errorf("%s: %w", l.Inventory(), err)
			}
		}
		for _, h := range hosts {
			if err := os.MkdirAll(l.hostPath(h), 0o755); err != nil {
				return err
			}
		}
		return sys.WriteFile(l.Inventory(), inventory, 0o644)
	})
	if err != nil {
		return err
	}
	return l.onHosts(ctx, hosts, func(h host) error { return l.boot(ctx, h, s) })
}

// Stop cuts the hosts' power.
func (l *Lab) Stop(ctx context.Context, names []string) error {
	return l.onNamed(ctx, names, func(h host, _ state) error { return l.powerOff(ctx, h) })
}

// Start boots those of the hosts that are off.
func (l *Lab) Start(ctx context.Context, names []string) error {
	return l.onNamed(ctx, names, func(h host, s state) error { return l.boot(ctx, h, s) })
}

// Wipe replaces hosts with blank ones at the same addresses.
func (l *Lab) Wipe(ctx context.Context, names []string) error {
	return l.onNamed(ctx, names, func(h host, s state) error {
		if err := l.powerOff(ctx, h); err != nil {
			return err
		}
		if err := l.eraseDisk(h); err != nil {
			return err
		}
		if err := l.editing(ctx, func() error { return forgetKey(ctx, l.knownHosts(), h) }); err != nil {
			return err
		}
		return l.boot(ctx, h, s)
	})
}

func (l *Lab) knownHosts() string { return filepath.Join(l.dir, "known_hosts") }

func forgetKey(ctx context.Context, knownHosts string, h host) error {
	if !sys.Exists(knownHosts) {
		return nil
	}
	for _, name := range []string{h.ip().String(), h.name(), h.name() + ".lab"} {
		if err := sys.Run(ctx, "ssh-keygen", "-R", name, "-f", knownHosts); err != nil {
			return err
		}
	}
	return os.RemoveAll(knownHosts + ".old")
}

func (l *Lab) onNamed(ctx context.Context, names []string, fn func(host, state) error) error {
	s, err := l.load()
	if err != nil {
		return err
	}
	hosts, err := l.existing(names...)
	if err != nil {
		return err
	}
	return l.onHosts(ctx, hosts, func(h host) error { return fn(h, s) })
}

// hostsAtOnce is limited, since hundreds that boot together starve the lab itself.
const hostsAtOnce = 12

// onHosts works on the hosts side by side, each under its own lock.
func (l *Lab) onHosts(ctx context.Context, hosts []host, fn func(host) error) error {
	turns := make(chan struct{}, hostsAtOnce)
	return sys.Each(hosts, func(h host) error {
		turns <- struct{}{}
		defer func() { <-turns }()
		if err := sys.Locked(ctx, l.hostPath(h, "lock"), func() error { return fn(h) }); err != nil {
			return fmt.Errorf("%s: %w", h.name(), err)
		}
		return nil
	})
}

func (l *Lab) existing(names ...string) ([]host, error) {
	hosts, err := parseHosts(names)
	for _, h := range hosts {
		if !sys.Exists(l.hostPath(h)) {
			return nil, fmt.Errorf("the lab has no host %s; `lab add %[1]s` makes it", h.name())
		}
	}
	return hosts, err
}

func parseHosts(names []string) ([]host, error) {
	var hosts []host
	for _, name := range names {
		h, err := parseHost(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(hosts, h) {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}
