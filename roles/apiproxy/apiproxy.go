// Package apiproxy lets each worker reach every API server, through an nginx or a HAProxy on its loopback address.
package apiproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"path"

	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/kubelet"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/staticpod"
)

// Role runs the proxy on each worker.
type Role struct{}

// Install starts the proxy once the kubelet runs, and stops one that is no longer wanted once nothing uses it.
// Without the proxy, the node only keeps a worker from registering before the API is up.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Nodes() {
		if h.ControlPlane {
			continue
		}
		wanted, has := g.Cluster.API.Proxy, g.Survey.Host(h.Name)
		// A kubelet that runs, and the pods beside it, must not be pointed at a proxy that is not there yet.
		first := wanted && has.Joined && has.Origin.BypassesProxy()
		var all []engine.Step
		if wanted {
			all = append(vars.If(first, graph.Do(kubelet.Start), nil), service(g.Cluster, h))
		}
		n := g.Add(h, graph.ProxyUp, all...).Tags(tags).Roll(g.NodeRoll(h)).Serves(graph.TakeOver | graph.UpdateEndpoints).AfterAPI().Before(graph.NodeRegistered)
		if first {
			n.After(graph.ImagesReady).Before(graph.KubeletUp).Precedes(graph.NetworkApplied)
		} else {
			n.After(graph.KubeletUp)
		}
		if !wanted && started(has) != nil {
			g.Add(h, "apiproxy/stop", Retire(g.Cluster, h)).Tags(tags).Serves(graph.Converge).After(graph.NodeReady).AfterAll(graph.RolledOut)
		}
	}
}

const tags = "node nginx haproxy"

// started returns the programs that spray has run as the host's proxy.
func started(has *survey.Host) (found []program) {
	for _, p := range programs {
		if _, begun := has.Started[p.pod]; begun {
			found = append(found, p)
		}
	}
	return found
}

// Supply names the proxy's image, and nginx's for an API server that needs a relay.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if h.APIOnOwnIP {
		s.First = append(s.First, h.Nginx)
	} else if !h.ControlPlane && g.Cluster.API.Proxy {
		s.First = append(s.First, chosen(g.Cluster).image(g.Cluster, h))
	}
}

// UpgradeNode gives a worker the hop's proxy.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if g.Hop.Moves(h) && g.Cluster.API.Proxy && !h.ControlPlane {
		u.Pods = append(u.Pods, service(g.Cluster, h))
	}
}

// Examine checks that a worker's proxy listens.
func (Role) Examine(e *health.Exam) {
	if all := started(e.Has); all != nil && e.Host != nil && e.Cluster.API.Proxy && !e.Has.ControlPlane {
		p := vars.If(len(all) > 1, chosen(e.Cluster), all[0])
		e.Pod(staticpod.Watched(e, p.pod, p.manifestFile(e.Has.Paths), staticpod.Listens(e.Has.Target, e.Cluster.API.Port)))
	}
}

// Reset removes the proxy's manifest. Its configuration is left to the ledger.
func (Role) Reset(t *graph.Teardown) {
	t.StaticPods = append(t.StaticPods, steps.Purge{Paths: []string{nginx.manifestFile(t.Machine.Paths), haproxy.manifestFile(t.Machine.Paths)}})
}

// Upstreams returns the addresses of the API servers.
func Upstreams(c *spec.Cluster) (upstreams []string) {
	for _, h := range c.ControlPlanes() {
		if h.AccessIP.IsValid() {
			upstreams = append(upstreams, netip.AddrPortFrom(h.AccessIP, uint16(c.API.Port)).String())
		}
	}
	return upstreams
}

// service returns the step that runs the proxy on a worker.
func service(c *spec.Cluster, h *spec.Host) engine.Step {
	p := chosen(c)
	config := p.render(configData{Upstreams(c), c.API.Port, c.API.ProxyHealthPort})
	return replacing(vars.If(p.pod == nginx.pod, haproxy, nginx), h, c.API.Port, staticpod.Pod{
		Manifest: p.manifest(c, h), Path: p.manifestFile(h.Paths),
		Files: steps.Files{{Path: p.configFile, Content: config, Effects: func(old []byte) []string {
			return settings.Changes(path.Base(p.configFile), p.parse(old), p.parse(config))
		}}},
		Port: c.API.Port, Timeout: c.StartTimeout, HeldByWatches: true,
		Healthy: func(ctx context.Context, host engine.Observer) error {
			conn, err := host.Dial(ctx, layout.Loopback(c.API.Port))
			if err != nil {
				return err
			}
			// A handshake shows that an API server is behind it. Nothing is sent, so none is verified.
			secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
			defer secure.Close() //nolint:errcheck // nothing was written
			if secure.HandshakeContext(ctx) != nil {
				return errors.New("it reaches no API server")
			}
			return nil
		},
	})
}

// replacing returns the step that stops the other program, which has the same port, and starts the wanted one.
// If that fails, the other is started again: without a proxy the node is cut off.
func replacing(other program, h *spec.Host, port int, start engine.Step) engine.Step {
	file := other.manifestFile(h.Paths)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Read(ctx, file)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return start.Plan(ctx, host)
		}
		goBack := func(ctx context.Context, host engine.Target, cause error) error {
			_, err := host.Run(ctx, engine.Sh("rm -f %s %s", nginx.manifestFile(h.Paths), haproxy.manifestFile(h.Paths)))
			if err == nil {
				err = steps.File{Path: file, Content: found[file].Content, Mode: 0o600}.Write(ctx, host)
			}
			return errors.Join(cause, vars.If(err == nil, errors.New(other.pod+" has been put back"), err))
		}
		return steps.Group{graph.OfKind(engine.Disruptive, staticpod.Stopped(other.pod, file, port)), graph.OnError(start, goBack)}.Plan(ctx, host)
	})
}

// Retire returns the step that stops a worker's proxy, as when it becomes a control plane.
func Retire(c *spec.Cluster, h *spec.Host) engine.Step {
	var all steps.Group
	for _, p := range programs {
		all = append(all, staticpod.Stopped(p.pod, p.manifestFile(h.Paths), c.API.Port))
	}
	return all
}

// AddRelay adds an nginx for the loopback address to the pod of an API server that listens only on h's own,
// since everything else on the host relies on loopback. In one pod the two start, stop and roll back together.
// It returns the file that nginx reads.
func AddRelay(pod *corev1.Pod, c *spec.Cluster, h *spec.Host) steps.File {
	const volume = "relay-config"
	dir := path.Join(h.Paths.Config, "apiserver-relay")
	relay := nginx.manifest(c, h).Spec.Containers[0]
	relay.LivenessProbe, relay.ReadinessProbe = nil, nil // it serves no health port
	relay.Name, relay.VolumeMounts[0].Name = "relay", volume
	pod.Spec.Containers = append(pod.Spec.Containers, relay)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}})
	own := netip.AddrPortFrom(h.IP, uint16(c.API.Port)).String()
	return steps.File{Path: path.Join(dir, path.Base(nginx.configFile)), Content: nginx.render(configData{Upstreams: []string{own}, Port: c.API.Port})}
}
