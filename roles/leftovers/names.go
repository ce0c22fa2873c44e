package leftovers

import (
	"path"
	"regexp"
	"strings"
)

// place is a directory, and the names that Kubespray 2.8 to 2.30, kubeadm and the network plugins give their files in it.
type place struct {
	dir string
	// names are separated by white space. {a,b} is either, * is any text, <version> and <arch> are what they say,
	// and a final / means a directory with all that it holds. Each also stands for Ansible's backups of that file,
	// and one that ends in ~ only for those.
	names string
	// holding, if set, is text without which a file of such a name is the operator's.
	holding string
	// needs, if set, is a directory of another place, without which they are the operator's too.
	needs string
	// shared says that the directory is the system's or the operator's, and stays when it is empty.
	shared bool
}

// ansibleBackup is what Ansible adds to the name of a file that it is about to change: a process ID and the time.
const ansibleBackup = `\.\d+\.\d{4}-\d\d-\d\d@\d\d:\d\d:\d\d~`

// plainName matches a host's name that can stand among a place's names.
var plainName = regexp.MustCompile(`^[\w.-]+$`)

var backupSuffix = regexp.MustCompile(ansibleBackup + "$")

var toRegexp = strings.NewReplacer(".", `\.`, "{", "(", ",", "|", "}", ")", "*", "[^/]*", "~", ansibleBackup,
	"<version>", `v?\d[\w.+]*(-(alpha|beta|rc)[\d.]*)?`, "<arch>", "(amd64|arm64|arm|ppc64le|s390x|x86_64|aarch64)")

// pattern returns the expression that matches the place's names, that of a directory with its final /.
func (p place) pattern() *regexp.Regexp {
	return regexp.MustCompile("^(" + toRegexp.Replace(strings.Join(strings.Fields(p.names), "|")) + ")(" + ansibleBackup + ")?$")
}

// places lists where Kubespray leaves files, each directory before its parent.
func (h Host) places() []place {
	p := h.Paths
	return []place{
		{dir: path.Join(p.Certs, "etcd"), names: "{ca,server,peer,healthcheck-client}.{crt,key} " + etcdCertificates},
		{dir: p.Certs, names: certificates},
		{dir: p.Manifests, names: "{haproxy,nginx-proxy,kube-vip}.yml kube-{apiserver,controller-manager,scheduler,proxy}.{manifest,yaml}"},
		{dir: path.Join(p.Config, "addons"), names: addonDirs},
		{dir: path.Join(p.Config, "audit-policy"), names: "apiserver-audit-{policy,webhook-config}.yaml"},
		{dir: path.Join(p.Config, "admission-controls"), names: "{admission-controls,eventratelimit,podnodeselector,podsecurity,resourcequota}.yaml"},
		{dir: path.Join(p.Config, "tracing"), names: "apiserver-tracing.yaml"},
		{dir: path.Join(p.Config, "helm/ssl"), names: "{ca,helm,tiller}{,-key}.{pem,crt,key,csr,srl}"},
		{dir: path.Join(p.Config, "helm")},
		{dir: path.Join(p.Config, "patches"), names: "{kube-apiserver,kube-controller-manager,kube-scheduler,etcd,kubeletconfiguration}*.{yaml,json}"},
		{dir: path.Join(p.Config, "tmp"), names: "kubeadm-{backup-manifests,upgraded-manifests,kubelet-config,upgrade-dryrun,init-dryrun}*/"},
		{dir: path.Join(p.Config, "tokens"), names: "known_tokens.csv system:*.token"},
		{dir: path.Join(p.Config, "users"), names: "known_users.csv"},
		{dir: p.Config, names: plainName.FindString(h.Name) + "-openssl.conf " + configuration + manifests},

		{dir: "/etc/ssl/etcd/ssl", names: etcdCertificates},
		{dir: "/etc/ssl/etcd", names: "openssl.conf"},
		{dir: "/var/lib/etcd-events", names: "member/"},

		{dir: "/etc/calico/certs", names: pluginKeys + " openssl.conf {typha-client,typha-server,apiserver,ca}.{crt,key,csr,srl}"},
		{dir: "/etc/calico", names: "etcdv{2,3}.yml calico{,-rr}.env"},
		{dir: "/etc/canal/certs", names: pluginKeys},
		{dir: "/etc/canal"},
		{dir: "/etc/cilium/certs", names: pluginKeys},
		{dir: "/etc/cilium"},
		{dir: "/etc/flannel/certs", names: pluginKeys},
		{dir: "/etc/flannel"},
		{dir: "/etc/origin", names: "{ovn,openvswitch}/"},
		{dir: "/etc/cni/net.d", names: cniConfiguration},
		{dir: "/etc/cni"},
		{dir: "/opt/cni/bin", names: cniPrograms},
		{dir: "/opt/cni"},
		{dir: "/var/lib/cni/networks", names: "{cni0,kubernetes,k8s-pod-network}/"},
		{dir: "/var/lib/cni/results", names: "{cni0,kubernetes,k8s-pod-network,kube-ovn,multus-cni-network}-*"},
		{dir: "/var/lib/cni", names: "multus/"},

		{dir: "/etc/nginx", names: "nginx.conf", holding: "upstream kube_apiserver"},
		{dir: "/etc/haproxy", names: "haproxy.cfg", holding: "backend kube_api_backend"},
		{dir: "/etc/nerdctl", names: "nerdctl.toml", holding: "k8s.io"},
		{dir: "/root/kube-manifests/kubernetes"},
		{dir: "/root/kube-manifests", names: "{hostnameOverride,nodeselector-os-linux}-patch.json"},
		{dir: "/root/.helm", names: "{ca,ca-key,cert,key}.pem", needs: path.Join(p.Bin, "helm-scripts")},
		{dir: path.Join(h.Downloads, "images"), names: "*_*.tar{,.gz}"},
		{dir: path.Join(h.Downloads, "containers"), names: "*:*.tar"},
		{dir: h.Downloads, names: downloads, shared: strings.Count(h.Downloads, "/") < 2},

		{dir: "/etc/systemd/system/kubelet.service.d", names: "http-proxy.{conf,env}"},
		{dir: "/etc/systemd/system/containerd.service.d"},
		{shared: true, dir: "/etc/systemd/system/docker.service.d", names: "docker-dns.conf"},
		{shared: true, dir: "/etc/systemd/system", names: "{etcd-events,calico-rr,calico-node}.service {etcd,kubelet}.service~"},
		{shared: true, dir: "/etc", names: "etcd.env~ etcd-events.env weave.env crictl.yaml contiv/"},
		{shared: true, dir: "/etc", names: "{resolv.conf,dhclient.conf}~", holding: "# Ansible entries BEGIN"},
		{shared: true, dir: "/etc/dhcp", names: "dhclient.conf~", holding: "# Ansible entries BEGIN"},
		{shared: true, dir: "/etc", names: "hosts~", holding: hostsBegin},
		{shared: true, dir: "/etc/NetworkManager/conf.d", names: "{calico,k8s}.conf", holding: "unmanaged-devices+=interface-name:"},
		{shared: true, dir: "/etc/NetworkManager/conf.d", names: "dns.conf~", holding: "[global-dns"},
		{shared: true, dir: "/etc/modules-load.d", names: "kube_proxy-ipvs.conf kubespray-{br_netfilter,kata-containers}.conf"},
		{shared: true, dir: "/etc/bash_completion.d", names: "kubectl.sh crictl nerdctl"},
		{shared: true, dir: "/var", names: "contiv/"},
		{shared: true, dir: "/var/lib", names: "kube-router/"},
		{shared: true, dir: "/var/log", names: "kube-ovn/"},
		{shared: true, dir: "/tmp", names: "cloud-provider.yml oci-cloud-controller-manager{.yml,-rbac.yaml}", holding: "cloud-controller-manager"},
		{shared: true, dir: "/tmp", names: "controller-manager-config.yml", holding: "compartment:"},
		{shared: true, dir: p.Bin, names: programs},
	}
}

