package survey

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/spec"
)

// RequireCore fails unless there is a control plane and an etcd host to work with.
func (r *State) RequireCore() error {
	if err := r.requireOne("control plane", func(m spec.Machine) bool { return m.ControlPlane }); err != nil {
		return err
	}
	return r.requireOne("etcd host", func(m spec.Machine) bool { return m.EtcdMember })
}

// requireOne fails, with each host's reason, unless one of that kind has been surveyed.
func (r *State) requireOne(kind string, is func(spec.Machine) bool) error {
	text := "no " + kind + " can be reached"
	for _, h := range r.Survey.Hosts() {
		if !is(h.Machine) {
			continue
		}
		if h.Reachable() {
			return nil
		}
		text += "\n" + h.Name + ": " + h.WhyUnreachable()
	}
	return errors.New(text)
}

// RequireCluster fails unless the hosts run a cluster whose keys are all at hand.
func (r *State) RequireCluster() error {
	if len(r.Survey.Reachable(nil)) == 0 {
		return errors.Join(errors.New("no control plane or etcd host can be reached"), r.Survey.Hosts()[0].Err)
	}
	if !r.Survey.Exists() || r.Survey.Founding != nil || r.Live.API == nil {
		return errors.New("the reachable hosts run no cluster; `spray cluster` installs one, or finishes an installation")
	}
	return r.RequireKeys()
}

// RequireClusterAndCore is RequireCluster, and then RequireCore.
func (r *State) RequireClusterAndCore() error {
	if err := r.RequireCluster(); err != nil {
		return err
	}
	return r.RequireCore()
}

// RequireKeys fails unless the cluster's keys and some of its data are at hand.
func (r *State) RequireKeys() error {
	if missing := r.Survey.MissingKeys(); len(missing) > 0 {
		return fmt.Errorf("no reachable host has the key of the %s, and a new one would break the cluster; "+
			"put its file back, bring back a host that has it, or restore a backup with `spray etcd restore FILE`. `spray reset` erases the cluster", strings.Join(missing, ", "))
	}
	if r.Survey.Founding == nil && len(r.Survey.Reachable(func(h *Host) bool { return h.EtcdData })) == 0 {
		return errors.New("the hosts have a cluster's keys, but no reachable one has its etcd data; " +
			"bring an etcd host back, or restore a backup with `spray etcd restore FILE`. `spray reset` erases the cluster")
	}
	return nil
}

// RequireAPI fails if the API did not answer.
func (r *State) RequireAPI() error {
	if r.Live.APIErr != nil {
		return errors.Join(r.Live.APIErr, errors.New("`spray status` shows why, and `spray cluster` starts what is stopped"))
	}
	return nil
}

// RequireOneEtcd fails if the etcd hosts have the data of several clusters, unless a restore or recovery is replacing them all.
func (r *State) RequireOneEtcd(c *spec.Cluster) error {
	if r.Survey.Recovering {
		return nil
	}
	return r.Survey.checkOneEtcd(spec.Names(c.EtcdHosts()))
}

// FixedSetting is a setting that a host's pods or data depend on.
type FixedSetting struct{ Name, Has, Wanted string }

// ReplaceHosts is the advice, for Refusals.Err, where a setting can change by replacing the hosts.
const ReplaceHosts = ", or take each host out with `spray remove-node` and add it again with `spray scale`"

// Refusals collects the fixed settings that the inventory would change, each with its hosts.
type Refusals struct {
	order []FixedSetting
	where map[FixedSetting][]string
}

// Add records those of a host's settings that are known, and differ from what is wanted.
func (r *Refusals) Add(host string, settings ...FixedSetting) {
	for _, s := range settings {
		if s.Has == "" || s.Has == s.Wanted {
			continue
		}
		if r.where == nil {
			r.where = map[FixedSetting][]string{}
		}
		if r.where[s] = append(r.where[s], host); len(r.where[s]) == 1 {
			r.order = append(r.order, s)
		}
	}
}

// Err returns a usage error with a line for each setting, or nil. otherwise ends the advice of each line.
func (r *Refusals) Err(otherwise string) error {
	var problems []error
	for _, s := range r.order {
		problems = append(problems, fmt.Errorf("%s cannot change on %s, where it is %s while the inventory has %s; set it to %[3]s%[5]s",
			s.Name, strings.Join(r.where[s], ", "), s.Has, s.Wanted, otherwise))
	}
	return spec.Usage(errors.Join(problems...))
}

// CheckEtcdDirectories refuses an inventory that moves a member's data directory. It must run before anything repairs a member.
func (r *State) CheckEtcdDirectories() error {
	var found Refusals
	for _, h := range r.Survey.Reachable(nil) {
		found.Add(h.Name, h.EtcdMoves()...)
	}
	return found.Err(ReplaceHosts)
}

// CheckKubernetesDirectories refuses an inventory that looks for the hosts' settings and keys elsewhere.
func (r *State) CheckKubernetesDirectories(without []string) error {
	var found Refusals
	for _, h := range r.Survey.Reachable(func(h *Host) bool { return !slices.Contains(without, h.Name) }) {
		found.Add(h.Name, h.kubernetesMoves()...)
	}
	return found.Err("")
}
