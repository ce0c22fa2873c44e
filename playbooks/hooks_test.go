package playbooks

import (
	"context"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/roles/hooks"
)

const everyHook = `
hooks_before_install: [{packages: [a]}]
hooks_after_install: [{packages: [b]}]
hooks_before_node_upgrade: [{name: c, command: c}]
hooks_after_node_upgrade: [{name: d, command: d}]
`

func TestInstallHooksComeFirstAndLast(t *testing.T) {
	w := blank(t, roster{"cp1", "e1", "w1 w2", everyHook})
	c := w.spec()
	fails(t, w.found(c))
	nodes := must(w.clusterGraph(c))
	valid(t, nodes)
	stops(t, nodes, hooksBefore+"@w1", "preinstall/fetcher@w1 preinstall/system@w1 hooks/after-install@w1", "node/joined@w2")
	stops(t, nodes, nodeReady+"@w1", "hooks/after-install@w1", "hooks/after-install@w2 hooks/after-install@e1")
	stops(t, nodes, hooksAfter+"@w1", "node/joined@w1", "node/joined@w2")
}

func TestOwedHooksGoFirst(t *testing.T) {
	w := running(t, usual(everyHook), "1.33.4")
	h := w.hops("1.34.3")[0]
	owed := hookMark{hooks.Upgrade{From: h.From, To: h.To, Containerd: h.Components.Containerd}, true}
	h.marks = map[string]hookMark{"cp3": owed, "w2": owed}
	nodes := must(w.hopGraph(h))
	valid(t, nodes)
	stops(t, nodes, upgradeNode+"@cp3", "upgrade/node@cp1 upgrade/node@w2", "")
	stops(t, nodes, upgradeNode+"@w2", "upgrade/node@w1", "upgrade/node@cp1")
}

// Whatever a graph fetches must be in the bundle that is made for it with no cluster at hand.
func TestABundleHasAllThatTheGraphsAskFor(t *testing.T) {
	for _, vars := range []string{"", "etcd_deployment_type: kubeadm\n"} {
		fresh, old := blank(t, usual(vars+"kube_version: 1.32.3")), running(t, usual(vars), "1.32.3")
		fresh.Bundle = pretendBundle(t, fresh, BundleRequest{})
		c := fresh.spec()
		fails(t, fresh.found(c))
		allAvailable(t, must(fresh.clusterGraph(c)))

		old.Bundle = pretendBundle(t, old, BundleRequest{UpgradeRequest: UpgradeRequest{To: version("1.35.4")}, From: release.Components{Kubernetes: version("1.32.3")}})
		for _, h := range old.hops("1.35.4") {
			allAvailable(t, must(old.hopGraph(h)))
		}
	}
}

// pretendBundle lists what would be packed, and fetches nothing.
func pretendBundle(t *testing.T, w world, request BundleRequest) *bundle.Bundle {
	p := &packer{run: w.run, cache: &supply.Cache{}, wanted: map[string]want{}}
	for _, components := range must(w.stages(request)) {
		fails(t, p.list(components, "amd64"))
	}
	for _, listing := range p.listings {
		must(listing.Plan(t.Context(), nil))
	}
	b := &bundle.Bundle{Index: bundle.Index{Files: map[string]bundle.Blob{}}}
	for name := range p.wanted {
		b.Files[name] = bundle.Blob{}
		b.Images = append(b.Images, bundle.Image{Name: name[:len(name)-len(" (amd64)")], Arch: "amd64"})
	}
	return b
}

// emptyHost has no file, and no containerd.
type emptyHost struct{ engine.Observer }

func (emptyHost) Read(context.Context, ...string) (map[string]engine.File, error) { return nil, nil }

func (emptyHost) Stat(context.Context, ...string) (map[string]engine.Stamp, error) { return nil, nil }

func (emptyHost) Query(context.Context, engine.Command) (string, error) {
	return "", &engine.ExitError{Status: 1}
}

func allAvailable(t *testing.T, nodes []engine.Node) {
	t.Helper()
	asked := 0
	for _, n := range nodes {
		for _, step := range flatten(n.Steps) {
			if step, ok := step.(fetching); ok {
				asked++
				fails(t, step.Available(t.Context(), emptyHost{}))
			}
		}
	}
	if asked == 0 {
		t.Error("the graph fetches nothing")
	}
}
