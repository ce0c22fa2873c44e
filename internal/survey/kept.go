package survey

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// KeptFlags is the file in KeptDir for a program of the control plane.
func KeptFlags(program string) string { return layout.KeptDir + "/" + program + ".yaml" }

// Keep returns the step that stores a file of KeptDir, or deletes it if nothing is kept.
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
func keptSources() []string {
	return []string{layout.KeptKubelet, layout.KeptContainerd, layout.KeptLimits, layout.ContainerdConfig, layout.ContainerdUnit,
		KeptFlags(release.APIServer), KeptFlags(release.ControllerManager), KeptFlags(release.Scheduler)}
}

// readKept takes each service's settings from the other installer's files while it runs on those, and else from KeptDir.
func (h *Host) readKept(files map[string]engine.File) error {
	damaged := func(file string, err error) error {
		return fmt.Errorf("%s is damaged (%w); correct it, or delete it to get spray's defaults", file, err)
	}
	theirs := func(service string) bool { _, begun := h.Started[service]; return !begun }
	kept := spec.Kept{Containerd: files[layout.KeptContainerd].Content, Limits: settings.FromLines(files[layout.KeptLimits].Content), Flags: map[string]settings.Map{}}
	if err := toml.Unmarshal(kept.Containerd, &struct{}{}); err != nil {
		return damaged(layout.KeptContainerd, err)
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

// imageTag returns the tag of an image's name, or nothing.
func imageTag(image string) string {
	image, _, _ = strings.Cut(path.Base(cmp.Or(image, "/")), "@")
	_, tag, _ := strings.Cut(image, ":")
	return tag
}
