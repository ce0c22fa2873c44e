package spec

import (
	"fmt"
	"strings"

	"github.com/spray/spray/internal/release"
)

// ExtraArgsOf names the variable that gives a control-plane program further flags.
func ExtraArgsOf(program string) string {
	return map[string]string{release.APIServer: apiServerArgs.name, release.ControllerManager: controllerArgs.name, release.Scheduler: schedulerArgs.name}[program]
}

// KeepKubeletFlag says which variable puts a flag, given as "--name=value", into kubelet.env.
func KeepKubeletFlag(flag string) string {
	if name, value, _ := strings.Cut(flag, "="); name == "--volume-plugin-dir" {
		return fmt.Sprintf("`%s: %s`", kubeletPlugins.name, value)
	}
	return fmt.Sprintf("`%s: [%q]`", kubeletFlags.name, flag)
}
