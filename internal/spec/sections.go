package spec

import "github.com/spray/spray/internal/vars"

// The chapters of docs/variables.md, in their order.
var (
	loginVars      = vars.PerHost("Reaching a host")
	HostVars       = vars.PerHost("A host's name, addresses and directories")
	NetworkVars    = vars.ClusterWide("Cluster, network and DNS")
	VersionVars    = vars.ClusterWide("Versions and images")
	DownloadVars   = vars.PerHost("Downloads")
	ControlVars    = vars.ClusterWide("Control plane")
	EtcdVars       = vars.PerHost("etcd")
	KubeletVars    = vars.PerHost("kubelet")
	ProxyVars      = vars.ClusterWide("kube-proxy")
	ContainerdVars = vars.PerHost("containerd")
	SystemVars     = vars.PerHost("Host preparation")
	RolloutVars    = vars.ClusterWide("Rolls, drains and the operator's machine")
	removalVars    = vars.ClusterWide("remove-node and reset")
	PluginVars     = vars.ClusterWide("Network plugins")
	RoutingVars    = vars.PerHost("A node's routing")
	AddonVars      = vars.ClusterWide("Add-ons")
	HookVars       = vars.PerHost("Your own steps")
	BackupVars     = vars.PerHost("Backups")
	RenewalVars    = vars.PerHost("Certificate renewal")
)
