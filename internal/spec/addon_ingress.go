package spec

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
)

var (
	ingressOn    = declare(addonVars, boolean, "ingress_nginx_enabled", "false", "Install ingress-nginx, which its makers have retired.")
	ingressFiles = publish("ingress-nginx", "ingress_nginx", rawGitHubURL, []fit{{31, "1.15.1"}, {29, "1.13.3"}, {26, "1.11.8"}, {25, "1.9.6"}, {23, "1.6.4"}},
		"kubernetes/ingress-nginx/controller-%s/deploy/static/provider/cloud/deploy.yaml")
	ingressImage   = declareImage("ingress_nginx_controller", kubeRepo, "ingress-nginx/controller")
	ingressCertgen = declareImage("ingress_nginx_kube_webhook_certgen", kubeRepo, "ingress-nginx/kube-webhook-certgen")

	ingressNamespace   = declare(addonVars, namespaceName, "ingress_nginx_namespace", "ingress-nginx", "Where it runs.")
	ingressSelector    = declare(addonVars, labels, "ingress_nginx_nodeselector", "", "It runs on each node that matches.")
	ingressTolerations = declare(addonVars, tolerations, "ingress_nginx_tolerations", "", "Likewise.")
	ingressHostNetwork = declare(addonVars, boolean, "ingress_nginx_host_network", "false", "Run it on the hosts' network, with no Service.")
	ingressHTTP        = declare(addonVars, port, "ingress_nginx_insecure_port", "80", "The port on each of those nodes.")
	ingressHTTPS       = declare(addonVars, port, "ingress_nginx_secure_port", "443", "Likewise.")
	ingressServiceType = declare(addonVars, oneOf("LoadBalancer", "NodePort", "ClusterIP"), "ingress_nginx_service_type", "LoadBalancer", "Of the Service `ingress-nginx`.")
	ingressAnnotations = declare(addonVars, textMap, "ingress_nginx_service_annotations", "", "Likewise.")
	ingressNodeHTTP    = declare(addonVars, port, "ingress_nginx_service_nodeport_http", "", "Likewise.")
	ingressNodeHTTPS   = declare(addonVars, port, "ingress_nginx_service_nodeport_https", "", "Likewise.")
	ingressAddress     = declare(addonVars, argument, "ingress_publish_status_address", "", "The address that each Ingress shows. Else the Service's, or the nodes'.")
	ingressClass       = declare(addonVars, objectName, "ingress_nginx_class", "nginx", "The IngressClass's name.")
	ingressDefault     = declare(addonVars, boolean, "ingress_nginx_default", "false", "Make it the default class.")
	ingressClassless   = declare(addonVars, boolean, "ingress_nginx_without_class", "true", "Also serve an Ingress that names no class.")
	ingressConfig      = declare(addonVars, textMap, "ingress_nginx_configmap", "", "nginx's settings.")
	ingressTCP         = declare(addonVars, portMap, "ingress_nginx_configmap_tcp_services", "", "Further ports, each to `namespace/service:port`.")
	ingressUDP         = declare(addonVars, portMap, "ingress_nginx_configmap_udp_services", "", "Likewise.")
	ingressArgs        = declare(addonVars, arguments, "ingress_nginx_extra_args", "", "Of the controller.")
	ingressGrace       = declare(addonVars, count, "ingress_nginx_termination_grace_period_seconds", "300", "How long a pod may drain its connections.")
	ingressWebhook     = declare(addonVars, boolean, "ingress_nginx_webhook_enabled", "false", "Have each Ingress checked before the API takes it.")

	textMap = mapOf("a map of text", text, verbatim)
	portMap = mapOf("a map of port to service", matching("a port", `[1-9]\d{0,4}`), word)
)

