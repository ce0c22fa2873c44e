package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/internal/survey"
)

var gatePackages = graph.NewGate("packages")

// supplies are what a run hands out from the operator's machine.
type supplies struct {
	mu     sync.Mutex
	caches map[cacheKey]*supply.Cache
	byHost map[string]spec.Supply
	// Remedy holds the flags with which `spray bundle` packs an upgrade like this run.
	Remedy string
}

type cacheKey struct {
	dir     string
	relayed bool
}

// supply gives each host of a spec its supply, if it is to have one.
func (r *Run) supply(c *spec.Cluster) {
	s := &r.Supplies
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHost == nil {
		s.caches, s.byHost = map[cacheKey]*supply.Cache{}, map[string]spec.Supply{}
	}
	for _, h := range spec.Surveyed(c.Hosts) {
		switch d := &h.Downloads; {
		case r.Bundle != nil:
			d.Supply = supply.Packed{Bundle: r.Bundle}
		case d.Cached:
			key := cacheKey{d.CacheDir, d.Relayed}
			if s.caches[key] == nil {
				s.caches[key] = r.newCache(key)
			}
			d.Supply = s.caches[key]
		}
		s.byHost[h.Name] = h.Downloads.Supply
	}
}

func (r *Run) newCache(key cacheKey) *supply.Cache {
	cache := &supply.Cache{Dir: key.dir}
	planes := r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane })
	if len(planes) == 0 {
		return cache
	}
	cache.ReadFile = func(ctx context.Context, path string) ([]byte, error) {
		var content strings.Builder
		err := planes[0].Target.Download(ctx, path, &content)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is neither on this machine nor on %s: %w", path, planes[0].Name, fs.ErrNotExist)
		}
		return []byte(content.String()), err
	}
	if key.relayed {
		// Often only one of them has a way out.
		cache.Dial = func(ctx context.Context, address string) (conn net.Conn, err error) {
			for _, h := range planes {
				if conn, err = h.Target.Dial(ctx, address); err == nil {
					break
				}
			}
			return conn, err
		}
	}
	return cache
}

// Flatten returns the steps with each group replaced by its members.
func Flatten(list []engine.Step) (all []engine.Step) {
	for _, step := range list {
		if group, ok := step.(steps.Group); ok {
			all = append(all, Flatten(group)...)
		} else {
			all = append(all, step)
		}
	}
	return all
}

// SupplyGates returns the gates which see that the supplies have all that the nodes will ask for,
// and with a bundle that no host needs its package manager.
func (r *Run) SupplyGates(nodes []engine.Node) []engine.Node {
	r.Supplies.mu.Lock()
	defer r.Supplies.mu.Unlock()
	fetches, packages := map[string][]graph.Fetching{}, map[string][]steps.Package{}
	for _, n := range nodes {
		if r.Supplies.byHost[n.Host] == nil || !r.Selects(n.Host) {
			continue
		}
		list := n.Steps
		if n.Roll != nil {
			list = slices.Concat(n.Roll.Before, list)
		}
		for _, step := range Flatten(list) {
			switch step := step.(type) {
			case graph.Fetching:
				fetches[n.Host] = append(fetches[n.Host], step)
			case steps.Package:
				packages[n.Host] = append(packages[n.Host], step)
			}
		}
	}
	g := graph.New(r.State, nil)
	for _, m := range r.Source.Machines() {
		if list := fetches[m.Name]; list != nil {
			g.HostGate(m.Name, graph.DownloadsGate, func(ctx context.Context, host engine.Observer) ([]string, error) {
				return r.unavailable(ctx, host, list)
			})
		}
		if list := packages[m.Name]; list != nil && r.Bundle != nil {
			g.HostGate(m.Name, gatePackages, func(ctx context.Context, host engine.Observer) ([]string, error) {
				return lackingPackages(ctx, host, list)
			})
		}
	}
	return g.Build()
}

// unavailable returns a line for each download that the host cannot get.
func (r *Run) unavailable(ctx context.Context, host engine.Observer, list []graph.Fetching) (problems []string, _ error) {
	err := errors.Join(parallel.Map(0, list, func(step graph.Fetching) error { return step.Available(ctx, host) })...)
	if err == nil || errors.Is(err, engine.ErrConnectionLost) || errors.Is(err, engine.ErrUnreachable) {
		return nil, err
	}
	for _, line := range strings.Split(err.Error(), "\n") {
		if !slices.Contains(problems, line) {
			problems = append(problems, line)
		}
	}
	if _, lacks := errors.AsType[*supply.MissingError](err); lacks {
		problems = append(problems, fmt.Sprintf("%s was made for Kubernetes %s on %s; make one from this inventory with `%s`",
			r.Bundle.Path, strings.Join(r.Bundle.Kubernetes, ", "), strings.Join(r.Bundle.Architectures, ", "), r.bundleCommand()))
	}
	return problems, nil
}

// bundleCommand returns the `spray bundle` command that packs what this run needs.
func (r *Run) bundleCommand() string {
	var archs []string
	for _, h := range r.Survey.Reachable(nil) {
		archs = append(archs, h.Facts.Arch)
	}
	slices.Sort(archs)
	command := "spray bundle FILE --arch " + strings.Join(slices.Compact(archs), ",")
	oldest, _ := r.PlaneVersions()
	// Hosts that run a later patch than the default pass it on to others.
	var etcd, runc release.Version
	for _, v := range r.Versions {
		etcd, runc = release.Older(etcd, v.Etcd), release.Newer(runc, v.Runc)
	}
	defaults, _ := release.For(oldest) // zero for a new cluster
	if r.Source.Pins().Runc.IsZero() && runc.SameLine(defaults.Runc) && defaults.Runc.Before(runc) {
		command += " -e runc_version=" + runc.Bare()
	}
	if r.Supplies.Remedy == "" && !oldest.IsZero() {
		if r.Source.Pins().Etcd.IsZero() && defaults.Etcd.Before(etcd) {
			command += " -e etcd_version=" + etcd.Bare()
		}
		return command + " -e kube_version=" + oldest.Bare()
	}
	return command + r.Supplies.Remedy
}

func lackingPackages(ctx context.Context, host engine.Observer, list []steps.Package) ([]string, error) {
	var all steps.Package
	for _, p := range list {
		all.Needs, all.Offline = append(all.Needs, p.Needs...), p.Offline
	}
	lacking, err := all.Lacking(ctx, host)
	if lacking = all.Offline.Lacks(lacking); err != nil || len(lacking) == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("the host lacks the packages %s, and the bundle does not hold them for its system; make it with --packages-from, install them, "+
		"or pass this gate if the host can reach a package repository",
		strings.Join(lacking, ", "))}, nil
}
