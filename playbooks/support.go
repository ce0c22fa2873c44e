package playbooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/history"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/support"
)

// SupportBundle writes what the hosts and the cluster tell of themselves to a new file. It takes what it can get, and changes no host.
func SupportBundle(ctx context.Context, s *run.Session, file string) (*engine.Recap, error) {
	return s.Unlocked(ctx, func(ctx context.Context, r *run.Run) error {
		if _, err := os.Lstat(file); err == nil {
			return spec.Usage(fmt.Errorf("%s exists; choose another name", file))
		}
		var missing []string
		err := localfile.Write(file, 0o600, func(f *os.File) (err error) {
			archive := support.NewArchive(f, r.Redactor)
			if err = r.UnlessInterrupted(ctx, func(ctx context.Context) error { return gather(ctx, r, archive) }); err == nil {
				missing, err = archive.Close()
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, what := range missing {
			r.Warn("the bundle lacks " + what)
		}
		r.Info(file + " is written. Secrets that spray can tell are masked; read it before you pass it on, since logs may hold others.")
		return nil
	})
}

func gather(ctx context.Context, r *run.Run, archive *support.Archive) error {
	report, c, err := openForStatus(ctx, r)
	if err != nil {
		return err
	}
	examine(ctx, r, c, report)
	hosts := r.Survey.Hosts()
	settings := map[*survey.Host]support.Settings{}
	// A host whose survey failed may still answer, and is the one to look at.
	for i, read := range parallel.Map(r.Forks, hosts, func(h *survey.Host) *support.Settings {
		own, err := support.ReadSettings(ctx, engine.NewTarget(h.Name, r.Pool.Conn(h.SSH)), h.Paths)
		if err != nil {
			archive.Missing("hosts/"+h.Name, err)
			return nil
		}
		return &own
	}) {
		if read != nil {
			settings[hosts[i]] = *read
		}
	}
	if len(settings) == 0 {
		return errors.Join(errors.New("no host can be reached"), hosts[0].Err)
	}
	parallel.Each(min(r.Forks, 16), slices.Collect(maps.Keys(settings)), func(h *survey.Host) {
		archive.AddHost(ctx, engine.NewTarget(h.Name, r.Pool.Conn(h.SSH)), h.Paths, settings[h])
	})
	for h := range settings {
		r.Recap.Merge(&engine.Recap{Hosts: map[string]engine.Counts{h.Name: {OK: 1}}})
	}
	archive.AddCluster(ctx, r.Live)
	archive.Add("spray.txt", fmt.Sprintf("spray %s, at %s\n", r.Start.Spray, r.Start.Began.UTC().Format(time.RFC3339)))
	archive.Write("status.txt", report.Write)
	archive.Write("history.txt", func(w io.Writer) error {
		log, err := history.Open(ctx, r.HistoryCluster(), r.Survey.Targets(func(h *survey.Host) bool { return h.ControlPlane }))
		if err != nil {
			return err
		}
		runs, err := log.Runs(ctx)
		return errors.Join(err, history.WriteList(w, runs))
	})
	return ctx.Err()
}
