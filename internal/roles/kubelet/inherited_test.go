package kubelet

import (
	"slices"
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestUnreplaced(t *testing.T) {
	h := &spec.Host{Kubelet: spec.Kubelet{Config: []byte(`
maxPods: 110
clusterDNS: [10.233.0.3]
kubeReserved: {cpu: 100m, memory: 256M}
evictionHard: {memory.available: 100Mi}
authentication: {webhook: {enabled: true}}
`)}}
	replaced := []string{"--logtostderr=true", "--bootstrap-kubeconfig=/x", "--feature-gates=", "--max-pods=110", "--cluster-dns=10.233.0.3",
		"--kube-reserved=memory=256M,cpu=100m", "--eviction-hard=memory.available<100Mi", "--authentication-token-webhook"}
	lost := []string{"--max-pods=250", "--cni-bin-dir=/elsewhere", "--volume-plugin-dir=/v", "--kube-reserved=cpu=1", "--cluster-domain=example"}
	if got := Unreplaced(slices.Concat(replaced, lost), h); !slices.Equal(got, lost) {
		t.Errorf("got %q, want %q", got, lost)
	}
}
