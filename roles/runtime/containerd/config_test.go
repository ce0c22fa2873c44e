package containerd

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func node(major, minor int) *spec.Host {
	h := &spec.Host{
		Machine: spec.Machine{Name: "n1", Worker: true,
			Paths: layout.Paths{Bin: "/usr/local/bin", ContainerdRoot: "/var/lib/containerd", ContainerdState: "/run/containerd"}},
		Facts:   &facts.Facts{Arch: "arm64"},
		Runtime: spec.Runtime{Name: spec.ContainerdRuntime, SystemdCgroup: true, Pause: "registry.k8s.io/pause:3.10"},
		Logins:  []spec.Login{{Registry: "https://r.example.com:5000", Username: "me", Password: `it's "x"`}, {Registry: "docker.io", Auth: "bWU6eA=="}},
		Registries: []spec.Registry{{Prefix: "docker.io", Server: "https://registry-1.docker.io", Mirrors: []spec.Mirror{
			{Host: "https://z.example.com/v2/hub", Capabilities: []string{"pull", "resolve"}, OverridePath: true, CA: []string{"/etc/ca.pem"},
				Client: [][]string{{"/etc/c.pem", "/etc/c.key"}}, Header: map[string][]string{"X-Team": {"a"}}},
			{Host: "https://a.example.com", SkipVerify: true},
			{Host: "http://plain.example.com"},
		}}},
	}
	spec.SetPart(h, Settings{
		Snapshotter: "overlayfs",
		Handlers:    []Handler{runcLike(h, "runc")},
		RuntimeArgs: map[string]string{"restrict_oom_score_adj": "true", "cni.max_conf_num": "2"},
	})
	h.Release.Containerd = release.Version{Major: major, Minor: minor}
	return h
}

func golden(t *testing.T, name string, got []byte) {
	t.Helper()
	if err := toml.Unmarshal(got, new(table)); err != nil {
		t.Errorf("%s is not TOML: %v", name, err)
	}
	if *update {
		if err := os.WriteFile("testdata/"+name, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile("testdata/" + name)
	if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it): %v\n%s", name, err, diff)
	}
}

func TestConfig(t *testing.T) {
	for _, h := range []*spec.Host{node(1, 2), node(1, 4), node(1, 7), node(2, 0), node(2, 2), node(2, 3)} {
		file, _, err := configFiles(h)
		config := file.Content
		if err != nil {
			t.Fatal(err)
		}
		golden(t, "config-"+h.Release.Containerd.Line()+".toml", config)
	}
}

func TestMirrorsKeepTheirOrder(t *testing.T) {
	files, err := registryFiles(node(2, 2))
	if err != nil || len(files) != 1 || files[0].Path != "/etc/containerd/certs.d/docker.io/hosts.toml" || !files[0].Secret {
		t.Fatalf("files = %+v, %v", files, err)
	}
	golden(t, "hosts.toml", files[0].Content)
}

func TestBadSettings(t *testing.T) {
	h := node(2, 2)
	Of(h).RuntimeArgs, h.Registries[0].Prefix = map[string]string{"profile": "bare word"}, "../x"
	_, err := serviceSteps(&spec.Cluster{}, h)[0].Plan(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "profile = bare word") || !strings.Contains(err.Error(), `"../x"`) {
		t.Errorf("error = %v", err)
	}
}

func TestProxyLoginStaysOutOfTheUnit(t *testing.T) {
	h := node(2, 2)
	h.Proxy = spec.HTTPProxy{HTTPS: "http://me:a%40$b@proxy:3128", NoProxy: "a, b%"}
	login, dropIn := unitFiles(h)[1], unitFiles(h)[2]
	if want := "HTTP_PROXY=\nHTTPS_PROXY=\"http://me:a%40\\$b@proxy:3128\"\nNO_PROXY=\"a, b%\"\n"; string(login.Content) != want || !login.Secret {
		t.Errorf("secret: %v, content:\n%s", login.Secret, login.Content)
	}
	if want := "[Service]\nEnvironmentFile=" + login.Path + "\n"; string(dropIn.Content) != want {
		t.Errorf("the drop-in:\n%s", dropIn.Content)
	}
}
