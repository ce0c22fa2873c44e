package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/preflight"
)

// requireKeys fails unless the cluster's keys and some of its data are at hand.
func (r *run) requireKeys() error {
	if missing := r.survey.MissingKeys(); len(missing) > 0 {
		return fmt.Errorf("no reachable host has the key of the %s, and a new one would break the cluster; "+
			"put its file back, bring back a host that has it, or restore a backup with `spray etcd restore FILE`. `spray reset` erases the cluster", strings.Join(missing, ", "))
	}
	if r.survey.Founding == nil && len(r.survey.Reachable(func(h *survey.Host) bool { return h.EtcdData })) == 0 {
		return errors.New("the hosts have a cluster's keys, but no reachable one has its etcd data; " +
			"bring an etcd host back, or restore a backup with `spray etcd restore FILE`. `spray reset` erases the cluster")
	}
	return nil
}

// found decides whether this run makes a new cluster or finishes making one, and if so completes the founding record.
func (r *run) found(c *spec.Cluster) error {
	s := r.survey
	switch {
	case s.Exists() && s.Founding == nil:
		return r.requireKeys()
	case s.Exists():
		if slices.ContainsFunc(s.Hosts(), func(h *survey.Host) bool { return isCore(h.Machine) && !h.Reachable() }) {
			return errors.New("an installation is unfinished, and can go on only when every control plane and etcd host answers")
		}
		// The inventory may still correct the members while none has started.
		if len(s.Reachable(func(h *survey.Host) bool { return h.EtcdData })) == 0 {
			s.Founding.Members = etcd.Founders(c)
		}
		return nil
	}
	if err := s.MayFound(); err != nil {
		return err
	}
	keys, err := pki.Generate(c.ControlPlane.CAValidity)
	s.Keys, s.Founding = keys, &survey.Founding{Keys: keys, Members: etcd.Founders(c)}
	return err
}

// checkChanges refuses what the inventory asks of running hosts, but cannot be done in place.
func (r *run) checkChanges(c *spec.Cluster) error {
	var problems []error
	const replace = "take the host out with `spray remove-node %[1]s`, and add it again with `spray scale`"
	for _, h := range c.Hosts {
		has := r.survey.Host(h.Name)
		if !has.Reachable() {
			continue
		}
		node, member := r.live.Nodes[h.NodeName], r.live.Etcd.Member(h.Name, "")
		if err := r.replacedElsewhere(h); err != nil {
			problems = append(problems, err)
		}
		switch {
		case has.RanControlPlane() && !h.ControlPlane, member != nil && has.EtcdData && !h.EtcdMember, has.Joined && !h.IsNode():
			problems = append(problems, fmt.Errorf("%s still has a role that the inventory has taken from it; "+replace, h.Name))
		case has.Joined && node != nil && kube.NodeAddress(node).IsValid() && kube.NodeAddress(node) != h.IP:
			problems = append(problems, fmt.Errorf("%s runs at %s, and its address cannot change to %s; set `ip` back, or "+replace,
				h.Name, kube.NodeAddress(node), h.IP))
		case !h.EtcdMember || !has.EtcdData:
		case member == nil && !has.OwnsEtcdData():
			problems = append(problems, has.OtherEtcdData())
		case member != nil && member.PeerURL != etcd.PeerURL(h):
			problems = append(problems, fmt.Errorf("the etcd member %s is at %s, and cannot move to %s; set its address back, or "+replace,
				h.Name, member.PeerURL, etcd.PeerURL(h)))
		case !r.live.Etcd.HasQuorum() || r.live.Etcd.Member(h.Name, etcd.PeerURL(h)) != nil:
		case node != nil:
			problems = append(problems, fmt.Errorf("%s has etcd data, but is no longer a member; "+replace, h.Name))
		default:
			problems = append(problems, fmt.Errorf("%s has etcd data, but is no longer a member; clear it with `spray reset --limit %[1]s`, and run again", h.Name))
		}
	}
	if len(problems) > 0 {
		return UsageError{errors.Join(problems...)}
	}
	return nil
}

// warn passes on what the operator should know of the inventory and of the cluster.
func (r *run) warn(c *spec.Cluster) {
	for _, warning := range c.Warnings {
		r.UI.Warn(warning)
	}
	r.warnOfStrays()
	r.warnOfVersions(c)
}

func (r *run) warnOfStrays() {
	for _, s := range r.strays() {
		r.UI.Warn(s.String())
	}
}

// preflight checks the hosts before anything changes. On a running cluster, a worker that
// fails is dropped from the run, and the others go on; any other failure stops it.
func (r *run) preflight(ctx context.Context, c *spec.Cluster, check func(*spec.Host) bool) error {
	var fixed errgroup.Group
	fixed.Go(func() error {
		return errors.Join(r.checkKubeletsGone(ctx, c, check), r.checkPeersGone(ctx, c, check), r.checkFixed(ctx, c, check))
	})
	var mu sync.Mutex
	var blamed []string
	o := preflight.Options{Skip: r.skips, Serving: r.serving, Blame: func(host string) {
		mu.Lock()
		defer mu.Unlock()
		blamed = append(blamed, host)
	}}
	for _, h := range c.Hosts {
		if h.Facts != nil && r.selects(h.Name) && check(h) {
			o.Hosts = append(o.Hosts, h)
		}
	}
	known := len(r.recap.Failures)
	err := r.execute(ctx, preflight.Nodes(c, o), r.options())
	if err := fixed.Wait(); err != nil {
		return err
	}
	if !errors.Is(err, errStopped) || r.recap.Interrupted || r.survey.Founding != nil {
		return err
	}
	for _, f := range r.recap.Failures[known:] {
		if f.Host != "" || len(blamed) == 0 {
			blamed = append(blamed, f.Host)
		}
	}
	for _, name := range blamed {
		if h := r.survey.Host(name); h == nil || isCore(h.Machine) {
			return err
		}
	}
	r.dropped = blamed
	for _, h := range c.Hosts {
		if slices.Contains(blamed, h.Name) {
			h.Facts = nil
		}
	}
	return nil
}

// serving says what a host should answer already, so that it can be dialled without a stand-in.
func (r *run) serving(h *spec.Host) (apiServer, etcd, kubelet bool) {
	node, member := r.live.Nodes[h.NodeName], r.memberOf(h.Machine)
	_, apiServer = r.live.APIServers[h.Name]
	has := r.survey.Host(h.Name)
	return apiServer, member != nil && member.Healthy(), node != nil && kube.NodeReady(node) == nil && (has == nil || has.Joined)
}
