package controlplane

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/roles/staticpod"
)

// Examine checks a control plane's three pods.
func (Role) Examine(e *health.Exam) {
	watch := func(name string, probe func(context.Context) error) {
		pod := staticpod.Watched(e, name, layout.ManifestFile(e.Has.Paths, name), probe)
		pod.NeedsAPI = name != release.APIServer
		e.Pod(pod)
	}
	if e.Has.ControlPlane && e.Has.Joined {
		watch(release.APIServer, func(ctx context.Context) error { return apiServerServes(ctx, e) })
		watch(release.ControllerManager, livenessProbe(e, e.Has.ControllerManager))
		watch(release.Scheduler, livenessProbe(e, e.Has.Scheduler))
	}
}

func apiServerServes(ctx context.Context, e *health.Exam) error {
	if e.Live.API == nil {
		return health.ErrNotListening
	}
	// Ready falls back on the path that every version has.
	return e.Live.API.Ready(ctx, e.Has.Name, release.Release{APIServerReadyPath: "/readyz"})
}

// livenessProbe asks as the kubelet does, which holds for any installer's ports and addresses. A container without such a probe passes.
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
