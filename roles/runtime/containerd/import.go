package containerd

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/runtime"
)

const (
	// pinLabel keeps the kubelet from collecting an image, which it could not pull again.
	pinLabel = "io.cri-containerd.pinned"
	// ownPin marks the pins that are spray's to lift.
	ownPin = "v1.spray/pinned"
)

// imageImport is the step that runtime.Pull returns for a host with a supply.
type imageImport struct {
	h     *spec.Host
	names []string
}

func newImport(h *spec.Host, images ...string) engine.Step {
	return imageImport{h, canonicalSet(images)}
}

func canonicalSet(images []string) (names []string) {
	for _, image := range images {
		names = append(names, bundle.Canonical(image))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func ctr(h *spec.Host, args ...string) string {
	return engine.QuoteAll(append([]string{path.Join(h.Paths.Bin, "ctr"), "--address", socket, "--namespace", "k8s.io"}, args...))
}

func pinnedBySpray(ctx context.Context, host engine.Observer, h *spec.Host) ([]string, error) {
	out, err := host.Query(ctx, engine.Command{Script: ctr(h, "images", "list", "--quiet", `labels."`+ownPin+`"==true`)})
	return strings.Fields(out), err
}

func (i imageImport) missing(present map[string]bool) []string {
	return slices.DeleteFunc(slices.Clone(i.names), func(name string) bool { return present[name] })
}

// Plan implements engine.Step. The pin comes last, so an import that was cut is not taken for done.
func (i imageImport) Plan(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
	if len(i.names) == 0 {
		return nil, nil
	}
	present, err := runtime.ListImages(ctx, host, i.h)
	if err != nil {
		return nil, err
	}
	pinned, err := pinnedBySpray(ctx, host, i.h)
	if err != nil {
		return nil, err
	}
	missing := i.missing(present)
	unpinned := slices.DeleteFunc(slices.Clone(i.names), func(name string) bool { return present[name] && slices.Contains(pinned, name) })
	if len(unpinned) == 0 {
		return nil, nil
	}
	pin := steps.Run("pin "+strings.Join(unpinned, ", "), label(i.h, unpinned, pinLabel+"=pinned", ownPin+"=true"))
	if len(missing) > 0 {
		pin.Kind = engine.Bookkeeping
		changes = append(changes, engine.Change{Summary: "send " + strings.Join(missing, ", "), Apply: imageImport{i.h, missing}.send})
	}
	return append(changes, pin), nil
}

func label(h *spec.Host, names []string, labels ...string) engine.Command {
	script := "set -e\n"
	for _, name := range names {
		script += ctr(h, append([]string{"images", "label", name}, labels...)...) + "\n"
	}
	return engine.Command{Script: script}
}

// Available checks that the supply has the images that the host lacks.
func (i imageImport) Available(ctx context.Context, host engine.Observer) error {
	present, err := runtime.ListImages(ctx, host, i.h)
	if err != nil && !errors.Is(err, engine.ErrPending) {
		return err
	}
	var problems []error
	for _, name := range i.missing(present) {
		problems = append(problems, i.h.Downloads.Supply.HasImage(ctx, i.h, name))
	}
	return errors.Join(problems...)
}

// send brings the layers that the host lacks as one archive, and has containerd import it.
func (i imageImport) send(ctx context.Context, host engine.Target) error {
	from, images := i.h.Downloads.Supply, make([]bundle.Image, len(i.names))
	var g errgroup.Group
	for n, name := range i.names {
		g.Go(func() (err error) { images[n], err = from.Image(ctx, i.h, name); return err })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	stored, err := host.Query(ctx, engine.Command{Script: ctr(i.h, "content", "list", "--quiet")})
	if err != nil {
		return err
	}
	has := map[string]bool{}
	for digest := range strings.FieldsSeq(stored) {
		has[digest] = true
	}
	archive, err := bundle.ForImport(images, has, from.Open)
	if err != nil {
		return err
	}
	file, err := steps.Parcel{Name: "the images", Key: "images-" + archive.Key(), Size: archive.Size(), Open: archive.Open}.Send(ctx, host)
	if err != nil {
		return err
	}
	cleanUp := engine.Sh("; status=$?; rm -f %s; exit $status", file).Script
	if _, err := host.Run(ctx, engine.Command{Script: ImportCommand(i.h, file) + cleanUp}); err != nil {
		return err
	}
	// The CRI learns of them by an event, and older ones then replace all labels.
	return engine.Await(ctx, "containerd to list the images", time.Minute, func(ctx context.Context) error {
		present, err := runtime.ListImages(ctx, host, i.h)
		if absent := i.missing(present); err == nil && len(absent) > 0 {
			return fmt.Errorf("it lacks %s", strings.Join(absent, ", "))
		}
		return err
	})
}

// ImportCommand returns the command line that loads the images of an archive. The file - is its input.
func ImportCommand(h *spec.Host, file string) string {
	args := []string{"images", "import", "--snapshotter", Of(h).Snapshotter}
	if h.Release.Containerd.AtLeast(1, 7) {
		args = append(args, "--local") // the transfer service unpacks only for the snapshotters that it is set up for
	}
	if h.Release.Containerd.AtLeast(1, 6) {
		args = append(args, "--platform", "linux/"+h.Facts.Arch) // else it also wants those that the processor could run, such as 386
	}
	return ctr(h, append(args, file)...)
}

// unpin returns the step that lets the kubelet collect the other versions of those images, where spray pinned them.
func unpin(h *spec.Host, current ...string) engine.Step {
	names := canonicalSet(current)
	repository := func(name string) string {
		name, _, hasDigest := strings.Cut(name, "@")
		if hasDigest {
			return name
		}
		return name[:max(0, strings.LastIndexByte(name, ':'))]
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		pinned, err := pinnedBySpray(ctx, host, h)
		old := slices.DeleteFunc(pinned, func(has string) bool {
			return slices.Contains(names, has) || !slices.ContainsFunc(names, func(name string) bool { return repository(name) == repository(has) })
		})
		if err != nil || len(old) == 0 {
			return nil, err
		}
		return []engine.Change{steps.Run("unpin "+strings.Join(old, ", "), label(h, old, pinLabel+"=", ownPin+"="))}, nil
	})
}
