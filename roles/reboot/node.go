package reboot

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
)

// Reported returns the step that waits until what the API says of a node and its DaemonSets' pods
// is from after the reboot. A quick host is back before anything has noticed that it was gone.
func Reported(api *kube.API, name string, timeout time.Duration) engine.Step {
	return engine.Until("the kubelet to report from the new boot", timeout, func(ctx context.Context, host engine.Observer) error {
		state, err := Observe(ctx, host)
		if err != nil {
			return err
		}
		node, err := api.Node(ctx, name)
		if err != nil {
			return err
		}
		if node.Status.NodeInfo.BootID != state.BootID {
			return errors.New("its node still has the old boot ID")
		}
		pods, err := api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
		if err != nil {
			return err
		}
		for i := range pods.Items {
			if pod := &pods.Items[i]; stale(pod, state.Asked) {
				return fmt.Errorf("the pod %s/%s has not started again", pod.Namespace, pod.Name)
			}
		}
		return nil
	})
}

// stale reports whether a DaemonSet's pod passes for ready by a container that the reboot has ended.
func stale(pod *corev1.Pod, asked time.Time) bool {
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "DaemonSet" || kube.PodProblem(pod) != nil {
		return false
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil && !c.State.Running.StartedAt.After(asked) {
			return true
		}
	}
	return false
}
