package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/suggest"
)

// KubeletFlagInfo describes one of the kubelet's flags.
type KubeletFlagInfo struct {
	Span
	// Field is the dotted path of the configuration field that means the same, or "".
	// KubeletField says from when it exists.
	Field string
}

var (
	kubeletFieldAdded = minorsByName(kubeletFieldsAdded)
	kubeletFlags      = func() map[string]KubeletFlagInfo {
		flags := map[string]KubeletFlagInfo{}
		for _, group := range kubeletFlagGroups {
			for entry := range strings.FieldsSeq(group.names) {
				name, field, _ := strings.Cut(entry, "=")
				flags[name] = KubeletFlagInfo{group.span, field}
			}
		}
		return flags
	}()
	kubeletFlagSuccessors = map[string]string{
		"experimental-bootstrap-kubeconfig":      "--bootstrap-kubeconfig",
		"experimental-fail-swap-on":              "--fail-swap-on",
		"experimental-kernel-memcg-notification": "--kernel-memcg-notification",
	}
)

// KubeletFlag looks up a flag, with or without its dashes and value.
func KubeletFlag(name string) (KubeletFlagInfo, bool) {
	info, known := kubeletFlags[flagName(name)]
	return info, known
}

// KubeletField looks up a top-level field of KubeletConfiguration, or the first element of a dotted path.
func KubeletField(name string) (Span, bool) {
	top, _, _ := strings.Cut(name, ".")
	added, known := kubeletFieldAdded[top]
	return Span{Added: added}, known
}

// CheckKubeletFlags checks a user's flags against this minor. An element may hold
// one word or several: "--v=2", "--v 2", or "--v" followed by "2".
func (r Release) CheckKubeletFlags(args []string) []Problem {
	var problems []Problem
	words := strings.Fields(strings.Join(args, " "))
	for i, word := range words {
		// Other words are values; so is a negative number.
		if !strings.HasPrefix(word, "--") {
			continue
		}
		name := flagName(word)
		_, value, hasValue := strings.Cut(word, "=")
		if !hasValue && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
			value = words[i+1]
		}
		problems = append(problems, r.checkKubeletFlag(name, value)...)
	}
	return problems
}

func (r Release) checkKubeletFlag(name, value string) []Problem {
	flag := "--" + name
	info, known := kubeletFlags[name]
	if !known {
		if meant := suggest.Nearest(name, maps.Keys(kubeletFlags)); meant != "" {
			return []Problem{{flag, fmt.Sprintf("the kubelet has no flag %s: did you mean --%s?", flag, meant), true}}
		}
		// The kubelet hides some flags from its help, so the table may lack one.
		return []Problem{{flag, fmt.Sprintf("%s is no kubelet flag that spray knows, and a kubelet does not start with one that it lacks: check the name", flag), false}}
	}
	switch {
	case !info.Has(r.Kubernetes):
		return info.check(r.Kubernetes, flag, "the kubelet flag "+flag, replaceWith(kubeletFlagSuccessors[name]))
	case name == "feature-gates":
		return r.checkGatesFlag(value)
	case name == "node-labels":
		return r.checkNodeLabels(value)
	}
	return nil
}

// selfLabels are the Kubernetes-owned labels that a kubelet may still set on its own Node.
var selfLabels = strings.Fields(`
	kubernetes.io/arch kubernetes.io/hostname kubernetes.io/os topology.kubernetes.io/region topology.kubernetes.io/zone
	beta.kubernetes.io/arch beta.kubernetes.io/instance-type beta.kubernetes.io/os
	failure-domain.beta.kubernetes.io/region failure-domain.beta.kubernetes.io/zone`)

// kubeletMayLabel reports whether this minor's kubelet starts with the key in --node-labels.
// Any other label has to be set through the API.
func (r Release) kubeletMayLabel(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	under := func(parent string) bool { return prefixed && strings.HasSuffix("."+domain, "."+parent) }
	return !r.Kubernetes.AtLeast(1, 16) || (!under("kubernetes.io") && !under("k8s.io")) ||
		under("kubelet.kubernetes.io") || under("node.kubernetes.io") || slices.Contains(selfLabels, key)
}

func (r Release) checkNodeLabels(value string) []Problem {
	var problems []Problem
	for _, label := range commaList(value) {
		if key, _, _ := strings.Cut(label, "="); !r.kubeletMayLabel(key) {
			problems = append(problems, Problem{"--node-labels", fmt.Sprintf(
				"the kubelet of Kubernetes %s does not start with %s in --node-labels: set that label through the API", r.Kubernetes.Line(), key), true})
		}
	}
	return problems
}

// CheckKubeletFields checks the names of a user's top-level configuration fields against
// this minor. A kubelet logs a field that it lacks and carries on without the setting.
func (r Release) CheckKubeletFields(fields []string) []Problem {
	var problems []Problem
	for _, field := range fields {
		span, known := KubeletField(field)
		if known && span.Has(r.Kubernetes) {
			continue
		}
		var message string
		if known {
			message = fmt.Sprintf("Kubernetes %s lacks the kubelet field %s, which came with 1.%d: %s",
				r.Kubernetes.Line(), field, span.Added, replaceWith(r.kubeletFlagFor(field)))
		} else if meant := suggest.Nearest(field, maps.Keys(kubeletFieldAdded)); meant != "" {
			message = fmt.Sprintf("the kubelet has no field %s: did you mean %s?", field, meant)
		} else if flag, isFlag := KubeletFlag(field); isFlag && flag.Field != "" {
			message = fmt.Sprintf("the kubelet has no field %s: did you mean %s?", field, flag.Field)
		} else {
			message = fmt.Sprintf("the kubelet has no field %s and would ignore it: correct or remove it", field)
		}
		problems = append(problems, Problem{field, message, true})
	}
	return problems
}

// kubeletFlagFor names this minor's flag for a field, or returns "".
func (r Release) kubeletFlagFor(field string) string {
	var names []string
	for name, info := range kubeletFlags {
		if info.Field == field && info.Has(r.Kubernetes) {
			names = append(names, "the flag --"+name)
		}
	}
	slices.Sort(names)
	return orList(names)
}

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
