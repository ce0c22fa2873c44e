package release

import (
	"slices"
	"testing"
)

func TestDefaultsFollowTheStock(t *testing.T) {
	old := Stock{"kubelet": versions("1.36.6,1.37.2"), "etcd": versions("3.6.17,3.7.5"), "containerd": versions("2.3.7"), "runc": versions("1.4.4")}
	r, err := old.For(old.Patch(v("1.36.4")))
	if got := []Version{old.Default(), r.Kubernetes, r.Etcd, r.Containerd, r.Runc}; err != nil || !slices.Equal(got, versions("1.37.2,1.36.6,3.6.17,2.3.7,1.4.4")) {
		t.Errorf("got %v, %v", got, err)
	}
	if r, _ := (Stock{"containerd": versions("2.0.13,2.1.9")}).For(v("1.34.3")); r.Containerd != v("2.1.9") {
		t.Errorf("a stock without the default's line gives containerd %s", r.Containerd)
	}
	usual, _ := For(v("1.33.4"))
	for name, s := range map[string]Stock{
		"none":             nil,
		"the defaults too": {"kubelet": {Default(), v("1.37.2")}, "etcd": {v("3.5.37"), usual.Etcd}},
		"other lines":      {"kubelet": versions("1.99.0"), "etcd": versions("3.6.17"), "runc": versions("1.3.4")},
		"unfit patches":    {"etcd": versions("3.5.6"), "cni": versions("1.9.0")},
	} {
		if r, _ := s.For(usual.Kubernetes); r.Components != usual.Components || s.Default() != Default() {
			t.Errorf("%s: %+v, and %s for a new cluster", name, r.Components, s.Default())
		}
	}
}

func TestAnUpgradeTakesItsStepsFromTheStock(t *testing.T) {
	stock := Stock{"kubelet": versions("1.34.11,1.35.8,1.36.6,1.37.2"), "etcd": versions("3.5.21,3.5.37,3.6.17,3.7.5"), "containerd": versions("2.1.9,2.2.10,2.3.7"), "runc": versions("1.4.4")}
	plan, err := Upgrade(cluster("1.33.4", "3.5.21", "2.1.9"), Request{To: v("1.37.2"), Stock: stock})
	if err != nil || len(plan.Hops) != 4 {
		t.Fatal(plan, err)
	}
	for _, hop := range plan.Hops {
		needs := Stock{"kubelet": {hop.To}, "etcd": hop.EtcdSteps, "runc": {hop.Components.Runc}}
		for _, n := range hop.Nodes {
			needs["containerd"] = append(needs["containerd"], n.ContainerdSteps...)
		}
		for name, list := range needs {
			for _, needed := range list {
				if !slices.Contains(stock[name], needed) {
					t.Errorf("the hop to %s needs %s %s", hop.To, name, needed)
				}
			}
		}
	}
	plan, _ = Upgrade(cluster("1.33.4", "3.5.21", "2.1.9"), Request{To: v("1.34.3"), Stock: Stock{"etcd": versions("3.5.21,3.6.17")}})
	if got := plan.Hops[0].EtcdSteps; !slices.Equal(got, versions("3.5.33,3.6.17")) {
		t.Errorf("without a patch that can enter 3.6, etcd takes %v", got)
	}
}

func TestALowerDefaultDowngradesNothing(t *testing.T) {
	state := cluster("1.35.8", "3.6.17", "2.3.7", func(s *State) { s.Hosts[0].Runc = v("1.4.4") })
	plan, err := Upgrade(state, Request{To: v("1.36.4")})
	if err != nil {
		t.Fatal(err)
	}
	hop := plan.Hops[0]
	got := []Version{hop.Components.Etcd, hop.Components.Containerd, hop.Nodes[3].Containerd, hop.Components.Runc}
	if !slices.Equal(got, versions("3.6.17,2.3.7,2.3.7,1.4.4")) || len(hop.EtcdSteps) > 0 {
		t.Errorf("got %v, and etcd takes %v", got, hop.EtcdSteps)
	}
}
