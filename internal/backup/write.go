package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spray/spray/internal/localfile"
)

// Replaceable says why path must not be written, or returns the CA of the backup that is there, if any.
func Replaceable(path string) (ca []byte, err error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path))
		return nil, err
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; name one", path)
	case info.Size() == 0:
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	// The keys come before the snapshot, and a damaged backup is worth replacing.
	old := &Backup{}
	if err := old.unpack(file, func(io.Reader) error { return io.EOF }); err != nil && len(old.Keys.Cluster.Cert)+len(old.Keys.Etcd.Cert) == 0 {
		return nil, fmt.Errorf("%s exists, and is no backup that this spray has written; choose another name", path)
	}
	return old.Keys.Cluster.Cert, nil
}

// Write gives the file its name only once it is on the disk, and has been read back. Its mode is 0600.
func (b *Backup) Write(path string) error {
	return localfile.Write(path, 0o600, func(file *os.File) error {
		if err := b.pack(file); err != nil {
			return err
		}
		return b.verify(file)
	})
}

func (b *Backup) pack(file io.Writer) error {
	buffered := bufio.NewWriterSize(file, 1<<20)
	zipped, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	var sums []byte
	add := func(name string, size int64, content io.Reader) {
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: b.Taken})
		}
		if sum := sha256.New(); err == nil {
			_, err = io.Copy(io.MultiWriter(archive, sum), content)
			sums = append(sums, sumLine(sum.Sum(nil), name)...)
		}
	}
	add(MarkName, int64(len(Format)+1), strings.NewReader(Format+"\n"))
	secrets := b.secrets()
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if content := *secrets[name]; len(content) > 0 {
			add(name, int64(len(content)), bytes.NewReader(content))
		}
	}
	add(SnapshotName, b.Size, b.Reader())
	add(SumsName, int64(len(sums)), bytes.NewReader(sums))
	return cmp.Or(err, archive.Close(), zipped.Close(), buffered.Flush())
}

func (b *Backup) verify(file *os.File) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	sum := sha256.New()
	err := new(Backup).unpack(file, func(snapshot io.Reader) error { _, err := io.Copy(sum, snapshot); return err })
	if err != nil || hex.EncodeToString(sum.Sum(nil)) != b.Digest {
		return errors.Join(errors.New("the file does not read back as it was written"), err)
	}
	return nil
}
