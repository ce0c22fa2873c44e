package kubelet

import (
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var sliceName = vars.ScalarOf("a slice such as kube.slice", func(s string) (string, bool) {
	s = strings.Trim(s, "/")
	_, err := vars.PlainDir.Parse(vars.ValueOf("/" + s))
	return s, err == nil && s != "" && !strings.Contains(s, "..")
})

var (
	serviceSlice = vars.Declare(spec.KubeletVars, sliceName, "kube_service_cgroups", "",
		"The slice in which the kubelet and containerd run. The default is `kube_reserved_cgroups_for_service_slice` with `kube_reserved`, and else `system.slice`. A running containerd moves at the next reboot.")
	cgroupfsKubelet = vars.Declare(spec.KubeletVars, vars.AbsolutePath, "kubelet_kubelet_cgroups_cgroupfs", "/system.slice/kubelet.service",
		"Sets `kubeletCgroups` where the cgroup driver is cgroupfs. It beats `kubelet_kubelet_cgroups`.")
	cgroupfsRuntime = vars.Declare(spec.KubeletVars, vars.AbsolutePath, "kubelet_runtime_cgroups_cgroupfs", "",
		"Sets the kubelet's `--runtime-cgroups` where the cgroup driver is cgroupfs. It beats `kubelet_runtime_cgroups`.")
	cgroupfsExtra = vars.Declare(spec.KubeletVars, vars.AnyMap, "kubelet_config_extra_args_cgroupfs", "",
		"Sets more fields of the KubeletConfiguration where the cgroup driver is cgroupfs. It beats `kubelet_config_extra_args`.")
)

// ownCgroup returns the cgroup that the slices' variables give the kubelet, and those of them that decide it. It is empty if they give none.
func (h reader) ownCgroup() (cgroup string, by []vars.Var) {
	kube := reservations[0]
	slice, set := serviceSlice.Lookup(h)
	switch given, hasOwn := cgroupfsKubelet.Lookup(h); {
	case !h.Runtime.SystemdCgroup && hasOwn:
		return given, []vars.Var{cgroupfsKubelet}
	case h.IsSet(kubeletCgroup):
		return "", nil
	case set:
		by = []vars.Var{serviceSlice}
	case !kube.enabled.Get(h) || !h.Runtime.SystemdCgroup:
		return "", nil
	case h.IsSet(kube.slice):
		slice, by = kube.slice.Get(h), []vars.Var{kube.slice}
	case topSlice.MatchString(kube.cgroup.Get(h) + "/"):
		slice = kube.cgroup.Get(h)[1:]
	default:
		return "", nil
	}
	return "/" + slice + "/kubelet.service", by
}

// runtimeCgroup returns the value of --runtime-cgroups, given that of the runtime's unit.
func (h reader) runtimeCgroup(unit string) string {
	cgroup := runtimeCgroups.Or(h, unit)
	return vars.If(h.Runtime.SystemdCgroup, cgroup, cgroupfsRuntime.Or(h, cgroup))
}
