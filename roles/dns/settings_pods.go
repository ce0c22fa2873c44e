package dns

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Pods says how large a workload's pods are, and where they run.
type Pods struct {
	Amounts []Amount
	// NodeSelector is nil unless the inventory gives one. It leaves out the label for Linux, which is always asked for.
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration // besides spray's own
	Affinity     *corev1.Affinity    // in place of spray's own
}

// Amount is one request or limit. Its quantities are written as the API gives them back, and are empty for none.
type Amount struct {
	List, Resource  string // as in a container's resources
	Value, Standard string
	Set             bool
}

// podVariables are those of one workload. All but the selector may be nil.
type podVariables struct {
	cpu, memory, cpuLimit, memoryLimit *vars.Variable[string]
	selector                           *vars.Variable[map[string]string]
	tolerations                        *vars.Variable[[]corev1.Toleration]
	affinity                           *vars.Variable[*corev1.Affinity]
}

// nodeSelector takes a map, and Kubespray's form, which is the text of one.
var nodeSelector = vars.Kind[map[string]string]{Name: vars.Labels.Name, Parse: func(v vars.Value) (map[string]string, error) {
	if text, _ := v.Scalar(); v.IsText() {
		if data, err := yaml.YAMLToJSON([]byte(text)); err == nil {
			v = vars.Value{JSON: data}
		}
	}
	return vars.Labels.Parse(v)
}}

const linuxNodes = "kubernetes.io/os: linux"

var (
	coreDNSPods = podVariables{
		cpu:         vars.Declare(spec.NetworkVars, vars.Quantity, "dns_cpu_requests", "100m", "The CPU request of each CoreDNS pod."),
		memory:      vars.Declare(spec.NetworkVars, vars.Quantity, "dns_memory_requests", "70Mi", "The memory request of each CoreDNS pod."),
		cpuLimit:    vars.Declare(spec.NetworkVars, vars.Quantity, "dns_cpu_limit", "", "The CPU limit of each CoreDNS pod."),
		memoryLimit: vars.Declare(spec.NetworkVars, vars.Quantity, "dns_memory_limit", "300Mi", "The memory limit of each CoreDNS pod."),
		selector:    vars.Declare(spec.NetworkVars, nodeSelector, "coredns_deployment_nodeselector", linuxNodes, "The labels of the nodes on which CoreDNS may run."),
		tolerations: vars.Declare(spec.NetworkVars, vars.Tolerations, "dns_extra_tolerations", "", "More tolerations of CoreDNS's pods."),
		affinity:    vars.Declare(spec.NetworkVars, vars.Affinity, "coredns_affinity", "", "The affinity of CoreDNS's pods. The default keeps them on different nodes."),
	}
	cachePods = podVariables{
		cpu:         vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_cpu_requests", "100m", "The CPU request of each DNS cache pod."),
		memory:      vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_memory_requests", "70Mi", "The memory request of each DNS cache pod."),
		memoryLimit: vars.Declare(spec.NetworkVars, vars.Quantity, "nodelocaldns_memory_limit", "200Mi", "The memory limit of each DNS cache pod."),
		selector: vars.Declare(spec.NetworkVars, nodeSelector, "nodelocaldns_ds_nodeselector", linuxNodes,
			"The labels of the nodes on which the DNS cache runs. Each node of the inventory must have them."),
	}
	autoscalerPods = podVariables{
		cpu:         vars.Declare(spec.NetworkVars, vars.Quantity, "dns_autoscaler_cpu_requests", "20m", "The CPU request of the DNS autoscaler."),
		memory:      vars.Declare(spec.NetworkVars, vars.Quantity, "dns_autoscaler_memory_requests", "10Mi", "The memory request of the DNS autoscaler."),
		selector:    vars.Declare(spec.NetworkVars, nodeSelector, "dns_autoscaler_deployment_nodeselector", linuxNodes, "The labels of the nodes on which the DNS autoscaler may run."),
		tolerations: vars.Declare(spec.NetworkVars, vars.Tolerations, "dns_autoscaler_extra_tolerations", "", "More tolerations of the DNS autoscaler's pod."),
		affinity:    vars.Declare(spec.NetworkVars, vars.Affinity, "dns_autoscaler_affinity", "", "The affinity of the DNS autoscaler's pod."),
	}
)

func (v podVariables) read(r *spec.Reader) (p Pods) {
	p.Amounts = slices.Concat(readAmounts(r, "cpu", v.cpu, v.cpuLimit), readAmounts(r, "memory", v.memory, v.memoryLimit))
	if given, set := v.selector.Lookup(r); set {
		p.NodeSelector = map[string]string{}
		maps.Copy(p.NodeSelector, given)
		maps.DeleteFunc(p.NodeSelector, func(key, value string) bool {
			return value == "linux" && (key == corev1.LabelOSStable || key == "beta."+corev1.LabelOSStable)
		})
	}
	if v.tolerations != nil {
		p.Tolerations = v.tolerations.Get(r)
	}
	if v.affinity != nil {
		p.Affinity = v.affinity.Get(r)
	}
	return p
}

// readAmounts returns the request for one resource, and its limit if that has a variable.
func readAmounts(r *spec.Reader, name string, request, limit *vars.Variable[string]) []Amount {
	read := func(list string, v *vars.Variable[string]) Amount {
		value, set := v.Lookup(r)
		if value != "" {
			value = new(resource.MustParse(value)).String()
		}
		return Amount{List: list, Resource: name, Value: value, Standard: v.Preset, Set: set}
	}
	least := read("requests", request)
	if limit == nil {
		return []Amount{least}
	}
	most := read("limits", limit)
	if most.Value != "" && new(resource.MustParse(least.Value)).Cmp(resource.MustParse(most.Value)) > 0 {
		r.Refuse(fmt.Sprintf("leaves the pods a request of %s, which is above their limit of %s", least.Value, most.Value),
			fmt.Sprintf("set both %s and %s", request.Name, limit.Name), limit, request)
	}
	return []Amount{least, most}
}

// given reports whether the inventory sets anything of them.
func (p Pods) given() bool {
	return p.NodeSelector != nil || p.Tolerations != nil || p.Affinity != nil || slices.ContainsFunc(p.Amounts, func(a Amount) bool { return a.Set })
}

// podFields has the parts of a pod's spec as JSON, for a manifest. Affinity is empty if the inventory gives none.
type podFields struct {
	Resources, NodeSelector, Affinity string
	Tolerations                       []string
}

func (p Pods) fields(c *spec.Cluster) podFields {
	resources := map[string]map[string]string{}
	for _, a := range p.Amounts {
		if a.Value == "" {
			continue
		}
		if resources[a.List] == nil {
			resources[a.List] = map[string]string{}
		}
		resources[a.List][a.Resource] = a.Value
	}
	selector := map[string]string{c.Release.OSLabel: "linux"}
	maps.Copy(selector, p.NodeSelector)
	f := podFields{Resources: asJSON(resources), NodeSelector: asJSON(selector)}
	for _, toleration := range p.Tolerations {
		f.Tolerations = append(f.Tolerations, asJSON(toleration))
	}
	if p.Affinity != nil {
		f.Affinity = asJSON(p.Affinity)
	}
	return f
}

func asJSON[T any](v T) string { return string(vars.ValueOf(v).JSON) }
