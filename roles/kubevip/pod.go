package kubevip

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/staticpod"
)

const podName = "kube-vip"

func manifestFile(p layout.Paths) string { return path.Join(p.Manifests, podName+".yml") }

// kubeconfigFile returns the path of kube-vip's kubeconfig. Only spray writes one, so it also tells whose the pod is.
func kubeconfigFile(p layout.Paths) string { return path.Join(p.Config, "spray-"+podName+".conf") }

// Role runs kube-vip on the control planes.
type Role struct{}

// Install gives kube-vip its rights, and starts it after each API server. Turned off, it is stopped.
func (Role) Install(g *graph.Builder) {
	const access = "kube-vip/access"
	in, vip := addons.For(g), Of(g.Cluster)
	if vip.Image != "" {
		g.AddOnce(access, in.Apply(vip.Access)...).Tags(podName).AfterAPI()
	}
	for _, h := range g.ControlPlanes() {
		service := g.Add(h, graph.VirtualAddressUp, podStep(in, h)).Tags(podName).After(graph.APIServerUp).Before(graph.NodeJoined).Roll(g.PlaneRoll())
		if vip.Image != "" {
			service.AfterAll(access)
		}
	}
}

// Supply names kube-vip's image.
func (Role) Supply(g *graph.Builder, h *spec.Host, s *graph.Supplies) {
	if image := Of(g.Cluster).Image; image != "" && h.ControlPlane {
		s.First = append(s.First, image)
	}
}

// Examine checks that kube-vip listens.
func (Role) Examine(e *health.Exam) {
	if _, begun := e.Has.Started[podName]; begun && e.Host != nil && Of(e.Cluster).Image != "" && e.Has.ControlPlane {
		pod := staticpod.Watched(e, podName, manifestFile(e.Has.Paths), staticpod.Listens(e.Has.Target, Of(e.Cluster).Port))
		pod.NeedsAPI = true
		e.Pod(pod)
	}
}

// Reset removes kube-vip's files, and the address that it leaves behind when it is killed.
func (Role) Reset(t *graph.Teardown) {
	manifest := manifestFile(t.Machine.Paths)
	dropAddress := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		files, err := host.Read(ctx, manifest)
		address, invalid := netip.ParseAddr(podEnv(files[manifest].Content, "address"))
		if err != nil || invalid != nil {
			return nil, err
		}
		return steps.Command{
			Summary: "drop the address " + address.String(),
			Unless:  engine.Sh(`[ -z "$(ip -o address show to %s)" ]`, address.String()),
			Run:     engine.Sh(`ip -o address show to %s | while read -r _ link _ prefix _; do ip address delete "$prefix" dev "$link"; done`, address.String()),
		}.Plan(ctx, host)
	})
	t.StaticPods = append(t.StaticPods, dropAddress, steps.Purge{Paths: []string{manifest, kubeconfigFile(t.Machine.Paths)}})
}

// podStep returns the step that runs kube-vip on a control plane, or stops it once it is turned off.
func podStep(in *addons.Installer, h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		files, err := host.Read(ctx, kubeconfigFile(h.Paths), manifestFile(h.Paths))
		if err != nil {
			return nil, err
		}
		vip := Of(in.Cluster)
		config, ours := files[kubeconfigFile(h.Paths)]
		switch {
		case vip.Image == "" && ours:
			return planStop(ctx, in, host, h, files[manifestFile(h.Paths)].Content)
		case vip.Image == "":
			return nil, nil
		case !ours:
			if free, err := mayRun(ctx, in, host, h); !free {
				return nil, kube.Pending(err)
			}
		}
		pod, err := newPod(in, h, config.Content)
		if err != nil {
			return nil, err
		}
		return pod.Plan(ctx, host)
	})
}

// mayRun reports whether spray may run kube-vip: no other copy runs, as a static pod or in the cluster, unless it is adopted.
func mayRun(ctx context.Context, in *addons.Installer, host engine.Observer, h *spec.Host) (bool, error) {
	access := Of(in.Cluster).Access
	out, err := host.Query(ctx, engine.Sh(`grep -ls 'image:.*kube-vip' %s/* || :`, h.Paths.Manifests))
	if err != nil {
		return false, err
	}
	for _, file := range strings.Fields(out) {
		if !access.Adopt {
			engine.Warn(ctx, fmt.Sprintf("%s runs already, from %s, so spray leaves it alone; to have spray manage it, list it in addons_adopt", podName, file))
			return false, nil
		}
		if file != manifestFile(h.Paths) {
			return false, fmt.Errorf("cannot adopt %s, since spray's copy would run beside it; rename it to %s", file, manifestFile(h.Paths))
		}
	}
	return in.MayManage(ctx, access)
}

