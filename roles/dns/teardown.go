package dns

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
)

// Kubespray's lines in resolv.conf and dhclient.conf stand between these.
const (
	ansibleBegin = "# Ansible entries BEGIN\n"
	ansibleEnd   = "# Ansible entries END\n"
)

var (
	// servicesDomain finds the cluster's domain in a search list of Kubespray's.
	servicesDomain = regexp.MustCompile(`(?:^|[\s=,])default\.svc\.([\w.-]+)`)
	// globalDNS matches the two sections that Kubespray gives NetworkManager. Even empty, they hide the connections' servers.
	globalDNS = regexp.MustCompile(`(?m)^\[global-dns(-domain-\*)?\]\n(?:[^\[\n].*\n?|\n)*`)
)

// undoKubespray returns the steps that take the cluster out of a resolver that Kubespray has set up. They follow restoreResolver.
// inCluster reports whether a name server goes with the cluster.
func undoKubespray(inCluster func(netip.Addr) bool) []engine.Step {
	edit := func(file string, transform func(string) string) steps.Edit {
		return steps.Edit{Path: file, IfExists: true, Transform: transform}
	}
	manager := edit("/etc/NetworkManager/conf.d/dns.conf", func(content string) string { return withoutGlobalDNS(content, inCluster) })
	manager.RemoveEmpty = true
	sources := steps.Group{
		reloading(steps.Group{
			manager,
			edit("/etc/systemd/resolved.conf", func(content string) string { return resolvedWithoutCluster(content, inCluster) }),
			steps.Purge{Paths: []string{"/etc/systemd/resolved.conf.d/kubespray.conf"}},
		}, netip.Addr{}),
		edit("/etc/dhclient.conf", withoutAnsibleBlock), edit("/etc/dhcp/dhclient.conf", withoutAnsibleBlock),
		steps.Purge{Paths: []string{"/etc/dhcp/dhclient.d/zdnsupdate.sh", "/etc/dhcp/dhclient-exit-hooks.d/zdnsupdate"}},
	}
	// The file comes last, since those programs may write it anew.
	return []engine.Step{sources, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		// Kubespray deletes the host's own servers, but Ansible's backups have them.
		own, err := host.Query(ctx, engine.Sh(`ls -t %s.*@*~ 2>/dev/null | while read -r f; do grep -qF %s "$f" || { cat "$f"; break; }; done`,
			facts.ResolvConf, strings.TrimSpace(ansibleBegin)))
		if err != nil {
			return nil, err
		}
		return edit(facts.ResolvConf, func(content string) string {
			rest := resolvConfWithoutCluster(content, inCluster)
			if rest == content || len(facts.Nameservers(rest)) > 0 {
				return rest
			}
			servers := slices.DeleteFunc(facts.Nameservers(own), inCluster)
			if len(servers) == 0 {
				engine.Warn(ctx, facts.ResolvConf+" names no server but the cluster's, so the host will resolve no names until you add one there")
			}
			var lines strings.Builder
			for _, server := range servers {
				lines.WriteString("nameserver " + server.String() + "\n")
			}
			return lines.String() + rest
		}).Plan(ctx, host)
	})}
}

func withoutAnsibleBlock(content string) string {
	before, rest, _ := strings.Cut(content, ansibleBegin)
	if _, after, ended := strings.Cut(rest, ansibleEnd); ended {
		return before + after
	}
	return content
}

// clusterValues returns a test for the servers and search domains in content that are the cluster's, and whether it names such a server.
func clusterValues(content string, inCluster func(netip.Addr) bool) (isClusters func(value string) bool, asksCluster bool) {
	isServer := func(value string) bool {
		server, err := netip.ParseAddr(value)
		return err == nil && inCluster(server)
	}
	var domains []string
	if m := servicesDomain.FindStringSubmatch(content); m != nil {
		domains = []string{"default.svc." + m[1], "svc." + m[1], m[1]}
	}
	values := strings.FieldsFunc(content, func(r rune) bool { return strings.ContainsRune(" \t\n=,", r) })
	return func(value string) bool { return isServer(value) || slices.Contains(domains, value) }, slices.ContainsFunc(values, isServer)
}

// resolvConfWithoutCluster removes the cluster's servers and search domains, inside Kubespray's block and outside.
func resolvConfWithoutCluster(content string, inCluster func(netip.Addr) bool) string {
	isClusters, asksCluster := clusterValues(content, inCluster)
	if !asksCluster && !strings.Contains(content, ansibleBegin) {
		return content
	}
	var out strings.Builder
	inBlock := false
	for line := range strings.Lines(content) {
		keyword, values, _ := strings.Cut(strings.Join(strings.Fields(line), " "), " ")
		switch {
		case line == ansibleBegin, line == ansibleEnd:
			inBlock = line == ansibleBegin && strings.Contains(content, ansibleEnd)
		case inBlock && (keyword == "options" || keyword == "domain"):
		case keyword == "nameserver", keyword == "search", keyword == "domain":
			out.WriteString(withoutValues(line, keyword+" ", values, isClusters))
		default:
			out.WriteString(line)
		}
	}
	return out.String()
}

// withoutValues returns a line of a prefix and its values without the unwanted ones, and nothing if no other is left.
func withoutValues(line, prefix, values string, unwanted func(string) bool) string {
	all := strings.Fields(values)
	switch kept := slices.DeleteFunc(slices.Clone(all), unwanted); len(kept) {
	case len(all):
		return line
	case 0:
		return ""
	default:
		return prefix + strings.Join(kept, " ") + "\n"
	}
}

// resolvedWithoutCluster removes the cluster from the main file of systemd-resolved, which Kubespray up to 2.23 overwrites.
func resolvedWithoutCluster(content string, inCluster func(netip.Addr) bool) string {
	isClusters, _ := clusterValues(content, inCluster)
	var out strings.Builder
	for line := range strings.Lines(content) {
		if key, values, _ := strings.Cut(line, "="); key == "DNS" || key == "Domains" {
			line = withoutValues(line, key+"=", values, isClusters)
		}
		out.WriteString(line)
	}
	return out.String()
}

// withoutGlobalDNS removes Kubespray's global sections, so that NetworkManager uses its connections' servers again.
func withoutGlobalDNS(content string, inCluster func(netip.Addr) bool) string {
	if _, asksCluster := clusterValues(content, inCluster); !asksCluster && !servicesDomain.MatchString(content) {
		return content
	}
	rest := globalDNS.ReplaceAllString(content, "")
	if strings.TrimSpace(rest) == "" {
		return ""
	}
	return rest
}
