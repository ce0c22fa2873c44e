package dns

import (
	"slices"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	dnsMode       = vars.Declare(spec.NetworkVars, vars.OneOf("coredns", "manual", "none", "coredns_dual", "kubedns", "dnsmasq_kubedns"), "dns_mode", "coredns", "With `manual` or `none` spray runs no DNS. The last three warn, and get one CoreDNS.")
	dnsManual     = vars.Declare(spec.NetworkVars, vars.ListOf("a list of addresses", vars.IPv4), "manual_dns_server", "", "The pods' resolvers with `dns_mode: manual`.")
	dnsReplicas   = vars.Declare(spec.NetworkVars, vars.Positive, "dns_min_replicas dns_replicas", "2", "CoreDNS pods, at most one a node.")
	dnsAutoscaler = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_dns_autoscaler", "false", "spray installs none, and warns. One that the cluster has keeps setting the number of pods.")
	dnsZones      = vars.Declare(spec.NetworkVars, zoneList, "coredns_external_zones", "", "Zones that CoreDNS forwards to servers of their own.")

	cacheEnabled     = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_nodelocaldns", "false", "Run a DNS cache on each node. Unset, a cluster that has one keeps it.")
	cacheHealthPort  = vars.Declare(spec.NetworkVars, vars.Port, "nodelocaldns_health_port", "9254", "On that address.")
	cacheMetricsPort = vars.Declare(spec.NetworkVars, vars.Port, "nodelocaldns_prometheus_port", "9253", "For the cache's metrics.")
	cacheMetricsHost = vars.Declare(spec.NetworkVars, vars.Boolean, "nodelocaldns_bind_metrics_host_ip", "false", "Serve them only on the node's address.")
	cacheZones       = vars.Declare(spec.NetworkVars, zoneList, "nodelocaldns_external_zones", "", "Zones that the cache forwards to servers of their own.")
	cacheRepo        = vars.Declare(spec.NetworkVars, vars.ImageName, "nodelocaldns_image_repo", "", "Else `dns/k8s-dns-node-cache` under `kube_image_repo`.")
	cacheTag         = vars.Declare(spec.NetworkVars, vars.ImageTag, "nodelocaldns_image_tag nodelocaldns_version", "1.25.0", "Of that image.")
	cacheCPU         = vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_cpu_requests", "100m", "Of each of its pods.")
	cacheMemory      = vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_memory_requests", "70Mi", "Likewise.")
	cacheMemoryLimit = vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_memory_limit", "200Mi", "Likewise.")

	resolverMode = vars.Declare(spec.SystemVars, vars.OneOf("host_resolvconf", "none", "docker_dns"), "resolvconf_mode", "none",
		"`host_resolvconf` has the node itself resolve the cluster's names; `docker_dns` is as `none`. Unset, a node stays as it is.")
	resolverServers = vars.Declare(spec.SystemVars, vars.ListOf("a list of addresses", vars.AnyIP), "nameservers", "", "With `host_resolvconf`: servers between the cluster's DNS and the host's own.")
	resolverSearch  = vars.Declare(spec.SystemVars, vars.ListOf("a list of domains", vars.DNSName), "searchdomains", "", "With `host_resolvconf`: more domains to search.")
	resolverBare    = vars.Declare(spec.SystemVars, vars.Boolean, "remove_default_searchdomains", "false", "With `host_resolvconf`: do not search the cluster's domains.")
	resolverDots    = vars.Declare(spec.SystemVars, vars.Between("a number up to 15", 0, 15), "ndots", "2", "With `host_resolvconf`, except under systemd-resolved, which has no such option.")
)

// rewriteRule cannot open or close a block, or hide the rest of its line.
var rewriteRule = vars.TextWhere("the arguments of a rewrite rule, with no block", func(s string) bool {
	return s != "" && strings.Count(s, `"`)%2 == 0 && !strings.Contains(s, "#") &&
		!slices.ContainsFunc(strings.Fields(s), func(word string) bool { return word == "{" || word == "}" })
})

var zoneList = vars.ListOf("a list of {zones, nameservers, cache, rewrite}", vars.RecordOf("{zones, nameservers, cache, rewrite}", func(rec *vars.Record) Zone {
	z := Zone{
		Names:    vars.Need(rec, "zones", vars.ListOf("a list", vars.Matching("a zone such as example.com", `([a-z]+://)?[\w-]+(\.[\w-]+)*\.?(/\d+)?(:\d+)?`))),
		Servers:  vars.Need(rec, "nameservers", vars.ListOf("a list", vars.IPAndPort)),
		Cache:    vars.Take(rec, "cache", vars.Count),
		Rewrites: vars.Take(rec, "rewrite", vars.ListOf("a list", rewriteRule)),
	}
	if !rec.Has("cache") {
		z.Cache = 30
	}
	rec.Refuse(len(z.Names) == 0 || len(z.Servers) == 0, "has no zones, or no nameservers", "give at least one of each")
	return z
}))

func init() {
	vars.Ignored("enable_nodelocaldns_secondary", "off", "spray runs one DNS cache on a node, with no standby", "set false")
	vars.Ignored(`coredns_additional_configs coredns_rewrite_block dns_etchosts dns_upstream_forward_extra_opts enable_coredns_k8s_external
		enable_coredns_k8s_endpoint_pod_names nodelocaldns_additional_configs`, "off", "the configuration of CoreDNS and its cache has no such part", "remove it")
	vars.Ignored(`deploy_coredns=on coredns_replicas=2 coredns_svc_name=coredns coredns_ordinal_suffix coredns_affinity coredns_deployment_nodeselector=kubernetes.io/os:linux coredns_default_zone_cache_block
		coredns_pod_disruption_budget coredns_additional_error_config coredns_kubernetes_extra_domains coredns_kubernetes_extra_opts enable_coredns_reverse_dns_lookups=on
		old_dns_domains dns_cpu_requests=100m dns_cpu_limit dns_memory_limit=300Mi dns_memory_requests=70Mi dns_extra_tolerations nodelocaldns_ds_nodeselector=kubernetes.io/os:linux dns_servers
		kube_dns_servers`, "off", "spray does not pass it on to the cluster's DNS", "remove it; dns_mode and dns_min_replicas say what runs")
	vars.Ignored("cloud_resolver disable_host_nameservers disable_ipv6_dns dns_attempts=2 dns_timeout=2 systemd_resolved_disable_stub_listener", "off",
		"spray does not write this part of a host's resolver", "remove it")
}
