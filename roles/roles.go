// Package roles lists the components of a cluster. Each is a folder below this one, which holds its variables,
// graph nodes, images, gates, health checks and teardown. spec.Role and the interfaces of graph and health are their contract.
//
// Neither this package nor those below it are a promised API.
package roles

import (
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/addons/catalog"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/certs"
	"github.com/spray/spray/roles/client"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/dropins"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/firewall"
	"github.com/spray/spray/roles/hooks"
	"github.com/spray/spray/roles/keys"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/kubevip"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/network"
	"github.com/spray/spray/roles/network/calico"
	"github.com/spray/spray/roles/network/cilium"
	"github.com/spray/spray/roles/network/custom"
	"github.com/spray/spray/roles/network/flannel"
	"github.com/spray/spray/roles/network/kuberouter"
	"github.com/spray/spray/roles/network/macvlan"
	"github.com/spray/spray/roles/network/multus"
	"github.com/spray/spray/roles/network/policy"
	"github.com/spray/spray/roles/network/weave"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/reboot"
	"github.com/spray/spray/roles/renewal"
	"github.com/spray/spray/roles/runtime"
	"github.com/spray/spray/roles/runtime/containerd"
	"github.com/spray/spray/roles/runtime/external"
	"github.com/spray/spray/roles/traffic"
)

// These roles each have a list of their own. A new runtime, network plugin or add-on is one more entry here.
var (
	Runtime = runtime.New(containerd.Runtime, external.Runtime)
	Network = network.New(flannel.Plugin, calico.Plugin, cilium.Plugin, kuberouter.Plugin, macvlan.Plugin, weave.Plugin, custom.Plugin)
	Addons  = addons.Role{Catalog: []addons.Builtin{
		multus.Addon,
		catalog.GatewayAPI, catalog.PrometheusCRDs,
		catalog.OpenStack, catalog.MetricsServer, catalog.LocalPath, catalog.MetalLB, catalog.CertManager, catalog.Ingress,
		catalog.NodeFeatures, catalog.LocalVolumes, catalog.Snapshots, catalog.Cinder, catalog.Registry, catalog.ArgoCD,
	}}
)

// All lists every role. Each reads its variables after those whose settings it needs.
var All = []spec.Role{
	preflight.Role{}, preinstall.Role{}, firewall.Role{}, etcd.Role{}, Network, policy.Role{}, dns.Role{}, kubeproxy.Role{}, Runtime, kubelet.Role{}, download.Role{},
	apiproxy.Role{}, kubevip.Role{}, controlplane.Role{}, Addons, node.Role{}, reboot.Role{}, traffic.Role{},
	renewal.Role{}, keys.Role{}, certs.Role{}, dropins.Role{}, leftovers.Role{}, hooks.Role{}, client.Role{},
}

// Open is spec.Open with all roles.
func Open(inv *inventory.Inventory, cl spec.CommandLine) (*spec.Source, error) {
	return spec.Open(inv, cl, All)
}
