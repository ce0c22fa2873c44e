package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// AgreedLine returns the newest line that the cluster is known to have moved to, by the word of any member or by
// the database on host. No older etcd starts on its data. It is zero where neither tells.
//
// A cluster moves to a line only when all of its members have answered on it.
func (r Steps) AgreedLine(ctx context.Context, host engine.Observer, m spec.Machine) (release.Version, error) {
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
func (r Steps) mayGoBack(ctx context.Context, host engine.Observer, h *spec.Host) error {
	line, err := r.AgreedLine(ctx, host, h.Machine)
	if v := h.Release.Etcd; err == nil && line.AtLeast(v.Major, v.Minor) {
		return fmt.Errorf("the cluster has moved to etcd %s, so the member cannot go back; run the command again to mend it", v.Line())
	}
	return err
}

// AgreedEtcd returns a version of the line that etcd as a whole is at, or zero if that is unknown.
// It is the one that other members run, else the inventory's, else the newest.
func AgreedEtcd(ctx context.Context, r *survey.State, h *survey.Host) (release.Version, error) {
	client, err := r.Survey.EtcdClient()
	if err != nil {
		return release.Version{}, err
	}
	line, err := Steps{Client: client}.AgreedLine(ctx, h.Target, h.Machine)
	candidates := []release.Version{r.Versions[h.Name].Etcd}
	for _, other := range r.Survey.Hosts() {
		candidates = append(candidates, r.Versions[other.Name].Etcd)
	}
	candidates = append(candidates, r.Source.Pins().Etcd)
	if rel, err := r.Components(r.Versions[h.Name].APIServer); err == nil {
		candidates = append(candidates, rel.Etcd)
	}
	if i := slices.IndexFunc(candidates, line.SameLine); i >= 0 {
		return candidates[i], err
	}
	return release.NewestEtcd(line), err
}
