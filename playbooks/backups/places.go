package backups

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/s3"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
)

// destination is a place that a backup may be written to.
type destination struct {
	name string
	// spool is the directory that holds the snapshot meanwhile.
	spool     string
	encrypted bool
	// olderCA is that of the backup which it replaces, if that can be read.
	olderCA []byte
	write   func(context.Context, *backup.Backup) error
}

// openDestination checks where a backup is to go, before any host is contacted.
func openDestination(ctx context.Context, r *run.Run, request Request) (d destination, _ error) {
	offsite := etcd.OffsiteOf(r.Source.Outline())
	recipients, err := backup.ParseRecipients(offsite.Recipients...)
	if err != nil {
		return d, err
	}
	d = destination{name: request.To, spool: os.TempDir(), encrypted: len(recipients) > 0}
	switch {
	case request.To == "-":
		d.name, d.write = "standard output", func(_ context.Context, b *backup.Backup) error {
			return b.Stream(recipients, func(file *io.SectionReader) error { _, err := io.Copy(request.Stdout, file); return err })
		}
		return d, nil
	case !strings.HasPrefix(request.To, s3.Scheme):
		d.spool, d.write = filepath.Dir(request.To), func(_ context.Context, b *backup.Backup) error {
			return b.Write(request.To, request.Overwrite, recipients...)
		}
		d.olderCA, err = backup.Replaceable(request.To, request.Overwrite)
		return d, spec.Usage(err)
	case !d.encrypted:
		return d, spec.Usage(errors.New("a backup holds the cluster's keys, and goes to S3 only encrypted; set etcd_backup_recipients to the public key that age-keygen prints"))
	}
	client, place, err := connect(offsite, request.To)
	if err != nil {
		return d, err
	}
	if place.IsFolder() {
		place.Key += "spray-etcd-" + time.Now().UTC().Format("20060102T150405Z") + ".tar.gz" + backup.EncryptedSuffix
	}
	free := func(ctx context.Context) error {
		if exists, err := client.Exists(ctx, place); err != nil || !exists || request.Overwrite {
			return err
		}
		return spec.Usage(backup.Exists(place.String()))
	}
	d.name, d.write = place.String(), func(ctx context.Context, b *backup.Backup) error {
		return b.Stream(recipients, func(file *io.SectionReader) error {
			if err := free(ctx); err != nil { // another backup may have ended meanwhile
				return err
			}
			return client.Put(ctx, place, file)
		})
	}
	return d, free(ctx)
}

func connect(o etcd.Offsite, address string) (*s3.Client, s3.Place, error) {
	place, err := s3.Parse(address)
	if err != nil {
		return nil, place, spec.Usage(err)
	}
	client, err := o.Server.Connect()
	return client, place, spec.Usage(err)
}

// Source says where a backup comes from.
type Source struct {
	// From is a file, s3://BUCKET/KEY, HOST:/PATH, or - for Stdin.
	From  string
	Stdin io.Reader
	Keys  []age.Identity
}

// Name returns the source as messages name it.
func (from Source) Name() string {
	if from.From == "-" {
		return "standard input"
	}
	return from.From
}

// Open fetches, decrypts and verifies a backup. The caller closes it.
func Open(ctx context.Context, s *run.Session, from Source) (b *backup.Backup, _ error) {
	err := s.UnlessInterrupted(ctx, func(ctx context.Context) error {
		stream, err := openStream(ctx, s, from)
		if err != nil {
			return err
		}
		if stream == nil {
			b, err = backup.Open(from.From, from.Keys...)
			return spec.Usage(err)
		}
		defer stream.Close() //nolint:errcheck // it was only read
		defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
		watched := &watchedReader{Reader: stream}
		if b, err = backup.Read(from.Name(), watched, from.Keys...); err != nil && watched.fault != nil {
			return fmt.Errorf("%s could not be read: %w", from.Name(), watched.fault)
		}
		return spec.Usage(err)
	})
	return b, err
}

// watchedReader remembers a failure of the transfer, which is no fault of the backup.
type watchedReader struct {
	io.Reader
	fault error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.fault = err
	}
	return n, err
}

// openStream returns the content of a source, or nil for a file on this machine.
func openStream(ctx context.Context, s *run.Session, from Source) (io.ReadCloser, error) {
	piped := func(fill func(io.Writer) error) (io.ReadCloser, error) {
		stream, into := io.Pipe()
		go func() { into.CloseWithError(fill(into)) }()
		return stream, nil
	}
	host, path, _ := strings.Cut(from.From, ":/")
	machines := s.Machines(func(m spec.Machine) bool { return m.Name == host })
	switch {
	case from.From == "-":
		return piped(func(w io.Writer) error { _, err := io.Copy(w, from.Stdin); return err })
	case strings.HasPrefix(from.From, s3.Scheme):
		client, place, err := connect(etcd.OffsiteOf(s.Source.Outline()), from.From)
		if err != nil {
			return nil, err
		}
		if place.IsFolder() {
			return nil, spec.Usage(fmt.Errorf("%s is a folder; name one of the backups that `spray etcd backups` lists", from.From))
		}
		return client.Get(ctx, place)
	case path != "" && len(machines) > 0:
		return piped(func(w io.Writer) error {
			return engine.NewTarget(host, s.Pool.Conn(machines[0].SSH)).Download(ctx, "/"+path, w)
		})
	}
	return nil, nil
}
