package spec

import "slices"

var (
	unprivilegedPorts = declare(containerdVars, boolean, "containerd_enable_unprivileged_ports", "false",
		"Let a pod bind ports below 1024 without root. Unset, a node keeps what it has, and a new one follows the control planes.")
	unprivilegedICMP = declare(containerdVars, boolean, "containerd_enable_unprivileged_icmp", "false",
		"Let a pod ping without root. Unset, a node keeps what it has, and a new one follows the control planes.")

	unitLimit = matching("a number, infinity, or SOFT:HARD", `(\d+[KMGT]?|infinity)(:(\d+[KMGT]?|infinity))?`)
	// Containers inherit these. 1024 files are too few for a server, and some programs walk all of an infinite limit.
	containerdLimits = []binding{
		bind("LimitNOFILE", containerdVars, unitLimit, "containerd_limit_open_file_num", "65535:1048576", "The open files of containerd and of its containers."),
		bind("LimitNPROC", containerdVars, unitLimit, "containerd_limit_proc_num", "infinity", "The processes of containerd and of its containers."),
		bind("LimitCORE", containerdVars, unitLimit, "containerd_limit_core", "infinity", "The size of a core dump of containerd or of a container."),
		bind("LimitMEMLOCK", containerdVars, unitLimit, "containerd_limit_mem_lock", "infinity", "The memory that containerd or a container may lock."),
	}
)

// unprivileged returns a switch of containerd's: the inventory's, else the host's running one, else a control plane's.
func (h hostReader) unprivileged(s *shared, v *variable[bool], key string) bool {
	on, set := v.lookup(h.reader)
	for _, host := range slices.Concat([]*Host{h.Host}, s.controlPlanes) {
		if running := h.seen.Kept[host.Name].RunningContainerd; !set && len(running) > 0 {
			// containerd turned both on by default in 2.0, which brought the third version of its file.
			value := running.Ending("." + key)
			return value == "true" || value == "" && running["version"] >= "3"
		}
	}
	return on
}

// unitLimits returns the limits in containerd's unit, and those of them that are kept from an earlier installer.
func (h hostReader) unitLimits() (limits, kept map[string]string) {
	limits, kept = bound(h.reader, containerdLimits), map[string]string{}
	for _, b := range containerdLimits {
		value, err := unitLimit.parse(valueOf(h.seen.Kept[h.Name].Limits[b.target]))
		if err == nil && value != "" && value != limits[b.target] && !h.isSet(b.declaration) {
			limits[b.target], kept[b.target] = value, value
		}
	}
	return limits, kept
}
