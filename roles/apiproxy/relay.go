package apiproxy

import (
	"net/netip"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

// AddRelay gives the pod of an API server that listens on h's own address alone an nginx for the loopback one,
// on which everything else on the host relies. In one pod the two start, stop and roll back together.
// It returns the file that nginx reads.
func AddRelay(pod *corev1.Pod, c *spec.Cluster, h *spec.Host) steps.File {
	const volume = "relay-config"
	dir := path.Join(h.Paths.Config, "apiserver-relay")
	relay := manifest(c, h).Spec.Containers[0]
	relay.LivenessProbe, relay.ReadinessProbe = nil, nil // it serves no health port
	relay.Name, relay.VolumeMounts[0].Name = "relay", volume
	pod.Spec.Containers = append(pod.Spec.Containers, relay)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}})
	own := netip.AddrPortFrom(h.IP, uint16(c.API.Port)).String()
	return steps.File{Path: path.Join(dir, path.Base(configFile)), Content: renderConfig(configData{Upstreams: []string{own}, Port: c.API.Port})}
}
