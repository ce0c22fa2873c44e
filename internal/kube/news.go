package kube

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spray/spray/engine"
)

// listeners share two watches, however many nodes are awaited.
type listeners struct {
	mu     sync.Mutex
	byNode map[string]map[chan struct{}]bool
	stop   context.CancelFunc // set while there are any
}

// WatchNode tells of each change to a Node, and to its pods in kube-system.
func (a *API) WatchNode(node string) engine.News {
	return func(ctx context.Context) <-chan struct{} {
		l, heard := &a.listeners, make(chan struct{}, 1)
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
		l.byNode[node][heard] = true
		context.AfterFunc(ctx, func() { l.leave(node, heard) })
		return heard
	}
}

func (l *listeners) leave(node string, heard chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.byNode[node], heard); len(l.byNode[node]) == 0 {
		delete(l.byNode, node)
	}
	if len(l.byNode) == 0 {
		l.stop()
		l.stop = nil
	}
}

func (l *listeners) tell(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for heard := range l.byNode[node] {
		select {
		case heard <- struct{}{}:
		default:
		}
	}
}

type watchable[List metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow keeps no copy of the objects, as an informer would: that could be stale, and the listeners look for themselves.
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
					l.tell(object.Name)
				case *corev1.Pod:
					l.tell(object.Spec.NodeName)
				}
			}
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}
