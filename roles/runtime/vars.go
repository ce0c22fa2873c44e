package runtime

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// containerManager is declared by New, since its values are the runtimes' names.
var containerManager *vars.Variable[string]

var deployEngine = vars.Declare(spec.ContainerdVars, vars.Boolean, "deploy_container_engine", "true",
	"Install, configure and upgrade the node's container runtime. With false, spray uses the one that the host runs, as it is.")

// SystemdCgroup is the variable that chooses containerd's cgroup driver.
var SystemdCgroup = vars.Declare(spec.ContainerdVars, vars.Boolean, "containerd_use_systemd_cgroup", "true",
	"Has containerd and the kubelet use systemd's cgroup driver. false chooses cgroupfs.")

// KubeletCgroupDriver is the variable that chooses the kubelet's cgroup driver.
var KubeletCgroupDriver = vars.Declare(spec.KubeletVars, vars.OneOf("systemd", "cgroupfs"), "kubelet_cgroup_driver", "",
	"The kubelet's cgroup driver. It must be containerd's, which follows it unless `containerd_use_systemd_cgroup` is set.")

// assumedRuntime returns what Kubespray gives a node for CRI-O or Docker.
func assumedRuntime(h spec.HostReader, name string) spec.Runtime {
	switch name {
	case spec.CRIORuntime:
		return spec.Runtime{Name: name, Endpoint: "unix:///var/run/crio/crio.sock", InUse: true}
	default:
		return spec.Runtime{Name: name, Endpoint: vars.If(h.Release.Dockershim, "", "unix:///var/run/cri-dockerd.sock"), InUse: true}
	}
}

// choose returns the runtime that the node uses already, or else the one that it is to get.
func choose(h spec.HostReader) spec.Runtime {
	r, d := h.Reader, containerManager
	wanted, deploys := d.Get(r), deployEngine.Get(r)
	own := installed(wanted)
	own.Unmanaged = !deploys
	switch {
	case wanted != own.Name && h.Assumed:
		return assumedRuntime(h, wanted)
	case wanted != own.Name && h.Static && deploys:
		r.Warn(fmt.Sprintf("spray installs only containerd: it uses %s as it is on a host that has it, and refuses any other host", wanted), "", d)
		return own
	case h.Static:
		return own
	}
	has := h.Seen.Kept[h.Name]
	for _, found := range h.Seen.Runtimes[h.Name] {
		ended, leaves := found.Dockershim() && !h.Release.Dockershim, found.Name == spec.DockerRuntime && asksForContainerd(r)
		switch {
		case !found.InUse && (found.Name != wanted || ended):
			continue
		case leaves && has.Docker != nil:
			own.CgroupDriver, own.Moving = found.CgroupDriver, true
			return own
		case ended:
			r.RefuseHost(fmt.Sprintf("runs on Docker, which the kubelet cannot drive in %s", h.Release.Kubernetes.Line()),
				vars.If(leaves, "add it to --limit, so that it moves to containerd", "set `container_manager: containerd`, and `spray upgrade` first moves each node to containerd"), d)
		case found.Name != wanted && r.IsSet(d) && !leaves:
			r.Warn(fmt.Sprintf("is %s, but a node that runs on %s keeps that", wanted, found.Name), "to move a node, remove it and add it again", d)
		}
		if found.Foreign() {
			found.Moving = found.Name == spec.DockerRuntime && len(has.DockerRecord) > 0
			return found
		}
		own = installed(found.Name)
		own.CgroupDriver, own.InUse, own.Unmanaged = found.CgroupDriver, true, !deploys
		return own
	}
	switch {
	case wanted == own.Name:
	case !deploys: // a hook may yet install it
		return assumedRuntime(h, wanted)
	default:
		r.Refuse(fmt.Sprintf("is %s, but the host runs none that Kubernetes %s can use, and spray installs only containerd", wanted, h.Release.Kubernetes.Line()),
			"write `container_manager: containerd` in the host's file in host_vars; for a group, that line also moves its nodes off Docker", d)
	}
	return own
}

// asksForContainerd reports whether the inventory itself names containerd for the host, and has spray install it.
// The default does not count: a move must not come as a surprise.
func asksForContainerd(r *spec.Reader) bool {
	name, set := containerManager.Lookup(r)
	return set && name == spec.ContainerdRuntime && deployEngine.Get(r)
}

// Leaves reports whether the host's kubelet runs on Docker, and the inventory asks to move it to containerd.
func Leaves(source *spec.Source, h *survey.Host) bool {
	found, _ := h.ForeignRuntime()
	return found.Name == spec.DockerRuntime && asksForContainerd(source.Static().On(h.Name))
}

// Asked reports whether the inventory names containerd for any node, so that a run would move one that is on Docker.
func Asked(source *spec.Source) bool {
	static := source.Static()
	return slices.ContainsFunc(source.Machines(), func(m spec.Machine) bool { return m.IsNode() && asksForContainerd(static.On(m.Name)) })
}

// Unmanaged returns the names of the hosts whose runtime the inventory leaves to the operator.
func Unmanaged(source *spec.Source) map[string]bool {
	static, names := source.Static(), map[string]bool{}
	for _, m := range source.Machines() {
		if source.Mentions(deployEngine) && !deployEngine.Get(static.On(m.Name)) {
			names[m.Name] = true
		}
	}
	return names
}

// systemdCgroups reports whether the node uses systemd's cgroup driver. A running node keeps its own, since its pods
// would not survive another. One that leaves Docker ends all of its pods, and so may change it.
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
	case has != "" && has != wanted && !h.Runtime.FromDocker():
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
