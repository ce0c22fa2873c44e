package kubelet

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// keptFlagsSource stands for a variable in messages about flags that come from the host.
var keptFlagsSource = &vars.Declaration{Name: "a flag that the kubelet had before spray"}

// derivedFlags follow from the rest of the cluster's settings, so a host's own value is never kept.
var derivedFlags = []string{"cluster-dns", "cluster-domain", "pod-manifest-path", "client-ca-file", "cgroup-driver", "root-dir"}

// keptFlags returns the host's earlier flags that must stay, since the inventory says nothing of them and
// the kubelet would behave differently without them. ended are those of them that this version does not take.
// given are the flags that the kubelet gets anyway, and file is its configuration.
func (h reader) keptFlags(given []string, file *checkedConfig) (kept []customFlag, ended []string) {
	earlier := h.Seen.KubeletFlags[h.Name]
	if len(earlier) == 0 {
		return nil, nil
	}
	config := kubeletconfig.InForce(file.Config, nil)
	if !file.hasAddress {
		config = kubeletconfig.InForce(file.Config, []string{"--address=" + spec.AddressText(h.IP)})
	}
	var needed []string
	for _, flag := range earlier {
		name, value := kubeletconfig.SplitFlag(flag)
		info, _ := release.KubeletFlag(name)
		field, _, _ := strings.Cut(info.Field, ".")
		switch {
		case managedFlags[name] != "", slices.Contains(derivedFlags, name), kubeletconfig.HasFlag(given, name):
			continue
		case file.setBy[field] != nil, name == "address" && h.IsSet(kubeletAddress):
			continue
		// The last of several flags counts, so one that stays needs those after it.
		case !kubeletconfig.HasFlag(needed, name) && (kubeletconfig.IsStock(flag) || config.Holds(flag)):
			continue
		}
		needed = append(needed, flag)
		if name == "feature-gates" {
			var gone []string
			value, gone = h.splitGates(value)
			if ended = append(ended, gone...); value == "" {
				continue
			}
		} else if h.rejectsFlag(flag) {
			ended = append(ended, flag)
			continue
		}
		kept = append(kept, customFlag{name: name, value: value, bare: !strings.Contains(flag, "="), by: keptFlagsSource})
	}
	return kept, ended
}

// splitGates splits the value of --feature-gates into what this version takes, and a flag for each gate that it does not.
func (h reader) splitGates(value string) (taken string, ended []string) {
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
func (h reader) rejectsFlag(flag string) bool {
	_, known := release.KubeletFlag(flag)
	return known && len(h.Release.CheckKubeletFlags([]string{strings.ReplaceAll(flag, " ", "")})) > 0
}

var (
	// neverKept are the fields that the rest of the host's set-up depends on.
	neverKept = []string{"staticPodPath", "cgroupDriver", "clusterDomain", "clusterDNS", "resolvConf", "containerRuntimeEndpoint",
		"failCgroupV1", "healthzPort", "healthzBindAddress", "rotateCertificates"}
	// neverAbsent are those that spray writes although a kubelet ran without them, since they say who may use it.
	neverAbsent = []string{"authentication", "authorization", "readOnlyPort"}
)

var null = json.RawMessage("null")

// keptFields returns the fields that the kubelet keeps from its earlier installer: those that
// differ from spray's defaults, and that the inventory does not give.
func (h reader) keptFields(defaults, given []configField) kubeletconfig.Document {
	has := h.Seen.Kept[h.Name]
	kept, standard := kubeletconfig.Document{}, kubeletconfig.Document{}
	maps.Copy(kept, has.Kubelet)
	for _, f := range defaults {
		standard[f.name] = f.value.JSON
		if has.KubeletInForce != nil && has.KubeletInForce[f.name] == nil && !slices.Contains(neverAbsent, f.name) {
			kept[f.name] = null
		}
	}
	for _, res := range reservations {
		delete(kept, res.field) // they are kept amount by amount
	}
	for name, raw := range kept {
		merged := kubeletconfig.Document{name: standard[name]}
		span, _ := release.KubeletField(name)
		switch faults := merged.Merge(kubeletconfig.Document{name: raw}); {
		case slices.Contains(neverKept, name), slices.ContainsFunc(given, func(f configField) bool { return f.name == name }):
		case name == "address" && (h.IsSet(kubeletAddress) || !isUnspecified(raw)):
		case len(faults) > 0 || !span.Has(h.Release.Kubernetes):
			if string(raw) != string(null) {
				h.Add(h.Warnings, vars.Problem{Cause: fmt.Sprintf("the kubelet's %s is not kept, since Kubernetes %s does not take it", name, h.Release.Kubernetes.Line())})
			}
		case len(settings.Changes("", settings.From(merged), settings.From(kubeletconfig.Document{name: standard[name]}))) > 0:
			continue
		}
		delete(kept, name)
	}
	h.dropRemovedGates(kept)
	return kept
}

func isUnspecified(raw json.RawMessage) bool {
	var address netip.Addr
	return json.Unmarshal(raw, &address) == nil && address.IsUnspecified()
}

// dropRemovedGates takes out the feature gates that would keep this version from starting.
func (h reader) dropRemovedGates(kept kubeletconfig.Document) {
	var gates map[string]bool
	if json.Unmarshal(kept["featureGates"], &gates) != nil || len(gates) == 0 {
		return
	}
	maps.DeleteFunc(gates, func(name string, on bool) bool {
		return slices.ContainsFunc(h.Release.CheckFeatureGates(map[string]bool{name: on}), func(p release.Problem) bool { return p.Fatal })
	})
	if kept["featureGates"] = vars.ValueOf(gates).JSON; len(gates) == 0 {
		delete(kept, "featureGates")
	}
}

// keptAmounts returns what the kubelet has reserved under its earlier installer, and whether that is known.
// Asking for the reservation's cgroup gives up a reservation of nothing.
func (h reader) keptAmounts(res reservation) (amounts map[string]string, known bool) {
	has := h.Seen.Kept[h.Name]
	raw, known := has.Kubelet[res.field]
	if has.KubeletInForce != nil {
		raw, known = has.KubeletInForce[res.field], true
	}
	amounts = settings.From(raw)
	return amounts, known && (len(amounts) > 0 || !res.enabled.Get(h))
}
