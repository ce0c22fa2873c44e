package calico

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

func TestCalicoConfigNamesTheNewHost(t *testing.T) {
	peer, host := spec.Machine{Name: "node1", NodeName: "node1.example"}, spec.Machine{Name: "node10", NodeName: "node10.example"}
	for config, want := range map[string]string{
		`{"nodename": "node1.example", "etcd_cert_file": "/c/node-node1.pem", "etcd_key_file": "/c/node-node1-key.pem", "etcd_endpoints": "https://node1:2379"}`: `{"nodename": "node10.example", "etcd_cert_file": "/c/node-node10.pem", "etcd_key_file": "/c/node-node10-key.pem", "etcd_endpoints": "https://node1:2379"}`,
		`{"nodename":"node1", "etcd_cert_file": "/etc/calico/certs/cert.crt"}`:                                                                                   `{"nodename":"node10.example", "etcd_cert_file": "/etc/calico/certs/cert.crt"}`,
		`{"nodename": "__KUBERNETES_NODE_NAME__", "mtu": __CNI_MTU__}`:                                                                                           `{"nodename": "__KUBERNETES_NODE_NAME__", "mtu": __CNI_MTU__}`,
	} {
		if got := string(configFor([]byte(config), peer, host)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestNewNodeGetsOnlyWhatCalicosPodDoesNotBring(t *testing.T) {
	const template = `{"nodename": "__KUBERNETES_NODE_NAME__", "kubernetes": {"kubeconfig": "__KUBECONFIG_FILEPATH__"}}`
	h := &spec.Host{Machine: spec.Machine{Name: "new", NodeName: "new"}, Facts: &facts.Facts{Arch: "amd64"}}
	for name, c := range map[string]struct {
		peer    map[string]string
		changes string
	}{
		"Kubespray 2.22": {map[string]string{calicoTemplate: template, calicoList: "{}", calicoKubeconfig: "k"}, "write " + calicoTemplate},
		"Kubespray 2.23": {map[string]string{calicoList: "{}", calicoKubeconfig: "k"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			peer, host := stepstest.New(t), stepstest.New(t)
			peer.Write(c.peer)
			step := peerFiles{Peers: []*survey.Host{{Machine: spec.Machine{Name: "old"}, Target: peer, Facts: h.Facts}}}.step(h)
			host.Changes(c.changes, step)
			host.Changes("", step)
		})
	}
}
