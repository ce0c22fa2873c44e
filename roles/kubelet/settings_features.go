package kubelet

import (
	"cmp"
	"net"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// thresholds takes a map, or the form of the kubelet's flag.
var thresholds = vars.Kind[map[string]string]{Name: "a map of signal to threshold", Parse: func(v vars.Value) (map[string]string, error) {
	if text, _ := v.Scalar(); v.Unfolded().IsText() && strings.Contains(text, "<") {
		pairs := map[string]string{}
		for item := range strings.SplitSeq(text, ",") {
			signal, threshold, _ := strings.Cut(item, "<")
			pairs[signal] = threshold
		}
		v = vars.ValueOf(pairs)
	}
	return vars.MapOf("a map of signal to threshold", vars.Word, vars.Word).Parse(v)
}}

var (
	planeEviction = vars.Declare(spec.KubeletVars, thresholds, "eviction_hard_control_plane", "",
		"Sets `evictionHard` on control planes, in place of `eviction_hard`. Naming one signal drops the defaults of the others.")
	swapBehavior = vars.Declare(spec.KubeletVars, vars.OneOf("LimitedSwap", "NoSwap", "UnlimitedSwap"), "kubelet_swap_behavior", "LimitedSwap",
		"Sets `memorySwap.swapBehavior` with `kubelet_fail_swap_on: false`. The default applies only with cgroup v2, and from 1.30 or with the feature gate `NodeSwap`.")
	tracingOn       = vars.Declare(spec.KubeletVars, vars.Boolean, "kubelet_tracing", "false", "Has the kubelet send traces to an OpenTelemetry collector. Needs Kubernetes 1.25.")
	tracingEndpoint = vars.Declare(spec.KubeletVars, vars.TextWhere("a host and a port", func(s string) bool {
		_, _, err := net.SplitHostPort(s)
		return err == nil || strings.HasPrefix(s, "unix:")
	}), "kubelet_tracing_endpoint", "[::]:4317", "The collector of `kubelet_tracing`, which takes OTLP over gRPC without TLS.")
	tracingRate = vars.Declare(spec.KubeletVars, vars.Between("a number up to 1000000", 0, 1_000_000), "kubelet_tracing_sampling_rate_per_million", "100",
		"How many spans in a million `kubelet_tracing` sends.")
	wantedUnits = vars.Declare(spec.KubeletVars, vars.ListOf("a list of units", vars.Matching("a unit such as rpc-statd.service", `[\w:.@\\-]*[\w:.@-]`)),
		"kubelet_systemd_wants_dependencies", "", "More units that systemd starts together with the kubelet.")
)

// gateIsOn reports whether the kubelet has a feature gate that is on by default from that minor.
func (h reader) gateIsOn(name string, fromMinor int) bool {
	gates, _ := h.Gates(kubeletGates)
	extra, _ := vars.FeatureGates.Parse(kubeletExtra.Get(h)["featureGates"]) // the file's own check reports a fault
	for _, given := range []map[string]bool{extra, gates} {
		if on, set := given[name]; set {
			return on
		}
	}
	return h.Release.Kubernetes.AtLeast(1, fromMinor)
}

// swap returns the value of memorySwap, which is blank where the kubelet is to have none.
func (h reader) swap() vars.Value {
	behavior, set := swapBehavior.Lookup(h)
	if fails, _ := failOnSwap.Read(h); !fails.Is("false") {
		return vars.Value{}
	}
	var cause, fix string
	switch modern := h.Release.Kubernetes.AtLeast(1, 30); {
	case !h.gateIsOn("NodeSwap", 30):
		if behavior == "NoSwap" { // as such a kubelet behaves anyway
			return vars.Value{}
		}
		cause, fix = "needs the feature gate NodeSwap, which is off", "turn the gate on, or remove this"
	case behavior == "UnlimitedSwap" && modern, behavior == "NoSwap" && !modern:
		cause = "is not a value that Kubernetes " + h.Release.Kubernetes.Line() + " takes"
	case behavior == "LimitedSwap" && modern && h.Facts != nil && !h.Facts.CgroupV2:
		cause, fix = "needs cgroup v2, without which the kubelet does not start", "boot the host with systemd.unified_cgroup_hierarchy=1, or set NoSwap"
	case set || h.Facts == nil || h.Facts.CgroupV2:
		return vars.ValueOf(map[string]string{"swapBehavior": behavior})
	}
	if set && h.KnowsVersion() {
		h.Refuse(cause, cmp.Or(fix, "set LimitedSwap"), swapBehavior)
	}
	return vars.Value{}
}

// tracing returns the value of that field, and whether the inventory decides it. Null takes away a kept one.
func (h reader) tracing() (_ vars.Value, stated bool) {
	on, stated := tracingOn.Lookup(h)
	if !on {
		return vars.Value{JSON: null}, stated
	}
	if h.Release.Kubernetes.AtLeast(1, 25) && !h.gateIsOn("KubeletTracing", 27) && h.KnowsVersion() {
		h.Refuse("needs the feature gate KubeletTracing, which is off", "turn the gate on, or set false", tracingOn)
	}
	return vars.ValueOf(map[string]vars.Value{"endpoint": vars.ValueOf(tracingEndpoint.Get(h)), "samplingRatePerMillion": vars.ValueOf(tracingRate.Get(h))}), true
}
