package spec

import (
	"strconv"
	"strings"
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
	p := s.newPass(Observed{Components: s.Versions.standard}, true)
	removal := p.readerOf(Machine.IsControlPlane).removal()
	return removal, p.Problems.Err()
}

func (r *Reader) removal() Removal {
	skip, confirmed := skipConfirmation.Get(r), confirmDelete.Get(r)
	return Removal{
		Nodes:           removeNodes.Get(r),
		ResetNodes:      resetNodes.Get(r),
		Ungraceful:      ungracefulRemoval.Get(r),
		RemoveConfirmed: skip || confirmed,
		ResetConfirmed:  confirmReset.Get(r),
	}
}

func (r *Reader) rollout(c *Cluster) Rollout {
	number, isPercent := strings.CutSuffix(serial.Get(r), "%")
	batch, _ := strconv.Atoi(number) // its kind allows nothing else
	if isPercent {
		batch = len(c.where(func(h *Host) bool { return h.Worker && !h.ControlPlane })) * batch / 100
	}
	return Rollout{
		Serial: max(1, batch),
		Drain: DrainPolicy{
			Enabled:             drainNodes.Get(r),
			GracePeriod:         drainGrace.Get(r),
			Timeout:             drainTimeout.Get(r),
			PodSelector:         drainSelector.Get(r),
			Retries:             drainRetries.Get(r),
			RetryDelay:          drainRetryDelay.Get(r),
			Fallback:            fallbackEnabled.Get(r),
			FallbackGracePeriod: fallbackGrace.Get(r),
			FallbackTimeout:     fallbackTimeout.Get(r),
			FallbackRetries:     fallbackRetries.Get(r),
			UncordonOnFailure:   uncordonOnFailure.Get(r),
			FailOnFailure:       failOnFailure.Get(r),
		},
		AlwaysCordon:  alwaysCordon.Get(r),
		ConfirmBefore: confirmBefore.Get(r),
		ConfirmAfter:  confirmAfter.Get(r),
		PauseBefore:   pauseBefore.Get(r),
		PauseAfter:    pauseAfter.Get(r),
	}
}
