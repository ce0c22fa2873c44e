package roles

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
)

// dnsField returns a field of the manifest's first object of that kind: text as it is, else JSON, and "" if there is none.
func dnsField(t *testing.T, manifest []byte, kind, path string) string {
	t.Helper()
	for document := range strings.SplitSeq(string(manifest), "\n---\n") {
		var object map[string]any
		if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		if object["kind"] != kind {
			continue
		}
		var value any = object
		for key := range strings.SplitSeq(strings.Replace(path, "pod.", "spec.template.spec.", 1), ".") {
			if list, ok := value.([]any); ok {
				value = list[0]
			}
			value = value.(map[string]any)[key]
		}
		if text, ok := value.(string); ok || value == nil {
			return text
		}
		data, _ := json.Marshal(value)
		return string(data)
	}
	return ""
}

const corefileOptions = `enable_nodelocaldns: true
dns_etchosts: "192.0.2.7 db.example # a: \"b\""
dns_upstream_forward_extra_opts: {policy: sequential, max_concurrent: 50, prefer_udp: false, force_tcp: ""}
coredns_external_zones: [{zones: [corp.example], nameservers: [192.0.2.1]}]
coredns_additional_configs: log
coredns_additional_error_config: consolidate 5m ".* i/o timeout$"
coredns_default_zone_cache_block: "cache 5 {\n prefetch 3\n}"
coredns_rewrite_block: |
  rewrite name sso.example.com sso.auth.svc.cluster.local
  rewrite stop {
    name suffix .shop.example .svc.cluster.local
    answer auto
  }
  rewrite name regex (.*)\.any\.example {1}.svc.cluster.local
old_dns_domains: [old.example]
coredns_kubernetes_extra_domains: a.example b.example
coredns_kubernetes_extra_opts: [ttl 9]
enable_coredns_reverse_dns_lookups: false
enable_coredns_k8s_endpoint_pod_names: true
enable_coredns_k8s_external: true
nodelocaldns_additional_configs: whoami
`

func TestTheCorefilesTakeTheirOptions(t *testing.T) {
	c := build(t, groupVars(corefileOptions))
	text := dnsField(t, dns.Manifest(c), "ConfigMap", "data.Corefile")
	hasArgs(t, settings.FromCorefile(text), map[string]string{
		"zone . log": "(on)", "zone . errors consolidate": `5m ".* i/o timeout$"`, "zone corp.example errors consolidate": `5m ".* i/o timeout$"`,
		"zone . hosts": "/etc/coredns/hosts", "zone corp.example hosts fallthrough": "(on)", "zone . cache": "5", "zone . cache prefetch": "3",
		"zone . kubernetes": "cluster.local a.example b.example", "zone . kubernetes fallthrough": "-", "zone . kubernetes ttl": "9", "zone . kubernetes endpoint_pod_names": "(on)",
		"zone . k8s_external": "k8s_external.local", "zone . forward policy": "sequential", "zone . forward max_concurrent": "50",
		"zone . forward prefer_udp": "-", "zone . forward force_tcp": "(on)", "zone . rewrite answer": "auto",
	})
	says(t, text, "rewrite name suffix old.example cluster.local answer auto\n", `rewrite name regex (.*)\.any\.example {1}.svc.cluster.local`)

	text = dnsField(t, dns.CacheManifest(c), "ConfigMap", "data.Corefile")
	says(t, text, "in-addr.arpa ip6.arpa corp.example old.example a.example b.example k8s_external.local sso.example.com shop.example {")
	hasArgs(t, settings.FromCorefile(text), map[string]string{
		"zone . whoami": "(on)", "zone . hosts": "/etc/coredns/hosts", "zone . forward policy": "sequential", "zone cluster.local forward policy": "-", "zone . log": "-",
	})
	for _, manifest := range [][]byte{dns.Manifest(c), dns.CacheManifest(c)} {
		same(t, dnsField(t, manifest, "ConfigMap", "data.hosts"), "192.0.2.7 db.example # a: \"b\"\n")
	}
}

