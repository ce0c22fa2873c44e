// Package sharedtest finds the test material that lies beside the repository, in ../shared.
package sharedtest

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns where a file or directory of ../shared is. Without it, the test is skipped, or with CI=true fails.
func Path(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(moduleRoot(t), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		Lacks(t, "../shared/"+name+", which is not part of the repository")
	}
	return path
}

// Read returns the content of a file of ../shared, as Path finds it.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// Lacks skips a test that needs something from outside the repository. With CI=true it fails instead, since CI has all of it.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("with CI=true this test must run, and it needs " + what)
	}
	t.Skip("needs " + what)
}

// moduleRoot searches upwards from the package's directory, in which tests run.
func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for err == nil && dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	t.Fatal("the test runs outside the repository", err)
	return ""
}
