package controlplane

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
)

// fitAPIServer adds to h's pod what kubeadm's one configuration for all hosts cannot say, and returns the files that go with it.
func fitAPIServer(pod *corev1.Pod, c *spec.Cluster, h *spec.Host) steps.Files {
	server := &pod.Spec.Containers[0]
	// The kubelet's probes are anonymous: they would get 401, and restart a healthy server for ever.
	if slices.Contains(server.Command, "--anonymous-auth=false") {
		for _, probe := range []*corev1.Probe{server.StartupProbe, server.LivenessProbe, server.ReadinessProbe} {
			if probe != nil && probe.HTTPGet != nil && len(probe.HTTPGet.HTTPHeaders) == 0 {
				probe.TCPSocket, probe.HTTPGet = &corev1.TCPSocketAction{Host: probe.HTTPGet.Host, Port: probe.HTTPGet.Port}, nil
			}
		}
	}
	if !h.APIOnOwnIP {
		return nil
	}
	const bind = "--bind-address="
	server.Command = append(slices.DeleteFunc(server.Command, func(arg string) bool { return strings.HasPrefix(arg, bind) }), bind+h.IP.String())
	return steps.Files{apiproxy.AddRelay(pod, c, h)}
}
