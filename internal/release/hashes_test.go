package release

import (
	"regexp"
	"strings"
	"testing"
)

func TestHashListIsWellFormed(t *testing.T) {
	form := regexp.MustCompile(`^([0-9a-f]{64}){1,2}  https://\S+\n$`)
	for line := range strings.Lines(hashList) {
		if !form.MatchString(line) {
			t.Errorf("%q", line)
		}
	}
	if lines := strings.Count(hashList, "\n"); lines != len(hashes()) {
		t.Errorf("%d lines for %d files", lines, len(hashes()))
	}
	for url := range hashes() {
		if hashes()[strings.NewReplacer("amd64", "arm64", "arm64", "amd64", "x86_64", "aarch64", "aarch64", "x86_64").Replace(url)] == "" {
			t.Errorf("%s is there for one architecture alone", url)
		}
	}
}

func TestDefaultsHaveHashesWhereTheirLinesDo(t *testing.T) {
	var s Sources
	check := func(chosen Version, file func(Version, string) Download) {
		t.Helper()
		for patch := range 100 {
			other := file(Version{chosen.Major, chosen.Minor, patch}, "amd64")
			if other.BuiltInChecksum() != "" && file(chosen, "amd64").BuiltInChecksum() == "" {
				t.Errorf("%s %s has no hash, but %s has", other.Name, chosen, other.URL)
				return
			}
		}
	}
	containerd := func(chosen Version) {
		for _, static := range []bool{false, true} {
			check(chosen, func(v Version, arch string) Download { return s.Containerd(v, arch, static) })
		}
	}
	for _, r := range All() {
		check(r.Kubernetes, s.Kubeadm)
		check(r.Kubernetes, s.Kubelet)
		check(r.Kubernetes, s.Kubectl)
		check(r.Etcd, s.Etcd)
		check(r.Runc, s.Runc)
		check(r.CNI, s.CNI)
		check(r.Crictl, s.Crictl)
		containerd(r.Containerd)
	}
	for _, line := range etcdLines {
		if check(line.newest, s.Etcd); line.newest.Before(line.leave) {
			t.Errorf("etcd %s cannot enter the next line", line.newest)
		}
	}
	for _, line := range containerdLines {
		containerd(line.newest)
	}
}

func TestANewClusterNeedsNoChecksumFile(t *testing.T) {
	var s Sources
	r, _ := For(Default())
	for _, d := range []Download{s.Kubeadm(r.Kubernetes, "arm64"), s.Kubelet(r.Kubernetes, "arm64"), s.Kubectl(r.Kubernetes, "arm64"),
		s.Etcd(r.Etcd, "arm64"), s.Containerd(r.Containerd, "arm64", true), s.Runc(r.Runc, "arm64"), s.CNI(r.CNI, "arm64"), s.Crictl(r.Crictl, "arm64"),
		s.Crun(DefaultCrun, "arm64"), s.GVisor(Runsc, DefaultGVisor, "arm64"), s.GVisor(RunscShim, DefaultGVisor, "arm64")} {
		if d.BuiltInChecksum() == "" {
			t.Errorf("%s has no hash", d.URL)
		}
	}
	if _, err := For(Newest()); err != nil {
		t.Error(err)
	}
}
