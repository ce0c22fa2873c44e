// Package backup reads and writes the file of `spray etcd backup`, and reads etcd's own snapshots.
//
// The file is a gzipped tar archive, so that a host's timer can write one, and an operator
// can open one, without spray.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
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
	"time"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/pki"
)

// The archive's members, besides the keys.
const (
	// MarkName is the first, and holds Format.
	MarkName = "spray-backup"
	Format   = "1"
	// EncryptionName is the API servers' encryption configuration.
	EncryptionName = "secrets_encryption.yaml"
	SnapshotName   = "snapshot.db"
	// DefaultsName and RetiredName are the hosts' records of those names.
	DefaultsName = "defaults"
	RetiredName  = "retired.pem"
	// SumsName is the output of sha256sum for all the others.
	SumsName = "SHA256SUMS"
)

// Backup is a snapshot with the secrets that it needs.
type Backup struct {
	*Snapshot
	// Plain says that the file is only a snapshot.
	Plain bool
	Taken time.Time
	// Keys has the parts that were at hand.
	Keys       pki.Keys
	Encryption []byte
	// Defaults and Retired are empty where the hosts had no such record.
	Defaults, Retired []byte
}

// secrets returns the small members, by name.
func (b *Backup) secrets() map[string]*[]byte {
	k := &b.Keys
	return map[string]*[]byte{
		"ca.crt": &k.Cluster.Cert, "ca.key": &k.Cluster.Key,
		"front-proxy-ca.crt": &k.FrontProxy.Cert, "front-proxy-ca.key": &k.FrontProxy.Key,
		"etcd-ca.crt": &k.Etcd.Cert, "etcd-ca.key": &k.Etcd.Key,
		"sa.pub": &k.ServiceAccount.Cert, "sa.key": &k.ServiceAccount.Key,
		EncryptionName: &b.Encryption, DefaultsName: &b.Defaults, RetiredName: &b.Retired,
	}
}

// Open reads and verifies all of a backup, or of a plain snapshot. The caller closes it.
func Open(path string) (*Backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	b, err := open(file)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be restored: %w", path, err)
	}
	return b, nil
}

var errForeign = errors.New("it is neither a backup of spray's nor a snapshot of etcd")

func open(file *os.File) (*Backup, error) {
	const boltMagic, boltMagicAt = 0xED0CDAED, 16
	head := make([]byte, boltMagicAt+4)
	_, err := file.ReadAt(head, 0)
	if err == nil && binary.LittleEndian.Uint32(head[boltMagicAt:]) == boltMagic {
		return openPlain(file)
	}
	defer file.Close() //nolint:errcheck // it was only read
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	b := &Backup{}
	err = b.unpack(file, func(snapshot io.Reader) (err error) {
		b.Snapshot, err = Receive(os.TempDir(), func(w io.Writer) error { _, err := io.Copy(w, snapshot); return err })
		if local, ok := errors.AsType[*os.PathError](err); ok && local.Path != file.Name() {
			return localError{fmt.Errorf("%w; its snapshot is unpacked in %s, and TMPDIR names another place", err, os.TempDir())}
		}
		return err
	})
	if err != nil && b.Snapshot != nil {
		b.Close()
	}
	return b, err
}

// localError is an error that is no fault of the backup.
type localError struct{ error }

func openPlain(file *os.File) (*Backup, error) {
	info, statErr := file.Stat()
	second, err := os.Open(file.Name())
	if err = cmp.Or(statErr, err); err != nil {
		_, _ = file.Close(), second.Close()
		return nil, err
	}
	s, err := inspect(file, second)
	return &Backup{Snapshot: s, Plain: true, Taken: info.ModTime()}, err
}

// unpack reads the archive to its end, and hands the snapshot to take.
func (b *Backup) unpack(file io.Reader, take func(io.Reader) error) error {
	zipped, err := gzip.NewReader(file)
	if err != nil {
		return errForeign
	}
	archive := tar.NewReader(zipped)
	header, err := archive.Next()
	if err == nil && header.Name != MarkName || errors.Is(err, tar.ErrHeader) {
		return errForeign
	}
	if err == nil {
		b.Taken = header.ModTime
		err = b.unpackMembers(archive, header, take)
	}
	if err == nil { // gzip's checksum is at the very end
		_, err = io.Copy(io.Discard, zipped)
	}
	switch _, local := errors.AsType[localError](err); {
	case err == nil, local:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errors.New("it is cut short; copy it again, or use another backup")
	}
	return fmt.Errorf("it is damaged (%w); copy it again, or use another backup", err)
}

func (b *Backup) unpackMembers(archive *tar.Reader, header *tar.Header, take func(io.Reader) error) (err error) {
	const largestSecret = 1 << 20
	var stated []byte
	sums := map[string][]byte{}
	for ; err == nil; header, err = archive.Next() {
		if sums[header.Name] != nil {
			return fmt.Errorf("it has %q twice", header.Name)
		}
		var content []byte
		sum := sha256.New()
		if member := io.TeeReader(archive, sum); header.Name == SnapshotName {
			err = take(member)
		} else {
			content, err = io.ReadAll(io.LimitReader(member, largestSecret))
		}
		switch secret, format := b.secrets()[header.Name], strings.TrimSpace(string(content)); {
		case err != nil:
			return err
		case header.Name == MarkName && format != Format:
			return localError{fmt.Errorf("it has the format %.10q, and this spray reads format %s; use a newer spray", format, Format)}
		case header.Name == SumsName:
			stated = content
			continue
		case secret != nil:
			*secret = content
		}
		sums[header.Name] = sum.Sum(nil)
	}
	if err != io.EOF {
		return err
	}
	for name, sum := range sums {
		if !bytes.Contains(stated, sumLine(sum, name)) {
			return fmt.Errorf("%q does not match its checksum", name)
		}
	}
	if sums[SnapshotName] == nil || bytes.Count(stated, []byte("\n")) != len(sums) {
		return errors.New("a member is missing")
	}
	return nil
}

func sumLine(sum []byte, name string) []byte { return fmt.Appendf(nil, "%x  %s\n", sum, name) }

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

// Write saves the backup with mode 0600. The file gets its name only once it is on the disk, and has been read back.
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
	for _, finish := range []func() error{archive.Close, zipped.Close, buffered.Flush} {
		if err == nil {
			err = finish()
		}
	}
	return err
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
