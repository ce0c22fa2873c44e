package preinstall

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

// stackedRules lets a process that was started by exec in a container signal and trace the container's others. From Linux 6.17 it
// has the container's profile stacked on "unconfined", which containerd's rules for peers do not match (containerd#12886).
const stackedRules = `# Written by spray. A process of a profile keeps its rights over its peers when it is stacked on "unconfined".
signal (send, receive) peer=@{profile_name}//&unconfined,
ptrace (read, trace) peer=@{profile_name}//&unconfined,
`

// appArmor returns the step that adds stackedRules to the abstraction that containerd's profile includes. So that profile stays containerd's own.
// Older kernels get them too, since a host may boot a newer one without spray.
func appArmor(h *spec.Host) engine.Step {
	if !h.Facts.AppArmor {
		return steps.Group{}
	}
	return steps.File{Path: "/etc/apparmor.d/abstractions/base.d/spray", Content: []byte(stackedRules)}
}
