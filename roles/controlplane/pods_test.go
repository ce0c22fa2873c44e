package controlplane

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/spec"
)

func TestFitAPIServer(t *testing.T) {
	c, h := &spec.Cluster{API: spec.API{Port: 6443}}, &spec.Host{IP: netip.MustParseAddr("10.0.0.1")}
	probe := func(headers ...corev1.HTTPHeader) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: "10.0.0.1", HTTPHeaders: headers}}}
	}
	pod := func(anonymous string) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Command:       []string{"kube-apiserver", "--bind-address=0.0.0.0", "--anonymous-auth=" + anonymous},
			LivenessProbe: probe(), ReadinessProbe: probe(corev1.HTTPHeader{Name: "Authorization"}),
		}}}}
	}
	usual := pod("true")
	if files := fitAPIServer(usual, c, h); len(files) > 0 || usual.String() != pod("true").String() {
		t.Errorf("the usual pod became %s, with %v", usual, files)
	}

	h.APIOnOwnIP = true
	fitted := pod("false")
	files := fitAPIServer(fitted, c, h)
	server := fitted.Spec.Containers[0]
	if live := server.LivenessProbe; live.HTTPGet != nil || live.TCPSocket.Host != "10.0.0.1" || server.ReadinessProbe.HTTPGet == nil {
		t.Errorf("only the probe without credentials should use TCP: %s", &server)
	}
	if !slices.Equal(server.Command, []string{"kube-apiserver", "--anonymous-auth=false", "--bind-address=10.0.0.1"}) || len(fitted.Spec.Containers) != 2 {
		t.Errorf("got %s", fitted)
	}
	if config := string(files[0].Content); !strings.Contains(config, "server 10.0.0.1:6443") || !strings.Contains(config, "listen 127.0.0.1:6443") {
		t.Errorf("the relay's configuration:\n%s", config)
	}
}

func TestAnOperatorsServingCertificateStays(t *testing.T) {
	pod := func(flags ...string) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: append([]string{"kube-scheduler"}, flags...)}}}}
	}
	unprivileged := pod()
	unprivileged.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	for _, p := range []*corev1.Pod{pod("--tls-cert-file=/a"), pod("--cert-dir=/b"), unprivileged} {
		if mayBeGivenServing(p) {
			t.Errorf("spray would replace the certificate of %s", p)
		}
	}
	usual := pod()
	if !mayBeGivenServing(usual) {
		t.Fatal("the usual pod is left to make its own")
	}
	mountServing(usual, "/etc/kubernetes/ssl/x.pem")
	program := usual.Spec.Containers[0]
	if !slices.Contains(program.Command, "--tls-cert-file="+program.VolumeMounts[0].MountPath) || usual.Spec.Volumes[0].HostPath.Path != "/etc/kubernetes/ssl/x.pem" {
		t.Errorf("got %s", usual)
	}
}
