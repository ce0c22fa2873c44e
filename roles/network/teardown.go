package network

import (
	"context"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
)

const (
	// earlierConfigs lists what the CNI directory held before custom_cni, whose files spray cannot know by name.
	earlierConfigs = steps.StateDir + "/cni-before"
	listConfigs    = `for f in ` + layout.CNIConfigDir + `/*; do [ ! -f "$f" ] || echo "$f"; done`
)

// Traces are what a plugin leaves on a node. A reset removes those of all plugins, since the inventory may name another by then.
// A pattern must match nothing that another program makes.
type Traces struct {
	// Links are shell patterns of its interfaces, but for pods' own, which go with their namespaces. Unmanaged are NetworkManager's patterns of all of them.
	Links, Unmanaged []string
	// Routes is a script that prints its routes.
	Routes string
	// Chains and Rules are regular expressions: of its iptables chains' names, and of its rules in the kernel's own chains. Tables are its nftables.
	Chains, Rules, Tables []string
	// Configs are the names of its files in the CNI directory, and Files patterns of its other paths.
	Configs, Files []string
	// Steps remove anything else. They run while the files are still there.
	Steps steps.Group
}

// traces are those of the kubelet, kube-proxy, the DNS cache and the standard CNI programs. New adds each plugin's.
var traces = Traces{
	Links:  []string{"cni0", "kube-bridge", "kube-dummy-if", "nodelocaldns"},
	Chains: []string{"KUBE-", "CNI-HOSTPORT-", "CNI-DN-"}, Rules: []string{` --comment "?NodeLocal DNS Cache:`}, Tables: []string{"kube-proxy", "cni_hostport"},
	Files: []string{"/var/lib/cni/results/cni-loopback-*"},
}

// AddTraces adds to what a reset removes. Call it only while packages initialize.
func AddTraces(more Traces) {
	t := &traces
	t.Links, t.Routes, t.Steps = append(t.Links, more.Links...), t.Routes+more.Routes, append(t.Steps, more.Steps...)
	t.Chains, t.Rules, t.Tables = append(t.Chains, more.Chains...), append(t.Rules, more.Rules...), append(t.Tables, more.Tables...)
	t.Configs, t.Files = append(t.Configs, more.Configs...), append(t.Files, more.Files...)
}

// NoteConfigs returns the step that records a node's CNI files, so that a reset can tell which ones a custom plugin added.
func NoteConfigs() engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Read(ctx, earlierConfigs); err != nil || len(found) > 0 {
			return nil, err
		}
		list, err := host.Query(ctx, engine.Command{Script: listConfigs})
		return []engine.Change{{Summary: "note what " + layout.CNIConfigDir + " holds", Apply: steps.File{Path: earlierConfigs, Content: []byte(list)}.Write}}, err
	})
}

// Unless returns the step that runs a script if the condition, another script, fails.
func Unless(summary, condition, script string) engine.Step {
	return steps.Command{Summary: summary, Unless: engine.Command{Script: condition}, Run: engine.Command{Script: "set -e\n" + script}}
}

// Reset removes the interfaces, routes, rules and files of the pod network and of the DNS cache. Files go last, since they identify the rest.
func (Role) Reset(t *graph.Teardown) {
	findLinks := `links=
for f in '` + strings.Join(traces.Links, "' '") + `'; do
	for f in /sys/class/net/$f; do [ ! -e "$f" ] || links="$links ${f##*/}"; done
done
`
	findRoutes := "routes() {\n" + traces.Routes + ":\n}\n"
	t.Network = append(t.Network, traces.deleteRules("ip -o -4 address show dev nodelocaldns 2>/dev/null"), append(steps.Group{
		Unless("delete the pod network's routes", findRoutes+`[ -z "$(routes)" ]`, findRoutes+`routes | while read -r first second rest; do
	if [ "$first" = blackhole ]; then ip route delete blackhole "$second"; else ip route delete "$first"; fi
done`),
		Unless("delete the pod network's interfaces", findLinks+`[ -z "$links" ]`,
			findLinks+`for link in $links; do [ ! -e "/sys/class/net/$link" ] || ip link delete "$link"; done`),
	}, traces.Steps...), engine.StepFunc(planFiles),
		steps.RemoveIfEmpty{"/var/lib/cni/networks", "/var/lib/cni/results", "/var/lib/cni", "/run/nodeagent", layout.CNIConfigDir, "/etc/cni"})
}

