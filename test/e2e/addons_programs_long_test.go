//go:build e2e && long

package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// TestAddonPrograms runs the add-ons whose programs the lab can build.
func TestAddonPrograms(t *testing.T) {
	l := newLab(t, shape{name: "programs", controlPlanes: 1, with: []string{"metrics-server", "local-path", "metallb"}})
	l.setVars(t, "raw", "raw_github_url: http://"+bridge+":8080/raw\n")
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })
	t.Run("metrics_server", func(t *testing.T) {
		l.setVars(t, "metrics", "metrics_server_enabled: true\nmetrics_server_manifest_url: "+l.publish(t, "components.yaml", l.metricsServerManifest(t))+"\n")
		l.spray(t, exitDone, "cluster", "-t", "metrics_server")
		contains(t, "kubectl top nodes", l.kube(t, "top nodes"), "cp1", "Mi")
	})
	t.Run("local_path", func(t *testing.T) {
		l.localPathManifest(t)
		const on = "local_path_provisioner_enabled: true\nlocal_path_provisioner_claim_root: /srv/volumes"
		l.setAddons(t, on)
		l.spray(t, exitDone, "cluster", "-t", "addons")
		l.put(t, "cp1", "/run/writer.yaml", documents(volumeClaim("notes"), `{apiVersion: v1, kind: Pod, metadata: {name: writer}, spec: {restartPolicy: Never,
  volumes: [{name: notes, persistentVolumeClaim: {claimName: notes}}],
  containers: [{name: a, image: 'docker.io/library/busybox:1.37.0', command: [/bin/sh, -c, 'echo kept >/notes/a'], volumeMounts: [{name: notes, mountPath: /notes}]}]}}`))
		l.kube(t, "apply -f /run/writer.yaml")
		const read = "cat /srv/volumes/*_default_notes/a"
		equal(t, "the volume", obtain(t, "the pod to write", func(context.Context) (string, error) { return l.try("cp1", read) }), "kept")
		l.wantAddonsSteady(t)

		l.setAddons(t, "")
		l.spray(t, exitDone, "cluster", "-t", "addons")
		equal(t, "the claim without its provisioner", l.kube(t, "get pvc/notes -o jsonpath={.status.phase}"), "Bound")
		equal(t, "the volume without its provisioner", l.sh(t, "cp1", read), "kept")
	})
	t.Run("metallb", l.metalLBAnnounces)
}

// metalLBAnnounces calls a Service from outside the cluster, at an address that only the speaker answers ARP for.
func (l *lab) metalLBAnnounces(t *testing.T) {
	const announced = "10.77.0.200"
	manifest, err := os.ReadFile(filepath.Join(moduleDir(t, "go.universe.tf/metallb@v0.16.2"), "config/manifests/metallb-native.yaml"))
	must(t, err)
	l.setAddons(t, "metallb_enabled: true\nmetallb_version: 0.16.2\nmetallb_manifest_url: "+l.publish(t, "metallb.yaml", string(manifest))+
		"\nmetallb_config: {address_pools: {near: {ip_range: ["+announced+"/32]}}, layer2: [near]}")
	l.spray(t, exitDone, "cluster", "-t", "addons")
	l.deploy(t, server("balanced", 1, ""))
	l.kube(t, "expose deployment balanced --type LoadBalancer --port 80 --target-port 8080")
	answer := obtain(t, "an answer at "+announced, func(ctx context.Context) ([]byte, error) {
		return l.command(ctx, "run", "--", "curl", "--noproxy", "*", "-fsS", "-m", "3", "http://"+announced+"/").Output()
	})
	contains(t, "the answer", string(answer), "balanced-")
	l.wantAddonsSteady(t)
}

// moduleDir returns the source of a module that the lab has built.
func moduleDir(t *testing.T, name string) string {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", name)
	download.Dir = t.TempDir()
	out, err := download.Output()
	var module struct{ Dir string }
	must(t, errors.Join(err, json.Unmarshal(out, &module)))
	return module.Dir
}

// metricsServerManifest makes components.yaml as its publisher does.
func (l *lab) metricsServerManifest(t *testing.T) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(moduleDir(t, "sigs.k8s.io/metrics-server@v0.8.1"), "manifests/base/*.yaml"))
	must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		l.put(t, "cp1", "/run/metrics-server/"+filepath.Base(file), string(content)+"\n")
	}
	return l.kube(t, "kustomize /run/metrics-server")
}

// TestVirtualAddress installs a cluster whose only way to the API is the address that a stand-in for kube-vip holds.
func TestVirtualAddress(t *testing.T) {
	const vip = "10.77.0.250"
	l := newLab(t, shape{name: "vip", controlPlanes: 1, workers: 1})
	l.serveImage(t, "5001", "./testdata/vip")
	var mirrors []string
	for prefix, port := range map[string]string{"registry.k8s.io": "5000", "docker.io": "5000", "ghcr.io": "5001"} {
		mirrors = append(mirrors, fmt.Sprintf("{prefix: %s, server: '%s', mirrors: [{host: '%[2]s', capabilities: [pull, resolve]}]}", prefix, "http://"+bridge+":"+port))
	}
	l.setVars(t, "mirrors", "containerd_registries_mirrors: ["+strings.Join(mirrors, ", ")+"]\nloadbalancer_apiserver: {address: "+vip+", port: 6443}\n")
	const on = "kube_vip_enabled: true\nkube_vip_controlplane_enabled: true\nkube_vip_arp_enabled: true\nkube_vip_address: " + vip
	l.setAddons(t, on)
	l.step("install", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		contains(t, "the worker's kubelet.conf", l.sh(t, "worker1", "grep server: /etc/kubernetes/kubelet.conf"), vip)
		equal(t, "changes of a rerun", l.spray(t, exitDone, "cluster").eventsOf("change"), nil)
	})
	l.step("it_stays_while_it_is_used", func(t *testing.T) {
		l.setAddons(t, "")
		l.spray(t, exitFailed, "cluster").says(t, "kube-vip holds "+vip)
		l.setAddons(t, on)
	})
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, l.hosts()...)
		equal(t, "the address", l.sh(t, "cp1", "ip -o address show to "+vip), "")
	})
}

// serveImage is a registry that has one program under every name.
func (l *lab) serveImage(t *testing.T, port, program string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "program")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", file, program)
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	must(t, build.Run())
	content, err := os.ReadFile(file)
	must(t, err)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must(t, archive.WriteHeader(&tar.Header{Name: "program", Mode: 0o755, Size: int64(len(content))}))
	_, err = archive.Write(content)
	must(t, errors.Join(err, archive.Close()))

	blobs := map[string]string{}
	describe := func(kind, blob string) (digest, descriptor string) {
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(blob)))
		blobs[digest] = blob
		return digest, fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest, len(blob))
	}
	id, files := describe("layer.v1.tar", layer.String())
	_, config := describe("config.v1+json", fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Entrypoint": ["/program"]}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, id))
	manifest, _ := describe("manifest.v1+json", `{"schemaVersion": 2, "config": `+config+`, "layers": [`+files+`]}`)
	listener := l.listen(t, port)
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the test
		digest := path.Base(r.URL.Path)
		if strings.Contains(r.URL.Path, "/manifests/") {
			digest = manifest
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		}
		w.Header().Set("Docker-Content-Digest", digest)
		w.Header().Set("Content-Length", strconv.Itoa(len(blobs[digest])))
		_, _ = w.Write([]byte(blobs[digest])) // the pull says if it is cut short
	}))
}
