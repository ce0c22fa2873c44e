package kubeletconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
)

// InForce returns what a kubelet makes of its file and its flags, without defaults. What cannot be read is left out.
func InForce(file []byte, flags []string) Document {
	d := Document{}
	if data, err := yaml.YAMLToJSON(file); err != nil || json.Unmarshal(data, &d) != nil || d == nil {
		d = Document{}
	}
	delete(d, "kind")
	delete(d, "apiVersion")
	for _, flag := range flags {
		_, value := SplitFlag(flag)
		info, _ := release.KubeletFlag(flag)
		if same, ok := FromFlag(info.Field, value); ok {
			d.Merge(same)
		} else {
			delete(d, info.Field)
		}
	}
	return d
}

// Since returns the fields that old lacks, or has with another value.
func (d Document) Since(old Document) Document {
	changed := maps.Clone(d)
	maps.DeleteFunc(changed, func(name string, value json.RawMessage) bool { return bytes.Equal(value, old[name]) })
	// The kubelet works out these for itself.
	delete(changed, "logging")
	delete(changed, "staticPodURLHeader")
	if d["reservedSystemCPUs"] != nil {
		delete(changed, "kubeReserved")
		delete(changed, "systemReserved")
	}
	return changed
}

// ShownBy says which settings the answer of a kubelet's /configz lacks, or returns nil.
func (d Document) ShownBy(configz []byte) error {
	var answer struct {
		Config Document `json:"kubeletconfig"`
	}
	if err := json.Unmarshal(configz, &answer); err != nil || answer.Config == nil {
		return errors.New("its /configz holds no configuration")
	}
	if found := differences("", encode(d), encode(answer.Config)); len(found) > 0 {
		return errors.New("its /configz shows " + strings.Join(found, ", and "))
	}
	return nil
}

// differences describes where got differs from want. It skips what got has in addition, and zeros, which a kubelet replaces by
// defaults.
func differences(path string, want, got json.RawMessage) (found []string) {
	var wantFields, gotFields Document
	var wantItems, gotItems []json.RawMessage
	switch {
	case json.Unmarshal(want, &wantFields) == nil:
		_ = json.Unmarshal(got, &gotFields) // then it has none of them
		for _, name := range slices.Sorted(maps.Keys(wantFields)) {
			found = append(found, differences(strings.TrimPrefix(path+"."+name, "."), wantFields[name], gotFields[name])...)
		}
		return found
	case json.Unmarshal(want, &wantItems) == nil:
		if len(wantItems) > 0 && (json.Unmarshal(got, &gotItems) != nil || len(gotItems) != len(wantItems)) {
			break
		}
		for i := range wantItems {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), wantItems[i], gotItems[i])...)
		}
		return found
	case sameScalar(strings.Trim(string(want), `"`), strings.Trim(string(got), `"`)):
		return nil
	}
	return []string{fmt.Sprintf("%s as %s, not %s", path, cmp.Or(string(got), "unset"), want)}
}

func sameScalar(want, got string) bool {
	if want == got || want == "" || want == "false" && got == "" {
		return true
	}
	if a, err := time.ParseDuration(want); err == nil {
		if b, err := time.ParseDuration(got); a == 0 || err == nil && a == b {
			return true
		}
	}
	return parseAlike(want, got, resource.ParseQuantity, resource.Quantity.Equal)
}

// Pinning is what one of the kubelet's resource managers has based its saved state on.
// A kubelet does not start on the state of another Pinning.
type Pinning struct {
	// StateFile is a name in the kubelet's directory.
	StateFile        string
	Policy, Reserved string
}

// Pinnings returns the Pinning of the CPU manager, and that of the memory manager.
func (d Document) Pinnings() []Pinning {
	cpu, memory := Pinning{StateFile: "cpu_manager_state", Policy: "none"}, Pinning{StateFile: "memory_manager_state", Policy: "None"}
	c, err := d.Decode()
	if err == nil && c.CPUManagerPolicy == "static" {
		var amount resource.Quantity
		for _, reserved := range []map[string]string{c.KubeReserved, c.SystemReserved} {
			q, _ := resource.ParseQuantity(reserved["cpu"]) // absent is zero
			amount.Add(q)
		}
		// Value rounds up to whole CPUs, as the kubelet does.
		cpu.Policy, cpu.Reserved = c.CPUManagerPolicy, fmt.Sprint(cmp.Or(c.ReservedSystemCPUs, fmt.Sprint(amount.Value(), " CPUs")), c.CPUManagerPolicyOptions)
	}
	if err == nil && c.MemoryManagerPolicy == "Static" {
		memory.Policy, memory.Reserved = c.MemoryManagerPolicy, string(d["reservedMemory"])
	}
	return []Pinning{cpu, memory}
}

// Shrinks reports whether a kubelet would, or might, have less to give to pods with these settings than with old.
func (d Document) Shrinks(old Document) bool {
	now, errNow := d.Decode()
	before, errBefore := old.Decode()
	if errNow != nil || errBefore != nil {
		return errNow == nil // nothing shows that there is as much room as before
	}
	const standardPods = 110
	if cmp.Or(now.MaxPods, standardPods) < cmp.Or(before.MaxPods, standardPods) ||
		now.PodsPerCore > 0 && (before.PodsPerCore == 0 || now.PodsPerCore < before.PodsPerCore) ||
		now.ReservedSystemCPUs != "" && now.ReservedSystemCPUs != before.ReservedSystemCPUs {
		return true
	}
	for name, signal := range map[string]string{"cpu": "", "memory": "memory.available", "ephemeral-storage": "nodefs.available"} {
		amount, percent := withheld(now, name, signal)
		oldAmount, oldPercent := withheld(before, name, signal)
		if amount.Cmp(oldAmount) > 0 || percent > oldPercent {
			return true
		}
	}
	return false
}

// withheld returns how much of a resource pods cannot have: an amount, and a percentage of the capacity on top of that.
func withheld(c *v1beta1.KubeletConfiguration, name, signal string) (amount resource.Quantity, percent float64) {
	threshold, named := c.EvictionHard[signal]
	if !named && (c.EvictionHard == nil || or(c.MergeDefaultEvictionSettings, false)) {
		threshold = map[string]string{"memory.available": "100Mi", "nodefs.available": "10%"}[signal]
	}
	if share, isShare := strings.CutSuffix(threshold, "%"); isShare {
		percent, _ = strconv.ParseFloat(share, 64) // what cannot be read is nothing, here and below
	}
	for _, part := range []string{c.KubeReserved[name], c.SystemReserved[name], threshold} {
		q, _ := resource.ParseQuantity(part)
		amount.Add(q)
	}
	return amount, percent
}
