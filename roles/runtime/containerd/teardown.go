package containerd

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/runtime"
)

const (
	// runDir holds the sockets and runc's state, whatever the configured state directory is.
	runDir   = "/run/containerd"
	tasksDir = "io.containerd.runtime.v2.task"
	criDir   = "io.containerd.grpc.v1.cri"
	// reloadOwed exists from before the unit is taken back until systemd has been told.
	reloadOwed = steps.StateDir + "/containerd-reload-owed"
)

// teardownSteps returns the steps that remove the runtime, after those of runtime.StopPods. What tells whose containerd it is goes
// last, so that a second run decides as the first did.
func teardownSteps(m spec.Machine, _ spec.Runtime) []engine.Step {
	return []engine.Step{
		byOwner(m, ownership.stop),
		runtime.RemovePodCgroups,
		byOwner(m, ownership.data),
		byOwner(m, ownership.files),
	}
}

// ownership says whose the containerd on a host is.
type ownership struct {
	spec.Machine
	ledger steps.Ledger
	// kubespray says that Kubespray installed it. The ledger's originals are then the cluster's too.
	kubespray bool
	// clusters says that the unit in force was made for the cluster; operators, that the host has one of its own.
	clusters, operators bool
	// others says that something besides Kubernetes has containers in it.
	others bool
	// dropIns says that it has drop-ins which spray did not write.
	dropIns    bool
	reloadOwed bool
}

func byOwner(m spec.Machine, step func(ownership) engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		o, err := observeOwnership(ctx, host, m)
		if err != nil {
			return nil, err
		}
		return step(o).Plan(ctx, host)
	})
}

func observeOwnership(ctx context.Context, host engine.Observer, m spec.Machine) (o ownership, err error) {
	o.Machine = m
	if o.ledger, err = steps.ReadLedger(ctx, host); err != nil {
		return o, err
	}
	out, err := host.Query(ctx, engine.Sh(`
[ ! -e /etc/containerd/cri-base.json ] || [ ! -e /etc/nerdctl/nerdctl.toml ] || echo kubespray
[ ! -e /etc/bash_completion.d/crictl ] || [ ! -d %s ] || [ ! -e %s ] || [ ! -e %s ] || echo kubespray # 2.18 and 2.19
for d in /lib /usr/lib /usr/local/lib; do [ ! -e $d/systemd/system/containerd.service ] || echo packaged; done
[ ! -e %s ] || echo unit
[ ! -e %s ] || echo owed
[ ! -S /run/docker.sock ] || echo others
for d in %s/*/; do [ ! -d "$d" ] || [ "${d%%/k8s.io/}" != "$d" ] || echo others; done
for f in %s/*; do [ ! -e "$f" ] || echo "$f"; done`,
		path.Join(m.Paths.Bin, "kubernetes-scripts"), unitFile, configDir, unitFile, reloadOwed, path.Join(m.Paths.ContainerdRoot, tasksDir), dropInDir))
	has := func(word string) bool { return slices.Contains(strings.Fields(out), word) }
	created, replaced := slices.Contains(o.ledger.Created, unitFile), slices.Contains(o.ledger.Replaced, unitFile)
	o.kubespray, o.others, o.reloadOwed = has("kubespray") && !created, has("others"), has("owed")
	o.dropIns = slices.ContainsFunc(strings.Split(out, "\n"), func(file string) bool {
		return path.Dir(file) == dropInDir && !slices.Contains(o.ledger.Created, file)
	})
	o.clusters = created || replaced || o.kubespray
	o.operators = has("packaged") || !o.kubespray && (replaced || has("unit") && !created)
	return o, err
}

// exclusive reports whether all in containerd's directories belongs to the cluster.
func (o ownership) exclusive() bool { return o.clusters && !o.operators && !o.others }

func (o ownership) stop() engine.Step {
	switch {
	case o.exclusive():
		return unit.Killed()
	case o.clusters && !o.operators:
		return steps.Group{o.emptyNamespace(), unit.Stopped()}
	}
	return o.emptyNamespace()
}

// before runs cmd ahead of step's changes, if there are any.
func before(step engine.Step, cmd engine.Command) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, host)
		if len(changes) == 0 {
			return nil, err
		}
		first := steps.Run("prepare to "+changes[0].Summary, cmd)
		first.Kind = engine.Bookkeeping
		return append([]engine.Change{first}, changes...), err
	})
}

