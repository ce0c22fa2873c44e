package roles

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubevip"
)

func TestEtcdMetricsService(t *testing.T) {
	content := files{
		"hosts.ini":          "[kube_control_plane]\na\n[etcd]\na\nb\nc ip=10.0.0.3\n",
		"group_vars/all.yml": "etcd_metrics_port: 2381\netcd_metrics_service_labels: {release: 'on'}", "host_vars/b.yml": "etcd_metrics_port: 2399",
	}
	manifest, err := etcd.MetricsManifest(build(t, content, func(o *spec.Observed) { delete(o.Facts, "c") }))
	if err != nil {
		t.Fatal(err)
	}
	service, endpoints, _ := strings.Cut(string(manifest), "\n")
	says(t, service, `"labels":{"release":"on"}`)
	fields(t, []byte(service), "{kind: Service, spec: {ports: [{name: http-metrics, port: 2381, protocol: TCP}]}}")
	fields(t, []byte(endpoints), `subsets:
- addresses: [{ip: 10.0.0.1, targetRef: {kind: Node, name: a}}, {ip: 10.0.0.3}]
  ports: [{name: http-metrics, port: 2381, protocol: TCP}]
- addresses: [{ip: 10.0.0.2}]
  ports: [{name: http-metrics, port: 2399, protocol: TCP}]`)
	says(t, strings.Join(open(t, groupVars("etcd_metrics_service_labels: {a: b}")).Warnings(), "\n"), "no etcd host has etcd_metrics_port")
}

func TestEtcdKeepsTheLimitsOfItsContainer(t *testing.T) {
	for written, want := range map[string]string{
		"etcd_memory_limit: 2GB":                         "MemoryMax=2147483648",
		"etcd_memory_limit: 512Mi":                       "MemoryMax=536870912",
		"etcd_memory_limit: 1.5g":                        "MemoryMax=1610612736",
		"etcd_memory_limit: 0":                           "",
		"etcd_cpu_limit: 2048m\netcd_blkio_weight: 1000": "CPUWeight=200 IOWeight=200",
	} {
		same(t, strings.Join(etcd.Of(build(t, groupVars(written+"\netcd_deployment_type: docker")).Host("cp1")).Limits, " "), want)
		same(t, etcd.Of(build(t, groupVars(written)).Host("cp1")).Limits, nil)
	}
	_, err := Open(load(t, groupVars("etcd_memory_limit: 512")), spec.CommandLine{})
	refused(t, err, "a size such as 512M")
}

func TestTracing(t *testing.T) {
	const on = "etcd_experimental_enable_distributed_tracing: true\nkube_apiserver_tracing: true\nkube_apiserver_tracing_endpoint: otel:4317\n"
	for version, want := range map[string][2]string{"1.33.4": {"ETCD_EXPERIMENTAL_", "v1beta1"}, "1.36.1": {"ETCD_", "v1"}} {
		c := build(t, groupVars(on+"kube_version: "+version))
		hasArgs(t, etcd.Of(c.Host("cp2")).Env, map[string]string{
			want[0] + "ENABLE_DISTRIBUTED_TRACING": "true", want[0] + "DISTRIBUTED_TRACING_INSTANCE_ID": "cp2", want[0] + "DISTRIBUTED_TRACING_SAMPLING_RATE": "100",
		})
		api := controlplane.Of(c).APIServer
		file := api.Files[len(api.Files)-1]
		same(t, api.Args["tracing-config-file"], file.Path)
		fields(t, file.Content, "{apiVersion: apiserver.config.k8s.io/"+want[1]+", endpoint: 'otel:4317', samplingRatePerMillion: 100}")
	}
	_, err := Open(load(t, groupVars("kube_apiserver_tracing: true\nkube_version: 1.25.3")), spec.CommandLine{})
	refused(t, err, "APIServerTracing=true")
}

func TestNodeRangesCanBeLeftToThePlugin(t *testing.T) {
	const off = "kube_controller_manager_allocate_node_cidrs: false\n"
	hasArgs(t, controlplane.Of(build(t, groupVars(off+"kube_network_plugin: calico"))).ControllerManager.Args, map[string]string{"allocate-node-cidrs": "false"})
	_, err := Open(load(t, groupVars(off)), spec.CommandLine{})
	refused(t, err, "flannel takes the pods' addresses")
}

func TestKubeVIPMasquerades(t *testing.T) {
	const on = "kube_vip_enabled: true\nkube_vip_services_enabled: true\nkube_vip_arp_enabled: true\n"
	vip := kubevip.Of(build(t, groupVars(on+"kube_vip_lb_fwdmethod: masquerade")))
	same(t, vip.Privileged, true)
	says(t, vip.Image, "/kube-vip/kube-vip-iptables:v")
	same(t, vip.Env["cp1"]["lb_fwdmethod"], "masquerade")
	vip = kubevip.Of(build(t, groupVars(on+"kube_vip_lb_fwdmethod: local")))
	same(t, vip.Privileged || vip.Env["cp1"]["lb_fwdmethod"] != "", false)
}

func TestTheStaticContainerdHasItsOwnChecksum(t *testing.T) {
	ordinary, static := "sha256:"+strings.Repeat("a", 64), "sha256:"+strings.Repeat("b", 64)
	c := build(t, files{"group_vars/all.yml": "containerd_archive_checksum: " + ordinary + "\ncontainerd_static_archive_checksum: " + static, "host_vars/w1.yml": "containerd_static_binary: true"})
	same(t, []string{c.Host("w1").Downloads.Containerd.Checksum, c.Host("w2").Downloads.Containerd.Checksum}, []string{static, ordinary})
}
