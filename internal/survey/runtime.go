package survey

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

// kubeletRuntime returns the runtime that a kubelet's files name, so that one that is down is known too.
func kubeletRuntime(env, config []byte) spec.Runtime {
	var fields struct {
		Endpoint     string `json:"containerRuntimeEndpoint"`
		CgroupDriver string `json:"cgroupDriver"`
	}
	_ = yaml.Unmarshal(config, &fields) // what cannot be read stays unknown
	flags := map[string]string{}
	for _, m := range envFlag.FindAllSubmatch(envComment.ReplaceAll(env, nil), -1) {
		flags[string(m[1])] = string(m[2])
	}
	r := spec.Runtime{
		Name: spec.ContainerdRuntime, InUse: true,
		Endpoint:     cmp.Or(flags["container-runtime-endpoint"], fields.Endpoint),
		CgroupDriver: cmp.Or(flags["cgroup-driver"], fields.CgroupDriver),
	}
	if strings.HasPrefix(r.Endpoint, "/") {
		r.Endpoint = "unix://" + r.Endpoint
	}
	switch {
	case strings.Contains(r.Endpoint, "crio"):
		r.Name = spec.CRIORuntime
	case strings.Contains(r.Endpoint, "cri-dockerd"):
		r.Name = spec.DockerRuntime
	case strings.Contains(r.Endpoint, "dockershim"), r.Endpoint == "" && flags["network-plugin"] != "":
		r.Name, r.Endpoint, r.CgroupDriver = spec.DockerRuntime, "", cmp.Or(r.CgroupDriver, "cgroupfs")
	}
	for name, endpoint := range spec.InstalledRuntimes {
		if r.Endpoint == endpoint {
			r.Name = name
		}
	}
	return r
}

// lastGood returns what a service's file held when that last ran well. So a node is on Docker until its move is confirmed.
func lastGood(files map[string]engine.File, file string) []byte {
	if good, unconfirmed := files[steps.LastGood(file)]; unconfirmed {
		return good.Content
	}
	return files[file].Content
}

var (
	envFlag    = regexp.MustCompile(`--(container-runtime-endpoint|cgroup-driver|network-plugin)[= ]["']?([^\s"'\\]+)`)
	envComment = regexp.MustCompile(`(?m)^\s*[#;].*$`)
)

// detectRuntimes returns the CRI-O and Docker that a host runs before it joins, the best endpoint of each first.
func (h *Host) detectRuntimes(ctx context.Context) (found []spec.Runtime, err error) {
	out, err := h.Target.Query(ctx, engine.Command{Script: `
[ ! -S /var/run/crio/crio.sock ] || echo crio systemd unix:///var/run/crio/crio.sock
if [ -S /var/run/docker.sock ] && driver=$(timeout 10 docker info --format '{{.CgroupDriver}}' 2>/dev/null) && [ -n "$driver" ]; then
	[ ! -S /var/run/cri-dockerd.sock ] || echo docker "$driver" unix:///var/run/cri-dockerd.sock
	echo docker "$driver"
fi`})
	for line := range strings.Lines(out) {
		if f := append(strings.Fields(line), ""); len(f) > 2 {
			found = append(found, spec.Runtime{Name: f[0], CgroupDriver: f[1], Endpoint: f[2]})
		}
	}
	return found, err
}

// ForeignRuntime returns the Docker or CRI-O that the host's kubelet uses, if it does.
func (h *Host) ForeignRuntime() (spec.Runtime, bool) {
	if len(h.Runtimes) == 0 || !h.Runtimes[0].InUse {
		return spec.Runtime{}, false
	}
	return h.Runtimes[0], h.Runtimes[0].Foreign()
}

// Runtime returns the runtime that the host's kubelet uses, else the best that the host runs, else containerd.
func (h *Host) Runtime() spec.Runtime {
	if len(h.Runtimes) == 0 {
		return spec.Runtime{Name: spec.ContainerdRuntime}
	}
	return h.Runtimes[0]
}
