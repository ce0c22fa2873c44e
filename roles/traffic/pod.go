package traffic

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// probeLabel is on the test pods.
const probeLabel = layout.MarkPrefix + "probe"

// errNoTestPod says that the API or the kubelet does not admit the pod, as on a full node. That tells nothing of the network.
var errNoTestPod = errors.New("no test pod can be used")

// withTestPod makes a pod on h, waits until it has an address, calls use with it, and deletes it.
func withTestPod(ctx context.Context, api *kube.API, h *spec.Host, timeout time.Duration, use func(*corev1.Pod) error) (err error) {
	pod, err := createTestPod(ctx, api, h)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeTestPods(ctx, api, h)) }()
	if pod, err = awaitAddress(ctx, api, pod, timeout); err != nil {
		return err
	}
	return use(pod)
}

// createTestPod makes a pod on h, in place of any that an interrupted run has left, which would stop a drain.
// A pod gets its address before its container starts, so no image is pulled for it.
func createTestPod(ctx context.Context, api *kube.API, h *spec.Host) (pod *corev1.Pod, err error) {
	if err = removeTestPods(ctx, api, h); err == nil {
		err = kube.Retry(ctx, "a test pod", func(ctx context.Context) (err error) {
			pod, err = api.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, testPod(h), metav1.CreateOptions{})
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoTestPod, err)
	}
	return pod, nil
}

func removeTestPods(ctx context.Context, api *kube.API, h *spec.Host) error {
	return kube.Retry(context.WithoutCancel(ctx), "the deletion of a test pod", func(ctx context.Context) error {
		return api.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{
			LabelSelector: probeLabel, FieldSelector: fields.OneTermEqualSelector("spec.nodeName", h.NodeName).String(),
		})
	})
}

// awaitAddress returns the pod as it is once it has an address.
func awaitAddress(ctx context.Context, api *kube.API, pod *corev1.Pod, timeout time.Duration) (live *corev1.Pod, _ error) {
	err := engine.Await(ctx, "a new pod to get an address", timeout, func(ctx context.Context) (err error) {
		switch live, err = api.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); {
		case err != nil:
			return err
		case live.Status.Phase == corev1.PodFailed:
			return engine.Permanent(fmt.Errorf("%w: %s", errNoTestPod, live.Status.Message))
		case live.Status.PodIP == "":
			return errors.New(lastWarning(ctx, api, live))
		}
		return nil
	})
	return live, err
}

func testPod(h *spec.Host) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "spray-v1-probe-", Labels: map[string]string{probeLabel: "true"}},
		Spec: corev1.PodSpec{
			NodeName: h.NodeName, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "pause", Image: h.Runtime.Pause, ImagePullPolicy: corev1.PullNever,
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(65535)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// lastWarning returns why a pod has no address, as far as its events tell.
func lastWarning(ctx context.Context, api *kube.API, pod *corev1.Pod) string {
	events, err := api.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.Set{"involvedObject.name": pod.Name, "type": corev1.EventTypeWarning}.String(),
	})
	if err != nil || len(events.Items) == 0 {
		return "it has none yet"
	}
	return events.Items[len(events.Items)-1].Message
}
