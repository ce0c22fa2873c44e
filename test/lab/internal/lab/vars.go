package lab

import (
	"strings"

	"github.com/spray/spray/test/lab/internal/mirror"
	"github.com/spray/spray/test/lab/internal/parts"
)

// variables tell an installer all that is special about the lab, in Kubespray's words.
type variables struct {
	User    string `yaml:"ansible_user"`
	Key     string `yaml:"ansible_ssh_private_key_file"`
	SSHArgs string `yaml:"ansible_ssh_common_args"`

	parts.Pins `yaml:",inline"`

	GitHub     string     `yaml:"github_url"`
	Kubernetes string     `yaml:"dl_k8s_io_url"`
	Helm       string     `yaml:"get_helm_url,omitempty"`
	Registries []registry `yaml:"containerd_registries_mirrors"`

	RuntimeArgs      map[string]bool `yaml:"containerd_extra_runtime_args"`
	ConntrackPerCore int             `yaml:"kube_proxy_conntrack_max_per_core"`
	FailCgroupV1     *bool           `yaml:"kubelet_fail_cgroup_v1,omitempty"`
	IgnorePreflight  []string        `yaml:"kubeadm_ignore_preflight_errors,omitempty,flow"`

	// The hosts share the machine's disk, so a share of it that is in use says nothing about them.
	Eviction map[string]string `yaml:"eviction_hard"`
	ImageGC  int               `yaml:"kubelet_image_gc_high_threshold"`

	// The programs are the lab's own builds, so no publisher's hash fits them.
	Checksums mirror.Checksums `yaml:",inline"`
}

// registryNames are those that the lab's registry stands for.
var registryNames = []string{"registry.k8s.io", "docker.io", "quay.io", "ghcr.io", "k8s.gcr.io"}

type registry struct {
	Prefix  string           `yaml:"prefix"`
	Server  string           `yaml:"server"`
	Mirrors []registryMirror `yaml:"mirrors"`
}

type registryMirror struct {
	Host         string   `yaml:"host"`
	Capabilities []string `yaml:"capabilities,flow"`
}

func groupVars(pins parts.Pins, checksums mirror.Checksums, key, knownHosts string, cgroupV1 bool) (string, error) {
	option := "UserKnownHostsFile=" + knownHosts
	if strings.ContainsAny(knownHosts, " \t") {
		// Ansible splits the arguments, and then ssh splits the value.
		option = `'UserKnownHostsFile="` + knownHosts + `"'`
	}
	v := variables{
		User: parts.User, Key: key, SSHArgs: "-o " + option, Pins: pins, Checksums: checksums,
		GitHub: "http://" + mirrorAddr + "/github.com", Kubernetes: "http://" + mirrorAddr + "/dl.k8s.io",
		Eviction:    map[string]string{"memory.available": "100Mi", "nodefs.available": "500Mi", "imagefs.available": "500Mi"},
		ImageGC:     100,
		RuntimeArgs: map[string]bool{"restrict_oom_score_adj": true},
	}
	// The lab is the server too, so that a missing image is reported as missing, not as a failed look-up.
	const address = "http://" + registryAddr
	for _, prefix := range registryNames {
		v.Registries = append(v.Registries, registry{prefix, address, []registryMirror{{address, []string{"pull", "resolve"}}}})
	}
	if pins.Helm != "" {
		v.Helm = "http://" + mirrorAddr + "/get.helm.sh"
	}
	if cgroupV1 {
		v.FailCgroupV1, v.IgnorePreflight = new(false), []string{"SystemVerification"}
	}
	return toYAML(v)
}
