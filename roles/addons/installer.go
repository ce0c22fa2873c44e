package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Installer makes the steps of one graph. All of them are for nodes of the cluster as a whole.
type Installer struct {
	Cluster *spec.Cluster
	API     *kube.API
	CA      pki.Pair

	// wanted are all the add-ons of the inventory, the network's too.
	wanted []addon.Addon
	// fetcher is nil where a control plane downloads the files.
	fetcher fetcher

	kinds     *kube.Kinds
	records   memo[struct{}, *records]
	files     memo[addon.File, []byte]
	built     memo[string, []*addon.Object]
	unmanaged memo[string, []*addon.Object]
	// installing lets one release at a time fetch helm.
	installing sync.Mutex
}

// memo caches results by key. A failure is not kept: a step's first plan may come too early.
type memo[K comparable, V any] struct{ entries sync.Map }

type entry[V any] struct {
	mu    sync.Mutex
	known bool
	value V
}

func (m *memo[K, V]) get(key K, work func() (V, error)) (value V, err error) {
	stored, _ := m.entries.LoadOrStore(key, &entry[V]{})
	e := stored.(*entry[V])
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.known {
		e.value, err = work()
		e.known = err == nil
	}
	return e.value, err
}

// Apply returns the steps that put an add-on in the cluster. They wait for no pod.
func (in *Installer) Apply(a addon.Addon) []engine.Step {
	if a.Chart != nil {
		return in.steps(a, in.pruneObjects, in.planUninstall, in.planRelease)
	}
	return in.steps(a, in.planUninstall, in.planFoundations, in.awaitKinds, in.planBody)
}

// Await returns the steps that wait for an add-on to come up, give it the objects
// that its own webhook must admit, and then delete those that it no longer has.
func (in *Installer) Await(a addon.Addon) []engine.Step {
	if a.Chart != nil {
		return in.steps(a, in.await)
	}
	return in.steps(a, in.await, in.noteJobs, in.planLate, in.pruneObjects)
}

// prefetch returns the step that checks, ahead of an upgrade, that an add-on's files can be downloaded.
func (in *Installer) prefetch(a addon.Addon) engine.Step {
	return in.steps(a, func(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
		if a.Chart == nil {
			_, err := in.objects(ctx, a)
			return nil, err
		}
		r, err := in.record(ctx, a.Name)
		if err == nil && (r.Release == nil || r.Release.Inputs != inputs(a)) {
			_, err = in.file(ctx, a, a.Chart.File)
		}
		if a.Chart.File.OCI() && errors.Is(err, engine.ErrPending) { // no control plane has helm yet
			return nil, nil
		}
		return nil, err
	})[0]
}

type planner func(context.Context, addon.Addon) ([]engine.Change, error)

// steps makes steps that plan nothing while someone else's copy of the add-on runs.
func (in *Installer) steps(a addon.Addon, planners ...planner) (steps []engine.Step) {
	a.Namespace = cmp.Or(a.Namespace, metav1.NamespaceDefault)
	for _, plan := range planners {
		steps = append(steps, engine.StepFunc(func(ctx context.Context, _ engine.Observer) (changes []engine.Change, err error) {
			ours, err := in.MayManage(ctx, a)
			if ours {
				changes, err = plan(ctx, a)
			}
			if err != nil {
				return nil, kube.Pending(fmt.Errorf("%s: %w", a.Name, err))
			}
			return changes, nil
		}))
	}
	return steps
}

// index returns an add-on's position among the wanted ones, or -1.
func (in *Installer) index(name string) int {
	return slices.IndexFunc(in.wanted, func(a addon.Addon) bool { return a.Name == name })
}

// objects returns an add-on's adjusted objects. They are shared, so nothing may edit them.
func (in *Installer) objects(ctx context.Context, a addon.Addon) ([]*addon.Object, error) {
	if len(a.Files) == 0 && a.Adjust == nil {
		return nil, nil
	}
	return in.built.get(a.Name, func() ([]*addon.Object, error) {
		contents, err := each(a.Files, func(f addon.File) ([]byte, error) { return in.file(ctx, a, f) })
		if err != nil {
			return nil, err
		}
		return a.Build(contents)
	})
}

// each calls work for all items at once, and returns the results in order, or the first item's error.
func each[T, R any](items []T, work func(T) (R, error)) ([]R, error) {
	results, errs := make([]R, len(items)), make([]error, len(items))
	var wg sync.WaitGroup
	slots := make(chan struct{}, 64)
	for i, item := range items {
		slots <- struct{}{}
		wg.Go(func() {
			results[i], errs[i] = work(item)
			<-slots
		})
	}
	wg.Wait()
	return results, cmp.Or(errs...)
}

// plane returns a control plane whose API server is up.
func (in *Installer) plane(ctx context.Context) (*spec.Host, engine.Target, error) {
	var errs []error
	for _, h := range spec.Surveyed(in.Cluster.ControlPlanes()) {
		err := in.API.Ready(ctx, h.Name, in.Cluster.Release)
		if err == nil {
			return h, in.API.Target(h.Name), nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", h.Name, err))
	}
	return nil, nil, fmt.Errorf("%w: no API server is ready: %v", engine.ErrPending, errors.Join(errs...))
}
