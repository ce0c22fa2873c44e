package spec

import "github.com/spray/spray/internal/vars"

func init() {
	vars.Refused("kube_external_ca_mode", "off", "spray needs the CAs' keys on the control planes", "set false, and keep the keys in kube_cert_dir")
	vars.Refused("cert_management", "script", "spray issues the certificates itself", "set script; CAs that the control planes have already are kept")
	vars.Refused("certificates_key_size", "2048", "etcd's keys have no size of their own", "use kube_asymmetric_encryption_algorithm")
	vars.Refused("kube_apiserver_address", "=main_ip", "the API servers advertise their host's ip", "use ip")
	vars.Refused("kube_apiserver_endpoint kube_apiserver_global_endpoint kube_apiserver_access_address kubeadm_config_api_fqdn", "",
		"nodes reach the API through the load balancer, or else through 127.0.0.1", "use loadbalancer_apiserver and apiserver_loadbalancer_domain_name")
	vars.Refused("main_ip main_ips main_access_ip", "off", "a host's addresses come from ip and access_ip", "use those")
	vars.Refused("kubelet_address", "=main_ip", "a node's address is its host's ip", "use ip")
	vars.Refused("ansible_become_method", "sudo ansible.builtin.sudo", "spray becomes root only with sudo", "allow the user sudo, or log in as root")
	vars.Refused("ansible_become_user", "root", "spray needs to become root", "set root, or set it only for hosts outside the cluster")
	vars.Ignored("kubeadm_version", "=kube_version", "kubeadm always has the version of Kubernetes", "set kube_version alone")
	vars.Ignored("kubeadm_enabled", "on", "spray always builds kubeadm clusters", "set true; an older cluster must first be moved to kubeadm, with Kubespray 2.8")
	vars.Ignored(`containerd_bin_dir==bin_dir runc_bin_dir==bin_dir containerd_cfg_dir=/etc/containerd containerd_systemd_dir=/etc/systemd/system/containerd.service.d cri_socket
		nginx_config_dir=/etc/nginx haproxy_config_dir=/etc/haproxy kube_cert_compat_dir=/etc/kubernetes/pki resolveconf_cloud_init_conf=/etc/resolveconf_cloud_init.conf`,
		"", "this path cannot be chosen", "where your own tools need it elsewhere, make a link with hooks_after_install")
	vars.Ignored("ssl_ca_dirs", "", "the API server gets the trust stores that kubeadm mounts", "mount others with apiserver_extra_volumes")
	vars.Ignored("kube_owner cni_bin_owner kube_cert_group etcd_owner etcd_cert_group adduser addusers", "root",
		"root owns the cluster's files, and spray makes no accounts", "make any account that you need with hooks_before_install")
	vars.Ignored("certificates_duration kubeadm_upgrade_auto_cert_renewal", "", "it does not decide how long spray's certificates last", "use kube_cert_validity_period and auto_renew_certificates")
	vars.Ignored("kubeadm_token", "", "spray makes no bootstrap token, since its nodes join without one", "for a node that joins by itself, run kubeadm token create on a control plane")
	vars.Ignored("proxy_env proxy_env_defaults", "off", "downloads do not get this environment", "use http_proxy, https_proxy, no_proxy and https_proxy_cert_file")
	vars.Ignored("loadbalancer_apiserver_keepalive_timeout=5m loadbalancer_apiserver_pod_name=nginx-proxy|haproxy",
		"", "the workers' proxy has no such setting", "for a proxy of your own making, use loadbalancer_apiserver")
	vars.Ignored("downloads kubeadm_images coredns_supported_versions etcd_supported_versions pod_infra_supported_versions", "off",
		"spray's downloads do not read it", "set the one component's URL, checksum, image or version, and list further images in download_extra_images")
	vars.Ignored("download_always_pull", "off", "a host pulls only the images that it lacks", "set k8s_image_pull_policy: Always")
	vars.Ignored("skip_downloads", "off", "a host gets what it lacks, and nothing else", "for hosts without the internet, use --bundle")
}
