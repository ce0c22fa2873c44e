package spec

import "cmp"

// The container runtimes.
const (
	ContainerdRuntime = "containerd"
	DockerRuntime     = "docker"
	CRIORuntime       = "crio"

	// ContainerdEndpoint is where the containerd that spray installs serves.
	ContainerdEndpoint = "unix:///var/run/containerd/containerd.sock"
)

// InstalledRuntimes has the endpoint of each runtime that spray installs. Only a package's initialization adds to it.
var InstalledRuntimes = map[string]string{ContainerdRuntime: ContainerdEndpoint}

// Runtime is a node's container runtime.
type Runtime struct {
	Name string // also that of its systemd unit
	// Endpoint is its CRI socket's URL. It is empty for a Docker that the kubelet drives itself.
	Endpoint     string
	CgroupDriver string // empty if unknown
	// InUse says that the host's kubelet runs on it already.
	InUse bool

	// Pause is the image of a pod's sandbox. It and the rest are set only in a Host.
	Pause string
	// SystemdCgroup says that it and the kubelet have the systemd driver, and Overlay that it needs overlayfs.
	SystemdCgroup, Overlay bool
}

// Foreign reports whether the runtime is one that spray uses as it is.
func (r Runtime) Foreign() bool { return r.Name != "" && InstalledRuntimes[r.Name] == "" }

// Dockershim reports whether the kubelet drives Docker itself.
func (r Runtime) Dockershim() bool { return r.Name == DockerRuntime && r.Endpoint == "" }

// Socket is the CRI socket, as kubeadm records it.
func (r Runtime) Socket() string {
	if r.Dockershim() {
		return "unix:///var/run/dockershim.sock"
	}
	if r.Foreign() {
		return r.Endpoint
	}
	return InstalledRuntimes[cmp.Or(r.Name, ContainerdRuntime)]
}
