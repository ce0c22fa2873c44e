package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
)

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
func (h hostReader) keptFields(defaults, given []kubeletField) kubeletconfig.Document {
	has := h.seen.Kept[h.Name]
	kept, standard := kubeletconfig.Document{}, kubeletconfig.Document{}
	maps.Copy(kept, has.Kubelet)
	for _, f := range defaults {
		standard[f.name] = f.value.json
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
		case slices.Contains(neverKept, name), slices.ContainsFunc(given, func(f kubeletField) bool { return f.name == name }):
		case name == "address" && (h.isSet(kubeletAddress.declaration) || !isUnspecified(raw)):
		case len(faults) > 0 || !span.Has(h.Release.Kubernetes):
			if string(raw) != string(null) {
				h.record(h.warnings, Problem{Cause: fmt.Sprintf("the kubelet's %s is not kept, since Kubernetes %s does not take it", name, h.Release.Kubernetes.Line())})
			}
		case len(settings.Changes("", settings.From(merged), settings.From(kubeletconfig.Document{name: orNull(standard[name])}))) > 0:
			continue
		}
		delete(kept, name)
	}
	h.dropRemovedGates(kept)
	return kept
}

func orNull(raw json.RawMessage) json.RawMessage {
	if raw == nil {
		return null
	}
	return raw
}

func isUnspecified(raw json.RawMessage) bool {
	var address netip.Addr
	return json.Unmarshal(raw, &address) == nil && address.IsUnspecified()
}

// dropRemovedGates takes out the feature gates that would keep this version from starting.
func (h hostReader) dropRemovedGates(kept kubeletconfig.Document) {
	var gates map[string]bool
	if json.Unmarshal(kept["featureGates"], &gates) != nil || len(gates) == 0 {
		return
	}
	maps.DeleteFunc(gates, func(name string, on bool) bool {
		return slices.ContainsFunc(h.Release.CheckFeatureGates(map[string]bool{name: on}), func(p release.Problem) bool { return p.Fatal })
	})
	if kept["featureGates"] = valueOf(gates).json; len(gates) == 0 {
		delete(kept, "featureGates")
	}
}

// keptAmounts returns what the kubelet has reserved under its earlier installer, and whether that is known.
// Asking for the reservation's cgroup gives up a reservation of nothing.
func (h hostReader) keptAmounts(res reservation) (amounts map[string]string, known bool) {
	has := h.seen.Kept[h.Name]
	raw, known := has.Kubelet[res.field]
	if has.KubeletInForce != nil {
		raw, known = has.KubeletInForce[res.field], true
	}
	amounts = settings.From(orNull(raw))
	return amounts, known && (len(amounts) > 0 || !res.enabled.get(h.reader))
}
