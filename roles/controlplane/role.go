// Package controlplane runs the API server, controller manager and scheduler as kubeadm's static pods.
//
// kubeadm renders the manifests and records the cluster's configuration. The certificates and
// the starting are spray's, so that all control planes come up together and change in a roll.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/staticpod"
)

// Tags are those of the control plane's nodes: Kubespray's, in its old spellings too.
const Tags = "control-plane master kubeadm"

// Role runs the control planes.
type Role struct{}

// Steps makes the steps that run the control plane on any of its hosts.
type Steps struct {
	Cluster *spec.Cluster
	API     *kube.API
	Keys    pki.Keys
	// Encryption is always set, since a cluster may encrypt no matter what its inventory says.
	Encryption *Encryption
	// KeptNames are further names for each host's serving certificate, as in layout.KeptNamesFile.
	KeptNames map[string][]string
	// Rotation is the one that is under way, or nil. Rotated says that the CA may not be the first.
	Rotation *survey.Rotation
	Rotated  bool
	// Renew reissues every certificate that is over a day old, as an upgrade does.
	Renew bool
}

var podNames = []string{release.APIServer, release.ControllerManager, release.Scheduler}

// For returns the Steps for the cluster as a whole.
func For(g *graph.Builder) Steps {
	return graph.Shared(g, func() Steps {
		c := cmp.Or(g.Planes[g.Cluster.Release.Kubernetes], g.Cluster) // in which no host lags behind its API server
		return Steps{
			Cluster: c, API: g.API, Keys: g.Survey.Keys, Encryption: newEncryption(g), KeptNames: g.Survey.KeptNames(),
			Rotation: g.Survey.Rotation, Rotated: g.Survey.Rotation.ReplacesClusterCA() || len(g.Survey.Retired) > 0,
		}
	})
}

// On returns the Steps for h's control plane, at the version that it keeps, and h as that version's spec has it.
func On(g *graph.Builder, h *spec.Host) (Steps, *spec.Host) {
	s := For(g)
	s.Cluster, h = g.Plane(h)
	return s, h
}

// Install runs each control plane's pods, and then writes what the cluster keeps of them.
func (Role) Install(g *graph.Builder) {
	all := For(g)
	all.Encryption.MayTurnOn = g.Intends("", graph.Converge)
	for _, h := range g.ControlPlanes() {
		install(g, h)
	}
	// Another installer's access rules may name a control plane.
	g.AddOnce(graph.AccessGranted, all.access()...).Tags(Tags + " cluster-roles").Serves(graph.TakeOver).AfterAPI()
	g.AddOnce(graph.ClusterRecorded, all.record()).Tags(Tags).Serves(graph.TakeOver | graph.UpdateEndpoints).AfterAll(graph.AccessGranted).AfterSettled(graph.NodeRegistered)
	encrypt(g)
	repairFirst(g)
}

// install adds the nodes of h's control plane.
func install(g *graph.Builder, h *spec.Host) {
	const endpoints = graph.TakeOver | graph.UpdateEndpoints
	s, own := On(g, h)
	apiServer, manager, scheduler := s.pods(own)
	g.Add(h, graph.CAsReady, s.storeCAs(own)...).Tags(Tags).AfterAll(graph.FoundingRecorded)
	g.Add(h, graph.PlaneConfigured, s.inputs(own)...).Tags(Tags + " client").Serves(endpoints).After(graph.CAsReady)
	if g.Intends(h.Name, graph.Resume) {
		orderAPIServer(g, h, resume(g, h))
	} else {
		orderAPIServer(g, h, g.Add(h, graph.APIServerUp, apiproxy.Retire(g.Cluster, h), apiServer).Serves(endpoints).Roll(g.NodeRoll(h)))
	}
	g.Add(h, graph.ControllerManagerUp, manager).Tags(Tags).After(graph.APIServerUp, graph.ManagerImagesReady).Roll(g.PlaneRoll())
	g.Add(h, graph.SchedulerUp, scheduler).Tags(Tags).After(graph.APIServerUp, graph.ManagerImagesReady).Roll(g.PlaneRoll())
	// Last, so that a setting that the pods refuse is not left for kubeadm to apply.
	g.Add(h, graph.PlaneSettled, s.kubeadmFile(own)).Tags(Tags).Serves(endpoints).
		After(graph.APIServerUp, graph.ControllerManagerUp, graph.SchedulerUp).Before(graph.NodeRegistered)
}

