package settings

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// FromPod reads a pod's spec. Flags go by their names, and mounts by their paths, whatever their volumes are called.
func FromPod(pod corev1.PodSpec) Map {
	m := Map{}
	for i, c := range slices.Concat(pod.Containers, pod.InitContainers) {
		own := FromFlags(slices.Concat(c.Command, c.Args))
		for _, mount := range c.VolumeMounts {
			own["mount "+mount.MountPath] = source(pod.Volumes, mount.Name)
		}
		for _, e := range c.Env {
			own["env "+e.Name] = cmp.Or(e.Value, on)
		}
		for _, p := range c.Ports {
			own.Add("", Set("port ", cmp.Or(p.Name, string(p.Protocol))))
		}
		prefix := ""
		if i > 0 {
			prefix = c.Name + " "
		}
		c.Name, c.Command, c.Args, c.VolumeMounts, c.Env, c.Ports = "", nil, nil, nil, nil, nil
		own.Add("", From(c))
		m.Add(prefix, own)
	}
	pod.Containers, pod.InitContainers, pod.Volumes, pod.DeprecatedServiceAccount = nil, nil, nil, ""
	m.Add("", From(pod))
	return m
}

// source says what the named volume holds.
func source(volumes []corev1.Volume, name string) string {
	for _, v := range volumes {
		switch {
		case v.Name != name:
		case v.HostPath != nil:
			return strings.TrimSuffix(v.HostPath.Path, "/")
		case v.ConfigMap != nil:
			return "ConfigMap " + v.ConfigMap.Name
		case v.Secret != nil:
			return "Secret " + v.Secret.SecretName
		}
	}
	return on
}
