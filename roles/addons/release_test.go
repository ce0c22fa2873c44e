package addons

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/secrettest"
)

func TestAReleasesDroppedSecretIsNotShown(t *testing.T) {
	revision := func(number int, note, mode string) *helmRelease {
		quoted, _ := json.Marshal(note)
		return &helmRelease{Revision: number, Manifest: fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {note: %s, mode: %s}}", quoted, mode)}
	}
	secrets := secrettest.New(1)
	value := secrets.Make("the values", secrettest.Alphabets[0])
	old, next := revision(1, value, "fast"), revision(2, "none", "safe")
	var known secret.Set
	known.Add(value)
	var marked, markedLater record
	marked.mark(secret.NewContext(t.Context(), &known), old)
	markedLater.markNew(secret.NewContext(t.Context(), &known), old)
	same(t, markedLater.Marks, marked.Marks)

	for name, r := range map[string]record{"marked": marked, "unmarked": {}} {
		for _, next := range []*helmRelease{next, nil} {
			diff, err := manifestDiff(secret.NewContext(t.Context(), &secret.Set{}), r, old, next)
			secrets.WantNone(t, name, diff)
			if err != nil || next != nil && !strings.Contains(diff, "-  mode: fast\n") || !strings.Contains(diff, secret.Mask) {
				t.Errorf("%s: %v\n%s", name, err, diff)
			}
		}
	}
}
