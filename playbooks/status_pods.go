package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/apiproxy"
	"github.com/spray/spray/roles/staticpod"
)

// staticPod is one that a host should be running.
type staticPod struct {
	name, manifest string
	probe          func(context.Context) error
	// needsAPI says that it ends when it loses its API server, and so is not to blame while that is down.
	needsAPI bool
}

var errNotListening = errors.New("it does not listen")

// expectedPods leaves etcd's to the check of the member.
func (e *examination) expectedPods() (pods []staticPod) {
	has := e.has
	listens := func(port int) func(context.Context) error {
		return func(ctx context.Context) error {
			if !staticpod.Listening(ctx, has.Target, port) {
				return errNotListening
			}
			return nil
		}
	}
	if has.ControlPlane && has.Joined {
		pods = []staticPod{
			{name: release.APIServer, probe: e.apiServerServes},
			{name: release.ControllerManager, probe: e.livenessProbe(has.ControllerManager), needsAPI: true},
			{name: release.Scheduler, probe: e.livenessProbe(has.Scheduler), needsAPI: true},
		}
		for i := range pods {
			pods[i].manifest = layout.ManifestFile(has.Paths, pods[i].name)
		}
	}
	if e.h == nil {
		return pods
	}
	if _, begun := has.Started[apiproxy.Name]; begun && e.c.API.Proxy && !has.ControlPlane {
		pods = append(pods, staticPod{name: apiproxy.Name, manifest: apiproxy.ManifestFile(has.Paths), probe: listens(e.c.API.Port)})
	}
	if _, begun := has.Started[addons.VIPName]; begun && e.c.Addons.VIP.Image != "" && has.ControlPlane {
		pods = append(pods, staticPod{name: addons.VIPName, manifest: addons.VIPManifest(has.Paths), probe: listens(e.c.Addons.VIP.Port), needsAPI: true})
	}
	return pods
}

func (e *examination) apiServerServes(ctx context.Context) error {
	if e.live.API == nil {
		return errNotListening
	}
	// Ready falls back on the path that every version has.
	return e.live.API.Ready(ctx, e.has.Name, release.Release{APIServerReadyPath: "/readyz"})
}

// livenessProbe asks as the kubelet does, which holds for any installer's ports and addresses. A container without such a probe passes.
func (e *examination) livenessProbe(c *corev1.Container) func(context.Context) error {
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
		return probe.Health(ctx, e.has.Target, strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))+"://"+address+get.Path)
	}
}

func (e *examination) staticPods(ctx context.Context) (found []Finding, _ error) {
	pods := e.expectedPods()
	if len(pods) == 0 {
		return nil, nil
	}
	faults, manifests := make([]error, len(pods)), make([]string, len(pods))
	var wg sync.WaitGroup
	for i, pod := range pods {
		manifests[i] = pod.manifest
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			faults[i] = pod.probe(ctx)
		})
	}
	present, err := e.has.Target.Stat(ctx, manifests...)
	if wg.Wait(); err != nil {
		return nil, err
	}
	for i, pod := range pods {
		_, own := e.has.Started[pod.name]
		switch {
		case present[pod.manifest] == "":
			way := runs(clusterCommand, "%s writes it again")
			if !own && e.has.NotTakenOver() {
				way = remedy{advice: "put it back, or have `spray cluster` take the cluster over and write it"}
			}
			found = append(found, e.problem(pod.name, fmt.Sprintf("has no %s, since %s is gone", pod.name, pod.manifest), way))
		case faults[i] != nil && (!pod.needsAPI || faults[0] == nil): // the first is the API server
			found = append(found, e.podProblem(ctx, pod.name, faults[i]))
		}
	}
	return found, nil
}

// podProblem describes a static pod that does not serve.
func (e *examination) podProblem(ctx context.Context, name string, fault error) Finding {
	way := remedy{advice: "mend what its log names, and the kubelet starts it again within five minutes"}
	if _, own := e.has.Started[name]; own {
		way = runs(clusterCommand, "%s puts back its files and starts it; any other cause that its log names must be mended first")
	}
	if name == release.APIServer && !e.live.Etcd.HasQuorum() {
		way = remedy{advice: "it needs etcd"}
	}
	f := problemOf(e.has.Name, name, fmt.Sprintf("%s on %s does not serve: %v", name, e.has.Name, fault), way)
	// One that has lost its lease in another host's restart, or its API server in a boot, is back within seconds.
	f.Log, f.starting = causeIn(staticpod.Log(ctx, e.has.Target, name)), e.live.APIErr == nil && name != release.APIServer
	return f
}
