// Package controlplane runs the API server, controller manager and scheduler as kubeadm's static pods.
//
// kubeadm renders the manifests and records the cluster's configuration. The certificates and
// the starting are spray's, so that all control planes come up together and change in a roll.
package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane/kubeadm"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/staticpod"
)

// Steps is the control plane on all of its hosts.
type Steps struct {
	Cluster *spec.Cluster
	API     *kube.API
	Keys    pki.Keys
	// Encryption must be set, since a cluster may encrypt whatever its inventory says.
	Encryption *Encryption
	// KeptNames are further names for each host's serving certificate, as in cluster.KeptNamesFile.
	KeptNames map[string][]string
	// Renew reissues every certificate that is over a day old, as an upgrade does.
	Renew bool
}

// CAs returns the steps that store the cluster's keys on h.
func (r Steps) CAs(h *spec.Host) []engine.Step {
	tokens := certfile.Holding(layout.ServiceAccountPair(h.Paths), r.Keys.ServiceAccount)
	tokens[1].Mode = 0o600 // as kubeadm has it
	files := slices.Concat(
		certfile.Holding(layout.KubePair(h.Paths, "ca"), r.Keys.Cluster),
		certfile.Holding(layout.KubePair(h.Paths, "front-proxy-ca"), r.Keys.FrontProxy),
		tokens,
	)
	if !h.EtcdMember { // a member has it with its key
		files = append(files, steps.File{Path: layout.EtcdCA(h.Paths).Cert, Content: r.Keys.Etcd.Cert})
	}
	return []engine.Step{files, r.Encryption.stored(h)}
}

// Config returns the steps that write what kubeadm and the operator use on h. No service reads these.
func (r Steps) Config(h *spec.Host) []engine.Step { return append(r.Inputs(h), r.Settings(h)) }

// Inputs is the part of Config that must come before the pods.
func (r Steps) Inputs(h *spec.Host) []engine.Step {
	return []engine.Step{kubeadmInputs(r.Cluster), r.adminConfigs(h)}
}

// Settings is the rest of Config: kubeadm's file, from which its own commands would render the pods.
func (r Steps) Settings(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		c, err := r.Encryption.added(ctx, r.Cluster)
		if err != nil {
			return nil, err
		}
		content, err := kubeadm.Render(c.Release, KubeadmConfig(c, h))
		if err != nil {
			return nil, err
		}
		return steps.File{Path: path.Join(h.Paths.Config, "kubeadm-config.yaml"), Content: content, Mode: 0o640, MayHoldSecrets: true}.Plan(ctx, host)
	})
}

// kubeadmInputs is what kubeadm needs on the host to render the manifests.
func kubeadmInputs(c *spec.Cluster) engine.Step {
	patches := files(c.Patches)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := steps.Directory{Path: kubeadmManifests}.Plan(ctx, host)
		if err != nil || len(patches) == 0 {
			return changes, err
		}
		ledger, err := steps.ReadLedger(ctx, host)
		if err != nil {
			return nil, err
		}
		// kubeadm applies whatever is in the directory, so a patch that the inventory has dropped must go.
		dropped := slices.DeleteFunc(ledger.Created, func(file string) bool {
			return path.Dir(file) != c.PatchesDir || slices.ContainsFunc(patches, func(f steps.File) bool { return f.Path == file })
		})
		for _, step := range []engine.Step{patches, steps.Restore{Paths: dropped}} {
			more, err := step.Plan(ctx, host)
			if err != nil {
				return nil, err
			}
			changes = append(changes, more...)
		}
		return changes, nil
	})
}

func files(from []spec.File) steps.Files {
	var files steps.Files
	for _, f := range from {
		file := steps.File{Path: f.Path, Content: f.Content, Secret: f.Secret, MayHoldSecrets: !f.Secret}
		if !f.Secret {
			file.Effects = func(old []byte) []string {
				return settings.Changes(path.Base(f.Path), settings.FromYAML(old), settings.FromYAML(f.Content))
			}
		}
		files = append(files, file)
	}
	return files
}

