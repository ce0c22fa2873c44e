package network

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

var (
	// The chains of the kubelet, kube-proxy, flannel and the portmap plugin.
	clusterChain = regexp.MustCompile(`^(KUBE-|FLANNEL-|CNI-HOSTPORT-|CNI-DN-)`)
	jump         = regexp.MustCompile(` -[jg] (\S+)`)
	// Their tables, where they use nftables directly.
	clusterTables = []string{"kube-proxy", "flannel-ipv4", "flannel-ipv6", "cni_hostport"}
)

// planRules removes the cluster's firewall rules one by one. The operator's rules and policies are never rewritten.
func planRules(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	// Containers choose their own backend, so both are searched.
	out, err := host.Query(ctx, engine.Command{Script: `
for family in iptables ip6tables; do
	found=
	for tool in $family-nft $family-legacy; do
		if command -v $tool-save >/dev/null; then found=1; printf '\0%s\n' $tool; $tool-save 2>/dev/null; fi
	done
	if [ -z "$found" ] && command -v $family-save >/dev/null; then printf '\0%s\n' $family; $family-save 2>/dev/null; fi
done
if command -v nft >/dev/null; then printf '\0nft\n'; nft list tables 2>/dev/null; fi
exit 0`})
	if err != nil {
		return nil, err
	}
	var changes []engine.Change
	for _, section := range strings.Split(out, "\x00")[1:] {
		tool, listing, _ := strings.Cut(section, "\n")
		cmd := engine.Command{Script: tool + "-restore --noflush", Stdin: ruleDeletions(listing)}
		if tool == "nft" {
			cmd = engine.Command{Script: "nft -f /dev/stdin", Stdin: tableDeletions(listing)}
		}
		if len(cmd.Stdin) > 0 {
			changes = append(changes, steps.Run("delete the cluster's rules from "+tool, cmd))
		}
	}
	return changes, nil
}

// ruleDeletions turns the output of iptables-save into input for iptables-restore --noflush.
func ruleDeletions(saved string) []byte {
	var out []byte
	var table string
	var jumps, flushes, deletions []string
	for line := range strings.Lines(saved) {
		chain, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(line, ":"), "-A "), " ")
		switch {
		case strings.HasPrefix(line, "*"):
			table, jumps, flushes, deletions = line, nil, nil, nil
		case strings.HasPrefix(line, ":") && clusterChain.MatchString(chain):
			flushes, deletions = append(flushes, "-F "+chain+"\n"), append(deletions, "-X "+chain+"\n")
		case strings.HasPrefix(line, "-A ") && !clusterChain.MatchString(chain):
			if all := jump.FindAllStringSubmatch(line, -1); all != nil && clusterChain.MatchString(all[len(all)-1][1]) {
				jumps = append(jumps, "-D"+strings.TrimPrefix(line, "-A"))
			}
		case strings.HasPrefix(line, "COMMIT") && len(deletions) > 0:
			out = append(out, table+strings.Join(slices.Concat(jumps, flushes, deletions), "")+"COMMIT\n"...)
		}
	}
	return out
}

// tableDeletions turns the output of nft list tables into input for nft.
func tableDeletions(listing string) []byte {
	var out []byte
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) == 3 && slices.Contains(clusterTables, fields[2]) {
			out = append(out, "delete "+strings.Join(fields, " ")+"\n"...)
		}
	}
	return out
}
