package addons

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

func hasChart(a addon.Addon) bool { return a.Chart != nil }

// installHelm returns the steps that give a control plane helm.
func installHelm(c *spec.Cluster, h *spec.Host) []engine.Step {
	d := artifact.Download(h, Of(c).Helm.Downloads[h.Name], h.Paths.Bin)
	return []engine.Step{d, d.Install()}
}

// helm is the program on one control plane.
type helm struct {
	*Installer
	h    *spec.Host
	host engine.Target
	// install is what the host still needs before it can run it.
	install []engine.Change
}

// helm returns helm on a control plane that is ready. Any will do, since the run has locked them all.
func (in *Installer) helm(ctx context.Context) (*helm, error) {
	h, host, err := in.plane(ctx)
	if err != nil {
		return nil, err
	}
	p, steps := &helm{Installer: in, h: h, host: host}, installHelm(in.Cluster, h)
	if missing, err := steps[len(steps)-1].Plan(ctx, host); err != nil || len(missing) == 0 {
		return p, err
	}
	p.install = []engine.Change{{Summary: fmt.Sprintf("install helm %s on %s", Of(in.Cluster).Helm.Version.Bare(), h.Name), Apply: func(ctx context.Context, _ engine.Target) error {
		in.installing.Lock()
		defer in.installing.Unlock()
		for _, step := range steps {
			changes, err := step.Plan(ctx, host)
			if err == nil {
				err = applyAll(ctx, host, changes)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}}
	return p, nil
}

func applyAll(ctx context.Context, host engine.Target, changes []engine.Change) error {
	for _, change := range changes {
		if err := change.Apply(ctx, host); err != nil {
			return err
		}
	}
	return nil
}

// command returns the command that runs helm in a directory in memory, with files and a kubeconfig that lasts an hour.
// Values may be secret, so they travel on the standard input. then is shell text to run there after it.
func (p *helm) command(release string, files map[string][]byte, then string, args ...string) (engine.Command, error) {
	client, err := p.CA.Issue(pki.Request{CommonName: "spray", Groups: []string{"system:masters"}, Validity: time.Hour})
	if err != nil {
		return engine.Command{}, err
	}
	config, err := pki.Kubeconfig{
		Cluster: p.Cluster.Name, Server: "https://" + layout.Loopback(p.Cluster.API.Port), User: "spray", CA: p.CA.Cert, Client: client,
	}.Marshal()
	if err != nil {
		return engine.Command{}, err
	}
	all := map[string][]byte{"kubeconfig": config}
	maps.Copy(all, files)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range all {
		if err := addFile(w, name, 0o600, content); err != nil {
			return engine.Command{}, err
		}
	}
	err = w.Close()
	cmd := engine.Sh(`set -e; d=$(mktemp -d %s); trap 'rm -rf "$d"' EXIT; trap 'exit 1' HUP TERM; exec 8<"$d"; flock 8; cd "$d"; tar -xmf -
http_proxy=%s https_proxy=%s no_proxy=%s KUBECONFIG=$d/kubeconfig HELM_CACHE_HOME=$d/cache HELM_DATA_HOME=$d/data HOME=/root %s `,
		workPrefix(release)+"XXXXXX", p.h.Proxy.HTTP, p.h.Proxy.HTTPS, p.h.Proxy.NoProxy, path.Join(p.h.Paths.Bin, Of(p.Cluster).Helm.Program))
	cmd.Script += engine.QuoteAll(args) + then
	cmd.Stdin = archive.Bytes()
	return cmd, err
}

func addFile(archive *tar.Writer, name string, mode int64, content []byte) error {
	err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))})
	if err == nil {
		_, err = archive.Write(content)
	}
	return err
}

func workPrefix(release string) string { return "/run/spray-helm." + release + "." }

