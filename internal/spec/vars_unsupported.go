package spec

import "github.com/spray/spray/internal/vars"

func init() {
	vars.Refused("ipv6_stack enable_dual_stack_networks", "off", "spray builds IPv4 clusters only", "remove it")
	vars.Refused("ipv4_stack", "on", "spray builds IPv4 clusters only", "remove it")
	vars.Refused("kube_external_ca_mode", "off", "spray needs the CAs' keys on the control planes", "remove it")
	vars.Refused("cert_management", "script", "spray issues the certificates itself", "remove it")
	vars.Refused("certificates_key_size", "2048", "etcd's keys have no size of their own", "use kube_asymmetric_encryption_algorithm")
	vars.Refused("kube_apiserver_address", "=main_ip", "the API servers advertise their host's ip", "use ip")
	vars.Refused("kube_apiserver_endpoint kube_apiserver_global_endpoint kube_apiserver_access_address kubeadm_config_api_fqdn", "",
		"nodes reach the API through the load balancer, or else through 127.0.0.1", "remove it, and use loadbalancer_apiserver")
	vars.Refused("main_ip main_ips main_access_ip", "off", "a host's addresses come from ip and access_ip", "use those")
	vars.Refused("kubelet_address", "=main_ip", "a node's address is its host's ip", "use ip")
	vars.Refused("ansible_become_method", "sudo ansible.builtin.sudo", "spray becomes root only with sudo", "remove it, or log in as root")
	vars.Refused("ansible_become_user", "root", "spray needs to become root", "remove it")
	vars.Ignored("loadbalancer_apiserver_type", "nginx", "the workers' proxy is always nginx", "remove it")
	vars.Ignored("kubeadm_version", "=kube_version", "kubeadm always has the version of Kubernetes", "remove it")
	vars.Ignored("kubeadm_enabled", "on", "spray always builds kubeadm clusters", "remove it")
	vars.Ignored(`containerd_bin_dir==bin_dir runc_bin_dir==bin_dir containerd_cfg_dir=/etc/containerd containerd_systemd_dir=/etc/systemd/system/containerd.service.d cri_socket
		nginx_config_dir=/etc/nginx kube_cert_compat_dir=/etc/kubernetes/pki resolveconf_cloud_init_conf=/etc/resolveconf_cloud_init.conf ssl_ca_dirs`,
		"", "this path cannot be chosen", "remove it")
	vars.Ignored("kube_owner=kube|root cni_bin_owner=kube|root kube_cert_group=kube-cert|root etcd_owner=etcd|root etcd_cert_group=root adduser addusers", "",
		"root owns the cluster's files, and spray makes no accounts", "remove it")
	vars.Ignored("certificates_duration=36500 kubeadm_upgrade_auto_cert_renewal=on", "", "it does not decide how long spray's certificates last", "remove it, and see kube_cert_validity_period")
	vars.Ignored("loadbalancer_apiserver_cpu_requests=25m loadbalancer_apiserver_memory_requests=32M loadbalancer_apiserver_keepalive_timeout=5m loadbalancer_apiserver_pod_name=nginx-proxy",
		"", "the workers' proxy has no such setting", "remove it")
	vars.Ignored("downloads download_always_pull kubeadm_images containerd_static_archive_checksum coredns_supported_versions additional_no_proxy_list", "off",
		"spray's downloads do not read it", "remove it, and set the one component's URL, checksum, image or version")
	vars.Ignored("skip_downloads", "off", "a host gets what it lacks, and nothing else", "for hosts without the internet, use --bundle")
}
