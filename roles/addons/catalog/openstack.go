package catalog

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// OpenStack is OpenStack's cloud controller.
var OpenStack = addons.Builtin{Publication: openStackFiles, On: func(r vars.From) bool { return spec.ExternalCloud.Get(r) == "openstack" }, Describe: openStack}

var (
	openStackFiles = addons.Publish("openstack-cloud-controller", "external_openstack_cloud_controller", spec.RawGitHubURL, openStackFits(addons.Fits{37: "1.37.1"}),
		openStackDir+"cloud-controller-manager-roles.yaml", openStackDir+"cloud-controller-manager-role-bindings.yaml", openStackDir+"openstack-cloud-controller-manager-ds.yaml")
	openStackImage = addons.DeclareImage("external_openstack_cloud_controller", spec.KubeRepo, "provider-os/openstack-cloud-controller-manager")
	openStackArgs  = declare(flagMap, "external_openstack_cloud_controller_extra_args", "", "Further flags for OpenStack's cloud controller.").OnCommandLine()
	openStackBind  = declare(vars.AnyIP, "external_openstack_cloud_controller_bind_address", "",
		"The address on which OpenStack's cloud controller serves its metrics. The default is 127.0.0.1.")
	openStackDNS = declare(vars.OneOf("ClusterFirst", "ClusterFirstWithHostNet", "Default"), "external_openstack_cloud_controller_dns_policy", "",
		"The `dnsPolicy` of OpenStack's cloud controller. The default has it use the node's resolver.")

	openStackConf = declareCloudFile("external_openstack_", "OpenStack's `cloud.conf`", "OpenStack's cloud controller",
		cloudKey{"LoadBalancer", "lbaas_enabled", "enabled"},
		cloudKey{"LoadBalancer", "lbaas_provider", "lb-provider"},
		cloudKey{"LoadBalancer", "lbaas_method", "lb-method"},
		cloudKey{"LoadBalancer", "lbaas_network_id", "network-id"},
		cloudKey{"LoadBalancer", "lbaas_subnet_id", "subnet-id"},
		cloudKey{"LoadBalancer", "lbaas_member_subnet_id", "member-subnet-id"},
		cloudKey{"LoadBalancer", "lbaas_floating_network_id", "floating-network-id"},
		cloudKey{"LoadBalancer", "lbaas_floating_subnet_id", "floating-subnet-id"},
		cloudKey{"LoadBalancer", "lbaas_manage_security_groups", "manage-security-groups"},
		cloudKey{"LoadBalancer", "lbaas_internal_lb", "internal-lb"},
		cloudKey{"LoadBalancer", "lbaas_create_monitor", "create-monitor"},
		cloudKey{"LoadBalancer", "lbaas_monitor_delay", "monitor-delay"},
		cloudKey{"LoadBalancer", "lbaas_monitor_timeout", "monitor-timeout"},
		cloudKey{"LoadBalancer", "lbaas_monitor_max_retries", "monitor-max-retries"},
		cloudKey{"LoadBalancer", "enable_ingress_hostname", "enable-ingress-hostname"},
		cloudKey{"LoadBalancer", "ingress_hostname_suffix", "ingress-hostname-suffix"},
		cloudKey{"LoadBalancer", "max_shared_lb", "max-shared-lb"},
		cloudKey{"Networking", "network_ipv6_disabled", "ipv6-support-disabled"},
		cloudKey{"Networking", "network_internal_networks", "internal-network-name"},
		cloudKey{"Networking", "network_public_networks", "public-network-name"},
		cloudKey{"Metadata", "metadata_search_order", "search-order"},
	)
)

const openStackDir = "kubernetes/cloud-provider-openstack/%s/manifests/controller-manager/"

// openStackFits returns the versions of OpenStack's programs, which follow Kubernetes minor for minor, and the later ones.
func openStackFits(later addons.Fits) addons.Fits {
	fits := addons.Fits{}
	maps.Copy(fits, later)
	for minor := 36; minor >= 27; minor-- {
		fits[minor] = fmt.Sprintf("1.%d.0", minor)
	}
	return fits
}

func openStack(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name, secret = "openstack-cloud-controller-manager", "external-openstack-cloud-config"
	image, args, files, d := openStackImage.Get(r, v.String()), openStackArgs.Get(r), openStackConf.files(r, ""), spec.ExternalCloud
	bind, dns := openStackBind.Get(r), corev1.DNSPolicy(openStackDNS.Get(r))
	const noLogin, logIn = "needs a login for OpenStack", "source your openrc, or set external_openstack_auth_url and the credentials"
	switch {
	case spec.CloudProvider.Get(r) != "external":
		r.Warn("has no effect unless cloud_provider is external", "set both, or neither", d)
		return addon.Addon{}, false
	case files == nil && r.Seen.Live == nil: // a new cluster's nodes would stay tainted
		r.Lacks(noLogin, logIn, d)
	case files == nil:
		r.Warn(noLogin+", so this run leaves the cloud controller as it is", logIn, d)
	}

	return addon.Addon{Namespace: "kube-system", Early: true, RollOnConfig: true, Signs: []string{name}, Adjust: func(o *addon.Objects) {
		addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: secret}, corev1.Secret{Data: files})
		o.Pod(name, func(pod *corev1.PodSpec) {
			pod.NodeSelector, pod.Affinity = map[string]string{"node-role.kubernetes.io/control-plane": ""}, nil
			pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			pod.DNSPolicy = cmp.Or(dns, pod.DNSPolicy)
		})
		o.Pod(name, mountSecret(secret))
		o.Container(name, name, func(container *corev1.Container) {
			container.Image = image
			// It names load balancers after the cluster, so two clusters in one project must differ.
			addon.SetFlag(container, "cluster-name", c.Name)
			if bind != "" {
				addon.SetFlag(container, "bind-address", bind)
			}
			setFlags(args)(container)
		})
	}}, files != nil
}
