package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Foreign reports whether the host is part of a cluster, and spray has never written to it.
func (h *Host) Foreign() bool { return !h.Managed && (h.Joined || h.EtcdData) }

// Inherited reports whether the host runs the service from files that are not spray's.
func (h *Host) Inherited(service string) bool {
	if _, begun := h.Started[service]; begun {
		return false
	}
	switch service {
	case "kubelet":
		return h.Joined
	case "etcd":
		return h.EtcdData && (h.EtcdService || h.EtcdPod != nil)
	}
	return service == release.APIServer && h.APIServer != nil
}

// NotTakenOver reports whether any of the host's services is Inherited.
func (h *Host) NotTakenOver() bool {
	return h.Inherited("kubelet") || h.Inherited("etcd") || h.Inherited(release.APIServer)
}

// keptNames returns the names that the API server's certificate keeps: those on record, or before the takeover all that it has.
func (h *Host) keptNames(files map[string]engine.File) []string {
	if list, exists := files[layout.KeptNamesFile]; exists || h.Started[release.APIServer] {
		return strings.Fields(string(list.Content))
	}
	leaf, err := pki.Leaf(files[layout.KubePair(h.Paths, "apiserver").Cert].Content)
	if err != nil || h.APIServer == nil {
		return nil
	}
	return pki.RequestLike(leaf, 0).Names
}

// KeptNames returns the names that each reachable host's API server certificate keeps from another installer.
func (s *Survey) KeptNames() map[string][]string {
	names := map[string][]string{}
	for _, h := range s.Reachable(func(h *Host) bool { return len(h.certNames) > 0 }) {
		names[h.Name] = h.certNames
	}
	return names
}

// KeptFlags returns the file in layout.KeptDir for a program of the control plane.
func KeptFlags(program string) string { return layout.KeptDir + "/" + program + ".yaml" }

// Keep returns the step that stores a file of layout.KeptDir, or deletes it if nothing is kept.
func Keep(file steps.File) engine.Step {
	const header = "# Kept from the installer before spray. The inventory beats these settings. Delete one to get spray's default.\n"
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if len(file.Content) > 0 {
			record := file
			record.Content, record.Mode, record.Inherited = append([]byte(header), file.Content...), 0o600, true
			return record.Plan(ctx, host)
		}
		if found, err := host.Read(ctx, file.Path); err != nil || len(found) == 0 {
			return nil, err
		}
		return []engine.Change{steps.Run("remove "+file.Path, engine.Sh("rm -f %s", file.Path))}, nil
	})
}

// keptSources are the files that readKept needs, besides the kubelet's configuration.
var keptSources = []string{layout.KeptKubelet, layout.KeptContainerd, layout.KeptLimits, layout.KeptDocker, layout.ContainerdConfig, layout.ContainerdUnit,
	KeptFlags(release.APIServer), KeptFlags(release.ControllerManager), KeptFlags(release.Scheduler)}

// readKept fills in Kept, from the other installer's files while a service runs on those, and else from layout.KeptDir.
func (h *Host) readKept(files map[string]engine.File) error {
	damaged := func(file string, err error) error {
		return fmt.Errorf("%s is damaged (%w); correct it, or delete it to get spray's defaults", file, err)
	}
	theirs := func(service string) bool { _, begun := h.Started[service]; return !begun }
	kept := spec.Kept{Containerd: files[layout.KeptContainerd].Content, Limits: settings.FromLines(files[layout.KeptLimits].Content), Flags: map[string]settings.Map{}}
	if err := toml.Unmarshal(kept.Containerd, &struct{}{}); err != nil {
		return damaged(layout.KeptContainerd, err)
	}
	kept.DockerRecord = files[layout.KeptDocker].Content
	if yaml.UnmarshalStrict(kept.DockerRecord, new(spec.DockerRegistries)) != nil { // its error could quote a login
		return damaged(layout.KeptDocker, errors.New("it is not the YAML that spray wrote"))
	}
	if err := yaml.Unmarshal(files[layout.KeptKubelet].Content, &kept.Kubelet); err != nil {
		return damaged(layout.KeptKubelet, err)
	}
	if h.Inherited("kubelet") {
		kept.Kubelet = kubeletconfig.InForce(files[path.Join(h.Paths.Config, "kubelet-config.yaml")].Content, nil)
		kept.KubeletInForce = kubeletconfig.InForce(h.kubeletConfig, nil)
	}
	if h.Joined {
		kept.ResolvConf = cmp.Or(settings.FromYAML(h.kubeletConfig)["resolvConf"], facts.ResolvConf)
	}
	if _, foreign := h.ForeignRuntime(); h.Joined && !foreign {
		config := files[layout.ContainerdConfig].Content
		if kept.RunningContainerd = settings.FromTOML(config); theirs("containerd") {
			kept.Containerd, kept.Limits = config, settings.FromLines(files[layout.ContainerdUnit].Content)
		}
	}
	for program, running := range map[string]*corev1.Container{release.APIServer: h.APIServer, release.ControllerManager: h.ControllerManager, release.Scheduler: h.Scheduler} {
		record := files[KeptFlags(program)].Content
		if err := yaml.Unmarshal(record, &struct{}{}); err != nil {
			return damaged(KeptFlags(program), err)
		}
		kept.Flags[program] = settings.FromYAML(record)
		if running != nil && theirs(program) {
			kept.Flags[program] = settings.Map{}
			for name, value := range settings.FromFlags(slices.Concat(running.Command, running.Args)) {
				kept.Flags[program][strings.TrimLeft(name, "-")] = value
			}
		}
	}
	h.Kept = kept
	return nil
}

