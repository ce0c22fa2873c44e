package playbooks_test

import (
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks"
)

func TestTagsAreKnownWithoutASurvey(t *testing.T) {
	for _, l := range []roster{usual("kubeconfig_localhost: true"), {"cp1", "e1", "w1", "kube_network_plugin: cni"}} {
		var g engine.Graph
		g.Add(blank(t, l).founding()...)
		testkit.Same(t, testkit.Must(playbooks.InstallTags(l.open(t))), g.Tags())
	}
	source := usual(`ip: "{{ ansible_eth1.ipv4.address }}"`).open(t)
	testkit.Fails(t, playbooks.CheckTags(source, []string{"master", "crio"}))
	testkit.Fails(t, playbooks.CheckTags(source, []string{"kublet", "frobnicate"}), "did you mean kubelet?", `"frobnicate"; with this inventory the tags are`)
}
