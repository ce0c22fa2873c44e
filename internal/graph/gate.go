package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spray/spray/engine"
)

var gates []string

// NewGate declares a gate that --skip-gate can pass, and returns its name. It is for a package's initialization.
func NewGate(name string) string {
	gates = append(gates, name)
	return name
}

// Gates returns the sorted names of the gates that can be skipped.
func Gates() []string { return slices.Sorted(slices.Values(gates)) }

// These gates are shared by several roles.
var (
	// NetworkGate is skipped to go on without the pods of the network plugin and of the DNS cache, and without all that needs them.
	NetworkGate   = NewGate("network-pods")
	NodesGate     = NewGate("nodes")
	DownloadsGate = NewGate("downloads")
	DiskGate      = NewGate("disk")
)

// ClusterGate adds a gate on the cluster. One that NewGate has not declared cannot be skipped.
func (g *Builder) ClusterGate(name string, check func(context.Context) ([]string, error)) {
	g.HostGate("", name, func(ctx context.Context, _ engine.Observer) ([]string, error) { return check(ctx) })
}

// HostGate adds a gate on a host. check returns the problems that it finds, and the gate fails if there are any.
func (g *Builder) HostGate(host, name string, check func(context.Context, engine.Observer) ([]string, error)) {
	var verdict atomic.Pointer[error] // a plan that fails is made again, and need not wait for the same answer twice
	g.AddOn(host, Milestone("gate/"+name), engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if g.Skips(name) {
			return nil, nil
		}
		if err := verdict.Load(); err != nil {
			return nil, *err
		}
		problems, err := check(ctx, host)
		if err != nil || len(problems) == 0 || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
		if slices.Contains(gates, name) {
			problems = append(problems, "(to go on regardless: --skip-gate "+name+")")
		}
		err = errors.New(strings.Join(problems, "\n"))
		verdict.Store(&err)
		return nil, err
	}))
}

// WithSkipHint adds the flag that skips NetworkGate to each step's error.
func WithSkipHint(steps ...engine.Step) (hinted []engine.Step) {
	for _, step := range steps {
		hinted = append(hinted, OnError(step, func(ctx context.Context, _ engine.Target, err error) error {
			if ctx.Err() != nil {
				return err
			}
			return fmt.Errorf("%w\n(to go on without these pods: --skip-gate %s)", err, NetworkGate)
		}))
	}
	return hinted
}

// Patiently retries a check for 20 seconds, so that a service which an interrupted run left restarting or rolling back can come up.
func Patiently(ctx context.Context, what string, check func(context.Context) error) error {
	return engine.Await(ctx, what, 20*time.Second, check)
}
