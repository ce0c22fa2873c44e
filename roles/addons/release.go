package addons

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// helmRelease is one revision of a Helm release, as helm stores it in a Secret.
type helmRelease struct {
	Revision int    `json:"version"`
	Manifest string `json:"manifest"`
	Info     struct {
		Status string `json:"status"`
	} `json:"info"`

	secret *corev1.Secret
	fields map[string]json.RawMessage
}

// release returns a release's newest revision, or nil. It reads the Secret itself, so that a rerun needs no helm.
func (in *Installer) release(ctx context.Context, namespace, name string) (*helmRelease, error) {
	return in.revision(ctx, namespace, name, "status notin (superseded,uninstalled)")
}

func (in *Installer) revision(ctx context.Context, namespace, name, selector string) (*helmRelease, error) {
	secrets, err := in.API.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + name + "," + selector})
	if err != nil || len(secrets.Items) == 0 {
		return nil, err
	}
	revision := func(s corev1.Secret) int {
		n, _ := strconv.Atoi(s.Labels["version"]) // helm's own
		return n
	}
	secret := slices.MaxFunc(secrets.Items, func(a, b corev1.Secret) int { return revision(a) - revision(b) })
	r := &helmRelease{secret: &secret}
	packed, err := base64.StdEncoding.DecodeString(string(secret.Data["release"]))
	if err == nil {
		err = cmp.Or(unpack(packed, r), unpack(packed, &r.fields))
	}
	if err != nil {
		return nil, fmt.Errorf("read the Secret %s/%s: %w", namespace, secret.Name, err)
	}
	return r, nil
}

// rewrite stores a revision with one field changed.
func rewrite[T any](ctx context.Context, api *kube.API, r *helmRelease, field string, value T) (err error) {
	if r.fields[field], err = json.Marshal(value); err != nil {
		return err
	}
	packed, err := pack(r.fields)
	if err != nil {
		return err
	}
	r.secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, packed)
	_, err = api.CoreV1().Secrets(r.secret.Namespace).Update(ctx, r.secret, metav1.UpdateOptions{})
	return err
}

// released returns some of the objects of an add-on's release.
func (in *Installer) released(ctx context.Context, a addon.Addon, choose func(*addon.Object) bool) ([]placed, error) {
	r, err := in.release(ctx, a.Namespace, a.Name)
	if err != nil || r == nil {
		return nil, err
	}
	objects, err := addon.Parse([]byte(r.Manifest))
	if err != nil {
		return nil, err
	}
	return in.place(ctx, a.Namespace, slices.DeleteFunc(objects, func(o *addon.Object) bool { return !choose(o) }), nil)
}

func refs(manifest, namespace string) (all []addon.Ref, err error) {
	objects, err := addon.Parse([]byte(manifest))
	for _, o := range objects {
		ref := addon.RefOf(o)
		ref.Namespace = cmp.Or(ref.Namespace, namespace)
		all = append(all, ref)
	}
	return all, err
}

// inputs returns a digest of a release's chart, values and patches. It leaves out the repository, so that a change of mirror restarts nothing.
func inputs(a addon.Addon) string {
	f := a.Chart.File
	source := f.Key()
	if f.Repo != "" {
		source = f.Chart + " " + f.Version
	}
	parts := []string{source, f.Checksum, addon.Sum([]byte(f.Content)), string(a.Chart.Values)}
	for _, p := range a.Patches {
		parts = append(parts, p.Kind, p.Name, string(p.Type), p.Body)
	}
	return layout.Digest(parts...)
}

// current reports whether a release is the one that spray made from these inputs, and has all its objects.
func (in *Installer) current(ctx context.Context, a addon.Addon, kept *keptRelease, live *helmRelease) (bool, error) {
	if live == nil || kept == nil || *kept != (keptRelease{a.Namespace, inputs(a), live.Revision}) || live.Info.Status != "deployed" {
		return false, nil
	}
	all, err := refs(live.Manifest, a.Namespace)
	if err != nil {
		return false, err
	}
	all = slices.DeleteFunc(all, func(r addon.Ref) bool { return r.Kind == "Job" || r.Kind == "Pod" })
	found, err := in.existing(ctx, all)
	return len(found) == len(all), err
}

