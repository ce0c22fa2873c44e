package etcd

import (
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// probePort is where kubeadm's members answer the kubelet.
const probePort = 2381

// manifest has the shape of kubeadm's, by which its own commands find the member.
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
	var volumes []corev1.Volume
	for _, v := range [][2]string{{"etcd-data", h.Paths.EtcdData}, {"etcd-certs", path.Dir(layout.EtcdCA(h.Paths).Cert)}} {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: v[0], MountPath: v[1]})
		volumes = append(volumes, corev1.Volume{Name: v[0], VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: v[1], Type: new(corev1.HostPathDirectoryOrCreate)},
		}})
	}
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: metav1.NamespaceSystem, Labels: map[string]string{"component": name, "tier": "control-plane"},
			Annotations: map[string]string{"kubeadm.kubernetes.io/etcd.advertise-client-urls": env["ETCD_ADVERTISE_CLIENT_URLS"]},
		},
		Spec: corev1.PodSpec{
			HostNetwork: true, PriorityClassName: "system-node-critical", Priority: new(int32(2000001000)),
			Containers: []corev1.Container{c}, Volumes: volumes,
		},
	}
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
