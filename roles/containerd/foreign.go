package containerd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
)

// foreignSteps leave a Docker or CRI-O as it is, and only add what the cluster needs beside it.
func foreignSteps(h *spec.Host) []engine.Step {
	var programs steps.Group
	for _, d := range Downloads(h) {
		programs = append(programs, d.Install())
	}
	ask := engine.Command{Script: Crictl(h, "3s") + " version"}
	if h.Runtime.Dockershim() {
		ask.Script = "timeout 10 docker version"
	}
	return []engine.Step{programs, engine.Until(h.Runtime.Name+" to answer", 30*time.Second, func(ctx context.Context, host engine.Observer) error {
		if _, err := host.Query(ctx, ask); err != nil {
			return fmt.Errorf("%w; spray does not manage it: see `systemctl status %s`", err, h.Runtime.Name)
		}
		return nil
	})}
}

// dockerImages is listImages for a Docker without a CRI of its own.
func dockerImages(ctx context.Context, host engine.Observer) (map[string]bool, error) {
	out, err := host.Query(ctx, engine.Command{Script: `timeout 60 docker images --digests --format '{{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}'`})
	present := map[string]bool{}
	for _, name := range strings.Fields(out) {
		present[bundle.Canonical(name)] = true
	}
	return present, err
}

// pullCommand makes the runtime pull an image, with its own mirrors and logins.
func pullCommand(h *spec.Host, image string) engine.Command {
	if h.Runtime.Dockershim() {
		return engine.Sh("docker pull %s", image)
	}
	return engine.Command{Script: Crictl(h, "30s") + " pull " + engine.Quote(image)}
}

// ForeignTeardown is Teardown for a Docker or CRI-O, which stays, with its images and others' containers.
func ForeignTeardown(m spec.Machine, runtime spec.Runtime) []engine.Step {
	list, remove := "docker ps --all --quiet --filter label=io.kubernetes.pod.uid", "docker rm --force --volumes"
	if runtime.Name != spec.DockerRuntime {
		tool := Crictl(&spec.Host{Machine: m, Runtime: runtime}, "30s")
		list, remove = tool+" pods --quiet", tool+" rmp --force"
	}
	// A runtime that is down keeps only the records of containers that have ended.
	list = "ids=$(timeout 60 " + list + " 2>/dev/null)\n"
	return []engine.Step{
		steps.Command{
			Summary: "remove Kubernetes' containers from " + runtime.Name,
			Unless:  engine.Command{Script: list + `[ -z "$ids" ]`},
			Run:     engine.Command{Script: list + `[ -z "$ids" ] || ` + remove + " $ids"},
		},
		podCgroups,
		steps.Purge{Paths: []string{"/var/lib/dockershim"}},
	}
}
