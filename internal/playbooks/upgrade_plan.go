package playbooks

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/roles/kubelet"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/ui"
)

// UpgradePlan is an upgrade as it is shown.
type UpgradePlan struct {
	From     release.Version `json:"from"`
	To       release.Version `json:"to"`
	Hops     []PlannedHop    `json:"hops"`
	Warnings []string        `json:"warnings"`
}

// PlannedHop is one hop of an UpgradePlan.
type PlannedHop struct {
	release.Hop
	// KubeletEnv is how the flags in kubelet.env change.
	KubeletEnv FlagChanges `json:"kubeletEnv"`
	// Ends is what works before the hop and not after it.
	Ends []release.Ending `json:"ends"`
	// Network is the plugin after the hop. It is known only of a real cluster.
	Network string `json:"network,omitempty"`
}

// FlagChanges lists flags with their values. One whose value changes is in both.
type FlagChanges struct {
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
}

// PlanUpgrade plans from a version, without contacting a host. With no source, the settings are the defaults.
func PlanUpgrade(source *spec.Source, from release.Version, request UpgradeRequest) (*UpgradePlan, error) {
	var pins release.Pins
	if source != nil {
		pins = release.Pins(source.Pins())
	}
	state, err := release.Uniform(from, pins)
	if err != nil {
		return nil, UsageError{err}
	}
	plan, err := release.Upgrade(state, release.Request{To: request.To, Via: request.Via, Pins: pins})
	if err != nil {
		return nil, UsageError{err}
	}
	return describePlan(plan)
}

func describePlan(plan release.Plan) (*UpgradePlan, error) {
	shown := &UpgradePlan{From: plan.From, To: plan.To, Hops: []PlannedHop{}, Warnings: append([]string{}, plan.Warnings...)}
	for _, h := range plan.Hops {
		from, err := release.For(h.From)
		if err != nil {
			return nil, err
		}
		to, err := h.Release()
		if err != nil {
			return nil, err
		}
		before, after := kubelet.VersionedFlags(from), kubelet.VersionedFlags(to)
		hop := PlannedHop{Hop: h, KubeletEnv: FlagChanges{without(after, before), without(before, after)}, Ends: []release.Ending{}}
		if !h.From.SameLine(h.To) {
			hop.Ends = append(hop.Ends, to.Ends()...)
		}
		shown.Hops = append(shown.Hops, hop)
	}
	if target, err := release.For(plan.To); err == nil && target.EndOfLifeWarning(time.Now()) != "" {
		shown.Warnings = append(shown.Warnings, target.EndOfLifeWarning(time.Now()))
	}
	return shown, nil
}

func without(flags, others []string) []string {
	return slices.DeleteFunc(append([]string{}, flags...), func(flag string) bool { return slices.Contains(others, flag) })
}

// Write prints the plan for people.
func (p *UpgradePlan) Write(w io.Writer) error {
	var lines []string
	if len(p.Hops) == 0 {
		lines = append(lines, fmt.Sprintf("The cluster is at %s already.", p.To))
	}
	for i, h := range p.Hops {
		lines = append(lines, fmt.Sprintf("Hop %d of %d: %s -> %s", i+1, len(p.Hops), h.From, h.To))
		lines = append(lines, h.lines()...)
	}
	for _, warning := range p.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

func (h PlannedHop) lines() []string {
	c := h.Components
	lines := []string{
		fmt.Sprintf("  components   etcd %s, containerd %s, runc %s, CNI plugins %s,", c.Etcd.Bare(), c.Containerd.Bare(), c.Runc.Bare(), c.CNI.Bare()),
		fmt.Sprintf("               CoreDNS %s, flannel %s, pause %s", c.CoreDNS.Bare(), c.Flannel.Bare(), c.Pause),
	}
	line := func(label string, items []string, separator string) {
		const shown = 8
		if len(items) > shown {
			items = append(items[:shown], fmt.Sprintf("%d more", len(items)-shown))
		}
		if len(items) > 0 {
			lines = append(lines, fmt.Sprintf("  %-12s %s", label, strings.Join(items, separator)))
		}
	}
	var etcd, drained, waiting, env []string
	for _, v := range h.EtcdSteps {
		etcd = append(etcd, v.Bare())
	}
	for _, n := range h.Nodes {
		if n.Moves() {
			drained = append(drained, n.Name)
		} else {
			waiting = append(waiting, n.Name)
		}
	}
	for _, flag := range h.KubeletEnv.Removed {
		env = append(env, "- "+flag)
	}
	for _, flag := range h.KubeletEnv.Added {
		env = append(env, "+ "+flag)
	}
	if len(env) == 0 {
		env = []string{"no change"}
	}
	const indent = "\n               "
	if h.Network != "" {
		line("network", []string{h.Network}, "")
	}
	line("etcd takes", etcd, ", then ")
	line("drained", drained, ", ")
	line("not drained", waiting, ", ")
	line(kubelet.EnvName, env, indent)
	for _, ending := range h.Ends {
		line("ends", []string{ending.Message}, "")
	}
	return lines
}

func describeNetwork(n spec.Network) string {
	switch {
	case !n.Managed():
		return "the plugin is not spray's, and is left alone"
	case n.Version.IsZero():
		return n.Plugin
	case n.Adopt:
		return n.Plugin + " " + n.Version.Bare() + ", adopted"
	}
	return n.Plugin + " " + n.Version.Bare()
}

// showPlan prints the plan of a real cluster, and what else the operator should know of it.
func (r *run) showPlan(plan release.Plan, hops []*hop) error {
	shown, err := describePlan(plan)
	if err != nil {
		return err
	}
	last := hops[len(hops)-1].c
	shown.Warnings = append(shown.Warnings, last.Warnings...)
	for i := range shown.Hops {
		shown.Hops[i].Network = describeNetwork(hops[i].c.Network)
	}
	var text strings.Builder
	err = shown.Write(&text)
	ui.Announce(r.UI, struct {
		Event string `json:"event"`
		*UpgradePlan
	}{"plan", shown}, text.String())
	return err
}
