package controlplane

import (
	"context"
	"crypto/tls"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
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

func servingFile(p layout.Paths, program string) string {
	return path.Join(p.Certs, program+"-self-signed.pem")
}

// selfSigned returns the certificate and key that a controller manager or scheduler would otherwise make at each start.
func (r Steps) selfSigned(ctx context.Context, host engine.Observer, h *spec.Host, program string) (steps.File, error) {
	file, validity := steps.File{Path: servingFile(h.Paths, program), Secret: true}, r.Cluster.CAValidity
	live, err := host.Read(ctx, file.Path)
	if err != nil {
		return file, err
	}
	file.Content = live[file.Path].Content
	if kept, err := tls.X509KeyPair(file.Content, file.Content); err == nil && time.Until(kept.Leaf.NotAfter) > validity/12 {
		return file, nil
	}
	pair, err := pki.SelfSigned("localhost", validity)
	file.Content = slices.Concat(pair.Cert, pair.Key)
	return file, err
}

// servingMount is where a pod finds the serving certificate that spray gives it.
const servingMount = "/run/spray-serving.pem"

func fitServing(pod *corev1.Pod, file string) {
	const volume, inside = "spray-serving", servingMount
	program := &pod.Spec.Containers[0]
	program.Command = append(program.Command, "--tls-cert-file="+inside, "--tls-private-key-file="+inside)
	program.VolumeMounts = append(program.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: inside, ReadOnly: true})
	source := &corev1.HostPathVolumeSource{Path: file, Type: new(corev1.HostPathFile)}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: source}})
}

// mayBeGivenServing is false for a pod whose operator has chosen its certificate, or a user that could not read root's file.
func mayBeGivenServing(pod *corev1.Pod) bool {
	program := pod.Spec.Containers[0]
	chosen := slices.ContainsFunc(slices.Concat(program.Command, program.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "--tls-cert-file") || strings.HasPrefix(arg, "--cert-dir")
	})
	return !chosen && program.SecurityContext == nil && (pod.Spec.SecurityContext == nil || pod.Spec.SecurityContext.RunAsUser == nil)
}
