package etcd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// AgreedLine returns the newest line that the cluster is known to have moved to, by the word of any member or by
// the database on host. No older etcd starts on its data. It is zero where neither tells.
//
// A cluster moves to a line only when all of its members have answered on it.
func (r Role) AgreedLine(ctx context.Context, host engine.Observer, m spec.Machine) (release.Version, error) {
	// The database has the key and its value side by side. Freed pages may hold older ones.
	out, err := host.Query(ctx, engine.Sh(`db=%s; [ ! -e "$db" ] || LC_ALL=C grep -aozE 'clusterVersion[0-9]\.[0-9]+\.0' "$db" || [ $? = 1 ]`, layout.EtcdDatabase(m.Paths)))
	line := r.Client.NewestClusterVersion(ctx)
	for found := range strings.SplitSeq(out, "\x00") {
		if v, err := release.ParseVersion(strings.TrimPrefix(found, "clusterVersion")); err == nil {
			line = release.Newer(line, v)
		}
	}
	return line, err
}

// mayGoBack says why h's member, which has failed to start on a new line, cannot return to the one before, or returns nil.
func (r Role) mayGoBack(ctx context.Context, host engine.Observer, h *spec.Host) error {
	line, err := r.AgreedLine(ctx, host, h.Machine)
	if v := h.Release.Etcd; err == nil && line.AtLeast(v.Major, v.Minor) {
		return fmt.Errorf("the cluster has moved to etcd %s, so the member cannot go back; run the command again to mend it", v.Line())
	}
	return err
}
