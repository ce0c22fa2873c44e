package playbooks

import (
	"context"
	"path"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/containerd"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/kubelet"
)

const foreignDropIns = "drift/drop-ins"

// nameDropIns warns of each foreign drop-in. No run removes one, but a dry run counts it: what runs is not what the inventory says.
func (b *builder) nameDropIns() {
	for _, h := range surveyed(b.c.Hosts) {
		step := engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
			found, err := drift.Foreign(ctx, host, b.c, h)
			for _, d := range found {
				engine.Warn(ctx, string(d.Unit)+" differs from the inventory by "+d.String()+"; "+d.Advice(h.Name))
				if b.DryRun {
					changes = append(changes, engine.Change{Summary: "leave " + d.String()})
				}
			}
			return changes, err
		})
		b.add(foreignDropIns, h.Name, kubeletTags+" container-engine containerd etcd", do(step))
	}
}

// retryCrashing has the cluster's own pods start anew at once, where they crash and the run puts their objects back.
func (b *builder) retryCrashing() {
	apps := map[string]string{dnsObjects: b.c.DNS.App, kubeProxyObjects: "kube-proxy"}
	if b.c.Network.Plugin == "flannel" {
		apps[networkObjects] = "flannel"
	}
	for name, app := range apps {
		b.amend(name, func(n *engine.Node) {
			if len(n.Steps) > 0 && b.live.API != nil {
				n.Steps[0] = (&kube.Pods{API: b.api, App: app}).Retried(n.Steps[0])
			}
		})
	}
}

// serviceFiles returns the files of h's hooks that one of its services reads.
func (b *builder) serviceFiles(h *spec.Host) (files steps.Files) {
	if h.EtcdMember {
		files = b.etcd.Inputs(h).Files
	}
	if h.IsNode() {
		files = slices.Concat(files, kubelet.Inputs(b.c, h).Files, containerd.Inputs(b.c, h).Files)
	}
	if h.ControlPlane {
		role, own := b.plane(h)
		plane := role.Cluster.ControlPlane
		for _, component := range []spec.Component{plane.APIServer, plane.ControllerManager, plane.Scheduler} {
			files = append(files, controlplane.Hooked(role.Cluster, own, component)...)
		}
	}
	return files
}

// leaveToServices has the hooks' steps only create such a file. Its service changes it, in a roll and with a rollback.
func (b *builder) leaveToServices(h *spec.Host, hooks []spec.Hook, hookSteps []engine.Step) []engine.Step {
	read := b.serviceFiles(h)
	for i, hook := range hooks {
		file, write := path.Clean(hook.File.Path), hookSteps[i]
		if !slices.ContainsFunc(read, func(f steps.File) bool { return f.Path == file }) {
			continue
		}
		hookSteps[i] = engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			if found, err := host.Stat(ctx, file); err != nil || len(found) > 0 {
				return nil, err
			}
			return write.Plan(ctx, host)
		})
	}
	return hookSteps
}
