package network

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

var jump = regexp.MustCompile(` -[jg] (\S+)`)

// planRules removes the cluster's firewall rules one by one. The operator's rules and policies are never rewritten.
func planRules(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	// Containers choose their own backend, so both are searched.
	out, err := host.Query(ctx, engine.Command{Script: `
ip -o -4 address show dev nodelocaldns 2>/dev/null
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
	sections := strings.Split(out, "\x00")
	// An old DNS cache gives its rules no comment, but all name its address.
	cache := slices.DeleteFunc(strings.Fields(sections[0]), func(word string) bool { return !strings.HasSuffix(word, "/32") })
	for _, section := range sections[1:] {
		tool, listing, _ := strings.Cut(section, "\n")
		cmd := engine.Command{Script: tool + "-restore --noflush", Stdin: ruleDeletions(listing, cache)}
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
func ruleDeletions(saved string, cache []string) []byte {
	clusterChain, clusterRule := regexp.MustCompile("^("+strings.Join(traces.Chains, "|")+")"), regexp.MustCompile(strings.Join(traces.Rules, "|"))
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
			all := jump.FindAllStringSubmatch(line, -1)
			if all != nil && clusterChain.MatchString(all[len(all)-1][1]) || clusterRule.MatchString(line) ||
				slices.ContainsFunc(cache, func(address string) bool { return strings.Contains(line, " "+address+" ") }) {
				jumps = append(jumps, "-D"+strings.TrimPrefix(line, "-A"))
			}
		case strings.HasPrefix(line, "COMMIT") && len(jumps)+len(deletions) > 0:
			out = append(out, table+strings.Join(slices.Concat(jumps, flushes, deletions), "")+"COMMIT\n"...)
		}
	}
	return out
}

// tableDeletions turns the output of nft list tables into input for nft.
func tableDeletions(listing string) []byte {
	var out []byte
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) == 3 && slices.Contains(traces.Tables, fields[2]) {
			out = append(out, "delete "+strings.Join(fields, " ")+"\n"...)
		}
	}
	return out
}
