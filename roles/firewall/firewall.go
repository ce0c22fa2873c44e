// Package firewall has a host's firewalld or ufw trust the cluster's hosts and pods.
// It goes by sources and not by ports, which suits every network plugin and opens nothing to outsiders.
package firewall

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var manage = vars.Declare(spec.SystemVars, vars.Boolean, "manage_firewall", "true",
	"Where firewalld or ufw is on, have it [trust the cluster's hosts and pods](hosts.md#firewalls). With false, spray changes no rule.")

// recordFile lists what spray has added, so that it takes out nothing of the operator's. Each line is a firewall and a source.
const recordFile = steps.StateDir + "/firewall"

type settings struct{ Manage bool }

// Role keeps the rules of each host's firewall.
type Role struct{}

// Configure reads each host's variable.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Hosts(nil) {
		spec.SetPart(h.Host, settings{manage.Get(h)})
	}
}

// Manages reports whether h has a firewall that spray keeps rules in.
func Manages(h *spec.Host) bool {
	return h.Facts != nil && h.Facts.Firewall != "" && spec.Part[settings](h).Manage
}

// Install opens all firewalls before any host goes on, since each is some other's peer.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Hosts() {
		if Manages(h) {
			step := rules(g.Cluster, h)
			if h.ControlPlane && g.Survey.Host(h.Name).APIServer == nil {
				step.notice = fmt.Sprintf("%s may keep kubectl on other machines, and a load balancer, from the API; to let all reach it, run `%s` on %s",
					h.Facts.Firewall, OpenPort(h.Facts.Firewall, fmt.Sprint(g.Cluster.API.Port, "/tcp")), h.Name)
			}
			g.Add(h, "firewall/rules", step).Tags("preinstall firewall").Serves(graph.TakeOver | graph.Resume | graph.Resize).
				Before(graph.FetcherReady).Precedes(graph.FetcherReady)
		}
	}
}

// Reset takes spray's rules out. It goes last, since the operator may have come through one of them.
func (Role) Reset(t *graph.Teardown) { t.Last = append(t.Last, trust{prune: true}) }

// Closed reports whether h's firewall lacks a rule that spray would add.
func Closed(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host) (bool, error) {
	if !Manages(h) {
		return false, nil
	}
	missing, err := rules(c, h).missing(ctx, host)
	return len(missing) > 0, err
}

// rules returns the step for h. A host that only runs etcd trusts the control planes and the other members, and no pod.
func rules(c *spec.Cluster, h *spec.Host) trust {
	// The address of a host that was not surveyed may be unknown, and its rule must stay.
	t := trust{firewall: h.Facts.Firewall, prune: len(spec.Surveyed(c.Hosts)) == len(c.Hosts)}
	for _, peer := range c.Hosts {
		if peer.Name != h.Name && (h.IsNode() && peer.IsNode() || h.IsCore() && peer.IsCore()) {
			for _, ip := range peer.AllIPs() {
				t.sources = append(t.sources, ip.String())
			}
		}
	}
	for _, pods := range []netip.Prefix{c.Network.Pods, c.Network.Second.Pods} {
		if h.IsNode() && pods.IsValid() {
			t.sources = append(t.sources, pods.Masked().String())
		}
	}
	slices.Sort(t.sources)
	t.sources = slices.Compact(t.sources)
	return t
}

// trust is the step that has a firewall accept all from the sources, which are addresses and ranges.
type trust struct {
	firewall facts.Firewall
	sources  []string
	// prune takes out the rules that spray has added for any other source.
	prune bool
	// notice is shown when rules have been added.
	notice string
}

func (t trust) missing(ctx context.Context, host engine.Observer) ([]string, error) {
	if len(t.sources) == 0 {
		return nil, nil
	}
	has, err := programs[t.firewall].list(ctx, host)
	if err != nil {
		return nil, fmt.Errorf("read the rules of %s: %w; fix it, or set manage_firewall: false", t.firewall, err)
	}
	return slices.DeleteFunc(slices.Clone(t.sources), func(source string) bool { return has[source] }), nil
}

// Plan implements engine.Step. A rule is in the record from before it is added until after it is gone.
func (t trust) Plan(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
	files, err := host.Read(ctx, recordFile)
	if err != nil {
		return nil, err
	}
	missing, err := t.missing(ctx, host)
	if err != nil {
		return nil, err
	}
	record := parseRecord(files[recordFile].Content)
	if len(missing) > 0 {
		record[t.firewall] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(record[t.firewall], missing))))
		write, add := record.file(), programs[t.firewall].add(missing)
		changes = append(changes, engine.Change{
			Summary: fmt.Sprintf("have %s trust %s", t.firewall, prose.Some(missing, 8)),
			Apply: func(ctx context.Context, host engine.Target) error {
				if err := write.Write(ctx, host); err != nil {
					return err
				}
				_, err := host.Run(ctx, add)
				if err == nil && t.notice != "" {
					engine.Warn(ctx, t.notice)
				}
				return err
			},
		})
	}
	for _, name := range firewalls {
		wanted := func(source string) bool { return !t.prune || name == t.firewall && slices.Contains(t.sources, source) }
		stale := slices.DeleteFunc(slices.Clone(record[name]), wanted)
		if len(stale) == 0 {
			continue
		}
		record[name] = slices.DeleteFunc(record[name], func(source string) bool { return !wanted(source) })
		write := record.file()
		changes = append(changes, engine.Change{
			Summary: fmt.Sprintf("have %s no longer trust %s", name, prose.Some(stale, 8)),
			Apply: func(ctx context.Context, host engine.Target) error {
				if _, err := host.Run(ctx, programs[name].remove(stale)); err != nil {
					return err
				}
				return write.Write(ctx, host)
			},
		})
	}
	return changes, nil
}

// record is the content of recordFile.
type record map[facts.Firewall][]string

func parseRecord(content []byte) record {
	r := record{}
	for line := range strings.Lines(string(content)) {
		if name, source, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			r[facts.Firewall(name)] = append(r[facts.Firewall(name)], source)
		}
	}
	return r
}

func (r record) file() steps.File {
	file := steps.File{Path: recordFile, Mode: 0o600}
	for _, name := range firewalls {
		for _, source := range r[name] {
			file.Content = fmt.Appendf(file.Content, "%s %s\n", name, source)
		}
	}
	return file
}
