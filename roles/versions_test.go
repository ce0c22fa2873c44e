package roles

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/kubelet"
)

func TestPins(t *testing.T) {
	s := open(t, files{
		"hosts.ini":                  "[kube_control_plane]\na\n[etcd]\nb",
		"group_vars/k8s_cluster.yml": "kube_version: 1.30\ncni_version: v1.9.0\npod_infra_version: 3.10",
		"group_vars/etcd.yml":        "etcd_version: v3.5.30",
	})
	same(t, s.Pins(), release.Components{Kubernetes: components(t, "1.30").Kubernetes, Pause: "3.10",
		Etcd: release.Version{Major: 3, Minor: 5, Patch: 30}, CNI: release.Version{Major: 1, Minor: 9}})
	origin, flag := s.KubeVersionOrigin()
	same(t, []string{filepath.Base(origin.String()), vars.If(flag, "-e", "")}, []string{"k8s_cluster.yml:1", ""})

	_, flag = open(t, files{"-e": "kube_version=v1.13.5"}).KubeVersionOrigin()
	same(t, flag, true)
	same(t, open(t, nil).Pins(), release.Components{})
}

func TestHostsKeepTheirOwnVersions(t *testing.T) {
	c := build(t, groupVars("kubelet_download_url: http://m/v{{ kube_version }}/kubelet"), running(t, "1.34.3"), func(o *spec.Observed) {
		o.HostComponents = map[string]release.Components{"w1": components(t, "1.32.3")}
		o.Facts["w2"].Arch, o.Facts["w2"].Machine, o.Facts["w2"].Glibc = "arm64", "aarch64", "2.28"
	})
	same(t, []string{c.Host("w1").Downloads.Kubelet.URL, c.Host("w2").Downloads.Kubelet.URL}, []string{"http://m/v1.32.3/kubelet", "http://m/v1.34.3/kubelet"})
	says(t, c.Host("w2").Downloads.Containerd.URL, "containerd-static-", "arm64")
}

func TestURLTemplatesGetTheSpellingOfTheirTime(t *testing.T) {
	const (
		old     = "kubelet_download_url: http://m/release/{{ kube_version }}/{{ image_arch }}/kubelet\n"
		current = "kubelet_download_url: http://m/release/v{{ kube_version }}/{{ image_arch }}/kubelet\n"
		own     = "kubelet_download_url: http://m/{{ dir }}/kubelet\ndir: k-{{ kube_version }}\n"
		tagged  = "http://m/release/v1.33.4/amd64/kubelet"
	)
	for _, c := range []struct{ written, extra, want string }{
		{old + "kube_version: v1.33.4", "", tagged},
		{old + "kube_version: v1.32.3", "", tagged},
		{old + "kube_version: v1.32.3", "kube_version=1.33.4", tagged},
		{old, "", tagged},
		{strings.Replace(old, "kube_version", "kubeadm_version", 1) + "kube_version: v1.32.3", "", tagged},
		{current + "kube_version: 1.32.3", "", tagged},
		{current + "kube_version: 1.33", "", tagged},
		{current + "kube_version: 1.32.3", "kube_version=v1.33.4", tagged},
		{current, "", tagged},
		{own + "kube_version: 1.32.3", "", "http://m/k-1.33.4/kubelet"},
		{own + "kube_version: v1.32.3", "", "http://m/k-v1.33.4/kubelet"},
		{own + "kube_version: v1.32.3", "kube_version=1.34.3", "http://m/k-v1.33.4/kubelet"},
		{own + "kube_version: 1.32.3", "kube_version=v1.34.3", "http://m/k-1.33.4/kubelet"},
		{own + "kube_version: '{{ k8s }}'\nk8s: v1.32.3", "", "http://m/k-v1.33.4/kubelet"},
		{"kubelet_download_url: http://m/{{ kube_version | replace('.', '_') }}/kubelet\nkube_version: v1.32.3", "", "http://m/v1_33_4/kubelet"},
	} {
		content := groupVars(c.written)
		if c.extra != "" {
			content["-e"] = c.extra
		}
		if got := build(t, content, running(t, "1.33.4")).Host("w1").Downloads.Kubelet.URL; got != c.want {
			t.Errorf("%q with %q: got %s, want %s", c.written, c.extra, got, c.want)
		}
	}

	cni := components(t, "1.33.4").CNI.String()
	for _, era := range []string{"", "kube_version: v1.33.4"} {
		d := build(t, groupVars("cni_download_url: http://m/releases/download/{{ cni_version }}/cni-{{ ansible_system | lower }}-{{ cni_version }}.tgz\n"+era), running(t, "1.33.4")).Host("w1").Downloads
		same(t, d.CNI.URL, "http://m/releases/download/"+cni+"/cni-linux-"+cni+".tgz")
	}

	_, err := attempt(open(t, groupVars("kubelet_download_url: http://m/v1.32.3/kubelet\nkube_version: 1.32.3")), running(t, "1.33.4"))
	refused(t, err, "names 1.32.3, but 1.33.4 is needed")
}

