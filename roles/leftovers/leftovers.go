// Package leftovers finds what a cluster has on a host besides the files of spray's roles: what Kubespray
// put there, and copies of its credentials. A reset removes these, and lists what stays.
package leftovers

import (
	"context"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// kubesprayMark says that Kubespray built the host. A reset writes it first, since it deletes all other signs of that.
const kubesprayMark = steps.StateDir + "/reset-kubespray"

// Host is a host that is being reset.
type Host struct {
	*survey.Host
	spec.Leftovers
	// Cluster has the CAs that the other hosts show. They count where this one has lost its own.
	Cluster pki.Keys
}

// byKubespray reports whether Kubespray has written to the host, be it taken over since, half, or not at all.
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

// IfKubespray returns a step that is the given one on a host that Kubespray built, and does nothing on any other.
func (h Host) IfKubespray(step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if built, err := h.byKubespray(ctx, host); err != nil || !built {
			return nil, err
		}
		return step.Plan(ctx, host)
	})
}

// First returns the step that comes before any role's files go, because those files tell who built the host, and which kubeconfigs are the cluster's.
func (h Host) First() engine.Step {
	mark := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Stat(ctx, kubesprayMark); err != nil || len(found) > 0 {
			return nil, err
		}
		return []engine.Change{note("note that Kubespray built the host", kubesprayMark)}, nil
	})
	return steps.Group{h.IfKubespray(mark), engine.StepFunc(h.planKubeconfigs)}
}

// System returns the step that takes the cluster out of the trust store and /etc/hosts.
func (h Host) System() engine.Step {
	return h.IfKubespray(steps.Group{engine.StepFunc(h.planTrustStore), engine.StepFunc(h.planHostsFile)})
}

// note returns the change that makes an empty file in spray's state.
func note(summary, file string) engine.Change {
	change := steps.Run(summary, engine.Sh("umask 077; mkdir -p %s && : > %s && sync %s", steps.StateDir, file, steps.StateDir))
	change.Kind = engine.Bookkeeping
	return change
}

// StopServices returns the step that ends the services that only Kubespray installs, and on a member an etcd in Docker.
func (h Host) StopServices(member bool) engine.Step {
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
