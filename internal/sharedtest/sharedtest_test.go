package sharedtest

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// outcome records how a test would end.
type outcome struct {
	testing.TB
	ended string
}

func (o *outcome) Skip(...any)  { o.ended = "skipped"; runtime.Goexit() }
func (o *outcome) Fatal(...any) { o.ended = "failed"; runtime.Goexit() }

func TestAMissingFileFailsOnlyInCI(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"repo/go.mod", "repo/a/b/b_test.go", "shared/there"} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(filepath.Join(dir, "repo/a/b"))
	for _, c := range []struct{ ci, name, want string }{{"", "absent", "skipped"}, {"true", "absent", "failed"}, {"true", "there", "shared/there"}} {
		t.Setenv("CI", c.ci)
		o, done := &outcome{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			o.ended = string(Read(o, c.name))
		}()
		if <-done; o.ended != c.want {
			t.Errorf("%+v: %s", c, o.ended)
		}
	}
}
