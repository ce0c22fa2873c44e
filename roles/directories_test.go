package roles

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestADirectoryThatIsEmptiedHoldsNothingThatIsKept(t *testing.T) {
	emptied := []string{"containerd_storage_dir", "containerd_state_dir", "etcd_data_dir", "kube_manifest_dir"}
	kept := []string{"bin_dir", "kube_config_dir", "kube_cert_dir", "etcd_backup_prefix", "local_path_provisioner_claim_root", "audit_log_hostpath"}
	var faulty []string
	for _, outer := range emptied {
		for _, inner := range kept {
			for _, dir := range []string{"/data/a/b", "/data/a", "/data/a/", "/data/c/../a//b"} {
				faulty = append(faulty, outer+": /data/a/\n"+inner+": "+dir)
			}
		}
		for _, dir := range []string{"/", "/var/", "/home/ops", "/var/lib/x/..", "/var/run", "/var/lib/spray", "/var/lib/spray/v1/x", "/opt/cni", "/etc/ssl/etcd",
			"/opt/local-path-provisioner", "/var/log/kubernetes", "/usr/lib/modules", "/lib/modules", "/var/lib/dpkg", "/usr/local/lib"} {
			faulty = append(faulty, outer+": "+dir)
		}
	}
	for _, inner := range append(kept, "etcd_data_dir") {
		for _, dir := range []string{"/var/lib/kubelet/own", "/var/lib/spray/own", "/var/log/pods/own", "/var/run/containerd/own", "/opt/cni/bin"} {
			faulty = append(faulty, inner+": "+dir)
		}
	}
	for _, written := range faulty {
		_, err := Open(load(t, groupVars(written)), spec.CommandLine{})
		if err == nil || !strings.Contains(err.Error(), "apart") && !strings.Contains(err.Error(), "a directory of its own") {
			t.Errorf("%q: %v", written, err)
		}
	}
	for _, written := range []string{
		"containerd_storage_dir: /data/containerd\netcd_data_dir: /data/etcd\netcd_backup_prefix: /data\nlocal_path_provisioner_claim_root: /data/etcd-volumes",
		"containerd_storage_dir: /var/lib/kubelet/containerd",
		"containerd_state_dir: /var/run/containerd",
		"bin_dir: /usr/bin\netcd_backup_prefix: /etc/kubernetes/backups",
		"bin_dir: /opt/bin\nkube_config_dir: /opt/kubernetes",
	} {
		open(t, groupVars(written))
	}
}
