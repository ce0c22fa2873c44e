package kubelet

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// megabytes finds the amounts that Kubespray wrote as M where its inventory says Mi.
var megabytes = regexp.MustCompile(`(memory=\d+)M\b`)

// Unreplaced returns those of a kubelet's lost flags for which h's settings have no counterpart.
// foreign says that another installer wrote the flags.
func Unreplaced(lost []string, h *spec.Host, foreign bool) []string {
	config := kubeletconfig.InForce(Of(h).Config, Of(h).Flags)
	return slices.DeleteFunc(slices.Clone(lost), func(flag string) bool {
		return config.Holds(flag) || foreign && (kubeletconfig.IsStock(flag) || config.Holds(megabytes.ReplaceAllString(flag, "${1}Mi")))
	})
}

// recordKeptFlags returns the step that stores the flags that h keeps, for later runs. It comes before kubelet.env is replaced.
func recordKeptFlags(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Read(ctx, layout.KeptFlagsFile)
		if err != nil || len(found) == 0 && len(Of(h).Kept) == 0 {
			return nil, err
		}
		lines := append([]string{"# The kubelet had these flags before spray. Delete a line to drop its flag at the next `spray cluster`."}, Of(h).Kept...)
		return steps.File{Path: layout.KeptFlagsFile, Content: []byte(strings.Join(lines, "\n") + "\n"), Mode: 0o600, Inherited: true}.Plan(ctx, host)
	})
}
