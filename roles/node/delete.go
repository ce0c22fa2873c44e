package node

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

// VolumesDetached returns the step that waits until a drained node has let go of its volumes,
// so that they are not torn from under a file system that is still mounted.
func VolumesDetached(api *kube.API, name string, timeout time.Duration) engine.Step {
	return engine.Until("the volumes of "+name+" to be unmounted", timeout, func(ctx context.Context, _ engine.Observer) error {
		node, err := api.Node(ctx, name)
		if err != nil || len(node.Status.VolumesInUse) == 0 || !api.KubeletAnswers(ctx, name) {
			return kube.IgnoreNotFound(err)
		}
		return fmt.Errorf("still in use: %v; -e allow_ungraceful_removal=true goes on regardless", node.Status.VolumesInUse)
	})
}

// Delete returns the step that deletes a Node, and what would name it for up to an hour longer.
// The Node goes last, so that an interrupted removal still finds it.
func Delete(api *kube.API, name string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		if _, err := api.Node(ctx, name); err != nil {
			return nil, kube.IgnoreNotFound(err)
		}
		return []engine.Change{{Summary: "delete the node " + name, Apply: func(ctx context.Context, _ engine.Target) error {
			return kube.Retry(ctx, "the deletion of "+name, func(ctx context.Context) error {
				if err := errors.Join(deleteLeases(ctx, api, name), deleteRequests(ctx, api, name)); err != nil {
					return err
				}
				if err := kube.IgnoreNotFound(api.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
					return err
				}
				// After the Node, or its DaemonSets would make them again.
				return deletePods(ctx, api, name)
			})
		}}}, nil
	})
}

func deletePods(ctx context.Context, api *kube.API, name string) error {
	pods, err := api.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	for _, pod := range pods.Items {
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		err = errors.Join(err, kube.IgnoreNotFound(api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, now)))
	}
	return err
}

// deleteLeases deletes the lease by which the host's API server announced itself.
func deleteLeases(ctx context.Context, api *kube.API, name string) error {
	return kube.IgnoreNotFound(api.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: corev1.LabelHostname + "=" + name}))
}

func deleteRequests(ctx context.Context, api *kube.API, name string) error {
	client := api.CertificatesV1().CertificateSigningRequests()
	requests, err := client.List(ctx, metav1.ListOptions{})
	err = kube.IgnoreNotFound(err)
	for _, request := range requests.Items {
		if request.Spec.Username == "system:node:"+name {
			err = errors.Join(err, kube.IgnoreNotFound(client.Delete(ctx, request.Name, metav1.DeleteOptions{})))
		}
	}
	return err
}
