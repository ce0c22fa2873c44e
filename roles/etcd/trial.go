package etcd

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

//go:embed trial.sh
var trialText string

// trialDir returns where trials run: inside the data directory, which is the one place that is sure to suit etcd's data.
func trialDir(m spec.Machine) string { return path.Join(m.Paths.EtcdData, "spray-v1-trial") }

// trialStart is one start of a member in a trial, with the steps and the host as they are at that version.
type trialStart struct {
	Steps Steps
	Host  *spec.Host
	// stopped is for a member that does not answer. Its settings are left out, so that only its data can be at fault.
	stopped bool
}

// cannotStart is trial.sh's exit status when it is etcd that fails, and not the trial.
const cannotStart = 65

// errCannotStart is in the error of a trial that has found that etcd does not start on the data.
var errCannotStart = errors.New("the member itself has not been touched, and keeps its version")

// tryUpgrade returns the step that copies a member's data, with its log, and takes the copy through the starts in turn.
// The member keeps running. Their programs must have been downloaded.
func tryUpgrade(starts ...trialStart) engine.Step {
	var versions []string
	for _, s := range starts {
		versions = append(versions, s.Host.Release.Etcd.Bare())
	}
	return graph.Always(engine.Change{
		Summary: "try etcd " + strings.Join(versions, " and then ") + " on a copy of the member's data",
		Apply:   func(ctx context.Context, host engine.Target) error { return try(ctx, host, starts) },
	})
}

// Diagnose returns the step that finds out whether the data of a member that does not answer is what keeps it from starting.
func (r Steps) Diagnose(h *spec.Host, unusable *bool) engine.Step {
	return graph.Always(engine.Change{Summary: "try etcd on a copy of the data of the member that does not answer", Apply: func(ctx context.Context, host engine.Target) error {
		err := try(ctx, host, []trialStart{{Steps: r, Host: h, stopped: true}})
		if *unusable = errors.Is(err, errCannotStart); err == nil || ctx.Err() != nil || errors.Is(err, engine.ErrConnectionLost) {
			return err
		}
		engine.Warn(ctx, strings.TrimSuffix(err.Error(), "\n"+errCannotStart.Error()))
		return nil
	}})
}

func try(ctx context.Context, host engine.Target, starts []trialStart) error {
	first := starts[0].Host
	if err := TrialRoom(ctx, host, first); err != nil {
		return err
	}
	cmd, err := trialCommand(ctx, host, starts)
	if err != nil {
		return err
	}
	// The copy of a log that is being written can end in half an entry, so only a second failure counts.
	if _, err = host.Run(ctx, cmd); errors.As(err, new(*engine.ExitError)) {
		_, err = host.Run(ctx, cmd)
	}
	if exit, ok := errors.AsType[*engine.ExitError](err); ok && exit.Status == cannotStart {
		return fmt.Errorf("%w\n%w", err, errCannotStart)
	}
	return err
}

func trialCommand(ctx context.Context, host engine.Observer, starts []trialStart) (engine.Command, error) {
	var calls string
	for i, s := range starts {
		h := s.Host
		server, err := Download(h).Find(ctx, host, path.Join(h.Paths.Bin, name))
		if err != nil {
			return engine.Command{}, err
		}
		client, err := Download(h).Find(ctx, host, path.Join(h.Paths.Bin, "etcdctl"))
		if err != nil {
			return engine.Command{}, err
		}
		calls += engine.Sh("etcd=%s etcdctl=%s version=%s line=%s\n", server, client, h.Release.Etcd.Bare(), h.Release.Etcd.Line()).Script
		logDir := s.Steps.walDir(h)
		if s.stopped {
			calls += engine.Sh("copy %s\n", logDir).Script
		} else if i == 0 {
			admin := spec.EtcdAdminPair(h.Machine)
			calls += engine.Sh("copy %s --endpoints %s --cacert %s --cert %s --key %s\n", logDir,
				"https://"+layout.Loopback(layout.EtcdClientPort), layout.EtcdCA(h.Paths).Cert, admin.Cert, admin.Key).Script
		}
		calls += "start " + engine.QuoteAll(s.trialEnv()) + "\n"
		if s.Steps.ClearingV2 {
			calls += "take_snapshot\n"
		}
		if i < len(starts)-1 {
			calls += "agree\n"
		}
		calls += "stop\n"
	}
	m := starts[0].Host.Machine
	return engine.Command{Script: engine.Sh("data=%s trials=%s\n", m.Paths.EtcdData, trialDir(m)).Script + trialText + calls}, nil
}

// trialEnv returns the environment of the copy's etcd. It has the member's own tuning, so that a setting which
// the version refuses shows too, and leaves out all that names a place outside the copy.
func (s trialStart) trialEnv() []string {
	env := s.Steps.tuning(s.Host)
	maps.DeleteFunc(env, func(name, _ string) bool {
		return s.stopped && name != "ETCD_UNSUPPORTED_ARCH" || slices.ContainsFunc([]string{"_DIR", "_FILE", "_URLS", "_LOG_OUTPUT", "_LOG_ROTATION", "_MLOCK", "_LOCAL_ADDRESS"},
			func(part string) bool { return strings.Contains(name, part) })
	})
	maps.Copy(env, map[string]string{
		"ETCD_NAME": s.Steps.name(s.Host), "ETCD_DATA_DIR": "copy", "ETCD_FORCE_NEW_CLUSTER": "true",
		"ETCD_LISTEN_CLIENT_URLS": "unix://client:0", "ETCD_ADVERTISE_CLIENT_URLS": "unix://client:0", "ETCD_LISTEN_PEER_URLS": "unix://peer:0",
		"ETCD_HEARTBEAT_INTERVAL": "20", "ETCD_ELECTION_TIMEOUT": "200",
	})
	if s.Steps.ClearingV2 {
		env[snapshotCount] = "1"
	}
	return assignments(env)
}

// TrialRoom says why h has no room for a copy of its member's data, or returns nil.
func TrialRoom(ctx context.Context, host engine.Observer, h *spec.Host) error {
	// The copy's etcd and the member each set 128 MB aside for their logs, and the member's database may grow meanwhile.
	const spareMB = 400
	out, err := host.Query(ctx, engine.Sh("du -sm %s/ 2>/dev/null || :", path.Join(h.Paths.EtcdData, "member")))
	if err != nil {
		return err
	}
	size, _, _ := strings.Cut(out, "\t")
	usedMB, _ := strconv.Atoi(size) // without data there is nothing to copy
	free, err := steps.FreeMB(ctx, host, h.Paths.EtcdData)
	if need := usedMB + spareMB; err == nil && free < need {
		return &RoomError{h.Paths.EtcdData, free, need}
	}
	return err
}

// RoomError says that a disk cannot hold a copy of a member's data.
type RoomError struct {
	Dir            string
	FreeMB, NeedMB int
}

func (e *RoomError) Error() string {
	return fmt.Sprintf("%s has %d MB free, and trying the new etcd on a copy of its data needs %d MB; make room", e.Dir, e.FreeMB, e.NeedMB)
}
