package spec

import (
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
)

// Kept holds what a host runs with, or ran with before spray took it over. It ranks above
// spray's defaults and below the inventory. The spec returns the part that is to be kept further.
type Kept struct {
	// Kubelet holds fields of its configuration. A null stands for a field that it runs without.
	Kubelet kubeletconfig.Document
	// KubeletInForce is set until the kubelet is taken over. It holds all its fields, also those that flags give.
	KubeletInForce kubeletconfig.Document
	// ResolvConf is the file that its kubelet gives to pods now, or empty if it has no kubelet.
	ResolvConf string
	// Containerd is TOML. Limits are lines of its unit.
	Containerd []byte
	Limits     settings.Map
	// RunningContainerd is its configuration as it is now, whoever wrote that.
	RunningContainerd settings.Map
	// Flags has those of the control plane's programs, by program.
	Flags map[string]settings.Map
	// Programs has the installed versions, by the name of the download. Pause and Nginx are tags.
	Programs     map[string]release.Version
	Pause, Nginx string
}
