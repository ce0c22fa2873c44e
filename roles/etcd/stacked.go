package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/staticpod"
)

const (
	firstStart     = steps.Unit("etcd-first-start.service")
	firstStartFile = "/run/etcd-first-start.env"
)

// planPod runs the service as a static pod instead.
func (r Steps) planPod(ctx context.Context, host engine.Observer, h *spec.Host, s steps.Service) ([]engine.Change, error) {
	manifest, err := patched(r.manifest(h), r.Cluster.Patches)
	if err == nil {
		s.Files, err = keepStricterModes(ctx, host, s.Files)
	}
	if err != nil {
		return nil, err
	}
	return staticpod.Pod{
		Manifest: manifest, Path: layout.ManifestFile(h.Paths, name), Port: layout.EtcdClientPort,
		Files: s.Files, Hooked: r.inputs(h).Files, Programs: s.Programs, Healthy: s.Healthy, OneWay: s.OneWay, MayGoBack: s.MayGoBack, Timeout: s.Timeout,
	}.Plan(ctx, host)
}

// startOutside gives a member its first start as a transient unit. A pod has nowhere but its manifest
// for the list of members, where the list would stay, and let a member that lost its disk found a cluster.
func (r Steps) startOutside(h *spec.Host) engine.Step {
	handOver := engine.Change{Summary: "hand etcd over to its pod", Kind: engine.Bookkeeping, Apply: func(ctx context.Context, host engine.Target) error {
		// Until it serves, its data may not name its peers.
		err := engine.Await(ctx, "the first start of etcd", r.Cluster.StartTimeout, func(ctx context.Context) error {
			if status, err := firstStart.Status(ctx, host); err == nil && !status.Running {
				return engine.Permanent(errors.New("it has ended; " + firstStart.Log(ctx, host)))
			}
			return r.Client.Serves(ctx, h.Name)
		})
		if err == nil {
			_, err = host.Run(ctx, engine.Sh("systemctl stop %s; rm -f %s", string(firstStart), firstStartFile))
		}
		return err
	}}
	start := engine.Sh(`set -e; umask 077; cat - %s > %s
systemctl reset-failed %s 2>/dev/null || :
systemd-run --quiet --unit %s --property EnvironmentFile=%s %s`,
		bootstrapFile, firstStartFile, string(firstStart), string(firstStart), firstStartFile, path.Join(h.Paths.Bin, name))
	start.Stdin = envFile(r.env(h))
	begin := steps.Run("start etcd for the first time", start)
	begin.Kind = engine.Bookkeeping

	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if status, err := firstStart.Status(ctx, host); err != nil || status.Running {
			return []engine.Change{handOver}, err
		}
		changes, err := r.admission(h).Plan(ctx, host)
		if len(changes) == 0 {
			return nil, err
		}
		// A member that has lost its data still has a pod, which would compete for the ports.
		first := steps.Group{stopPod(h.Machine), Download(h).Install()}
		for _, certificate := range r.memberCertificates(h) {
			first = append(first, certificate)
		}
		prepared, err := first.Plan(ctx, host)
		return append(append(prepared, changes...), begin, handOver), err
	})
}

// stopPod returns the step that removes the manifest and waits for the member's process, which outlasts its ports.
// It kills a process that no kubelet ends.
func stopPod(m spec.Machine) engine.Step {
	manifest := layout.ManifestFile(m.Paths, name)
	find := engine.Sh(`pids=$(grep -lszxF -e %s /proc/[0-9]*/cmdline | while IFS=/ read -r _ _ p _; do
	! grep -qsx etcd "/proc/$p/comm" || echo "$p"
done)
`, "--data-dir="+m.Paths.EtcdData).Script
	return steps.Command{
		Summary: "stop etcd's pod",
		Unless:  engine.Command{Script: find + engine.Sh(`[ -z "$pids" ] && [ ! -e %s ]`, manifest).Script},
		Run: engine.Command{Script: engine.Sh("rm -f %s %s\n", manifest, steps.LastGood(manifest)).Script + `n=0
while :; do
` + find + `[ -n "$pids" ] || exit 0
n=$((n + 1))
case $n in 5) kill $pids ;; 100) kill -9 $pids ;; 200) echo "the process $pids does not end" >&2; exit 1 ;; esac
sleep 0.2
done`},
	}
}

