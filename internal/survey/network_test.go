package survey

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAnothersNetworkIsAwaitedOnceItWorks(t *testing.T) {
	ready := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	for name, c := range map[string]struct {
		live Live
		want bool
	}{
		"no cluster yet":              {Live{}, false},
		"the node was Ready":          {Live{Nodes: map[string]*corev1.Node{"a": ready}}, true},
		"another was, by hand":        {Live{Nodes: map[string]*corev1.Node{"b": ready}}, false},
		"another was, by a DaemonSet": {Live{Nodes: map[string]*corev1.Node{"b": ready}, pluginPods: true}, true},
		"the DaemonSet never started": {Live{Nodes: map[string]*corev1.Node{"a": {}, "b": {}}, pluginPods: true}, false},
	} {
		if got := c.live.Connects("a"); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}
