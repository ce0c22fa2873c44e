package catalog

import (
	"cmp"
	"slices"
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
	certManagerUser = declare(vars.Positive, "cert_manager_user", "", "The ID of the user as whom cert-manager's pods run. The default is that of their images.")
	certManagerCA   = declare(vars.Certificate, "cert_manager_trusted_internal_ca", "", "A further CA that cert-manager's controller trusts, as for an ACME server of your own.")

	certManagerHTTPProxy  = declare(vars.ProxyURL, "cert_manager_http_proxy", "", "The proxy for cert-manager's HTTP requests. It does not follow `http_proxy`.")
	certManagerHTTPSProxy = declare(vars.ProxyURL, "cert_manager_https_proxy", "", "The proxy for cert-manager's HTTPS requests. It does not follow `https_proxy`.")
	certManagerNoProxy    = declare(vars.Words, "cert_manager_no_proxy", "", "What cert-manager reaches without its proxy, besides the cluster's API and names.")
)

func certManager(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name = "cert-manager"
	tag, namespace, leases := v.String(), certManagerNamespace.Get(r), certManagerLeases.Get(r)
	images := map[string]string{
		name: certManagerController.Get(r, tag), name + "-cainjector": certManagerInjector.Get(r, tag), name + "-webhook": certManagerWebhook.Get(r, tag),
	}
	solver, args, policy, dns := certManagerSolver.Get(r, tag), certManagerArgs.Get(r), certManagerDNSPolicy.Get(r), certManagerDNS.Get(r)
	place := placement{certManagerSelector.Get(r), certManagerTolerations.Get(r), certManagerAffinity.Get(r)}
	user, ca, proxy := int64(certManagerUser.Get(r)), certManagerCA.Get(r), certManagerProxy(r, c)

	return addon.Addon{Namespace: namespace, Signs: []string{name + "-controller"}, Images: []string{solver}, RollOnConfig: ca != nil, Adjust: func(o *addon.Objects) {
		if o.Move(name, namespace); ca != nil {
			trustInternalCA(o, namespace, ca)
		}
		o.Each(func(object *addon.Object) bool {
			if strings.HasSuffix(object.GetName(), ":leaderelection") {
				object.SetNamespace(leases)
			}
			return true
		})
		for workload, image := range images {
			o.Pod(workload, func(pod *corev1.PodSpec) {
				if place.apply(pod); user != 0 {
					pod.SecurityContext = cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{})
					pod.SecurityContext.RunAsUser = &user
				}
				c := &pod.Containers[0]
				c.Env = append(c.Env, proxy...)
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

// certManagerProxy returns the proxy settings of cert-manager's containers, or none if they have no proxy.
func certManagerProxy(r *spec.Reader, c *spec.Cluster) (env []corev1.EnvVar) {
	for i, d := range []*vars.Variable[string]{certManagerHTTPProxy, certManagerHTTPSProxy} {
		if proxy := r.HideLogin(d.Get(r)); proxy != "" {
			env = append(env, corev1.EnvVar{Name: []string{"HTTP_PROXY", "HTTPS_PROXY"}[i], Value: proxy})
		}
	}
	direct := slices.Concat(certManagerNoProxy.Get(r), []string{"localhost", "127.0.0.1", c.API.ServiceIP.String(), ".svc", "." + c.DNS.Domain})
	return vars.If(env == nil, nil, append(env, corev1.EnvVar{Name: "NO_PROXY", Value: strings.Join(vars.SortedSet(direct), ",")}))
}

// trustInternalCA has cert-manager's controller trust one more CA. The names are Kubespray's, so that adopting its copy doubles nothing.
func trustInternalCA(o *addon.Objects, namespace string, ca []byte) {
	const name, file = "ca-internal-truststore", "internal-ca.pem"
	addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}, corev1.ConfigMap{Data: map[string]string{file: string(ca)}})
	o.Pod("cert-manager", func(pod *corev1.PodSpec) {
		source := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/ssl/certs/" + file, SubPath: file})
	})
}
