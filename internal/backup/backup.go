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
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"filippo.io/age"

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
func Open(path string, keys ...age.Identity) (*Backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	head := make([]byte, headSize)
	if _, err := file.ReadAt(head, 0); err == nil && isSnapshot(head) { // it is read in place
		b, err := openPlain(file)
		return b, unusable(path, err)
	}
	defer file.Close() //nolint:errcheck // it was only read
	return Read(path, file, keys...)
}

// Read is Open for a stream of that name.
func Read(name string, stream io.Reader, keys ...age.Identity) (*Backup, error) {
	b, err := read(stream, keys)
	return b, unusable(name, err)
}

func unusable(name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s cannot be restored: %w", name, err)
	}
	return nil
}

var errForeign = errors.New("it is neither a backup of spray's nor a snapshot of etcd")

// headSize is as much of a file as tells its kind.
const headSize = 40

func isSnapshot(head []byte) bool {
	const boltMagic, boltMagicAt = 0xED0CDAED, 16
	return len(head) >= headSize && binary.LittleEndian.Uint32(head[boltMagicAt:]) == boltMagic
}

func read(stream io.Reader, keys []age.Identity) (*Backup, error) {
	content := bufio.NewReader(stream)
	head, err := content.Peek(headSize)
	if err != nil && err != io.EOF {
		return nil, explain(err)
	}
	if isEncrypted(head) {
		plain, err := decrypt(content, head, keys)
		if err != nil {
			return nil, err
		}
		return read(plain, nil)
	}
	b := &Backup{Plain: isSnapshot(head)}
	take := func(snapshot io.Reader) (err error) {
		b.Snapshot, err = spool(os.TempDir(), func(w io.Writer) error { _, err := io.Copy(w, snapshot); return err })
		if local, ok := errors.AsType[*os.PathError](err); ok && local.Op != "read" {
			return localError{fmt.Errorf("%w; its snapshot is unpacked in %s, and TMPDIR names another place", err, os.TempDir())}
		}
		if err == nil && !b.Plain && !b.Hashed {
			return errUnhashed
		}
		return err
	}
	if b.Plain {
		err = explain(take(content))
	} else {
		err = b.unpack(content, take)
	}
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
	return explain(err)
}

// explain says what an error in reading a backup means to the operator.
func explain(err error) error {
	switch _, local := errors.AsType[localError](err); {
	case err == nil, local:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errors.New("it is cut short; copy it again, or use another backup")
	}
	return fmt.Errorf("it is damaged or cut short (%w); copy it again, or use another backup", err)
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