// orderAPIServer adds what h's API server waits for.
func orderAPIServer(g *graph.Builder, h *spec.Host, apiServer *graph.Node) {
	apiServer.Tags(Tags).After(graph.PlaneConfigured, graph.ToolsReady, graph.KubeletUp)
	if h.EtcdMember {
		apiServer.After(graph.EtcdKeysReady)
	}
	if h.Paths.StackedEtcd && h.EtcdMember && needsRepairFirst(g, h) { // the working member comes after its kubelet, which waits for this host
		apiServer.After(graph.EtcdUp)
	} else {
		apiServer.AfterAll(graph.EtcdFounded)
	}
	// New control planes come up before running ones restart, so that even a single one can be spared.
	for _, other := range g.ControlPlanes() {
		if g.Survey.Host(h.Name).APIServer != nil && g.Survey.Host(other.Name).APIServer == nil && len(g.Live.APIServers) > 0 && g.Selects(other.Name) {
			apiServer.AfterOn(graph.APIServerUp, other.Name)
		}
	}
}

// resume starts h's control plane from the manifests that a recovery has set aside, and returns the API server's node.
func resume(g *graph.Builder, h *spec.Host) *graph.Node {
	manifests := restoreManifests(h.Machine, etcd.Endpoints(g.Cluster))
	// The kubelet then finds the pods that it knows. A stacked etcd needs the kubelet first, and the API server needs etcd.
	if !h.Paths.StackedEtcd {
		g.Add(h, "controlplane/resume", manifests).Tags(kubelet.Tags).Serves(graph.Resume).JustBefore(graph.KubeletUp)
	}
	return g.Add(h, graph.APIServerUp, manifests, engine.Until("the API server", g.Cluster.StartTimeout, func(ctx context.Context, _ engine.Observer) error {
		runs, err := g.API.Version(ctx, h.Name)
		if err != nil {
			return err
		}
		rel, err := release.For(runs)
		if err != nil {
			return engine.Permanent(err)
		}
		return g.API.Ready(ctx, h.Name, rel)
	})).Serves(graph.Resume)
}

// encrypt adds the second of the two rolls that turn encryption at rest on.
// After the first, that of graph.APIServerUp, every API server reads with the key.
func encrypt(g *graph.Builder) {
	done := g.AddOnce("controlplane/encrypted", For(g).rewriteStored()).Tags(Tags).AfterAPI()
	if !For(g).Encryption.Want.On {
		return
	}
	done.AfterAll(graph.Encrypting)
	for _, h := range g.ControlPlanes() {
		s, own := On(g, h)
		g.Add(h, graph.Encrypting, s.startEncrypting(own)...).Tags(Tags).AfterAll(graph.APIServerUp).After(graph.PlaneSettled).Roll(g.NodeRoll(h))
	}
}

// repairFirst has the only working control plane wait for the repair of the others. Its gate
// would wait for them too, but with the budget that their own restarts need.
func repairFirst(g *graph.Builder) {
	for _, h := range g.ControlPlanes() {
		if !needsRepairFirst(g, h) {
			continue
		}
		repaired := g.Add(h, "controlplane/repaired").Tags(Tags).After(graph.APIServerUp)
		for _, working := range g.Nodes() {
			if !g.Live.APIServers[working.Name].IsZero() {
				repaired.Precedes(graph.RuntimeUp, working.Name) // its kubelet and its API server come after that
			}
		}
	}
}

// needsRepairFirst reports whether h's API server is down, while just one other works.
// A recovery has an order of its own, which starts from the seed of the new data.
func needsRepairFirst(g *graph.Builder, h *spec.Host) bool {
	return !g.Survey.Recovering && g.Live.APIErr == nil && len(g.Live.APIServers) == 1 && g.Live.APIServers[h.Name].IsZero() && g.Survey.Host(h.Name).Joined
}

// Guard lets a control plane's service stop only while another API server is ready.
func (Role) Guard(g *graph.Builder, h *spec.Host) []engine.Step {
	if !h.ControlPlane || g.Skips(gateAPIServers) {
		return nil
	}
	var others []string
	for _, other := range g.Machines(spec.Machine.IsControlPlane) {
		if other.Name != h.Name && g.Survey.Host(other.Name).Reachable() {
			others = append(others, other.Name)
		}
	}
	return graph.Do(For(g).canSpare(h, others))
}

// canSpare returns the gate before h's API server restarts: another of the given control planes must be ready.
// One that is not ready may always restart, and so may the only one, with a warning.
func (s Steps) canSpare(h *spec.Host, others []string) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if len(others) == 0 {
			engine.Warn(ctx, h.Name+" is the only control plane, so the API pauses if its API server restarts")
			return nil, nil
		}
		return engine.Until("another API server than "+h.Name+"'s", time.Minute, func(ctx context.Context, _ engine.Observer) (err error) {
			for _, other := range others {
				if err = s.API.Ready(ctx, other, s.Cluster.Release); err == nil {
					return nil
				}
				err = fmt.Errorf("%s is not ready (%v); repair it, or accept an outage with --skip-gate %s", other, err, gateAPIServers)
			}
			if s.API.Ready(ctx, h.Name, s.Cluster.Release) != nil {
				return nil
			}
			return err
		}).Plan(ctx, host)
	})
}

