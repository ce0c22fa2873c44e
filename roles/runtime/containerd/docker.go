package containerd

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const dockerHelp = " In a cluster that runs or ran on Docker, every node's containerd gets them. spray does not configure Docker itself."

var (
	dockerMirrors = vars.Declare(spec.ContainerdVars, vars.ListOf("a list of URLs", registryURL), "docker_registry_mirrors", "", "The mirrors of Docker Hub."+dockerHelp)
	// A range of addresses is no registry's name. A node that moves keeps the registries that it uses in one.
	dockerInsecure = vars.Declare(spec.ContainerdVars, vars.Words, "docker_insecure_registries", "",
		"The registries that are used without TLS verification, or else without TLS."+dockerHelp)
)

// readDocker returns the settings that h's containerd takes from Docker, and the record of those that only the host can tell.
func readDocker(h spec.HostReader, c *spec.Cluster) (all spec.DockerRegistries, record []byte) {
	var given spec.DockerRegistries
	for _, url := range dockerMirrors.Get(h) {
		given.Mirrors = append(given.Mirrors, strings.TrimRight(url, "/"))
	}
	for _, entry := range dockerInsecure.Get(h) {
		if _, err := netip.ParsePrefix(entry); err != nil {
			given.Insecure = append(given.Insecure, hostOf(entry))
		}
	}
	hadDocker := func(host *spec.Host) bool {
		return len(h.Seen.Kept[host.Name].DockerRecord) > 0 ||
			slices.ContainsFunc(h.Seen.Runtimes[host.Name], func(r spec.Runtime) bool { return r.InUse && r.Name == spec.DockerRuntime })
	}
	switch has := h.Seen.Kept[h.Name]; {
	case h.Runtime.FromDocker():
		all = has.Docker.DockerRegistries
	case len(has.DockerRecord) > 0:
		_ = yaml.Unmarshal(has.DockerRecord, &all) // the survey has checked it
	case slices.ContainsFunc(c.ControlPlanes(), hadDocker):
		return given, nil
	default:
		return all, nil
	}
	all.Mirrors, all.Insecure = without(all.Mirrors, given.Mirrors), without(all.Insecure, given.Insecure)
	record, _ = yaml.Marshal(all) // it holds only text
	all.Mirrors, all.Insecure = append(given.Mirrors, all.Mirrors...), append(given.Insecure, all.Insecure...)
	for _, l := range all.Logins {
		pair, _ := base64.StdEncoding.DecodeString(h.Hide(l.Auth))
		_, password, _ := strings.Cut(string(pair), ":")
		h.Hide(password)
	}
	return all, record
}

func without(list, gone []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(gone, item) })
}

// dockerRegistries returns Docker's settings as containerd's. A registry that is among those given keeps only its settings there,
// but Docker Hub gains the mirrors.
func dockerRegistries(docker spec.DockerRegistries, given []spec.Registry) (all []spec.Registry) {
	mirror := func(url string) spec.Mirror {
		m := spec.Mirror{Host: url, Capabilities: []string{"pull", "resolve"}}
		if strings.HasPrefix(url, "http:") {
			return m
		}
		m.SkipVerify = slices.Contains(docker.Insecure, hostOf(url))
		for _, files := range docker.Certificates {
			if files.Registry == hostOf(url) {
				m.CA, m.Client = files.CA, files.Client
			}
		}
		return m
	}
	for _, url := range docker.Mirrors {
		all = append(all, spec.Registry{Prefix: "docker.io", Mirrors: []spec.Mirror{mirror(url)}})
	}
	names := slices.Clone(docker.Insecure)
	for _, files := range docker.Certificates {
		names = append(names, files.Registry)
	}
	for _, name := range vars.SortedSet(names) {
		parsed, err := registryName.Parse(vars.ValueOf(name))
		if err != nil || parsed != name || name == "_default" || loginHost(name) == hubHost || slices.ContainsFunc(given, func(r spec.Registry) bool { return r.Prefix == name }) {
			continue
		}
		registry := spec.Registry{Prefix: name, Mirrors: []spec.Mirror{mirror("https://" + name)}}
		if slices.Contains(docker.Insecure, name) {
			registry.Mirrors = append(registry.Mirrors, mirror("http://"+name))
		}
		all = append(all, registry)
	}
	return all
}

// withDockerLogins adds Docker's logins for the registries that the inventory has none for.
func withDockerLogins(given []spec.Login, docker spec.DockerRegistries) []spec.Login {
	all := slices.Clone(given)
	for _, l := range docker.Logins {
		if !slices.ContainsFunc(all, func(has spec.Login) bool { return loginHost(has.Registry) == loginHost(l.Registry) }) {
			all = append(all, spec.Login{Registry: l.Registry, Auth: l.Auth})
		}
	}
	return all
}

// healthyBesideDocker checks a containerd that Docker may run on too. With Docker's own settings it need only serve Docker, so a
// change to spray's that fails is rolled back.
func healthyBesideDocker(ctx context.Context, host engine.Observer, h *spec.Host) error {
	files, err := host.Read(ctx, configFile)
	if err == nil && bytes.HasPrefix(files[configFile].Content, []byte(header)) {
		err = healthy(ctx, host, h)
	}
	if err != nil {
		return err
	}
	if _, err := host.Query(ctx, engine.Command{Script: "timeout 4 docker info >/dev/null"}); err != nil {
		return fmt.Errorf("the host's Docker does not answer: %w", err)
	}
	return nil
}