func TestAChecksumHoldsForOneVersion(t *testing.T) {
	a, b := "sha256:"+strings.Repeat("a", 64), "sha256:"+strings.Repeat("b", 64)
	single, table := "kubelet_binary_checksum: "+strings.Repeat("A", 64)+"\n", "kubelet_checksums: {amd64: {v1.33.4: '"+b+"'}}\n"
	for _, c := range []struct {
		written, extra, want string
		warns                bool
	}{
		{single + "kube_version: 1.33.4", "", a, false},
		{single, "", a, false},
		{single + "kube_version: 1.32.3", "", "", true},
		{single + "kube_version: 1.32.3", "kube_version=1.33.4", "", true},
		{single + table + "kube_version: 1.32.3", "", b, true},
		{table, "", b, false},
		{"kubelet_binary_checksum: '{{ sums[kube_version] }}'\nkube_version: v1.32.3\nsums: {v1.32.3: '" + a + "', v1.33.4: '" + b + "'}", "", b, false},
	} {
		content := groupVars(c.written)
		if c.extra != "" {
			content["-e"] = c.extra
		}
		s := open(t, content)
		got, err := attempt(s, running(t, "1.33.4"))
		if err != nil {
			t.Fatal(err)
		}
		warnings := append(s.Warnings(), got.Warnings...)
		if sum := got.Host("w1").Downloads.Kubelet.Checksum; sum != c.want || c.warns != (len(warnings) > 0) {
			t.Errorf("%q with %q: got %q and %q", c.written, c.extra, sum, warnings)
		}
	}
	// An unpinned component moves with Kubernetes.
	s := open(t, groupVars("kube_version: 1.32.3\netcd_binary_checksum: "+a))
	for version, want := range map[string]string{"1.32.3": a, "1.34.3": ""} {
		c, err := attempt(s, running(t, version))
		if err != nil {
			t.Fatal(err)
		}
		same(t, c.Host("cp1").Downloads.Etcd.Checksum, want)
	}
}

func TestMirrorsAndImages(t *testing.T) {
	c := build(t, groupVars(`kube_version: 1.34.3
etcd_version: 3.6.17
github_url: https://u:secret@m/gh/
download_validate_certs: false
kube_image_repo: r:5000/k8s
docker_image_repo: r:5000/hub
coredns_image_repo: "{{ kube_image_repo }}{{ '/dns' if coredns_image_is_namespaced else '' }}"
flannel_image_tag: mine
nginx_image_tag: "1.29"
`))
	d := c.Host("cp1").Downloads
	const release = "/etcd-io/etcd/releases/download/v3.6.17/"
	d.Etcd.Members = nil
	same(t, d.Etcd, spec.Download{Name: "etcd", Version: "v3.6.17", URL: "https://u:secret@m/gh" + release + "etcd-v3.6.17-linux-amd64.tar.gz",
		ChecksumURLs: []string{"https://github.com" + release + "SHA256SUMS", "https://u:secret@m/gh" + release + "SHA256SUMS"},
		ChecksumName: "etcd-v3.6.17-linux-amd64.tar.gz", ChecksumVar: "etcd_binary_checksum"})
	same(t, d.SkipTLSVerify, true)
	same(t, c.Secrets, []string{"secret"})
	same(t, c.Images, spec.Images{Repository: "r:5000/k8s", APIServer: "r:5000/k8s/kube-apiserver:v1.34.3", ControllerManager: "r:5000/k8s/kube-controller-manager:v1.34.3", Scheduler: "r:5000/k8s/kube-scheduler:v1.34.3",
		KubeProxy: "r:5000/k8s/kube-proxy:v1.34.3", CoreDNS: "r:5000/k8s/dns:v1.12.1", Flannel: "r:5000/hub/flannel/flannel:mine", Nginx: "r:5000/hub/library/nginx:1.29", PauseRepo: "r:5000/k8s/pause", PullPolicy: "IfNotPresent"})
}

func TestBuiltInHashesAreThePublishers(t *testing.T) {
	c := build(t, groupVars("github_url: http://m\nget_helm_url: http://m\nhelm_version: 3.18.4\ncontainerd_static_binary: true\ndownload_allow_http_checksums: true"))
	d := c.Host("cp1").Downloads
	same(t, d.Containerd.BuiltInChecksum, release.Sources{}.Containerd(c.Release.Containerd, "amd64", true).BuiltInChecksum())
	for _, file := range []spec.Download{d.Kubeadm, d.Kubelet, d.Kubectl, d.Etcd, d.Containerd, d.Runc, d.CNI, d.Crictl, addons.Of(c).Helm.Downloads["cp1"]} {
		if file.BuiltInChecksum == "" || file.Checksum != "" || !file.AllowHTTPChecksum {
			t.Errorf("%+v", file)
		}
	}
}

func TestTemplatesFollowTheVersionInUse(t *testing.T) {
	const pods = "kubelet_max_pods: \"{{ 100 if kube_version is version('1.33', '<') else 200 }}\"\n"
	c := build(t, groupVars(pods+"kube_version: 1.32.3"), running(t, "1.33.4"), func(o *spec.Observed) {
		o.HostComponents = map[string]release.Components{"w1": components(t, "1.32.3")}
	})
	fields(t, kubelet.Of(c.Host("w1")).Config, "maxPods: 100")
	fields(t, kubelet.Of(c.Host("w2")).Config, "maxPods: 200")
	same(t, c.Warnings, nil)

	c = build(t, groupVars(strings.Replace(pods, "kube_version", "k8s", 1)+"kube_version: '{{ k8s }}'\nk8s: 1.32.3"), running(t, "1.33.4"))
	says(t, strings.Join(c.Warnings, "\n"), "all.yml:1: kubelet_max_pods: its template takes 1.32.3 from k8s")
}
