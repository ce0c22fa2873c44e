// Package apiproxy lets each worker reach every API server, through an nginx on its loopback address.
package apiproxy

import (
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"maps"
	"net/netip"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/staticpod"
)

const (
	podName    = "nginx-proxy"
	configFile = "/etc/nginx/nginx.conf"
)

//go:embed nginx.conf
var configText string

type configData struct {
	Upstreams        []string
	Port, HealthPort int
}

var renderConfig = render.Template[configData](configText)

// Role runs the proxy on each worker.
type Role struct{ spec.NoVariables }

// Install starts the proxy once the kubelet runs.
// Without the proxy, the node only keeps a worker from registering before the API is up.
func (Role) Install(g *graph.Builder) {
	for _, h := range g.Nodes() {
		if !h.ControlPlane {
			g.Add(h, graph.ProxyUp, vars.If(g.Cluster.API.Proxy, graph.Do(service(g.Cluster, h)), nil)...).Tags("node nginx").Roll(g.NodeRoll(h)).
				Serves(graph.TakeOver | graph.UpdateEndpoints).AfterAPI().After(graph.KubeletUp).Before(graph.NodeRegistered)
		}
	}
}

// Supply names nginx's image, also for an API server that needs a relay.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if h.APIOnOwnIP || !h.ControlPlane && g.Cluster.API.Proxy {
		s.First = append(s.First, h.Nginx)
	}
}

// UpgradeNode gives a worker the hop's nginx.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if g.Hop.Moves(h) && g.Cluster.API.Proxy && !h.ControlPlane {
		u.Pods = append(u.Pods, service(g.Cluster, h))
	}
}

// Examine checks that a worker's proxy listens.
func (Role) Examine(e *health.Exam) {
	if _, begun := e.Has.Started[podName]; begun && e.Host != nil && e.Cluster.API.Proxy && !e.Has.ControlPlane {
		e.Pod(staticpod.Watched(e, podName, manifestFile(e.Has.Paths), staticpod.Listens(e.Has.Target, e.Cluster.API.Port)))
	}
}

// Reset removes the proxy's manifest. Its nginx.conf is left to the ledger.
func (Role) Reset(t *graph.Teardown) {
	t.StaticPods = append(t.StaticPods, steps.Purge{Paths: []string{manifestFile(t.Machine.Paths)}})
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

func manifestFile(p layout.Paths) string { return path.Join(p.Manifests, podName+".yml") }

// service returns the step that runs the proxy on a worker.
func service(c *spec.Cluster, h *spec.Host) engine.Step {
	config := renderConfig(configData{Upstreams(c), c.API.Port, c.API.ProxyHealthPort})
	// Kubespray may have put another proxy on the same port.
	stopHAProxy := graph.OfKind(engine.Disruptive, staticpod.Stopped("haproxy", path.Join(h.Paths.Manifests, "haproxy.yml"), c.API.Port))
	return steps.Group{stopHAProxy, staticpod.Pod{
		Manifest: manifest(c, h), Path: manifestFile(h.Paths),
		Files: steps.Files{{Path: configFile, Content: config, Effects: func(old []byte) []string {
			return settings.Changes("nginx.conf", configSettings(old), configSettings(config))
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
	}}
}

// configSettings parses nginx.conf, leaving out the tuning of the port that only answers health checks.
func configSettings(content []byte) settings.Map {
	m := settings.FromBlocks(settings.ParseBlocks(string(content)))
	maps.DeleteFunc(m, func(name, _ string) bool {
		return strings.HasPrefix(name, "http > ") && !strings.HasPrefix(name, "http > server > ")
	})
	return m
}

func manifest(c *spec.Cluster, h *spec.Host) *corev1.Pod {
	var probe *corev1.Probe
	if port := c.API.ProxyHealthPort; port != 0 {
		probe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt(port)}}}
	}
	pod := staticpod.Manifest(map[string]string{"k8s-app": "kube-nginx"}, corev1.Container{
		Name: podName, Image: h.Nginx, ImagePullPolicy: corev1.PullPolicy(c.Images.PullPolicy),
		LivenessProbe: probe, ReadinessProbe: probe,
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("25m"), corev1.ResourceMemory: resource.MustParse("32M"),
		}},
	})
	pod.Spec.DNSPolicy, pod.Spec.TerminationGracePeriodSeconds = corev1.DNSClusterFirstWithHostNet, new(int64(2))
	staticpod.Mount(pod, corev1.VolumeMount{Name: "config", MountPath: path.Dir(configFile), ReadOnly: true}, path.Dir(configFile), nil)
	return pod
}

// Retire returns the step that frees the port on a worker that becomes a control plane.
func Retire(c *spec.Cluster, h *spec.Host) engine.Step {
	return staticpod.Stopped(podName, manifestFile(h.Paths), c.API.Port)
}

// AddRelay adds an nginx for the loopback address to the pod of an API server that listens only on h's own,
// since everything else on the host relies on loopback. In one pod the two start, stop and roll back together.
// It returns the file that nginx reads.
func AddRelay(pod *corev1.Pod, c *spec.Cluster, h *spec.Host) steps.File {
	const volume = "relay-config"
	dir := path.Join(h.Paths.Config, "apiserver-relay")
	relay := manifest(c, h).Spec.Containers[0]
	relay.LivenessProbe, relay.ReadinessProbe = nil, nil // it serves no health port
	relay.Name, relay.VolumeMounts[0].Name = "relay", volume
	pod.Spec.Containers = append(pod.Spec.Containers, relay)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}})
	own := netip.AddrPortFrom(h.IP, uint16(c.API.Port)).String()
	return steps.File{Path: path.Join(dir, path.Base(configFile)), Content: renderConfig(configData{Upstreams: []string{own}, Port: c.API.Port})}
}
