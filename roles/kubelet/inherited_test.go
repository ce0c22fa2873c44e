package kubelet

import (
	"slices"
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestUnreplaced(t *testing.T) {
	h := new(spec.Host)
	spec.SetPart(h, Settings{Config: []byte(`
maxPods: 110
failSwapOn: true
nodeStatusUpdateFrequency: 1m0s
clusterDNS: [10.233.0.3]
kubeReserved: {cpu: 100m, memory: 256Mi}
evictionHard: {memory.available: 1Gi, nodefs.available: 5%}
featureGates: {A: true, B: false}
authentication: {webhook: {enabled: true}}
`)})
	same := []string{"--max-pods=110", "--cluster-dns=10.233.0.3", "--fail-swap-on=True", "--node-status-update-frequency=60s",
		"--kube-reserved=cpu=0.1", "--eviction-hard=memory.available<1024Mi,nodefs.available<5%", "--feature-gates=B=False,A=True", "--authentication-token-webhook"}
	stock := []string{"--logtostderr=true", "--bootstrap-kubeconfig=/x", "--node-labels=", "--kube-reserved=memory=256M,cpu=100m"}
	lost := []string{"--max-pods=250", "--cni-bin-dir=/elsewhere", "--volume-plugin-dir=/v", "--kube-reserved=cpu=1", "--kube-reserved=memory=512M",
		"--cluster-domain=example", "--cluster-dns=10.233.0.3,10.233.0.4", "--fail-swap-on=False", "--feature-gates=B=true", "--enforce-node-allocatable="}
	all := slices.Concat(same, stock, lost)
	if got := unreplaced(all, h, true); !slices.Equal(got, lost) {
		t.Errorf("of another installer's flags: got %q, want %q", got, lost)
	}
	if got, want := unreplaced(all, h, false), slices.Concat(stock, lost); !slices.Equal(got, want) {
		t.Errorf("of flags that were added to spray's: got %q, want %q", got, want)
	}
}
