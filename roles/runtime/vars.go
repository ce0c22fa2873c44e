package runtime

import (
	"cmp"
	"fmt"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// containerManager is declared by New, since its values are the runtimes' names.
var containerManager *vars.Variable[string]

// SystemdCgroup is the variable that chooses containerd's cgroup driver.
var SystemdCgroup = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_use_systemd_cgroup", "true",
	"Has containerd and the kubelet use systemd's cgroup driver. false chooses cgroupfs.")

// KubeletCgroupDriver is the variable that chooses the kubelet's cgroup driver.
var KubeletCgroupDriver = vars.Declare(spec.KubeletVars, vars.OneOf("systemd", "cgroupfs"), "kubelet_cgroup_driver", "",
	"The kubelet's cgroup driver. It must be containerd's, which follows it unless `containerd_use_systemd_cgroup` is set.")

// assumedRuntime returns what Kubespray gives a node for the runtime of that name.
func assumedRuntime(h spec.HostReader, name string) spec.Runtime {
	switch name {
	case spec.CRIORuntime:
		return spec.Runtime{Name: name, Endpoint: "unix:///var/run/crio/crio.sock", InUse: true}
	case spec.DockerRuntime:
		return spec.Runtime{Name: name, Endpoint: vars.If(h.Release.Dockershim, "", "unix:///var/run/cri-dockerd.sock"), InUse: true}
	}
	return installed(name)
}

// choose returns the runtime that the node uses already, or else the one that it is to get.
func choose(h spec.HostReader) spec.Runtime {
	r, d := h.Reader, containerManager
	wanted := d.Get(r)
	own := installed(wanted)
	if h.Assumed {
		return assumedRuntime(h, wanted)
	}
	if h.Static {
		if wanted != own.Name {
			r.Warn(fmt.Sprintf("spray installs only containerd: it uses %s as it is on a host that has it, and gives any other host containerd", wanted), "", d)
		}
		return own
	}
	for _, found := range h.Seen.Runtimes[h.Name] {
		ended := found.Dockershim() && !h.Release.Dockershim
		switch {
		case !found.InUse && (found.Name != wanted || ended):
			continue
		case ended:
			r.RefuseHost(fmt.Sprintf("runs on Docker, which the kubelet cannot drive in %s", h.Release.Kubernetes.Line()),
				"move each node to containerd first: `spray remove-node`, then `spray scale` with container_manager: containerd", d)
		case found.Name != wanted && r.IsSet(d):
			r.Warn(fmt.Sprintf("is %s, but a node that runs on %s keeps that", wanted, found.Name), "to move a node, remove it and add it again", d)
		}
		if found.Foreign() {
			return found
		}
		own = installed(found.Name)
		own.CgroupDriver, own.InUse = found.CgroupDriver, true
	}
	return own
}

// systemdCgroups reports whether the node uses systemd's cgroup driver. A running node keeps its own: its pods would not survive
// another.
func systemdCgroups(h spec.HostReader) bool {
	r, has := h.Reader, h.Runtime.CgroupDriver
	driver := KubeletCgroupDriver.Get(r)
	systemd := SystemdCgroup.Or(r, cmp.Or(driver, has) != "cgroupfs")
	wanted := vars.If(systemd, "systemd", "cgroupfs")
	switch {
	case h.Runtime.Foreign() && has != "" && driver == "": // containerd's variable says nothing of another runtime
		return has == "systemd"
	case driver != "" && driver != wanted:
		r.Refuse(fmt.Sprintf("is %s, but containerd_use_systemd_cgroup is %t", driver, systemd), "remove one of them", KubeletCgroupDriver, SystemdCgroup)
	case has != "" && has != wanted:
		r.Refuse(fmt.Sprintf("cannot change on a running node, whose cgroup driver is %s while the inventory has %s", has, wanted),
			"put it back, or remove the node and add it again", KubeletCgroupDriver, SystemdCgroup)
	}
	return systemd
}

// installed returns the runtime of that name if spray installs it, and else the default one.
func installed(name string) spec.Runtime {
	if spec.InstalledRuntimes[name] == "" {
		name = runtimes[0].Names[0]
	}
	return spec.Runtime{Name: name, Endpoint: spec.InstalledRuntimes[name]}
}
