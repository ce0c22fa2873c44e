package spec

import "github.com/spray/spray/internal/vars"

// Use is the set of variables that a command, or a part of one, depends on. The zero Use has them all.
type Use struct {
	// has is given a nil section for a variable that spray does not honour.
	has func(name string, in *vars.Section, stackedEtcd bool) bool
}

// These are the Uses. Each has all of the one before, up to ForHosts.
var (
	// ForLogin reaches a host.
	ForLogin = only(loginVars).with("ansible_become_*")
	// ForSurvey also finds the cluster's files on it.
	ForSurvey = ForLogin.with(`kube_override_hostname bin_dir kube_config_dir kube_manifest_dir kube_cert_dir
		etcd_data_dir etcd_deployment_type etcd_kubeadm_enabled`)
	// ForEtcd installs and starts a member, with data that suits the cluster.
	ForEtcd = ForSurvey.and(only(EtcdVars)).with(reachAPI + delivering + `dns_domain kube_service_addresses kube_pods_subnet kubeadm_init_timeout
		containerd_storage_dir containerd_state_dir etcd_backup_retention_count
		etcd_events_cluster_* etcd_secure_client etcd_peer_client_auth etcd_cluster_setup etcd_config_dir etcd_cert_dir
		certificates_key_size kube_external_ca_mode cert_management kube_asymmetric_encryption_algorithm
		etcd_version etcd_download_url etcd_binary_checksum etcd_binary_checksums github_url`).
		ifStacked("quay_image_repo etcd_image_repo etcd_image_tag k8s_image_pull_policy kubeadm_patches kubeadm_patches_dir")
	// ForEtcdHost also prepares a host that has no other role.
	ForEtcdHost = ForEtcd.and(only(SystemVars)).with("hooks_before_install")
	// ForHosts installs every role on a host, and the cluster's network and DNS: all but the add-ons.
	ForHosts = Use{}.but(only(removalVars)).but(ForAddons).but(named(
		"upgrade_node_confirm upgrade_node_pause_seconds upgrade_node_post_upgrade_* hooks_before_node_upgrade hooks_after_node_upgrade kubectl_localhost " + localConfig))
)

var (
	// ForAddons has what only the listed add-ons depend on.
	ForAddons = only(AddonVars).but(named("kube_vip_* github_image_repo raw_github_url addons_* helm_enabled helm_version"))
	// ForDNS says whether the cluster has a DNS of its own.
	ForDNS = named("dns_mode manual_dns_server skydns_server dns_domain cluster_name kube_service_addresses enable_nodelocaldns nodelocaldns_ip")
	// ForKubeconfig makes an administrator's kubeconfig.
	ForKubeconfig = ForSurvey.with(reachAPI + "loadbalancer_apiserver apiserver_loadbalancer_domain_name kubeconfig_localhost_ansible_host kube_cert_validity_period")
	// ForRenewal issues certificates, and restarts etcd and the three static pods from the inventory's settings.
	ForRenewal = ForEtcd.and(ForKubeconfig).and(only(ControlVars)).with(localConfig + `serial kube_apiserver_bind_address kube_apiserver_ip
		supplementary_addresses_in_ssl_keys kube_vip_enabled kube_vip_controlplane_enabled kube_vip_address
		loadbalancer_apiserver_localhost kube_network_node_prefix kube_apiserver_node_port_range
		k8s_image_pull_policy kube_image_repo kubeadm_image_repo docker_image_repo nginx_image_repo nginx_image_tag dl_k8s_io_url
		kubeadm_download_url kubeadm_binary_checksum kubeadm_checksums kubectl_download_url kubectl_binary_checksum kubectl_checksums`)
)

const (
	reachAPI    = "cluster_name kube_apiserver_port ip access_ip main_ip main_ips main_access_ip "
	localConfig = "kubeconfig_localhost kubeconfig_localhost_ansible_host artifacts_dir "
	delivering  = `http_proxy https_proxy https_proxy_cert_file no_proxy additional_no_proxy
		download_validate_certs download_localhost download_run_once download_force_cache download_cache_dir download_container `
)

func (u Use) includes(name string, in *vars.Section, stackedEtcd bool) bool {
	return u.has == nil || u.has(name, in, stackedEtcd)
}

func only(s *vars.Section) Use {
	return Use{func(_ string, in *vars.Section, _ bool) bool { return in == s }}
}

// named takes a list of words, in which a * matches any ending.
func named(names string) Use {
	return Use{func(name string, _ *vars.Section, _ bool) bool { return vars.MatchesAny(name, names) }}
}

func (u Use) with(names string) Use { return u.and(named(names)) }

func (u Use) ifStacked(names string) Use {
	return u.and(Use{func(name string, _ *vars.Section, stackedEtcd bool) bool {
		return stackedEtcd && vars.MatchesAny(name, names)
	}})
}

func (u Use) and(other Use) Use {
	return Use{func(name string, in *vars.Section, stackedEtcd bool) bool {
		return u.includes(name, in, stackedEtcd) || other.includes(name, in, stackedEtcd)
	}}
}

func (u Use) but(other Use) Use {
	return Use{func(name string, in *vars.Section, stackedEtcd bool) bool {
		return u.includes(name, in, stackedEtcd) && !other.includes(name, in, stackedEtcd)
	}}
}

// Needs reports whether u has the variable, in any spelling, or one whose template names it.
// Every Use needs what is no variable's, such as the groups.
func (s *Source) Needs(u Use, name string) bool {
	has := func(name string) bool {
		if d := vars.Declared[name]; d != nil {
			return u.includes(d.Name, d.Section, s.stackedEtcd)
		}
		return name == "" || u.includes(name, nil, s.stackedEtcd)
	}
	for user, names := range s.Uses {
		if names[name] && vars.Declared[user] != nil && has(user) {
			return true
		}
	}
	return has(name)
}