const (
	etcdCertificates = "{ca,ca-key}.pem {member,admin,node}-*.pem"
	pluginKeys       = "ca_cert.crt cert.crt key.pem"

	// The second line has the names from before Kubespray used kubeadm.
	certificates = `{ca,front-proxy-ca,apiserver,apiserver-kubelet-client,apiserver-etcd-client,front-proxy-client}.{crt,key}{,.old} sa.{key,pub}
		{ca,front-proxy-ca,apiserver,front-proxy-client,service-account,kube-scheduler,kube-controller-manager}{,-key}.pem {admin,node,kube-proxy}-*.pem
		secrets_encryption.yaml expired/`

	configuration = `{admin,super-admin,controller-manager,scheduler,kubelet,bootstrap-kubelet}.conf{,.old} kubelet.env kubelet-config.yaml
		kubeadm-{config,client}{,.v1*}.{yaml,conf} kubeadm-{controlplane,images}.yaml kubeadm-cert-controlplane.conf
		{node,kube-proxy,kube-scheduler,kube-controller-manager,cluster-info-discovery}-kubeconfig.yaml external_kubeconfig/ openssl-master.conf
		kubescheduler-config.yaml kube-scheduler-policy.yaml apiserver-authorization-config-v1*.yaml webhook-{authorization,token-auth}-config.yaml
		{scheduler-plugins,dynamic_kubelet_dir,contiv}/
		{,azure_csi_,cinder_,external_openstack_}cloud_config {,cinder-,external-openstack-,openstack-}cacert.pem cloud-sa.json
		{vsphere-csi,external-vsphere-cpi}-cloud-config controller-manager-config.yml cilium-{,extra-}values.yaml
	`

	// manifests are the objects that Kubespray applied. Some are Secrets.
	manifests = `k8s-cluster-critical-pc.yml node-{crb,webhook-cr,webhook-crb}.yml psp{,-cr,-crb}.yml dashboard.yml runtimeclass-{crun,youki}.yml
		coredns-{clusterrole,clusterrolebinding,config,sa}.yml coredns-{autoscaler,deployment,poddisruptionbudget,svc}{,-secondary}.yml
		dns-autoscaler{,-clusterrole,-clusterrolebinding,-sa}.yml kubedns-{config,deploy,sa,svc}.yml
		dnsmasq-{autoscaler,deploy,svc,clusterrolebinding,serviceaccount}.yml nodelocaldns-{config,daemonset,sa,second-daemonset}.yml
		etcd_metrics-{endpoints,service}.yml netchecker-{ns,agent-*,server-*}.yml tiller-{clusterrolebinding,namespace,sa}.yml argocd-{install,namespace}.yml
		metallb{,-config}.{yml,yaml} {layer2,layer3,pools}.yaml
		cni-{flannel,flannel-rbac,kube-ovn,kube-ovn-crd,ovn}.yml {ovn-daemonset,ovn4nfv-k8s-plugin,kube-router,weave-net,contiv-cleanup}.yml
		calico-{apiserver,apiserver-ns,config,cr,crb,ipamconfig,kube-controllers,kube-cr,kube-crb,kube-sa,node,node-sa,typha}.yml
		kdd-crds.yml kubernetes-services-endpoint.yml
		canal-{config,node}.yaml canal-{cr,cr-*,crb-*,crd-calico,node-sa,secret-calico-etcd,calico-kube-controllers}.yml
		{cilium,cilium-operator,hubble}-{config,cr,crb,cronjob,deploy,ds,job,sa,secret,service}.yml
		cilium-{loadbalancer-ip-pool,bgp-{advertisement,cluster-config,node-config-override,peer-config,peering-policy}}.yml
		multus-{clusterrole,clusterrolebinding,crd,serviceaccount,daemonset{,-containerd,-crio,-docker}}.yml
		{aws-ebs,azure,cinder,gcp-pd,upcloud,vsphere}-csi-{controller*,node*,azuredisk-*,driver,namespace,setup,sc-*,storage-class,snapshot-class}.yml
		{azure,cinder,gcp-pd,upcloud}-csi-{cloud-config-secret,cred-secret,poddisruptionbudget}.yml
		external-{hcloud,huawei,oci,openstack,vsphere,vsphere-cpi}-cloud-{controller-manager*,config-secret,secret,role-bindings,service-account}.yml
		{oci-cloud-provider,oci-rbac,vsphere-rbac,openstack-storage-class,snapshot-ns,snapshot-controller,rbac-snapshot-controller}.yml
		volume{,group}snapshot{s,classes,contents}.yml`

	addonDirs = `{alb_ingress,ambassador,cephfs_provisioner,cert_manager,container_engine_accelerator,gateway_api,gvisor,hubble,ingress_nginx}/
		{kata_containers,local_path_provisioner,local_volume_provisioner,metrics_server,node_feature_discovery,rbd_provisioner,registry}/`

	cniConfiguration = `10-{canal,kuberouter}.{conf,conflist} canal.conflist.template 10-macvlan.conf 99-loopback.conf 000-cilium-portmap.conflist
		{00,01}-kube-ovn.conflist {00,70}-multus.{conf,conflist} {calico-tls,multus.d}/`

	cniPrograms = `bandwidth bridge dhcp dummy firewall flannel host-device host-local ipvlan loopback macvlan portmap ptp sample sbr static tap
		tuning vlan vrf LICENSE README.md multus{,-shim} kube-ovn contivk8s`

	// programs are of no use without the cluster. Helm and the like are.
	programs = `kubelet kubeadm kubectl hyperkube crictl etcd{,-events,ctl,utl} {etcdctl,calicoctl,k8s-certs-renew}.sh make-ssl-{apiserver,typha}.sh
		calicoctl calico-upgrade cilium weave netctl {etcd,helm,kubernetes}-scripts/`

	downloads = `{kubeadm,kubectl,kubelet,hyperkube,calicoctl,cilium,crun,flannel,skopeo,yq}{,-<version>-<arch>} runc{,-<version>.<arch>}
		crictl nerdctl containerd-rootless{,-setuptool}.sh {containerd{,-static},crictl,nerdctl,etcd,cri-dockerd}-<version>-linux-<arch>.tar.gz
		cni-plugins{,-linux}-<arch>-<version>.tgz cilium-<version>-<arch>.tar.gz cri-dockerd-<version>.<arch>.tar.gz cri-o.<arch>.<version>tar.gz
		{etcd-<version>-linux-<arch>,helm-<version>,calico-<version>-kdd-crds,cri-dockerd,cri-o}/ kata-static-<version>-<arch>.tar.xz
		gvisor-{runsc,containerd-shim-runsc-v1}{,-<version>-<arch>} youki{-<version>-<arch>,_<version>_linux}.tar.gz krew{,-linux_<arch>}{,.tar.gz,.yml}
		argocd-install.yml gateway-api-*-install.yaml prometheus-operator-crds.yaml`
)
