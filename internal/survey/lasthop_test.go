package survey

import (
	"testing"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/testkit"
)

func TestWhatAnUndoGoesBackTo(t *testing.T) {
	v := func(text string) release.Version { return testkit.Must(release.ParseVersion(text)) }
	last := &LastHop{From: v("1.33.4"), To: v("1.34.3"), Hosts: map[string]Programs{
		"cp1":    {Kubelet: v("1.33.4"), Containerd: v("2.1.5"), Etcd: v("3.5.21")},
		"behind": {Kubelet: v("1.32.3"), Containerd: v("1.7.27")},
	}}
	plane := release.Host{Name: "cp1", APIServer: v("1.34.3"), Kubelet: v("1.34.3"), Containerd: v("2.3.4"), Etcd: v("3.6.14")}
	for name, c := range map[string]struct {
		restores   bool
		runs, want release.Host
	}{
		"with the snapshot":          {true, plane, release.Host{Name: "cp1", APIServer: v("1.33.4"), Kubelet: v("1.33.4"), Containerd: v("2.1.5"), Etcd: v("3.5.21")}},
		"etcd's data keeps its line": {false, plane, release.Host{Name: "cp1", APIServer: v("1.33.4"), Kubelet: v("1.33.4"), Containerd: v("2.1.5"), Etcd: v("3.6.14")}},
		"containerd keeps its major": {true, release.Host{Name: "behind", Kubelet: v("1.34.3"), Containerd: v("2.3.4")}, release.Host{Name: "behind", Kubelet: v("1.32.3"), Containerd: v("2.3.4")}},
		"a host that joined later":   {true, release.Host{Name: "new", Kubelet: v("1.34.3"), Etcd: v("3.6.14")}, release.Host{Name: "new", Kubelet: v("1.33.4"), Etcd: v("3.5.21")}},
		"nothing goes forward":       {true, release.Host{Name: "new", Kubelet: v("1.32.3")}, release.Host{Name: "new", Kubelet: v("1.32.3")}},
	} {
		if got := (&Undoing{last, c.restores}).before(c.runs); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