func TestWhatWouldStopCoreDNSIsReported(t *testing.T) {
	for written, want := range map[string]string{
		`coredns_rewrite_block: "}\nexample.org {"`:                                                        "closes nothing",
		"coredns_additional_configs: cache 5":                                                              "may have only once",
		"coredns_additional_configs: hosts\ndns_etchosts: 192.0.2.1 a":                                     "may have only once",
		"enable_nodelocaldns: true\nnodelocaldns_additional_configs: errors":                               "may have only once",
		"dns_upstream_forward_extra_opts: {policy: first}":                                                 "unknown policy",
		"dns_upstream_forward_extra_opts: {expire: '1s }'}":                                                "without quotes or braces",
		"old_dns_domains: [local]":                                                                         "would be rewritten too",
		"old_dns_domains: [old.example]\nkube_version: 1.17.5":                                             "needs CoreDNS 1.8.4",
		"dns_memory_requests: 1Gi":                                                                         "above their limit of 300Mi",
		"dns_extra_tolerations: [{efect: NoSchedule}]":                                                     "efect",
		"coredns_deployment_nodeselector: infra":                                                           "a map of label to value",
		"{dns_nodes_per_replica: 0, dns_cores_per_replica: 0}":                                             "nothing to count",
		"{dns_mode: coredns_dual, skydns_server_secondary: 10.233.0.3}":                                    "both CoreDNS servers",
		"{enable_nodelocaldns: true, enable_nodelocaldns_secondary: true, nodelocaldns_health_port: 9256}": "a port twice",
	} {
		_, err := Open(load(t, groupVars(written)), spec.CommandLine{})
		refused(t, err, want)
	}
	for written, want := range map[string]string{
		"coredns_additional_configs: rewite name a b":        "did you mean rewrite?",
		"dns_upstream_forward_extra_opts: {max_fail: 3}":     "did you mean max_fails?",
		"dns_etchosts: db.example 192.0.2.7":                 "skips its line",
		"{enable_dns_autoscaler: true, coredns_replicas: 5}": "has no effect while the autoscaler",
	} {
		says(t, strings.Join(open(t, groupVars(written)).Warnings(), "\n"), want)
	}
}

func TestCoreDNSsPodsTakeTheirSettings(t *testing.T) {
	for _, c := range []struct{ written, kind, path, want string }{
		{"{dns_cpu_limit: 1000m, dns_memory_limit: 0.5Gi}", "Deployment", "pod.containers.resources", `{"limits":{"cpu":"1","memory":"512Mi"},"requests":{"cpu":"100m","memory":"70Mi"}}`},
		{`coredns_deployment_nodeselector: 'pool: "infra"'`, "Deployment", "pod.nodeSelector", `{"kubernetes.io/os":"linux","pool":"infra"}`},
		{"coredns_deployment_nodeselector: {pool: infra}", "Deployment", "pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", ""},
		{"coredns_affinity: {}", "Deployment", "pod.affinity", "{}"},
		{"dns_min_replicas: 9", "Deployment", "spec.replicas", "5"},
		{"coredns_replicas: 9", "Deployment", "spec.replicas", "9"},
		{"coredns_replicas: 9", "Deployment", "pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", ""},
		{"enable_dns_autoscaler: true", "Deployment", "spec.replicas", ""},
		{"", "PodDisruptionBudget", "spec.maxUnavailable", "1"},
		{"coredns_pod_disruption_budget: true", "PodDisruptionBudget", "spec.maxUnavailable", "30%"},
		{"coredns_pod_disruption_budget: false", "PodDisruptionBudget", "kind", ""},
		{"coredns_svc_name: kube-dns", "Service", "metadata.name", "kube-dns"},
	} {
		t.Run(c.written, func(t *testing.T) {
			same(t, dnsField(t, dns.Manifest(build(t, groupVars(c.written))), c.kind, c.path), c.want)
		})
	}
	c := build(t, groupVars("dns_extra_tolerations: [{effect: NoSchedule, operator: Exists}]"))
	says(t, dnsField(t, dns.Manifest(c), "Deployment", "pod.tolerations"), "CriticalAddonsOnly", `{"effect":"NoSchedule","operator":"Exists"}]`)
}

