package etcd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spray/spray/internal/survey"
)

// PlanUndo returns what an undo goes back to, and decides whether etcd's data must go back too. That is so once
// an API server or a member has run on it at the next minor version, and never after a patch upgrade.
func PlanUndo(ctx context.Context, r *survey.State) (*survey.Undoing, error) {
	last, unfinished := r.Survey.LastHop(), r.Survey.Recovery()
	oldest, _ := r.PlaneVersions()
	switch newest := r.NewestPlane(); {
	case unfinished != nil && !unfinished.Undo:
		return nil, fmt.Errorf("a restore or recovery of etcd is unfinished; run `%s` again first", unfinished.Command())
	case last == nil:
		return nil, errors.New("there is no upgrade to undo: only the last hop can be undone, once, and only if spray has recorded it")
	case unfinished != nil:
		return &survey.Undoing{LastHop: last, Restores: true}, nil
	case oldest.Before(last.From) || last.To.Before(newest):
		return nil, fmt.Errorf("the last hop that spray has recorded is from %s to %s, but the cluster runs %s, so there is none to undo", last.From, last.To, newest)
	case last.From.SameLine(last.To) || !newest.SameLine(last.From):
		return &survey.Undoing{LastHop: last, Restores: !newest.SameLine(last.From)}, nil
	}
	u := &survey.Undoing{LastHop: last}
	for _, h := range r.Survey.Reachable(func(h *survey.Host) bool { return h.EtcdData }) {
		u.Restores = u.Restores || !r.Versions[h.Name].Etcd.SameLine(last.Etcd())
	}
	for _, h := range r.SilentMembers() { // its program may not be the one that wrote its data
		agreed, err := AgreedVersion(ctx, r, h)
		if err != nil {
			return nil, err
		}
		u.Restores = u.Restores || !agreed.IsZero() && !agreed.SameLine(last.Etcd())
	}
	return u, nil
}
