package survey

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

var (
	usualPaths = layout.Paths{Bin: "/usr/local/bin", Config: "/etc/kubernetes", Manifests: "/etc/kubernetes/manifests", Certs: "/etc/kubernetes/ssl",
		EtcdData: "/var/lib/etcd", ContainerdRoot: "/var/lib/containerd", ContainerdState: "/run/containerd"}
	ownPaths = layout.Paths{Bin: "/opt/bin", Config: "/etc/k8s", Manifests: "/etc/pods", Certs: "/etc/keys",
		EtcdData: "/data/etcd", ContainerdRoot: "/data/images", ContainerdState: "/run/containerd"}
)

func pod(image string, flags ...string) string {
	return "spec: {containers: [{image: '" + image + "', command: ['" + strings.Join(flags, "', '") + "']}]}\n"
}

// plane is a control plane with a stacked member, in ownPaths.
func plane(t *testing.T) *stepstest.Sandbox {
	t.Parallel()
	host := stepstest.New(t)
	host.Write(map[string]string{
		"/proc/sys/kernel/random/boot_id": "boot\n",
		kubeletUnit:                       "[Service]\nEnvironmentFile=-/etc/k8s/kubelet.env\nExecStart=/opt/bin/kubelet \\\n\t$KUBELET_ARGS\n",
		"/etc/k8s/kubelet.env":            `KUBELET_ARGS="--hostname-override=cp1 --pod-manifest-path=/etc/pods"` + "\n",
		"/etc/k8s/kubelet-config.yaml":    "authentication: {x509: {clientCAFile: /etc/keys/ca.crt}}\n",
		"/etc/k8s/kubelet.conf":           "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:8443'}}]\n",
		"/etc/k8s/kubeadm-config.yaml": "apiVersion: kubeadm.k8s.io/v1beta4\nlocalAPIEndpoint: {bindPort: 8443}\n---\n" +
			"apiVersion: kubeadm.k8s.io/v1beta4\nclusterName: prod\nkubernetesVersion: v1.32.1\n" +
			"networking: {dnsDomain: prod.local, serviceSubnet: 10.96.0.0/16, podSubnet: 10.128.0.0/12}\n" +
			"controllerManager: {extraArgs: [{name: node-cidr-mask-size, value: '25'}]}\n---\napiVersion: kubelet.config.k8s.io/v1beta1\nclusterName: other\n",
		"/etc/keys/ca.crt": string(testkit.Keys().Cluster.Cert), "/etc/keys/ca.key": string(testkit.Keys().Cluster.Key),
		"/etc/pods/kube-apiserver.yaml": pod("kube-apiserver:v1.33.4", "--advertise-address=10.0.0.1", "--secure-port=8443",
			"--etcd-servers=https://127.0.0.1:2379,https://10.0.0.2:2379"),
		"/etc/pods/kube-scheduler.yaml": pod("kube-scheduler:v1.33.3", "kube-scheduler"),
		"/etc/pods/etcd.yaml":           pod("etcd:3.5.1", "--data-dir=/data/etcd/"),
		"/data/etcd/member/wal/0.wal":   "",
		layout.ContainerdConfig:         "root = '/data/images'\n[plugins.x]\nroot = '/other'\n",
	})
	return host
}

// surveyOf surveys the host under an inventory that has usualPaths.
func surveyOf(t *testing.T, host *stepstest.Sandbox) *Host {
	t.Helper()
	h := &Host{Machine: spec.Machine{Name: "cp1", NodeName: "cp1", ControlPlane: true, EtcdMember: true, Paths: usualPaths}, Target: host, wanted: usualPaths}
	if err := h.observe(t.Context()); err != nil {
		t.Fatal(err)
	}
	return h
}

func TestDirectoriesAreTheHostsOwn(t *testing.T) {
	h := surveyOf(t, plane(t))
	testkit.Same(t, h.Paths, ownPaths)
	testkit.Same(t, []bool{h.Joined, h.EtcdData, h.OwnsEtcdData(), h.RanControlPlane()}, []bool{true, true, true, true})
	testkit.Same(t, h.kubernetesMoves(), []FixedSetting{{"kube_config_dir", "/etc/k8s", "/etc/kubernetes"}})
	testkit.Same(t, h.EtcdMoves(), []FixedSetting{{"etcd_data_dir", "/data/etcd", "/var/lib/etcd"}})
	testkit.Same(t, h.ContainerdMoves(), []FixedSetting{{"containerd_storage_dir", "/data/images", "/var/lib/containerd"}})
	testkit.Same(t, h.KubeletName(), "cp1")
	testkit.Same(t, h.Origin.Endpoints, []string{"10.0.0.1:8443"})
	testkit.Same(t, len(h.Origin.Peers) == 1 && h.Origin.Peers[0] == netip.MustParseAddrPort("10.0.0.2:2379"), true)
}

func TestDirectoriesOutliveTheFilesThatAResetDeletes(t *testing.T) {
	host := plane(t)
	host.Converge(surveyOf(t, host).RecordDirectories())
	host.Sh("rm -r /etc/k8s /etc/pods " + kubeletUnit + " " + layout.ContainerdConfig)
	h := surveyOf(t, host)
	testkit.Same(t, h.Paths, ownPaths)
	testkit.Same(t, h.OwnsEtcdData(), true)
}

func TestAnotherProgramsEtcdIsNoCluster(t *testing.T) {
	host := plane(t)
	host.Sh("rm -r /etc/k8s /etc/pods /etc/keys " + kubeletUnit + "; mv /data/etcd /var/lib")
	h := surveyOf(t, host)
	testkit.Same(t, []bool{h.EtcdData, h.OwnsEtcdData(), h.Installed()}, []bool{true, false, false})
}

func TestSettingsOutliveTheManifests(t *testing.T) {
	host := plane(t)
	for _, c := range []struct{ lost, version string }{{"none", "1.33.4"}, {"kube-apiserver", "1.33.3"}, {"kube-scheduler", "1.32.1"}} {
		host.Sh("rm -f /etc/pods/" + c.lost + ".yaml")
		h := surveyOf(t, host)
		testkit.Same(t, h.planeVersion(), testkit.Must(release.ParseVersion(c.version)))
		s := planes{h}.settings()
		testkit.Same(t, []any{s.Name, s.DNSDomain, s.Services.String(), s.Pods.String(), s.NodePrefix, s.APIPort}, []any{"prod", "prod.local", "10.96.0.0/16", "10.128.0.0/12", 25, 8443})
	}
	host.Sh("rm /etc/k8s/kubeadm-config.yaml")
	testkit.Same(t, surveyOf(t, host).RanControlPlane(), false)
}
