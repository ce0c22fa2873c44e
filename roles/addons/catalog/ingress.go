package catalog

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// Ingress is the ingress-nginx controller.
var Ingress = addons.Builtin{Publication: ingressFiles, On: ingressOn.Get, Describe: ingressNginx}

var (
	ingressOn    = declare(vars.Boolean, "ingress_nginx_enabled", "false", "Install ingress-nginx, which its makers have retired.")
	ingressFiles = addons.Publish("ingress-nginx", "ingress_nginx", spec.RawGitHubURL, addons.Fits{31: "1.15.1", 29: "1.13.3", 26: "1.11.8", 25: "1.9.6", 23: "1.6.4"},
		"kubernetes/ingress-nginx/controller-%s/deploy/static/provider/cloud/deploy.yaml")
	ingressImage   = addons.DeclareImage("ingress_nginx_controller", spec.KubeRepo, "ingress-nginx/controller")
	ingressCertgen = addons.DeclareImage("ingress_nginx_kube_webhook_certgen", spec.KubeRepo, "ingress-nginx/kube-webhook-certgen")

	ingressNamespace   = declare(vars.NamespaceName, "ingress_nginx_namespace", "ingress-nginx", "The namespace of ingress-nginx.")
	ingressSelector    = declare(vars.Labels, "ingress_nginx_nodeselector", "", "ingress-nginx runs on each node with these labels.")
	ingressTolerations = declare(vars.Tolerations, "ingress_nginx_tolerations", "", "Tolerations to add to ingress-nginx's pods.")
	ingressHostNetwork = declare(vars.Boolean, "ingress_nginx_host_network", "false", "Run ingress-nginx on the hosts' network, with no Service.")
	ingressHTTP        = declare(vars.Port, "ingress_nginx_insecure_port", "80", "The HTTP port on each node that runs ingress-nginx.")
	ingressHTTPS       = declare(vars.Port, "ingress_nginx_secure_port", "443", "The HTTPS port on each node that runs ingress-nginx.")
	ingressServiceType = declare(vars.OneOf("LoadBalancer", "NodePort", "ClusterIP"), "ingress_nginx_service_type", "LoadBalancer",
		"The type of the Service `ingress-nginx`.")
	ingressAnnotations = declare(textMap, "ingress_nginx_service_annotations", "", "The annotations of the Service `ingress-nginx`.")
	ingressNodeHTTP    = declare(vars.Port, "ingress_nginx_service_nodeport_http", "", "The HTTP node port of the Service `ingress-nginx`.")
	ingressNodeHTTPS   = declare(vars.Port, "ingress_nginx_service_nodeport_https", "", "The HTTPS node port of the Service `ingress-nginx`.")
	ingressAddress     = declare(vars.Argument, "ingress_publish_status_address", "",
		"The address that each Ingress shows. The default is that of the Service `ingress-nginx`, or of the nodes.")
	ingressClass     = declare(vars.ObjectName, "ingress_nginx_class", "nginx", "The name of ingress-nginx's IngressClass.")
	ingressDefault   = declare(vars.Boolean, "ingress_nginx_default", "false", "Make ingress-nginx the default IngressClass.")
	ingressClassless = declare(vars.Boolean, "ingress_nginx_without_class", "true",
		"Have ingress-nginx also serve an Ingress that names no class.")
	ingressConfig = declare(textMap, "ingress_nginx_configmap", "", "The settings in ingress-nginx's ConfigMap.")
	ingressTCP    = declare(portMap, "ingress_nginx_configmap_tcp_services", "",
		"Further TCP ports that ingress-nginx forwards, each to `namespace/service:port`.")
	ingressUDP = declare(portMap, "ingress_nginx_configmap_udp_services", "",
		"UDP ports that ingress-nginx forwards, each to `namespace/service:port`.")
	ingressArgs  = declare(vars.Arguments, "ingress_nginx_extra_args", "", "Further arguments for ingress-nginx.").OnCommandLine()
	ingressGrace = declare(vars.Count, "ingress_nginx_termination_grace_period_seconds", "300",
		"How long an ingress-nginx pod may drain its connections.")
	ingressWebhook = declare(vars.Boolean, "ingress_nginx_webhook_enabled", "false",
		"Have ingress-nginx check each Ingress before the API takes it.")

	portMap = vars.MapOf("a map of port to service", vars.Matching("a port", `[1-9]\d{0,4}`), vars.Word)
)

