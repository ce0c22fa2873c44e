package playbooks_test

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/preflight"
)

func TestWhatPodsAndDataDependOnCannotChange(t *testing.T) {
	host := stepstest.New(t)
	host.Write(map[string]string{
		"/proc/sys/kernel/random/boot_id":     "boot\n",
		"/etc/kubernetes/kubelet.conf":        "",
		"/etc/etcd.env":                       "ETCD_NAME=n1\nETCD_DATA_DIR=/var/lib/etcd\n",
		"/etc/kubernetes/kubelet-config.yaml": "cgroupsPerQOS: true\n",
		"/etc/kubernetes/kubelet.env":         "KUBELET_CLOUDPROVIDER=\"--cloud-provider=openstack\"\n",
		"/etc/containerd/config.toml": "root = \"/var/lib/containerd\"\n[plugins.\"io.containerd.grpc.v1.cri\"]\n  containerd.snapshotter = 'overlayfs' # usual\n" +
			"[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc]\n  snapshotter = \"\"\n  root = \"/run/other\"\n",
	})
	for vars, want := range map[string][]string{
		"cloud_provider: external": nil,
		"":                         {"cloud_provider cannot change on n1, where it is openstack while the inventory has none"},
		"etcd_data_dir: /data/etcd\ncontainerd_storage_dir: /data/images\ncontainerd_snapshotter: native\nkubelet_config_extra_args: {cgroupRoot: /k}": {
			"is /var/lib/etcd while the inventory has /data/etcd", "is /var/lib/containerd while the inventory has /data/images",
			"is overlayfs while the inventory has native", "is / while the inventory has /k",
		},
	} {
		w := blank(t, roster{"n1", "n1", "n1", vars})
		c, has := w.spec(), w.Survey.Host("n1")
		has.Target = host
		w.Survey.Refresh(t.Context(), func(*survey.Host) bool { return true })
		testkit.Fails(t, has.Err)
		testkit.Fails(t, preflight.CheckFixed(t.Context(), w.State, c, func(*spec.Host) bool { return true }), want...)
	}
}
