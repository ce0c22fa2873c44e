package containerd

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/runtime"
)

var quick = &spec.Cluster{StartTimeout: time.Minute}

func published(t *testing.T, name string, programs ...string) spec.Download {
	var archive bytes.Buffer
	w, members := tar.NewWriter(&archive), map[string]string{}
	for _, program := range programs {
		const content = "#!/bin/sh\n"
		members[program] = program
		headerErr := w.WriteHeader(&tar.Header{Name: program, Mode: 0o755, Size: int64(len(content))})
		if _, err := w.Write([]byte(content)); errors.Join(headerErr, err) != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive.Bytes()) }))
	t.Cleanup(server.Close)
	return spec.Download{Name: name, Version: "1", URL: server.URL, Members: members, Checksum: fmt.Sprintf("sha256:%x", sha256.Sum256(archive.Bytes()))}
}

// blank is a host whose systemd knows one unit, which is active while /run/active exists.
func blank(t *testing.T) (*stepstest.Sandbox, *spec.Host) {
	t.Parallel()
	host, h := stepstest.New(t, "curl", "tar"), node(2, 2)
	h.Downloads = spec.Downloads{Containerd: published(t, "containerd", "containerd"), Runc: published(t, "runc", "runc"),
		Crictl: published(t, "crictl", "crictl"), CNI: published(t, "cni", "bridge")}
	host.Stub("systemd-run", "")
	host.Stub("systemctl", `case "$*" in
show*) if [ -e /run/active ]; then printf 'ActiveState=active\nUnitFileState=enabled\n'; else echo ActiveState=inactive; fi ;;
restart*) : > /run/active ;;
stop*containerd.service) rm -f /run/active ;;
is-active*) [ -e /run/active ] ;;
cat*) [ -e /lib/systemd/system/containerd.service ] || [ -e `+unitFile+` ] ;;
esac`)
	return host, h
}

func install(h *spec.Host) (all []engine.Step) {
	for _, d := range programDownloads(h) {
		all = append(all, d)
	}
	return append(all, serviceSteps(quick, h)...)
}

func reset(h *spec.Host) []engine.Step {
	return slices.Concat(runtime.StopPods(), teardownSteps(h.Machine, spec.Runtime{}))
}

func TestRestartsOnlyWhenNeeded(t *testing.T) {
	host, h := blank(t)
	h.Proxy.HTTPS = "http://proxy.invalid"
	host.Converge(install(h)...)
	host.Want("stat -c %a "+configFile+"; ls /usr/local/bin /opt/cni/bin/*", "600\n/opt/cni/bin/bridge\n\n/usr/local/bin:\ncontainerd\ncrictl\nrunc")

	host.Write(map[string]string{registryDir + "/theirs.example.com/hosts.toml": ""})
	h.Registries = []spec.Registry{{Prefix: "quay.io"}}
	host.Changes("remove "+registryDir+"/docker.io/hosts.toml, "+registryDir+"/docker.io\nwrite "+registryDir+"/quay.io/hosts.toml", serviceSteps(quick, h)...)
	host.Want("ls "+registryDir, "quay.io\ntheirs.example.com")

	h.Proxy.HTTPS = ""
	host.Changes("remove "+proxyFile+"\nrestart containerd", serviceSteps(quick, h)...)
}

func TestRunningWithoutTheCRIFailsAtOnce(t *testing.T) {
	host, h := blank(t)
	host.Converge(install(h)...)
	host.Stub("/usr/local/bin/crictl", "echo 'code = Unimplemented desc = unknown service runtime.v1.RuntimeService' >&2; exit 1")
	host.Stub("journalctl", "echo 'failed to load plugin: no such snapshotter'")
	host.Fails(serviceSteps(quick, h)[1], "without its CRI plugin", "no such snapshotter")
}

func TestResetLeavesNothing(t *testing.T) {
	host, h := blank(t)
	host.Changes("", reset(h)...)
	host.Converge(install(h)...)
	host.Sh(`mkdir -p /var/lib/containerd/` + tasksDir + `/k8s.io/1 /run/containerd/rootfs /srv/volume /sys/fs/cgroup/cpu/kubepods/pod1/c /sys/fs/cgroup/kubepods.slice/a.slice
: > /srv/volume/data; mount --bind /srv/volume /run/containerd/rootfs; : > /opt/cni/bin/calico`)
	host.Converge(append(reset(h), steps.Purge{Paths: []string{steps.StateRoot}})...)
	host.Want("echo /etc/* /etc/systemd/system/* /usr/local/bin/* /var/lib/* /run/[ac]* /opt/* /sys/fs/cgroup/* /sys/fs/cgroup/*/* /srv/*/*",
		"/etc/systemd /etc/systemd/system/* /usr/local/bin/* /var/lib/* /run/[ac]* /opt/* /sys/fs/cgroup/cpu /sys/fs/cgroup/*/* /srv/volume/data")
}

