// Package kubelet runs the kubelet from kubelet.env, and gives it its identity.
package kubelet

import (
	"cmp"
	"context"
	_ "embed"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/runtime"
)

const (
	name     = "kubelet"
	unit     = steps.Unit("kubelet.service")
	unitFile = "/etc/systemd/system/kubelet.service"
	// EnvName is the file that holds the kubelet's flags.
	EnvName = "kubelet.env"
)

//go:embed kubelet.service
var unitText string

type unitData struct {
	Program, EnvFile, Runtime, Slice    string
	Enforced, Wants, Variables, Allowed []string
	NoSwap                              bool
}

var renderUnit = render.Template[unitData](unitText)

// Steps builds the steps of a cluster's kubelets.
type Steps struct {
	Cluster *spec.Cluster
	API     *kube.API
	CA      pki.Pair
	// moved and back are set only by Move.
	moved, back Check
	// endsPods is set only by an upgrade.
	endsPods bool
}

// For returns the steps for a graph's cluster.
func For(g *graph.Builder) Steps {
	return Steps{Cluster: g.Cluster, API: g.API, CA: g.Survey.Keys.Cluster}
}

// download returns the step that stages the kubelet.
func download(h *spec.Host) steps.Download {
	return artifact.Download(h, h.Downloads.Kubelet, h.Paths.Bin)
}

// toolDownloads returns the downloads of the programs that operators run on h.
func toolDownloads(h *spec.Host) []steps.Download {
	tools := []steps.Download{artifact.Download(h, h.Downloads.Kubeadm, h.Paths.Bin)}
	if h.ControlPlane {
		tools = append(tools, artifact.Download(h, h.Downloads.Kubectl, h.Paths.Bin))
	}
	return tools
}

// InstallTools returns the steps that download and install kubeadm, and kubectl on a control plane.
func InstallTools(g *graph.Builder, h *spec.Host) (all []engine.Step) {
	if h.ControlPlane {
		_, h = g.Plane(h)
	}
	for _, d := range toolDownloads(h) {
		all = append(all, d, d.Install())
	}
	return all
}

func envFile(p layout.Paths) string { return path.Join(p.Config, EnvName) }

func configFile(p layout.Paths) string { return path.Join(p.Config, "kubelet-config.yaml") }

// service returns the steps that run h's kubelet.
func (r Steps) service(h *spec.Host) []engine.Step {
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
		good, written, err := storedSnapshots(ctx, host, h.Paths)
		if err != nil {
			return nil, err
		}
		stale, err := staleState(ctx, host, h, good, written)
		if err != nil {
			return nil, err
		}
		handover, err := runtime.Handover(ctx, host, h, envFile(h.Paths), configFile(h.Paths))
		if err != nil {
			return nil, err
		}
		explain(files, h, written)
		inputs := serviceInputs(r.Cluster, h).Except(files)
		return steps.Service{
			Name: name, Process: process{unit, stale, handover, r.endsPods}, Files: files, Inputs: inputs,
			Outdated: drift.Process{Unit: unit, Inputs: inputs, Flags: Of(h).Flags}.Outdated,
			Programs: []steps.Download{download(h)},
			Healthy:  healthy,
			Confirm:  Check(func(ctx context.Context) func(context.Context) error { return r.confirm(ctx, host, h) }).and(r.moved),
			Restored: Check(func(ctx context.Context) func(context.Context) error { return r.readyAgain(ctx, h, release.Version{}) }).and(r.back),
			Steady:   steady,
			Timeout:  r.Cluster.StartTimeout,
		}.Plan(ctx, host)
	})
	kept := steps.Group{recordKeptFlags(h), survey.Keep(steps.File{Path: layout.KeptKubelet, Content: Of(h).KeptFields})}
	return []engine.Step{steps.Group{kept, steps.Directory{Path: h.Paths.Manifests}, certLink(h.Paths), instanceConfig(h)}, r.identity(h), r.serving(h), service}
}

// serviceInputs returns the files that h's kubelet reads by its flags and its configuration, but for those that it writes itself.
func serviceInputs(c *spec.Cluster, h *spec.Host) steps.Inputs {
	var config struct {
		TLSCertFile       string `json:"tlsCertFile"`
		TLSPrivateKeyFile string `json:"tlsPrivateKeyFile"`
		Authentication    struct {
			X509 struct {
				ClientCAFile string `json:"clientCAFile"`
			} `json:"x509"`
		} `json:"authentication"`
	}
	_ = yaml.Unmarshal(Of(h).Config, &config) // the spec has checked it
	fields := drift.Flags(map[string]string{"cert": config.TLSCertFile, "key": config.TLSPrivateKeyFile, "ca": config.Authentication.X509.ClientCAFile})
	return drift.UnitInputs(c, h, unit, slices.DeleteFunc(drift.Named(slices.Concat(Of(h).Flags, fields)), func(file string) bool {
		_, own := drift.Below(file, layout.KubeletDir+"/pki")
		return own
	}))
}

// instanceConfig returns the file from which kubeadm reads the runtime's socket once the Node no longer has it. The kubelet ignores
// it.
func instanceConfig(h *spec.Host) steps.Files {
	if h.Release.CRISocketAnnotation != "" {
		return nil
	}
	return steps.Files{{Path: layout.KubeletDir + "/instance-config.yaml", Content: []byte(
		"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncontainerRuntimeEndpoint: " + h.Runtime.Socket() + "\n")}}
}

// certLink returns the step that lets tools which expect kubeadm's directory find the certificates.
func certLink(p layout.Paths) engine.Step {
	link := steps.File{Path: path.Join(p.Config, "pki"), Link: p.Certs}
	return graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
		found, err := host.Read(ctx, link.Path)
		return len(found) == 0 && link.Path != p.Certs, err
	}, link)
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
	data := unitData{NoSwap: Of(h).FailOnSwap, Slice: Of(h).Slice, Enforced: Of(h).Enforced, Wants: Of(h).Wants, Allowed: Of(h).Allowed, Runtime: h.Runtime.Name, Program: render.UnitWord(path.Join(h.Paths.Bin, name)), EnvFile: render.UnitText(envFile(h.Paths))}
	for _, v := range envVariables {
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

// Start enables and starts the kubelet from the files that the host has.
var Start = steps.Command{
	Summary: "start the kubelet",
	Unless:  engine.Sh("systemctl is-active --quiet kubelet && systemctl is-enabled --quiet kubelet"),
	Run:     engine.Sh("systemctl enable --quiet kubelet && systemctl start kubelet"),
}

// Stop returns the step that stops the kubelet, and leaves its pods running.
func Stop() engine.Step { return unit.Stopped() }
