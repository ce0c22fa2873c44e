package release

import "time"

// entry is one minor. It inherits the Release of the entry before it and states what changed.
type entry struct {
	newest    Version
	endOfLife time.Time
	change    func(*Release)
}

const (
	masterRole       = "node-role.kubernetes.io/master"
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
)

func day(year int, month time.Month, d int) time.Time {
	return time.Date(year, month, d, 0, 0, 0, 0, time.UTC)
}

// table lists the minors. CoreDNS and pause follow kubeadm's defaults. etcd follows kubeadm's choice of line,
// at a patch from which the next line can be entered. containerd follows its project's matrix,
// but from 1.32, whose listed lines have ended, it is the line with long-term support.
// Where hashes.txt has any patch of a line, the version here is one of those.
var table = []entry{
	{Version{1, 12, 10}, day(2019, 7, 8), func(r *Release) {
		r.Etcd, r.etcdLines = Version{3, 2, 32}, []Version{{3, 2, 18}}
		// containerd 1.6 serves both CRI versions, and is the first with an arm64 build.
		r.Containerd, r.containerdLines = Version{1, 6, 39}, []Version{{1, 3, 0}, {1, 4, 0}, {1, 5, 0}, {1, 6, 0}, {1, 7, 0}}
		r.containerdFloor, r.containerdCeiling = Version{1, 3, 0}, Version{2, 0, 0}
		// crictl talks only to containerd, so one version serves every minor up to its own.
		r.Runc, r.CNI, r.Crictl = Version{1, 3, 4}, Version{1, 9, 1}, Version{1, 21, 0}
		r.CoreDNS, r.coreDNSCeiling = Version{1, 2, 2}, Version{1, 11, 0}
		r.Flannel, r.Pause, r.Nginx = Version{0, 28, 11}, "3.1", "1.30.1-alpine"

		r.KubeadmAPI = "v1alpha3"
		r.Phases = Phases{
			ControlPlane:        []string{"alpha", "phase", "controlplane", "all"},
			UploadConfig:        []string{"alpha", "phase", "upload-config"},
			UploadKubeletConfig: []string{"alpha", "phase", "kubelet", "config", "upload"},
			BootstrapToken:      []string{"alpha", "phase", "bootstrap-token", "all", "--skip-token-print"},
		}
		r.CRISocketAnnotation = "kubeadm.alpha.kubernetes.io/cri-socket"
		r.ControlPlaneLabels, r.ControlPlaneTaints = []string{masterRole}, []string{masterRole}
		r.OSLabel = "beta.kubernetes.io/os"
		r.AdminGroup, r.KubeletClientGroups = "system:masters", []string{"system:masters"}
		r.APIServerReadyPath = "/healthz"
		r.ControllerManagerHealth = HealthEndpoint{Port: 10252, Path: "/healthz"}
		r.SchedulerHealth = HealthEndpoint{Port: 10251, Path: "/healthz"}
		r.PolicyAPI = "policy/v1beta1"
		r.ProxyModes = []string{"iptables", "ipvs", "userspace"}
		r.Dockershim = true
		r.CloudProviders = []string{"aws", "azure", "cloudstack", "gce", "openstack", "ovirt", "photon", "vsphere"}
		r.KubeletSkew = 2
	}},
	{Version{1, 13, 12}, day(2019, 10, 15), func(r *Release) {
		r.CoreDNS = Version{1, 2, 6}
		r.KubeadmAPI = "v1beta1"
		r.Phases = Phases{
			ControlPlane:        []string{"init", "phase", "control-plane", "all"},
			UploadConfig:        []string{"init", "phase", "upload-config", "kubeadm"},
			UploadKubeletConfig: []string{"init", "phase", "upload-config", "kubelet"},
			BootstrapToken:      []string{"init", "phase", "bootstrap-token", "--skip-token-print"},
		}
	}},
	{Version{1, 14, 10}, day(2019, 12, 11), func(r *Release) {
		r.Etcd, r.etcdLines = Version{3, 3, 27}, []Version{{3, 2, 18}, {3, 3, 0}}
		r.CoreDNS = Version{1, 3, 1}
		r.OSLabel = "kubernetes.io/os"
		r.NodeLeases = true
	}},
	{Version{1, 15, 12}, day(2020, 5, 6), func(r *Release) {
		r.KubeadmAPI = "v1beta2"
	}},
	{Version{1, 16, 15}, day(2020, 9, 2), func(r *Release) {
		r.CoreDNS = Version{1, 6, 2}
		r.APIServerReadyPath = "/readyz"
		// From 1.16.13 kubeadm turns the plain ports off.
		r.ControllerManagerHealth = HealthEndpoint{Port: 10257, TLS: true, Path: "/healthz"}
		r.SchedulerHealth = HealthEndpoint{Port: 10259, TLS: true, Path: "/healthz"}
		r.CloudProviders = []string{"aws", "azure", "gce", "openstack", "vsphere"}
	}},
	{Version{1, 17, 17}, day(2021, 1, 13), func(r *Release) {
		r.Etcd, r.etcdLines = Version{3, 4, 45}, []Version{{3, 3, 0}, {3, 4, 0}}
		r.CoreDNS = Version{1, 6, 5}
	}},
	{Version{1, 18, 20}, day(2021, 6, 18), func(r *Release) {
		r.CoreDNS, r.Pause = Version{1, 6, 7}, "3.2"
	}},
	{Version{1, 19, 16}, day(2021, 10, 28), func(r *Release) {
		r.containerdLines = []Version{{1, 4, 0}, {1, 5, 0}, {1, 6, 0}, {1, 7, 0}}
		r.CoreDNS = Version{1, 7, 0}
		r.CgroupV2 = true
	}},
	{Version{1, 20, 15}, day(2022, 2, 28), func(r *Release) {
		r.ControlPlaneLabels = []string{controlPlaneRole, masterRole}
	}},
	{Version{1, 21, 14}, day(2022, 6, 28), func(r *Release) {
		r.CoreDNS, r.coreDNSCeiling, r.Pause = Version{1, 8, 0}, Version{}, "3.4.1"
		r.PolicyAPI = "policy/v1"
	}},
	{Version{1, 22, 17}, day(2022, 10, 28), func(r *Release) {
		r.Etcd, r.etcdLines = Version{3, 5, 33}, []Version{{3, 4, 0}, {3, 5, 6}}
		// This API server's etcd client sends a malformed :authority, which later builds of etcd refuse.
		r.etcdCeiling = Version{3, 5, 34}
		r.Crictl, r.CoreDNS, r.Pause = Version{1, 22, 0}, Version{1, 8, 4}, "3.5"
		r.KubeadmAPI = "v1beta3"
	}},
	{Version{1, 23, 17}, day(2023, 2, 28), func(r *Release) {
		r.containerdLines, r.containerdCeiling = []Version{{1, 5, 0}, {1, 6, 0}, {1, 7, 0}}, Version{}
		r.Crictl, r.CoreDNS, r.Pause = Version{1, 23, 0}, Version{1, 8, 6}, "3.6"
		r.PromptShutdown = []Flag{{"shutdown-send-retry-after", "true"}}
	}},
	{Version{1, 24, 17}, day(2023, 7, 28), func(r *Release) {
		r.Containerd, r.containerdLines = Version{1, 7, 34}, []Version{{1, 6, 4}, {1, 7, 0}}
		r.Runc, r.Crictl, r.Pause = Version{1, 4, 3}, Version{1, 24, 0}, "3.7"
		r.ControlPlaneLabels = []string{controlPlaneRole}
		r.ControlPlaneTaints = []string{controlPlaneRole, masterRole}
		r.Dockershim = false
		// etcd moves first in a hop, so its default can pass the ceiling only in the next.
		r.etcdCeiling = Version{}
	}},
	{Version{1, 25, 16}, day(2023, 10, 28), func(r *Release) {
		r.Crictl, r.CoreDNS, r.Pause = Version{1, 25, 0}, Version{1, 9, 3}, "3.8"
		r.ControlPlaneTaints = []string{controlPlaneRole}
		r.KubeletSkew = 3
	}},
	{Version{1, 26, 15}, day(2024, 2, 28), func(r *Release) {
		r.containerdLines, r.containerdFloor = []Version{{1, 6, 15}, {1, 7, 0}}, Version{1, 6, 0}
		r.Crictl, r.Pause = Version{1, 26, 0}, "3.9"
		r.ProxyModes = []string{"iptables", "ipvs"}
		r.CloudProviders = []string{"aws", "azure", "gce", "vsphere"}
	}},
	{Version{1, 27, 16}, day(2024, 6, 28), func(r *Release) {
		r.Crictl, r.CoreDNS = Version{1, 27, 0}, Version{1, 10, 1}
		r.PromptShutdown = []Flag{{"shutdown-send-retry-after", "true"}, {"shutdown-watch-termination-grace-period", "2s"}}
		r.CloudProviders = []string{"azure", "gce", "vsphere"}
	}},
	{Version{1, 28, 15}, day(2024, 10, 28), func(r *Release) {
		r.Crictl = Version{1, 28, 0}
	}},
	{Version{1, 29, 15}, day(2025, 2, 28), func(r *Release) {
		r.containerdLines = []Version{{1, 6, 27}, {1, 7, 11}}
		r.Crictl, r.CoreDNS = Version{1, 29, 0}, Version{1, 11, 1}
		r.SuperAdminConf = true
		r.AdminGroup, r.KubeletClientGroups = "kubeadm:cluster-admins", []string{"kubeadm:cluster-admins"}
		r.CloudProviders = nil
	}},
	{Version{1, 30, 14}, day(2025, 6, 28), func(r *Release) {
		r.Containerd, r.containerdLines = Version{2, 0, 11}, []Version{{1, 6, 28}, {1, 7, 13}, {2, 0, 0}, {2, 1, 0}}
		r.Crictl = Version{1, 30, 0}
	}},
	{Version{1, 31, 14}, day(2025, 10, 28), func(r *Release) {
		r.etcdLines = []Version{{3, 5, 11}}
		r.containerdLines = []Version{{1, 6, 34}, {1, 7, 20}, {2, 0, 0}, {2, 1, 0}}
		r.Crictl, r.CoreDNS, r.Pause = Version{1, 31, 1}, Version{1, 11, 3}, "3.10"
		r.KubeadmAPI = "v1beta4"
		r.ProxyModes = []string{"iptables", "ipvs", "nftables"}
	}},
	{Version{1, 32, 13}, day(2026, 2, 28), func(r *Release) {
		r.Containerd, r.containerdLines = Version{2, 3, 4}, []Version{{1, 6, 36}, {1, 7, 24}, {2, 0, 1}, {2, 1, 0}, {2, 2, 0}, {2, 3, 0}}
		r.Crictl = Version{1, 32, 0}
	}},
	{Version{1, 33, 13}, day(2026, 6, 28), func(r *Release) {
		r.containerdLines = []Version{{1, 6, 36}, {1, 7, 24}, {2, 0, 4}, {2, 1, 0}, {2, 2, 0}, {2, 3, 0}}
		r.Crictl, r.CoreDNS = Version{1, 33, 0}, Version{1, 12, 0}
	}},
	{Version{1, 34, 11}, day(2026, 10, 27), func(r *Release) {
		r.Etcd, r.etcdLines = Version{3, 6, 14}, []Version{{3, 5, 24}, {3, 6, 0}}
		r.containerdLines = []Version{{1, 6, 39}, {1, 7, 28}, {2, 0, 6}, {2, 1, 3}, {2, 2, 0}, {2, 3, 0}}
		r.Crictl, r.CoreDNS, r.Pause = Version{1, 34, 0}, Version{1, 12, 1}, "3.10.1"
		r.CRISocketAnnotation = ""
	}},
	{Version{1, 35, 8}, day(2027, 2, 28), func(r *Release) {
		r.containerdLines = []Version{{1, 7, 28}, {2, 1, 5}, {2, 2, 0}, {2, 3, 0}}
		r.Crictl, r.CoreDNS = Version{1, 35, 0}, Version{1, 13, 1}
		r.RefusesCgroupV1 = true
	}},
	{Version{1, 36, 4}, day(2027, 6, 28), func(r *Release) {
		r.etcdLines = []Version{{3, 6, 0}}
		r.containerdLines = []Version{{2, 2, 0}, {2, 3, 0}}
		r.Crictl, r.CoreDNS, r.Pause = Version{1, 36, 0}, Version{1, 14, 2}, "3.10.2"
	}},
	{Version{1, 37, 2}, day(2027, 10, 28), func(r *Release) {
		r.Etcd, r.etcdLines = Version{3, 7, 5}, []Version{{3, 6, 0}, {3, 7, 0}}
		r.containerdLines = []Version{{2, 3, 0}, {2, 4, 0}}
		r.Crictl, r.CoreDNS = Version{1, 37, 0}, Version{1, 14, 6}
		r.KubeletClientGroups = nil
	}},
}
