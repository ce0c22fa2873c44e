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
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const (
	// earlierConfigs lists what cluster.CNIConfigDir held before custom_cni, whose files spray cannot know by name.
	earlierConfigs = steps.StateDir + "/cni-before"
	listConfigs    = `for f in ` + layout.CNIConfigDir + `/*; do [ ! -f "$f" ] || echo "$f"; done`
)

// Prepare returns the steps that a node takes before the plugin's pod can get there.
func Prepare(c *spec.Cluster) []engine.Step {
	if c.Network.Plugin != "custom_cni" {
		return nil
	}
	return []engine.Step{engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Read(ctx, earlierConfigs); err != nil || len(found) > 0 {
			return nil, err
		}
		list, err := host.Query(ctx, engine.Command{Script: listConfigs})
		return []engine.Change{{Summary: "note what " + layout.CNIConfigDir + " holds", Apply: steps.File{Path: earlierConfigs, Content: []byte(list)}.Write}}, err
	})}
}

// Pods' own interfaces have gone with their namespaces. A pattern here must match nothing that another program makes.
const findLinks = `links=
for f in cni0 'flannel.*' flannel-wg vxlan.calico wireguard.cali bpfin.cali cilium_host cilium_vxlan cilium_geneve cilium_wg0 lxc_health \
	weave vethwe-bridge vxlan-6784 kube-bridge kube-dummy-if nodelocaldns; do
	for f in /sys/class/net/$f; do [ ! -e "$f" ] || links="$links ${f##*/}"; done
done
`

// findRoutes prints the plugins' routes. Those of BIRD are Calico's if that ran here, and no other BIRD does.
const findRoutes = `routes() {
	network=$(sed -n 's/^FLANNEL_NETWORK=//p' ` + leaseFile + ` 2>/dev/null) || :
	[ -z "$network" ] || ip route show root "$network"
	[ -e /var/lib/calico/nodename ] || return 0
	ip route show proto 80
	grep -qsx bird /proc/[0-9]*/comm || ip route show proto bird
}
`

const (
	calicoTunnel = `[ -e /var/lib/calico/nodename ] && [ -n "$(ip -o -4 address show dev tunl0 2>/dev/null)" ]`
	ciliumRules  = `ip rule show 2>/dev/null | grep -E 'fwmark 0x[2a]00/0xf00 lookup 200[45]'`
	pluginSets   = `ipset list -name 2>/dev/null | grep -E '^(cali[46][0t]|weaver?-)'`
	setAside     = layout.CNIConfigDir + `/*.cilium_bak`
)

func unless(summary, condition, script string) engine.Step {
	return steps.Command{Summary: summary, Unless: engine.Command{Script: condition}, Run: engine.Command{Script: "set -e\n" + script}}
}

// Teardown returns the steps that remove the interfaces, routes, rules and files of the pod network and of the DNS cache.
// The inventory may name another plugin by now, so each is known by its traces. Files go last, since they are those traces.
func Teardown() []engine.Step {
	return []engine.Step{
		engine.StepFunc(planRules),
		steps.Group{
			unless("delete the pod network's routes", findRoutes+`[ -z "$(routes)" ]`, findRoutes+`routes | while read -r first second rest; do
	if [ "$first" = blackhole ]; then ip route delete blackhole "$second"; else ip route delete "$first"; fi
done`),
			unless("delete the pod network's interfaces", findLinks+`[ -z "$links" ]`,
				findLinks+`for link in $links; do [ ! -e "/sys/class/net/$link" ] || ip link delete "$link"; done`),
			unless("take Calico's address off tunl0", `! { `+calicoTunnel+`; }`, `ip address flush dev tunl0; ip link set tunl0 down`),
			unless("delete Cilium's routing rules", `! `+ciliumRules,
				ciliumRules+` | while read -r rule; do table=${rule##*lookup }; table=${table%% *}; ip rule delete table "$table"; ip route flush table "$table" || :; done`),
			unless("delete the plugin's IP sets", `! `+pluginSets, pluginSets+` | while read -r set; do ipset destroy "$set"; done`),
			unless("put back the CNI files that Cilium set aside", `for f in `+setAside+`; do [ ! -e "$f" ] || exit 1; done`,
				`for f in `+setAside+`; do mv -T "$f" "${f%.cilium_bak}"; done`),
		},
		engine.StepFunc(planFiles),
		steps.RemoveIfEmpty{"/var/lib/cni/networks", "/var/lib/cni/results", "/var/lib/cni", "/run/nodeagent", layout.CNIConfigDir, "/etc/cni"},
	}
}

var (
	pluginConfig = regexp.MustCompile(`^(10-flannel\.conflist|10-calico\.conflist|calico-kubeconfig|calico\.conflist\.template|05-cilium\.conf(list)?|10-weave\.conf(list)?)$`)
	networkName  = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

	pluginFiles = []string{
		"/var/lib/cni/results/cni-loopback-*",
		path.Dir(leaseFile), "/var/lib/cni/flannel", "/var/lib/cni/networks/" + flannelNetwork, "/var/lib/cni/results/" + flannelNetwork + "-*",
		"/var/lib/calico", "/run/calico", "/var/log/calico", "/opt/cni/bin/calico", "/opt/cni/bin/calico-ipam",
		// Unpinning Cilium's links detaches its programs.
		"/sys/fs/bpf/cilium", "/sys/fs/bpf/tc/globals/cilium_*", "/run/cilium", "/var/lib/cilium", "/opt/cni/bin/cilium-cni", "/etc/sysctl.d/99-zzz-override_cilium.conf",
		"/var/lib/weave", "/opt/cni/bin/weave-*",
	}
)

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
	paths := slices.Clone(pluginFiles)
	for _, config := range configs {
		isNew := custom && !slices.Contains(strings.Split(string(earlier.Content), "\n"), config)
		if !pluginConfig.MatchString(path.Base(config)) && (!isNew || survey.PluginOfFile(path.Base(config)) == "") {
			continue
		}
		paths = append(paths, config)
		if name := nameOf(files[config].Content); name != "" {
			paths = append(paths, "/var/lib/cni/networks/"+name, "/var/lib/cni/results/"+name+"-*")
		}
	}
	slices.Sort(paths)
	return steps.Purge{Paths: slices.Compact(paths)}.Plan(ctx, host)
}

// nameOf returns the name of the network that a CNI configuration defines, or "".
func nameOf(config []byte) string {
	var network struct{ Name string }
	if json.Unmarshal(config, &network) != nil || !networkName.MatchString(network.Name) {
		return ""
	}
	return network.Name
}