// Pods returns the steps that run h's three static pods.
func (r Steps) Pods(h *spec.Host) (apiServer, controllerManager, scheduler engine.Step) {
	return r.pods(h, r.Encryption.first)
}

func (r Steps) pods(h *spec.Host, keys func(context.Context, *spec.Host) (steps.Files, error)) (apiServer, controllerManager, scheduler engine.Step) {
	c, rendered := r.Cluster, &manifests{}
	pod := func(name, image string, settings Component, port int, healthy func(context.Context, engine.Observer) error,
		credentials func(context.Context, engine.Observer) (steps.Files, error),
	) engine.Step {
		return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			c, err := r.Encryption.added(ctx, c)
			if err := cmp.Or(err, r.Cluster.Cloud.Fault); err != nil {
				return nil, err
			}
			healthy := steps.AskedAhead(ctx, host, healthy)
			var secrets steps.Files
			var serving steps.File
			var reading errgroup.Group
			if name != release.APIServer {
				reading.Go(func() (err error) { serving, err = r.selfSigned(ctx, host, h, name); return err })
			}
			reading.Go(func() (err error) { secrets, err = credentials(ctx, host); return err })
			manifest, err := rendered.get(ctx, host, c, h, name)
			if err := cmp.Or(err, reading.Wait()); err != nil {
				return nil, err
			}
			manifest.Spec.Containers[0].Image = image
			manifest.Spec.Containers[0].ImagePullPolicy = corev1.PullPolicy(c.Images.PullPolicy)
			if name == release.APIServer && heldByWatches(settings.Args) {
				manifest.Spec.TerminationGracePeriodSeconds = new(int64(5))
			}
			if name == release.APIServer {
				secrets = append(secrets, fitAPIServer(manifest, c, h)...)
			} else if c.Release.ControllerManagerHealth.TLS && mayBeGivenServing(manifest) {
				secrets = append(secrets, serving)
				fitServing(manifest, serving.Path)
			}
			return steps.Group{keptFlags(name, settings), staticpod.Pod{
				Manifest: manifest, Path: layout.ManifestFile(h.Paths, name), Files: append(secrets, files(settings.Files)...),
				Hooked: Hooked(r.Cluster, h, settings), Port: port, Healthy: healthy, Timeout: c.StartTimeout, HeldByWatches: name == release.APIServer,
			}}.Plan(ctx, host)
		})
	}
	manager := func(name, image string, settings Component, health release.HealthEndpoint, file string) engine.Step {
		return pod(name, image, settings, health.Port,
			func(ctx context.Context, host engine.Observer) error { return probe.Health(ctx, host, health.URL()) },
			func(ctx context.Context, host engine.Observer) (steps.Files, error) {
				// Its own host's API server, so that it is never newer than the one that it talks to.
				file, err := r.kubeconfig(ctx, host, path.Join(kubeadmDir, file), layout.Loopback(c.API.Port), r.request("system:"+name))
				return steps.Files{file}, err
			})
	}
	apiServer = pod(release.APIServer, c.Images.APIServer, Of(c).APIServer, c.API.Port,
		func(ctx context.Context, _ engine.Observer) error { return r.API.Ready(ctx, h.Name, c.Release) },
		func(ctx context.Context, host engine.Observer) (steps.Files, error) {
			certificates, err := certfile.CertificateFiles(ctx, host, r.apiServerCertificates(h)...)
			if err != nil {
				return nil, err
			}
			keys, err := keys(ctx, h)
			return slices.Concat(r.keptNamesFile(h), certificates, keys), err
		})
	return apiServer,
		manager(release.ControllerManager, c.Images.ControllerManager, Of(c).ControllerManager, c.Release.ControllerManagerHealth, "controller-manager.conf"),
		manager(release.Scheduler, c.Images.Scheduler, Of(c).Scheduler, c.Release.SchedulerHealth, "scheduler.conf")
}