func (in *Installer) planRelease(ctx context.Context, a addon.Addon) ([]engine.Change, error) {
	r, errRecord := in.record(ctx, a.Name)
	live, err := in.release(ctx, a.Namespace, a.Name)
	if err = cmp.Or(errRecord, err); err != nil {
		return nil, err
	}
	if current, err := in.current(ctx, a, r.Release, live); err != nil {
		return nil, err
	} else if current {
		return in.note(ctx, a, func(r *record) { r.markNew(ctx, live) })
	}
	if live != nil && live.busy() && (r.Release == nil || r.Release.Inputs != "") {
		return nil, fmt.Errorf("its release is %s, from a helm that spray did not run; let that end, or run `helm rollback -n %s %s`", live.Info.Status, a.Namespace, a.Name)
	}
	p, err := in.helm(ctx)
	if err != nil {
		return nil, err
	}
	change := engine.Change{Summary: "install the Helm release " + a.Namespace + "/" + a.Name, Apply: func(ctx context.Context, _ engine.Target) error {
		return p.upgrade(ctx, a)
	}}
	if live != nil {
		change.Summary = "upgrade" + strings.TrimPrefix(change.Summary, "install")
	}
	chart, err := in.file(ctx, a, a.Chart.File)
	if p.install != nil && errors.Is(err, engine.ErrPending) {
		return append(p.install, change), nil
	}
	if err != nil {
		return nil, err
	}
	definitions, err := in.planDefinitions(ctx, chart, live != nil)
	if err != nil {
		return nil, err
	}
	// Without helm nothing renders the chart, and its own kinds may still be missing.
	if p.install == nil && definitions == nil && (live == nil || !live.busy()) {
		next, err := p.render(ctx, a)
		if err == nil {
			change.Diff, err = manifestDiff(ctx, r, live, next)
		}
		if err != nil && (live != nil || !strings.Contains(err.Error(), "no matches for kind")) {
			return nil, err
		}
	}
	return append(slices.Concat(p.install, definitions), change), nil
}

func (r *helmRelease) busy() bool { return strings.HasPrefix(r.Info.Status, "pending-") }

// catPlugin makes the program cat a post-renderer for Helm 4, which runs only plugins.
const catPlugin = `apiVersion: v1
type: postrenderer/v1
name: cat
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: cat
`

// deploy returns the command that installs or upgrades an add-on's release.
// With a manifest, helm applies that in place of the chart's templates.
func (p *helm) deploy(ctx context.Context, a addon.Addon, manifest string, more ...string) (engine.Command, error) {
	chart, err := p.file(ctx, a, a.Chart.File)
	if err != nil {
		return engine.Command{}, err
	}
	args := []string{"upgrade", a.Name, "chart.tgz", "--install", "--namespace", a.Namespace, "--create-namespace", "--values", "values.yaml", "--reset-values",
		"--history-max", "10", "--timeout", spec.RolloutTimeout(p.Cluster).String(), "--output", "json"}
	if a.Adopt && Of(p.Cluster).Helm.Version.AtLeast(3, 17) { // else it refuses objects that no release has made
		args = append(args, "--take-ownership")
	}
	files := map[string][]byte{"chart.tgz": chart, "values.yaml": a.Chart.Values}
	if Of(p.Cluster).Helm.Version.AtLeast(4, 0) {
		// Helm 4 would apply a new release on the server's side, and then refuse an upgrade wherever another client has changed a field.
		args = append(args, "--server-side=false")
		files["data/plugins/cat/plugin.yaml"] = []byte(catPlugin)
	}
	if manifest != "" {
		files["patched.yaml"], args = []byte(manifest), append(args, "--post-renderer", "cat", "--post-renderer-args", "patched.yaml")
	}
	return p.command(a.Name, files, "", append(args, more...)...)
}

// parseRelease parses the release that helm prints.
func parseRelease(out string, err error) (*helmRelease, error) {
	// What helm prints on its standard output holds the values.
	if exit := new(engine.ExitError); errors.As(err, &exit) {
		exit.Stdout = ""
	}
	if err != nil {
		return nil, err
	}
	var r helmRelease
	if json.Unmarshal([]byte(out[max(0, strings.Index(out, `{"name"`)):]), &r) != nil {
		return nil, errors.New("helm printed no release; set helm_version to one that spray knows")
	}
	return &r, nil
}

// render returns the revision that an upgrade would make, with the operator's patches.
func (p *helm) render(ctx context.Context, a addon.Addon) (*helmRelease, error) {
	cmd, err := p.deploy(ctx, a, "", vars.If(Of(p.Cluster).Helm.Version.AtLeast(3, 13), "--dry-run=server", "--dry-run"))
	if err != nil {
		return nil, err
	}
	next, err := parseRelease(p.host.Query(ctx, cmd))
	if err != nil || a.Patches == nil {
		return next, err
	}
	patched, err := a.Patches.ApplyTo([]byte(next.Manifest))
	if err == nil && len(patched) == 0 {
		err = errors.New("its patches delete all of its objects; remove the release instead")
	}
	next.Manifest = string(patched)
	return next, err
}

