package spec

import "github.com/spray/spray/internal/vars"

// These variables belong to one component, and are read by others too.
var (
	LocalPathRoot = vars.Declare(AddonVars, vars.AbsolutePath, "local_path_provisioner_claim_root", "/opt/local-path-provisioner",
		"The directory of local-path-provisioner's volumes. `spray reset` leaves them.")
	commonGates = vars.Declare(ControlVars, vars.FeatureGates, "kube_feature_gates", "",
		"The feature gates of the control plane, kube-proxy and, as each host sees it, the kubelet.").ReadAnywhere()
	TLSMinVersion = vars.Declare(ControlVars, vars.OneOf("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"), "tls_min_version", "",
		"The oldest TLS version of the control plane and, as each host sees it, the kubelet.").ReadAnywhere()
	TLSCiphers = vars.Declare(ControlVars, vars.CipherSuites, "tls_cipher_suites", "",
		"The cipher suites of the control plane and, as each host sees it, the kubelet.").ReadAnywhere()
	AuditLogDir = vars.Declare(ControlVars, vars.AbsolutePath, "audit_log_hostpath", "/var/log/kubernetes/audit",
		"The audit log's directory on the host.")
	keyAlgorithm = vars.Declare(ControlVars, vars.OneOf("RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256"), "kube_asymmetric_encryption_algorithm", "",
		"The kind of each key that spray makes from now on. The default is RSA-2048 for the CAs and the service account key, and ECDSA-P256 for the others.")
	certValidity = vars.Declare(ControlVars, vars.Lifetime, "kube_cert_validity_period", "8760h", "How long new certificates last.")
	caValidity   = vars.Declare(ControlVars, vars.Lifetime, "kube_ca_cert_validity_period", "87600h", "How long new CAs last.")
	DNSServiceIP = vars.Declare(NetworkVars, vars.IP, "skydns_server", "",
		"The address of the cluster's DNS Service. The default is the third address of the service range. Fixed once the cluster exists.")
	DNSUpstreams = vars.Declare(NetworkVars, vars.ListOf("a list of addresses", vars.IPAndPort), "upstream_dns_servers", "",
		"The servers to which CoreDNS and its cache forward. The default is the nodes' resolvers.")
	CacheIP = vars.Declare(NetworkVars, vars.HostAddress, "nodelocaldns_ip", "169.254.25.10",
		"The address of the DNS cache on each node. Fixed while the cache runs.")
	etcdType = vars.Declare(EtcdVars, vars.OneOf("host", "kubeadm", "docker"), "etcd_deployment_type", "host",
		"How etcd runs. `host` is a systemd service. `kubeadm` is a static pod on every control plane, "+
			"whatever the group `etcd` holds. `docker` becomes `host`. Fixed once the cluster exists.")
	etcdByKubeadm = vars.Declare(EtcdVars, vars.Boolean, "etcd_kubeadm_enabled", "false",
		"The old way to say `etcd_deployment_type: kubeadm`.")
	ServiceRange = vars.Declare(NetworkVars, vars.IPv4Range, "kube_service_addresses", "10.233.0.0/18",
		"The address range of Services. Fixed once the cluster exists.")
	PodRange = vars.Declare(NetworkVars, vars.IPv4Range, "kube_pods_subnet", "10.233.64.0/18",
		"The address range of pods. Fixed once the cluster exists.")
	NodePrefix    = vars.Declare(NetworkVars, vars.Between("a prefix length up to 30", 1, 30), "kube_network_node_prefix", "24", "The size of each node's pod range. Fixed once the cluster exists.")
	NodePortRange = vars.Declare(NetworkVars, vars.PortRange, "kube_apiserver_node_port_range", "30000-32767",
		"The ports of NodePort Services.")
	EtcdDataDir    = vars.Declare(EtcdVars, OwnDir, "etcd_data_dir", "/var/lib/etcd", "The directory of an etcd member's data.").ReadAnywhere()
	EtcdBackupDir  = vars.Declare(EtcdVars, vars.PlainDir, "etcd_backup_prefix", "/var/backups", "The directory for etcd's snapshots.")
	containerdRoot = vars.Declare(ContainerdVars, OwnDir, "containerd_storage_dir", "/var/lib/containerd",
		"The directory of containerd's images and containers.")
	containerdState = vars.Declare(ContainerdVars, OwnDir, "containerd_state_dir", "/run/containerd",
		"The directory of containerd's state while it runs.")
	KubeletResolvConf = vars.Declare(KubeletVars, vars.AbsolutePath, "kube_resolv_conf", "",
		"The resolv.conf that the kubelet gives to pods. The default is `/etc/resolv.conf`, "+
			"or systemd-resolved's list of real servers where that has only loopback ones.")
)
