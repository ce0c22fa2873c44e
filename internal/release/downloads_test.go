package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// These are written out, not generated, so that they can be held against the publishers' release pages.
func TestPublishedDownloads(t *testing.T) {
	const gh = "https://github.com/"
	var s Sources
	for _, tc := range []struct {
		got                         Download
		name, url, checksum, layout string
	}{
		{s.Kubeadm(v("1.36.4"), "amd64"), "kubeadm", "https://dl.k8s.io/release/v1.36.4/bin/linux/amd64/kubeadm", "kubeadm.sha256", ""},
		{s.Kubelet(v("1.16.0"), "arm64"), "kubelet", "https://dl.k8s.io/release/v1.16.0/bin/linux/arm64/kubelet", "kubelet.sha256", ""},
		{s.Kubectl(v("1.15.12"), "amd64"), "kubectl", "https://dl.k8s.io/release/v1.15.12/bin/linux/amd64/kubectl", "kubectl.sha512", ""},
		{s.Etcd(v("3.6.14"), "arm64"), "etcd", gh + "etcd-io/etcd/releases/download/v3.6.14/etcd-v3.6.14-linux-arm64.tar.gz", "SHA256SUMS",
			"etcd-v3.6.14-linux-arm64/etcd etcd-v3.6.14-linux-arm64/etcdctl etcd-v3.6.14-linux-arm64/etcdutl"},
		{s.Etcd(v("3.4.45"), "amd64"), "etcd", gh + "etcd-io/etcd/releases/download/v3.4.45/etcd-v3.4.45-linux-amd64.tar.gz", "SHA256SUMS",
			"etcd-v3.4.45-linux-amd64/etcd etcd-v3.4.45-linux-amd64/etcdctl"},
		{s.Containerd(v("2.3.4"), "amd64", false), "containerd", gh + "containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-amd64.tar.gz",
			"containerd-2.3.4-linux-amd64.tar.gz.sha256sum", "bin/containerd bin/containerd-shim-runc-v2 bin/ctr"},
		{s.Containerd(v("2.3.4"), "arm64", true), "containerd", gh + "containerd/containerd/releases/download/v2.3.4/containerd-static-2.3.4-linux-arm64.tar.gz",
			"containerd-static-2.3.4-linux-arm64.tar.gz.sha256sum", "bin/containerd bin/containerd-shim-runc-v2 bin/ctr"},
		{s.Runc(v("1.4.3"), "amd64"), "runc", gh + "opencontainers/runc/releases/download/v1.4.3/runc.amd64", "runc.sha256sum", ""},
		{s.CNI(v("1.9.1"), "amd64"), "cni", gh + "containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz",
			"cni-plugins-linux-amd64-v1.9.1.tgz.sha256", "bandwidth bridge host-local loopback portmap ptp"},
		{s.Crictl(v("1.36.0"), "amd64"), "crictl", gh + "kubernetes-sigs/cri-tools/releases/download/v1.36.0/crictl-v1.36.0-linux-amd64.tar.gz",
			"crictl-v1.36.0-linux-amd64.tar.gz.sha256", "crictl"},
	} {
		want := Download{Name: tc.name, URL: tc.url, ChecksumURL: tc.url[:strings.LastIndex(tc.url, "/")+1] + tc.checksum}
		for member := range strings.FieldsSeq(tc.layout) {
			if want.Members == nil {
				want.Members = map[string]string{}
			}
			want.Members[member] = member[strings.LastIndex(member, "/")+1:]
		}
		if diff := cmp.Diff(want, tc.got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		if got := tc.got.ChecksumBeside(tc.url); got != want.ChecksumURL {
			t.Errorf("beside %s: got %s", tc.url, got)
		}
	}
}

func TestEveryDefaultAddress(t *testing.T) {
	var s Sources
	seen := map[string]bool{}
	for _, r := range All() {
		for _, d := range []Download{
			s.Kubelet(r.Kubernetes, "amd64"), s.Etcd(r.Etcd, "amd64"), s.Containerd(r.Containerd, "amd64", false),
			s.Runc(r.Runc, "amd64"), s.CNI(r.CNI, "amd64"), s.Crictl(r.Crictl, "amd64"),
		} {
			seen[d.URL], seen[d.ChecksumURL] = true, true
		}
		i := r.Images(Repos{})
		for _, image := range []Image{i.APIServer, i.Pause, i.CoreDNS, i.Flannel, i.Nginx, i.Etcd} {
			seen[image.String()] = true
		}
	}
	golden(t, "addresses.txt", strings.Join(slices.Sorted(maps.Keys(seen)), "\n")+"\n")
}

func TestMirrors(t *testing.T) {
	s := Sources{GitHub: "http://m/github.com/", DLK8s: "http://m/dl.k8s.io"}
	kubelet, runc := s.Kubelet(v("1.34.3"), "amd64"), s.Runc(v("1.4.3"), "amd64")
	for _, tc := range [][2]string{
		{kubelet.URL, "http://m/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet"},
		{runc.ChecksumURL, "http://m/github.com/opencontainers/runc/releases/download/v1.4.3/runc.sha256sum"},
		{runc.File(), "runc.amd64"},
		{kubelet.ChecksumBeside("https://u:p@m/k-1.34?sig=a/b#x"), "https://u:p@m/k-1.34.sha256?sig=a/b"},
		{runc.ChecksumBeside("https://m/files/runc?sig=a/b"), "https://m/files/runc.sha256sum?sig=a/b"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %s, want %s", tc[0], tc[1])
		}
	}
}

func TestImages(t *testing.T) {
	c := Components{Kubernetes: v("1.36.4"), Etcd: v("3.6.14"), CoreDNS: v("1.14.2"), Flannel: v("0.28.4"), Pause: "3.10.2", Nginx: "1.30.1-alpine"}
	want := "{registry.k8s.io/kube-apiserver:v1.36.4 registry.k8s.io/kube-controller-manager:v1.36.4 registry.k8s.io/kube-scheduler:v1.36.4 " +
		"registry.k8s.io/kube-proxy:v1.36.4 registry.k8s.io/pause:3.10.2 registry.k8s.io/coredns/coredns:v1.14.2 " +
		"docker.io/flannel/flannel:v0.28.4 docker.io/library/nginx:1.30.1-alpine quay.io/coreos/etcd:v3.6.14}"
	if got := fmt.Sprint(c.Images(Repos{})); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	want = strings.NewReplacer("registry.k8s.io", "m:5000/k", "docker.io", "m:5000", "quay.io", "q").Replace(want)
	if got := fmt.Sprint(c.Images(Repos{Kube: "m:5000/k/", Docker: "m:5000", Quay: "q"})); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := minor(20).Images(Repos{}).CoreDNS.String(); got != "registry.k8s.io/coredns:1.7.0" {
		t.Errorf("got %s", got)
	}
}

func TestParseChecksum(t *testing.T) {
	good, other := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	for _, file := range []string{
		good, good + "\n", "\ufeff" + strings.ToUpper(good) + "\r\n", "sha256:" + good, good + "  -\n",
		good + "  runc.amd64\n", good + " *runc.amd64\n", good + "  ./release/runc.amd64\n",
		other + "  runc.amd64.asc\n" + other + "  old-runc.amd64\n" + good + "  runc.amd64\n",
		"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + good + "  runc.amd64\n" + other + "  runc.arm64\n" +
			"-----BEGIN PGP SIGNATURE-----\n\n" + other + "\n-----END PGP SIGNATURE-----\n",
		"SHA256 (runc.amd64) = " + good, "SHA2-256(runc.amd64)= " + good,
	} {
		if algorithm, hex, err := ParseChecksum([]byte(file), "runc.amd64"); algorithm != "sha256" || hex != good || err != nil {
			t.Errorf("%q: got %s %s %v", file, algorithm, hex, err)
		}
	}
	if algorithm, hex, err := ParseChecksum([]byte(good+other+"\n"), "kubelet"); algorithm != "sha512" || hex != good+other || err != nil {
		t.Errorf("got %s %s %v", algorithm, hex, err)
	}
	for file, want := range map[string]string{
		"":                                  "holds no SHA-256",
		good[:40]:                           "holds no SHA-256",
		"<!DOCTYPE html>\n<p>Sign in":       "a web page",
		good + "  runc.arm64":               `is for "runc.arm64", not runc.amd64`,
		good + "  a\n" + other + "  b":      "lists 2 files, but not runc.amd64",
		good + "\n" + other + " runc.amd64": "two different hashes",
	} {
		_, _, err := ParseChecksum([]byte(file), "runc.amd64")
		wantError(t, err, want)
	}
}
