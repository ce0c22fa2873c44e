//go:build e2e && long

package e2e

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

const (
	// The lab's crun is built without systemd.
	runtimeSettings = "containerd_use_systemd_cgroup: false\ncrun_version: '1.27'\n"
	crunDropIn      = `version = 3
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.dropped]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.dropped.options]
BinaryName = "/usr/local/bin/crun"
`
	deviceSpec = `{cdiVersion: 0.5.0, kind: example.test/gpu, devices: [{name: first, containerEdits: {env: [HAS_DEVICE=first]}}]}
`
)

// TestRuntimes runs pods under crun, as the inventory and a drop-in name it, and looks at what containerd's other variables do.
func TestRuntimes(t *testing.T) {
	l := newLab(t, shape{name: "runtimes", controlPlanes: 1, with: []string{"crun"}})
	l.step("install", func(t *testing.T) {
		l.sh(t, "cp1", "curl -fsS http://"+bridge+":8080/lab/crun-libraries.tar | tar -xC /usr/lib; ldconfig")
		l.put(t, "cp1", "/etc/cdi/example.yaml", deviceSpec)
		l.setVars(t, "runtimes", runtimeSettings+`crun_enabled: true
containerd_additional_runtimes: [{name: second, type: io.containerd.runc.v2, options: {BinaryName: /usr/local/bin/crun}}]
containerd_base_runtime_spec_rlimit_nofile: 4321
containerd_metrics_address: 127.0.0.1:1338
enable_cdi: true
nri_enabled: true
`)
		l.spray(t, exitDone, "cluster")
	})
	t.Run("from_the_inventory", func(t *testing.T) {
		equal(t, "the classes", l.kube(t, "get runtimeclasses -o jsonpath={..handler}"), "crun second")
		l.wantRuntime(t, "crun", "crun")
		l.wantRuntime(t, "second", "crun")
		pid := l.wantRuntime(t, "", "runc")
		contains(t, "a container's open files", l.sh(t, "cp1", "grep 'open files' /proc/"+pid+"/limits"), " 4321 ")
		// Only a device plugin can have the kubelet ask for a device, so this asks containerd itself. The kubelet soon ends that pod,
		// and deletes all that begins with its log's path, which must therefore not be empty.
		l.put(t, "cp1", "/run/pod.json", `{"metadata": {"name": "device", "namespace": "none", "uid": "1"}, "log_directory": "/tmp", "linux": {"security_context": {"namespace_options": {"network": 2}}}}`+"\n")
		l.put(t, "cp1", "/run/container.json", `{"metadata": {"name": "device"}, "log_path": "device.log", "image": {"image": "`+probeImage+`"}, "CDI_devices": [{"name": "example.test/gpu=first"}]}`+"\n")
		eventually(t, "a container with the device", func(context.Context) error {
			return l.prints("cp1", "crictl inspect $(crictl run --no-pull /run/container.json /run/pod.json)", "HAS_DEVICE=first")
		})
		contains(t, "containerd's metrics", l.sh(t, "cp1", "curl -fsS http://127.0.0.1:1338/v1/metrics"), "containerd_")
		l.sh(t, "cp1", "test -S /run/nri/nri.sock")
	})
	t.Run("from_a_drop_in", func(t *testing.T) {
		l.put(t, "cp1", "/etc/containerd/conf.d/99-own.toml", crunDropIn)
		l.sh(t, "cp1", "systemctl restart containerd")
		l.kube(t, "apply -f - <<'END'\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: dropped}, handler: dropped}\nEND")
		l.wantRuntime(t, "dropped", "crun")
		l.spray(t, exitDone, "cluster")
		l.wantRuntime(t, "dropped", "crun")
		l.wantConverged(t, l.hosts())
	})
	t.Run("a_drop_in_that_would_lose_the_images", func(t *testing.T) {
		l.arrange(t, "cp1", `echo 'root = "/srv/elsewhere"' >/etc/containerd/conf.d/50-root.toml`, "rm /etc/containerd/conf.d/50-root.toml")
		unchanged := l.watch(t, services, "cp1")
		l.spray(t, exitFailed, "cluster").says(t, "50-root.toml changes root", "containerd is not restarted")
		unchanged()
	})
	t.Run("as_the_default", func(t *testing.T) {
		l.setVars(t, "runtimes", runtimeSettings+"crun_enabled: true\ncontainerd_default_runtime: crun\n")
		l.spray(t, exitDone, "cluster")
		l.wantRuntime(t, "", "crun")
		equal(t, "the classes", l.kube(t, "get runtimeclasses -o jsonpath={..handler}"), "crun dropped")
		l.wantConverged(t, l.hosts())
	})
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.sh(t, "cp1", "rm /etc/containerd/conf.d/99-own.toml")
		l.wantBlank(t, "cp1")
	})
}

// wantRuntime starts a pod of a RuntimeClass, or of none, checks which program holds its container, and returns the ID of its process.
func (l *lab) wantRuntime(t *testing.T, class, program string) (pid string) {
	t.Helper()
	d := server(unique("under"), 1, "")
	pod := &d.Spec.Template.Spec
	if pod.Containers[0].Lifecycle = nil; class != "" {
		pod.RuntimeClassName = &class
	}
	l.deploy(t, d)
	t.Cleanup(func() { remove(t, l.api(t).AppsV1().Deployments(namespace).Delete, d.Name) })
	_, id, _ := strings.Cut(l.kube(t, "get pods -l app="+d.Name+" -o jsonpath={..containerID}"), "://")
	var state struct {
		Status string
		PID    int
	}
	// Each of the two reads only the state that it has written itself.
	must(t, json.Unmarshal([]byte(l.sh(t, "cp1", program+" --root /run/containerd/runc/k8s.io state "+id)), &state))
	equal(t, "what "+program+" says of the container", state.Status, "running")
	return strconv.Itoa(state.PID)
}
