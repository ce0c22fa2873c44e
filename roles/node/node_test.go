package node

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// decorated decorates the node at a minor, and wants that a second time changes nothing.
func decorated(t *testing.T, node *corev1.Node, minor int, h spec.Host, want string) {
	t.Helper()
	r, err := release.For(release.Version{Major: 1, Minor: minor})
	if err != nil {
		t.Fatal(err)
	}
	setLabelsAndTaints(node, &spec.Cluster{Release: r}, &h)
	if got := describe(node); got != want {
		t.Errorf("at 1.%d:\n%swant\n%s", minor, got, want)
	}
	again := node.DeepCopy()
	if setLabelsAndTaints(again, &spec.Cluster{Release: r}, &h); !reflect.DeepEqual(again, node) {
		t.Errorf("a second run changes\n%v\nto\n%v", node, again)
	}
}

func TestOnlySpraysOwnLabelsAndTaintsAreRemoved(t *testing.T) {
	node := &corev1.Node{}
	node.Labels = map[string]string{"theirs": "x"}
	node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoExecute}}

	var h spec.Host
	s := spec.SetPart(&h, Settings{Labels: map[string]string{"zone": "a", "disk": "ssd"}, Taints: []Taint{{Key: "gpu", Value: "a", Effect: "NoSchedule"}}})
	decorated(t, node, 34, h, "label disk=ssd\nlabel theirs=x\nlabel zone=a\ntaint gpu:NoExecute\ntaint gpu=a:NoSchedule\n")

	s.Labels, s.Taints[0].Value = map[string]string{"zone": "b"}, "b"
	decorated(t, node, 34, h, "label theirs=x\nlabel zone=b\ntaint gpu:NoExecute\ntaint gpu=b:NoSchedule\n")
	decorated(t, node, 34, spec.Host{}, "label theirs=x\ntaint gpu:NoExecute\n")

	node.Labels["zone"] = "now theirs"
	decorated(t, node, 34, spec.Host{}, "label theirs=x\nlabel zone=now theirs\ntaint gpu:NoExecute\n")
}

func TestAControlPlaneFollowsTheRenamingOfItsRole(t *testing.T) {
	const master, plane = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"
	label := func(key string) string { return "label " + key + "=\n" }
	taint := func(key string) string { return "taint " + key + ":NoSchedule\n" }
	node, h := &corev1.Node{}, spec.Host{Machine: spec.Machine{ControlPlane: true}}
	decorated(t, node, 19, h, label(master)+taint(master))
	decorated(t, node, 20, h, label(plane)+label(master)+taint(master))
	decorated(t, node, 24, h, label(plane)+taint(master)+taint(plane))
	decorated(t, node, 25, h, label(plane)+taint(plane))
	h.Worker = true
	decorated(t, node, 25, h, label(plane))
}
