package node

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Taint is a Node's taint.
type Taint struct{ Key, Value, Effect string }

var taints = vars.ListOf("a list of key=value:Effect", vars.ScalarOf("key=value:Effect, with the effect NoSchedule, PreferNoSchedule or NoExecute", func(s string) (Taint, bool) {
	pair, effect, _ := strings.Cut(s, ":")
	key, value, _ := strings.Cut(pair, "=")
	return Taint{key, value, effect}, len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0 &&
		slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect)
}))

var (
	nodeLabels = vars.Declare(spec.HostVars, vars.Labels, "node_labels", "", "Labels of the Node.")
	nodeTaints = vars.Declare(spec.HostVars, taints, "node_taints", "", "Taints of the Node.")
)

// Settings are what a Node is given.
type Settings struct {
	Labels map[string]string
	Taints []Taint
}

// Role keeps each host's Node.
type Role struct{}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, _ *spec.Cluster) {
	for _, h := range r.Nodes() {
		s := spec.SetPart(h.Host, Settings{Labels: nodeLabels.Get(h), Taints: nodeTaints.Get(h)})
		for i, t := range s.Taints {
			if slices.ContainsFunc(s.Taints[:i], func(o Taint) bool { return o.Key == t.Key && o.Effect == t.Effect }) {
				h.Refuse(fmt.Sprintf("has %s twice with the effect %s", t.Key, t.Effect), "keep one", nodeTaints)
			}
		}
	}
}

// Of returns the settings of h's Node.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }
