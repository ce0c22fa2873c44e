package spec

import (
	"slices"
	"strings"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
)

// keptFlagsSource stands for a variable in messages about flags that come from the host.
var keptFlagsSource = &declaration{name: "a flag that the kubelet had before spray"}

// derivedFlags follow from the rest of the cluster's settings, so a host's own value is never kept.
var derivedFlags = []string{"cluster-dns", "cluster-domain", "pod-manifest-path", "client-ca-file", "cgroup-driver", "root-dir"}

// keptFlags returns the host's earlier flags that must stay, since the inventory says nothing of them and
// the kubelet would behave differently without them. ended are those of them that this version does not take.
// given are the flags that the kubelet gets anyway, and file is its configuration.
func (h hostReader) keptFlags(given []string, file *kubeletResult) (kept []kubeletFlag, ended []string) {
	earlier := h.seen.KubeletFlags[h.Name]
	if len(earlier) == 0 {
		return nil, nil
	}
	config := kubeletconfig.InForce(file.Config, nil)
	if !file.hasAddress {
		config = kubeletconfig.InForce(file.Config, []string{"--address=" + addressText(h.IP)})
	}
	var needed []string
	for _, flag := range earlier {
		name, value := kubeletconfig.SplitFlag(flag)
		info, _ := release.KubeletFlag(name)
		field, _, _ := strings.Cut(info.Field, ".")
		switch {
		case managedFlags[name] != "", slices.Contains(derivedFlags, name), kubeletconfig.HasFlag(given, name):
			continue
		case file.setBy[field] != nil, name == "address" && h.isSet(kubeletAddress.declaration):
			continue
		// The last of several flags counts, so one that stays needs those after it.
		case !kubeletconfig.HasFlag(needed, name) && (kubeletconfig.IsStock(flag) || config.Holds(flag)):
			continue
		}
		needed = append(needed, flag)
		if name == "feature-gates" {
			var gone []string
			value, gone = h.takenGates(value)
			if ended = append(ended, gone...); value == "" {
				continue
			}
		} else if h.rejectsFlag(flag) {
			ended = append(ended, flag)
			continue
		}
		kept = append(kept, kubeletFlag{name: name, value: value, bare: !strings.Contains(flag, "="), by: keptFlagsSource})
	}
	return kept, ended
}

// takenGates splits the value of --feature-gates into what this version takes, and a flag for each gate that it does not.
func (h hostReader) takenGates(value string) (taken string, ended []string) {
	var gates []string
	for gate := range strings.SplitSeq(value, ",") {
		if flag := "--feature-gates=" + gate; h.rejectsFlag(flag) {
			ended = append(ended, flag)
		} else {
			gates = append(gates, gate)
		}
	}
	return strings.Join(gates, ","), ended
}

// rejectsFlag reports whether this version has removed the flag, or the feature gate in it. One that spray does not know passes.
func (h hostReader) rejectsFlag(flag string) bool {
	_, known := release.KubeletFlag(flag)
	return known && len(h.Release.CheckKubeletFlags([]string{strings.ReplaceAll(flag, " ", "")})) > 0
}
