// Package containerd installs and removes the container runtime: containerd, runc, crictl and the CNI plugins.
package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/runtime"
)

// Runtime installs, upgrades and removes containerd.
var Runtime = &runtime.Runtime{
	Names: []string{spec.ContainerdRuntime}, Endpoint: spec.ContainerdEndpoint,
	Configure: func(h spec.HostReader, c *spec.Cluster) { spec.SetPart(h.Host, readSettings(h, c)) },
	Downloads: programDownloads, Service: serviceSteps, Teardown: teardownSteps,
	Extras: func(h *spec.Host) []spec.Download { return Of(h).Programs }, Classes: classesOf,
	Inputs: serviceInputs, Fixed: fixed, Import: newImport, Unpin: unpin,
}

const (
	unit         steps.Unit = "containerd.service"
	unitFile                = layout.ContainerdUnit
	proxyFile               = unitFile + ".d/http-proxy.conf"
	configDir               = "/etc/containerd"
	configFile              = layout.ContainerdConfig
	registryDir             = configDir + "/certs.d"
	crictlConfig            = "/etc/crictl.yaml"
	socket                  = "/var/run/containerd/containerd.sock"
)

// programDownloads returns the steps that stage the runtime's programs, containerd's own first.
func programDownloads(h *spec.Host) []steps.Download {
	all := []steps.Download{
		artifact.Download(h, h.Downloads.Containerd, h.Paths.Bin),
		artifact.Download(h, h.Downloads.Runc, h.Paths.Bin),
		artifact.Download(h, h.Downloads.Crictl, h.Paths.Bin),
		artifact.Download(h, h.Downloads.CNI, runtime.CNIDir),
	}
	for _, d := range Of(h).Programs {
		all = append(all, artifact.Download(h, d, h.Paths.Bin))
	}
	return all
}

// serviceSteps returns the steps that install and run containerd. Those of programDownloads must have run.
func serviceSteps(c *spec.Cluster, h *spec.Host) []engine.Step {
	config, kept, err := configFiles(h)
	registries, registriesErr := registryFiles(h)
	if err = errors.Join(err, registriesErr); err != nil {
		return []engine.Step{engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) { return nil, err })}
	}
	files := append(unitFiles(h), config)
	downloads := programDownloads(h)
	dropDropIn, dropLogin := dropProxyFiles(h.Proxy)

	// All of these are read at each use, so none needs a restart.
	live := steps.Group{
		survey.Keep(kept), survey.Keep(steps.File{Path: layout.KeptLimits, Content: unitLines(Of(h).KeptLimits)}),
		dropStale(slices.Concat(files, registries)), dropDropIn,
		append(registries, steps.File{Path: crictlConfig, Content: fmt.Appendf(nil,
			"runtime-endpoint: unix://%[1]s\nimage-endpoint: unix://%[1]s\ntimeout: 30\n", socket)}),
	}
	if record := Of(h).KeptDocker; record != nil {
		live = append(live, survey.Keep(steps.File{Path: layout.KeptDocker, Content: record, Secret: true}))
	}
	for _, d := range downloads[1:] {
		live = append(live, d.Install())
	}
	return []engine.Step{live, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		specs, err := baseSpecFiles(ctx, host, h)
		if err != nil {
			return nil, err
		}
		own := slices.Concat(specs, files)
		inputs := serviceInputs(c, h).Except(own)
		found, err := readDropIns(ctx, host, inputs.Files)
		if err != nil {
			return nil, err
		}
		inputs.Paths = append(inputs.Paths, found.paths()...)
		changes, err := steps.Service{
			Name: "containerd", Process: daemon{unit}, Files: own, Programs: downloads[:1], Timeout: c.StartTimeout, Inputs: inputs,
			Outdated: func(ctx context.Context, host engine.Observer) ([]string, error) {
				reasons, err := drift.Process{Unit: unit, Inputs: inputs}.Outdated(ctx, host)
				return append(reasons, found.removals()...), err
			},
			Healthy: func(ctx context.Context, host engine.Observer) error {
				if h.Runtime.FromDocker() {
					return healthyBesideDocker(ctx, host, h)
				}
				return healthy(ctx, host, h)
			},
			Confirm: func(ctx context.Context) func(context.Context) error { return keepsPods(ctx, host, h) },
		}.Plan(ctx, host)
		restarts := slices.ContainsFunc(changes, func(c engine.Change) bool { return c.Kind == engine.Disruptive })
		return changes, cmp.Or(err, found.check(ctx, h, config.Content, restarts))
	}), steps.Group{dropLogin, dropPrograms(h)}}
}

// serviceInputs returns the drop-ins that the inventory's hooks give containerd on h, both of its unit and of its configuration.
func serviceInputs(c *spec.Cluster, h *spec.Host) steps.Inputs {
	inputs := drift.UnitInputs(c, h, unit, nil)
	inputs.Files = append(inputs.Files, drift.Hooked(c, h, isDropIn)...)
	return inputs
}

// dropStale returns the step that takes back the registry files that an earlier run wrote and the inventory no longer asks for.
func dropStale(wanted steps.Files) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		ledger, err := steps.ReadLedger(ctx, host)
		var stale []string
		for _, file := range slices.Concat(ledger.Created, ledger.Replaced) {
			isHosts := path.Base(file) == "hosts.toml" && path.Dir(path.Dir(file)) == registryDir
			if isHosts && !slices.ContainsFunc(wanted, func(f steps.File) bool { return f.Path == file }) {
				stale = append(stale, path.Dir(file))
			}
		}
		if len(stale) == 0 {
			return nil, err
		}
		return steps.Restore{Paths: stale}.Plan(ctx, host)
	})
}

// healthy checks that the CRI answers. containerd keeps running when that plugin has failed to load.
func healthy(ctx context.Context, host engine.Observer, h *spec.Host) error {
	_, err := host.Query(ctx, engine.Command{Script: runtime.Crictl(h, "3s") + " version"})
	failed := new(engine.ExitError)
	switch {
	case !errors.As(err, &failed):
		return err
	case strings.Contains(failed.Stderr, "unknown service"):
		said, _ := host.Query(ctx, engine.Sh("journalctl --unit %s --lines 300 --output cat | grep 'failed to load plugin' | tail -n 3", string(unit)))
		return engine.Permanent(fmt.Errorf("it runs without its CRI plugin\n%s", strings.TrimSpace(said)))
	}
	return errors.New(runtime.CrictlReason(failed))
}

// fixed returns the snapshotter that a host's containerd is configured with, if its file says.
func fixed(ctx context.Context, host engine.Observer, h *spec.Host) ([]survey.FixedSetting, error) {
	files, err := host.Read(ctx, configFile)
	config := configSettings(files[configFile].Content)
	return []survey.FixedSetting{{Name: snapshotter.Name, Has: cmp.Or(config["snapshotter"], config["containerd.snapshotter"]), Wanted: Of(h).Snapshotter}}, err
}
