// Package external uses a runtime that a host has, as it is: Docker, CRI-O, or a containerd that the inventory leaves to the operator.
package external

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/runtime"
)

// Runtime is one that spray does not manage.
var Runtime = &runtime.Runtime{Names: []string{spec.DockerRuntime, spec.CRIORuntime}, Downloads: downloads, Service: service, Teardown: teardown}

func downloads(h *spec.Host) []steps.Download {
	cni := artifact.Download(h, h.Downloads.CNI, runtime.CNIDir)
	if h.Runtime.Dockershim() {
		return []steps.Download{cni}
	}
	return []steps.Download{artifact.Download(h, h.Downloads.Crictl, h.Paths.Bin), cni}
}

// service returns the steps that install what the cluster needs beside the runtime, and wait for that to answer.
func service(_ *spec.Cluster, h *spec.Host) []engine.Step {
	var programs steps.Group
	for _, d := range downloads(h) {
		programs = append(programs, d.Install())
	}
	ask := engine.Command{Script: runtime.Crictl(h, "3s") + " version"}
	if h.Runtime.Dockershim() {
		ask.Script = "timeout 10 docker version"
	}
	return []engine.Step{programs, engine.Until(h.Runtime.Name+" to answer", 30*time.Second, func(ctx context.Context, host engine.Observer) error {
		if _, err := host.Query(ctx, ask); err != nil {
			return fmt.Errorf("%w; spray does not manage it: see `systemctl status %s`", err, h.Runtime.Name)
		}
		return nil
	}), warnOfCgroupDriver(h)}
}

// warnOfCgroupDriver returns the step that compares the cgroup driver of the operator's containerd with the kubelet's.
func warnOfCgroupDriver(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if !h.Runtime.Unmanaged {
			return nil, nil
		}
		info, err := host.Query(ctx, engine.Command{Script: runtime.Crictl(h, "10s") + " info 2>/dev/null || :"})
		if systemd := usesSystemd.MatchString(info); info != "" && systemd != h.Runtime.SystemdCgroup {
			engine.Warn(ctx, fmt.Sprintf("containerd has SystemdCgroup = %t, which is not the kubelet's cgroup driver; change it, or set containerd_use_systemd_cgroup: %[1]t", systemd))
		}
		return nil, err
	})
}

var usesSystemd = regexp.MustCompile(`(?i)"systemdCgroup": *true`)

// teardown removes the cluster's containers from a Docker or CRI-O, which stays, with its images and others' containers.
func teardown(m spec.Machine, found spec.Runtime) []engine.Step {
	list, remove := "docker ps --all --quiet --filter label=io.kubernetes.pod.uid", "docker rm --force --volumes"
	if found.Name != spec.DockerRuntime {
		tool := runtime.Crictl(&spec.Host{Machine: m, Runtime: found}, "30s")
		list, remove = tool+" pods --quiet", tool+" rmp --force"
	}
	// A runtime that is down keeps only the records of containers that have ended.
	list = "ids=$(timeout 60 " + list + " 2>/dev/null)\n"
	return []engine.Step{
		steps.Command{
			Summary: "remove Kubernetes' containers from " + found.Name,
			Unless:  engine.Command{Script: list + `[ -z "$ids" ]`},
			Run:     engine.Command{Script: list + `[ -z "$ids" ] || ` + remove + " $ids"},
		},
		runtime.RemovePodCgroups,
		steps.Purge{Paths: []string{"/var/lib/dockershim"}},
	}
}
