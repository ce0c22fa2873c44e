package spec

import (
	"slices"
	"strings"
)

var (
	dnsMode       = declare(networkVars, oneOf("coredns", "manual", "none", "coredns_dual", "kubedns", "dnsmasq_kubedns"), "dns_mode", "coredns", "With `manual` or `none` spray runs no DNS. The last three warn, and get one CoreDNS.")
	dnsServiceIP  = declare(networkVars, ipv4, "skydns_server", "", "Else the third address of the service range. Fixed once the cluster exists.")
	dnsManual     = declare(networkVars, listOf("a list of addresses", ipv4), "manual_dns_server", "", "The pods' resolvers with `dns_mode: manual`.")
	dnsUpstreams  = declare(networkVars, listOf("a list of addresses", ipAndPort), "upstream_dns_servers", "", "Where CoreDNS and its cache forward; else to the nodes' resolvers.")
	dnsReplicas   = declare(networkVars, positive, "dns_min_replicas dns_replicas", "2", "CoreDNS pods, at most one a node.")
	dnsAutoscaler = declare(networkVars, boolean, "enable_dns_autoscaler", "false", "spray installs none, and warns. One that the cluster has keeps setting the number of pods.")
	dnsZones      = declare(networkVars, zoneList, "coredns_external_zones", "", "Zones that CoreDNS forwards to servers of their own.")

	cacheEnabled     = declare(networkVars, boolean, "enable_nodelocaldns", "false", "Run a DNS cache on each node. Unset, a cluster that has one keeps it.")
	cacheIP          = declare(networkVars, hostIP, "nodelocaldns_ip", "169.254.25.10", "Fixed while the cache runs.")
	cacheHealthPort  = declare(networkVars, port, "nodelocaldns_health_port", "9254", "On that address.")
	cacheMetricsPort = declare(networkVars, port, "nodelocaldns_prometheus_port", "9253", "For the cache's metrics.")
	cacheMetricsHost = declare(networkVars, boolean, "nodelocaldns_bind_metrics_host_ip", "false", "Serve them only on the node's address.")
	cacheZones       = declare(networkVars, zoneList, "nodelocaldns_external_zones", "", "Zones that the cache forwards to servers of their own.")
	cacheRepo        = declare(networkVars, imageName, "nodelocaldns_image_repo", "", "Else `dns/k8s-dns-node-cache` under `kube_image_repo`.")
	cacheTag         = declare(networkVars, imageTag, "nodelocaldns_image_tag nodelocaldns_version", "1.25.0", "Of that image.")
	cacheCPU         = declare(networkVars, quantity, "nodelocaldns_cpu_requests", "100m", "Of each of its pods.")
	cacheMemory      = declare(networkVars, quantity, "nodelocaldns_memory_requests", "70Mi", "Likewise.")
	cacheMemoryLimit = declare(networkVars, quantity, "nodelocaldns_memory_limit", "200Mi", "Likewise.")

	resolverMode = declare(systemVars, oneOf("host_resolvconf", "none", "docker_dns"), "resolvconf_mode", "none",
		"`host_resolvconf` has the node itself resolve the cluster's names; `docker_dns` is as `none`. Unset, a node stays as it is.")
	resolverServers = declare(systemVars, listOf("a list of addresses", anyIP), "nameservers", "", "With `host_resolvconf`: servers between the cluster's DNS and the host's own.")
	resolverSearch  = declare(systemVars, listOf("a list of domains", dnsName), "searchdomains", "", "With `host_resolvconf`: more domains to search.")
	resolverBare    = declare(systemVars, boolean, "remove_default_searchdomains", "false", "With `host_resolvconf`: do not search the cluster's domains.")
	resolverDots    = declare(systemVars, between("a number up to 15", 0, 15), "ndots", "2", "With `host_resolvconf`, except under systemd-resolved, which has no such option.")
)

// rewriteRule cannot open or close a block, or hide the rest of its line.
var rewriteRule = textWhere("the arguments of a rewrite rule, with no block", func(s string) bool {
	return s != "" && strings.Count(s, `"`)%2 == 0 && !strings.Contains(s, "#") &&
		!slices.ContainsFunc(strings.Fields(s), func(word string) bool { return word == "{" || word == "}" })
})

var zoneList = listOf("a list of {zones, nameservers, cache, rewrite}", recordOf("{zones, nameservers, cache, rewrite}", func(rec *record) Zone {
	z := Zone{
		Names:    need(rec, "zones", listOf("a list", matching("a zone such as example.com", `([a-z]+://)?[\w-]+(\.[\w-]+)*\.?(/\d+)?(:\d+)?`))),
		Servers:  need(rec, "nameservers", listOf("a list", ipAndPort)),
		Cache:    take(rec, "cache", count),
		Rewrites: take(rec, "rewrite", listOf("a list", rewriteRule)),
	}
	if !rec.has("cache") {
		z.Cache = 30
	}
	rec.refuse(len(z.Names) == 0 || len(z.Servers) == 0, "has no zones, or no nameservers", "give at least one of each")
	return z
}))
