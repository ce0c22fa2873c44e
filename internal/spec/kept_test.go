package spec

import (
	"net/netip"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
)

func has(kept Kept, hosts ...string) func(*Observed) {
	return func(o *Observed) {
		if o.Kept == nil {
			o.Kept = map[string]Kept{}
		}
		for _, host := range hosts {
			o.Kept[host] = kept
		}
	}
}

func inheritedKubelet(file string) Kept {
	d := kubeletconfig.InForce([]byte(file), nil)
	return Kept{Kubelet: d, KubeletInForce: d}
}

func recorded(t *testing.T, k Kubelet) (kept Kept) {
	t.Helper()
	if err := yaml.Unmarshal(k.KeptFields, &kept.Kubelet); err != nil {
		t.Fatal(err)
	}
	return kept
}

func TestAKubeletKeepsWhatTheInventoryDoesNotGive(t *testing.T) {
	const file = `{address: 0.0.0.0, maxPods: 200, eventRecordQPS: 5, shutdownGracePeriod: 1m, shutdownGracePeriodCriticalPods: 20s, kubeReserved: {cpu: 200m, memory: 512Mi},
  clusterDNS: [192.0.2.1], cpuCFSQuota: false, dynamicConfigDir: /gone, featureGates: {TTLAfterFinished: true}}`
	inventory := vars("{kubelet_max_pods: 100, kube_cpu_reserved: 300m}")
	c := build(t, inventory, running(t, "1.33"), has(inheritedKubelet(file), "w1"))
	first := c.host("w1").Kubelet
	fields(t, first.Config, `{address: 0.0.0.0, maxPods: 100, eventRecordQPS: 5, cpuCFSQuota: false, kubeReserved: {cpu: 300m, memory: 512Mi}, systemReserved: null,
  protectKernelDefaults: null, rotateCertificates: true, clusterDNS: [10.233.0.3], dynamicConfigDir: null, featureGates: null}`)
	fields(t, first.KeptFields, "{maxPods: null, shutdownGracePeriod: null, kubeReserved: {memory: 512Mi}, systemReserved: {}}")
	says(t, c.Warnings[0], "dynamicConfigDir is not kept")
	fields(t, c.host("w2").Kubelet.Config, "{eventRecordQPS: 50, systemReserved: {cpu: 500m, memory: 512Mi, ephemeral-storage: 500Mi, pid: '1000'}}")

	// Once the old file is gone, the record gives the same.
	again := build(t, inventory, running(t, "1.33"), has(recorded(t, first), "w1")).host("w1").Kubelet
	same(t, again, first)

	later := build(t, vars("{kubelet_event_record_qps: 9, system_memory_reserved: 1Gi}"), running(t, "1.33"), has(recorded(t, first), "w1")).host("w1").Kubelet
	fields(t, later.Config, "{eventRecordQPS: 9, maxPods: 110, systemReserved: {memory: 1Gi}}")
	fields(t, later.KeptFields, "{eventRecordQPS: null}")
}

func TestAReservedSliceStays(t *testing.T) {
	k := build(t, vars("kube_reserved: true"), has(inheritedKubelet("kubeletCgroups: /kube.slice/kubelet.service"), "w1")).host("w1").Kubelet
	same(t, k.Slice, "kube.slice")
	says(t, strings.Join(k.Flags, " "), "--runtime-cgroups=/kube.slice/containerd.service")
}

func TestAKubeletWithTheDefaultsKeepsNothing(t *testing.T) {
	config := build(t, nil, running(t, "1.33")).host("w1").Kubelet.Config
	kubelet := build(t, nil, running(t, "1.33"), has(inheritedKubelet(string(config)), "w1")).host("w1").Kubelet
	same(t, string(kubelet.KeptFields), "")
	same(t, kubelet.Config, config)
}

