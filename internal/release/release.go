package release

import (
	"fmt"
	"slices"
	"time"
)

// Components are the versions of everything that spray installs.
type Components struct {
	Kubernetes Version `json:"kubernetes"`
	Etcd       Version `json:"etcd"`
	Containerd Version `json:"containerd"`
	Runc       Version `json:"runc"`
	CNI        Version `json:"cni"`
	Crictl     Version `json:"crictl"`
	CoreDNS    Version `json:"coredns"`
	Flannel    Version `json:"flannel"`
	// Pause and Nginx are image tags.
	Pause string `json:"pause"`
	Nginx string `json:"nginx"`
}

// Release is all that depends on the Kubernetes minor. Roles read its fields and
// never compare version numbers. Its slices are shared: copy one before changing it.
// What depends on another component's own version is in EtcdTraits,
// ContainerdTraits and CoreDNSTraits.
type Release struct {
	Components
	EndOfLife time.Time

	// KubeadmAPI is the version of kubeadm's configuration to write: "v1beta4".
	KubeadmAPI string
	Phases     Phases
	// KubeletConfigMap is the ConfigMap in kube-system that Phases.UploadKubeletConfig writes.
	KubeletConfigMap string
	// CRISocketAnnotation is the Node annotation in which kubeadm expects the runtime's
	// socket. It is empty where kubeadm reads the kubelet's instance-config.yaml instead.
	CRISocketAnnotation string

	// ControlPlaneLabels are label keys, with empty values.
	ControlPlaneLabels []string
	// ControlPlaneTaints are taint keys, with the effect NoSchedule.
	ControlPlaneTaints []string
	// OSLabel is the node label whose value is "linux".
	OSLabel string

	// SuperAdminConf says that super-admin.conf exists and holds system:masters.
	SuperAdminConf bool
	// AdminGroup is the group of admin.conf. With SuperAdminConf it has no rights until
	// a ClusterRoleBinding of the same name grants it cluster-admin.
	AdminGroup string
	// KubeletClientGroups are the groups of apiserver-kubelet-client.crt. Where there are
	// none, Phases.BootstrapToken binds its user to system:kubelet-api-admin.
	KubeletClientGroups []string

	// APIServerReadyPath answers 200 once an API server can take traffic.
	APIServerReadyPath      string
	ControllerManagerHealth HealthEndpoint
	SchedulerHealth         HealthEndpoint
	// PromptShutdown are API server flags without which it waits a minute for open watches.
	PromptShutdown []Flag

	// NodeLeases says that kubelets renew a coordination.k8s.io/v1 Lease.
	NodeLeases bool
	// PolicyAPI is the group and version of PodDisruptionBudget: "policy/v1".
	PolicyAPI string
	// CertificatesAPI is the group and version of CertificateSigningRequest.
	CertificatesAPI string

	// ProxyModes are the kube-proxy modes that need no feature gate.
	ProxyModes []string
	// CgroupV2 says that the kubelet works on a cgroup v2 host.
	CgroupV2 bool
	// RefusesCgroupV1 says that on a cgroup v1 host the kubelet needs failCgroupV1: false.
	RefusesCgroupV1 bool
	// Dockershim says that the kubelet can drive Docker itself, and does unless told otherwise.
	Dockershim bool
	// CloudProviders are the in-tree providers that work without a feature gate.
	CloudProviders []string
	// KubeletSkew is how many minors a kubelet of this release may be behind an API
	// server or kube-proxy.
	KubeletSkew int

	// etcdLines and containerdLines are the lines that suit this minor, each at its lowest good patch.
	etcdLines, containerdLines []Version
	// containerdFloor and containerdCeiling bound the lines that speak this kubelet's CRI.
	containerdFloor, containerdCeiling Version
	// etcdCeiling is the first etcd that this minor's API server may be unable to talk to.
	etcdCeiling Version
	// coreDNSCeiling is the first CoreDNS that needs an API which this minor lacks.
	coreDNSCeiling Version
}

// Phases are kubeadm's arguments for each phase that spray uses. All take
// --config FILE, and those that write to the cluster take --kubeconfig FILE.
type Phases struct {
	// ControlPlane writes the static pods of the API server, controller manager and scheduler.
	ControlPlane []string
	// LocalEtcd writes the static pod of a stacked etcd member.
	LocalEtcd []string
	// UploadConfig writes the kubeadm-config ConfigMap.
	UploadConfig []string
	// UploadKubeletConfig writes KubeletConfigMap. Where there is a CRISocketAnnotation
	// it also annotates this host's Node, and waits for that Node to exist.
	UploadKubeletConfig []string
	// BootstrapToken writes the token, cluster-info and the RBAC rules for joining.
	BootstrapToken []string
}

// HealthEndpoint is where a component answers on its host's loopback address.
type HealthEndpoint struct {
	Port int
	// TLS endpoints serve a self-signed certificate and need no credentials.
	TLS  bool
	Path string
}

// URL returns the endpoint on 127.0.0.1.
func (h HealthEndpoint) URL() string {
	scheme := "http"
	if h.TLS {
		scheme = "https"
	}
	return fmt.Sprintf("%s://127.0.0.1:%d%s", scheme, h.Port, h.Path)
}

// Flag is a command-line flag; Name has no leading dashes.
type Flag struct{ Name, Value string }

// String returns "--name=value".
func (f Flag) String() string { return "--" + f.Name + "=" + f.Value }

// EndOfLifeWarning says that the minor gets no more fixes, or returns "" while it does.
func (r Release) EndOfLifeWarning(now time.Time) string {
	if now.Before(r.EndOfLife.AddDate(0, 0, 1)) {
		return ""
	}
	return fmt.Sprintf("Kubernetes %s reached its end of life on %s and gets no more security fixes; the newest that spray knows is %s",
		r.Kubernetes.Line(), r.EndOfLife.Format(time.DateOnly), Default())
}

// releases holds one Release per minor, oldest first and without gaps.
var releases = func() []Release {
	var all []Release
	var r Release
	for _, e := range table {
		r.Kubernetes, r.EndOfLife = e.newest, e.endOfLife
		e.change(&r)
		if e.newest.Minor < unversionedKubeletConfigMap {
			r.KubeletConfigMap = "kubelet-config-" + e.newest.Line()
		} else {
			r.KubeletConfigMap = "kubelet-config"
		}
		all = append(all, r)
	}
	return all
}()

// Default is the version of a new cluster whose inventory names none.
func Default() Version { return releases[len(releases)-1].Kubernetes }

// All returns every supported minor at its newest known patch, oldest first.
func All() []Release { return slices.Clone(releases) }

// For returns the Release of a Kubernetes version, which may be any patch of a supported minor.
func For(kubernetes Version) (Release, error) {
	r, err := lookup(kubernetes)
	if err != nil {
		return Release{}, err
	}
	r.Kubernetes = kubernetes
	return r, nil
}

// lookup returns the table's own row, with the newest known patch.
func lookup(v Version) (Release, error) {
	if supported(v) {
		return releases[v.Minor-releases[0].Kubernetes.Minor], nil
	}
	advice := "choose one of those"
	if Default().Before(v) {
		advice += ", or get a newer spray"
	}
	return Release{}, fmt.Errorf("unsupported Kubernetes version %s: this spray knows %s; %s", v.Line(), supportedRange(), advice)
}

func supported(v Version) bool {
	return !lineBefore(v, releases[0].Kubernetes) && !lineBefore(Default(), v)
}

func supportedRange() string { return releases[0].Kubernetes.Line() + " to " + Default().Line() }
