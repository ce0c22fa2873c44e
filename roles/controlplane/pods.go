package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/staticpod"
)

// pods returns the steps that run h's three static pods.
func (s Steps) pods(h *spec.Host) (apiServer, controllerManager, scheduler engine.Step) {
	return s.podsWithKeys(h, s.Encryption.firstFile)
}

// podsWithKeys is pods with the encryption configuration that keys returns.
func (s Steps) podsWithKeys(h *spec.Host, keys func(context.Context, *spec.Host) (steps.Files, error)) (apiServer, controllerManager, scheduler engine.Step) {
	c, rendered := s.Cluster, &manifests{}
	pod := func(name, image string, settings Component, port int, healthy func(context.Context, engine.Observer) error,
		credentials func(context.Context, engine.Observer) (steps.Files, error),
	) engine.Step {
		return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			c, err := s.Encryption.withFlag(ctx, c)
			if err := cmp.Or(err, s.Cluster.Cloud.Fault); err != nil {
				return nil, err
			}
			healthy := steps.AskedAhead(ctx, host, healthy)
			var secrets steps.Files
			var serving steps.File
			var reading errgroup.Group
			if name != release.APIServer {
				reading.Go(func() (err error) { serving, err = s.selfSignedServing(ctx, host, h, name); return err })
			}
			reading.Go(func() (err error) { secrets, err = credentials(ctx, host); return err })
			manifest, err := rendered.get(ctx, host, c, h, name)
			if err := cmp.Or(err, reading.Wait()); err != nil { // waits even after an error
				return nil, err
			}
			manifest.Spec.Containers[0].Image = image
			manifest.Spec.Containers[0].ImagePullPolicy = corev1.PullPolicy(c.Images.PullPolicy)
			if name == release.APIServer {
				if heldByWatches(settings.Args) {
					manifest.Spec.TerminationGracePeriodSeconds = new(int64(5))
				}
				secrets = append(secrets, fitAPIServer(manifest, c, h)...)
			} else if c.Release.ControllerManagerHealth.TLS && mayBeGivenServing(manifest) {
				secrets = append(secrets, serving)
				mountServing(manifest, serving.Path)
			}
			if name == release.ControllerManager {
				secrets = append(secrets, s.giveSigner(manifest, h)...)
			}
			return steps.Group{keptFlags(name, settings), staticpod.Pod{
				Manifest: manifest, Path: layout.ManifestFile(h.Paths, name), Files: append(secrets, fileSteps(settings.Files)...),
				Hooked: hookedFiles(s.Cluster, h, settings), Port: port, Healthy: healthy, Timeout: c.StartTimeout, HeldByWatches: name == release.APIServer,
			}}.Plan(ctx, host)
		})
	}
	manager := func(name, image string, settings Component, health release.HealthEndpoint, file string) engine.Step {
		return pod(name, image, settings, health.Port,
			func(ctx context.Context, host engine.Observer) error { return probe.Health(ctx, host, health.URL()) },
			func(ctx context.Context, host engine.Observer) (steps.Files, error) {
				// Its own host's API server, so that it is never newer than the one that it talks to.
				file, err := s.kubeconfig(ctx, host, path.Join(kubeadmDir, file), layout.Loopback(c.API.Port), s.request("system:"+name))
				return steps.Files{file}, err
			})
	}
	apiServer = pod(release.APIServer, c.Images.APIServer, Of(c).APIServer, c.API.Port,
		func(ctx context.Context, _ engine.Observer) error { return s.API.Ready(ctx, h.Name, c.Release) },
		func(ctx context.Context, host engine.Observer) (steps.Files, error) {
			certificates, err := certfile.CertificateFiles(ctx, host, s.apiServerCertificates(h)...)
			if err != nil {
				return nil, err
			}
			keys, err := keys(ctx, h)
			return slices.Concat(s.keptNamesFile(h), certificates, keys), err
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

// hookedFiles returns the files of h's hooks that a component's flags name, or that are in one of its extra volumes.
// The latter are how one file comes to name another, as an admission configuration does.
func hookedFiles(c *spec.Cluster, h *spec.Host, settings Component) steps.Files {
	named := drift.Named(drift.Flags(settings.Args))
	return drift.Hooked(c, h, func(file string) bool {
		return slices.Contains(named, file) || slices.ContainsFunc(settings.Volumes, func(v spec.Volume) bool {
			_, mounted := drift.Below(file, v.HostPath)
			return mounted
		})
	})
}

// fileSteps returns the steps that write the files. One that is not secret reports its changes setting by setting.
func fileSteps(from []spec.File) (files steps.Files) {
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

// fitAPIServer adds to h's pod what kubeadm's one configuration for all hosts cannot say, and returns the files that go with it.
func fitAPIServer(pod *corev1.Pod, c *spec.Cluster, h *spec.Host) steps.Files {
	server := &pod.Spec.Containers[0]
	if Of(c).APIServer.Args["authorization-config"] != "" { // not every kubeadm leaves its own flag out
		server.Command = slices.DeleteFunc(server.Command, func(arg string) bool { return strings.HasPrefix(arg, "--authorization-mode=") })
	}
	// The kubelet's probes are anonymous: they would get 401, and restart a healthy server for ever.
	if slices.Contains(server.Command, "--anonymous-auth=false") || Of(c).APIServer.RefusesProbes {
		for _, probe := range []*corev1.Probe{server.StartupProbe, server.LivenessProbe, server.ReadinessProbe} {
			if probe != nil && probe.HTTPGet != nil && len(probe.HTTPGet.HTTPHeaders) == 0 {
				probe.TCPSocket, probe.HTTPGet = &corev1.TCPSocketAction{Host: probe.HTTPGet.Host, Port: probe.HTTPGet.Port}, nil
			}
		}
	}
	if !h.APIOnOwnIP {
		return nil
	}
	const bind = "--bind-address="
	server.Command = append(slices.DeleteFunc(server.Command, func(arg string) bool { return strings.HasPrefix(arg, bind) }), bind+h.IP.String())
	return steps.Files{apiproxy.AddRelay(pod, c, h)}
}

func servingFile(p layout.Paths, program string) string {
	return path.Join(p.Certs, program+"-self-signed.pem")
}

// selfSignedServing returns the certificate and key that a controller manager or scheduler would otherwise make at each start.
func (s Steps) selfSignedServing(ctx context.Context, host engine.Observer, h *spec.Host, program string) (steps.File, error) {
	file, validity := steps.File{Path: servingFile(h.Paths, program), Secret: true}, s.Cluster.CAValidity
	live, err := host.Read(ctx, file.Path)
	if err != nil {
		return file, err
	}
	file.Content = live[file.Path].Content
	if kept, err := tls.X509KeyPair(file.Content, file.Content); err == nil && time.Until(kept.Leaf.NotAfter) > validity/12 {
		return file, nil
	}
	pair, err := pki.SelfSigned("localhost", validity)
	file.Content = slices.Concat(pair.Cert, pair.Key)
	return file, err
}

// servingMount is where a pod finds the serving certificate that spray gives it.
const servingMount = "/run/spray-serving.pem"

// mountServing has the pod serve with the certificate and key in the host's file.
func mountServing(pod *corev1.Pod, file string) {
	program := &pod.Spec.Containers[0]
	program.Command = append(program.Command, "--tls-cert-file="+servingMount, "--tls-private-key-file="+servingMount)
	staticpod.Mount(pod, corev1.VolumeMount{Name: "spray-serving", MountPath: servingMount, ReadOnly: true}, file, new(corev1.HostPathFile))
}

// mayBeGivenServing reports whether spray may give the pod a serving certificate:
// not if the operator has chosen one, or a user that could not read root's file.
func mayBeGivenServing(pod *corev1.Pod) bool {
	program := pod.Spec.Containers[0]
	chosen := slices.ContainsFunc(slices.Concat(program.Command, program.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "--tls-cert-file") || strings.HasPrefix(arg, "--cert-dir")
	})
	return !chosen && program.SecurityContext == nil && (pod.Spec.SecurityContext == nil || pod.Spec.SecurityContext.RunAsUser == nil)
}