func TestResetSparesDocker(t *testing.T) {
	host, h := blank(t)
	tasks := "/var/lib/containerd/" + tasksDir
	host.Write(map[string]string{"/lib/systemd/system/containerd.service": "", configFile: "theirs", "/run/active": "", tasks + "/moby/1/log": ""})
	host.Changes("", reset(h)...)

	host.Converge(install(h)...)
	host.Write(map[string]string{tasks + "/k8s.io/2/log": ""})
	host.Calls()
	host.Converge(reset(h)...)
	host.Want("echo "+tasks+"/*/* /run/active* /etc/containerd/* /etc/systemd/system/*; cat "+configFile,
		tasks+"/moby/1 /run/active "+configFile+" /etc/systemd/system/*\ntheirs")
	if calls := host.Calls(); !strings.Contains(calls, "try-restart containerd") || strings.Contains(calls, "kill") {
		t.Errorf("the operator's containerd must go back to its own files, gently:\n%s", calls)
	}
}

func TestResetRemovesKubespraysContainerd(t *testing.T) {
	host, h := blank(t)
	host.Write(map[string]string{unitFile: "", configDir + "/cri-base.json": "", configFile: "", "/etc/nerdctl/nerdctl.toml": "",
		"/usr/local/bin/containerd": "", "/usr/local/bin/theirs": "", "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db": "", "/run/active": ""})
	host.Converge(install(h)...)
	host.Converge(append(reset(h), steps.Restore{Paths: []string{"/"}})...)
	host.Want("echo /etc/* /etc/systemd/system/* /usr/local/bin/* /var/lib/c* /run/a*", "/etc/systemd /etc/systemd/system/* /usr/local/bin/theirs /var/lib/c* /run/a*")
}

func TestStopPods(t *testing.T) {
	host, _ := blank(t)
	host.Sh(`cp -L /bin/sh /tmp/containerd-shim-runc-v2; mkdir /run/netns
for ns in k8s.io moby; do
	/tmp/containerd-shim-runc-v2 -c 'sleep 100 & echo $$ $! > /tmp/$1; wait' -namespace $ns >/dev/null 2>&1 &
	until [ -s /tmp/$ns ]; do sleep 0.01; done
done
: > /run/netns/cni-1; : > /run/netns/theirs; unshare --net=/run/netns/cni-1 true`)
	host.Changes("kill all pods\nremove the pods' network namespaces", runtime.StopPods()...)
	host.Want(`for ns in k8s.io moby; do for p in $(cat /tmp/$ns); do ! grep -qs 'State:.[RSD]' /proc/$p/status || echo $ns; done; done; ls /run/netns`, "moby\nmoby\ntheirs")
}

func TestPull(t *testing.T) {
	host, h := blank(t)
	step := runtime.Pull(h, "nginx:1", "r.example.com/busy:1", "r.example.com/busy:1", "docker.io/library/there:1")
	if _, err := host.Try(step); !errors.Is(err, engine.ErrPending) {
		t.Errorf("without a runtime: %v", err)
	}
	host.Sh("mkdir /run/containerd")
	listener, err := net.Listen("unix", host.Path("/run/s"))
	if err != nil {
		t.Skip("the temporary directory's name is too long for a socket:", err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	host.Sh("ln /run/s " + socket)
	host.Stub("/usr/local/bin/crictl", `shift 6
fail() { echo 'E0101 noise' >&2; printf 'time="x" level=fatal msg="pulling image: rpc error: code = Unknown desc = %s"\n' "$1" >&2; exit 1; }
case "$*" in
images*) echo '{"images":[{"repoTags":['"$(cat /tmp/images 2>/dev/null)"'"docker.io/library/there:1"]}]}' ;;
*nginx:1) echo '"docker.io/library/nginx:1",' >> /tmp/images ;;
*busy:1) [ -e /tmp/tried ] || { : > /tmp/tried; fail 'unexpected status: 503 Service Unavailable'; }; echo "\"$2\"," >> /tmp/images ;;
*limited:1) fail 'unexpected status from GET request: 429 Too Many Requests' ;;
*) fail 'failed to resolve \"it\": not found' ;;
esac`)
	host.Changes("pull nginx:1, r.example.com/busy:1", step)
	host.Calls()
	host.Fails(runtime.Pull(h, "r.example.com/timeout:1", "b:2"), `pull r.example.com/timeout:1: failed to resolve "it": not found; check`, "pull b:2")
	if calls := host.Calls(); strings.Count(calls, " pull ") != 2 {
		t.Errorf("a missing image was asked for again:\n%s", calls)
	}
	host.Fails(runtime.Pull(h, "limited:1", "r.example.com/limited:1"), "Docker Hub's pull limit", "the registry's pull limit")
}

func TestCanonical(t *testing.T) {
	for image, want := range map[string]string{
		"nginx": "docker.io/library/nginx:latest", "flannel/flannel:v1": "docker.io/flannel/flannel:v1", "docker.io/nginx:1": "docker.io/library/nginx:1",
		"mirror:5000/pause": "mirror:5000/pause:latest", "localhost/a:1": "localhost/a:1", "r.io/a:1@sha256:ab": "r.io/a@sha256:ab",
	} {
		if got := bundle.Canonical(image); got != want {
			t.Errorf("canonical(%q) = %q, want %q", image, got, want)
		}
	}
}
