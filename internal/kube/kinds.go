package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Kinds finds the resources behind kinds of objects, asking once for each API version.
type Kinds struct {
	API      *API
	versions sync.Map // API version to *served
}

type served struct {
	mu        sync.Mutex
	resources []metav1.APIResource
}

// Kind is a kind of object that the API serves.
type Kind struct {
	Namespaced bool
	resource   dynamic.NamespaceableResourceInterface
}

// In returns a client for a namespace. A cluster-scoped kind ignores the namespace.
func (k Kind) In(namespace string) dynamic.ResourceInterface {
	if !k.Namespaced {
		return k.resource
	}
	return k.resource.Namespace(namespace)
}

// ErrUnknownKind is the error of Find for a kind that the API does not serve.
var ErrUnknownKind = errors.New("the API server has no such kind")

// Find looks a kind up. It asks again for one that it does not know, which may have been defined since.
func (k *Kinds) Find(ctx context.Context, apiVersion, kind string) (Kind, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return Kind{}, err
	}
	entry, _ := k.versions.LoadOrStore(apiVersion, &served{})
	s := entry.(*served)
	s.mu.Lock()
	defer s.mu.Unlock()
	for asked := false; ; asked = true {
		for _, r := range s.resources {
			if r.Kind == kind && !strings.Contains(r.Name, "/") {
				return Kind{r.Namespaced, k.API.dynamic.Resource(version.WithResource(r.Name))}, nil
			}
		}
		if asked {
			return Kind{}, fmt.Errorf("%s of %s: %w", kind, apiVersion, ErrUnknownKind)
		}
		address := path.Join("/apis", apiVersion)
		if version.Group == "" {
			address = path.Join("/api", apiVersion)
		}
		list, err := discover[metav1.APIResourceList](ctx, k.API, address)
		if err != nil {
			return Kind{}, err
		}
		s.resources = list.APIResources
	}
}

// FindAny is Find for an object that was made earlier, under a version that may have been retired since.
func (k *Kinds) FindAny(ctx context.Context, apiVersion, kind string) (Kind, error) {
	found, err := k.Find(ctx, apiVersion, kind)
	name, _, grouped := strings.Cut(apiVersion, "/")
	if !grouped || !errors.Is(err, ErrUnknownKind) {
		return found, err
	}
	group, errGroup := discover[metav1.APIGroup](ctx, k.API, path.Join("/apis", name))
	if errGroup != nil {
		return Kind{}, errGroup
	}
	for _, v := range group.Versions {
		if found, err = k.Find(ctx, v.GroupVersion, kind); !errors.Is(err, ErrUnknownKind) {
			break
		}
	}
	return found, err
}

// Guess returns a kind that is about to be defined. It serves only to plan an object's creation.
func (k *Kinds) Guess(kind schema.GroupVersionKind, namespaced bool) Kind {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return Kind{namespaced, k.API.dynamic.Resource(plural)}
}

// discover fetches a discovery document. It returns the zero value for a path that does not exist.
func discover[T any](ctx context.Context, a *API, address string) (document T, err error) {
	body, err := a.Discovery().RESTClient().Get().AbsPath(address).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return document, IgnoreNotFound(err)
	}
	err = json.Unmarshal(body, &document)
	return document, err
}
