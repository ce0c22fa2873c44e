package preinstall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// ClockGate checks that the hosts' clocks agree.
var ClockGate = graph.NewGate("clock")

const (
	// etcd complains of a second. Tokens and leases go wrong at about a minute.
	driftWarning, driftLimit = time.Second, 30 * time.Second
	// Certificates made on one side are checked on the other, and kubeadm backdates them by only this much.
	operatorDriftLimit = 5 * time.Minute
	// Two clocks that are each this near to the operator's are within driftLimit of each other.
	nearEnough = 10 * time.Second
)

func farOff(offset, uncertainty time.Duration) bool { return offset.Abs()-uncertainty > nearEnough }

// SetsClock reports whether the run sets h's clock first, and checks it only then.
func SetsClock(h *spec.Host) bool {
	return Of(h).NTP != nil && Of(h).NTP.Force && farOff(h.Facts.ClockOffset, h.Facts.ClockError)
}

// ReferenceClock returns the host with the median clock among those that stay as they are, or nil.
// Of two in the middle, it takes the one nearer to the operator's.
func ReferenceClock(hosts []*spec.Host) *spec.Host {
	all := slices.DeleteFunc(slices.Clone(spec.Surveyed(hosts)), SetsClock)
	if len(all) == 0 {
		return nil
	}
	slices.SortStableFunc(all, func(a, b *spec.Host) int { return cmp.Compare(a.Facts.ClockOffset, b.Facts.ClockOffset) })
	lower, upper := all[(len(all)-1)/2], all[len(all)/2]
	return vars.If(upper.Facts.ClockOffset.Abs() < lower.Facts.ClockOffset.Abs(), upper, lower)
}

// JudgeClock says what is wrong with a host's clock, if anything, and whether that stops a run.
// It compares it with the reference's, or with the operator's if the host is the reference or there is none.
func JudgeClock(host string, offset, uncertainty time.Duration, reference *spec.Host) (problem string, fatal bool) {
	const advice = "synchronise it, as with `timedatectl set-ntp true`, or with ntp_enabled and ntp_force_sync_immediately"
	if reference == nil || host == reference.Name {
		if offset.Abs()-uncertainty <= operatorDriftLimit {
			return "", false
		}
		return fmt.Sprintf("its clock is %s that of the machine that runs spray; find the wrong one and %s", AheadOf(offset), advice), true
	}
	offset -= reference.Facts.ClockOffset
	certain := offset.Abs() - uncertainty - reference.Facts.ClockError
	if certain <= driftWarning {
		return "", false
	}
	return fmt.Sprintf("its clock is %s that of %s; %s", AheadOf(offset), reference.Name, advice), certain > driftLimit
}

// AheadOf returns an offset in words, such as "3s behind".
func AheadOf(offset time.Duration) string {
	return offset.Abs().Round(time.Second).String() + vars.If(offset < 0, " behind", " ahead of")
}

// checkClock returns ClockGate for a host whose clock the run has just set. A dry run has not, and so leaves it out.
func checkClock(h, reference *spec.Host) engine.Step {
	return graph.Always(engine.Change{Summary: "check the clock", Kind: engine.Wait, Apply: func(ctx context.Context, host engine.Target) error {
		offset, uncertainty, err := facts.Clock(ctx, host)
		if err != nil {
			return err
		}
		problem, fatal := JudgeClock(h.Name, offset, uncertainty, reference)
		if fatal && !Of(h).IgnoreChecks {
			return fmt.Errorf("%s (to go on regardless: --skip-gate %s)", problem, ClockGate)
		}
		if problem != "" {
			engine.Warn(ctx, problem)
		}
		return nil
	}})
}
