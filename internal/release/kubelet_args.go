package release

import (
	"slices"
	"strings"
)

// KubeletSettings are the settings whose spelling depends on the minor. Empty ones are left out.
type KubeletSettings struct {
	// RuntimeEndpoint is the CRI socket's URL. Empty means Docker, where there is a Dockershim.
	RuntimeEndpoint string
	// PauseImage is the sandbox image, which an older kubelet must be told not to collect.
	PauseImage           string
	VolumePluginDir      string
	ProviderID           string
	Taints               []Taint
	AllowedUnsafeSysctls []string
	// AllowCgroupV1 lets the kubelet start on a cgroup v1 host.
	AllowCgroupV1 bool
}

// Taint is a taint to register a Node with.
type Taint struct {
	Key    string `json:"key" yaml:"key"`
	Value  string `json:"value,omitempty" yaml:"value,omitempty"`
	Effect string `json:"effect" yaml:"effect"`
}

// KubeletFields is a fragment of a KubeletConfiguration.
type KubeletFields struct {
	ContainerRuntimeEndpoint string   `json:"containerRuntimeEndpoint,omitempty" yaml:"containerRuntimeEndpoint,omitempty"`
	ProviderID               string   `json:"providerID,omitempty" yaml:"providerID,omitempty"`
	RegisterWithTaints       []Taint  `json:"registerWithTaints,omitempty" yaml:"registerWithTaints,omitempty"`
	AllowedUnsafeSysctls     []string `json:"allowedUnsafeSysctls,omitempty" yaml:"allowedUnsafeSysctls,omitempty"`
	FailCgroupV1             *bool    `json:"failCgroupV1,omitempty" yaml:"failCgroupV1,omitempty"`
}

// KubeletArgs spells the settings for this minor: as a field where there is one, else as a flag.
// The volume plugin directory is always a flag, which is where operators and storage drivers look for it.
func (r Release) KubeletArgs(s KubeletSettings) ([]Flag, KubeletFields) {
	var flags []Flag
	var fields KubeletFields
	flag := func(name, value string) {
		if value != "" {
			flags = append(flags, Flag{name, value})
		}
	}
	// asField reports whether the flag's field exists, and otherwise adds the flag.
	asField := func(name, value string) bool {
		if span, _ := KubeletField(kubeletFlags[name].Field); span.Has(r.Kubernetes) {
			return true
		}
		flag(name, value)
		return false
	}

	if r.Dockershim && s.RuntimeEndpoint == "" {
		flag("network-plugin", "cni")
	} else if r.Dockershim {
		flag("container-runtime", "remote")
	}
	if asField("container-runtime-endpoint", s.RuntimeEndpoint) {
		fields.ContainerRuntimeEndpoint = s.RuntimeEndpoint
	}
	// From 1.29 only the runtime's own pin protects the image.
	if !r.Kubernetes.AtLeast(1, 29) {
		flag("pod-infra-container-image", s.PauseImage)
	}
	if asField("provider-id", s.ProviderID) {
		fields.ProviderID = s.ProviderID
	}
	taints := make([]string, len(s.Taints))
	for i, t := range s.Taints {
		// Before 1.16 the "=" is required even with no value.
		taints[i] = t.Key + "=" + t.Value + ":" + t.Effect
	}
	if asField("register-with-taints", strings.Join(taints, ",")) {
		fields.RegisterWithTaints = s.Taints
	}
	if asField("allowed-unsafe-sysctls", strings.Join(s.AllowedUnsafeSysctls, ",")) {
		fields.AllowedUnsafeSysctls = s.AllowedUnsafeSysctls
	}
	flag("volume-plugin-dir", s.VolumePluginDir)
	if s.AllowCgroupV1 && r.RefusesCgroupV1 {
		fields.FailCgroupV1 = new(false)
	}
	return flags, fields
}

// IsRuntimeFlag reports whether a flag only ties the kubelet to its runtime. KubeletArgs writes
// and drops these as each minor requires, so no setting is lost when an upgrade drops one.
func IsRuntimeFlag(name string) bool {
	return slices.Contains([]string{"container-runtime", "container-runtime-endpoint", "network-plugin", "pod-infra-container-image"}, flagName(name))
}