// patchedManifest returns the objects that helm is to apply, or nothing for a release without patches.
func (p *helm) patchedManifest(ctx context.Context, a addon.Addon, live *helmRelease) (string, error) {
	if a.Patches == nil {
		return "", nil
	}
	if live == nil { // a dry run needs the chart's own kinds
		if err := p.applyDefinitions(ctx, a); err != nil {
			return "", err
		}
	}
	next, err := p.render(ctx, a)
	if err != nil {
		return "", err
	}
	return next.Manifest, nil
}

func (p *helm) upgrade(ctx context.Context, a addon.Addon) error {
	if err := p.awaitEarlierRun(ctx, a.Name); err != nil {
		return err
	}
	live, err := p.release(ctx, a.Namespace, a.Name)
	if err != nil {
		return err
	}
	if _, err := p.file(ctx, a, a.Chart.File); err != nil { // before the record says that helm is at work
		return err
	}
	err = p.save(ctx, a, func(r *record) { r.Files, r.Release = nil, &keptRelease{Namespace: a.Namespace} })
	// helm refuses a release on which an earlier run of spray was cut short.
	if err == nil && live != nil && live.busy() {
		err = p.markFailed(ctx, live)
	}
	if err == nil && live != nil {
		err = p.protect(ctx, a, live)
	}
	if err != nil {
		return err
	}
	manifest, err := p.patchedManifest(ctx, a, live)
	if err != nil {
		return err
	}
	cmd, err := p.deploy(ctx, a, manifest)
	if err != nil {
		return err
	}
	made, err := parseRelease(p.host.Run(ctx, cmd))
	// helm has just made the CRDs. Applied once more, they tell the next upgrade whether they differ.
	if err == nil && live == nil {
		err = p.applyDefinitions(ctx, a)
	}
	if err != nil {
		return err
	}
	return p.save(ctx, a, func(r *record) {
		r.Release = &keptRelease{a.Namespace, inputs(a), made.Revision}
		r.mark(ctx, made)
	})
}

// markFailed marks a pending revision as failed.
func (p *helm) markFailed(ctx context.Context, r *helmRelease) error {
	var info map[string]json.RawMessage
	if err := json.Unmarshal(r.fields["info"], &info); err != nil {
		return err
	}
	info["status"], r.secret.Labels["status"] = []byte(`"failed"`), "failed"
	return rewrite(ctx, p.API, r, "info", info)
}

// mark notes the secrets of a revision that spray has just made.
func (r *record) mark(ctx context.Context, made *helmRelease) {
	r.Marks = map[int]secret.Marks{made.Revision: secret.From(ctx).Mark([]byte(made.Manifest))}
}

// markNew notes the secrets of the current revision, if it has some that are not noted yet.
func (r *record) markNew(ctx context.Context, live *helmRelease) {
	secret.From(ctx).Recall([]byte(live.Manifest), r.Marks[live.Revision])
	if !r.Marks[live.Revision].Include(secret.From(ctx).Mark([]byte(live.Manifest))) {
		r.mark(ctx, live)
	}
}

// manifestDiff compares two revisions object by object. Of a Secret it tells only that it changes.
func manifestDiff(ctx context.Context, r record, old, next *helmRelease) (string, error) {
	comparing := secret.From(ctx).ComparingUnmarked
	if old != nil {
		if marks, marked := r.Marks[old.Revision]; marked {
			secret.From(ctx).Recall([]byte(old.Manifest), marks)
			comparing = secret.From(ctx).Comparing
		}
	}
	var names []string
	texts := map[string][2]string{}
	for side, revision := range []*helmRelease{old, next} {
		if revision == nil {
			continue
		}
		objects, err := addon.Parse([]byte(revision.Manifest))
		if err != nil {
			return "", err
		}
		for _, o := range objects {
			text, _ := yaml.Marshal(o.Object) // it came from YAML
			name := addon.RefOf(o).String()
			pair, seen := texts[name]
			if pair[side] = string(text); !seen {
				names = append(names, name)
			}
			texts[name] = pair
		}
	}
	var diff strings.Builder
	for _, name := range names {
		before, after := texts[name][0], texts[name][1]
		switch kind, _, _ := strings.Cut(name, " "); {
		case before == after:
		case after == "" && addon.HoldsData(kind):
			fmt.Fprintf(&diff, "%s leaves the release, and is kept\n", name)
		case kind == "Secret" || kind == "CustomResourceDefinition":
			fmt.Fprintf(&diff, "%s changes\n", name)
		default:
			secrets := comparing("object.yaml", []byte(before), []byte(after))
			diff.WriteString(secrets.Diff(strings.ReplaceAll(name, " ", "/"), []byte(before), []byte(after)))
		}
	}
	return diff.String(), nil
}
