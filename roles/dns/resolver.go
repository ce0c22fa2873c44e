package dns

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// reloadPending exists from before a drop-in changes until the resolver has reloaded, so that a rerun finishes an interrupted run.
const reloadPending = steps.StateDir + "/resolver-reload-owed"

// steerResolver returns the step that puts the cluster's DNS before a host's own servers, which take over while it is down.
func steerResolver(c *spec.Cluster, r *Resolver) engine.Step {
	switch r.Own.Manager {
	case facts.Resolved:
		dropIn := reloading(steps.File{Path: facts.ResolvedDropIn, Content: resolvedDropIn(r, c.DNS.Domain)}, r.Cluster)
		return vars.If[engine.Step](r.NoStub, steps.Group{engine.StepFunc(checkStubUnused), dropIn}, dropIn)
	case facts.NetworkManager:
		return reloading(steps.File{Path: facts.NetworkManagerDropIn, Content: networkManagerDropIn(r)}, r.Cluster)
	}
	return steps.Edit{Path: facts.ResolvConf, Transform: func(content string) string { return steered(content, r) }}
}

// needsStub prints "yes" if resolv.conf would go on naming the stub. From version 247, systemd-resolved lists the real servers in its place.
const needsStub = `grep -qs '^nameserver 127.0.0.53' /etc/resolv.conf || exit 0
set -- $(systemctl --version)
case $(readlink /etc/resolv.conf) in */stub-resolv.conf) [ "$2" -lt 247 ] || exit 0 ;; esac
echo yes`

// checkStubUnused refuses to turn off the only server that the host's resolv.conf will name.
func checkStubUnused(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	out, err := host.Query(ctx, engine.Command{Script: needsStub})
	if err == nil && out != "" {
		err = fmt.Errorf("systemd_resolved_disable_stub_listener would leave the host without a resolver; link %s to %s first", facts.ResolvConf, facts.ResolvedServers)
	}
	return nil, err
}

// restoreResolver returns the step that gives a host its own resolver back.
func restoreResolver() engine.Step {
	return steps.Group{
		steps.Edit{Path: facts.ResolvConf, Transform: facts.WithoutSpray, IfExists: true},
		reloading(steps.Restore{Paths: []string{facts.ResolvedDropIn, facts.NetworkManagerDropIn}}, netip.Addr{}),
	}
}

// options returns the resolver's options. They make a lookup move on soon from a cluster that is down.
func options(r *Resolver) []string {
	return []string{fmt.Sprint("ndots:", r.Dots), fmt.Sprint("timeout:", r.Timeout), fmt.Sprint("attempts:", r.Attempts)}
}

func texts(servers []netip.Addr) (all []string) {
	for _, server := range servers {
		all = append(all, server.String())
	}
	return all
}

// steered returns resolv.conf with spray's lines first, since servers are asked in order. The operator's stay below them.
func steered(content string, r *Resolver) string {
	var rest strings.Builder
	all := options(r)
	for line := range strings.Lines(facts.WithoutSpray(content)) {
		fields := append(strings.Fields(line), "")
		switch fields[0] {
		case "nameserver":
			if slices.ContainsFunc(facts.Nameservers(line), func(a netip.Addr) bool { return slices.Contains(r.Obsolete, a) }) {
				continue // another installer's, and of no use once the cluster is gone
			}
			if r.Only {
				rest.WriteString(facts.DisabledLine)
			}
		case "options":
			// With rotate, some lookups of the cluster's names would go elsewhere.
			all = append(all, slices.DeleteFunc(fields[1:], func(option string) bool {
				name, _, _ := strings.Cut(option, ":")
				return slices.Contains([]string{"", "ndots", "timeout", "attempts", "rotate"}, name)
			})...)
			rest.WriteString(facts.DisabledLine)
		case "search", "domain":
			rest.WriteString(facts.DisabledLine)
		}
		rest.WriteString(line)
	}
	var lines []string
	for _, server := range r.AllServers() {
		if server == r.Cluster || slices.Contains(r.Servers, server) {
			lines = append(lines, "nameserver "+server.String())
		}
	}
	if search := r.allSearch(); len(search) > 0 {
		lines = append(lines, "search "+strings.Join(search, " "))
	}
	return steps.Block(append(lines, "options "+strings.Join(all, " "))...)("") + rest.String()
}

// resolvedDropIn returns the drop-in for systemd-resolved. Each link keeps its servers, which are asked at the same time.
// Without the route for the cluster's domain, a name under .local would be taken for multicast DNS.
func resolvedDropIn(r *Resolver, domain string) []byte {
	servers := slices.Concat(texts([]netip.Addr{r.Cluster}), texts(r.Servers), r.Own.Global)
	return fmt.Appendf(nil, "[Resolve]\nDNS=\nDNS=%s\nDomains=%s\n%s", strings.Join(servers, " "),
		strings.Join(slices.Concat(r.Search, []string{"~" + domain}), " "), vars.If(r.NoStub, "DNSStubListener=no\n", ""))
}

// networkManagerDropIn returns the drop-in for NetworkManager. It lists the connections' servers too, since global settings hide them.
func networkManagerDropIn(r *Resolver) []byte {
	return fmt.Appendf(nil, "[global-dns]\nsearches=%s\noptions=%s\n\n[global-dns-domain-*]\nservers=%s\n",
		strings.Join(r.allSearch(), ","), strings.Join(options(r), ","), strings.Join(texts(r.AllServers()), ","))
}

// reloading returns files, followed by a reload of the resolver if they change. If server is given, it waits until the host asks it.
func reloading(files engine.Step, server netip.Addr) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := files.Plan(ctx, host)
		if err != nil {
			return nil, err
		}
		if pending, err := host.Stat(ctx, reloadPending); err != nil || len(changes)+len(pending) == 0 {
			return nil, err
		}
		mark := steps.Run("note that the resolver must reload", engine.Sh("mkdir -p %s && : > %s", steps.StateDir, reloadPending))
		mark.Kind = engine.Bookkeeping
		reload := engine.Change{Summary: "have the resolver read its configuration", Apply: func(ctx context.Context, host engine.Target) error {
			return reload(ctx, host, server)
		}}
		return slices.Concat([]engine.Change{mark}, changes, []engine.Change{reload}), nil
	})
}

func reload(ctx context.Context, host engine.Target, server netip.Addr) error {
	_, err := host.Run(ctx, engine.Command{Script: `set -e
if systemctl is-active --quiet systemd-resolved; then systemctl restart systemd-resolved; fi
if systemctl is-active --quiet NetworkManager; then systemctl reload NetworkManager; fi`})
	if err == nil && server.IsValid() {
		err = engine.Await(ctx, "the resolver to take its configuration", 20*time.Second, func(ctx context.Context) error {
			out, err := host.Query(ctx, engine.Sh("cat %s %s /run/NetworkManager/no-stub-resolv.conf 2>/dev/null; exit 0", facts.ResolvConf, facts.ResolvedServers))
			if err == nil && !slices.Contains(facts.Nameservers(out), server) {
				err = fmt.Errorf("it does not ask %s; see what else writes %s, or set resolvconf_mode: none", server, facts.ResolvConf)
			}
			return err
		})
	}
	if err == nil {
		_, err = host.Run(ctx, engine.Sh("rm -f %s", reloadPending))
	}
	return err
}
