package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spray/spray/engine"
)

// Node returns the Node of that name.
func (a *API) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return a.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

// nodeCondition returns a node's Ready condition. That of a node which has none has only a message.
func nodeCondition(node *corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{Message: "it has reported no status"}
}

// NodeReady returns why a node is not Ready, or nil.
func NodeReady(node *corev1.Node) error {
	if c := nodeCondition(node); c.Status != corev1.ConditionTrue {
		return errors.New(c.Message)
	}
	return nil
}

// IsControlPlane reports whether a node has either of the labels that kubeadm has given control planes.
func IsControlPlane(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/control-plane") || metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/master")
}

// NodeAddress returns the address that a node has registered; it is not valid if there is none.
func NodeAddress(node *corev1.Node) netip.Addr { return internalAddress(node, netip.Addr.IsValid) }

// NodeIPv6 is NodeAddress for the IPv6 family.
func NodeIPv6(node *corev1.Node) netip.Addr { return internalAddress(node, netip.Addr.Is6) }

func internalAddress(node *corev1.Node, suits func(netip.Addr) bool) netip.Addr {
	for _, a := range node.Status.Addresses {
		if address, _ := netip.ParseAddr(a.Address); suits(address) && a.Type == corev1.NodeInternalIP {
			return address
		}
	}
	return netip.Addr{}
}

func statusUnknown(node *corev1.Node) bool {
	return nodeCondition(node).Status == corev1.ConditionUnknown
}

// Kubelet fetches a path, such as "configz", from a node's kubelet, through the API.
func (a *API) Kubelet(ctx context.Context, node, path string) ([]byte, error) {
	return a.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix(path).MaxRetries(0).DoRaw(ctx)
}

// ReachKubelet fails unless the API can use a node's kubelet.
func (a *API) ReachKubelet(ctx context.Context, node string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return a.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("healthz").MaxRetries(0).Do(ctx).Error()
}

// KubeletAnswers reports whether a node's kubelet is there now. The Node's status lags by most of a minute.
// One whose certificate the API refuses is there all the same.
func (a *API) KubeletAnswers(ctx context.Context, node string) bool {
	err := a.ReachKubelet(ctx, node)
	return err == nil || strings.Contains(err.Error(), "x509:")
}

// Heartbeat returns when a node's kubelet last reported, by the node's clock.
func (a *API) Heartbeat(ctx context.Context, name string, leases bool) (time.Time, error) {
	if leases {
		lease, err := a.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
		if err != nil || lease.Spec.RenewTime == nil {
			return time.Time{}, err
		}
		return lease.Spec.RenewTime.Time, nil
	}
	node, err := a.Node(ctx, name)
	if err != nil {
		return time.Time{}, err
	}
	return nodeCondition(node).LastHeartbeatTime.Time, nil
}

// EditNode returns the step that keeps a Node as edit leaves it. describe, if set, gives the text to diff.
func (a *API) EditNode(name, summary string, edit func(*corev1.Node), describe func(*corev1.Node) string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		node, err := a.Node(ctx, name)
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("%w: the node %s has not registered", engine.ErrPending, name)
		}
		if err != nil {
			return nil, Pending(err)
		}
		edited := edited(node, edit)
		if edited == nil {
			return nil, nil
		}
		change := engine.Change{Summary: summary, Apply: func(ctx context.Context, _ engine.Target) error {
			return a.UpdateNode(ctx, name, edit)
		}}
		if describe != nil {
			change.Diff = engine.Diff("Node/"+name, []byte(describe(node)), []byte(describe(edited)))
		}
		return []engine.Change{change}, nil
	})
}

// edited returns an edited copy of a Node, or nil if edit changes nothing.
func edited(node *corev1.Node, edit func(*corev1.Node)) *corev1.Node {
	changed := node.DeepCopy()
	edit(changed)
	if equality.Semantic.DeepEqual(node, changed) {
		return nil
	}
	return changed
}

// UpdateNode edits a Node now, and repeats that after a conflict.
func (a *API) UpdateNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	return Retry(ctx, "the node "+name, func(ctx context.Context) error {
		node, err := a.Node(ctx, name)
		if err != nil {
			return err
		}
		if node = edited(node, edit); node != nil {
			_, err = a.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	})
}

// listeners are those who wait for changes to nodes. They share two watches, however many nodes are awaited.
type listeners struct {
	mu     sync.Mutex
	byNode map[string]map[chan struct{}]bool
	stop   context.CancelFunc // set while there are any
}

// WatchNode returns a signal of each change to a Node, and to its pods in kube-system.
func (a *API) WatchNode(node string) engine.News {
	return func(ctx context.Context) <-chan struct{} {
		l, changed := &a.listeners, make(chan struct{}, 1)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.stop == nil {
			var watching context.Context
			watching, l.stop = context.WithCancel(context.Background())
			l.byNode = map[string]map[chan struct{}]bool{}
			go follow(watching, l, a.CoreV1().Nodes())
			go follow(watching, l, a.CoreV1().Pods(metav1.NamespaceSystem))
		}
		if l.byNode[node] == nil {
			l.byNode[node] = map[chan struct{}]bool{}
		}
		l.byNode[node][changed] = true
		context.AfterFunc(ctx, func() { l.leave(node, changed) })
		return changed
	}
}

func (l *listeners) leave(node string, changed chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.byNode[node], changed); len(l.byNode[node]) == 0 {
		delete(l.byNode, node)
	}
	if len(l.byNode) == 0 {
		l.stop()
		l.stop = nil
	}
}

func (l *listeners) notify(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for changed := range l.byNode[node] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

type watchable[List metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow watches Nodes or pods, and notifies the listeners. Unlike an informer it keeps no copy of the objects: that could be
// stale, and the listeners look for themselves.
func follow[List metav1.ListInterface](ctx context.Context, l *listeners, objects watchable[List]) {
	for ctx.Err() == nil {
		var events watch.Interface
		now, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil {
			events, err = objects.Watch(ctx, metav1.ListOptions{ResourceVersion: now.GetResourceVersion()})
		}
		if err == nil {
			for event := range events.ResultChan() {
				switch object := event.Object.(type) {
				case *corev1.Node:
					l.notify(object.Name)
				case *corev1.Pod:
					l.notify(object.Spec.NodeName)
				}
			}
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}
