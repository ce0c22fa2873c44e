package catalog

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// CertManager is the add-on that issues certificates in the cluster.
var CertManager = addons.Builtin{Publication: certManagerFiles, On: certManagerOn.Get, Describe: certManager}

var (
	certManagerOn    = declare(vars.Boolean, "cert_manager_enabled", "false", "Install cert-manager.")
	certManagerFiles = addons.Publish("cert-manager", "cert_manager", spec.GitHubURL, addons.Fits{35: "1.21.3", 34: "1.20.2", 31: "1.19.6", 29: "1.18.5", 25: "1.16.5", 22: "1.12.17"},
		"cert-manager/cert-manager/releases/download/%s/cert-manager.yaml")

	certManagerController = addons.DeclareImage("cert_manager_controller", spec.QuayRepo, "jetstack/cert-manager-controller")
	certManagerInjector   = addons.DeclareImage("cert_manager_cainjector", spec.QuayRepo, "jetstack/cert-manager-cainjector")
	certManagerWebhook    = addons.DeclareImage("cert_manager_webhook", spec.QuayRepo, "jetstack/cert-manager-webhook")
	certManagerSolver     = addons.DeclareImage("cert_manager_acmesolver", spec.QuayRepo, "jetstack/cert-manager-acmesolver")

	certManagerNamespace = declare(vars.NamespaceName, "cert_manager_namespace", "cert-manager", "The namespace of cert-manager.")
	certManagerLeases    = declare(vars.NamespaceName, "cert_manager_leader_election_namespace", "kube-system",
		"The namespace of cert-manager's Leases.")
	certManagerSelector    = declare(vars.Labels, "cert_manager_nodeselector", "", "The node selector of cert-manager's pods.")
	certManagerTolerations = declare(vars.Tolerations, "cert_manager_tolerations", "", "Tolerations to add to cert-manager's pods.")
	certManagerAffinity    = declare(vars.Affinity, "cert_manager_affinity", "", "The affinity of cert-manager's pods.")
	certManagerArgs        = declare(vars.Arguments, "cert_manager_controller_extra_args", "",
		"Further arguments for cert-manager's controller.").OnCommandLine()
	certManagerDNSPolicy = declare(vars.OneOf("ClusterFirst", "Default", "None"), "cert_manager_dns_policy", "ClusterFirst",
		"The `dnsPolicy` of cert-manager's controller pod.")
	certManagerDNS = declare(vars.KubernetesType[*corev1.PodDNSConfig]("a pod's dnsConfig"), "cert_manager_dns_config", "",
		"The `dnsConfig` of cert-manager's controller pod.")
)

func certManager(r *spec.Reader, _ *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name = "cert-manager"
	tag, namespace, leases := v.String(), certManagerNamespace.Get(r), certManagerLeases.Get(r)
	images := map[string]string{
		name: certManagerController.Get(r, tag), name + "-cainjector": certManagerInjector.Get(r, tag), name + "-webhook": certManagerWebhook.Get(r, tag),
	}
	solver, args, policy, dns := certManagerSolver.Get(r, tag), certManagerArgs.Get(r), certManagerDNSPolicy.Get(r), certManagerDNS.Get(r)
	place := placement{certManagerSelector.Get(r), certManagerTolerations.Get(r), certManagerAffinity.Get(r)}

	return addon.Addon{Namespace: namespace, Signs: []string{name + "-controller"}, Images: []string{solver}, Adjust: func(o *addon.Objects) {
		o.Move(name, namespace)
		o.Each(func(object *addon.Object) bool {
			if strings.HasSuffix(object.GetName(), ":leaderelection") {
				object.SetNamespace(leases)
			}
			return true
		})
		for workload, image := range images {
			o.Pod(workload, func(pod *corev1.PodSpec) {
				place.apply(pod)
				c := &pod.Containers[0]
				if c.Image = image; workload == name+"-webhook" {
					return
				}
				if addon.SetFlag(c, "leader-election-namespace", leases); workload == name {
					addon.SetFlag(c, "acme-http01-solver-image", solver)
					c.Args, pod.DNSPolicy, pod.DNSConfig = append(c.Args, args...), corev1.DNSPolicy(policy), dns
				}
			})
		}
	}}, true
}

func init() {
	vars.Ignored("cert_manager_trusted_internal_ca", "off", "spray adds no CA to cert-manager's pods", "set caBundle in the issuer")
}
