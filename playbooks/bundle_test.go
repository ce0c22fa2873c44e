package playbooks_test

import (
	"context"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/hop"
)

// Whatever a graph fetches must be in the bundle that is made for it with no cluster at hand.
func TestABundleHasAllThatTheGraphsAskFor(t *testing.T) {
	for _, vars := range []string{"", "etcd_deployment_type: kubeadm\n"} {
		fresh, old := blank(t, usual(vars+"kube_version: 1.32.3")), running(t, usual(vars), "1.32.3")
		fresh.Bundle = pretendBundle(t, fresh, playbooks.BundleRequest{})
		c := fresh.spec()
		testkit.Fails(t, playbooks.PrepareNewCluster(fresh.State, c))
		allAvailable(t, testkit.Must(playbooks.ClusterGraph(fresh.Run, c)))

		old.Bundle = pretendBundle(t, old, playbooks.BundleRequest{Request: release.Request{To: version("1.35.4")}, From: release.Components{Kubernetes: version("1.32.3")}})
		for _, h := range old.hops("1.35.4") {
			allAvailable(t, testkit.Must(upgrade.HopGraph(old.Run, h)))
		}
	}
}

// pretendBundle lists what would be packed, and fetches nothing.
func pretendBundle(t *testing.T, w world, request playbooks.BundleRequest) *bundle.Bundle {
	p := testkit.Must(download.NewPacker(w.State, nil, testkit.Must(hop.Stages(&w.Request, request.From, request.Request)), []string{"amd64"}))
	for _, listing := range p.Listings {
		testkit.Must(listing.Plan(t.Context(), nil))
	}
	b := &bundle.Bundle{Index: bundle.Index{Files: map[string]bundle.Blob{}}}
	for _, name := range p.Wanted() {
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
		for _, step := range run.Flatten(n.Steps) {
			if step, ok := step.(graph.Fetching); ok {
				asked++
				testkit.Fails(t, step.Available(t.Context(), emptyHost{}))
			}
		}
	}
	if asked == 0 {
		t.Error("the graph fetches nothing")
	}
}
