package spec

import (
	"strconv"
	"strings"

	"github.com/spray/spray/internal/kube"
)

// Removal holds the variables of remove-node and reset.
type Removal struct {
	// Nodes are the host patterns of the variable node.
	Nodes []string
	// ResetNodes says that removed machines are also wiped.
	ResetNodes bool
	// Ungraceful says that a node is removed although its drain fails.
	Ungraceful bool
	// RemoveConfirmed and ResetConfirmed answer those commands' questions beforehand.
	RemoveConfirmed, ResetConfirmed bool
}

// Removal reads the variables of remove-node and reset.
func (s *Source) Removal() (Removal, error) {
	p := s.newPass(Observed{Components: s.versions.standard}, true)
	removal := p.readerOf(func(m Machine) bool { return m.ControlPlane }).removal()
	return removal, p.problems.err()
}

func (r *reader) removal() Removal {
	skip, confirmed := skipConfirmation.get(r), confirmDelete.get(r)
	return Removal{
		Nodes:           removeNodes.get(r),
		ResetNodes:      resetNodes.get(r),
		Ungraceful:      ungracefulRemoval.get(r),
		RemoveConfirmed: skip || confirmed,
		ResetConfirmed:  confirmReset.get(r),
	}
}

func (r *reader) rollout(c *Cluster) Rollout {
	number, isPercent := strings.CutSuffix(serial.get(r), "%")
	batch, _ := strconv.Atoi(number) // its kind allows nothing else
	if isPercent {
		batch = len(c.where(func(h *Host) bool { return h.Worker && !h.ControlPlane })) * batch / 100
	}
	return Rollout{
		Serial: max(1, batch),
		Drain: kube.DrainPolicy{
			Enabled:             drainNodes.get(r),
			GracePeriod:         drainGrace.get(r),
			Timeout:             drainTimeout.get(r),
			PodSelector:         drainSelector.get(r),
			Retries:             drainRetries.get(r),
			RetryDelay:          drainRetryDelay.get(r),
			Fallback:            fallbackEnabled.get(r),
			FallbackGracePeriod: fallbackGrace.get(r),
			FallbackTimeout:     fallbackTimeout.get(r),
			FallbackRetries:     fallbackRetries.get(r),
			UncordonOnFailure:   uncordonOnFailure.get(r),
			FailOnFailure:       failOnFailure.get(r),
		},
		AlwaysCordon:  alwaysCordon.get(r),
		ConfirmBefore: confirmBefore.get(r),
		ConfirmAfter:  confirmAfter.get(r),
		PauseBefore:   pauseBefore.get(r),
		PauseAfter:    pauseAfter.get(r),
	}
}

func (r *reader) local() Local {
	return Local{
		Kubeconfig:   localKubeconfig.get(r),
		Kubectl:      localKubectl.get(r),
		UseSSHHost:   localSSHHost.get(r),
		ArtifactsDir: r.source.localPath(artifactsDir.or(r, "artifacts")),
	}
}
