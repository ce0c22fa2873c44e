package release

import (
	"fmt"
	"slices"
	"strings"
)

// EndingKind tells a gate what to look for in the cluster.
type EndingKind string

// The kinds of Ending.
const (
	EndsDockershim        EndingKind = "dockershim"
	EndsCloudProvider     EndingKind = "cloud-provider"
	EndsCgroupV1          EndingKind = "cgroup-v1"
	EndsProxyMode         EndingKind = "proxy-mode"
	EndsNodeLabel         EndingKind = "node-label"
	EndsNodeTaint         EndingKind = "node-taint"
	EndsPodSecurityPolicy EndingKind = "pod-security-policy"
	EndsDynamicKubelet    EndingKind = "dynamic-kubelet-config"
	EndsFlexVolumeAttach  EndingKind = "flexvolume-attach"
	EndsStaticPodAPIRefs  EndingKind = "static-pod-api-references"
)

// Ending is something that works in one minor and not in the next.
type Ending struct {
	Kind EndingKind `json:"kind"`
	// Name is the provider, mode, label or taint, for the kinds that have one.
	Name string `json:"name,omitempty"`
	// Message says what ends, and what to do before the upgrade.
	Message string `json:"message"`
}

// otherEndings are those that no field of Release implies.
var otherEndings = map[int][]Ending{
	24: {{Kind: EndsDynamicKubelet, Message: "dynamic kubelet configuration: move each Node's configSource into the kubelet's file"}},
	25: {{Kind: EndsPodSecurityPolicy, Message: "PodSecurityPolicy: move to Pod Security admission, or pods go unchecked"}},
	36: {{Kind: EndsFlexVolumeAttach, Message: "the controller manager's mount of the FlexVolume directory: a driver that attaches volumes needs it as an extra volume"}},
	37: {{Kind: EndsStaticPodAPIRefs, Message: "static pods that refer to Secrets, ConfigMaps or service accounts: give them host files instead"}},
}

// Ends returns what works in the minor before this one and not in this one.
func (r Release) Ends() []Ending {
	before, err := lookup(Version{r.Kubernetes.Major, r.Kubernetes.Minor - 1, 0})
	if err != nil {
		return nil
	}
	var endings []Ending
	end := func(kind EndingKind, name, what string) {
		endings = append(endings, Ending{kind, name, "Kubernetes " + r.Kubernetes.Line() + " ends " + what})
	}
	endEach := func(kind EndingKind, had, has []string, format string) {
		for _, name := range had {
			if !slices.Contains(has, name) {
				end(kind, name, fmt.Sprintf(format, name))
			}
		}
	}
	if before.Dockershim && !r.Dockershim {
		end(EndsDockershim, "", "the kubelet's support for Docker: every node must be on containerd, to which `container_manager: containerd` moves it")
	}
	if !before.RefusesCgroupV1 && r.RefusesCgroupV1 {
		end(EndsCgroupV1, "", "cgroup v1 by default: boot the hosts with cgroup v2, or set the kubelet's failCgroupV1 to false")
	}
	endEach(EndsCloudProvider, before.CloudProviders, r.CloudProviders, "the in-tree cloud provider %s: move to its external controller manager and CSI driver first")
	endEach(EndsProxyMode, before.ProxyModes, r.ProxyModes, "kube-proxy's %s mode: choose another first")
	endEach(EndsNodeLabel, before.ControlPlaneLabels, r.ControlPlaneLabels, "the label %s: workloads must select "+controlPlaneRole)
	endEach(EndsNodeTaint, before.ControlPlaneTaints, r.ControlPlaneTaints, "the taint %s: workloads on control planes must tolerate "+controlPlaneRole)
	for _, other := range otherEndings[r.Kubernetes.Minor] {
		end(other.Kind, other.Name, other.Message)
	}
	return endings
}

// RemovedAPI is one version of a resource that a minor stops serving.
type RemovedAPI struct {
	// GroupVersion and Resource are as in the resource's URL: "batch/v1beta1", "cronjobs".
	GroupVersion string `json:"groupVersion"`
	Resource     string `json:"resource"`
	// Successor is the group and version to use, which the minor before already serves.
	// It is empty where the resource itself ends: its objects must go before the upgrade.
	Successor string `json:"successor,omitempty"`
}

