package release

import (
	"fmt"
	"slices"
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
		end(EndsDockershim, "", "the kubelet's support for Docker: move every node to containerd first")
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
