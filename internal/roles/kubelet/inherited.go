package kubelet

import (
	"encoding/json"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// kubesprayFlags are those that Kubespray gives every kubelet, and that a kubelet of spray's does without.
// A * stands for any value.
var kubesprayFlags = map[string]string{
	"--bootstrap-kubeconfig": "*", "--logtostderr": "true", "--allow-privileged": "true", "--cadvisor-port": "0",
	"--cni-conf-dir": "/etc/cni/net.d", "--cni-bin-dir": "/opt/cni/bin", "--docker-disable-shared-pid": "true",
	"--runtime-cgroups": "*", "--kubelet-cgroups": "*",
	// These act only when the Node is registered, and it keeps what they gave it.
	"--node-labels": "*", "--register-with-taints": "*",
}

// Unreplaced returns those of an inherited kubelet's lost flags for which h's settings have no counterpart.
func Unreplaced(lost []string, h *spec.Host) []string {
	return slices.DeleteFunc(slices.Clone(lost), func(flag string) bool {
		_, value, hasValue := strings.Cut(flag, "=")
		if !hasValue {
			value = "true"
		}
		usual, known := kubesprayFlags[flagName(flag)]
		info, _ := release.KubeletFlag(flagName(flag))
		return value == "" || known && (usual == "*" || usual == value) || info.Field != "" && holds(h.Kubelet.Config, info.Field, value)
	})
}

// holds reports whether the configuration's field, a dotted path, says what a flag's value does.
func holds(config []byte, field, value string) bool {
	found, err := yaml.YAMLToJSON(config)
	for key := range strings.SplitSeq(field, ".") {
		var fields map[string]json.RawMessage
		if err != nil || json.Unmarshal(found, &fields) != nil {
			return false
		}
		found = fields[key]
	}
	text := func(raw json.RawMessage) string { return strings.Trim(string(raw), `"`) }
	var (
		list    []json.RawMessage
		entries map[string]json.RawMessage
		has     []string
	)
	switch {
	case json.Unmarshal(found, &list) == nil:
		for _, item := range list {
			has = append(has, text(item))
		}
	case json.Unmarshal(found, &entries) == nil:
		for key, item := range entries {
			has = append(has, key+"="+text(item), key+"<"+text(item))
		}
	default:
		return text(found) == value
	}
	return !slices.ContainsFunc(strings.Split(value, ","), func(item string) bool { return !slices.Contains(has, item) })
}
