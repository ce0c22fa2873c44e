// Package kubelet runs the kubelet from kubelet.env, and gives it its identity.
package kubelet

import (
	"cmp"
	"context"
	_ "embed"
	"path"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const (
	name     = "kubelet"
	unit     = steps.Unit("kubelet.service")
	unitFile = "/etc/systemd/system/kubelet.service"
)

//go:embed kubelet.service
var unitText string

type unitData struct {
	Program, EnvFile, Runtime, Slice string
	Enforced                         []string
	Variables                        []string
}

var renderUnit = render.Template[unitData](unitText)

// Steps is the kubelet on all nodes.
type Steps struct {
	Cluster *spec.Cluster
	API     *kube.API
	CA      pki.Pair
}

// Download returns the step that stages the kubelet.
func Download(h *spec.Host) steps.Download {
	return artifact.Download(h, h.Downloads.Kubelet, h.Paths.Bin)
}

// Tools returns the downloads of the programs that operators run on h.
func Tools(h *spec.Host) []steps.Download {
	tools := []steps.Download{artifact.Download(h, h.Downloads.Kubeadm, h.Paths.Bin)}
	if h.ControlPlane {
		tools = append(tools, artifact.Download(h, h.Downloads.Kubectl, h.Paths.Bin))
	}
	return tools
}

// EnvName is the file that holds the kubelet's flags.
const EnvName = "kubelet.env"

func envFile(p layout.Paths) string { return path.Join(p.Config, EnvName) }

// Service returns the steps that run h's kubelet.
func (r Steps) Service(h *spec.Host) []engine.Step {
	service := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		files, err := r.files(h)
		if err != nil {
			return nil, err
		}
		healthy := steps.AskedAhead(ctx, host, func(ctx context.Context, host engine.Observer) error {
			if Of(h).HealthPort == 0 {
				return nil
			}
			return probe.Health(ctx, host, release.HealthEndpoint{Port: Of(h).HealthPort, Path: "/healthz"}.URL())
		})
		good, written, err := Stored(ctx, host, h.Paths)
		if err != nil {
			return nil, err
		}
		stale, err := staleState(ctx, host, h, good, written)
		if err != nil {
			return nil, err
		}
		explain(files, h, written)
		inputs := Inputs(r.Cluster, h).Except(files)
		return steps.Service{
			Name: name, Process: process{unit, stale}, Files: files, Inputs: inputs,
			Outdated: drift.Process{Unit: unit, Inputs: inputs, Flags: Of(h).Flags}.Outdated,
			Programs: []steps.Download{Download(h)},
			Healthy:  healthy,
			Confirm:  func(ctx context.Context) func(context.Context) error { return r.confirm(ctx, host, h) },
			Restored: func(ctx context.Context) func(context.Context) error { return r.readyAgain(ctx, h, release.Version{}) },
			Steady:   steady,
			Timeout:  r.Cluster.StartTimeout,
		}.Plan(ctx, host)
	})
	kept := steps.Group{recordKeptFlags(h), survey.Keep(steps.File{Path: layout.KeptKubelet, Content: Of(h).KeptFields})}
	return []engine.Step{steps.Group{kept, steps.Directory{Path: h.Paths.Manifests}, certLink(h.Paths), instanceConfig(h)}, r.identity(h), r.serving(h), service}
}

// instanceConfig is where kubeadm's own commands look for the runtime's socket, once the Node no longer tells. The kubelet does not read it.
func instanceConfig(h *spec.Host) steps.Files {
	if h.Release.CRISocketAnnotation != "" {
		return nil
	}
	return steps.Files{{Path: layout.KubeletDir + "/instance-config.yaml", Content: []byte(
		"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncontainerRuntimeEndpoint: " + h.Runtime.Socket() + "\n")}}
}

// certLink lets tools that expect kubeadm's directory find the certificates.
func certLink(p layout.Paths) engine.Step {
	link := steps.File{Path: path.Join(p.Config, "pki"), Link: p.Certs}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Read(ctx, link.Path)
		if err != nil || len(found) > 0 || link.Path == p.Certs {
			return nil, err
		}
		return link.Plan(ctx, host)
	})
}

func (r Steps) files(h *spec.Host) (steps.Files, error) {
	server := spec.NodeEndpoint(r.Cluster)
	if h.ControlPlane {
		server = layout.Loopback(r.Cluster.API.Port)
	}
	kubeconfig, err := pki.Kubeconfig{
		Cluster: r.Cluster.Name, Server: "https://" + server, User: "system:node:" + h.NodeName,
		CA: r.CA.Cert, ClientFile: layout.KubeletCert,
	}.Marshal()
	data := unitData{Slice: Of(h).Slice, Enforced: Of(h).Enforced, Runtime: h.Runtime.Name, Program: render.UnitWord(path.Join(h.Paths.Bin, name)), EnvFile: render.UnitText(envFile(h.Paths))}
	for _, v := range variables {
		data.Variables = append(data.Variables, v.name)
	}
	files := steps.Files{
		{Path: configFile(h.Paths), Content: Of(h).Config, Mode: 0o600, View: kube.SortedYAML},
		{Path: envFile(h.Paths), Content: Env(Of(h).Flags), Mode: 0o600},
		certfile.KubeconfigFile(path.Join(h.Paths.Config, "kubelet.conf"), kubeconfig),
		{Path: unitFile, Content: renderUnit(data), Mode: 0o600},
	}
	if !h.ControlPlane { // there it comes with its key
		files = append(steps.Files{{Path: layout.KubePair(h.Paths, "ca").Cert, Content: r.CA.Cert}}, files...)
	}
	cloud := r.Cluster.Cloud
	for _, f := range cloud.Files(h.Paths) {
		files = append(files, steps.File{Path: f.Path, Content: f.Content, Secret: f.Secret})
	}
	return files, cmp.Or(err, cloud.Fault)
}

// Stop returns the step that stops the kubelet, and leaves its pods running.
func Stop() engine.Step { return unit.Stopped() }

// Teardown returns the steps that remove a stopped kubelet, and what its pods left.
func Teardown(m spec.Machine) []engine.Step {
	p := m.Paths
	paths := []string{layout.KubeletDir, "/var/log/pods", "/var/log/containers", unitFile, envFile(p),
		path.Join(p.Config, "kubelet.conf"), configFile(p), layout.KubePair(p, "ca").Cert, "/etc/systemd/logind.conf.d/99-kubelet.conf"}
	for _, name := range spec.CloudFileNames {
		paths = append(paths, path.Join(p.Config, name))
	}
	const volumePlugins = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
	var empty steps.RemoveIfEmpty
	for dir := volumePlugins; dir != "/usr/libexec"; dir = path.Dir(dir) {
		empty = append(empty, dir)
	}
	return []engine.Step{approverOf(m.Paths).RemoveOwn(""), steps.Purge{Paths: paths}, empty}
}
