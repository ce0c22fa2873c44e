package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
)

// probeService exists only while AwaitWatchers runs, or until the next call if that run is killed.
const probeService = "spray-v1-probe"

// RunsWorkloads reports whether a drain of the node would evict a pod outside kube-system.
func (a *API) RunsWorkloads(ctx context.Context, node string) (bool, error) {
	pods, err := a.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node + ",metadata.namespace!=" + metav1.NamespaceSystem})
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return evicted(&pod) }), err
}

// AwaitWatchers waits until a change of a Service's pods reaches each of the nodes, as a drain's must. It makes a
// new Service of the API servers' pods, and calls it from each node. An answer shows that the controller manager
// has written its endpoints, and that the node's proxy has heard of both them and the Service, all just now.
func (a *API) AwaitWatchers(ctx context.Context, nodes []engine.Target, ca pki.Pair, port, forks int, timeout time.Duration) (err error) {
	services := a.CoreV1().Services(metav1.NamespaceSystem)
	remove := func(ctx context.Context) error {
		return IgnoreNotFound(services.Delete(ctx, probeService, metav1.DeleteOptions{}))
	}
	var address string
	err = Retry(ctx, "the Service "+probeService, func(ctx context.Context) error {
		if err := remove(ctx); err != nil {
			return err
		}
		made, err := services.Create(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: probeService}, Spec: corev1.ServiceSpec{
			Selector: map[string]string{"component": release.APIServer, "tier": "control-plane"},
			Ports:    []corev1.ServicePort{{Port: 443, TargetPort: intstr.FromInt(port)}},
			// Their readiness may lag behind the restart, and is not what is asked.
			PublishNotReadyAddresses: true,
		}}, metav1.CreateOptions{})
		address = net.JoinHostPort(made.Spec.ClusterIP, "443")
		return err
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, Retry(ctx, "the deletion of "+probeService, remove)) }()
	return engine.Await(ctx, "every node to follow the API's changes again", timeout, func(ctx context.Context) error {
		nodes = parallel.Filter(forks, nodes, func(h engine.Target) bool {
			// Short, because a packet that is sent before the rules exist gets no answer at all.
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			leaf, err := probe.Certificate(ctx, h, address)
			return err != nil || !ca.Signed(leaf)
		})
		if len(nodes) == 0 {
			return nil
		}
		var names []string
		for _, h := range nodes {
			names = append(names, h.Name())
		}
		return fmt.Errorf("a new Service does not work yet on %s", strings.Join(names, ", "))
	})
}