// awaitEarlierRun waits for a helm that a killed run left at work on a release, and removes its directory.
func (p *helm) awaitEarlierRun(ctx context.Context, release string) error {
	cmd := engine.Sh(`for d in %s*; do [ ! -d "$d" ] || flock -n "$d" rm -rf "$d" || { echo it is still running; exit 1; }; done`, workPrefix(release))
	return engine.Await(ctx, "an earlier run's helm to end", spec.RolloutTimeout(p.Cluster), func(ctx context.Context) error {
		_, err := p.host.Run(ctx, cmd)
		return err
	})
}

// pull has helm fetch a chart from a registry, with the logins that root has on that control plane.
func (in *Installer) pull(ctx context.Context, ref string) ([]byte, error) {
	p, err := in.helm(ctx)
	if err != nil {
		return nil, err
	}
	if p.install != nil {
		return nil, fmt.Errorf("%w: helm, which pulls %s", engine.ErrPending, ref)
	}
	name := addon.ImageName(ref)
	args := []string{"pull", "oci://" + name, "--version", strings.ReplaceAll(ref[len(name)+1:], "_", "+")}
	if p.h.Downloads.SkipTLSVerify {
		args = append(args, "--insecure-skip-tls-verify")
	}
	if p.h.Proxy.CAFile != "" {
		args = append(args, "--ca-file", p.h.Proxy.CAFile)
	}
	cmd, err := p.command("", nil, " >&2; cat ./*.tgz", args...)
	if err != nil {
		return nil, err
	}
	chart, err := p.host.Query(ctx, cmd)
	return []byte(chart), err
}

var (
	helmOn = vars.Declare(spec.AddonVars, vars.Boolean, "helm_enabled", "false",
		"Install `helm` on the control planes. `helm_releases` works without this.")
	helmVersion = spec.DefaultVersion(vars.Declare(spec.AddonVars, vars.Version, "helm_version", "4.3.2",
		"The version of `helm` that installs Helm releases. A cluster that Kubespray built stays with Helm 3, at "+lastHelm3.Bare()+"."), nil)
	lastHelm3 = release.Version{Major: 3, Minor: 22, Patch: 1}
	helmURL   = vars.Declare(spec.DownloadVars, vars.WebURL, "get_helm_url", release.DefaultHelmURL, "The base URL of helm's download.")
	helmFile  = spec.DeclareDownload(spec.Pin{Variable: helmVersion}, "helm", "helm_archive_checksum", "helm_archive_checksums")
)

// HelmSettings describes helm on the control planes.
type HelmSettings struct {
	// Enabled installs it on all of them. Otherwise one gets it when a release first needs it.
	Enabled bool
	Version release.Version
	// Program is its name in Paths.Bin. Unless it is asked for, it leaves the name helm to the operator's own.
	Program   string
	Downloads map[string]spec.Download // by host
}

func readHelm(r *spec.Reader, hasReleases bool) HelmSettings {
	standard := vars.If(r.Seen.Defaults == spec.KeptDefaults, lastHelm3, helmVersion.Preset)
	standard = r.Source.Versions.Stock.AnyLine("helm", standard, func(v release.Version) bool { return v.AtLeast(3, 3) })
	helm := HelmSettings{Enabled: helmOn.Get(r), Version: helmVersion.Or(r, standard), Downloads: map[string]spec.Download{}}
	if !helm.Version.AtLeast(3, 3) {
		if helm.Enabled || hasReleases {
			r.Warn("is older than 3.3, so spray leaves the control planes' helm alone, and installs releases with its own", "remove it", helmVersion)
		}
		helm.Enabled, helm.Version = false, standard
	}
	helm.Program = vars.If(helm.Enabled, "helm", "spray-helm")
	file := helmFile
	file.Pin.Field = func(*release.Components) *release.Version { return &helm.Version }
	for _, h := range r.Hosts(spec.Machine.IsControlPlane) {
		arch := h.Arch()
		from := func(base string) release.Download {
			d := release.Sources{GetHelm: base}.Helm(helm.Version, arch)
			d.Members["linux-"+arch+"/helm"] = helm.Program
			return d
		}
		helm.Downloads[h.Name] = h.Download(file, helm.Version, arch, from(h.HideLogin(helmURL.Get(h))), from(helmURL.Preset))
	}
	return helm
}
