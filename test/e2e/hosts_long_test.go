//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	firstDNS, secondDNS = "10.233.0.3", "10.233.0.4"

	timeSettings = `ntp_enabled: true
ntp_manage_config: true
ntp_servers: [` + bridge + ` iburst]
ntp_tinker_panic: true
`
	hostSettings = timeSettings + `ntp_timezone: Asia/Tokyo
kubectl_alias: k
sysctl_ignore_unknown_keys: true
additional_sysctl: [{name: net.ipv4.no_such_setting, value: 1}]
eviction_hard_control_plane: {memory.available: 321Mi}
kubelet_fail_swap_on: false
kubelet_swap_behavior: NoSwap
kubelet_systemd_wants_dependencies: [wanted.service]
kubelet_tracing: true
kubelet_tracing_endpoint: ` + bridge + `:4317
kubelet_tracing_sampling_rate_per_million: 1000000
kube_scheduler_profiles: [{schedulerName: default-scheduler}, {schedulerName: second}]
kube_scheduler_extenders: [{urlPrefix: "http://` + bridge + `:8099", filterVerb: filter, ignorable: true}]
kube_scheduler_leader_elect_extra_opts: {resourceName: own-lease}
`
	// The addresses in 192.0.2.0/24 are only ever answers.
	nameSettings = `dns_mode: coredns_dual
enable_nodelocaldns: true
enable_nodelocaldns_secondary: true
resolvconf_mode: host_resolvconf
cloud_resolver: [` + bridge + `]
disable_host_nameservers: true
dns_timeout: 1
dns_attempts: 3
dns_etchosts: 192.0.2.7 db.hosts.test
dns_upstream_forward_extra_opts: {policy: sequential, except: worker1.lab}
coredns_rewrite_block: |
  rewrite stop {
    name exact api.rewritten.test kubernetes.default.svc.cluster.local
  }
coredns_additional_configs: |
  template IN A core.test {
    answer "core.test. 60 IN A 192.0.2.8"
  }
nodelocaldns_additional_configs: |
  template IN A cache.test {
    answer "cache.test. 60 IN A 192.0.2.9"
  }
coredns_external_zones: [{zones: [dead.test], nameservers: ["` + bridge + `:5399"]}]
coredns_additional_error_config: consolidate 1s ".*"
coredns_default_zone_cache_block: cache 30 lab
old_dns_domains: [old.test]
coredns_kubernetes_extra_domains: extra.test
coredns_kubernetes_extra_opts: [pods disabled]
enable_coredns_reverse_dns_lookups: false
enable_coredns_k8s_endpoint_pod_names: true
enable_coredns_k8s_external: true
dns_memory_limit: 256Mi
dns_cpu_requests: 10m
nodelocaldns_cpu_requests: 10m
dns_extra_tolerations: [{key: dedicated, operator: Exists}]
coredns_pod_disruption_budget: true
coredns_pod_disruption_budget_max_unavailable: 50%
`
)

