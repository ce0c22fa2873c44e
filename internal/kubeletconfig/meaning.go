package kubeletconfig

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spray/spray/internal/release"
)

// stockFlags are those that Kubespray gives every kubelet, with the values that a kubelet of spray's can do without.
// nil stands for any value.
var stockFlags = map[string][]string{
	"v": nil, "bootstrap-kubeconfig": nil, "runtime-cgroups": nil, "kubelet-cgroups": nil,
	"logtostderr": {"true"}, "allow-privileged": {"true"}, "cadvisor-port": {"0"}, "docker-disable-shared-pid": {"true"},
	"cni-conf-dir": {"/etc/cni/net.d"}, "cni-bin-dir": {"/opt/cni/bin"},
	// spray chooses between these from the host's resolver.
	"resolv-conf": {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"},
	// These act only when the Node is registered, and it keeps what they gave it.
	"node-labels": nil, "register-with-taints": nil,
}

// IsStock reports whether a kubelet that another installer set up loses no setting with this flag.
func IsStock(flag string) bool {
	name, value := SplitFlag(flag)
	if values, known := stockFlags[name]; known {
		return values == nil || slices.ContainsFunc(values, func(stock string) bool { return sameValue(stock, value) })
	}
	// Templates write empty flags. This one, when empty, turns off what the kubelet does by default.
	return value == "" && name != "enforce-node-allocatable" || release.IsRuntimeFlag(name)
}

// WithImplied adds to a kubelet's flags the one that is implied where it has no configuration file.
// Such a kubelet lets every authenticated client in, and one with a file asks the API.
func WithImplied(flags []string) []string {
	if len(flags) == 0 || HasFlag(flags, "config") || HasFlag(flags, "authorization-mode") {
		return flags
	}
	return append(slices.Clone(flags), "--authorization-mode=AlwaysAllow")
}

// Holds reports whether the document says what the flag does, in any spelling: True is true, and 60s is 1m0s.
// A map may have more keys than the flag names.
func (d Document) Holds(flag string) bool {
	name, value := SplitFlag(flag)
	info, _ := release.KubeletFlag(name)
	setting, ok := FromFlag(info.Field, value)
	return ok && includes(encode(d), encode(setting))
}

func includes(has, want json.RawMessage) bool {
	var hasFields, wantFields Document
	var hasItems, wantItems []json.RawMessage
	switch {
	case has == nil:
		return false
	case json.Unmarshal(want, &wantFields) == nil:
		return json.Unmarshal(has, &hasFields) == nil &&
			!slices.ContainsFunc(slices.Collect(maps.Keys(wantFields)), func(key string) bool { return !includes(hasFields[key], wantFields[key]) })
	case json.Unmarshal(want, &wantItems) == nil:
		return json.Unmarshal(has, &hasItems) == nil && slices.EqualFunc(hasItems, wantItems, includes)
	}
	return sameValue(scalar(has), scalar(want))
}

func scalar(raw json.RawMessage) (text string) {
	if json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

// sameValue reports whether two texts are the same quantity, duration, truth value or text.
func sameValue(a, b string) bool {
	return a == b ||
		parseAlike(a, b, resource.ParseQuantity, resource.Quantity.Equal) ||
		parseAlike(a, b, time.ParseDuration, func(x, y time.Duration) bool { return x == y }) ||
		parseAlike(a, b, strconv.ParseBool, func(x, y bool) bool { return x == y })
}

func parseAlike[T any](a, b string, parse func(string) (T, error), equal func(x, y T) bool) bool {
	x, errA := parse(a)
	y, errB := parse(b)
	return errA == nil && errB == nil && equal(x, y)
}
