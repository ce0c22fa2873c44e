package localfile

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"testing"
)

func TestExpandHome(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	root, err := user.Lookup("root")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"~": "/home/me", "~/a": "/home/me/a", "~root/a": filepath.Join(root.HomeDir, "a"), "~no-such-user/a": "~no-such-user/a", "a/~": "a/~",
	} {
		if got := ExpandHome(path); got != want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
}

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	path, broken := filepath.Join(t.TempDir(), "file"), errors.New("broken")
	for text, outcome := range map[string]error{"whole": nil, "half": broken} {
		err := Write(path, 0o640, func(f *os.File) error {
			_, err := f.WriteString(text)
			return errors.Join(err, outcome)
		})
		if !errors.Is(err, outcome) {
			t.Errorf("%s: %v", text, err)
		}
	}
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if info, err := os.Stat(path); err != nil || string(content) != "whole" || len(entries) != 1 || info.Mode() != 0o640 {
		t.Errorf("%q among %v: %v, %v", content, entries, info, err)
	}
}