// ingressNginx turns the publisher's Deployment into what Kubespray's variables describe: a DaemonSet on the nodes' ports.
func ingressNginx(r *spec.Reader, _ *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name, controller = "ingress-nginx", "ingress-nginx-controller"
	r.Warn("ingress-nginx was retired in March 2026, and gets no more security fixes", "plan a move to another controller", ingressOn)
	namespace, class, isDefault, webhook := ingressNamespace.Get(r), ingressClass.Get(r), ingressDefault.Get(r), ingressWebhook.Get(r)
	hostNetwork, grace, place := ingressHostNetwork.Get(r), int64(ingressGrace.Get(r)), placement{selector: ingressSelector.Get(r), tolerations: ingressTolerations.Get(r)}
	configs := map[string]map[string]string{name: ingressConfig.Get(r), "tcp-services": ingressTCP.Get(r), "udp-services": ingressUDP.Get(r)}
	certgen := addons.Retag(ingressCertgen.Repo(r), ingressCertgen.Tag.Get(r))
	container, service := ingressContainer(r, v), ingressService(r)

	return addon.Addon{Namespace: namespace, Signs: []string{name + "/controller", name + "/controller-chroot", "nginx-ingress-controller"}, Adjust: func(o *addon.Objects) {
		o.Move(name, namespace)
		o.Each(func(object *addon.Object) bool { return webhook || !strings.Contains(object.GetName(), "admission") })
		o.Images("kube-webhook-certgen", certgen)
		o.Remove("ConfigMap", controller)
		for _, config := range []string{name, "tcp-services", "udp-services"} {
			addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: config}, corev1.ConfigMap{Data: configs[config]})
		}
		addon.Set(o, "IngressClass", "nginx", strconv.FormatBool(isDefault), "metadata", "annotations", "ingressclass.kubernetes.io/is-default-class")
		addon.Set(o, "IngressClass", "nginx", class, "metadata", "name")
		if addon.Edit(o, "Service", controller, service); hostNetwork {
			o.Remove("Service", name)
		}

		o.Container(controller, "controller", container)
		o.Pod(controller, func(pod *corev1.PodSpec) {
			place.apply(pod)
			if pod.TerminationGracePeriodSeconds = &grace; hostNetwork {
				pod.HostNetwork, pod.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet
			}
			if !webhook { // its one volume holds the webhook's certificate
				pod.Volumes, pod.Containers[0].VolumeMounts = nil, nil
			}
		})
		addon.Edit(o, "Deployment", controller, func(d *appsv1.DaemonSet) { d.Kind = "DaemonSet" })
	}}, true
}

// ingressPorts returns the further ports that nginx passes on.
func ingressPorts(r *spec.Reader) (ports []corev1.ContainerPort) {
	for _, v := range []*vars.Variable[map[string]string]{ingressTCP, ingressUDP} {
		protocol := vars.If(v == ingressTCP, "tcp", "udp")
		for _, written := range slices.Sorted(maps.Keys(v.Get(r))) {
			n, _ := strconv.Atoi(written) // its kind has checked it
			ports = append(ports, corev1.ContainerPort{Name: protocol + "-port-" + written, ContainerPort: int32(n), HostPort: int32(n), Protocol: corev1.Protocol(strings.ToUpper(protocol))})
		}
	}
	return ports
}

func ingressContainer(r *spec.Reader, v release.Version) func(*corev1.Container) {
	image, args, webhook, hostNetwork := ingressImage.Get(r, v.String()), ingressArgs.Get(r), ingressWebhook.Get(r), ingressHostNetwork.Get(r)
	http, https := int32(ingressHTTP.Get(r)), int32(ingressHTTPS.Get(r))
	ports := append([]corev1.ContainerPort{
		{Name: "http", ContainerPort: vars.If(hostNetwork, http, 80), HostPort: http}, {Name: "https", ContainerPort: vars.If(hostNetwork, https, 443), HostPort: https},
	}, ingressPorts(r)...)
	flags := [][2]string{
		{"configmap", "$(POD_NAMESPACE)/ingress-nginx"}, {"tcp-services-configmap", "$(POD_NAMESPACE)/tcp-services"}, {"udp-services-configmap", "$(POD_NAMESPACE)/udp-services"},
		{"ingress-class", ingressClass.Get(r)}, {"watch-ingress-without-class", strconv.FormatBool(ingressClassless.Get(r))},
		{"http-port", strconv.Itoa(int(ports[0].ContainerPort))}, {"https-port", strconv.Itoa(int(ports[1].ContainerPort))},
	}
	// It refuses to start with two sources of its address.
	switch address := ingressAddress.Get(r); {
	case address != "":
		flags = append(flags, [2]string{"publish-status-address", address})
	case strings.Contains(strings.Join(args, " "), "--publish-s"):
	case hostNetwork || ingressServiceType.Get(r) != "LoadBalancer":
		flags = append(flags, [2]string{"report-node-internal-ip-address", "true"})
	default:
		flags = append(flags, [2]string{"publish-service", "$(POD_NAMESPACE)/ingress-nginx"})
	}
	return func(c *corev1.Container) {
		c.Image, c.Ports = image, slices.Clone(ports)
		if addon.UnsetFlag(c, "publish-service"); webhook {
			c.Ports = append(c.Ports, corev1.ContainerPort{Name: "webhook", ContainerPort: 8443})
		} else {
			for _, flag := range []string{"", "-certificate", "-key"} {
				addon.UnsetFlag(c, "validating-webhook"+flag)
			}
		}
		for _, flag := range flags {
			addon.SetFlag(c, flag[0], flag[1])
		}
		c.Args = append(c.Args, args...)
	}
}

// ingressService returns the edit of the controller's Service. It takes Kubespray's name, so that adopting its copy keeps the address.
func ingressService(r *spec.Reader) func(*corev1.Service) {
	kind, annotations, more := ingressServiceType.Get(r), ingressAnnotations.Get(r), ingressPorts(r)
	nodePorts := map[string]int{"http": ingressNodeHTTP.Get(r), "https": ingressNodeHTTPS.Get(r)}
	return func(s *corev1.Service) {
		s.Name, s.Annotations, s.Spec.Type = "ingress-nginx", annotations, corev1.ServiceType(kind)
		s.Spec.ExternalTrafficPolicy = ""
		for i, p := range s.Spec.Ports {
			s.Spec.Ports[i].NodePort = vars.If(kind == "ClusterIP", 0, int32(nodePorts[p.Name]))
		}
		for _, p := range more {
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: p.Name, Port: p.ContainerPort, TargetPort: intstr.FromString(p.Name), Protocol: p.Protocol})
		}
	}
}
