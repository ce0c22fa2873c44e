package backups

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/etcd"
)

// Listing is the answer of `spray etcd backups`. Its lists are never null.
type Listing struct {
	Backups []etcd.Stored `json:"backups"`
	// Problems has each place that could not be listed.
	Problems []string `json:"problems"`
}

// List returns the backups in a folder of S3, or without one those on the etcd hosts and in the inventory's folder. The newest comes last.
func List(ctx context.Context, s *run.Session, folder string) (*Listing, error) {
	type answer struct {
		found []etcd.Stored
		err   error
	}
	c := s.Source.Outline()
	var places []func() ([]etcd.Stored, error)
	var folders []string
	inS3 := func(o etcd.Offsite, folder string) error {
		client, place, err := connect(o, folder)
		if err != nil || slices.Contains(folders, o.Server.Endpoint+folder) {
			return err
		}
		folders, places = append(folders, o.Server.Endpoint+folder), append(places, func() (found []etcd.Stored, _ error) {
			objects, err := client.List(ctx, place)
			for _, o := range objects {
				found = append(found, etcd.StoredAt(o.String(), o.Time, o.Size))
			}
			return found, err
		})
		return nil
	}
	for _, h := range vars.If(folder == "", c.EtcdHosts(), nil) {
		places = append(places, func() ([]etcd.Stored, error) {
			return etcd.ListStored(ctx, engine.NewTarget(h.Name, s.Pool.Conn(h.SSH)), h)
		})
		if o := etcd.Of(h).Offsite; o.Uploads() {
			if err := inS3(o, o.Folder.String()); err != nil {
				return nil, err
			}
		}
	}
	if folder != "" {
		if err := inS3(etcd.OffsiteOf(c), folder); err != nil {
			return nil, err
		}
	}
	l := &Listing{Backups: []etcd.Stored{}, Problems: []string{}}
	for _, a := range parallel.Map(s.Forks, places, func(list func() ([]etcd.Stored, error)) (a answer) { a.found, a.err = list(); return a }) {
		if l.Backups = append(l.Backups, a.found...); a.err != nil {
			l.Problems = append(l.Problems, a.err.Error())
		}
	}
	slices.SortFunc(l.Backups, func(a, b etcd.Stored) int {
		return cmp.Or(a.Time.Compare(b.Time), strings.Compare(a.Location, b.Location))
	})
	return l, ctx.Err()
}

// Write prints the listing for people.
func (l *Listing) Write(w io.Writer) error {
	var rows [][]string
	for _, b := range l.Backups {
		rows = append(rows, []string{b.Time.Format(time.DateTime), engine.Megabytes(b.Size), b.Kind + vars.If(b.Encrypted, ", encrypted", ""), b.Location})
	}
	text := "No backup was found.\n"
	if rows != nil {
		text = prose.Columns("", append([][]string{{"TIME (UTC)", "SIZE", "KIND", "LOCATION"}}, rows...))
	}
	for _, problem := range l.Problems {
		text += "problem: " + problem + "\n"
	}
	_, err := io.WriteString(w, prose.Printable(text))
	return err
}
