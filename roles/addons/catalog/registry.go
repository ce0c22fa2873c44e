package catalog

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// Registry is an image registry in the cluster. Its makers publish no manifest, so its objects are spray's own, under Kubespray's names.
var Registry = addons.Builtin{Publication: registryRelease, On: registryOn.Get, Describe: registry}

const registryName, registryClaim = "registry", "registry-pvc"

var (
	registryOn      = declare(vars.Boolean, "registry_enabled", "false", "Run an image registry in the cluster.")
	registryRelease = addons.Source{Name: registryName, Prefix: "registry", Fits: addons.Fits{19: "2.8.3"}}.Publish()
	registryImage   = addons.DeclareImage("registry", spec.DockerRepo, "library/registry")

	registryNamespace = declare(vars.NamespaceName, "registry_namespace", "kube-system", "The namespace of the cluster's registry.")
	registryPort      = declare(vars.Port, "registry_port", "5000", "The port of the registry's pods and of its Service.")
	registryConfig    = declare(vars.AnyMap, "registry_config", "", "The registry's whole `config.yml`. The default keeps images on its volume.").Hidden()
	registryUsers     = declare(vars.Verbatim, "registry_htpasswd", "", "The registry's users, as `htpasswd -B` writes them. Without any, it asks for no login.").Hidden()
	registryTLS       = declare(vars.ObjectName, "registry_tls_secret", "", "The TLS Secret with which the registry serves HTTPS. Without one, it serves HTTP.")

	registryClass = declare(vars.ObjectName, "registry_storage_class", "",
		"The StorageClass of the registry's volume. Without one, its images are lost whenever its pod is replaced.")
	registrySize     = declare(vars.Quantity, "registry_disk_size", "10Gi", "The size of the registry's volume.")
	registryAccess   = declare(accessModes, "registry_storage_access_mode", "ReadWriteOnce", "The access mode of the registry's volume.")
	registryReplicas = declare(vars.Positive, "registry_replica_count", "1", "The number of the registry's pods. More than one need storage that they can share.")

	registryServiceType = declare(vars.OneOf("ClusterIP", "NodePort", "LoadBalancer"), "registry_service_type", "ClusterIP", "The type of the registry's Service.")
	registryClusterIP   = declare(vars.TextWhere("an IP address, or None", isServiceAddress), "registry_service_cluster_ip", "", "The cluster IP of the registry's Service.")
	registryBalancerIP  = declare(vars.AnyIP, "registry_service_loadbalancer_ip", "", "The address of the registry's Service, if its type is LoadBalancer.")
	registryNodePort    = declare(vars.Port, "registry_service_nodeport", "", "The node port of the registry's Service, if its type has one.")
	registryAnnotations = declare(textMap, "registry_service_annotations", "", "The annotations of the registry's Service.")

	registryHost               = declare(vars.DNSName, "registry_ingress_host", "", "The name under which an Ingress serves the registry. Without it, there is no Ingress.")
	registryIngressTLS         = declare(vars.ObjectName, "registry_ingress_tls_secret", "", "The TLS Secret of the registry's Ingress.")
	registryIngressAnnotations = declare(textMap, "registry_ingress_annotations", "", "The annotations of the registry's Ingress.")
)

const defaultRegistryConfig = `version: 0.1
storage:
  filesystem: {rootdirectory: /var/lib/registry}
  cache: {blobdescriptor: inmemory}
http:
  headers: {X-Content-Type-Options: [nosniff]}
health:
  storagedriver: {enabled: true}
`

func isServiceAddress(s string) bool {
	_, err := vars.AnyIP.Parse(vars.ValueOf(s))
	return err == nil || s == corev1.ClusterIPNone
}

func registryLabels() map[string]string { return map[string]string{"k8s-app": registryName} }

