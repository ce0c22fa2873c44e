package playbooks_test

import (
	"testing"

	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks/upgrade"
)

const someAddons = `metrics_server_enabled: true
helm_enabled: true
kube_vip_enabled: true
kube_vip_controlplane_enabled: true
kube_vip_arp_enabled: true
kube_vip_address: 10.0.0.100
cloud_provider: external
external_cloud_provider: openstack
external_openstack_auth_url: https://keystone.test
external_openstack_password: a-password
helm_releases: [{name: a, chart: "https://a.test/a.tgz"}]
addon_manifests: [{name: b, url: "https://a.test/b.yaml"}]`

func TestAFailedAddonStopsOnlyThoseListedAfterIt(t *testing.T) {
	nodes := blank(t, usual(someAddons)).founding()
	valid(t, nodes)
	stops(t, nodes, "addon/a", "addon/b", "addon/metrics-server node/joined@cp1")
	stops(t, nodes, "addon/metrics-server", "", "addon/a addon/b")
	stops(t, nodes, "kube-vip/service@cp2", "node/joined@cp2", "node/joined@cp1")
	valid(t, running(t, usual(someAddons), "1.33.1", "cp3").scaling())
	valid(t, running(t, usual(someAddons), "1.33.1").removing("cp3"))
}

func TestAnUpgradeFetchesAddonsBeforeItStopsAnything(t *testing.T) {
	w := running(t, usual(someAddons), "1.33.1")
	nodes := testkit.Must(upgrade.HopGraph(w.Run, w.hops("1.34.3")[0]))
	valid(t, nodes)
	stops(t, nodes, "addons/fetch", "upgrade/snapshot upgrade/controlplane@cp1", "")
	stops(t, nodes, "upgrade/node@w2", "addon/metrics-server addon/a", "")
}
