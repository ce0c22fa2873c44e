package kubeletconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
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
		_, value, hasValue := strings.Cut(flag, "=")
		if !hasValue {
			value = "true"
		}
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

// differences passes over what got has in addition, and over zeros, which a kubelet replaces by its defaults.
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
	a, errA := resource.ParseQuantity(want)
	b, errB := resource.ParseQuantity(got)
	return errA == nil && errB == nil && a.Cmp(b) == 0
}

// Pinning is what one of the kubelet's resource managers has based its saved state on.
// A kubelet does not start on the state of another Pinning.
type Pinning struct {
	// StateFile is a name in the kubelet's directory.
	StateFile        string
	Policy, Reserved string
}

// Pinnings returns that of the CPU manager, and that of the memory manager.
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
