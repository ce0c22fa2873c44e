// Package playbooks has a file for each command: its checks, and then a list of roles.
//
// Neither this package nor those below it are a promised API.
package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/client"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/download"
	"github.com/spray/spray/roles/dropins"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/firewall"
	"github.com/spray/spray/roles/hooks"
	"github.com/spray/spray/roles/keys"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/kubevip"
	"github.com/spray/spray/roles/leftovers"
	"github.com/spray/spray/roles/network/policy"
	"github.com/spray/spray/roles/node"
	"github.com/spray/spray/roles/preflight"
	"github.com/spray/spray/roles/preinstall"
	"github.com/spray/spray/roles/renewal"
	"github.com/spray/spray/roles/traffic"
)

// Install lists the roles that make hosts a cluster. `scale`, `remove-node` and a recovery run them too, with other intents.
var Install = []graph.Installer{
	keys.Role{},
	preinstall.Role{},
	firewall.Role{},
	etcd.Role{},
	roles.Runtime,
	kubelet.Role{},
	download.Role{},
	apiproxy.Role{},
	controlplane.Role{},
	kubevip.Role{},
	roles.Network,
	policy.Role{},
	kubeproxy.Role{},
	dns.Role{},
	roles.Addons,
	node.Role{},
	traffic.Role{},
	leftovers.Role{},
	renewal.Role{},
	dropins.Role{},
	hooks.Role{},
}

// Cluster installs a cluster, or brings a running one in line with the inventory.
func Cluster(ctx context.Context, s *run.Session) (*engine.Recap, error) {
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		err := r.OpenAll(ctx, r.Machines(r.Selected))
		if err == nil {
			err = retireSuperseded(ctx, r)
		}
		r.ReportUnreachable()
		if err != nil {
			return err
		}
		if err := r.StaleVersion(); err != nil {
			return spec.Usage(err)
		}
		if err := r.CheckEtcdDirectories(); err != nil {
			return err
		}
		whole := len(r.Tags)+len(r.SkipTags) == 0
		if whole {
			if err := RepairEtcd(ctx, r); err != nil {
				return err
			}
		}
		if r.AdoptsDefaults = whole && r.Limit == nil && r.Defaults() == spec.EarlierDefaults; r.AdoptsDefaults {
			r.Info(adoptionNotice)
		}
		c, err := r.SteadySpec(nil)
		if err != nil {
			return err
		}
		showWarnings(r.State, c)
		if err := errors.Join(r.RequireCore(), preflight.CheckChanges(r.State, c), prepareNewCluster(r.State, c)); err != nil {
			return err
		}
		showAddresses(r.State, c)
		if err := Preflight(ctx, r, c, everyHost); err != nil {
			return err
		}
		var move Move
		if whole {
			if move, err = PlanMove(ctx, r); err != nil {
				return err
			}
		}
		if err := takeOver(ctx, r, c, r.Inherited(c), true, move.Describe()...); err != nil {
			return err
		}
		if len(move) > 0 {
			if err := r.Confirm(false, move.Describe()...); err != nil {
				return err
			}
		}
		nodes, err := ClusterGraph(r, c)
		if err != nil {
			return err
		}
		if err := r.ConfirmRestarts(ctx, nodes); err != nil {
			return err
		}
		if whole && !r.DryRun && mustStartAPI(r.State) {
			if nodes, err = startAPIFirst(ctx, r, nodes); err != nil {
				return err
			}
		}
		if err = r.Execute(ctx, nodes, r.Narrowed()); err == nil && len(move) > 0 {
			err = leaveDocker(ctx, r, move)
		}
		if err != nil || !c.VerifiesLater || !whole || r.DryRun || r.Recap.Err() != nil {
			return err
		}
		return verifyKubelets(ctx, r)
	})
}

const adoptionNotice = `This run gives the cluster spray's safe defaults, wherever the inventory does not decide: enforced NetworkPolicies, encrypted Secrets,
renewed certificates, daily backups, an audit log, verified kubelets, anonymous requests only for health, and Pod Security's warnings.
CHANGELOG.md has the lines that keep each as it was.`

// leaveDocker moves the nodes, which by now work on Docker as the inventory has them, and then brings the rest in line with that.
func leaveDocker(ctx context.Context, r *run.Run, move Move) error {
	if err := move.Run(ctx, r); err != nil || r.DryRun {
		return err
	}
	return Converge(ctx, r)
}

// verifyKubelets has the kubelets' clients check their certificates, if by now each kubelet has one from the cluster's CA.
func verifyKubelets(ctx context.Context, r *run.Run) error {
	if err := r.Resurvey(ctx); err != nil {
		return err
	}
	c, err := r.SteadySpec(nil)
	if err != nil || !c.VerifiesKubelets {
		return err
	}
	nodes, err := ClusterGraph(r, c)
	if err != nil {
		return err
	}
	return r.Execute(ctx, nodes, r.Narrowed())
}

// Converge brings the surveyed hosts of a running cluster in line with the inventory, without the checks and questions of Cluster.
func Converge(ctx context.Context, r *run.Run) error {
	c, err := r.SteadySpec(nil)
	if err != nil {
		return err
	}
	nodes, err := ClusterGraph(r, c)
	if err == nil && !r.DryRun && mustStartAPI(r.State) {
		nodes, err = startAPIFirst(ctx, r, nodes)
	}
	if err != nil {
		return err
	}
	return r.Execute(ctx, nodes, r.Narrowed())
}

func everyHost(*spec.Host) bool { return true }

