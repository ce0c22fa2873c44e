// Package localfile names and writes files on the operator's machine.
package localfile

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ExpandHome replaces a leading ~ or ~USER with that home directory. A path for which there is none stays as it is.
func ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok {
		return path
	}
	name, rest, _ := strings.Cut(rest, "/")
	if home := os.Getenv("HOME"); name == "" && home != "" {
		return filepath.Join(home, rest)
	}
	u, err := user.Current()
	if name != "" {
		u, err = user.Lookup(name)
	}
	if err != nil {
		return path
	}
	return filepath.Join(u.HomeDir, rest)
}

// Write gives the file its name only once fill has succeeded, and the content is on the disk.
func Write(path string, mode fs.FileMode, fill func(*os.File) error) error {
	err := Stage(filepath.Dir(path), func(f *os.File) (string, error) {
		if err := fill(f); err != nil {
			return "", err
		}
		return filepath.Base(path), errors.Join(f.Chmod(mode), f.Sync())
	})
	if dir, openErr := os.Open(filepath.Dir(path)); openErr == nil {
		_, _ = dir.Sync(), dir.Close() // some file systems cannot
	}
	return err
}

// Stage calls fill with a new private file in dir, and renames that to the name which fill returns. It does not sync.
func Stage(dir string, fill func(*os.File) (name string, err error)) error {
	f, err := os.CreateTemp(dir, ".spray-partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }() // gone already, unless something failed
	name, err := fill(f)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), filepath.Join(dir, name))
}

// ReadText returns a text file as UTF-8. It reads UTF-8, and UTF-16 with a byte-order mark.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