// TestHostAndDNSSettings turns on the settings of time, the kubelet, the scheduler and DNS, looks at what each does, and turns them off.
func TestHostAndDNSSettings(t *testing.T) {
	l := newLab(t, shape{name: "hosts", controlPlanes: 1, workers: 1, with: []string{"chrony", "systemd-timesyncd", "tzdata", "stand-ins"}})
	l.serveTime(t)
	traced, extended := l.countTraces(t), new(atomic.Int64)
	extender := l.listen(t, "8099")
	go func() {
		_ = http.Serve(extender, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { // it ends with its listener
			extended.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
	}()
	const ownChrony = "# The host's own.\nserver " + bridge + "\n"

	l.step("install", func(t *testing.T) {
		for _, host := range l.hosts() {
			// A container cannot set the clock, and the package's own file names servers outside the lab.
			l.put(t, host, "/etc/systemd/system/chrony.service.d/lab.conf", "[Unit]\nConditionCapability=\n[Service]\nExecStart=\nExecStart=!/usr/sbin/chronyd -x\n")
			l.put(t, host, "/etc/chrony/chrony.conf", ownChrony)
			l.put(t, host, "/etc/systemd/system/wanted.service", "[Service]\nExecStart=/bin/sleep infinity\n")
		}
		l.put(t, "worker1", "/etc/systemd/timesyncd.conf.d/lab.conf", "[Time]\nNTP="+bridge+"\nFallbackNTP=\n")
		l.sh(t, "worker1", "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends systemd-timesyncd")
		l.write(t, "host_vars/worker1.yml", "node_labels: {pool: infra}\nnode_taints: [dedicated=dns:NoSchedule]\n")
		l.setVars(t, "hosts", hostSettings)
		l.setVars(t, "dns", nameSettings+"coredns_deployment_nodeselector: 'pool: infra'\ncoredns_replicas: 2\n")
		equal(t, "warnings", l.spray(t, exitDone, "cluster").warnings(), nil)
	})
	t.Run("time", func(t *testing.T) {
		for _, host := range l.hosts() {
			eventually(t, host+" to follow the time server", func(context.Context) error { return l.prints(host, "chronyc -n tracking", "("+bridge+")") })
			contains(t, "chrony's settings", l.sh(t, host, "chronyd -p"), "makestep 1.0 -1")
			equal(t, "the zone of "+host, l.sh(t, host, "date +%Z"), "JST")
		}
		equal(t, "systemd's own daemon", l.sh(t, "worker1", "ls /lib/systemd/systemd-timesyncd 2>/dev/null || :"), "")
		equal(t, "the alias", l.sh(t, "cp1", "bash -lc 'alias k'"), "alias k='kubectl'")
	})
	t.Run("kubelet", func(t *testing.T) {
		status := l.nodes(t)["cp1"].Status
		equal(t, "the memory that a control plane keeps from pods, in MiB", (status.Capacity.Memory().Value()-status.Allocatable.Memory().Value())>>20, 256+512+321)
		worker := l.systemKubectl(t, "get --raw /api/v1/nodes/worker1/proxy/configz")
		contains(t, "a worker's settings", worker, `"failSwapOn":false`, `"swapBehavior":"NoSwap"`)
		equal(t, "that a worker has the control planes' threshold", strings.Contains(worker, "321Mi"), false)
		equal(t, "the unit that the kubelet wants", l.sh(t, "worker1", "systemctl is-active wanted || :"), "active")
		eventually(t, "a kubelet's traces", func(context.Context) error { return expect(traced.Load() > 0, "none came") })
	})
	t.Run("scheduler", func(t *testing.T) {
		second := server("second", 1, "")
		second.Spec.Template.Spec.SchedulerName, second.Spec.Template.Spec.Tolerations = "second", []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		second.Spec.Template.Spec.Containers[0].Lifecycle = nil
		before := extended.Load()
		l.deploy(t, second)
		equal(t, "that the extender was asked", extended.Load() > before, true)
		contains(t, "the scheduler's lease", l.systemKubectl(t, "get lease own-lease"), "cp1_")
		remove(t, l.api(t).AppsV1().Deployments(namespace).Delete, "second")
	})
	t.Run("names", l.namesResolve)
	t.Run("pods", func(t *testing.T) {
		const each = `get pods -l k8s-app=kube-dns -o jsonpath='{range .items[*]}{.spec.nodeName} {.spec.containers[0].resources.limits.memory}, {end}'`
		equal(t, "CoreDNS's pods", l.systemKubectl(t, each), "worker1 256Mi, worker1 256Mi,")
		eventually(t, "the budget", func(context.Context) error {
			return l.prints("cp1", systemKubectl+"get pdb coredns -o jsonpath='{.spec.maxUnavailable} {.status.disruptionsAllowed}'", "50% 1")
		})
		equal(t, "the second cache's health", l.sh(t, "worker1", "curl -fsS -m 5 http://"+cacheIP+":9256/health"), "OK")
		eventually(t, "the second cache to take a share of the queries", func(context.Context) error {
			l.lookUp("worker1", cacheIP, "ahostsv4 db.hosts.test")
			return l.prints("worker1", "curl -fsS -m 5 http://127.0.0.1:9255/metrics", "coredns_dns_requests_total{")
		})
		l.wantConverged(t, l.hosts())
	})
	l.step("autoscaler_and_slice", func(t *testing.T) {
		l.setVars(t, "dns", nameSettings+"nodelocaldns_ds_nodeselector: {pool: infra}\n")
		l.spray(t, exitFailed, "cluster", "--dry-run", "--tags", "nodelocaldns").says(t, "would leave the pods of cp1 without DNS")
		l.setVars(t, "hosts", hostSettings+"kube_reserved: true\nkube_reserved_cgroups_for_service_slice: own.slice\n")
		l.setVars(t, "dns", nameSettings+`enable_dns_autoscaler: true
dns_min_replicas: 3
coredns_affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: DoesNotExist}]}]}}}
`)
		l.spray(t, exitDone, "cluster", "--yes")
		eventually(t, "the autoscaler's pods", func(context.Context) error {
			return l.prints("cp1", systemKubectl+"get pods -l k8s-app=kube-dns -o jsonpath='[{.items[*].spec.nodeName}]'", "[cp1 cp1 cp1]")
		})
		// systemd keeps a unit in its cgroup while that has processes, as containerd's has its shims.
		l.do(t, "stop", "worker1")
		l.do(t, "start", "worker1")
		l.awaitBoot(t, "worker1")
		for _, unit := range []string{"kubelet", "containerd"} {
			contains(t, "the cgroups of "+unit, l.sh(t, "worker1", "cat /proc/$(systemctl show --value -p MainPID "+unit+")/cgroup"), "/own.slice/"+unit+".service")
		}
	})
	l.step("off", func(t *testing.T) {
		// DNS comes first, since cp1 cannot be drained while CoreDNS may run only there.
		l.setVars(t, "dns", "enable_dns_autoscaler: false\ncoredns_pod_disruption_budget: false\ndns_extra_tolerations: [{operator: Exists, effect: NoSchedule}]\n")
		l.spray(t, exitDone, "cluster", "--yes")
		l.setVars(t, "hosts", "")
		l.spray(t, exitDone, "cluster", "--yes")
		equal(t, "what is left", strings.Fields(l.systemKubectl(t, "get deployments,daemonsets,services,pdb -o name | grep dns")),
			[]string{"deployment.apps/coredns", "daemonset.apps/nodelocaldns", "service/coredns"})
		equal(t, "CoreDNS's pods", l.systemKubectl(t, "get deployment coredns -o jsonpath='{.spec.replicas}'"), "2")
		equal(t, "a host's time", l.sh(t, "worker1", "cat /etc/chrony/chrony.conf; date +%Z; systemctl is-active chrony"), ownChrony+"UTC\nactive")
		equal(t, "the kubelet's slice", l.sh(t, "worker1", "systemctl show --value -p Slice kubelet"), "system.slice")
		eventually(t, "the hosts file to go", func(context.Context) error {
			return expect(l.lookUp("cp1", cacheIP, "ahostsv4 db.hosts.test") == "", "it still answers")
		})
		l.settle(t)
		contains(t, "a reverse lookup", l.lookUp("cp1", firstDNS, "hosts 10.233.0.1"), "kubernetes.default.svc.cluster.local")
		contains(t, "a pod's name", l.lookUp("cp1", firstDNS, "ahostsv4 10-233-64-9.default.pod.cluster.local"), "10.233.64.9")
		l.wantConverged(t, l.hosts())
	})
	l.step("reset", func(t *testing.T) {
		l.setVars(t, "hosts", hostSettings)
		l.spray(t, exitDone, "cluster", "--tags", "ntp")
		equal(t, "the zone", l.sh(t, "cp1", "date +%Z"), "JST")
		l.resetBlank(t)
		equal(t, "a host's time", l.sh(t, "cp1", "cat /etc/chrony/chrony.conf; date +%Z; systemctl is-active chrony"), ownChrony+"UTC\nactive")
	})
}

// namesResolve checks nameSettings, from a host.
func (l *lab) namesResolve(t *testing.T) {
	const api = "10.233.0.1"
	create(t, l.api(t).CoreV1().Services(namespace).Create, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "outer"},
		Spec:       corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.80"}, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	pod := strings.Fields(l.systemKubectl(t, "get pods -l k8s-app=kube-dns -o jsonpath='{.items[0].metadata.name} {.items[0].status.podIP}'"))
	answers := func(server, name, want string) {
		t.Helper()
		eventually(t, name+" from "+server, func(context.Context) error {
			got := l.lookUp("cp1", server, "ahostsv4 "+name)
			return expect(strings.HasPrefix(got, want+" "), fmt.Sprintf("it is %q", got))
		})
	}
	for _, server := range []string{firstDNS, secondDNS, cacheIP} {
		for name, want := range map[string]string{
			"db.hosts.test": "192.0.2.7", "api.rewritten.test": api, "kubernetes.default.svc.old.test": api, "kubernetes.default.svc.extra.test": api,
			"outer.default.k8s_external.local": "192.0.2.80", pod[0] + ".coredns.kube-system.svc.cluster.local": pod[1], "mirror.lab": bridge,
		} {
			answers(server, name, want)
		}
		for _, query := range []string{"ahostsv4 worker1.lab", "hosts " + api, "ahostsv4 10-233-64-9.default.pod.cluster.local"} {
			equal(t, query+" from "+server, l.lookUp("cp1", server, query), "")
		}
	}
	answers(bridge, "worker1.lab", address("worker1"))
	answers(firstDNS, "core.test", "192.0.2.8")
	answers(cacheIP, "cache.test", "192.0.2.9")
	eventually(t, "the cache's zone and a consolidated error", func(context.Context) error {
		l.lookUp("cp1", firstDNS, "ahostsv4 mirror.lab a.dead.test")
		return errors.Join(l.prints("cp1", "curl -fsS -m 5 http://"+firstDNS+":9153/metrics | grep ^coredns_cache_", `zones="lab."`),
			l.prints("cp1", systemKubectl+"logs -l k8s-app=kube-dns", "errors like '.*' occurred"))
	})
	equal(t, "the host's resolver", l.sh(t, "cp1", "grep -E '^(nameserver|options)' /etc/resolv.conf"),
		"nameserver "+cacheIP+"\nnameserver "+bridge+"\noptions ndots:2 timeout:1 attempts:3")
}

const systemKubectl = "kubectl --kubeconfig " + adminConf + " -n kube-system "

// lookUp runs getent on a host with server as its only resolver. It returns nothing if there is no answer.
func (l *lab) lookUp(host, server, query string) string {
	out, _ := l.try(host, `printf 'nameserver `+server+`\noptions timeout:2 attempts:1\n' > /run/one-resolver
unshare --mount sh -ec 'mount --bind /run/one-resolver /etc/resolv.conf; getent `+query+`'`)
	return out
}

// prints returns an error unless the script's output has the text.
func (l *lab) prints(host, script, text string) error {
	out, err := l.try(host, script)
	return errors.Join(err, expect(strings.Contains(out, text), fmt.Sprintf("no %q in %q", text, out)))
}

func expect(holds bool, otherwise string) error {
	if holds {
		return nil
	}
	return errors.New(otherwise)
}

// countTraces counts the exports of a kubelet's spans to the bridge's port 4317.
func (l *lab) countTraces(t *testing.T) *atomic.Int64 {
	count, protocols := new(atomic.Int64), new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	collector := &http.Server{Protocols: protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if spans, _ := io.ReadAll(r.Body); strings.HasSuffix(r.URL.Path, "TraceService/Export") && strings.Contains(string(spans), "kubelet") {
			count.Add(1)
		}
		w.WriteHeader(http.StatusNotFound) // so that they are not sent again
	})}
	listener := l.listen(t, "4317")
	go func() { _ = collector.Serve(listener) }() // it ends with its listener
	return count
}
