package traffic

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// probeLabel is on the pods that TestPod makes.
const probeLabel = layout.MarkPrefix + "probe"

// ErrNoTestPod says that the API or the kubelet does not admit the pod, as on a full node. That tells nothing of the network.
var ErrNoTestPod = errors.New("a test pod is not admitted")

// TestPod makes a pod on h, waits until it has an address, calls use with that, and deletes the pod.
// A pod gets its address before its container starts, so no image is pulled for it.
func TestPod(ctx context.Context, api *kube.API, h *spec.Host, timeout time.Duration, use func(address string) error) (err error) {
	pods := api.CoreV1().Pods(metav1.NamespaceSystem)
	// It also takes those that an interrupted run has left, which would stop a drain.
	remove := func(ctx context.Context) error {
		return pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{
			LabelSelector: probeLabel, FieldSelector: fields.OneTermEqualSelector("spec.nodeName", h.NodeName).String(),
		})
	}
	var pod *corev1.Pod
	err = kube.Retry(ctx, "a test pod", func(ctx context.Context) (err error) {
		if err = remove(ctx); err == nil {
			pod, err = pods.Create(ctx, testPod(h), metav1.CreateOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoTestPod, err)
	}
	defer func() {
		if failed := kube.Retry(context.WithoutCancel(ctx), "the deletion of a test pod", remove); failed != nil {
			err = errors.Join(err, failed)
		}
	}()
	var address string
	err = engine.Await(ctx, "a new pod to get an address", timeout, func(ctx context.Context) error {
		live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case live.Status.Phase == corev1.PodFailed:
			return engine.Permanent(fmt.Errorf("%w: %s", ErrNoTestPod, live.Status.Message))
		case live.Status.PodIP == "":
			return errors.New(lastWarning(ctx, api, live))
		}
		address = live.Status.PodIP
		return nil
	})
	if err != nil {
		return err
	}
	return use(address)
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

// ReachesPod returns nil if one of the hosts gets an answer from a test pod's address. Nothing listens there, so the answer is a refusal.
func ReachesPod(ctx context.Context, hosts []*survey.Host, address string) error {
	var failures []string
	for _, h := range hosts {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		conn, err := h.Target.Dial(ctx, net.JoinHostPort(address, "9"))
		cancel()
		if err == nil {
			_ = conn.Close() // it was only a knock
			return nil
		}
		// The error is the words of the host's sshd.
		if strings.Contains(strings.ToLower(err.Error()), "connection refused") {
			return nil
		}
		failures = append(failures, err.Error())
	}
	return errors.New(strings.Join(failures, "; "))
}
