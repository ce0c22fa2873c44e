package fromdocker

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/spec"
)

func TestDockersSettings(t *testing.T) {
	d, err := parseInfo(`{"ServerVersion": "20.10.24", "RegistryConfig": {"Mirrors": ["https://hub.example.com/"],
		"InsecureRegistryCIDRs": ["127.0.0.0/8", "10.0.0.0/8"], "IndexConfigs": {"docker.io": {"Secure": true}, "lan:5000": {"Secure": false}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	d.addLogins(`{"auths": {"https://index.docker.io/v1/": {"username": "u", "password": "p"}, "token.example.com": {"auth": "dTo=", "identitytoken": "t"}},
		"credHelpers": {"ecr.example.com": "ecr-login"}}`)
	d.addLogins(`{"auths": {"index.docker.io": {"auth": "bGF0ZXI6cA=="}}}`)
	got := fmt.Sprint(d.Mirrors, d.Insecure, d.Ranges, d.Logins, d.HeldElsewhere)
	if want := "[https://hub.example.com] [lan:5000] [10.0.0.0/8] [{index.docker.io dTpw}] [ecr.example.com token.example.com]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnImageThatCannotBePulledIsCopied(t *testing.T) {
	pod := func(node, image string, daemon bool, secrets ...corev1.LocalObjectReference) (p corev1.Pod) {
		p.Spec, p.Status.Phase = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Image: "r.test/" + image}}, ImagePullSecrets: secrets}, corev1.PodRunning
		if daemon {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		}
		return p
	}
	pods := []corev1.Pod{pod("a", "agent:1", true), pod("a", "private:1", true, corev1.LocalObjectReference{Name: "login"}), pod("a", "drained:1", false), pod("b", "built:1", false)}
	inDocker := map[string]bool{"r.test/pause:1": true, "r.test/agent:1": true, "r.test/private:1": true, "r.test/drained:1": true, "r.test/built:1": false}
	h := &spec.Host{}
	h.NodeName = "a"
	for offline, want := range map[bool]string{
		false: "[r.test/built:1 r.test/private:1] [r.test/agent:1 r.test/pause:1]",
		true:  "[r.test/agent:1 r.test/built:1 r.test/pause:1 r.test/private:1] []",
	} {
		if got := fmt.Sprint(sortImages(h, []string{"r.test/pause:1"}, pods, inDocker, offline)); got != want {
			t.Errorf("offline is %t: got %s, want %s", offline, got, want)
		}
	}
}