// probePort is where kubeadm's members answer the kubelet.
const probePort = 2381

// manifest returns the member's pod. It has the shape of kubeadm's, by which kubeadm's own commands find the member.
func (r Steps) manifest(h *spec.Host) *corev1.Pod {
	env, probeURL := r.env(h), "http://"+layout.Loopback(probePort)
	if urls := strings.Split(env["ETCD_LISTEN_METRICS_URLS"], ","); !slices.ContainsFunc(urls, func(u string) bool { return u == probeURL || u == fmt.Sprintf("http://0.0.0.0:%d", probePort) }) {
		env["ETCD_LISTEN_METRICS_URLS"] = strings.TrimPrefix(strings.Join(append(urls, probeURL), ","), ",")
	}
	c := corev1.Container{
		Name: name, Image: Of(h).Image, ImagePullPolicy: corev1.PullPolicy(r.Cluster.Images.PullPolicy), Command: []string{name},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("100Mi"),
		}},
		// No liveness probe: a member that has lost its quorum gains nothing from being killed.
		ReadinessProbe: &corev1.Probe{PeriodSeconds: 2, TimeoutSeconds: 15, ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Host: "127.0.0.1", Port: intstr.FromInt32(probePort), Path: "/health"},
		}},
	}
	for _, key := range slices.Sorted(maps.Keys(env)) {
		value := strings.ReplaceAll(env[key], "$", "$$") // the kubelet expands $(NAME)
		// Every user of the host can read its flags, but not its environment.
		if flag, ok := strings.CutPrefix(key, "ETCD_"); ok && flag != "UNSUPPORTED_ARCH" && !slices.Contains(Of(h).Secret, key) {
			c.Command = append(c.Command, "--"+strings.ReplaceAll(strings.ToLower(flag), "_", "-")+"="+value)
		} else if !strings.HasPrefix(key, "ETCDCTL_") {
			c.Env = append(c.Env, corev1.EnvVar{Name: key, Value: value})
		}
	}
	pod := staticpod.Manifest(map[string]string{"component": name, "tier": "control-plane"}, c)
	pod.Annotations = map[string]string{"kubeadm.kubernetes.io/etcd.advertise-client-urls": env["ETCD_ADVERTISE_CLIENT_URLS"]}
	pod.Spec.Priority = new(int32(2000001000))
	for _, v := range [][2]string{{"etcd-data", h.Paths.EtcdData}, {"etcd-certs", path.Dir(layout.EtcdCA(h.Paths).Cert)}} {
		staticpod.Mount(pod, corev1.VolumeMount{Name: v[0], MountPath: v[1]}, v[1], new(corev1.HostPathDirectoryOrCreate))
	}
	return pod
}

// patched applies those of kubeadm's patches that are for etcd, as kubeadm would.
func patched(pod *corev1.Pod, patches []spec.File) (*corev1.Pod, error) {
	document, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	for _, file := range patches {
		stem := strings.TrimSuffix(path.Base(file.Path), path.Ext(file.Path))
		if !strings.HasPrefix(stem, name) {
			continue
		}
		_, kind, _ := strings.Cut(stem, "+")
		if document, err = applyPatch(document, kind, file.Content); err != nil {
			return nil, fmt.Errorf("the patch %s does not apply: %w", path.Base(file.Path), err)
		}
	}
	pod = &corev1.Pod{}
	if err := json.Unmarshal(document, pod); err != nil || len(pod.Spec.Containers) == 0 {
		return nil, errors.Join(errors.New("the patches leave no pod for etcd"), err)
	}
	return pod, nil
}

func applyPatch(document []byte, kind string, body []byte) ([]byte, error) {
	patch, err := yaml.YAMLToJSON(body)
	switch {
	case err != nil:
		return nil, err
	case kind == "merge":
		return jsonpatch.MergePatch(document, patch)
	case kind != "json":
		return strategicpatch.StrategicMergePatch(document, patch, corev1.Pod{})
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return operations.Apply(document)
}