// DeleteIPSets returns the step that deletes the IP sets whose names begin with a match of the extended regular expression.
func DeleteIPSets(plugin, pattern string) engine.Step {
	list := `ipset list -name 2>/dev/null | grep -E '^` + pattern + `'`
	return Unless("delete "+plugin+"'s IP sets", `! `+list, list+` | while read -r set; do ipset destroy "$set"; done`)
}

var networkName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// planFiles deletes the plugins' files, and the addresses that were handed out on their networks.
func planFiles(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	list, err := host.Query(ctx, engine.Command{Script: listConfigs})
	if err != nil {
		return nil, err
	}
	configs := strings.FieldsFunc(list, func(r rune) bool { return r == '\n' })
	files, err := host.Read(ctx, append(configs, earlierConfigs)...)
	if err != nil {
		return nil, err
	}
	earlier, custom := files[earlierConfigs]
	paths := slices.Clone(traces.Files)
	for _, config := range configs {
		isNew := custom && !slices.Contains(strings.Split(string(earlier.Content), "\n"), config)
		if !slices.Contains(traces.Configs, path.Base(config)) && (!isNew || survey.PluginOfFile(path.Base(config)) == "") {
			continue
		}
		paths = append(paths, config)
		if name := NameOf(files[config].Content); name != "" {
			paths = append(paths, "/var/lib/cni/networks/"+name, "/var/lib/cni/results/"+name+"-*")
		}
	}
	slices.Sort(paths)
	return steps.Purge{Paths: slices.Compact(paths)}.Plan(ctx, host)
}

// NameOf returns the name of the network that a CNI configuration defines, or "".
func NameOf(config []byte) string {
	var network struct{ Name string }
	if json.Unmarshal(config, &network) != nil || !networkName.MatchString(network.Name) {
		return ""
	}
	return network.Name
}

var jump = regexp.MustCompile(` -[jg] (\S+)`)

// DeleteRules returns the step that removes these firewall rules one by one. The operator's rules and policies are never rewritten.
func (t Traces) DeleteRules() engine.Step { return t.deleteRules("") }

// deleteRules is DeleteRules, also for each rule that names an address of the DNS cache, which the script lists.
func (t Traces) deleteRules(listCache string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		return t.planRules(ctx, host, listCache)
	})
}

func (t Traces) planRules(ctx context.Context, host engine.Observer, listCache string) ([]engine.Change, error) {
	// Containers choose their own backend, so both are searched.
	out, err := host.Query(ctx, engine.Command{Script: listCache + `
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
		cmd := engine.Command{Script: tool + "-restore --noflush", Stdin: t.ruleDeletions(listing, cache)}
		if tool == "nft" {
			cmd = engine.Command{Script: "nft -f /dev/stdin", Stdin: t.tableDeletions(listing)}
		}
		if len(cmd.Stdin) > 0 {
			changes = append(changes, steps.Run("delete the cluster's rules from "+tool, cmd))
		}
	}
	return changes, nil
}

// ruleDeletions turns the output of iptables-save into input for iptables-restore --noflush.
func (t Traces) ruleDeletions(saved string, cache []string) []byte {
	clusterChain, clusterRule := regexp.MustCompile("^("+strings.Join(t.Chains, "|")+")"), regexp.MustCompile(strings.Join(t.Rules, "|"))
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
func (t Traces) tableDeletions(listing string) []byte {
	var out []byte
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) == 3 && slices.Contains(t.Tables, fields[2]) {
			out = append(out, "delete "+strings.Join(fields, " ")+"\n"...)
		}
	}
	return out
}
