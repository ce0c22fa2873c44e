package spec

import (
	"slices"

	"github.com/spray/spray/internal/vars"
)

// Use is the set of variables that a command, or a part of one, depends on. The zero Use has them all.
type Use struct {
	// has is given a nil section for a variable that spray does not honour.
	has func(name string, in *vars.Section, stackedEtcd bool) bool
}

// These are the Uses. Each has all of the one before, up to ForHosts.
var (
	// ForLogin has what is needed to reach a host.
	ForLogin = only(loginVars).with("ansible_become_*")
	// ForSurvey also finds the cluster's files on it.
	ForSurvey = ForLogin.with(`kube_override_hostname bin_dir kube_config_dir kube_manifest_dir kube_cert_dir
		etcd_data_dir etcd_deployment_type etcd_kubeadm_enabled`)
	// ForEtcd installs and starts a member, with data that suits the cluster.
	ForEtcd = ForSurvey.and(only(EtcdVars)).with(reachAPI + deliveryVars + `dns_domain kube_service_addresses* kube_pods_subnet* kubeadm_init_timeout
		containerd_storage_dir containerd_state_dir etcd_backup_retention_count ` + offsiteVars + `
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
	// ForDNS has what decides whether the cluster has a DNS of its own.
	ForDNS = named("dns_mode manual_dns_server skydns_server dns_domain cluster_name ipv4_stack ipv6_stack kube_service_addresses* enable_nodelocaldns nodelocaldns_ip")
	// ForBackups finds, encrypts and uploads backups.
	ForBackups = ForSurvey.with(offsiteVars + "etcd_backup_prefix")
	// ForOIDC has the issuer whose tokens the API accepts.
	ForOIDC = named("kube_oidc_* kube_apiserver_use_authentication_config_file kube_apiserver_authentication_config_jwt")
	// ForKubeconfig makes an administrator's kubeconfig.
	ForKubeconfig = ForSurvey.with(reachAPI + "loadbalancer_apiserver apiserver_loadbalancer_domain_name kubeconfig_localhost_ansible_host kube_cert_validity_period")
	// ForRenewal issues certificates, and restarts etcd and the three static pods from the inventory's settings.
	ForRenewal = ForEtcd.and(ForKubeconfig).and(only(ControlVars)).with(localConfig + `serial download_container containerd_registries_mirrors containerd_registries containerd_insecure_registries containerd_registry_auth
		kube_apiserver_bind_address kube_apiserver_ip
		supplementary_addresses_in_ssl_keys kube_vip_enabled kube_vip_controlplane_enabled kube_vip_address
		loadbalancer_apiserver_localhost kube_network_node_prefix* kube_apiserver_node_port_range
		k8s_image_pull_policy kube_image_repo kubeadm_image_repo docker_image_repo nginx_image_repo nginx_image_tag dl_k8s_io_url
		kubeadm_download_url kubeadm_binary_checksum kubeadm_checksums kubectl_download_url kubectl_binary_checksum kubectl_checksums`)
)

const (
	reachAPI     = "cluster_name kube_apiserver_port ipv4_stack ipv6_stack ip ip6 access_ip access_ip6 main_ip main_ips main_access_ip "
	offsiteVars  = "etcd_backup_recipients etcd_backup_s3_* "
	localConfig  = "kubeconfig_localhost kubeconfig_localhost_ansible_host artifacts_dir "
	deliveryVars = `http_proxy https_proxy https_proxy_cert_file no_proxy additional_no_proxy*
		download_validate_certs download_allow_http_checksums download_localhost download_run_once download_force_cache download_cache_dir download_container `
)

func (u Use) includes(name string, in *vars.Section, stackedEtcd bool) bool {
	return u.has == nil || u.has(name, in, stackedEtcd)
}

// only returns the Use of one section's variables.
func only(s *vars.Section) Use {
	return Use{func(_ string, in *vars.Section, _ bool) bool { return in == s }}
}

// named returns the Use of a list of names, in which a * matches any ending.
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

// Faults are an inventory's problems. A faulty variable reads as its default, so what depends on one must not be used.
type Faults struct {
	source *Source
	all    []vars.Problem
}

// Of returns the faults in the variables of u as an *Error, or nil. With hosts, it leaves out those that only other machines have.
func (f Faults) Of(u Use, hosts ...string) error {
	if within, _ := f.split(u, hosts); len(within) > 0 {
		return &vars.Error{Problems: within}
	}
	return nil
}

func (f Faults) split(u Use, hosts []string) (within, others []vars.Problem) {
	// A host without a role, such as the bastion, may be on the way to any.
	counts := func(host string) bool {
		return slices.Contains(hosts, host) || !slices.ContainsFunc(f.source.machines, func(m Machine) bool { return m.Name == host })
	}
	for _, p := range f.all {
		if (len(hosts) == 0 || len(p.Hosts) == 0 || slices.ContainsFunc(p.Hosts, counts)) && f.source.Needs(u, p.Variable) {
			within = append(within, p)
		} else {
			others = append(others, p)
		}
	}
	return within, others
}

// Narrow readies the Source for a command that depends only on u, and only on these hosts, or on all if none is given.
// It returns the faults that stop that command, in place of Open's error, and the others, which each Build leaves in Cluster.Faults.
func (s *Source) Narrow(u Use, hosts ...string) (tolerated []vars.Problem, _ error) {
	s.use, s.usedHosts = u, hosts
	faults := Faults{s, s.problems.List()}
	_, tolerated = faults.split(u, hosts)
	return tolerated, faults.Of(u, hosts...)
}

// tolerate stores the faults of the pass and of Open in c. It returns an error instead if one stops the command.
func (p *Reader) tolerate(c *Cluster) error {
	s := p.Source
	if err := (Faults{s, p.Problems.List()}).Of(s.use, s.usedHosts...); err != nil {
		return err
	}
	for key, hosts := range s.problems {
		p.Problems[key] = append(p.Problems[key], hosts...)
	}
	if len(p.Problems) > 0 {
		c.Faults = Faults{s, p.Problems.List()}
	}
	return nil
}

// Faulty reports whether a variable of that section is at fault on the host, in this pass or in Open.
func (h HostReader) Faulty(in *vars.Section) bool {
	if h.Static {
		return false
	}
	all := slices.Concat(h.Problems.List(), h.Source.problems.List())
	return Faults{h.Source, all}.Of(only(in), h.Name) != nil
}
