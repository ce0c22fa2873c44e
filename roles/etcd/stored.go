package etcd

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Stored is a backup or a snapshot, on a host or in S3.
type Stored struct {
	// Location is HOST:PATH or s3://BUCKET/KEY, as a restore takes it.
	Location string    `json:"location"`
	Time     time.Time `json:"time"`
	Size     int64     `json:"size_bytes"`
	// Kind is "backup", or "snapshot" for one without the cluster's keys.
	Kind      string `json:"kind"`
	Encrypted bool   `json:"encrypted"`
}

// StoredAt returns the Stored that a name stands for.
func StoredAt(location string, at time.Time, size int64) Stored {
	s := Stored{Location: location, Time: at.UTC(), Size: size, Kind: "backup", Encrypted: strings.HasSuffix(location, backup.EncryptedSuffix)}
	if strings.HasSuffix(location, ".db") {
		s.Kind = "snapshot"
	}
	return s
}

// ListStored returns the backups and snapshots in h's backup directory.
func ListStored(ctx context.Context, host engine.Observer, h *spec.Host) (all []Stored, _ error) {
	out, err := host.Query(ctx, engine.Sh(`dir=%s; stat -c '%Y %%s %n' "$dir"/spray-etcd-*.tar.gz* "$dir"/etcd-*/snapshot.db 2>/dev/null; :`, Of(h).BackupDir))
	for line := range strings.Lines(out) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3); len(fields) == 3 {
			seconds, _ := strconv.ParseInt(fields[0], 10, 64)
			size, _ := strconv.ParseInt(fields[1], 10, 64)
			all = append(all, StoredAt(h.Name+":"+fields[2], time.Unix(seconds, 0), size))
		}
	}
	return all, err
}

// TryOut starts h's etcd, of that version, on a copy of the snapshot, and returns how many keys it serves. The copy lies
// in the backup directory and runs without a network, so it touches neither the member nor its data.
func TryOut(ctx context.Context, host engine.Target, h *spec.Host, v release.Version, s *backup.Snapshot) (keys int, err error) {
	away := *h
	away.Paths.EtcdData, away.Release.Etcd, away.AccessIP = path.Join(Of(h).BackupDir, ".spray-verify"), v, netip.AddrFrom4([4]byte{127, 0, 0, 1})
	spec.SetPart(&away, Settings{MemberName: "verify"})
	r := Rebuild{ID: rand.Text()}
	if err := r.Room(ctx, host, &away, s.Size); err != nil {
		return 0, err
	}
	// A run that was killed may have left its copy.
	const clear = `for d in %s/*; do [ ! -d "$d" ] || [ $(($(date +%%s) - $(stat -c %Y "$d"))) -lt 3600 ] || rm -rf "$d"; done; umask 077; mkdir -p %s`
	if _, err := host.Run(ctx, engine.Sh(clear, scratch(away.Machine), r.work(&away))); err != nil {
		return 0, err
	}
	defer func() {
		_, removal := host.Run(context.WithoutCancel(ctx), engine.Sh("rm -rf %s && { rmdir %s %s 2>/dev/null || :; }", r.work(&away), scratch(away.Machine), away.Paths.EtcdData))
		err = cmp.Or(err, removal)
	}()
	if err := host.Upload(ctx, path.Join(r.work(&away), "uploaded.db"), s.Reader()); err != nil {
		return 0, err
	}
	out, err := host.Run(ctx, r.call(&away, "verify", "uploaded.db"))
	if err != nil {
		return 0, err
	}
	if keys, err = strconv.Atoi(strings.TrimSpace(out)); err != nil {
		return 0, fmt.Errorf("etcd did not count its keys: %q", out)
	}
	return keys, nil
}
