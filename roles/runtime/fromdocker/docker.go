// Package fromdocker moves nodes from Docker to containerd, in place. Docker itself stays, with all that is not Kubernetes'.
package fromdocker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Docker is what a node's Docker runs with.
type Docker struct {
	spec.Docker
	DefaultRuntime, DataDir string
	Proxied                 bool
	// Ranges are the ranges of addresses in which it takes any registry as insecure.
	Ranges []netip.Prefix
	// HeldElsewhere names the registries whose logins a credential helper has, or that have a token.
	HeldElsewhere []string
	// Others are the running containers that are no pod's.
	Others []string
}

const certsDir = "/etc/docker/certs.d"

// loginFiles are where the kubelet and root's docker find logins. The first that has a registry's counts.
var loginFiles = []string{"/var/lib/kubelet/config.json", "/root/.docker/config.json", "/.docker/config.json"}

// Read asks a host's Docker for its settings. That covers its flags and daemon.json alike.
func Read(ctx context.Context, host engine.Observer) (*Docker, error) {
	out, err := host.Query(ctx, engine.Sh(`set -e
timeout 30 docker info --format '{{json .}}'; printf '\0'
timeout 60 docker images --format '{{.Repository}}'; printf '\0'
timeout 30 docker ps --format '{{.Names}} {{.Label "io.kubernetes.pod.uid"}}'; printf '\0'
for f in %s/*/*; do [ ! -f "$f" ] || echo "$f"; done
for f in `+engine.QuoteAll(loginFiles)+`; do printf '\0'; [ ! -f "$f" ] || cat "$f"; done`, certsDir))
	if failed, ok := errors.AsType[*engine.ExitError](err); ok {
		return nil, fmt.Errorf("its Docker does not answer: %s", strings.TrimSpace(failed.Stderr)) // its output may hold logins
	} else if err != nil {
		return nil, err
	}
	parts := strings.Split(out, "\x00")
	if len(parts) != 4+len(loginFiles) {
		return nil, fmt.Errorf("one of %s is not text", strings.Join(loginFiles, ", "))
	}
	d, err := parseInfo(parts[0])
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(parts[2]) {
		if words := strings.Fields(line); len(words) == 1 {
			d.Others = append(d.Others, words[0])
		}
	}
	d.Certificates = certificates(strings.Split(parts[3], "\n"))
	for _, file := range parts[4:] {
		d.addLogins(file)
	}
	inRanges, err := d.inRanges(ctx, host, strings.Fields(parts[1]))
	d.Insecure = vars.SortedSet(append(d.Insecure, inRanges...))
	return d, err
}

func parseInfo(text string) (*Docker, error) {
	var info struct {
		ServerVersion, DefaultRuntime, DockerRootDir string
		HTTPProxy, HTTPSProxy                        string
		RegistryConfig                               struct {
			InsecureRegistryCIDRs, Mirrors []string
			IndexConfigs                   map[string]struct{ Secure bool }
		}
	}
	if err := json.Unmarshal([]byte(text), &info); err != nil || info.ServerVersion == "" {
		return nil, fmt.Errorf("`docker info` does not describe its daemon: %v", err)
	}
	d := &Docker{DefaultRuntime: info.DefaultRuntime, DataDir: info.DockerRootDir, Proxied: info.HTTPProxy+info.HTTPSProxy != ""}
	version, _ := release.ParseVersion(info.ServerVersion) // a build without a number counts as old
	d.OpenPorts = version.AtLeast(20, 10)
	for _, url := range info.RegistryConfig.Mirrors {
		d.Mirrors = append(d.Mirrors, strings.TrimRight(url, "/"))
	}
	for name, index := range info.RegistryConfig.IndexConfigs {
		if !index.Secure {
			d.Insecure = append(d.Insecure, name)
		}
	}
	for _, written := range info.RegistryConfig.InsecureRegistryCIDRs {
		// containerd makes the same exception for the loopback address.
		if p, err := netip.ParsePrefix(written); err == nil && !p.Addr().IsLoopback() {
			d.Ranges = append(d.Ranges, p)
		}
	}
	return d, nil
}

// certificates sorts the files of certsDir by registry, as Docker reads them.
func certificates(files []string) (all []spec.DockerCertificates) {
	for _, file := range files {
		name, ext := path.Base(path.Dir(file)), path.Ext(file)
		if ext != ".crt" && ext != ".cert" {
			continue
		}
		if len(all) == 0 || all[len(all)-1].Registry != name {
			all = append(all, spec.DockerCertificates{Registry: name})
		}
		if last := &all[len(all)-1]; ext == ".crt" {
			last.CA = append(last.CA, file)
		} else {
			last.Client = append(last.Client, []string{file, strings.TrimSuffix(file, ext) + ".key"})
		}
	}
	return all
}

// addLogins adds those of a config.json. One that cannot be read gave Docker none either.
func (d *Docker) addLogins(content string) {
	var config struct {
		Auths       map[string]struct{ Auth, Username, Password, IdentityToken string }
		CredHelpers map[string]string
	}
	if json.Unmarshal([]byte(content), &config) != nil {
		return
	}
	for _, address := range slices.Sorted(maps.Keys(config.Auths)) {
		entry, name := config.Auths[address], registryOf(address)
		if entry.Auth == "" && entry.Password != "" {
			entry.Auth = base64.StdEncoding.EncodeToString([]byte(entry.Username + ":" + entry.Password))
		}
		pair, err := base64.StdEncoding.DecodeString(entry.Auth)
		switch {
		case slices.ContainsFunc(d.Logins, func(l spec.DockerLogin) bool { return l.Registry == name }):
		case err != nil || !strings.Contains(string(pair), ":") || entry.IdentityToken != "":
			d.HeldElsewhere = append(d.HeldElsewhere, name)
		default:
			d.Logins = append(d.Logins, spec.DockerLogin{Registry: name, Auth: entry.Auth})
		}
	}
	d.HeldElsewhere = vars.SortedSet(slices.AppendSeq(d.HeldElsewhere, maps.Keys(config.CredHelpers)))
}

// registryOf returns the host and port of a URL, or of an image's name that has a registry.
func registryOf(address string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
	return name
}

// inRanges returns the registries that Docker uses, and that resolve to an address in one of its insecure ranges.
// containerd knows registries only by name.
func (d *Docker) inRanges(ctx context.Context, host engine.Observer, repositories []string) (found []string, _ error) {
	var names []string
	for _, address := range slices.Concat(repositories, d.Mirrors) {
		if name := registryOf(address); strings.Contains(address, "/") && strings.ContainsAny(name, ".:") {
			names = append(names, name)
		}
	}
	if len(d.Ranges) == 0 || len(names) == 0 {
		return nil, nil
	}
	script := "look() { echo \"$1\" \"$2\" $(timeout 10 getent ahosts \"$2\"); }\n"
	for _, name := range vars.SortedSet(names) {
		bare, _, err := net.SplitHostPort(name)
		script += engine.Sh("look %s %s\n", name, vars.If(err == nil, bare, name)).Script
	}
	out, err := host.Query(ctx, engine.Command{Script: script})
	for line := range strings.Lines(out) {
		words := strings.Fields(line)
		if slices.ContainsFunc(words, func(word string) bool {
			address, err := netip.ParseAddr(word)
			return err == nil && slices.ContainsFunc(d.Ranges, func(p netip.Prefix) bool { return p.Contains(address) })
		}) {
			found = append(found, words[0])
		}
	}
	return found, err
}
