//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const adminConf = "/etc/kubernetes/admin.conf"

// config reaches the API at any of these control planes: each new connection tries the next one first.
func (l *lab) config(t *testing.T, controlPlanes ...string) *rest.Config {
	t.Helper()
	config, err := l.findConfig(controlPlanes...)
	must(t, err)
	return config
}

func (l *lab) findConfig(controlPlanes ...string) (_ *rest.Config, err error) {
	var text string
	for _, host := range controlPlanes {
		if text, err = l.try(host, "cat "+adminConf); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(text))
	if err != nil {
		return nil, err
	}
	config.Host, config.ServerName = "https://"+address(controlPlanes[0])+":6443", "kubernetes"
	// With HTTP/1.1, a request that times out takes its connection with it, and the next one fails over.
	config.NextProtos, config.Timeout = []string{"http/1.1"}, 8*time.Second
	config.ContentType, config.QPS, config.WarningHandler = "application/json", -1, rest.NoWarnings{}
	config.Proxy = noProxy
	var turn atomic.Int64
	config.Dial = func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		first := int(turn.Add(1))
		for i := range controlPlanes {
			if conn, err = l.dial(ctx, network, address(controlPlanes[(first+i)%len(controlPlanes)])+":6443"); err == nil {
				break
			}
		}
		return conn, err
	}
	return config, nil
}

func newClient(t *testing.T, config *rest.Config) kubernetes.Interface {
	t.Helper()
	client, err := kubernetes.NewForConfig(config)
	must(t, err)
	return client
}

func (l *lab) api(t *testing.T) kubernetes.Interface {
	t.Helper()
	if l.client == nil {
		l.client = newClient(t, l.config(t, withRole(l.hosts(), "cp")...))
	}
	return l.client
}

// list takes the List method of a typed client.
func list[T any](t *testing.T, method func(context.Context, metav1.ListOptions) (T, error)) T {
	t.Helper()
	return obtain(t, "a list from the API", func(ctx context.Context) (T, error) { return method(ctx, metav1.ListOptions{}) })
}

// create takes the Create method of a typed client. An object that exists already is left as it is.
func create[T metav1.Object](t *testing.T, method func(context.Context, T, metav1.CreateOptions) (T, error), object T) {
	t.Helper()
	eventually(t, "the creation of "+object.GetName(), func(ctx context.Context) error {
		_, err := method(ctx, object, metav1.CreateOptions{})
		if apierrors.IsInvalid(err) {
			t.Fatal(err)
		}
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

// remove takes the Delete method of a typed client.
func remove(t *testing.T, method func(context.Context, string, metav1.DeleteOptions) error, name string) {
	t.Helper()
	eventually(t, "the deletion of "+name, func(ctx context.Context) error {
		if err := method(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

func (l *lab) nodes(t *testing.T) map[string]corev1.Node {
	t.Helper()
	nodes := map[string]corev1.Node{}
	for _, node := range list(t, l.api(t).CoreV1().Nodes().List).Items {
		nodes[node.Name] = node
	}
	return nodes
}

func readiness(node corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{}
}

func isReady(node corev1.Node) bool { return readiness(node).Status == corev1.ConditionTrue }

func internalIP(node corev1.Node) string {
	for _, a := range node.Status.Addresses {
		if a.Type == corev1.NodeInternalIP {
			return a.Address
		}
	}
	return ""
}

// wantNodes checks that the cluster has just these nodes, all Ready. It does not wait: spray has to.
func (l *lab) wantNodes(t *testing.T, names ...string) {
	t.Helper()
	nodes := l.nodes(t)
	equal(t, "the nodes", slices.Sorted(maps.Keys(nodes)), slices.Sorted(slices.Values(names)))
	for name, node := range nodes {
		if !isReady(node) {
			t.Errorf("%s is not Ready: %s", name, readiness(node).Message)
		}
	}
}

// awaitBoot waits until the nodes are Ready in the boot that their machines are in now.
func (l *lab) awaitBoot(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		boot := l.sh(t, name, "cat /proc/sys/kernel/random/boot_id")
		eventually(t, name+" to be Ready after its boot", func(context.Context) error {
			if node := l.nodes(t)[name]; node.Status.NodeInfo.BootID != boot || !isReady(node) {
				return fmt.Errorf("boot %s, %+v", node.Status.NodeInfo.BootID, readiness(node))
			}
			return nil
		})
	}
}

func (l *lab) awaitSilence(t *testing.T, name string) {
	t.Helper()
	eventually(t, "the cluster to miss "+name, func(context.Context) error {
		if isReady(l.nodes(t)[name]) {
			return errors.New("it is still Ready")
		}
		return nil
	})
}

// settle waits until no pod is starting or ending, so that a later change is spray's doing.
func (l *lab) settle(t *testing.T) {
	t.Helper()
	eventually(t, "the pods to settle", func(context.Context) error {
		for _, pod := range list(t, l.api(t).CoreV1().Pods("").List).Items {
			over := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
			if !over && (!ready || pod.DeletionTimestamp != nil) {
				return fmt.Errorf("%s/%s is %s: %+v", pod.Namespace, pod.Name, pod.Status.Phase, pod.Status.ContainerStatuses)
			}
		}
		return nil
	})
}

// wantNoJoinCredentials checks that nothing is left with which another machine could join.
func (l *lab) wantNoJoinCredentials(t *testing.T, workers ...string) {
	t.Helper()
	for _, secret := range list(t, l.api(t).CoreV1().Secrets(metav1.NamespaceSystem).List).Items {
		if secret.Type == corev1.SecretTypeBootstrapToken || secret.Name == "kubeadm-certs" {
			t.Errorf("the Secret %s is left", secret.Name)
		}
	}
	for _, host := range workers {
		equal(t, "join credentials on "+host,
			l.sh(t, host, "find /var/lib/kubelet/pki /etc/kubernetes -name kubelet-client-join.pem -o -name bootstrap-kubelet.conf"), "")
	}
}
