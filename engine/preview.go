package engine

import (
	"errors"
)

// preview is a node in a dry run.
func (t *task) preview() error {
	var refusal error
	if roll := t.roll(); roll != nil {
		disrupts, err := t.disrupts(0)
		if err != nil {
			return err
		}
		if disrupts {
			// A gate that refuses should not hide the changes that it stands before.
			before := newSequence(roll.Before)
			refusal = t.previewSteps(&before)
		}
	}
	err := t.previewSteps(&t.steps)
	if err == nil {
		err = t.previewSteps(&t.after)
	}
	if refusal != nil {
		return refusal
	}
	return err
}

func (t *task) previewSteps(s *sequence) error {
	for i := range s.steps {
		p, err := t.planOf(s, i)
		if err != nil {
			return err
		}
		if err = p.err; err == nil && len(p.changes) == 0 {
			continue
		}
		if err == nil && t.v.role == checked {
			err = outsideLimit(t.hostName(), p)
		}
		switch {
		case err == nil:
			for _, c := range p.changes {
				t.report(c, 0)
			}
		case t.mayResolve(err):
			t.count(Counts{PendingSteps: 1}, Event{Kind: EventPending, DryRun: true, Message: err.Error()})
		default:
			return err
		}
		t.touched = true
		t.r.locked(func() { t.r.voidDownstream(t.v) })
	}
	return nil
}

// mayResolve reports whether a real run could get past a plan's error.
func (t *task) mayResolve(err error) bool {
	if errors.Is(err, errPanic) || errors.Is(err, linkOf(t.hostName())) {
		return false
	}
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	return errors.Is(err, ErrPending) || t.touched || t.v.void
}