// emptyNamespace removes Kubernetes' share of a containerd that others use too. Only the daemon can.
func (o ownership) emptyNamespace() engine.Step {
	ctr := engine.Sh(`[ -S %s ] || exit 0
PATH=%s:$PATH
k8s() { limit=$1; shift; timeout "$limit" ctr --address %s --namespace k8s.io "$@"; }
`, socket, o.Paths.Bin, socket).Script
	return steps.Command{
		Summary: "remove Kubernetes' containers and images from containerd",
		Unless:  engine.Command{Script: ctr + `[ -z "$(k8s 5 containers list -q && k8s 5 images list -q)" ]`},
		Run: engine.Command{Script: ctr + `for kind in tasks containers sandboxes leases images; do
	names=$(k8s 10 $kind list -q 2>/dev/null) && [ -n "$names" ] && k8s 120 $kind rm $names >/dev/null
done
[ -z "$(k8s 10 containers list -q; k8s 10 images list -q)" ]`},
	}
}

func (o ownership) data() engine.Step {
	root, state := o.Paths.ContainerdRoot, o.Paths.ContainerdState
	// The state comes first: it has the mounts that keep the root's snapshots busy.
	// Only containerd's own entries go from directories that the inventory chose: those may hold other things.
	paths := []string{path.Join(state, "io.containerd.*"), runDir, "/run/nri", path.Join(root, "io.containerd.*"), path.Join(root, "tmpmounts")}
	emptied := steps.RemoveIfEmpty{state, root}
	if state == runDir {
		paths = paths[1:]
	}
	if !o.exclusive() {
		paths, emptied = []string{path.Join(runDir, "runc/k8s.io/*")}, nil
		for _, dir := range []string{state, root} {
			paths = append(paths, path.Join(dir, tasksDir, "k8s.io/*"), path.Join(dir, criDir, "sandboxes/*"), path.Join(dir, criDir, "containers/*"))
		}
	}
	// Network plugins add programs of their own.
	if o.kubespray || slices.Contains(o.ledger.Created, runtime.CNIDir) {
		paths = append(paths, runtime.CNIDir)
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := steps.Purge{Paths: slices.Compact(paths)}.Plan(ctx, host)
		if err != nil || len(emptied) == 0 {
			return changes, err
		}
		if len(changes) == 0 {
			return emptied.Plan(ctx, host)
		}
		last := steps.Run("remove containerd's directories, if they are empty", engine.Sh("rmdir %s %s 2>/dev/null; exit 0", state, root))
		last.Kind = engine.Bookkeeping
		return append(changes, last), nil
	})
}

func (o ownership) files() engine.Step {
	paths := []string{unitFile, path.Dir(proxyFile), crictlConfig}
	for _, program := range []string{"containerd", "containerd-shim", "containerd-shim-runc-v1", "containerd-shim-runc-v2", "ctr", "runc", "crictl"} {
		paths = append(paths, path.Join(o.Paths.Bin, program))
	}
	var extras []string
	for _, program := range optionalPrograms {
		extras = append(extras, path.Join(o.Paths.Bin, program))
	}
	var remove engine.Step = steps.Restore{Paths: slices.Concat(paths, extras, []string{configDir, path.Dir(runtime.CNIDir)})}
	switch paths = append(paths, path.Join(o.Paths.Bin, "nerdctl"), path.Join(o.Paths.Bin, "containerd-stress")); {
	case o.kubespray && o.dropIns:
		remove = steps.Group{steps.Purge{Paths: []string{registryDir}}, steps.Purge{Paths: append(paths, configFile+"*", configDir+"/*.json", "/etc/nerdctl")}}
	case o.kubespray:
		remove = steps.Purge{Paths: append(paths, configDir, "/etc/nerdctl")}
	}
	if !o.clusters && !o.reloadOwed {
		return remove
	}
	// An operator's unit goes back to its own program and settings; its containers keep running.
	reload := steps.Run("tell systemd that the cluster's containerd is gone", engine.Sh(`set -e
systemctl daemon-reload
if systemctl cat %s >/dev/null 2>&1; then systemctl reenable --quiet %s || :; systemctl try-restart %s --job-mode=ignore-requirements
else rmdir /opt/containerd/bin /opt/containerd/lib /opt/containerd 2>/dev/null || :; fi
rm -f %s`, string(unit), string(unit), string(unit), reloadOwed))
	return steps.Group{before(remove, engine.Sh("mkdir -p %s && : > %s", steps.StateDir, reloadOwed)), graph.Always(reload)}
}