// heldByWatches reports whether an API server, once it has stopped listening, would wait for watches that
// never end. Before 1.23 no flag cuts that short, and it serves nobody meanwhile.
func heldByWatches(args map[string]string) bool {
	return args["shutdown-send-retry-after"] == "" && args["shutdown-delay-duration"] == ""
}

func (r Steps) apiServerCertificates(h *spec.Host) []certfile.Certificate {
	serving := r.request(release.APIServer)
	serving.Names = append(servingNames(r.Cluster), r.KeptNames[h.Name]...)
	return []certfile.Certificate{
		{Files: layout.KubePair(h.Paths, "apiserver"), CA: r.Keys.Cluster, Request: serving},
		{Files: layout.KubePair(h.Paths, "apiserver-kubelet-client"), CA: r.Keys.Cluster,
			Request: r.request("kube-apiserver-kubelet-client", r.Cluster.Release.KubeletClientGroups...)},
		{Files: layout.KubePair(h.Paths, "front-proxy-client"), CA: r.Keys.FrontProxy, Request: r.request("front-proxy-client")},
		etcd.ClientCertificate(h.Paths, r.Keys.Etcd),
	}
}

// request is for a certificate that any run renews in the last twelfth of its life.
func (r Steps) request(name string, groups ...string) pki.Request {
	validity := r.Cluster.CertValidity
	request := pki.Request{CommonName: name, Groups: groups, Validity: validity, RenewBefore: validity / 12}
	if r.Renew {
		request.RenewBefore = max(request.RenewBefore, validity-24*time.Hour)
	}
	return request
}

// CanSpare returns the gate before h's API server restarts: another of the given control planes must be ready.
// One that is not ready may always restart, and so may the only one, with a warning.
func (r Steps) CanSpare(h *spec.Host, others []string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if len(others) == 0 {
			engine.Warn(ctx, h.Name+" is the only control plane, so the API pauses if its API server restarts")
			return nil, nil
		}
		return engine.Until("another API server than "+h.Name+"'s", time.Minute, func(ctx context.Context, _ engine.Observer) (err error) {
			for _, other := range others {
				if err = r.API.Ready(ctx, other, r.Cluster.Release); err == nil {
					return nil
				}
				err = fmt.Errorf("%s is not ready (%v); repair it, or accept an outage with --skip-gate %s", other, err, Gate)
			}
			if r.API.Ready(ctx, h.Name, r.Cluster.Release) != nil {
				return nil
			}
			return err
		}).Plan(ctx, host)
	})
}

// Gate is the name of CanSpare.
var Gate = graph.NewGate("api-servers")

// Retire returns the step that lets a control plane's API server say its goodbyes: it takes
// itself out of the kubernetes Service, which one that is killed cannot.
func Retire(m spec.Machine, port int) engine.Step {
	return staticpod.Stopped(release.APIServer, layout.ManifestFile(m.Paths, release.APIServer), port)
}

// Teardown returns the steps that remove the control plane's files. Others in the same directories stay.
func Teardown(m spec.Machine) []engine.Step {
	p := m.Paths
	tokens := layout.ServiceAccountPair(p)
	paths := []string{layout.FoundingFile, encryptionFile(p), tokens.Cert, tokens.Key, path.Join(kubeadmDir, "controller-manager.conf"), path.Join(kubeadmDir, "scheduler.conf")}
	for _, name := range []string{release.APIServer, release.ControllerManager, release.Scheduler} {
		paths = append(paths, layout.ManifestFile(p, name), servingFile(p, name))
	}
	for _, name := range []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client", "front-proxy-ca", "ca"} {
		paths = append(paths, layout.KubePair(p, name).Cert, layout.KubePair(p, name).Key)
	}
	for _, name := range []string{"admin.conf", "super-admin.conf", "kubeadm-config.yaml"} {
		paths = append(paths, path.Join(p.Config, name))
	}
	return []engine.Step{steps.Purge{Paths: paths}}
}
