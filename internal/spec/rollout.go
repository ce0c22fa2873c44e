package spec

import (
	"strconv"
	"strings"
	"time"
)

// Rollout says how running nodes are changed.
type Rollout struct {
	Serial int // workers at a time, at least 1
	Drain  DrainPolicy
	// AlwaysCordon also drains a node that is not Ready or not schedulable.
	AlwaysCordon bool
	// ConfirmBefore and ConfirmAfter ask at each node of an upgrade; else the pauses apply.
	ConfirmBefore, ConfirmAfter bool
	PauseBefore, PauseAfter     time.Duration
}

// DrainPolicy says how a node is emptied.
type DrainPolicy struct {
	Enabled              bool // false: only cordon
	GracePeriod, Timeout time.Duration
	PodSelector          string
	Retries              int
	RetryDelay           time.Duration
	// Fallback deletes the pods that eviction could not move.
	Fallback                             bool
	FallbackGracePeriod, FallbackTimeout time.Duration
	FallbackRetries                      int
	UncordonOnFailure, FailOnFailure     bool
}

func (r *Reader) rollout(c *Cluster) Rollout {
	number, isPercent := strings.CutSuffix(serial.Get(r), "%")
	batch, _ := strconv.Atoi(number) // its kind allows nothing else
	if isPercent {
		batch = len(c.where(func(m Machine) bool { return m.Worker && !m.ControlPlane })) * batch / 100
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
