// Package drift finds what bears on a service besides the files that spray writes for it:
// the files that its flags name, its unit's drop-ins, and how its process was really started.
package drift

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/spec"
)

// notReadAtStart matches the flags whose file the program writes, and the one that a kubelet reads anew for each pod.
var notReadAtStart = regexp.MustCompile(`(^|-)(log|lock|write)(-|$)|^resolv-conf$`)

// Named returns the paths that a program reads by these flags, each "--name=value" or an environment's "NAME=value".
func Named(flags []string) (paths []string) {
	for i, flag := range flags {
		name, value, joined := strings.Cut(flag, "=")
		if !joined && strings.HasPrefix(name, "-") && i+1 < len(flags) {
			value = flags[i+1]
		}
		if notReadAtStart.MatchString(strings.ToLower(strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"))) {
			continue
		}
		if strings.HasSuffix(name, "tls-sni-cert-key") { // "CERT,KEY:NAMES"
			value, _, _ = strings.Cut(value, ":")
		}
		for item := range strings.SplitSeq(value, ",") {
			if path.IsAbs(item) && !strings.Contains(item, "\n") {
				paths = append(paths, path.Clean(item))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Flags returns settings in the form that Named takes.
func Flags(settings map[string]string) (flags []string) {
	for name, value := range settings {
		flags = append(flags, name+"="+value)
	}
	return flags
}

// Below returns a file's path within dir, which is empty for dir itself, and whether it is there.
func Below(file, dir string) (rest string, found bool) {
	rest, found = strings.CutPrefix(file, strings.TrimSuffix(path.Clean(dir), "/"))
	return rest, found && (rest == "" || rest[0] == '/')
}

// OnHost returns where a container's file lies on the host, by the innermost of the volumes that holds it.
func OnHost(file string, volumes []spec.Volume) (onHost string, mounted bool) {
	shortest := len(file) + 1
	for _, v := range volumes {
		if rest, found := Below(file, v.MountPath); found && len(rest) < shortest {
			onHost, mounted, shortest = path.Join(v.HostPath, rest), v.HostPath != "", len(rest)
		}
	}
	return onHost, mounted
}

// Hooked returns those files of h's install hooks that a service reads.
func Hooked(c *spec.Cluster, h *spec.Host, reads func(file string) bool) (files steps.Files) {
	for _, hook := range slices.Concat(c.Hooks[h.Name].BeforeInstall, c.Hooks[h.Name].AfterInstall) {
		if f := hook.File; f.Path != "" && reads(path.Clean(f.Path)) {
			files = append(files, steps.File{Path: path.Clean(f.Path), Content: f.Content, Secret: f.Secret, Mode: hook.Mode, MayHoldSecrets: true})
		}
	}
	return files
}

// UnitInputs returns the inputs of a unit whose settings name those paths. The hooks' drop-ins for it are among them.
func UnitInputs(c *spec.Cluster, h *spec.Host, unit steps.Unit, named []string) steps.Inputs {
	return steps.Inputs{Paths: named, Files: Hooked(c, h, func(file string) bool {
		return slices.Contains(named, file) || isDropIn(file, unit)
	})}
}

// Reasons words the result of steps.Inputs.Changed as the effects of a restart.
func Reasons(service string, changed []string) (reasons []string) {
	for _, file := range changed {
		reasons = append(reasons, service+": reads "+file+", which has changed")
	}
	return reasons
}
