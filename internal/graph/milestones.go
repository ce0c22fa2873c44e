package graph

// Milestone is the name of a node. The constants here are all those at which roles meet; any other node is its role's own.
type Milestone string

// These are reached on each host that takes part, in roughly this order.
const (
	RecordsStored Milestone = "keys/records"       // it knows the cluster's defaults, and the stage of a rotation
	FetcherReady  Milestone = "preinstall/fetcher" // it can download
	PackagesReady Milestone = "preinstall/packages"
	SystemReady   Milestone = "preinstall/system"

	RuntimeDownloaded  Milestone = "containerd/download"
	RuntimeUp          Milestone = "containerd/service"
	KubeletDownloaded  Milestone = "kubelet/download"
	ToolsReady         Milestone = "download/tools"          // kubeadm and kubectl
	ImagesReady        Milestone = "download/images"         // Supplies.First
	ManagerImagesReady Milestone = "download/manager-images" // Supplies.Managers
	DaemonImagesReady  Milestone = "download/addon-images"   // Supplies.Daemons

	FoundingRecorded Milestone = "etcd/founding" // every control plane has the keys of a new cluster
	EtcdDownloaded   Milestone = "etcd/download"
	EtcdKeysReady    Milestone = "etcd/keys"
	EtcdUp           Milestone = "etcd/service"
	BackupsScheduled Milestone = "etcd/schedule"
	EtcdFounded      Milestone = "etcd/founded" // an API server may write to etcd

	CAsReady            Milestone = "controlplane/keys"
	PlaneConfigured     Milestone = "controlplane/config"
	KubeletUp           Milestone = "kubelet/service"
	APIServerUp         Milestone = "controlplane/apiserver"
	ControllerManagerUp Milestone = "controlplane/controller-manager"
	SchedulerUp         Milestone = "controlplane/scheduler"
	PlaneSettled        Milestone = "controlplane/settings"   // its pods run, and kubeadm has their settings
	Encrypting          Milestone = "controlplane/encrypting" // its API server writes with the key
	RenewalScheduled    Milestone = "controlplane/renewal"
	VirtualAddressUp    Milestone = "kube-vip/service"
	ProxyUp             Milestone = "apiproxy/service" // a worker reaches the API

	NodeRegistered Milestone = "node/registered"
	NodeAttached   Milestone = "network/attach"
	NodeReady      Milestone = "node/ready"
	NodeJoined     Milestone = "node/joined"

	Erased Milestone = "reset/host"
)

// These are reached once, for the cluster.
const (
	EtcdHealthy       Milestone = "etcd/health"
	AccessGranted     Milestone = "controlplane/access"
	ClusterRecorded   Milestone = "controlplane/record" // kubeadm's ConfigMaps
	RetiredDistrusted Milestone = "keys/distrust"
	KubeconfigCopied  Milestone = "client/kubeconfig"
	NetworkApplied    Milestone = "network/objects"
	DNSApplied        Milestone = "dns/objects"
	KubeProxyApplied  Milestone = "kube-proxy/objects"
	AddonsInstalled   Milestone = "addons/installed"
	RolledOut         Milestone = "addons/rollout" // no pod of the network, the DNS or kube-proxy is left from older settings
)

// These are the stages of one hop of an upgrade, in their order.
const (
	Staged           Milestone = "upgrade/stage" // a host has all that it will need
	SnapshotTaken    Milestone = "upgrade/snapshot"
	EtcdUpgraded     Milestone = "upgrade/etcd"
	UpstreamsMounted Milestone = "dns/upstreams"
	PlaneUpgraded    Milestone = "upgrade/controlplane"
	NodeUpgraded     Milestone = "upgrade/node"
)

// These are the stages of a renewal of certificates, in their order.
const (
	EtcdRenewed      Milestone = "certs/etcd"
	DownPlaneRenewed Milestone = "certs/controlplane-down"
	PlaneRenewed     Milestone = "certs/controlplane"
)
