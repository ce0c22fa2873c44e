package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

// retireSuperseded stops the member and the control plane of each host that has come back with superseded data, and sets
// that data aside. The command then finds a member that has lost its data, and joins it. A dry run ends here.
func retireSuperseded(ctx context.Context, r *run.Run) error {
	hosts := slices.DeleteFunc(r.Survey.Superseded(), func(h *survey.Host) bool { return !r.Selects(h.Name) })
	if len(hosts) == 0 || len(r.Tags)+len(r.SkipTags) > 0 {
		return nil
	}
	if err := r.StaleVersion(); err != nil {
		return spec.Usage(err)
	}
	c, err := r.SteadySpec(nil)
	if err != nil {
		return err
	}
	keys, err := controlplane.CurrentEncryption(ctx, r.State, func(h *survey.Host) bool { return h.APIServer != nil })
	if err != nil {
		return err
	}
	var names []string
	var nodes []engine.Node
	id := time.Now().UTC().Format(etcd.AsideTime)
	for _, h := range hosts {
		h.Admit()
		names, nodes = append(names, h.Name), append(nodes, controlplane.Retirement(h, etcd.Endpoints(c), keys, id)...)
	}
	if err := errors.Join(r.Identify(), r.CheckEtcdDirectories()); err != nil {
		return err
	}
	what := fmt.Sprintf("The etcd data on %s is from before a restore or recovery. This stops etcd and the control plane there, sets the data aside as %s, "+
		"and joins each host again. What was written only to that data is not in the cluster.", strings.Join(names, ", "), layout.AsidePrefix+id)
	// Like a roll, it asks only where it can. The answer does not stand for what the run asks later.
	agreed := *r.Agreed
	if err := r.Confirm(!r.UI.Interactive(), what); err != nil {
		return err
	}
	*r.Agreed = agreed
	if err := r.Execute(ctx, nodes, r.Options()); err != nil {
		return err
	}
	if r.DryRun {
		r.Info("It would then join them, and bring all nodes in line with the inventory.")
		return run.ErrStopped
	}
	r.Survey.Refresh(ctx, func(h *survey.Host) bool { return slices.Contains(names, h.Name) })
	return r.OpenAll(ctx, nil)
}
