package spec

import (
	"cmp"
	"fmt"
)

// The container runtimes.
const (
	ContainerdRuntime = "containerd"
	DockerRuntime     = "docker"
	CRIORuntime       = "crio"

	// ContainerdEndpoint is where the containerd that spray installs serves.
	ContainerdEndpoint = "unix:///var/run/containerd/containerd.sock"
)

var containerManager = declare(containerdVars, oneOf(ContainerdRuntime, DockerRuntime, CRIORuntime), "container_manager", ContainerdRuntime,
	"spray installs only containerd. A node keeps the runtime that it has; a new one uses Docker or CRI-O only if this names it and it runs there.")

// Runtime is a node's container runtime.
type Runtime struct {
	Name string // also that of its systemd unit
	// Endpoint is its CRI socket's URL. It is empty for a Docker that the kubelet drives itself.
	Endpoint     string
	CgroupDriver string // empty if unknown
	// InUse says that the host's kubelet runs on it already.
	InUse bool
}

// Foreign reports whether the runtime is one that spray uses as it is.
func (r Runtime) Foreign() bool { return r.Name == DockerRuntime || r.Name == CRIORuntime }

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
	return ContainerdEndpoint
}

func (h hostReader) runtime() Runtime {
	r, d := h.reader, containerManager.declaration
	wanted, own := containerManager.get(r), Runtime{Name: ContainerdRuntime, Endpoint: ContainerdEndpoint}
	if h.assumed {
		return h.assumedRuntime(wanted)
	}
	if h.static {
		if wanted != own.Name {
			r.warn(fmt.Sprintf("spray installs only containerd: it uses %s as it is on a host that has it, and gives any other host containerd", wanted), "", d)
		}
		return own
	}
	for _, found := range h.seen.Runtimes[h.Name] {
		ended := found.Dockershim() && !h.Release.Dockershim
		switch {
		case !found.InUse && (found.Name != wanted || ended):
			continue
		case ended:
			r.refuseHost(fmt.Sprintf("runs on Docker, which the kubelet cannot drive in %s", h.Release.Kubernetes.Line()),
				"move each node to containerd first: `spray remove-node`, then `spray scale` with container_manager: containerd", d)
		case found.Name != wanted && r.isSet(d):
			r.warn(fmt.Sprintf("is %s, but a node that runs on %s keeps that", wanted, found.Name), "to move a node, remove it and add it again", d)
		}
		if found.Foreign() {
			return found
		}
		own.CgroupDriver, own.InUse = found.CgroupDriver, true
	}
	return own
}

// systemdCgroups keeps the driver of a running node: its pods would not survive another.
func (h hostReader) systemdCgroups() bool {
	r, has := h.reader, h.Runtime.CgroupDriver
	driver := kubeletDriver.get(r)
	systemd := systemdCgroup.or(r, cmp.Or(driver, has) != "cgroupfs")
	wanted := choose(systemd, "systemd", "cgroupfs")
	switch {
	case h.Runtime.Foreign() && has != "" && driver == "": // containerd's variable says nothing of another runtime
		return has == "systemd"
	case driver != "" && driver != wanted:
		r.refuse(fmt.Sprintf("is %s, but containerd_use_systemd_cgroup is %t", driver, systemd), "remove one of them", kubeletDriver.declaration, systemdCgroup.declaration)
	case has != "" && has != wanted:
		r.refuse(fmt.Sprintf("cannot change on a running node, whose cgroup driver is %s while the inventory has %s", has, wanted),
			"put it back, or remove the node and add it again", kubeletDriver.declaration, systemdCgroup.declaration)
	}
	return systemd
}
