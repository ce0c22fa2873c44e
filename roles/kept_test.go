package roles

import (
	"net/netip"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/runtime/containerd"
)

func has(kept spec.Kept, hosts ...string) func(*spec.Observed) {
	return func(o *spec.Observed) {
		if o.Kept == nil {
			o.Kept = map[string]spec.Kept{}
		}
		for _, host := range hosts {
			o.Kept[host] = kept
		}
	}
}

func inheritedKubelet(file string) spec.Kept {
	d := kubeletconfig.InForce([]byte(file), nil)
	return spec.Kept{Kubelet: d, KubeletInForce: d}
}

func recorded(t *testing.T, k kubelet.Settings) (kept spec.Kept) {
	t.Helper()
	if err := yaml.Unmarshal(k.KeptFields, &kept.Kubelet); err != nil {
		t.Fatal(err)
	}
	return kept
}

func TestAKubeletKeepsWhatTheInventoryDoesNotGive(t *testing.T) {
	const file = `{address: 0.0.0.0, maxPods: 200, eventRecordQPS: 5, shutdownGracePeriod: 1m, shutdownGracePeriodCriticalPods: 20s, kubeReserved: {cpu: 200m, memory: 512Mi},
  clusterDNS: [192.0.2.1], cpuCFSQuota: false, dynamicConfigDir: /gone, featureGates: {TTLAfterFinished: true}}`
	inventory := groupVars("{kubelet_max_pods: 100, kube_cpu_reserved: 300m}")
	c := build(t, inventory, running(t, "1.33"), has(inheritedKubelet(file), "w1"))
	first := *kubelet.Of(c.Host("w1"))
	fields(t, first.Config, `{address: 0.0.0.0, maxPods: 100, eventRecordQPS: 5, cpuCFSQuota: false, kubeReserved: {cpu: 300m, memory: 512Mi}, systemReserved: null,
  protectKernelDefaults: null, rotateCertificates: true, clusterDNS: [10.233.0.3], dynamicConfigDir: null, featureGates: null}`)
	fields(t, first.KeptFields, "{maxPods: null, shutdownGracePeriod: null, kubeReserved: {memory: 512Mi}, systemReserved: {}}")
	says(t, c.Warnings[0], "dynamicConfigDir is not kept")
	fields(t, kubelet.Of(c.Host("w2")).Config, "{eventRecordQPS: 50, systemReserved: {cpu: 500m, memory: 512Mi, ephemeral-storage: 500Mi, pid: '1000'}}")

	// Once the old file is gone, the record gives the same.
	again := *kubelet.Of(build(t, inventory, running(t, "1.33"), has(recorded(t, first), "w1")).Host("w1"))
	same(t, again, first)

	later := *kubelet.Of(build(t, groupVars("{kubelet_event_record_qps: 9, system_memory_reserved: 1Gi}"), running(t, "1.33"), has(recorded(t, first), "w1")).Host("w1"))
	fields(t, later.Config, "{eventRecordQPS: 9, maxPods: 110, systemReserved: {memory: 1Gi}}")
	fields(t, later.KeptFields, "{eventRecordQPS: null}")
}

func TestAReservedSliceStays(t *testing.T) {
	k := *kubelet.Of(build(t, groupVars("kube_reserved: true"), has(inheritedKubelet("kubeletCgroups: /kube.slice/kubelet.service"), "w1")).Host("w1"))
	same(t, k.Slice, "kube.slice")
	says(t, strings.Join(k.Flags, " "), "--runtime-cgroups=/kube.slice/containerd.service")
}

func TestAKubeletWithTheDefaultsKeepsNothing(t *testing.T) {
	config := kubelet.Of(build(t, nil, running(t, "1.33")).Host("w1")).Config
	kubelet := *kubelet.Of(build(t, nil, running(t, "1.33"), has(inheritedKubelet(string(config)), "w1")).Host("w1"))
	same(t, string(kubelet.KeptFields), "")
	same(t, kubelet.Config, config)
}