// mustStartAPI reports whether the cluster's API is down, and the run has one of its control planes to work on.
func mustStartAPI(r *survey.State) bool {
	planes := r.Survey.Reachable(func(h *survey.Host) bool { return h.RanControlPlane() && r.Selects(h.Name) })
	return r.Survey.Founding == nil && r.Live.APIErr != nil && len(planes) > 0
}

// startAPIFirst starts the members and control planes that exist, and returns the graph for what the API then tells.
// Until it answers, the nodes and the add-ons' versions and settings are unknown.
func startAPIFirst(ctx context.Context, r *run.Run, nodes []engine.Node) ([]engine.Node, error) {
	ran := func(name graph.Milestone, has *survey.Host) bool {
		return name == graph.EtcdUp && has.EtcdData || name == graph.APIServerUp && has.RanControlPlane()
	}
	if err := r.ExecutePart(ctx, nodes, r.Narrowed(), ran); err != nil {
		return nil, err
	}
	if err := r.AwaitAPI(ctx); err != nil {
		return nil, err
	}
	r.CountNodes()
	r.WarnOfStrays()
	c, err := r.SteadySpec(nil)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(preflight.CheckChanges(r.State, c), preflight.CheckKubeletsGone(ctx, r.State, c, everyHost)); err != nil {
		return nil, err
	}
	return ClusterGraph(r, c)
}

// ClusterGraph returns the graph of `spray cluster`.
func ClusterGraph(r *run.Run, c *spec.Cluster) ([]engine.Node, error) {
	g, err := r.SteadyGraph(c, nil)
	if err != nil {
		return nil, err
	}
	g.Install(append(slices.Clone(Install), client.Role{})...)
	return g.Build(), nil
}

// showAddresses says which address each new host will use: on a host with two networks, that is a choice.
func showAddresses(r *survey.State, c *spec.Cluster) {
	var fresh []string
	for _, h := range spec.Surveyed(c.Hosts) {
		if has := r.Survey.Host(h.Name); !has.Joined && !has.EtcdData && r.Selects(h.Name) {
			fresh = append(fresh, fmt.Sprintf("%s at %s", h.Name, h.IP))
		}
	}
	if len(fresh) > 0 {
		r.Info(fmt.Sprintf("Installing Kubernetes %s on %s.", c.Release.Kubernetes, prose.Some(fresh, 12)))
	}
}

// prepareNewCluster decides whether this run makes a new cluster or finishes making one, and if so completes the founding record.
func prepareNewCluster(r *survey.State, c *spec.Cluster) error {
	s := r.Survey
	switch {
	case s.Exists() && s.Founding == nil:
		return r.RequireKeys()
	case s.Exists():
		if slices.ContainsFunc(s.Hosts(), func(h *survey.Host) bool { return h.IsCore() && !h.Reachable() }) {
			return errors.New("an installation is unfinished, and can go on only when every control plane and etcd host answers")
		}
		// The inventory may still correct the members while none has started.
		if len(s.Reachable(func(h *survey.Host) bool { return h.EtcdData })) == 0 {
			s.Founding.Members = etcd.Founders(c)
		}
		return nil
	}
	if err := s.CheckNewCluster(); err != nil {
		return err
	}
	keys, err := pki.GenerateWith(c.KeyAlgorithm, c.CAValidity, "")
	s.Keys, s.Founding = keys, &survey.Founding{Keys: keys, Members: etcd.Founders(c)}
	return err
}

// showWarnings shows the warnings about the inventory and the cluster.
func showWarnings(r *survey.State, c *spec.Cluster) {
	for _, warning := range c.Warnings {
		r.Warn(warning)
	}
	r.WarnOfStrays()
	r.WarnOfVersions(c)
}

// Preflight checks the hosts before anything changes. On a running cluster, a worker that
// fails is dropped from the run, and the others go on; any other failure stops it.
func Preflight(ctx context.Context, r *run.Run, c *spec.Cluster, check func(*spec.Host) bool) error {
	var fixed errgroup.Group
	fixed.Go(func() error {
		return errors.Join(preflight.CheckKubeletsGone(ctx, r.State, c, check), preflight.CheckPeersGone(ctx, r.State, c, check), preflight.CheckFixed(ctx, r.State, c, check))
	})
	var mu sync.Mutex
	var blamed []string
	o := preflight.Options{Skip: r.Skips, Serving: preflight.Serving(r.State), OnBlocked: func(host string) {
		mu.Lock()
		defer mu.Unlock()
		blamed = append(blamed, host)
	}}
	for _, h := range c.Hosts {
		if h.Facts != nil && r.Selects(h.Name) && check(h) {
			o.Hosts = append(o.Hosts, h)
		}
	}
	known := len(r.Recap.Failures)
	err := r.Execute(ctx, preflight.Nodes(c, o), r.Options())
	if err := fixed.Wait(); err != nil {
		return err
	}
	if !errors.Is(err, run.ErrStopped) || r.Recap.Interrupted || r.Survey.Founding != nil {
		return err
	}
	for _, f := range r.Recap.Failures[known:] {
		if f.Host != "" || len(blamed) == 0 {
			blamed = append(blamed, f.Host)
		}
	}
	for _, name := range blamed {
		if h := r.Survey.Host(name); h == nil || h.IsCore() {
			return err
		}
	}
	r.Dropped = blamed
	for _, h := range c.Hosts {
		if slices.Contains(blamed, h.Name) {
			h.Facts = nil
		}
	}
	return nil
}
