package lab

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/test/lab/internal/mirror"
	"github.com/spray/spray/test/lab/internal/parts"
	"github.com/spray/spray/test/lab/internal/sys"
)

func TestEveryHostHasItsOwnAddress(t *testing.T) {
	seen := map[string]bool{bridgeIP: true}
	for _, h := range (Shape{ControlPlanes: controlPlane.limit, Etcd: etcdMember.limit, Workers: worker.limit}).hosts() {
		if parsed, err := parseHost(h.name()); err != nil || parsed != h || seen[h.ip().String()] {
			t.Errorf("%s at %s: parsed as %v, %v", h.name(), h.ip(), parsed, err)
		}
		seen[h.ip().String()] = true
	}
	for _, name := range []string{"", "1", "cp", "cp0", "cp01", "cp+1", "cp20", "node1", "../cp1"} {
		if _, err := parseHost(name); err == nil {
			t.Errorf("%q passed", name)
		}
	}
}

func TestRolesDecideGroups(t *testing.T) {
	for _, c := range []struct {
		state state
		role  role
		want  string
	}{
		{state{}, controlPlane, "kube_control_plane"},
		{state{ControlPlaneEtcd: true, ControlPlaneNode: true}, controlPlane, "kube_control_plane etcd kube_node"},
		{state{ControlPlaneEtcd: true}, worker, "kube_node"},
		{state{ControlPlaneNode: true}, etcdMember, "etcd"},
	} {
		var got []string
		for _, g := range c.state.groups(host{c.role, 1}) {
			got = append(got, g[0])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s in %+v: got %q", c.role.prefix, c.state, got)
		}
	}
}

func TestAddKeepsEdits(t *testing.T) {
	got, err := addToInventory(`# edited
all:
  hosts:
    cp2:
      ip: 10.77.0.12 # kept
  children:
    k8s-cluster:
      children:
        kube-master:
    kube-master:
      hosts: {}
`, host{controlPlane, 2}, []group{controlPlaneGroup, etcdGroup})
	const want = `# edited
all:
  hosts:
    cp2:
      ip: 10.77.0.12 # kept
      ansible_host: 10.77.0.12
  children:
    k8s-cluster:
      children:
        kube-master:
    kube-master:
      hosts:
        cp2:
    etcd:
      hosts:
        cp2:
`
	if err != nil || got != want {
		t.Errorf("got %v\n%s", err, got)
	}
	for _, broken := range []string{"", "[all]\ncp1\n", "all:\n  hosts: [cp1]\n"} {
		if _, err := addToInventory(broken, host{worker, 1}, nil); err == nil {
			t.Errorf("%q passed", broken)
		}
	}
}

func TestVariablesFollowTheMachine(t *testing.T) {
	catalog := mirror.NewCatalog()
	catalog.AddKubernetes("1.34.3", "amd64", "kubelet", mirror.File{SHA256: "aa"})
	catalog.AddHelm("3.19.0", "amd64", mirror.File{SHA256: "bb"})
	for _, v1 := range []bool{false, true} {
		text, err := groupVars(parts.Pins{Kubernetes: "1.34.3"}, catalog.Checksums, "/k", "/known_hosts", v1)
		if err != nil {
			t.Fatal(err)
		}
		for line, want := range map[string]bool{
			"kube_version: 1.34.3": true, "kube_proxy_conntrack_max_per_core: 0": true, "etcd_version": false,
			"\nkubelet_checksums:\n  amd64:\n    1.34.3: sha256:aa\n":      true,
			"\nhelm_archive_checksums:\n  amd64:\n    3.19.0: sha256:bb\n": true,
			"ansible_ssh_common_args: -o UserKnownHostsFile=/known_hosts":  true,
			"kubelet_fail_cgroup_v1: false":                                v1, "kubeadm_ignore_preflight_errors: [SystemVerification]": v1,
		} {
			if strings.Contains(text, line) != want {
				t.Errorf("cgroup v1 %v: %q present should be %v in\n%s", v1, line, want, text)
			}
		}
	}
}

func TestCleanupFindsOnlyItsOwn(t *testing.T) {
	root := t.TempDir()
	for _, dir := range []string{"cpu/caller/spray-lab.a.cp1/pods", "cpu/spray-lab.a.cp10/pods", "cpu/other"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	own := root + "/cpu/caller/spray-lab.a.cp1"
	if got := findCgroups(root, "spray-lab.a.cp1"); !slices.Equal(got, []string{own + "/pods", own}) {
		t.Errorf("cgroups: got %q", got)
	}
	if got := mountsUnder("nsfs /l/a/netns nsfs rw 0 0\nnsfs /l/ab/netns nsfs rw 0 0\n", "/l/a"); !slices.Equal(got, []string{"/l/a/netns"}) {
		t.Errorf("mounts: got %q", got)
	}
}

func TestReusedProcessIDIsNotAlive(t *testing.T) {
	self, _ := findProcess(os.Getpid())
	if !self.alive() || (process{self.PID, "earlier"}).alive() || (process{}).alive() {
		t.Errorf("only %+v is alive", self)
	}
}

func TestForeignDirectoryIsRefused(t *testing.T) {
	base := t.TempDir()
	if _, err := Open(base, ".."); err == nil {
		t.Error("the name .. passed")
	}
	l, err := Open(base, "docs")
	if err != nil {
		t.Fatal(err)
	}
	if err := sys.WriteFile(filepath.Join(base, "docs/notes"), "", 0o644); err != nil {
		t.Fatal(err)
	}
	if err := l.CheckFree(); err == nil || !strings.Contains(err.Error(), "not a lab's") {
		t.Errorf("got %v", err)
	}
}
