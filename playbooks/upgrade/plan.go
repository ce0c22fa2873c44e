package upgrade

import (
	"strings"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/internal/upgradeplan"
	"github.com/spray/spray/roles/hop"
)

// showPlan prints the plan of a real cluster, and what else the operator should know of it.
func showPlan(r *run.Run, plan release.Plan, hops []*graph.Hop) error {
	var clusters []*spec.Cluster
	for _, h := range hops {
		clusters = append(clusters, h.Cluster)
	}
	shown, err := hop.Describe(plan, release.Pins(r.Source.Pins()), clusters)
	if err != nil {
		return err
	}
	shown.DescribeTakeover(hops[0].Cluster, r.Source.EtcdInDocker(), func(name, service string) bool {
		has := r.Survey.Host(name)
		return has.Reachable() && r.Selects(name) && has.Inherited(service)
	})
	var text strings.Builder
	err = shown.Write(&text)
	if r.Note(text.String()); len(plan.Hops) == 0 && r.DryRun { // the recap says whether there is anything else
		text.Reset()
	}
	ui.Announce(r.UI, struct {
		Event string `json:"event"`
		*upgradeplan.Plan
	}{"plan", shown}, text.String())
	return err
}

// PlanOffline plans from a version, without contacting a host. With no source, the settings are the defaults.
var PlanOffline = hop.PlanOffline