// Supply names the three pods' images.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if h.ControlPlane {
		c, _ := g.Plane(h)
		s.First, s.Managers = append(s.First, c.Images.APIServer), append(s.Managers, c.Images.ControllerManager, c.Images.Scheduler)
	}
}

// HookedFiles returns the hooks' files that the three pods read.
func (Role) HookedFiles(g *graph.Builder, h *spec.Host) steps.Files {
	if !h.ControlPlane {
		return nil
	}
	c, own := g.Plane(h)
	return slices.Concat(hookedFiles(c, own, Of(c).APIServer), hookedFiles(c, own, Of(c).ControllerManager), hookedFiles(c, own, Of(c).Scheduler))
}

// Renew rolls the control planes, after etcd. One that is down goes first, so that one that works can be spared.
// What has not been taken over gets new certificates in its own files, and stays as it is otherwise.
func (Role) Renew(g *graph.Builder) {
	for _, h := range g.Chosen(g.Cluster.ControlPlanes()) {
		has := g.Survey.Host(h.Name)
		if has.APIServer == nil {
			continue
		}
		s, own := On(g, h)
		apiServer, manager, scheduler := s.pods(own)
		served := g.AwaitCertificate(has, release.APIServer)
		all := slices.Concat(kubelet.InstallTools(g, h), s.inputs(own), graph.Do(apiServer), served, graph.Do(manager, scheduler))
		if RunsInheritedPods(has) {
			all = append(graph.Do(s.reissue(has)), served...)
		}
		if _, answers := g.Live.APIServers[h.Name]; answers {
			g.Add(h, graph.PlaneRenewed, all...).AfterSettled(graph.EtcdRenewed, graph.DownPlaneRenewed).Roll(g.NodeRoll(h))
		} else {
			g.Add(h, graph.DownPlaneRenewed, all...).AfterSettled(graph.EtcdRenewed).Roll(g.NodeRoll(h))
		}
	}
}

// Examine checks a control plane's three pods.
func (Role) Examine(e *health.Exam) {
	watch := func(name string, probe func(context.Context) error) {
		pod := staticpod.Watched(e, name, layout.ManifestFile(e.Has.Paths, name), probe)
		pod.NeedsAPI = name != release.APIServer
		e.Pod(pod)
	}
	if e.Has.ControlPlane && e.Has.Joined {
		watch(release.APIServer, func(ctx context.Context) error {
			if e.Live.API == nil {
				return health.ErrNotListening
			}
			// Ready falls back on the path that every version has.
			return e.Live.API.Ready(ctx, e.Has.Name, release.Release{APIServerReadyPath: "/readyz"})
		})
		watch(release.ControllerManager, livenessProbe(e, e.Has.ControllerManager))
		watch(release.Scheduler, livenessProbe(e, e.Has.Scheduler))
	}
}

// livenessProbe returns a check that asks as the kubelet does, and so suits any installer's ports and addresses.
// A container without such a probe passes.
func livenessProbe(e *health.Exam, c *corev1.Container) func(context.Context) error {
	return func(ctx context.Context) error {
		if c == nil {
			return errors.New("its manifest cannot be read")
		}
		if c.LivenessProbe == nil || c.LivenessProbe.HTTPGet == nil {
			return nil
		}
		get := c.LivenessProbe.HTTPGet
		port := get.Port.IntValue()
		if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == get.Port.String() }); i >= 0 {
			port = int(c.Ports[i].ContainerPort)
		}
		address := net.JoinHostPort(cmp.Or(get.Host, "127.0.0.1"), strconv.Itoa(port))
		return probe.Health(ctx, e.Has.Target, strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))+"://"+address+get.Path)
	}
}

// Reset removes the control plane's files. Others in the same directories stay.
func (Role) Reset(t *graph.Teardown) {
	p := t.Machine.Paths
	tokens := layout.ServiceAccountPair(p)
	paths := []string{layout.FoundingFile, encryptionFile(p), tokens.Cert, tokens.Key, path.Join(kubeadmDir, "controller-manager.conf"), path.Join(kubeadmDir, "scheduler.conf")}
	for _, name := range podNames {
		paths = append(paths, layout.ManifestFile(p, name), servingFile(p, name))
	}
	for _, name := range []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client", "front-proxy-ca", "ca", signerName} {
		paths = append(paths, layout.KubePair(p, name).Cert, layout.KubePair(p, name).Key)
	}
	for _, name := range []string{"admin.conf", "super-admin.conf", "kubeadm-config.yaml"} {
		paths = append(paths, path.Join(p.Config, name))
	}
	t.StaticPods = append(t.StaticPods, steps.Purge{Paths: paths})
}

// StopAPIServer returns the step that stops a control plane's API server gracefully.
// It then takes itself out of the kubernetes Service, which one that is killed cannot.
func StopAPIServer(m spec.Machine, port int) engine.Step {
	return staticpod.Stopped(release.APIServer, layout.ManifestFile(m.Paths, release.APIServer), port)
}