// newPod returns h's pod. It keeps the client certificate of oldConfig while that is valid.
func newPod(in *addons.Installer, h *spec.Host, oldConfig []byte) (staticpod.Pod, error) {
	c, vip := in.Cluster, Of(in.Cluster)
	// kube-vip reads its certificate once, and the API's address must not end with that. Its rights are few, and a binding gives them.
	const year = 365 * 24 * time.Hour
	client, err := in.CA.Keep(pki.Client(oldConfig), pki.Request{CommonName: podName, Validity: 10 * year, RenewBefore: year})
	if err != nil {
		return staticpod.Pod{}, err
	}
	config, err := pki.Kubeconfig{Cluster: c.Name, Server: "https://" + layout.Loopback(c.API.Port), User: podName, CA: in.CA.Cert, Client: client}.Marshal()
	container := corev1.Container{
		Name: podName, Image: vip.Image, ImagePullPolicy: corev1.PullPolicy(c.Images.PullPolicy), Args: []string{"manager"},
		SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN", "NET_RAW"}, Drop: []corev1.Capability{"ALL"}}},
	}
	if vip.Privileged {
		container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	}
	for _, name := range slices.Sorted(maps.Keys(vip.Env[h.Name])) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: vip.Env[h.Name][name]})
	}
	pod := staticpod.Manifest(map[string]string{"k8s-app": podName}, container)
	// It asks for its own host's API server by this name.
	pod.Spec.HostAliases = []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{"kubernetes"}}}
	staticpod.Mount(pod, corev1.VolumeMount{Name: "kubeconfig", MountPath: "/etc/kubernetes/admin.conf", ReadOnly: true}, kubeconfigFile(h.Paths), nil)
	return staticpod.Pod{
		Manifest: pod, Path: manifestFile(h.Paths), Files: steps.Files{{Path: kubeconfigFile(h.Paths), Content: config, Secret: true}},
		Port: vip.Port, Timeout: c.StartTimeout,
		Healthy: func(ctx context.Context, host engine.Observer) error {
			if !staticpod.Listening(ctx, host, vip.Port) {
				return errors.New("it does not listen yet")
			}
			return checkAddress(ctx, in, host)
		},
	}, err
}

// checkAddress checks that it is this cluster's API that answers at the address.
func checkAddress(ctx context.Context, in *addons.Installer, host engine.Observer) error {
	if !Of(in.Cluster).Address.IsValid() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	address := netip.AddrPortFrom(Of(in.Cluster).Address, uint16(in.Cluster.API.Port)).String()
	config, err := in.CA.ClientTLS("kubernetes")
	if err != nil {
		return err
	}
	conn, err := host.Dial(ctx, address)
	if err != nil {
		return fmt.Errorf("nothing answers at %s: %w", address, err)
	}
	secure := tls.Client(conn, config)
	defer secure.Close() //nolint:errcheck // nothing was written
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("%s is not this cluster's API: %w", address, err)
	}
	return nil
}

// podEnv returns the value of an environment variable in a manifest, or "".
func podEnv(manifest []byte, name string) string {
	var pod corev1.Pod
	if yaml.Unmarshal(manifest, &pod) == nil && len(pod.Spec.Containers) > 0 {
		for _, env := range pod.Spec.Containers[0].Env {
			if env.Name == name {
				return env.Value
			}
		}
	}
	return ""
}

// planStop stops kube-vip and removes its files, unless the nodes reach the API at its address.
func planStop(ctx context.Context, in *addons.Installer, host engine.Observer, h *spec.Host, manifest []byte) ([]engine.Change, error) {
	if address := in.Cluster.API.LoadBalancerAddress; address.IsValid() && podEnv(manifest, "address") == address.String() {
		return nil, fmt.Errorf("kube-vip holds %s, at which the nodes reach the API; change loadbalancer_apiserver first, or delete %s if something else is to hold it",
			address, manifestFile(h.Paths))
	}
	_, listens, _ := strings.Cut(podEnv(manifest, "prometheus_server"), ":")
	port, _ := strconv.Atoi(listens) // nothing listens on 0
	purge := steps.Purge{Paths: []string{manifestFile(h.Paths), kubeconfigFile(h.Paths)}}
	return steps.Group{staticpod.Stopped(podName, manifestFile(h.Paths), port), purge}.Plan(ctx, host)
}
