// Package leftovers finds what a cluster has on a host besides the files of spray's roles: what Kubespray
// put there, and copies of its credentials. A reset removes these, and lists what stays.
package leftovers

import (
	"context"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Role removes what Kubespray has left.
type Role struct{ spec.NoVariables }

// Install takes from each worker the etcd client key that it does not use.
func (Role) Install(g *graph.Builder) { removeWorkerKeys(g, graph.KubeletUp) }

// Upgrade takes the unused etcd client key from each worker, once that is upgraded.
func (Role) Upgrade(g *graph.Builder) { removeWorkerKeys(g, graph.NodeUpgraded) }

func removeWorkerKeys(g *graph.Builder, after graph.Milestone) {
	core := map[string]bool{}
	for _, h := range g.Cluster.Hosts {
		has := g.Survey.Host(h.Name)
		core[h.NodeName] = h.IsCore() || has.Reachable() && (has.APIServer != nil || has.EtcdData)
	}
	keys := &workerKeys{API: g.API, IsWorker: func(node string) bool { return !core[node] }}
	for _, h := range g.Chosen(g.Cluster.Nodes()) {
		if !core[h.NodeName] {
			g.Add(h, "node/etcd-key", keys.remove(h.Machine)).Tags("node etcd-secrets").After(after)
		}
	}
}

// Reset removes Kubespray's services and files.
func (Role) Reset(t *graph.Teardown) {
	left := On(t.State, t.Has)
	t.First, t.Services, t.System = append(t.First, left.first()), graph.Do(left.stopServices(t.Machine.EtcdMember)), graph.Do(left.system())
	if t.Has.Foreign() || t.Has.TakenOver { // the ledger does not tell that its programs are the cluster's
		var programs steps.Purge
		for _, name := range []string{"kubelet", "kubeadm", "kubectl", "etcd", "etcdctl", "etcdutl"} {
			programs.Paths = append(programs.Paths, path.Join(t.Machine.Paths.Bin, name))
		}
		t.Last = append(t.Last, programs)
	}
	t.Last = append(t.Last, left.last()...)
}

// kubesprayMark says that Kubespray built the host. A reset writes it first, since it deletes all other signs of that.
const kubesprayMark = steps.StateDir + "/reset-kubespray"

// Host is a host that is being reset.
type Host struct {
	*survey.Host
	spec.Leftovers
	// Cluster has the CAs that the other hosts show. They count where this one has lost its own.
	Cluster pki.Keys
}

// On returns h as a host that is being reset.
func On(s *survey.State, h *survey.Host) Host {
	return Host{Host: h, Leftovers: s.Source.Leftovers(h.Name, s.Live.Settings), Cluster: s.Survey.Keys}
}

// byKubespray reports whether Kubespray has written to the host, whether or not spray has taken it over since.
func (h Host) byKubespray(ctx context.Context, host engine.Observer) (bool, error) {
	if h.TakenOver || h.EtcdService && h.Inherited("etcd") {
		return true, nil
	}
	signs := []string{kubesprayMark, path.Join(h.Paths.Bin, "kubernetes-scripts"), path.Join(h.Paths.Bin, "etcd-scripts")}
	if h.Inherited("kubelet") {
		signs = append(signs, path.Join(h.Paths.Config, "kubelet.env"))
	}
	found, err := host.Stat(ctx, signs...)
	return len(found) > 0, err
}

// IfKubespray returns a step that plans the given one only on a host that Kubespray built.
func (h Host) IfKubespray(step engine.Step) engine.Step {
	return graph.When(h.byKubespray, step)
}

// first returns the step that marks a Kubespray host, and cleans the kubeconfigs. It runs before any role's files go,
// since those tell who built the host, and which kubeconfigs are the cluster's.
func (h Host) first() engine.Step {
	mark := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Stat(ctx, kubesprayMark); err != nil || len(found) > 0 {
			return nil, err
		}
		return []engine.Change{note("note that Kubespray built the host", kubesprayMark)}, nil
	})
	return steps.Group{h.IfKubespray(mark), engine.StepFunc(h.planKubeconfigs)}
}

// note returns the change that makes an empty file in spray's state.
func note(summary, file string) engine.Change {
	change := steps.Run(summary, engine.Sh("umask 077; mkdir -p %s && : > %s && sync %s", steps.StateDir, file, steps.StateDir))
	change.Kind = engine.Bookkeeping
	return change
}

// stopServices returns the step that ends the services that only Kubespray installs, and on a member an etcd in Docker.
func (h Host) stopServices(member bool) engine.Step {
	var units steps.Group
	for _, unit := range []steps.Unit{"etcd-events.service", "calico-rr.service", "calico-node.service"} {
		units = append(units, unit.Stopped())
	}
	units = append(units, removeContainer("/etc/etcd-events.env"))
	if member {
		// The unit goes first, or it would start the container again.
		units = append(units, steps.Unit("etcd.service").Killed(), removeContainer(layout.EtcdEnvFile))
	}
	return h.IfKubespray(units)
}

// removeContainer removes the etcd that runs in Docker with the settings of envFile. It outlives a unit that is killed.
func removeContainer(envFile string) engine.Step {
	find := engine.Sh(`name=$(sed -n 's/^ETCD_NAME=//p' %s 2>/dev/null | tail -n 1)
runs() { [ -n "$name" ] && command -v docker >/dev/null && timeout 20 docker container inspect --format '{{.Config.Env}}' "$name" 2>/dev/null | grep -q ETCD_DATA_DIR=; }
`, envFile).Script
	return steps.Command{
		Summary: "remove the Docker container of " + envFile,
		Unless:  engine.Command{Script: find + "! runs"},
		Run:     engine.Command{Script: find + `! runs || docker rm --force "$name"`},
	}
}
