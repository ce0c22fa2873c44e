// Package catalog has the add-ons that spray knows, each in a file of its own.
package catalog

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// declare declares a variable in the add-ons' section.
func declare[T any](kind vars.Kind[T], name, fallback, help string) *vars.Variable[T] {
	return vars.Declare(spec.AddonVars, kind, name, fallback, help)
}

// The kinds that several add-ons' variables have.
var (
	textMap         = vars.MapOf("a map of text", vars.Text, vars.Verbatim)
	flagMap         = vars.MapOf("a map of flag to value", vars.FlagName, vars.Argument)
	reclaimPolicies = vars.OneOf("Delete", "Retain")
	accessModes     = vars.OneOf("ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany", "ReadWriteOncePod")
)

// setFlags returns the edit that gives a container those flags.
func setFlags(flags map[string]string) func(*corev1.Container) {
	return func(c *corev1.Container) {
		for _, flag := range slices.Sorted(maps.Keys(flags)) {
			addon.SetFlag(c, flag, flags[flag])
		}
	}
}

func putStorageClass(o *addon.Objects, name string, class storagev1.StorageClass) {
	addon.Put(o, addon.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: name}, class)
}

// reclaiming returns a StorageClass's reclaim policy. Its default is Delete.
func reclaiming(policy string) *corev1.PersistentVolumeReclaimPolicy {
	return new(corev1.PersistentVolumeReclaimPolicy(cmp.Or(policy, "Delete")))
}

// amounts returns a list of CPU and memory, without those that are empty.
func amounts(cpu, memory string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range map[corev1.ResourceName]string{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory} {
		if q, err := resource.ParseQuantity(amount); err == nil {
			list[name] = q
		}
	}
	return list
}

// placement says where a workload's pods may run. What is nil stays as the publisher has it.
type placement struct {
	selector    map[string]string
	tolerations []corev1.Toleration
	affinity    *corev1.Affinity
}

func (p placement) apply(pod *corev1.PodSpec) {
	if p.selector != nil {
		pod.NodeSelector = p.selector
	}
	pod.Tolerations = append(pod.Tolerations, p.tolerations...)
	pod.Affinity = cmp.Or(p.affinity, pod.Affinity)
}