// ingressNginx turns the publisher's Deployment into what Kubespray's variables describe: a DaemonSet on the nodes' ports.
func (r *reader) ingressNginx(_ *Cluster, v release.Version) (addon.Addon, bool) {
	const name, controller = "ingress-nginx", "ingress-nginx-controller"
	r.warn("ingress-nginx was retired in March 2026, and gets no more security fixes", "plan a move to another controller", ingressOn.declaration)
	namespace, class, isDefault, webhook := ingressNamespace.get(r), ingressClass.get(r), ingressDefault.get(r), ingressWebhook.get(r)
	hostNetwork, grace, place := ingressHostNetwork.get(r), int64(ingressGrace.get(r)), placement{selector: ingressSelector.get(r), tolerations: ingressTolerations.get(r)}
	configs := map[string]map[string]string{name: ingressConfig.get(r), "tcp-services": ingressTCP.get(r), "udp-services": ingressUDP.get(r)}
	certgen, certgenTag := addon.ImageName(ingressCertgen.get(r, "none")), ingressCertgen.tag.get(r)
	container, service := r.ingressContainer(v), r.ingressService()

	return addon.Addon{Namespace: namespace, Signs: []string{name + "/controller", name + "/controller-chroot", "nginx-ingress-controller"}, Adjust: func(o *addon.Objects) {
		o.Move(name, namespace)
		o.Each(func(object *addon.Object) bool { return webhook || !strings.Contains(object.GetName(), "admission") })
		o.Images("kube-webhook-certgen", func(published string) string {
			published, _, _ = strings.Cut(published, "@")
			return certgen + choose(certgenTag == "", published[len(addon.ImageName(published)):], ":"+certgenTag)
		})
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
func (r *reader) ingressPorts() (ports []corev1.ContainerPort) {
	for _, v := range []*variable[map[string]string]{ingressTCP, ingressUDP} {
		protocol := choose(v == ingressTCP, "tcp", "udp")
		for _, written := range slices.Sorted(maps.Keys(v.get(r))) {
			n, _ := strconv.Atoi(written) // its kind has checked it
			ports = append(ports, corev1.ContainerPort{Name: protocol + "-port-" + written, ContainerPort: int32(n), HostPort: int32(n), Protocol: corev1.Protocol(strings.ToUpper(protocol))})
		}
	}
	return ports
}

func (r *reader) ingressContainer(v release.Version) func(*corev1.Container) {
	image, args, webhook, hostNetwork := ingressImage.get(r, v.String()), ingressArgs.get(r), ingressWebhook.get(r), ingressHostNetwork.get(r)
	http, https := int32(ingressHTTP.get(r)), int32(ingressHTTPS.get(r))
	ports := append([]corev1.ContainerPort{
		{Name: "http", ContainerPort: choose(hostNetwork, http, 80), HostPort: http}, {Name: "https", ContainerPort: choose(hostNetwork, https, 443), HostPort: https},
	}, r.ingressPorts()...)
	flags := [][2]string{
		{"configmap", "$(POD_NAMESPACE)/ingress-nginx"}, {"tcp-services-configmap", "$(POD_NAMESPACE)/tcp-services"}, {"udp-services-configmap", "$(POD_NAMESPACE)/udp-services"},
		{"ingress-class", ingressClass.get(r)}, {"watch-ingress-without-class", strconv.FormatBool(ingressClassless.get(r))},
		{"http-port", strconv.Itoa(int(ports[0].ContainerPort))}, {"https-port", strconv.Itoa(int(ports[1].ContainerPort))},
	}
	// It refuses to start with two sources of its address.
	switch address := ingressAddress.get(r); {
	case address != "":
		flags = append(flags, [2]string{"publish-status-address", address})
	case strings.Contains(strings.Join(args, " "), "--publish-s"):
	case hostNetwork || ingressServiceType.get(r) != "LoadBalancer":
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

// ingressService gives the Service Kubespray's name, so that adopting its copy keeps the address.
func (r *reader) ingressService() func(*corev1.Service) {
	kind, annotations, more := ingressServiceType.get(r), ingressAnnotations.get(r), r.ingressPorts()
	nodePorts := map[string]int{"http": ingressNodeHTTP.get(r), "https": ingressNodeHTTPS.get(r)}
	return func(s *corev1.Service) {
		s.Name, s.Annotations, s.Spec.Type = "ingress-nginx", annotations, corev1.ServiceType(kind)
		s.Spec.ExternalTrafficPolicy = ""
		for i, p := range s.Spec.Ports {
			s.Spec.Ports[i].NodePort = choose(kind == "ClusterIP", 0, int32(nodePorts[p.Name]))
		}
		for _, p := range more {
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: p.Name, Port: p.ContainerPort, TargetPort: intstr.FromString(p.Name), Protocol: p.Protocol})
		}
	}
}
