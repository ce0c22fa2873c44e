package playbooks

import (
	"context"
	"fmt"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

func refusesV2(v release.Version) bool { return release.EtcdTraits(v).RefusesV2 }

// meetsV2Refusal reports whether the steps take the host's member to an etcd that refuses v2, from one that does not.
func (r *run) meetsV2Refusal(host string, steps []release.Version) bool {
	return !refusesV2(r.versions[host].Etcd) && slices.ContainsFunc(steps, refusesV2)
}

// usedV2 reports whether the plan takes a member that serves v2, or has traces of it, to an etcd that refuses it.
func (r *run) usedV2(ctx context.Context, plan release.Plan) (bool, error) {
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.EtcdMember && h.EtcdData }) {
		if !slices.ContainsFunc(plan.Hops, func(hop release.Hop) bool { return r.meetsV2Refusal(h.Name, hop.EtcdSteps) }) {
			continue
		}
		if etcd.ServesV2(h.Etcd.Settings, r.versions[h.Name].Etcd) {
			return true, nil
		}
		if store, err := etcd.ReadV2Store(ctx, h.Target, h.Machine); err != nil || store.Used {
			return store.Used, err
		}
	}
	return false, nil
}

// planV2Clearing has the members clear v2 at their last step before the etcd that refuses it.
// If the hop has no such step, they take one to the version that they are at.
func (r *run) planV2Clearing(h *hop, earlier []*hop) {
	i := slices.IndexFunc(h.EtcdSteps, refusesV2)
	if i < 0 || slices.ContainsFunc(earlier, func(h *hop) bool { return !h.clearsV2.IsZero() }) {
		return
	}
	if i > 0 {
		h.clearsV2 = h.EtcdSteps[i-1]
		return
	}
	for _, v := range r.versions {
		if !refusesV2(v.Etcd) {
			h.clearsV2 = release.Newer(h.clearsV2, v.Etcd)
		}
	}
	if len(earlier) > 0 && !refusesV2(earlier[len(earlier)-1].Components.Etcd) {
		h.clearsV2 = release.Newer(h.clearsV2, earlier[len(earlier)-1].Components.Etcd)
	}
	if !h.clearsV2.IsZero() { // else no such member answers, and a gate says so
		h.EtcdSteps = slices.Concat([]release.Version{h.clearsV2}, h.EtcdSteps)
	}
}

// checkV2Store keeps the users of the v2 API from an etcd that has none.
func (b *builder) checkV2Store(ctx context.Context, host engine.Observer, name string, hops []*hop) ([]string, error) {
	i := slices.IndexFunc(hops, func(h *hop) bool { return b.meetsV2Refusal(name, h.EtcdSteps) })
	if i < 0 {
		return nil, nil
	}
	has, steps := b.survey.Host(name), hops[i].EtcdSteps
	keys, err := b.etcd.V2Keys(ctx, host, has.Machine)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	advice := "move what uses them to the v3 API, and delete them through the v2 API (`DELETE /v2/keys/KEY?recursive=true`)"
	if !etcd.ServesV2(has.Etcd.Settings, b.versions[name].Etcd) {
		advice += "; to turn that on, run `spray cluster` once with `etcd_extra_vars: {ETCD_ENABLE_V2: true}`"
	}
	return []string{fmt.Sprintf("etcd's v2 store holds %s, and etcd %s does not start with keys there; %s",
		prose.Some(keys, 3), steps[slices.IndexFunc(steps, refusesV2)].Line(), advice)}, nil
}

// etcdAt returns the role at one of the hop's steps.
func (b *builder) etcdAt(h *hop, v release.Version) etcd.Role {
	role := b.etcd
	role.Cluster, role.ClearingV2 = h.etcd[v], v == h.clearsV2
	return role
}

// takesEtcd reports whether the host's member takes the step. One that is ahead of it does not.
func (h *hop) takesEtcd(host string, v release.Version) bool { return !v.Before(h.etcdRuns[host]) }

// tryEtcd has every member that changes its line take a copy of its data through the hop's steps,
// from the given one on. It returns the need for that, or none if no member does.
func (b *builder) tryEtcd(h *hop, from int, after engine.Need) (tried []engine.Need) {
	for _, host := range b.members(h.c.EtcdHosts()) {
		if len(h.EtcdSteps) == 0 || !b.selects(host.Name) || b.versions[host.Name].Etcd.SameLine(h.Components.Etcd) {
			continue
		}
		var starts []etcd.Start
		var fetch steps.Group
		for _, v := range h.EtcdSteps[from:] {
			if at := hostIn(h.etcd[v], host.Name); h.takesEtcd(host.Name, v) {
				starts, fetch = append(starts, etcd.Start{Role: b.etcdAt(h, v), Host: at}), append(fetch, etcd.Download(at))
			}
		}
		if len(starts) > 0 {
			name := "upgrade/etcd-" + h.EtcdSteps[from].Bare() + "/trial"
			b.add(name, host.Name, "", do(fetch, etcd.Trial(starts...)), after)
			tried = []engine.Need{engine.AfterAll(name)}
		}
	}
	return tried
}

// upgradeEtcd takes every member to one version before any takes the next, and returns the need for all of that.
func (b *builder) upgradeEtcd(h *hop, after engine.Need) engine.Need {
	for i, v := range h.EtcdSteps {
		needs := []engine.Need{after}
		if i > 0 && !v.SameLine(h.EtcdSteps[i-1]) { // the first trial had only a copy of what the earlier steps have now made
			needs = append(needs, b.tryEtcd(h, i, after)...)
		}
		name, role := "upgrade/etcd-"+v.Bare(), b.etcdAt(h, v)
		members := b.members(role.Cluster.EtcdHosts())
		for _, host := range members {
			var steps []engine.Step
			if h.takesEtcd(host.Name, v) {
				steps = slices.Concat(role.Keys(host), role.Service(host))
			}
			b.add(name, host.Name, "", steps, needs...).Roll = b.etcdRoll(host)
		}
		// A member of the next line refuses to start until the cluster as a whole has agreed on this one.
		b.add(name+"/health", "", "", do(role.Healthy(), role.Agreed(v)), engine.AfterAll(name))
		after = engine.AfterAll(name + "/health")
		if !role.ClearingV2 {
			continue
		}
		for _, host := range members {
			var steps []engine.Step
			if h.takesEtcd(host.Name, v) {
				steps = do(role.ClearV2Log(host))
			}
			b.add(name+"/clear-v2", host.Name, "", steps, after)
		}
		after = engine.AfterAll(name + "/clear-v2")
	}
	return after
}
