// Package catalog has the add-ons that spray knows, each in a file of its own.
package catalog

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// declare declares a variable in the add-ons' section.
func declare[T any](kind vars.Kind[T], name, fallback, help string) *vars.Variable[T] {
	return vars.Declare(spec.AddonVars, kind, name, fallback, help)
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
