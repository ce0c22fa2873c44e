package addons

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
)

// Left to itself, helm deletes the definitions, namespaces and volumes among a chart's
// templates, and never upgrades those in its crds directory. This file makes up for both.

// planDefinitions checks a chart's crds directory, and with apply brings its objects up to date. helm makes those of a new release.
func (in *Installer) planDefinitions(ctx context.Context, chart []byte, apply bool) ([]engine.Change, error) {
	objects, err := definitions(chart)
	if err != nil {
		return nil, fmt.Errorf("read its chart: %w", err)
	}
	if !apply {
		return nil, nil
	}
	all, err := in.place(ctx, "", objects, nil)
	if err != nil {
		return nil, err
	}
	changes, err := each(all, func(p placed) ([]engine.Change, error) { return in.planObject(ctx, addon.Addon{}, record{}, p) })
	return slices.Concat(changes...), err
}

// applyDefinitions applies the crds directory of an add-on's chart.
func (p *helm) applyDefinitions(ctx context.Context, a addon.Addon) error {
	chart, err := p.file(ctx, a, a.Chart.File)
	if err != nil {
		return err
	}
	changes, err := p.planDefinitions(ctx, chart, true)
	if err != nil {
		return err
	}
	return applyAll(ctx, p.host, changes)
}

// definitions returns the CRDs and namespaces in a packed chart's crds directory.
func definitions(chart []byte) ([]*addon.Object, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(chart))
	if err != nil {
		return nil, err
	}
	var a addon.Addon
	var contents [][]byte
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			objects, err := a.Build(contents)
			return slices.DeleteFunc(objects, func(o *addon.Object) bool { return !addon.IsPrerequisite(o) }), err
		}
		if err != nil {
			return nil, err
		}
		if _, name, _ := strings.Cut(header.Name, "/"); strings.HasPrefix(name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			content, err := io.ReadAll(archive)
			if err != nil {
				return nil, err
			}
			a.Files, contents = append(a.Files, addon.File{Name: name}), append(contents, content)
		}
	}
}

// protect saves the data of the objects that the next revision lacks. An upgrade deletes those, unless they are marked to be kept.
func (p *helm) protect(ctx context.Context, a addon.Addon, live *helmRelease) error {
	next, err := p.render(ctx, a)
	if err != nil {
		return err
	}
	staying, err := refs(next.Manifest, a.Namespace)
	if err != nil {
		return err
	}
	// After a failure, helm compares with the last revision that was deployed.
	manifests := live.Manifest
	if deployed, err := p.revision(ctx, a.Namespace, a.Name, "status=deployed"); err != nil {
		return err
	} else if deployed != nil && deployed.Revision != live.Revision {
		manifests += "\n---\n" + deployed.Manifest
	}
	leaving, err := refs(manifests, a.Namespace)
	if err != nil {
		return err
	}
	return p.keepData(ctx, slices.DeleteFunc(leaving, func(ref addon.Ref) bool { return slices.Contains(staying, ref) }))
}

// keepData marks the objects that hold data for helm to keep, and detaches the volume claims of the others.
func (in *Installer) keepData(ctx context.Context, leaving []addon.Ref) error {
	const keep = `{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`
	found, err := in.existing(ctx, leaving)
	for _, o := range found {
		if err == nil && addon.HoldsData(o.GetKind()) {
			_, err = o.client.Patch(ctx, o.GetName(), types.MergePatchType, []byte(keep), metav1.PatchOptions{})
		} else if err == nil {
			err = in.detachClaims(ctx, o.Object)
		}
	}
	return err
}

// planUninstall uninstalls the release in an add-on's record, unless that is the one that it still wants.
func (in *Installer) planUninstall(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	r, err := in.record(ctx, a.Name)
	if err != nil || r.Release == nil || a.Chart != nil && a.Namespace == r.Release.Namespace {
		return nil, err
	}
	namespace := r.Release.Namespace
	noted, err := in.note(ctx, a, func(r *record) { r.Release, r.Marks = nil, nil })
	if err != nil {
		return nil, err
	}
	live, err := in.release(ctx, namespace, a.Name)
	if err != nil || live == nil {
		return noted, err
	}
	p, err := in.helm(ctx)
	if err != nil {
		return nil, err
	}
	diff, err := manifestDiff(ctx, r, live, nil)
	change := engine.Change{Summary: "uninstall the Helm release " + namespace + "/" + a.Name, Diff: diff, Apply: func(ctx context.Context, _ engine.Target) error {
		return p.uninstall(ctx, namespace, a.Name)
	}}
	return slices.Concat(p.install, []engine.Change{change}, noted), err
}

// uninstall removes a release. It first takes what must stay out of the stored manifest, since here helm looks only at that.
func (p *helm) uninstall(ctx context.Context, namespace, name string) error {
	if err := p.awaitEarlierRun(ctx, name); err != nil {
		return err
	}
	live, err := p.release(ctx, namespace, name)
	if err != nil || live == nil {
		return err
	}
	all, err := refs(live.Manifest, namespace)
	if err == nil {
		err = p.keepData(ctx, all)
	}
	if err != nil {
		return err
	}
	objects, _ := addon.Parse([]byte(live.Manifest)) // refs has read it
	var rest strings.Builder
	for _, o := range objects {
		if text, _ := yaml.Marshal(o.Object); !addon.HoldsData(o.GetKind()) {
			fmt.Fprintf(&rest, "---\n%s", text)
		}
	}
	if err := rewrite(ctx, p.API, live, "manifest", rest.String()); err != nil {
		return err
	}
	cmd, err := p.command(name, nil, "", "uninstall", name, "--namespace", namespace, "--timeout", spec.RolloutTimeout(p.Cluster).String())
	if err == nil {
		_, err = p.host.Run(ctx, cmd)
	}
	return err
}
