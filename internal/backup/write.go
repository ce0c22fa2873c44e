package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/spray/spray/internal/localfile"
)

// Replaceable says why path must not be written, or returns the CA of the backup that is there, if that can be read.
// Only with overwrite may a backup be replaced, and never another file.
func Replaceable(path string, overwrite bool) (ca []byte, err error) {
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
	content := bufio.NewReader(file)
	head, _ := content.Peek(headSize) // a short file is no backup
	if !isEncrypted(head) && old.unpack(content, func(io.Reader) error { return io.EOF }) != nil && len(old.Keys.Cluster.Cert)+len(old.Keys.Etcd.Cert) == 0 {
		return nil, fmt.Errorf("%s exists, and is no backup that this spray has written; choose another name", path)
	}
	if !overwrite {
		return nil, Exists(path)
	}
	return old.Keys.Cluster.Cert, nil
}

// Exists returns the error for a backup that is in the way of a new one.
func Exists(name string) error {
	return fmt.Errorf("%s holds an earlier backup; choose another name, or add --overwrite", name)
}

// Write saves the backup with mode 0600. The file gets its name only once it is on the disk, and has been read back.
func (b *Backup) Write(path string, overwrite bool, recipients ...age.Recipient) error {
	return localfile.Write(path, 0o600, func(file *os.File) error {
		if err := b.fill(file, recipients); err != nil {
			return err
		}
		_, err := Replaceable(path, overwrite) // another backup may have ended meanwhile
		return err
	})
}

// Stream calls send with the backup's file and its size, once all of that has been verified.
func (b *Backup) Stream(recipients []age.Recipient, send func(*io.SectionReader) error) error {
	file, err := os.CreateTemp("", ".spray-backup-*")
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // nothing that was written to it is kept
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if err := b.fill(file, recipients); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return send(io.NewSectionReader(file, 0, size))
}

// fill writes the backup into an empty file, encrypted if there are recipients. It holds no key that could decrypt the file.
// So it checks the archive on its way in, and then that the file has the bytes that were written.
func (b *Backup) fill(file *os.File, recipients []age.Recipient) error {
	written, read := sha256.New(), sha256.New()
	sealed, err := encrypt(io.MultiWriter(file, written), recipients)
	if err != nil {
		return err
	}
	archive, into := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := b.pack(io.MultiWriter(sealed, into))
		packed <- errors.Join(err, into.Close())
	}()
	fault := b.verify(archive)
	_, _ = io.Copy(io.Discard, archive) // so that packing ends, with its own error
	if err := errors.Join(<-packed, sealed.Close()); err != nil {
		return err
	}
	if _, err = io.Copy(read, io.NewSectionReader(file, 0, math.MaxInt64)); fault != nil || err != nil || !bytes.Equal(read.Sum(nil), written.Sum(nil)) {
		return errors.Join(errors.New("the file does not read back as it was written"), fault, err)
	}
	return nil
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
	for _, finish := range []func() error{archive.Close, zipped.Close, buffered.Flush} {
		if err == nil {
			err = finish()
		}
	}
	return err
}

// verify reads an archive, and fails unless that has the backup's snapshot.
func (b *Backup) verify(archive io.Reader) error {
	sum := sha256.New()
	err := new(Backup).unpack(archive, func(snapshot io.Reader) error { _, err := io.Copy(sum, snapshot); return err })
	if err == nil && hex.EncodeToString(sum.Sum(nil)) != b.Digest {
		return errors.New("its snapshot has changed")
	}
	return err
}