func TestWhenSprayKeepsAnAutoscaler(t *testing.T) {
	for _, c := range []struct {
		written     string
		runs        bool
		kept, drops bool
		replicas    int
	}{
		{written: "", replicas: 2},
		{written: "dnsautoscaler_image_repo: r.example/cpa", replicas: 2},
		{written: "enable_dns_autoscaler: true", kept: true},
		{written: "dns_nodes_per_replica: 4", kept: true},
		{written: "{dns_nodes_per_replica: 4, enable_dns_autoscaler: false}", replicas: 2},
		{written: "", runs: true},
		{written: "dns_min_replicas: 3", runs: true, kept: true},
		{written: "enable_dns_autoscaler: false", runs: true, drops: true, replicas: 2},
	} {
		d := dns.Of(build(t, groupVars(c.written), runs("flannel", spec.LiveNetwork{Autoscaled: c.runs})))
		if d.Autoscaler != nil != c.kept || d.DropsAutoscaler != c.drops || d.Replicas != c.replicas {
			t.Errorf("%+v: %+v", c, d)
		}
	}
	manifest := dns.AutoscalerManifest(build(t, groupVars("{dns_min_replicas: 3, dns_nodes_per_replica: 2.5, dnsautoscaler_version: 1.9.0}")))
	same(t, dnsField(t, manifest, "ConfigMap", "data.linear"), `{"coresPerReplica":256,"min":3,"nodesPerReplica":2.5,"preventSinglePointFailure":true}`)
	same(t, dnsField(t, manifest, "Deployment", "pod.containers.image"), "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.9.0")
}

func TestWhomPodsAndHostsAsk(t *testing.T) {
	fields(t, kubelet.Of(build(t, groupVars("dns_mode: coredns_dual")).Host("w1")).Config, "clusterDNS: [10.233.0.3, 10.233.0.4]")
	c := build(t, groupVars("deploy_coredns: false"))
	fields(t, kubelet.Of(c.Host("w1")).Config, "clusterDNS: [10.233.0.3]")
	same(t, dns.Of(c).CoreDNS, false)
	named := runs("flannel", spec.LiveNetwork{OtherDNS: "the Service kube-dns", DNSApp: "kube-dns"})
	same(t, dns.Of(build(t, groupVars("coredns_svc_name: kube-dns"), named)).CoreDNS, true)

	const on = "resolvconf_mode: host_resolvconf\nnameservers: [192.0.2.1]\ncloud_resolver: [192.0.2.2]\n"
	servers := func(c *spec.Cluster) string { return string(dns.Of(c).Nodes["w1"].Upstreams.Content) }
	says(t, servers(build(t, groupVars(on))), "nameserver 192.0.2.1\nnameserver 192.0.2.2\nnameserver 192.0.2.53\n")
	same(t, strings.Contains(servers(build(t, groupVars(on+"disable_host_nameservers: true"))), "192.0.2.53"), false)
	c = build(t, groupVars(on+"systemd_resolved_disable_stub_listener: true\nupstream_dns_servers: [192.0.2.9]"), resolving(facts.Resolver{Manager: facts.Resolved}))
	same(t, kubelet.Of(c.Host("w1")).ResolvConf, facts.ResolvedServers)
}

func TestAZoneMayRewriteToTheClustersNames(t *testing.T) {
	c := build(t, groupVars("coredns_external_zones: [{zones: [a.example], nameservers: [10.233.0.3], rewrite: [name www.a.example web.default.svc.cluster.local]}]"))
	says(t, string(dns.Manifest(c)), "rewrite name www.a.example", "forward . 10.233.0.3")
}
