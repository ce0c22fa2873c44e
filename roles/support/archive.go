// Package support gathers what is needed to find out why a cluster does not work.
package support

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/engine/secret"
)

// Archive is a support bundle that is being written. It is safe for concurrent use.
type Archive struct {
	secrets *secret.Set

	mu       sync.Mutex
	zipped   *gzip.Writer
	files    *tar.Writer
	err      error
	problems []string
}

// NewArchive returns an Archive that masks the secrets in all that it is given.
func NewArchive(w io.Writer, secrets *secret.Set) *Archive {
	zipped := gzip.NewWriter(w)
	return &Archive{secrets: secrets, zipped: zipped, files: tar.NewWriter(zipped)}
}

// Add adds a file.
func (a *Archive) Add(name, content string) {
	content = a.secrets.Redact(content)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = a.files.WriteHeader(&tar.Header{Name: path.Join("spray-support", path.Clean("/"+name)), Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()})
	}
	if a.err == nil {
		_, a.err = io.WriteString(a.files, content)
	}
}

// Write adds a file with what write produces. If that fails, the file is noted as missing.
func (a *Archive) Write(name string, write func(io.Writer) error) {
	var text strings.Builder
	if err := write(&text); err != nil {
		a.Missing(name, err)
	}
	if text.Len() > 0 {
		a.Add(name, text.String())
	}
}

// Missing notes what could not be gathered.
func (a *Archive) Missing(what string, why error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.problems = append(a.problems, fmt.Sprintf("%s: %v", what, why))
}

// Close ends the archive with the list of what is missing, and returns that list.
func (a *Archive) Close() (missing []string, _ error) {
	if slices.Sort(a.problems); len(a.problems) > 0 {
		a.Add("missing.txt", strings.Join(a.problems, "\n")+"\n")
	}
	return a.problems, errors.Join(a.err, a.files.Close(), a.zipped.Close())
}
