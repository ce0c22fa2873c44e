package network

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Resources is the four variables that size one of a plugin's containers.
type Resources struct {
	requests, limits map[corev1.ResourceName]*vars.Variable[string]
}

// ResourceVars declares key_cpu_requests, key_memory_requests, key_cpu_limit and key_memory_limit, with these defaults.
func ResourceVars(key, what, cpu, memory, cpuLimit, memoryLimit string) Resources {
	declare := func(suffix, noun, fallback string) *vars.Variable[string] {
		return vars.Declare(spec.PluginVars, vars.Quantity, key+"_"+suffix, fallback,
			fmt.Sprintf("The %s of %s; 0 is none. While none of its four variables is set, it keeps those of its manifest.", noun, what))
	}
	type byName = map[corev1.ResourceName]*vars.Variable[string]
	return Resources{
		byName{corev1.ResourceCPU: declare("cpu_requests", "CPU request", cpu), corev1.ResourceMemory: declare("memory_requests", "memory request", memory)},
		byName{corev1.ResourceCPU: declare("cpu_limit", "CPU limit", cpuLimit), corev1.ResourceMemory: declare("memory_limit", "memory limit", memoryLimit)},
	}
}

// Get returns the container's resources, or nil if the inventory sets none. A default gives way where it would conflict with a value that is set.
func (v Resources) Get(r *spec.Reader) *corev1.ResourceRequirements {
	all, anySet := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}, false
	for name, requestVar := range v.requests {
		limitVar := v.limits[name]
		request, limit := resource.MustParse(requestVar.Get(r)), resource.MustParse(limitVar.Get(r))
		requested, limited := r.IsSet(requestVar), r.IsSet(limitVar)
		switch anySet = anySet || requested || limited; {
		case limit.IsZero() || request.Cmp(limit) <= 0:
		case !limited:
			limit = request
		case !requested:
			request = limit
		default:
			r.Refuse(fmt.Sprintf("is %s, above the limit of %s", &request, &limit), "lower it, or raise "+limitVar.Name, requestVar, limitVar)
		}
		if !request.IsZero() {
			all.Requests[name] = request
		}
		if !limit.IsZero() {
			all.Limits[name] = limit
		}
	}
	return vars.If(anySet, &all, nil)
}
