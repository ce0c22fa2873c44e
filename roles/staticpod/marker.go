package staticpod

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// markerPrefix begins the name of an empty directory in the pod's container, which ends in a digest
// of the manifest and the pod's files. So the kubelet replaces the pod when a file changes, and
// /proc shows what is really running, with any runtime and with the API down. A variable would
// not do: nginx overwrites its environment.
const markerPrefix = "/.spray-v1-"

const (
	// ReceiptDir has a file for each pod that the host itself has restarted, and seen come up, on renewed
	// certificates. It is the output of sha256sum for the manifest and those certificates.
	ReceiptDir = steps.StateDir + "/renewed"
	// MarkerPattern finds the marker in a manifest, for grep too.
	MarkerPattern = `/\.spray-v1-[0-9a-f]*`
)

var anyMarker = regexp.MustCompile(MarkerPattern)

// inputs returns the host's files that the container's flags name, and the hooks' files for it.
func (p Pod) inputs() steps.Inputs {
	container := p.Manifest.Spec.Containers[0]
	var volumes []spec.Volume
	for _, mount := range container.VolumeMounts {
		mounted := spec.Volume{MountPath: mount.MountPath}
		for _, v := range p.Manifest.Spec.Volumes {
			if v.Name == mount.Name && v.HostPath != nil {
				mounted.HostPath = v.HostPath.Path + "/" + mount.SubPath
			}
		}
		volumes = append(volumes, mounted)
	}
	in := steps.Inputs{Files: p.Hooked}
	for _, file := range drift.Named(slices.Concat(container.Command, container.Args)) {
		if onHost, mounted := drift.OnHost(file, volumes); mounted {
			in.Paths = append(in.Paths, onHost)
		}
	}
	return in.Except(p.Files)
}

// marker returns the pod's marker, and the inputs that have changed. It begins with base, the digest of the
// pod's own files. The rest stays as the host has it until an input changes, which thus makes a new pod.
func (p Pod) marker(ctx context.Context, host engine.Observer, base string, in steps.Inputs) (marker string, changed []string, err error) {
	if in.Empty() {
		return base, nil, nil
	}
	var checking errgroup.Group
	checking.Go(func() (err error) {
		changed, err = in.Changed(ctx, host, p.Manifest.Name, engine.Sh(
			`m=$(grep -so %s %s) && for d in /proc/[0-9]*; do [ ! -d "$d/root$m" ] || echo "${d##*/}"; done`, MarkerPattern, p.Path))
		return err
	})
	live, readErr := host.Read(ctx, p.Path)
	if err := checking.Wait(); err != nil {
		return "", nil, err
	}
	switch has := string(anyMarker.Find(live[p.Path].Content)); {
	case !strings.HasPrefix(has, base):
		return base, changed, readErr
	case len(changed) > 0:
		return base + layout.Digest(has), changed, readErr
	default:
		return has, nil, readErr
	}
}

// renewed reports whether the pod runs as manifest says, but for the marker, which is older than its
// certificates. The changes are then at most a wait. What cannot be read is left to the caller's own plan.
func (p Pod) renewed(ctx context.Context, host engine.Observer, manifest []byte) ([]engine.Change, bool) {
	name := p.Manifest.Name
	receipt, started := path.Join(ReceiptDir, name), path.Join(steps.StartedDir, name)
	live, err := host.Read(ctx, receipt, started, p.Path)
	if err != nil || len(live[receipt].Content) == 0 || len(live[started].Content) == 0 {
		return nil, false
	}
	marker := anyMarker.Find(live[p.Path].Content)
	files := append(slices.Clone(p.Files), steps.File{Path: p.Path, Content: anyMarker.ReplaceAllLiteral(manifest, marker), Mode: 0o600})
	if !receiptMatches(live[receipt].Content, files) {
		return nil, false
	}
	if writes, err := files.Plan(ctx, host); err != nil || len(writes) > 0 {
		return nil, false
	}
	if status, err := (&process{pod: name, port: p.Port, marker: string(marker)}).Status(ctx, host); err != nil || !status.Current {
		return nil, false
	}
	waits, err := engine.Until(name, p.Timeout, p.Healthy).Plan(ctx, host)
	return waits, err == nil
}

// receiptMatches reports whether every line of the receipt is true of one of the files.
func receiptMatches(receipt []byte, files steps.Files) bool {
	for line := range bytes.Lines(receipt) {
		if !slices.ContainsFunc(files, func(f steps.File) bool {
			return strings.TrimSuffix(string(line), "\n") == fmt.Sprintf("%x  %s", sha256.Sum256(f.Content), f.Path)
		}) {
			return false
		}
	}
	return true
}

// manifestFile returns the pod's file, with the changed inputs among its effects.
// Its diff and its effects ignore the marker, which differs on every host.
func (p Pod) manifestFile(manifest []byte, changed []string) steps.File {
	name := p.Manifest.Name
	return steps.File{
		Path: p.Path, Content: manifest, Mode: 0o600,
		View: func(content []byte) []byte {
			return anyMarker.ReplaceAllLiteral(kube.SortedYAML(content), []byte(markerPrefix+"DIGEST"))
		},
		Effects: func(old []byte) []string {
			return append(settings.Changes(name, podSettings(old), podSettings(manifest)), drift.Reasons(name, changed)...)
		},
	}
}

func podSettings(manifest []byte) settings.Map {
	var pod corev1.Pod
	_ = yaml.Unmarshal(manifest, &pod) // a damaged one counts as far as it can be read
	return settings.FromPod(pod.Spec).Without("mount " + markerPrefix)
}