// readRegistryConfig returns config.yml, and whether that keeps the images in an object store.
func readRegistryConfig(r *spec.Reader) (config []byte, remote bool) {
	given := registryConfig.Get(r)
	if given == nil {
		return []byte(defaultRegistryConfig), false
	}
	var storage map[string]json.RawMessage
	_ = json.Unmarshal(given["storage"].JSON, &storage) // it may have none
	return r.YAML(vars.ValueOf(given)), slices.ContainsFunc([]string{"s3", "azure", "gcs", "swift", "oss"}, func(driver string) bool { return storage[driver] != nil })
}

func registry(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	namespace, port, class, access, size := registryNamespace.Get(r), int32(registryPort.Get(r)), registryClass.Get(r), registryAccess.Get(r), registrySize.Get(r)
	config, remote := readRegistryConfig(r)
	files := map[string][]byte{"config.yml": config}
	if users := registryUsers.Get(r); users != "" {
		files["htpasswd"] = []byte(users)
	}
	replicas := int32(registryReplicas.Get(r))
	if replicas > 1 && !remote && (class == "" || access != "ReadWriteMany") {
		r.Warn("needs storage that pods can share, so one pod runs", "set registry_storage_class, and registry_storage_access_mode: ReadWriteMany", registryReplicas)
		replicas = 1
	}
	if class == "" && !remote {
		r.Warn("keeps its images in its pod, and loses them whenever that is replaced", "set registry_storage_class", registryOn)
	}
	pod := registryPod(registryImage.Get(r, v.Bare()), port, registryTLS.Get(r), files["htpasswd"] != nil, class != "", remote)
	pod.Containers[0].ImagePullPolicy = corev1.PullPolicy(c.Images.PullPolicy)
	service, ingress := registryService(r, port), registryIngress(r, port)
	ref := func(version, kind, name string) addon.Ref {
		return addon.Ref{APIVersion: version, Kind: kind, Namespace: namespace, Name: name}
	}

	return addon.Addon{
		Namespace: namespace, RollOnConfig: true,
		// Its claim may be for a provisioner that is installed later.
		Awaits: vars.If(class != "", addon.Nothing, nil),
		// Many a cluster runs the same image for other ends. Kubespray's ReplicaSet is one that the Deployment selects, and so replaces.
		Copies: []addon.Ref{ref("apps/v1", "ReplicaSet", registryName), ref("apps/v1", "Deployment", registryName)}, CheckCopy: checkRegistryCopy,
		Adjust: func(o *addon.Objects) {
			o.AddNamespace(namespace)
			// The configuration may hold an object store's keys.
			addon.Put(o, ref("v1", "Secret", "registry-secret"), corev1.Secret{Data: files})
			addon.Put(o, ref("v1", "Service", registryName), service)
			if class != "" {
				addon.Put(o, ref("v1", "PersistentVolumeClaim", registryClaim), corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
					StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.PersistentVolumeAccessMode(access)},
					Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
				}})
			}
			addon.Put(o, ref("apps/v1", "Deployment", registryName), appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Labels: registryLabels()}, Spec: appsv1.DeploymentSpec{
				Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: registryLabels()},
				// One pod holds its volume until it has gone.
				Strategy: appsv1.DeploymentStrategy{Type: vars.If(replicas > 1, appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType)},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: registryLabels()}, Spec: pod},
			}})
			if ingress != nil {
				addon.Put(o, ref("networking.k8s.io/v1", "Ingress", registryName), ingress)
			}
		},
	}, true
}

// checkRegistryCopy refuses a copy whose images would go with its pod.
func checkRegistryCopy(workload *addon.Object) error {
	if slices.ContainsFunc(addon.Items(workload, "spec", "template", "spec", "volumes"), func(v map[string]any) bool { return v["emptyDir"] != nil }) {
		return errors.New("its images are in its pod, and would be lost with that; copy them elsewhere and delete it, or do not adopt it")
	}
	return nil
}

