package roles

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/runtime/containerd"
)

func TestKubeletFlags(t *testing.T) {
	const settings = "kubelet_flexvolumes_plugins_dir: /var/lib/kubelet/volume-plugins\nkubelet_custom_flags: [\"--v 4\", \"--node-labels='a=b'\", --exit_on_lock_contention]\nkube_version: "
	const always = "--node-ip=10.0.0.4 --hostname-override=w1 --config=/etc/kubernetes/kubelet-config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --runtime-cgroups=/system.slice/containerd.service "
	const custom = "--volume-plugin-dir=/var/lib/kubelet/volume-plugins --v=4 --node-labels=a=b --exit-on-lock-contention"
	for version, runtime := range map[string]string{
		"1.15.3": "--container-runtime=remote --container-runtime-endpoint=" + spec.ContainerdEndpoint + " --pod-infra-container-image=registry.k8s.io/pause:3.1 ",
		"1.34.3": "",
	} {
		same(t, strings.Join(kubelet.Of(build(t, groupVars(settings+version)).Host("w1")).Flags, " "), always+runtime+custom)
	}
}

func TestDefaultsSuitEveryVersion(t *testing.T) {
	for _, rel := range release.All() {
		s := open(t, groupVars("kubelet_fail_cgroup_v1: false\nkube_version: "+rel.Kubernetes.Bare()))
		c, err := attempt(s)
		if err != nil {
			t.Fatal(err)
		}
		h := c.Host("cp1")
		var names []string
		for line := range strings.Lines(string(kubelet.Of(h).Config)) {
			if name, _, _ := strings.Cut(line, ":"); !strings.ContainsAny(name, " -") && name != "kind" && name != "apiVersion" {
				names = append(names, name)
			}
		}
		same(t, append(rel.CheckKubeletFields(names), rel.CheckKubeletFlags(kubelet.Of(h).Flags)...), nil)
		same(t, append(s.Warnings(), c.Warnings...), nil)
		same(t, kubelet.Of(h).AllowCgroupV1, true)
		for name := range etcd.Of(h).Env {
			same(t, release.EtcdTraits(rel.Etcd).Rejects(name), "")
		}
	}
}

func TestKubeletFile(t *testing.T) {
	for written, want := range map[string]string{
		"": `{address: 10.0.0.4, clusterDNS: [10.233.0.3], cgroupDriver: systemd, serializeImagePulls: null, maxParallelImagePulls: 1, failCgroupV1: null, evictionHard: null,
  kubeReserved: {cpu: 100m, memory: 256Mi, ephemeral-storage: 500Mi, pid: "1000"}, kubeReservedCgroup: null, resolvConf: /etc/resolv.conf}`,
		"kubelet_max_parallel_image_pulls: 5":                      "{serializeImagePulls: false, maxParallelImagePulls: 5}",
		"kube_version: 1.14.6":                                     "{serializeImagePulls: null, shutdownGracePeriod: null, kubeReserved: {cpu: 100m, memory: 256Mi, ephemeral-storage: 500Mi}}",
		"kubelet_fail_cgroup_v1: no\nkubelet_bind_address: '::'":   "{failCgroupV1: false, address: '::'}",
		"kubelet_cgroup_driver: cgroupfs":                          "cgroupDriver: cgroupfs",
		"dns_mode: manual\nmanual_dns_server: 192.0.2.1,192.0.2.2": "clusterDNS: [192.0.2.1, 192.0.2.2]",
		"kubelet_custom_flags: [--serialize-image-pulls]":          "maxParallelImagePulls: null",
		"dns_mode: none": "clusterDNS: null",
		"system_reserved: true\nsystem_cpu_reserved: 1\nsystem_master_memory_reserved: 1Gi": `{systemReservedCgroup: /system.slice, systemReserved: {cpu: "1", memory: 512Mi, ephemeral-storage: 500Mi, pid: "1000"}}`,
		"kubelet_shutdown_grace_period: 0s":                                                 "{shutdownGracePeriod: 0s, shutdownGracePeriodCriticalPods: null}",
		"kubelet_config_extra_args: {serializeImagePulls: true, address: 0.0.0.0}":          "{serializeImagePulls: true, maxParallelImagePulls: null, address: 0.0.0.0}",
		"kubelet_max_pods: 50\nkubelet_config_extra_args: {maxPods: '{{ 30 * 2 }}'}":        "maxPods: 60",
		"kubelet_config_extra_args: {authentication: {webhook: {cacheTTL: 1m}}}": `authentication: {anonymous: {enabled: false}, webhook: {enabled: true, cacheTTL: 1m},
  x509: {clientCAFile: /etc/kubernetes/ssl/ca.crt}}`,
		"kubelet_config_extra_args: {shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 9}]}": "shutdownGracePeriod: null",
	} {
		t.Run(written, func(t *testing.T) { fields(t, kubelet.Of(build(t, groupVars(written)).Host("w1")).Config, want) })
	}
}

