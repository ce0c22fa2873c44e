package addons

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/addon"
)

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
		case after == "" && addon.Precious(kind):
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
