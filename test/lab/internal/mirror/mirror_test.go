package mirror

import (
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func payload(t *testing.T) File {
	f := File{Path: filepath.Join(t.TempDir(), "f"), SHA256: digest.FromString("payload").Encoded(), Size: 7}
	if err := os.WriteFile(f.Path, []byte("payload"), 0o644); err != nil {
		t.Fatal(err)
	}
	return f
}

func ask(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func TestPublishersLayout(t *testing.T) {
	c, f := NewCatalog(), payload(t)
	c.AddKubernetes("1.34.3", "amd64", "kubelet", f)
	c.AddEtcd("3.6.17", "amd64", f)
	c.AddContainerd("containerd", "2.2.10", "amd64", f)
	c.AddRunc("1.1.5", "amd64", f)
	c.AddCNI("1.9.1", "amd64", f)
	c.AddCrictl("1.34.0", "amd64", f)
	get := func(path string) string {
		w := ask(c.DownloadHandler(t.TempDir()), "GET", path)
		if (w.Code == http.StatusFound) != strings.HasPrefix(path, "/github.com/") {
			t.Errorf("%s: status %d; GitHub alone redirects", path, w.Code)
		}
		if w.Code == http.StatusFound {
			w = ask(c.DownloadHandler(t.TempDir()), "GET", w.Header().Get("Location"))
		}
		return w.Body.String()
	}
	for _, d := range []struct {
		dir, file, sums string
		named           bool
	}{
		{"/dl.k8s.io/release/v1.34.3/bin/linux/amd64/", "kubelet", "kubelet.sha256", false},
		{"/github.com/etcd-io/etcd/releases/download/v3.6.17/", "etcd-v3.6.17-linux-amd64.tar.gz", "SHA256SUMS", true},
		{"/github.com/containerd/containerd/releases/download/v2.2.10/", "containerd-2.2.10-linux-amd64.tar.gz", "containerd-2.2.10-linux-amd64.tar.gz.sha256sum", true},
		{"/github.com/opencontainers/runc/releases/download/v1.1.5/", "runc.amd64", "runc.sha256sum", true},
		{"/github.com/containernetworking/plugins/releases/download/v1.9.1/", "cni-plugins-linux-amd64-v1.9.1.tgz", "cni-plugins-linux-amd64-v1.9.1.tgz.sha256", true},
		{"/github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/", "crictl-v1.34.0-linux-amd64.tar.gz", "crictl-v1.34.0-linux-amd64.tar.gz.sha256", false},
	} {
		if body := get(d.dir + d.file); body != "payload" {
			t.Errorf("%s: got %q", d.file, body)
		}
		sums := get(d.dir + d.sums)
		if (d.named && !strings.Contains(sums, f.SHA256+"  "+d.file+"\n")) || (!d.named && strings.TrimSpace(sums) != f.SHA256) {
			t.Errorf("%s: got %q", d.sums, sums)
		}
	}
}

func TestOwnFilesComeFirst(t *testing.T) {
	c, own := NewCatalog(), payload(t)
	c.Downloads["/f"], c.Downloads["/g"] = Content{Text: "built"}, Content{Text: "built"}
	for path, want := range map[string]string{"/f": "payload", "/g": "built", "/": "404 page not found\n"} {
		if got := ask(c.DownloadHandler(filepath.Dir(own.Path)), "GET", path).Body.String(); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestStatusesAreLogged(t *testing.T) {
	c := NewCatalog()
	c.AddKubernetes("1.34.3", "amd64", "kubelet", payload(t))
	for _, want := range []string{
		"HEAD /dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet 200",
		"PUT /dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet 405",
		"GET /dl.k8s.io/release/v1.34.4/bin/linux/amd64/kubelet 404",
		"GET /github.com/opencontainers/runc/releases/download/v1.1.5/runc.amd64 404",
	} {
		var out strings.Builder
		f := strings.Fields(want)
		ask(Logged(c.DownloadHandler(t.TempDir()), log.New(&out, "", 0)), f[0], f[1])
		if !strings.HasSuffix(out.String(), " "+want+"\n") {
			t.Errorf("logged %q, want %q", out.String(), want)
		}
	}
}

func TestPull(t *testing.T) {
	c := NewCatalog()
	if err := c.AddImage("lab/probe", "amd64", Image{Layers: []File{payload(t)}}, "1"); err != nil {
		t.Fatal(err)
	}
	h := c.RegistryHandler()
	id := ask(h, "HEAD", "/v2/lab/probe/manifests/1?ns=docker.io").Header().Get("Docker-Content-Digest")
	body := ask(h, "GET", "/v2/lab/probe/manifests/"+id).Body.Bytes()
	var manifest oci.Manifest
	if err := json.Unmarshal(body, &manifest); err != nil || digest.FromBytes(body).String() != id || len(manifest.Layers) != 1 {
		t.Fatalf("manifest %s: %s, %v", id, body, err)
	}
	for _, d := range append(manifest.Layers, manifest.Config) {
		blob := ask(h, "GET", "/v2/lab/probe/blobs/"+d.Digest.String()).Body.Bytes()
		if digest.FromBytes(blob) != d.Digest || int64(len(blob)) != d.Size {
			t.Errorf("%s: got %q", d.MediaType, blob)
		}
	}
	for _, path := range []string{"/v2/lab/probe/manifests/2", "/v2/probe/manifests/1", "/v2/lab/probe/blobs/sha256:0"} {
		if w := ask(h, "GET", path); w.Code != http.StatusNotFound || !json.Valid(w.Body.Bytes()) {
			t.Errorf("%s: got %d %s", path, w.Code, w.Body)
		}
	}
}

func TestNames(t *testing.T) {
	names := Names(func(name string) (netip.Addr, bool) { return netip.MustParseAddr("10.77.0.1"), name == "mirror.lab" })
	for _, c := range []struct {
		name          string
		kind          uint16
		code, answers int
	}{
		{"Mirror.LAB.", dns.TypeA, dns.RcodeSuccess, 1},
		{"mirror.lab.", dns.TypeAAAA, dns.RcodeSuccess, 0},
		{"other.lab.", dns.TypeA, dns.RcodeNameError, 0},
	} {
		if reply := names.answer(new(dns.Msg).SetQuestion(c.name, c.kind)); reply.Rcode != c.code || len(reply.Answer) != c.answers {
			t.Errorf("%s: got %v", c.name, reply)
		}
	}
}