func TestTheControlPlaneKeepsItsValues(t *testing.T) {
	const file = "/etc/kubernetes/kubescheduler-config.yaml"
	kept := has(Kept{Flags: map[string]settings.Map{
		release.APIServer: {"bind-address": "::", "event-ttl": "2h", "request-timeout": "5m", "profiling": "False", "runtime-config": "admissionregistration.k8s.io/v1alpha1"},
		release.Scheduler: {"config": file, "bind-address": "10.0.0.2"},
	}}, "cp2")
	cp := build(t, vars("{kube_apiserver_request_timeout: 2m, kube_scheduler_profiles: [{schedulerName: mine}]}"), running(t, "1.33"), kept).ControlPlane
	same(t, cp.APIServer.Kept, map[string]string{"bind-address": "::", "event-ttl": "2h"})
	same(t, []string{cp.APIServer.Args["event-ttl"], cp.APIServer.Args["request-timeout"], cp.Scheduler.Args["bind-address"]}, []string{"2h", "2m0s", "0.0.0.0"})
	fields(t, cp.Scheduler.Files[0].Content, "{apiVersion: kubescheduler.config.k8s.io/v1, profiles: [{schedulerName: mine}], enableProfiling: false}")

	old := build(t, nil, running(t, "1.22"), kept).ControlPlane.Scheduler
	same(t, old.Kept, map[string]string{"config": file})
	same(t, old.Volumes, []Volume{{"kubescheduler-config", file, file, true}})
	fields(t, old.Files[0].Content, "apiVersion: kubescheduler.config.k8s.io/v1beta2")

	same(t, build(t, nil).ControlPlane.Scheduler.Args["config"], "")
	same(t, build(t, vars("kube_kubeadm_scheduler_extra_args: {config: /mine}"), kept).ControlPlane.Scheduler.Files, nil)
}

func TestContainerdKeepsItsSwitchesAndLimits(t *testing.T) {
	ports := func(inventory string, changes ...func(*Observed)) bool {
		return build(t, vars(inventory), changes...).host("w1").Containerd.UnprivilegedPorts
	}
	silent := func(version string) Kept { return Kept{RunningContainerd: settings.Map{"version": version}} }
	same(t, ports(""), false)
	same(t, ports("", has(silent("3"), "w1")), true)
	same(t, ports("", has(silent("3"), "cp1")), true)
	same(t, ports("", has(silent("2"), "w1"), has(silent("3"), "cp1")), false)
	same(t, ports("containerd_enable_unprivileged_ports: false", has(silent("3"), "w1")), false)

	c := build(t, vars("containerd_limit_core: 0"), has(Kept{Limits: settings.Map{"LimitNOFILE": "infinity", "LimitCORE": "5", "LimitNPROC": "infinity"}}, "w1")).host("w1").Containerd
	same(t, c.KeptLimits, map[string]string{"LimitNOFILE": "infinity"})
	same(t, c.Limits, map[string]string{"LimitNOFILE": "infinity", "LimitCORE": "0", "LimitNPROC": "infinity", "LimitMEMLOCK": "infinity"})
}

func TestPodsOnTheNodesResolverKeepTheClustersNames(t *testing.T) {
	inventory := vars("resolvconf_mode: host_resolvconf")
	everyNode := func(o *Observed) { o.EveryNode = true }
	kubespray := func(o *Observed) {
		has(Kept{ResolvConf: "/etc/resolv.conf"}, "cp1")(o)
		o.Facts["cp1"].Resolver.Servers = append([]netip.Addr{netip.MustParseAddr("10.233.0.3")}, o.Facts["cp1"].Resolver.Servers...)
	}
	mounted := func(o *Observed) { o.Live = &Live{Network: LiveNetwork{MountsUpstreams: true}} }
	for name, c := range map[string]struct {
		seen   func(*Observed)
		mounts bool
		given  string
	}{
		"a run on all nodes":                {everyNode, true, "/etc/resolv.conf"},
		"a later run on some":               {mounted, true, "/etc/resolv.conf"},
		"a run on some nodes of Kubespray":  {kubespray, false, "/etc/resolv.conf"},
		"a run on some, before any has one": {func(*Observed) {}, false, "/etc/kubernetes/resolv.conf"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := build(t, inventory, c.seen)
			same(t, cluster.DNS.MountsUpstreams, c.mounts)
			same(t, cluster.host("w1").Kubelet.ResolvConf, c.given)
			says(t, string(cluster.DNS.Nodes["w1"].Upstreams.Content), "nameserver 192.0.2.53")
		})
	}
	same(t, build(t, nil, everyNode, mounted).DNS.MountsUpstreams, false)
}
