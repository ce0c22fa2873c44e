package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
)

// pluginNames says what becomes of a plugin's variables that are not declared. The lists are as a feature's names.
type pluginNames struct {
	all string
	// usual has the values that ask for nothing, where those are not just false or empty.
	usual string
	// grave bear on security, data or topology.
	grave string
	fix   string
}

var undeclaredOf = map[string]pluginNames{
	"flannel": {
		all:   "flannel_*",
		usual: "flannel_cni_version=1.7.1-flannel1 flannel_cpu_limit=300m flannel_cpu_requests=150m flannel_memory_limit=500M flannel_memory_requests=64M",
		fix:   "remove it",
	},
	"calico": {
		all: "calico* typha_* peer_with_* peers local_as cluster_id ipip ipip_* nat_outgoing* global_as_num enable_network_policy policy_controller_*",
		usual: `calico_datastore=kdd calico_cni_pool=on calico_cni_pool_ipv6=on calico_ipam_autoallocateblocks=on calico_bgp_listen_port=179 calico_nftable_mode=Disabled
			calico_cni_version==calico_version calico_policy_version==calico_version enable_network_policy=on calico_cni_log_file_path=/var/log/calico/cni/cni.log
			calico_felix_floating_ips=Disabled calico_felix_log_severity_screen=Info calico_felix_prometheusgometricsenabled=on calico_felix_prometheusprocessmetricsenabled=on
			calico_felix_reporting_interval=0s calico_healthhost=localhost calico_iptables_lock_timeout_secs=10 calico_node_cpu_requests=150m calico_node_memory_limit=500M
			calico_node_memory_requests=64M calico_node_startup_loglevel=error calico_policy_controller_cpu_limit=1000m calico_policy_controller_cpu_requests=30m
			calico_policy_controller_log_level=info calico_policy_controller_memory_limit=256M calico_policy_controller_memory_requests=64M
			calico_ds_nodeselector=kubernetes.io/os:linux calico_policy_controller_deployment_nodeselector=kubernetes.io/os:linux
			typha_replicas=1 typha_max_connections_lower_limit=300 typha_prometheusmetricsport=9093
			calico_network_backend=vxlan calico_vxlan_mode=Always calico_iptables_backend=Auto calico_felix_chaininsertmode=Insert calico_felix_prometheusmetricsport=9091`,
		grave: "calico_datastore calico_bpf_enabled calico_wireguard_enabled calico_ipam_host_local calico_advertise_* peer_with_* ipip",
		fix:   "remove it; calico_node_extra_envs sets any of Felix's options, and your own manifests can add BGP peers and pools",
	},
	"cilium": {
		all: "cilium*",
		usual: `cilium_enable_ipv4=on cilium_enable_ipv4_masquerade=on cilium_identity_allocation_mode=crd cilium_cgroup_auto_mount=on cilium_cgroup_host_root=/run/cilium/cgroupv2
			cilium_hubble_install=on|off cilium_hubble_tls_generate=on|off cilium_enable_hubble_metrics=on|off cilium_agent_health_port=9879 cilium_agent_scrape_port=9962
			cilium_operator_scrape_port=9963 cilium_hubble_scrape_port=9965 cilium_operator_api_serve_addr=127.0.0.1:9234 cilium_bpf_map_dynamic_size_ratio=0.0025
			cilium_cni_log_file=/var/run/cilium/cilium-cni.log cilium_cpu_limit=500m cilium_cpu_requests=100m cilium_memory_limit=500M cilium_memory_requests=64M
			cilium_disable_cnp_status_updates=on cilium_enable_remote_node_identity=on cilium_monitor_aggregation=medium cilium_monitor_aggregation_flags=all
			cilium_hubble_export_file_max_backups=5 cilium_hubble_export_file_max_size_mb=10 cilium_hubble_peer_service_cluster_domain==dns_domain`,
		grave: "cilium_enable_ipv4 cilium_enable_ipv4_masquerade cilium_enable_ipv6 cilium_identity_allocation_mode cilium_ipsec_* cilium_deploy_additionally cilium_bgp_*",
		fix:   "remove it, and give the chart's value in cilium_extra_values",
	},
	"weave": {
		all: "weave_*", usual: "weave_seed=uninitialized weave_peers=uninitialized weave_checkpoint_disable=on|off",
		grave: "weave_mode_seed weave_trusted_subnets", fix: "remove it",
	},
	"custom_cni": {all: "custom_cni_*", fix: "remove it"},
}