func TestTheControlPlaneKeepsItsValues(t *testing.T) {
	const file = "/etc/kubernetes/kubescheduler-config.yaml"
	kept := has(spec.Kept{Flags: map[string]settings.Map{
		release.APIServer: {"bind-address": "::", "event-ttl": "2h", "request-timeout": "5m", "profiling": "False", "runtime-config": "admissionregistration.k8s.io/v1alpha1"},
		release.Scheduler: {"config": file, "bind-address": "10.0.0.2"},

		release.ControllerManager: {"kube-api-burst": "400"},
	}}, "cp2")
	cp := *controlplane.Of(build(t, groupVars("{kube_apiserver_request_timeout: 2m, kube_scheduler_profiles: [{schedulerName: mine}]}"), running(t, "1.33"), kept))
	same(t, cp.APIServer.Kept, map[string]string{"bind-address": "::", "event-ttl": "2h"})
	same(t, cp.ControllerManager.Args["kube-api-burst"], "400")
	same(t, []string{cp.APIServer.Args["event-ttl"], cp.APIServer.Args["request-timeout"], cp.Scheduler.Args["bind-address"]}, []string{"2h", "2m0s", "0.0.0.0"})
	fields(t, cp.Scheduler.Files[0].Content, "{apiVersion: kubescheduler.config.k8s.io/v1, profiles: [{schedulerName: mine}], enableProfiling: false}")

	old := controlplane.Of(build(t, nil, running(t, "1.22"), kept)).Scheduler
	same(t, old.Kept, map[string]string{"config": file})
	same(t, old.Volumes, []spec.Volume{{Name: "kubescheduler-config", HostPath: file, MountPath: file, ReadOnly: true}})
	fields(t, old.Files[0].Content, "apiVersion: kubescheduler.config.k8s.io/v1beta2")

	same(t, controlplane.Of(build(t, nil)).Scheduler.Args["config"], "")
	same(t, controlplane.Of(build(t, groupVars("kube_kubeadm_scheduler_extra_args: {config: /mine}"), kept)).Scheduler.Files, nil)
}

func TestContainerdKeepsItsSwitchesAndLimits(t *testing.T) {
	ports := func(inventory string, changes ...func(*spec.Observed)) bool {
		return containerd.Of(build(t, groupVars(inventory), changes...).Host("w1")).UnprivilegedPorts
	}
	silent := func(version string) spec.Kept { return spec.Kept{RunningContainerd: settings.Map{"version": version}} }
	same(t, ports(""), false)
	same(t, ports("", has(silent("3"), "w1")), true)
	same(t, ports("", has(silent("3"), "cp1")), true)
	same(t, ports("", has(silent("2"), "w1"), has(silent("3"), "cp1")), false)
	same(t, ports("containerd_enable_unprivileged_ports: false", has(silent("3"), "w1")), false)

	c := *containerd.Of(build(t, groupVars("containerd_limit_core: 0"), has(spec.Kept{Limits: settings.Map{"LimitNOFILE": "infinity", "LimitCORE": "5", "LimitNPROC": "infinity"}}, "w1")).Host("w1"))
	same(t, c.KeptLimits, map[string]string{"LimitNOFILE": "infinity"})
	same(t, c.Limits, map[string]string{"LimitNOFILE": "infinity", "LimitCORE": "0", "LimitNPROC": "infinity", "LimitMEMLOCK": "infinity"})
}

func TestPodsOnTheNodesResolverKeepTheClustersNames(t *testing.T) {
	inventory := groupVars("resolvconf_mode: host_resolvconf")
	everyNode := func(o *spec.Observed) { o.EveryNode = true }
	kubespray := func(o *spec.Observed) {
		has(spec.Kept{ResolvConf: "/etc/resolv.conf"}, "cp1")(o)
		o.Facts["cp1"].Resolver.Servers = append([]netip.Addr{netip.MustParseAddr("10.233.0.3")}, o.Facts["cp1"].Resolver.Servers...)
	}
	mounted := func(o *spec.Observed) { o.Live = &spec.Live{Network: spec.LiveNetwork{MountsUpstreams: true}} }
	for name, c := range map[string]struct {
		seen   func(*spec.Observed)
		mounts bool
		given  string
	}{
		"a run on all nodes":                {everyNode, true, "/etc/resolv.conf"},
		"a later run on some":               {mounted, true, "/etc/resolv.conf"},
		"a run on some nodes of Kubespray":  {kubespray, false, "/etc/resolv.conf"},
		"a run on some, before any has one": {func(*spec.Observed) {}, false, "/etc/kubernetes/resolv.conf"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := build(t, inventory, c.seen)
			same(t, dns.Of(cluster).MountsUpstreams, c.mounts)
			same(t, kubelet.Of(cluster.Host("w1")).ResolvConf, c.given)
			says(t, string(dns.Of(cluster).Nodes["w1"].Upstreams.Content), "nameserver 192.0.2.53")
		})
	}
	same(t, dns.Of(build(t, nil, everyNode, mounted)).MountsUpstreams, false)
}
