package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
)

// rewrittenMark is on the namespace kube-system. Being in etcd, it follows the data through a restore.
const rewrittenMark = layout.MarkPrefix + "encrypted"

// Rewrite returns the change that has the API store every object of the chosen resources again, and then records the mark.
// An API server writes only those that it would now store differently. chosen is asked of RESOURCE[.GROUP].
func (a *API) Rewrite(what, mark string, chosen func(resource string) bool) engine.Change {
	apply := func(ctx context.Context, _ engine.Target) error {
		resources, err := a.writable(ctx)
		if err != nil {
			return err
		}
		for _, resource := range resources {
			if chosen(resource.GroupResource().String()) {
				if err := a.rewrite(ctx, resource); err != nil {
					return err
				}
			}
		}
		return a.markRewritten(ctx, strconv.Quote(mark))
	}
	return engine.Change{Summary: "encrypt the stored " + what, Apply: apply}
}

// ForgetRewrite returns the step that drops the record of a Rewrite with another mark, which no longer says how all is stored.
func (a *API) ForgetRewrite(mark string) engine.Step {
	forget := func(ctx context.Context, _ engine.Target) error { return a.markRewritten(ctx, "null") }
	return a.UnlessRewritten(engine.Change{Summary: "note that the encryption has changed", Kind: engine.Bookkeeping, Apply: forget}, mark, "")
}

// UnlessRewritten returns the step that plans the change unless one of the marks is on record.
func (a *API) UnlessRewritten(change engine.Change, marks ...string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		namespace, err := a.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if IgnoreNotFound(err) != nil || slices.Contains(marks, namespace.Annotations[rewrittenMark]) {
			return nil, Pending(err)
		}
		return []engine.Change{change}, nil
	})
}

// markRewritten sets rewrittenMark to a value, which is in JSON.
func (a *API) markRewritten(ctx context.Context, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, rewrittenMark, value)
	return Retry(ctx, "the namespace "+metav1.NamespaceSystem, func(ctx context.Context) error {
		_, err := a.CoreV1().Namespaces().Patch(ctx, metav1.NamespaceSystem, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (a *API) writable(ctx context.Context) (resources []schema.GroupVersionResource, err error) {
	var lists []*metav1.APIResourceList
	err = Retry(ctx, "a request for its resources", func(context.Context) (err error) {
		// An extension server that is down stores nothing through the API servers.
		if lists, err = a.Discovery().ServerPreferredResources(); discovery.IsGroupDiscoveryFailedError(err) &&
			slices.ContainsFunc(lists, func(l *metav1.APIResourceList) bool { return l.GroupVersion == "v1" }) {
			return nil
		}
		return err
	})
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // discovery has parsed it already
		for _, r := range list.APIResources {
			if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "update") && !strings.Contains(r.Name, "/") {
				resources = append(resources, version.WithResource(r.Name))
			}
		}
	}
	return resources, err
}

func (a *API) rewrite(ctx context.Context, resource schema.GroupVersionResource) error {
	client := a.dynamic.Resource(resource)
	for page := (metav1.ListOptions{Limit: 200}); ; {
		var list *unstructured.UnstructuredList
		err := Retry(ctx, "a request for "+resource.Resource, func(ctx context.Context) (err error) {
			list, err = client.List(ctx, page)
			// The list has outlasted a compaction. What is newer than its beginning needs no rewriting.
			if status, ok := err.(apierrors.APIStatus); ok && apierrors.IsResourceExpired(err) {
				page.Continue = status.Status().Continue
			}
			return err
		})
		if err != nil {
			return err
		}
		var g errgroup.Group
		g.SetLimit(8)
		for _, object := range list.Items {
			g.Go(func() error {
				_, err := client.Namespace(object.GetNamespace()).Update(ctx, &object, metav1.UpdateOptions{})
				if IgnoreNotFound(err) == nil || apierrors.IsConflict(err) { // someone else has just written it
					return nil
				}
				return fmt.Errorf("%s %s/%s: %w; the next run tries again", resource.Resource, object.GetNamespace(), object.GetName(), err)
			})
		}
		if err := g.Wait(); err != nil || list.GetContinue() == "" {
			return err
		}
		page.Continue = list.GetContinue()
	}
}
