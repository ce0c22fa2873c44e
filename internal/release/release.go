package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	// UploadConfig writes the kubeadm-config ConfigMap.
	UploadConfig []string
	// UploadKubeletConfig writes the kubelet's ConfigMap. Where there is a CRISocketAnnotation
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

// EndOfLifeWarning returns a warning that the minor gets no more fixes, or "" while it does.
func (r Release) EndOfLifeWarning(now time.Time) string {
	if now.Before(r.EndOfLife.AddDate(0, 0, 1)) {
		return ""
	}
	return fmt.Sprintf("Kubernetes %s reached its end of life on %s and gets no more security fixes; the newest that spray knows is %s",
		r.Kubernetes.Line(), r.EndOfLife.Format(time.DateOnly), Newest())
}

// releases holds one Release per minor, oldest first and without gaps.
var releases = func() []Release {
	var all []Release
	var r Release
	for _, e := range table {
		r.Kubernetes, r.EndOfLife = e.newest, e.endOfLife
		e.change(&r)
		all = append(all, r)
	}
	return all
}()

// Default returns the version of a new cluster whose inventory names none: that of the newest minor with built-in hashes.
func Default() Version {
	for _, r := range slices.Backward(releases) {
		if (Sources{}).Kubelet(r.Kubernetes, "amd64").BuiltInChecksum() != "" {
			return r.Kubernetes
		}
	}
	return Newest()
}

// Newest returns the newest version that spray knows.
func Newest() Version { return releases[len(releases)-1].Kubernetes }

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
	if Newest().Before(v) {
		advice += ", or get a newer spray"
	}
	return Release{}, fmt.Errorf("unsupported Kubernetes version %s: this spray knows %s; %s", v.Line(), supportedRange(), advice)
}

func supported(v Version) bool {
	return !lineBefore(v, releases[0].Kubernetes) && !lineBefore(Newest(), v)
}

func supportedRange() string { return releases[0].Kubernetes.Line() + " to " + Newest().Line() }

// Pins are the component versions that an inventory fixes. A zero field follows
// the table. Kubernetes is not a pin: it chooses the Release.
type Pins Components

// Pin returns r with the pinned versions, and a warning for each that lies outside the table.
func (r Release) Pin(pins Pins) (Release, []string) {
	var warnings []string
	kubernetes := r.Kubernetes.Line()
	pin := func(name string, field *Version, pinned Version, suitable []Version) {
		if pinned.IsZero() {
			return
		}
		if !onLines(pinned, suitable) {
			warnings = append(warnings, fmt.Sprintf("%s is pinned to %s, but Kubernetes %s is known to work with %s; unpinned, it would be %s",
				name, pinned.Bare(), kubernetes, describeLines(suitable), field.Bare()))
		}
		*field = pinned
	}
	ownLine := func(v Version) []Version { return []Version{{v.Major, v.Minor, 0}} }
	pin("etcd", &r.Etcd, pins.Etcd, r.etcdLines)
	pin("containerd", &r.Containerd, pins.Containerd, r.containerdLines)
	pin("runc", &r.Runc, pins.Runc, ownLine(r.Runc))
	pin("cni", &r.CNI, pins.CNI, ownLine(r.CNI))
	pin("crictl", &r.Crictl, pins.Crictl, ownLine(r.Crictl))
	pin("coredns", &r.CoreDNS, pins.CoreDNS, ownLine(r.CoreDNS))
	pin("flannel", &r.Flannel, pins.Flannel, ownLine(r.Flannel))

	pinTag := func(name string, field *string, pinned string) {
		if pinned != "" && pinned != *field {
			warnings = append(warnings, fmt.Sprintf("%s is pinned to %s; unpinned, with Kubernetes %s it would be %s", name, pinned, kubernetes, *field))
		}
		*field = cmp.Or(pinned, *field)
	}
	pinTag("pause", &r.Pause, pins.Pause)
	pinTag("nginx", &r.Nginx, pins.Nginx)
	return r, warnings
}

// Workable returns an error if the components, as pinned, cannot run together at all.
func (r Release) Workable() error {
	kubernetes := r.Kubernetes.Line()
	if !r.supportsContainerd(r.Containerd) {
		return fmt.Errorf("containerd %s cannot serve the kubelet of Kubernetes %s: use %s",
			r.Containerd.Bare(), kubernetes, describeLines(r.containerdLines))
	}
	if !r.supportsCoreDNS(r.CoreDNS) {
		return fmt.Errorf("CoreDNS %s needs an EndpointSlice API that Kubernetes %s does not serve: use a CoreDNS before %s",
			r.CoreDNS.Bare(), kubernetes, r.coreDNSCeiling.Line())
	}
	if !r.supportsEtcd(r.Etcd) {
		return fmt.Errorf("the API server of Kubernetes %s cannot talk to etcd %s: use an etcd before %s", kubernetes, r.Etcd.Bare(), r.etcdCeiling.Bare())
	}
	if first := etcdLines[0].newest; lineBefore(r.Etcd, first) {
		return fmt.Errorf("etcd %s is too old for Kubernetes %s: use %s", r.Etcd.Bare(), kubernetes, describeLines(r.etcdLines))
	}
	return nil
}

// supportsEtcd reports whether this minor's API server can talk to that etcd.
func (r Release) supportsEtcd(etcd Version) bool {
	return r.etcdCeiling.IsZero() || etcd.Before(r.etcdCeiling)
}

// supportsContainerd reports whether this minor's kubelet and that containerd share a CRI version.
func (r Release) supportsContainerd(containerd Version) bool {
	return !containerd.Before(r.containerdFloor) && (r.containerdCeiling.IsZero() || containerd.Before(r.containerdCeiling))
}

// supportsCoreDNS reports whether this minor has the APIs that that CoreDNS reads.
func (r Release) supportsCoreDNS(coreDNS Version) bool {
	return r.coreDNSCeiling.IsZero() || coreDNS.Before(r.coreDNSCeiling)
}

// onLines reports whether v is on one of the lines, at or above the patch given for it.
func onLines(v Version, lines []Version) bool {
	for _, lowest := range lines {
		if v.SameLine(lowest) {
			return !v.Before(lowest)
		}
	}
	return false
}

func describeLines(lines []Version) string {
	names := make([]string, len(lines))
	for i, lowest := range lines {
		names[i] = lowest.Line()
		if lowest.Patch > 0 {
			names[i] = lowest.Bare() + "+"
		}
	}
	return orList(names)
}

func orList(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}
