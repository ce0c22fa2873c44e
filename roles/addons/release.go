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

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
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

// release returns the newest revision, or nil. Reading it here spares a rerun helm.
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
	if err = cmp.Or(err, unpack(packed, r), unpack(packed, &r.fields)); err != nil {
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

// inputs leaves out where a chart of one name and version comes from, so that a change of mirror restarts nothing.
func inputs(a addon.Addon) string {
	f := a.Chart.File
	source := f.Key()
	if f.Repo != "" {
		source = f.Chart + " " + f.Version
	}
	return layout.Digest(source, f.Checksum, addon.Sum([]byte(f.Content)), string(a.Chart.Values))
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
	definitions, err := in.planDefinitions(ctx, chart, live)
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

func (p *helm) deploy(ctx context.Context, a addon.Addon, more ...string) (engine.Command, error) {
	chart, err := p.file(ctx, a, a.Chart.File)
	if err != nil {
		return engine.Command{}, err
	}
	args := []string{"upgrade", a.Name, "chart.tgz", "--install", "--namespace", a.Namespace, "--create-namespace", "--values", "values.yaml", "--reset-values",
		"--history-max", "10", "--timeout", spec.RolloutTimeout(p.Cluster).String(), "--output", "json"}
	return p.command(a.Name, map[string][]byte{"chart.tgz": chart, "values.yaml": a.Chart.Values}, "", append(args, more...)...)
}

// answer reads the release that helm prints.
func answer(out string, err error) (*helmRelease, error) {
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

func (p *helm) render(ctx context.Context, a addon.Addon) (*helmRelease, error) {
	flag := "--dry-run=server"
	if !Of(p.Cluster).Helm.Version.AtLeast(3, 13) {
		flag = "--dry-run"
	}
	cmd, err := p.deploy(ctx, a, flag)
	if err != nil {
		return nil, err
	}
	return answer(p.host.Query(ctx, cmd))
}

func (p *helm) upgrade(ctx context.Context, a addon.Addon) error {
	if err := p.idle(ctx, a.Name); err != nil {
		return err
	}
	live, err := p.release(ctx, a.Namespace, a.Name)
	if err != nil {
		return err
	}
	cmd, err := p.deploy(ctx, a)
	if err == nil {
		err = p.save(ctx, a, func(r *record) { r.Files, r.Release = nil, &keptRelease{Namespace: a.Namespace} })
	}
	// helm refuses a release on which an earlier run of spray was cut short.
	if err == nil && live != nil && live.busy() {
		err = p.abandon(ctx, live)
	}
	if err == nil && live != nil {
		err = p.protect(ctx, a, live)
	}
	if err != nil {
		return err
	}
	made, err := answer(p.host.Run(ctx, cmd))
	if err == nil && live == nil {
		err = p.recordDefinitions(ctx, a, made)
	}
	if err != nil {
		return err
	}
	return p.save(ctx, a, func(r *record) {
		r.Release = &keptRelease{a.Namespace, inputs(a), made.Revision}
		r.mark(ctx, made)
	})
}

func (p *helm) abandon(ctx context.Context, r *helmRelease) error {
	var info map[string]json.RawMessage
	if err := json.Unmarshal(r.fields["info"], &info); err != nil {
		return err
	}
	info["status"], r.secret.Labels["status"] = []byte(`"failed"`), "failed"
	return rewrite(ctx, p.API, r, "info", info)
}
