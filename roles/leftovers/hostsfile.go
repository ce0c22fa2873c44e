package leftovers

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

const (
	hostsBegin = "# Ansible inventory hosts BEGIN"
	hostsEnd   = "# Ansible inventory hosts END"
	// loadBalancerName is Kubespray's for the API's load balancer. One that the inventory gives may have been in the file before.
	loadBalancerName = "lb-apiserver.kubernetes.local"
)

func (h Host) planHostsFile(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	return steps.Edit{Path: "/etc/hosts", IfExists: true, Transform: func(content string) string {
		return withoutClusterHosts(content, h.Facts.Hostname)
	}}.Plan(ctx, host)
}

// withoutClusterHosts removes the lines that Kubespray up to 2.28 adds. The host's own name still resolves afterwards.
func withoutClusterHosts(content, hostname string) string {
	names := func(line string) []string {
		line, _, _ = strings.Cut(line, "#")
		return append(strings.Fields(line), "")[1:]
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(content)), func(line string) bool { return slices.Equal(names(line), []string{loadBalancerName, ""}) })
	marker := func(text string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == text })
	}
	begin, end := marker(hostsBegin), marker(hostsEnd)
	if begin < 0 || end < begin {
		return strings.Join(lines, "")
	}
	hasOwn := func(line string) bool { return hostname != "" && slices.Contains(names(line), hostname) }
	var own []string
	if i := slices.IndexFunc(lines[begin:end], hasOwn); i >= 0 && !slices.ContainsFunc(slices.Concat(lines[:begin], lines[end:]), hasOwn) {
		own = []string{strings.Fields(lines[begin+i])[0] + " " + hostname + "\n"}
	}
	return strings.Join(slices.Replace(lines, begin, end+1, own...), "")
}