var apisRemoved = map[int][]struct{ groupVersion, resources, successor string }{
	16: {
		{"extensions/v1beta1", "daemonsets deployments replicasets", "apps/v1"},
		{"extensions/v1beta1", "networkpolicies", "networking.k8s.io/v1"},
		{"extensions/v1beta1", "podsecuritypolicies", "policy/v1beta1"},
		{"apps/v1beta1", "controllerrevisions deployments statefulsets", "apps/v1"},
		{"apps/v1beta2", "controllerrevisions daemonsets deployments replicasets statefulsets", "apps/v1"},
	},
	22: {
		{"admissionregistration.k8s.io/v1beta1", "mutatingwebhookconfigurations validatingwebhookconfigurations", "admissionregistration.k8s.io/v1"},
		{"apiextensions.k8s.io/v1beta1", "customresourcedefinitions", "apiextensions.k8s.io/v1"},
		{"apiregistration.k8s.io/v1beta1", "apiservices", "apiregistration.k8s.io/v1"},
		{"authentication.k8s.io/v1beta1", "tokenreviews", "authentication.k8s.io/v1"},
		{"authorization.k8s.io/v1beta1", "localsubjectaccessreviews selfsubjectaccessreviews selfsubjectrulesreviews subjectaccessreviews", "authorization.k8s.io/v1"},
		{"certificates.k8s.io/v1beta1", "certificatesigningrequests", "certificates.k8s.io/v1"},
		{"coordination.k8s.io/v1beta1", "leases", "coordination.k8s.io/v1"},
		{"extensions/v1beta1", "ingresses", "networking.k8s.io/v1"},
		{"networking.k8s.io/v1beta1", "ingressclasses ingresses", "networking.k8s.io/v1"},
		{"rbac.authorization.k8s.io/v1beta1", "clusterrolebindings clusterroles rolebindings roles", "rbac.authorization.k8s.io/v1"},
		{"scheduling.k8s.io/v1beta1", "priorityclasses", "scheduling.k8s.io/v1"},
		{"storage.k8s.io/v1beta1", "csidrivers csinodes storageclasses volumeattachments", "storage.k8s.io/v1"},
	},
	25: {
		{"autoscaling/v2beta1", "horizontalpodautoscalers", "autoscaling/v2"},
		{"batch/v1beta1", "cronjobs", "batch/v1"},
		{"discovery.k8s.io/v1beta1", "endpointslices", "discovery.k8s.io/v1"},
		{"events.k8s.io/v1beta1", "events", "events.k8s.io/v1"},
		{"node.k8s.io/v1beta1", "runtimeclasses", "node.k8s.io/v1"},
		{"policy/v1beta1", "poddisruptionbudgets", "policy/v1"},
		{"policy/v1beta1", "podsecuritypolicies", ""},
	},
	26: {
		{"autoscaling/v2beta2", "horizontalpodautoscalers", "autoscaling/v2"},
		{"flowcontrol.apiserver.k8s.io/v1beta1", "flowschemas prioritylevelconfigurations", "flowcontrol.apiserver.k8s.io/v1beta2"},
	},
	27: {{"storage.k8s.io/v1beta1", "csistoragecapacities", "storage.k8s.io/v1"}},
	29: {{"flowcontrol.apiserver.k8s.io/v1beta2", "flowschemas prioritylevelconfigurations", "flowcontrol.apiserver.k8s.io/v1beta3"}},
	32: {{"flowcontrol.apiserver.k8s.io/v1beta3", "flowschemas prioritylevelconfigurations", "flowcontrol.apiserver.k8s.io/v1"}},
	// The rest were never served by default.
	33: {
		{"admissionregistration.k8s.io/v1alpha1", "validatingadmissionpolicies validatingadmissionpolicybindings", "admissionregistration.k8s.io/v1"},
		{"authentication.k8s.io/v1beta1", "selfsubjectreviews", "authentication.k8s.io/v1"},
	},
	34: {
		{"admissionregistration.k8s.io/v1beta1", "validatingadmissionpolicies validatingadmissionpolicybindings", "admissionregistration.k8s.io/v1"},
		{"resource.k8s.io/v1alpha3", "deviceclasses resourceclaims resourceclaimtemplates resourceslices", "resource.k8s.io/v1beta2"},
	},
	35: {
		{"storage.k8s.io/v1alpha1", "volumeattributesclasses", "storage.k8s.io/v1"},
		{"storagemigration.k8s.io/v1alpha1", "storageversionmigrations", ""},
	},
	36: {{"scheduling.k8s.io/v1alpha1", "workloads", ""}},
	37: {
		{"networking.k8s.io/v1beta1", "ipaddresses servicecidrs", "networking.k8s.io/v1"},
		{"scheduling.k8s.io/v1alpha2", "podgroups workloads", ""},
		{"storage.k8s.io/v1beta1", "volumeattributesclasses", "storage.k8s.io/v1"},
	},
}

// RemovedAPIs returns what the minor before this one serves and this one does not.
func (r Release) RemovedAPIs() []RemovedAPI {
	var apis []RemovedAPI
	for _, group := range apisRemoved[r.Kubernetes.Minor] {
		for resource := range strings.FieldsSeq(group.resources) {
			apis = append(apis, RemovedAPI{group.groupVersion, resource, group.successor})
		}
	}
	return apis
}