func TestKubeletSettingsDifferByHost(t *testing.T) {
	c := build(t, files{
		"group_vars/all.yml": "kube_master_cpu_reserved: 2\nkubelet_node_config_extra_args: {podsPerCore: 9}\nkubelet_config_file: saved.yaml\nkubelet_logfiles_max_nr: 7",
		"host_vars/w2.yml":   "kubelet_custom_flags: --healthz-port=999 --fail-swap-on=false --rotate-certificates=false",
		"saved.yaml":         "kind: KubeletConfiguration\naddress: 10.9.9.9\nproviderID: x\nmaxPods: 77\ncontainerLogMaxFiles: 3",
	})
	fields(t, kubelet.Of(c.Host("cp1")).Config, `{podsPerCore: null, kubeReserved: {cpu: "2", memory: 256Mi, ephemeral-storage: 500Mi, pid: "1000"}}`)
	fields(t, kubelet.Of(c.Host("w1")).Config, "{podsPerCore: 9, address: 10.0.0.4, providerID: null, maxPods: 77, containerLogMaxFiles: 7}")
	type inForce struct {
		Port                 int
		Rotates, SwapOff, V1 bool
	}
	for name, want := range map[string]inForce{"w1": {10248, true, true, false}, "w2": {999, false, false, false}} {
		h := c.Host(name)
		same(t, inForce{kubelet.Of(h).HealthPort, kubelet.Of(h).RotateCertificates, kubelet.Of(h).FailOnSwap, kubelet.Of(h).AllowCgroupV1}, want)
	}
}

