package inventory_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/inventory"
)

type files map[string]string

// enter writes the files to a fresh directory and makes it the working one. Scripts are executable.
func (f files) enter(t testing.TB) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range f {
		mode := os.FileMode(0o600)
		if strings.HasSuffix(name, ".sh") {
			mode = 0o700
		}
		check(t, os.MkdirAll(filepath.Dir(name), 0o700))
		check(t, os.WriteFile(name, []byte(content), mode))
	}
}

// load reads the file named hosts.
func (f files) load(t testing.TB, extraVars ...string) *inventory.Inventory {
	t.Helper()
	f.enter(t)
	return loadOptions(t, inventory.Options{Sources: []string{"hosts"}, ExtraVars: extraVars})
}

func loadOptions(t testing.TB, o inventory.Options) *inventory.Inventory {
	t.Helper()
	inv, err := inventory.Load(t.Context(), o)
	check(t, err)
	return inv
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func failsWith(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func lookup(t testing.TB, s *inventory.Scope, name string) inventory.Value {
	t.Helper()
	v, found, err := s.Lookup(name)
	if err != nil || !found {
		t.Fatalf("%s: found %v, error %v", name, found, err)
	}
	return v
}

func hasVars(t testing.TB, s *inventory.Scope, want map[string]any) {
	t.Helper()
	for name, value := range want {
		equal(t, name, lookup(t, s, name).Data, value)
	}
}