func registryPod(image string, port int32, tls string, login, claim, remote bool) corev1.PodSpec {
	const configDir, tlsDir, dataDir = "/etc/registry", "/etc/registry-tls", "/var/lib/registry"
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: "/", Port: intstr.FromString(registryName), Scheme: vars.If(tls != "", corev1.URISchemeHTTPS, corev1.URISchemeHTTP)},
	}}
	c := corev1.Container{
		Name: registryName, Image: image, Command: []string{"registry", "serve", configDir + "/config.yml"},
		Ports: []corev1.ContainerPort{{Name: registryName, ContainerPort: port}}, ReadinessProbe: probe, LivenessProbe: probe,
		SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
	}
	// The user is Kubespray's, who owns the files on an adopted volume.
	pod := corev1.PodSpec{AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), SecurityContext: &corev1.PodSecurityContext{
		RunAsUser: new(int64(1000)), FSGroup: new(int64(1000)), RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}}
	if port < 1024 {
		pod.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
	}
	mount := func(name, dir string, source corev1.VolumeSource) {
		pod.Volumes, c.VolumeMounts = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source}), append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
	}
	mount("config", configDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "registry-secret"}})
	addon.SetEnv(&c, "REGISTRY_HTTP_ADDR", ":"+strconv.Itoa(int(port)))
	if claim {
		mount("images", dataDir, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: registryClaim}})
	} else if !remote {
		mount("images", dataDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	if !remote { // it refuses to start with two drivers
		addon.SetEnv(&c, "REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY", dataDir)
	}
	if login {
		addon.SetEnv(&c, "REGISTRY_AUTH_HTPASSWD_REALM", registryName)
		addon.SetEnv(&c, "REGISTRY_AUTH_HTPASSWD_PATH", configDir+"/htpasswd")
	}
	if tls != "" {
		mount("tls", tlsDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: tls}})
		addon.SetEnv(&c, "REGISTRY_HTTP_TLS_CERTIFICATE", tlsDir+"/tls.crt")
		addon.SetEnv(&c, "REGISTRY_HTTP_TLS_KEY", tlsDir+"/tls.key")
	}
	pod.Containers = []corev1.Container{c}
	return pod
}

func registryService(r *spec.Reader, port int32) corev1.Service {
	kind, balancer, nodePort := corev1.ServiceType(registryServiceType.Get(r)), registryBalancerIP.Get(r), int32(registryNodePort.Get(r))
	if balancer != "" && kind != corev1.ServiceTypeLoadBalancer {
		r.Refuse("is only for a Service of the type LoadBalancer", "set registry_service_type: LoadBalancer", registryBalancerIP, registryServiceType)
	}
	if nodePort != 0 && kind == corev1.ServiceTypeClusterIP {
		r.Refuse("is not for a Service of the type ClusterIP", "set registry_service_type: NodePort", registryNodePort, registryServiceType)
	}
	return corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: registryLabels(), Annotations: registryAnnotations.Get(r)}, Spec: corev1.ServiceSpec{
		Type: kind, ClusterIP: registryClusterIP.Get(r), LoadBalancerIP: balancer, Selector: registryLabels(),
		Ports: []corev1.ServicePort{{Name: registryName, Port: port, TargetPort: intstr.FromString(registryName), NodePort: nodePort}},
	}}
}

// registryIngress returns the registry's Ingress, or nil if it has none.
func registryIngress(r *spec.Reader, port int32) *networkingv1.Ingress {
	host, tls, annotations := registryHost.Get(r), registryIngressTLS.Get(r), registryIngressAnnotations.Get(r)
	if host == "" {
		return nil
	}
	route := networkingv1.HTTPIngressPath{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{
		Service: &networkingv1.IngressServiceBackend{Name: registryName, Port: networkingv1.ServiceBackendPort{Number: port}},
	}}
	return &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Spec: networkingv1.IngressSpec{
		TLS:   vars.If(tls != "", []networkingv1.IngressTLS{{Hosts: []string{host}, SecretName: tls}}, nil),
		Rules: []networkingv1.IngressRule{{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{route}}}}},
	}}
}