// pluginOf returns the plugin that a variable is for, or "".
func pluginOf(name string) string {
	for plugin, names := range undeclaredOf {
		if matchesAny(name, names.all) {
			return plugin
		}
	}
	return ""
}

// asksOfPlugin returns where a plugin's variable asks for something, on the first host on which it does.
func (r *reader) asksOfPlugin(name, plugin string) (_ setting, asks bool) {
	usual, _ := listed(name, undeclaredOf[plugin].usual)
	if d := declared[name]; d != nil {
		if on, isBool := parseBool(d.fallback); isBool {
			usual = choose(on, "on ", "off ")
		}
		usual += " " + d.fallback
	}
	f, _ := featureOf(name)
	for _, m := range r.source.machines {
		s := r.scope(m.Name, r.seen.Components)
		if found := s.named(name); found.set() && !found.isUsual(cmp.Or(strings.TrimSpace(usual), "off"), s) && (f == nil || f.turnedOn(s) != "") {
			return found, true
		}
	}
	return setting{}, false
}

// checkUndeclared reports each variable that asks of the plugin what spray does not pass on.
func (r *reader) checkUndeclared(plugin string) {
	names := undeclaredOf[plugin]
	for _, name := range slices.Sorted(maps.Keys(r.source.origins)) {
		if declared[name] != nil || !matchesAny(name, names.all) || harmless(name) != "" || r.source.feedsDeclared(name) {
			continue
		}
		found, asks := r.asksOfPlugin(name, plugin)
		if !asks {
			continue
		}
		p := Problem{Origin: found.origin, Variable: name, Cause: "spray does not pass it on to " + plugin, Fix: names.fix}
		// Before the survey the plugin may yet turn out to be another's, whose settings are not spray's matter.
		if !matchesAny(name, names.grave) {
			r.warnings.add(p)
		} else if p.Cause += ", and refuses to install or change that without it"; r.static {
			r.warnings.add(p)
		} else {
			r.problems.add(p)
		}
		if r.static {
			r.source.noteUnmet(p)
		}
	}
	if plugin == "flannel" && !r.isSet(networkPlugin.declaration) {
		r.checkUnchosen()
	}
}

// encrypting are the variables of other plugins than Calico that promise encrypted traffic.
const encrypting = "cilium_encryption_enabled cilium_ipsec_enabled weave_password"

// checkUnchosen reports what the inventory asks of another plugin while it names none: Kubespray would choose Calico, and spray chooses flannel.
func (r *reader) checkUnchosen() {
	var lesser []string
	for _, name := range slices.Sorted(maps.Keys(r.source.origins)) {
		plugin, encrypts := pluginOf(name), matchesAny(name, encrypting)
		if plugin != "calico" && !encrypts || harmless(name) != "" {
			continue
		}
		found, asks := r.asksOfPlugin(name, plugin)
		if !asks {
			continue
		}
		p := Problem{Origin: found.origin, Variable: name, Cause: "is for " + plugin + ", but without kube_network_plugin spray builds flannel",
			Fix: "set kube_network_plugin: " + plugin + ", or remove it"}
		switch {
		case !encrypts && !matchesAny(name, undeclaredOf[plugin].grave):
			lesser = append(lesser, name)
		case r.static:
			r.source.ifNew.add(p)
		default:
			r.problems.add(p)
		}
		if r.static {
			r.source.noteUnmet(p)
		}
	}
	if len(lesser) > 0 {
		r.warnings.add(Problem{Cause: "without kube_network_plugin a new cluster gets flannel, which does not read " + prose.Some(lesser, 3), Fix: "name the plugin"})
	}
}