// observeKubeletFlags fills in ForeignFlags and KeptFlags. It lays foreign flags over the kubelet's
// configuration, since Kubespray up to 2.10 gives a kubelet only flags.
func (h *Host) observeKubeletFlags(ctx context.Context, env, kept []byte) error {
	next, _ := kubeletconfig.EnvFlags(string(env)) // the gate kubelet-flags reports a file that cannot be read
	// After a rollback the file is the other installer's again. spray never writes that flag.
	h.ForeignFlags = h.Inherited("kubelet") || !h.Started["kubelet"] && kubeletconfig.HasFlag(next, "bootstrap-kubeconfig")
	if !h.ForeignFlags {
		for line := range strings.Lines(string(kept)) {
			if line = strings.TrimSpace(line); strings.HasPrefix(line, "-") {
				h.KeptFlags = append(h.KeptFlags, line)
			}
		}
		return nil
	}
	cmdline, err := h.Target.Query(ctx, engine.Command{Script: kubeletconfig.ReadCommandLine + " || :"}) // it may have just ended
	if err != nil {
		return err
	}
	running := slices.DeleteFunc(kubeletconfig.ProcessFlags(cmdline), func(flag string) bool { return slices.Contains(next, flag) })
	h.KeptFlags = kubeletconfig.WithImplied(append(running, next...))

	// A flag whose field came in a later version would make a file that this kubelet does not understand. Most empty ones say nothing.
	inEveryVersion := slices.DeleteFunc(slices.Clone(h.KeptFlags), func(flag string) bool {
		info, _ := release.KubeletFlag(flag)
		span, _ := release.KubeletField(info.Field)
		return span.Added > 0 || strings.HasSuffix(flag, "=") && kubeletconfig.IsStock(flag)
	})
	h.kubeletConfig, err = kubeletconfig.InForce(h.kubeletConfig, inEveryVersion).YAML()
	return err
}

// versionsScript prints a line for each program, under the name of its download. A script, such as the
// one that starts etcd in Docker, is not asked. The large programs are asked only before a takeover.
const versionsScript = `cd %s || exit 0; all=%s
ask() { name=$1; shift; [ ! -x "$1" ] || [ "$(head -c 2 "$1")" = '#!' ] || echo "$name" $("$@" 2>&1 < /dev/null | head -n 1); }
ask runc ./runc --version; ask crictl ./crictl --version; ask cni /opt/cni/bin/bridge
ask crun ./crun --version; ask runsc ./runsc --version
[ -n "$all" ] || exit 0
ask containerd ./containerd --version; ETCD_UNSUPPORTED_ARCH=arm64; export ETCD_UNSUPPORTED_ARCH; ask etcd ./etcd --version
ask kubelet ./kubelet --version; ask kubeadm ./kubeadm version --output short; ask kubectl ./kubectl version --client`

var (
	versionNumber  = regexp.MustCompile(`\d+\.\d+\.\d+`)
	runtimeVersion = regexp.MustCompile(`^(crun|runsc) version (?:release-)?([\w.+~-]+)`)
)

// observePrograms finds the versions of the programs and images on a host that another installer built.
func (h *Host) observePrograms(ctx context.Context) error {
	if !h.TakenOver && !h.NotTakenOver() {
		return nil
	}
	var g errgroup.Group
	g.Go(func() error {
		manifest := path.Join(h.Paths.Manifests, "nginx-proxy.yml")
		files, err := h.Target.Read(ctx, manifest)
		if proxy := container(files, manifest); proxy != nil {
			h.Kept.Nginx = imageTag(proxy.Image)
		}
		return err
	})
	out, err := h.Target.Query(ctx, engine.Sh(versionsScript, h.Paths.Bin, vars.If(h.NotTakenOver(), "yes", "")))
	if readErr := g.Wait(); readErr != nil {
		return readErr
	}
	h.Kept.Programs, h.Kept.Pause = map[string]release.Version{}, imageTag(h.Kept.RunningContainerd.Ending(".sandbox_image", ".pinned_images.sandbox"))
	h.Kept.Runtimes = map[string]string{}
	for line := range strings.Lines(out) {
		name, said, _ := strings.Cut(line, " ")
		if m := runtimeVersion.FindStringSubmatch(said); m != nil {
			h.Kept.Runtimes[name] = m[2]
		} else if v, err := release.ParseVersion(versionNumber.FindString(said)); err == nil {
			h.Kept.Programs[name] = v
		}
	}
	return err
}

// imageTag returns the tag of an image's name, or nothing.
func imageTag(image string) string {
	image, _, _ = strings.Cut(path.Base(cmp.Or(image, "/")), "@")
	_, tag, _ := strings.Cut(image, ":")
	return tag
}
