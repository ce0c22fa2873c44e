package spec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

var (
	certManagerOn    = declare(addonVars, boolean, "cert_manager_enabled", "false", "Install cert-manager.")
	certManagerFiles = publish("cert-manager", "cert_manager", gitHubURL, []fit{{35, "1.21.3"}, {34, "1.20.2"}, {31, "1.19.6"}, {29, "1.18.5"}, {25, "1.16.5"}, {22, "1.12.17"}},
		"cert-manager/cert-manager/releases/download/%s/cert-manager.yaml")

	certManagerController = declareImage("cert_manager_controller", quayRepo, "jetstack/cert-manager-controller")
	certManagerInjector   = declareImage("cert_manager_cainjector", quayRepo, "jetstack/cert-manager-cainjector")
	certManagerWebhook    = declareImage("cert_manager_webhook", quayRepo, "jetstack/cert-manager-webhook")
	certManagerSolver     = declareImage("cert_manager_acmesolver", quayRepo, "jetstack/cert-manager-acmesolver")

	certManagerNamespace   = declare(addonVars, namespaceName, "cert_manager_namespace", "cert-manager", "Where it runs.")
	certManagerLeases      = declare(addonVars, namespaceName, "cert_manager_leader_election_namespace", "kube-system", "Where it keeps its Leases.")
	certManagerSelector    = declare(addonVars, labels, "cert_manager_nodeselector", "", "Where its pods run.")
	certManagerTolerations = declare(addonVars, tolerations, "cert_manager_tolerations", "", "Likewise.")
	certManagerAffinity    = declare(addonVars, affinity, "cert_manager_affinity", "", "Likewise.")
	certManagerArgs        = declare(addonVars, arguments, "cert_manager_controller_extra_args", "", "Of the controller.")
	certManagerDNSPolicy   = declare(addonVars, oneOf("ClusterFirst", "Default", "None"), "cert_manager_dns_policy", "ClusterFirst", "Likewise.")
	certManagerDNS         = declare(addonVars, kubernetesType[*corev1.PodDNSConfig]("a pod's dnsConfig"), "cert_manager_dns_config", "", "Likewise.")
)

func (r *reader) certManager(_ *Cluster, v release.Version) (addon.Addon, bool) {
	const name = "cert-manager"
	tag, namespace, leases := v.String(), certManagerNamespace.get(r), certManagerLeases.get(r)
	images := map[string]string{
		name: certManagerController.get(r, tag), name + "-cainjector": certManagerInjector.get(r, tag), name + "-webhook": certManagerWebhook.get(r, tag),
	}
	solver, args, policy, dns := certManagerSolver.get(r, tag), certManagerArgs.get(r), certManagerDNSPolicy.get(r), certManagerDNS.get(r)
	place := placement{certManagerSelector.get(r), certManagerTolerations.get(r), certManagerAffinity.get(r)}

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
