package spec

import (
	"fmt"
	"strconv"

	"github.com/spray/spray/internal/release"
)

// These are the tables from which Kubespray's defaults take a version or a checksum, each with the variable of that version.
var (
	versionsByMinor = map[string]string{
		"etcd_supported_versions": "etcd_version", "coredns_supported_versions": "coredns_version", "pod_infra_supported_versions": "pod_infra_version",
	}
	checksumsByVersion = map[string]string{
		"kubeadm_checksums": "kube_version", "kubelet_checksums": "kube_version", "kubectl_checksums": "kube_version", "etcd_binary_checksums": "etcd_version",
		"cni_binary_checksums": "cni_version", "crictl_checksums": "crictl_version", "runc_checksums": "runc_version", "helm_archive_checksums": "helm_version",
		"containerd_archive_checksums": "containerd_version", "containerd_static_archive_checksums": "containerd_version", "crun_checksums": "crun_version",
		"gvisor_runsc_binary_checksums": "gvisor_version", "gvisor_containerd_shim_binary_checksums": "gvisor_version",
		"calicoctl_binary_checksums": "calico_version", "argocd_install_checksums": "argocd_version", "gateway_api_standard_crds_checksums": "gateway_api_version",
		"gateway_api_experimental_crds_checksums": "gateway_api_version", "prometheus_operator_crds_checksums": "prometheus_operator_crds_version",
	}
)

// addVersionTables gives templates those tables, for an inventory that repeats Kubespray's defaults. Each has the one version
// that the defaults have. Its checksum is empty, which means unset, so that the download is verified in spray's own ways.
func addVersionTables(defaults map[string]any, kubernetes release.Version) {
	next := strconv.Itoa(kubernetes.Minor + 1)
	defaults["kube_next"], defaults["kube_major_next_version"] = next, "1."+next
	for table, version := range versionsByMinor {
		defaults[table] = map[string]any{kubernetes.Line(): defaults[version], "v" + kubernetes.Line(): defaults[version]}
	}
	for table, version := range checksumsByVersion {
		one := map[string]any{fmt.Sprint(defaults[version]): ""}
		defaults[table] = map[string]any{"amd64": one, "arm64": one, "no_arch": one}
	}
}