func TestPodsGetNoLoopbackResolver(t *testing.T) {
	c := build(t, nil, func(o *spec.Observed) {
		o.Facts["w1"].Resolvers, o.Facts["w1"].StubUpstreams = []netip.Addr{addr("127.0.0.53")}, []netip.Addr{addr("192.0.2.53")}
		o.Facts["w2"].Resolvers = []netip.Addr{addr("127.0.0.1")}
	})
	same(t, []string{kubelet.Of(c.Host("cp1")).ResolvConf, kubelet.Of(c.Host("w1")).ResolvConf}, []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"})
	fields(t, kubelet.Of(c.Host("w1")).Config, "resolvConf: /run/systemd/resolve/resolv.conf")
	same(t, len(c.Warnings), 1)
	says(t, c.Warnings[0], "upstream_dns_servers on w2")
}

func TestLabelsTaintsAndSysctls(t *testing.T) {
	h := build(t, groupVars(`node_labels: {node-role.kubernetes.io/edge: "", gpu: true, rack: 7}
node_taints: [a=b:NoSchedule, "c:NoExecute"]
additional_sysctl: [{name: net.ipv4.tcp_rmem, value: 1 2 3}, {name: vm.swappiness, value: 0}]`)).Host("w1")
	same(t, node.Of(h).Labels, map[string]string{"node-role.kubernetes.io/edge": "", "gpu": "true", "rack": "7"})
	same(t, node.Of(h).Taints, []node.Taint{{Key: "a", Value: "b", Effect: "NoSchedule"}, {Key: "c", Value: "", Effect: "NoExecute"}})
	same(t, preinstall.Of(h).Sysctls, map[string]string{"net.ipv4.tcp_rmem": "1 2 3", "vm.swappiness": "0"})
}

func TestEtcd(t *testing.T) {
	const settings = "etcd_metrics_port: 2381\netcd_quota_backend_bytes: '8589934592'\netcd_extra_vars: {max-txn-ops: 256, GOMAXPROCS: 2}\netcd_version: "
	e := *etcd.Of(build(t, files{"group_vars/etcd.yml": settings + "3.5.26", "host_vars/cp1.yml": "etcd_address: 10.1.0.1\netcd_member_name: etcd1\netcd_cert_alt_ips: [10.2.0.1]"},
		func(o *spec.Observed) { o.Facts["cp1"] = machineFacts("10.0.0.1", "10.1.0.1") }).Host("cp1"))
	same(t, e.Offsite.Uploads(), false)
	e.Offsite = etcd.Offsite{}
	same(t, e, etcd.Settings{MemberName: "etcd1", ListenIP: addr("10.1.0.1"), AdvertiseIP: addr("10.1.0.1"), CertNames: []string{"10.2.0.1"}, BackupDir: "/var/backups", Schedule: "daily", Unasked: true, Scheduled: 7, Snapshots: 5, Env: map[string]string{
		"ETCD_HEARTBEAT_INTERVAL": "250", "ETCD_ELECTION_TIMEOUT": "5000", "ETCD_SNAPSHOT_COUNT": "100000", "ETCD_AUTO_COMPACTION_RETENTION": "8",
		"ETCD_QUOTA_BACKEND_BYTES": "8589934592", "ETCD_MAX_REQUEST_BYTES": "1572864", "ETCD_METRICS": "basic", "ETCD_MAX_TXN_OPS": "256", "GOMAXPROCS": "2",
		"ETCD_LISTEN_METRICS_URLS":                "http://10.1.0.1:2381,http://127.0.0.1:2381",
		"ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK": "true", "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL": "5s",
	}, Given: map[string]bool{"ETCD_LISTEN_METRICS_URLS": true, "ETCD_MAX_TXN_OPS": true, "ETCD_QUOTA_BACKEND_BYTES": true, "GOMAXPROCS": true}})

	e = *etcd.Of(build(t, groupVars("etcd_extra_vars: {ETCD_FEATURE_GATES: A=true}")).Host("cp1"))
	hasArgs(t, e.Env, map[string]string{"ETCD_FEATURE_GATES": "A=true,InitialCorruptCheck=true", "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK": "-"})
	_, err := attempt(open(t, groupVars("etcd_extra_vars: {ETCD_ENABLE_V2: true}")))
	refused(t, err, "removed ETCD_ENABLE_V2")
}

func TestContainerd(t *testing.T) {
	c := build(t, groupVars(`kube_version: 1.34.3
kube_image_repo: r.example.com/k8s/
containerd_extra_runtime_args: {a: true, b: "False", c: 7, d: 'say "x"', e: [x, y]}
containerd_registry_auth: [{registry: "https://r.example.com:5000", username: u, password: " p w"}]
containerd_registries: {docker.io: [https://old.example.com]}
containerd_insecure_registries: {"lan:5000": "http://lan:5000"}
containerd_registries_mirrors:
  - prefix: docker.io
    mirrors:
      - {host: m.example.com/v2/hub, override_path: true, capabilities: [pull], ca: /ca.pem, client: [[/c.pem, /k.pem]], header: {Authorization: Bearer t0ken, Accept: "a, b"}}
`))
	both := []string{"pull", "resolve"}
	same(t, *containerd.Of(c.Host("w1")), containerd.Settings{
		Snapshotter: "overlayfs",
		Handlers:    []containerd.Handler{{Name: "runc", Type: "io.containerd.runc.v2", Options: map[string]vars.Value{"BinaryName": vars.ValueOf("/usr/local/bin/runc")}}},
		RuntimeArgs: map[string]string{"a": "true", "b": "false", "c": "7", "d": `"say \"x\""`, "e": `["x","y"]`},
		Limits:      map[string]string{"LimitCORE": "infinity", "LimitMEMLOCK": "infinity", "LimitNOFILE": "65535:1048576", "LimitNPROC": "infinity"},
	})
	h := c.Host("w1")
	same(t, fmt.Sprint(h.Runtime.SystemdCgroup, " ", h.Runtime.Pause), "true r.example.com/k8s/pause:3.10.1")
	same(t, h.Logins, []spec.Login{{Registry: "r.example.com:5000", Username: "u", Password: " p w"}})
	same(t, h.Registries, []spec.Registry{
		{Prefix: "docker.io", Server: "https://registry-1.docker.io", Mirrors: []spec.Mirror{
			{Host: "https://m.example.com/v2/hub", Capabilities: []string{"pull"}, OverridePath: true, CA: []string{"/ca.pem"}, Client: [][]string{{"/c.pem", "/k.pem"}},
				Header: map[string][]string{"Authorization": {"Bearer t0ken"}, "Accept": {"a, b"}}},
			{Host: "https://old.example.com", Capabilities: both},
		}},
		{Prefix: "lan:5000", Server: "https://lan:5000", Mirrors: []spec.Mirror{{Host: "http://lan:5000", Capabilities: both, SkipVerify: true}}},
	})
	same(t, c.Secrets, []string{" p w", "Bearer t0ken", "dTogcCB3", "t0ken"})
}

func TestKubeletFeatures(t *testing.T) {
	const swap, cgroupfs = "kubelet_fail_swap_on: false\n", "kubelet_cgroup_driver: cgroupfs\n"
	for written, want := range map[string]string{
		"kubelet_swap_behavior: LimitedSwap":   "memorySwap: null",
		swap:                                   "{failSwapOn: false, memorySwap: {swapBehavior: LimitedSwap}}",
		swap + "kubelet_swap_behavior: NoSwap": "memorySwap: {swapBehavior: NoSwap}",
		swap + "kube_version: 1.29.4":          "memorySwap: null",
		swap + "kube_version: 1.29.4\nkube_feature_gates: [NodeSwap=True]":                    "memorySwap: {swapBehavior: LimitedSwap}",
		swap + "kube_version: 1.31.4\nkubelet_custom_flags: [--feature-gates=NodeSwap=false]": "memorySwap: null",
		"kubelet_tracing: true\nkubelet_tracing_sampling_rate_per_million: 5":                 "tracing: {endpoint: '[::]:4317', samplingRatePerMillion: 5}",
		"eviction_hard: 'memory.available<500Mi, nodefs.available<10%'":                       "evictionHard: {memory.available: 500Mi, nodefs.available: 10%}",
		"kube_reserved: true\nkube_reserved_cgroups_for_service_slice: own.slice":             "{kubeReservedCgroup: /own.slice, kubeletCgroups: /own.slice/kubelet.service}",
		"kube_reserved: true\nkube_service_cgroups: system.slice":                             "{kubeReservedCgroup: /kube.slice, kubeletCgroups: /system.slice/kubelet.service}",
		"kube_reserved_cgroups_for_service_slice: own.slice":                                  "{kubeReservedCgroup: null, kubeletCgroups: /system.slice/kubelet.service}",
		"system_reserved: true\nsystem_reserved_cgroups_for_service_slice: os.slice":          "systemReservedCgroup: /os.slice",
		"kubelet_config_extra_args_cgroupfs: {cgroupRoot: /}":                                 "cgroupRoot: null",
		cgroupfs + "kube_reserved: true\nkubelet_config_extra_args_cgroupfs: {cgroupRoot: /}": "{cgroupRoot: /, kubeletCgroups: /system.slice/kubelet.service}",
		cgroupfs + "kubelet_kubelet_cgroups: /a\nkubelet_kubelet_cgroups_cgroupfs: /b":        "kubeletCgroups: /b",
	} {
		t.Run(written, func(t *testing.T) { fields(t, kubelet.Of(build(t, groupVars(written)).Host("w1")).Config, want) })
	}
	c := build(t, groupVars("eviction_hard: {memory.available: 500Mi}\neviction_hard_control_plane: {nodefs.available: 5%}"))
	fields(t, kubelet.Of(c.Host("cp1")).Config, "evictionHard: {nodefs.available: 5%}")
	fields(t, kubelet.Of(c.Host("w1")).Config, "evictionHard: {memory.available: 500Mi}")

	v1 := func(o *spec.Observed) { o.Facts["w1"].CgroupV2 = false }
	fields(t, kubelet.Of(build(t, groupVars(swap), v1).Host("w1")).Config, "memorySwap: null")
	_, err := attempt(open(t, groupVars(swap+"kubelet_swap_behavior: LimitedSwap")), v1)
	refused(t, err, "needs cgroup v2")
	for written, want := range map[string]string{
		swap + "kube_version: 1.29.4\nkubelet_swap_behavior: LimitedSwap":   "feature gate NodeSwap",
		swap + "kube_version: 1.30.3\nkubelet_swap_behavior: UnlimitedSwap": "not a value that Kubernetes 1.30 takes",
		"kube_version: 1.25.3\nkubelet_tracing: true":                       "feature gate KubeletTracing",
		`kubelet_systemd_wants_dependencies: ["a.service\nUser=x"]`:         "line break",
	} {
		_, err := Open(load(t, groupVars(written)), spec.CommandLine{})
		refused(t, err, want)
	}
}

func TestSchedulerSettings(t *testing.T) {
	c := build(t, groupVars("kube_scheduler_config_extra_opts: {percentageOfNodesToScore: '50'}\nkube_scheduler_client_conn_extra_opts: {burst: '9', contentType: application/json}"))
	fields(t, controlplane.Of(c).Scheduler.Files[0].Content,
		"{percentageOfNodesToScore: 50, clientConnection: {burst: 9, contentType: application/json, kubeconfig: /etc/kubernetes/scheduler.conf}}")
	says(t, strings.Join(open(t, groupVars("kube_scheduler_profiles: [{schedulerName: mine}]")).Warnings(), "\n"), "has no profile default-scheduler")
	_, err := Open(load(t, groupVars("kube_scheduler_profiles: [{schedulerName: a}, {schedulerName: a}]")), spec.CommandLine{})
	refused(t, err, "a schedulerName of its own")
}

func TestTimeSettingsWithoutEffectAreNamed(t *testing.T) {
	for written, want := range map[string]string{
		"ntp_timezone: Etc/UTC":                           "no effect without ntp_enabled",
		"{ntp_enabled: true, ntp_servers: [ntp.example]}": "set ntp_manage_config: true",
		"{ntp_enabled: true, ntp_manage_config: true, ntp_package: chrony, ntp_restrict: [192.0.2.1]}": "no effect on chrony",
	} {
		says(t, strings.Join(open(t, groupVars(written)).Warnings(), "\n"), want)
	}
	for _, written := range []string{"ntp_timezone: ../../etc/shadow", `ntp_servers: ["a\nallow all"]`, "ntp_servers: []"} {
		_, err := Open(load(t, groupVars("ntp_enabled: true\nntp_manage_config: true\n"+written)), spec.CommandLine{})
		refused(t, err, strings.Split(written, ":")[0])
	}
}
