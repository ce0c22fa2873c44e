package etcd

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

//go:embed rebuild.sh
var rebuildText string

// Rebuild is one attempt at giving etcd new data. One host, the seed, gets it as a cluster of
// one with an ID of its own; the others' data is set aside, and Service then joins them.
//
// Its steps always have changes: a run that follows a killed one makes a new attempt.
// All of its directories are inside the data directory, which may be a file system of its own.
type Rebuild struct {
	Steps
	ID string
}

func scratch(m spec.Machine) string { return path.Join(m.Paths.EtcdData, "spray-v1-rebuild") }

// work returns the attempt's own directory, so that a command that has outlived a killed run spoils nothing.
func (r Rebuild) work(h *spec.Host) string { return path.Join(scratch(h.Machine), r.ID) }

// Built is what is known of the new data once it has been made.
type Built struct {
	Cluster survey.EtcdClusterID
	// Bumped says that its revision has been raised.
	Bumped bool
}

// ClearScratch returns the step that deletes the copies that attempts have made.
func ClearScratch(m spec.Machine) engine.Step { return steps.Purge{Paths: []string{scratch(m)}} }

func (r Rebuild) call(h *spec.Host, words ...string) engine.Command {
	tool := vars.If(release.EtcdTraits(h.Release.Etcd).Etcdutl, "etcdutl", "etcdctl")
	cmd := engine.Sh("bin=%s tool=%s data=%s work=%s member=%s peer=%s\n", h.Paths.Bin, tool, h.Paths.EtcdData, r.work(h), r.name(h), PeerURL(h))
	cmd.Script += rebuildText + engine.QuoteAll(words) + "\n"
	return cmd
}

// Room says why h cannot hold the copies of a snapshot of that size, or returns nil.
func (r Rebuild) Room(ctx context.Context, host engine.Observer, h *spec.Host, size int64) error {
	const logsMB = 300 // etcd sets this much aside for its log
	free, err := steps.FreeMB(ctx, host, h.Paths.EtcdData)
	if need := int(2*size>>20) + logsMB; err == nil && free < need {
		return fmt.Errorf("%s on %s has %d MB free, and rebuilding etcd's data needs %d MB; make room", h.Paths.EtcdData, h.Name, free, need)
	}
	return err
}

// Upload returns the step that makes the seed's new data from a snapshot.
func (r Rebuild) Upload(h *spec.Host, snapshot func() io.Reader, hashed bool, built *Built) engine.Step {
	const file = "uploaded.db"
	return graph.Always(engine.Change{Summary: "upload the snapshot", Apply: func(ctx context.Context, host engine.Target) error {
		if _, err := host.Run(ctx, engine.Sh("mkdir -p %s && chmod 700 %s && umask 077 && mkdir -p %s", h.Paths.EtcdData, h.Paths.EtcdData, r.work(h))); err != nil {
			return err
		}
		return host.Upload(ctx, path.Join(r.work(h), file), snapshot())
	}}, r.build(h, file, hashed, built))
}

// build returns the change that makes the new data. It bumps the revision to the time in microseconds. A fixed amount
// would not do: the second restore of a backup would fall behind what clients saw after the first.
func (r Rebuild) build(h *spec.Host, file string, hashed bool, built *Built) engine.Change {
	return engine.Change{Summary: "build etcd's new data, and try it out", Apply: func(ctx context.Context, host engine.Target) error {
		words := []string{"build", file, layout.Digest(string(r.CA.Cert), r.ID), strconv.FormatInt(time.Now().UnixMicro(), 10)}
		if !hashed {
			words = append(words, "--skip-hash-check")
		}
		out, err := host.Run(ctx, r.call(h, words...))
		if err != nil {
			return err
		}
		clusters, err := survey.ReadEtcdClusters(ctx, host, path.Join(r.work(h), "new"))
		*built = Built{Cluster: clusters[layout.MemberDir], Bumped: strings.Contains(out, "bumped")}
		return err
	}}
}

// SetAside returns the step that renames a stopped member's data, to a name that ends in id. It never replaces anything.
func SetAside(m spec.Machine, id string) engine.Step {
	member, aside := path.Join(m.Paths.EtcdData, layout.MemberDir), path.Join(m.Paths.EtcdData, layout.AsidePrefix+id)
	return steps.Command{
		Summary: "set etcd's data aside, as " + aside,
		Unless:  engine.Sh("[ ! -e %s ]", member),
		Run: engine.Sh(`set -e; member=%s aside=%s
[ ! -e "$aside" ] || { echo "$aside exists already" >&2; exit 1; }
[ ! -e "$member/snap/db" ] || flock -n "$member/snap/db" true || { echo "an etcd that spray did not start is using $member; stop it, and run again" >&2; exit 1; }
[ ! -d %s ] || sync %s; mv -T "$member" "$aside"; sync %s`, member, aside, steps.StateDir, steps.StateDir, m.Paths.EtcdData),
	}
}

// Place returns the step that gives the seed its new data. It must follow SetAside on every host.
func (r Rebuild) Place(h *spec.Host) engine.Step {
	member := path.Join(h.Paths.EtcdData, "member")
	return graph.Always(steps.Run("put the new data in "+member, engine.Sh("mv -T %s %s && sync %s", path.Join(r.work(h), "new/member"), member, h.Paths.EtcdData)))
}

// Condition is how far a member's data can be trusted, from least to most.
type Condition int

// The conditions.
const (
	Unreadable Condition = iota
	// Corrupt data differed from the other members', as etcd's own check has found.
	Corrupt
	// Unreplayed data is the database alone, which may lack the last moment's writes.
	Unreplayed
	Whole
)

// Survivor is one directory of a member's data.
type Survivor struct {
	Host *spec.Host
	Dir  string // its name in the data directory
	// Size is about that of a snapshot of it, and of its log.
	Size int64

	// These are known after Salvage.
	Condition Condition
	Revision  int64
	Fault     string
}

func (s *Survivor) String() string {
	return fmt.Sprintf("%s on %s", path.Join(s.Host.Paths.EtcdData, s.Dir), s.Host.Name)
}

// Survivors lists those of the named directories of data that h has.
func Survivors(ctx context.Context, host engine.Observer, h *spec.Host, dirs ...string) (found []*Survivor, err error) {
	out, err := host.Query(ctx, engine.Command{Script: engine.Sh("cd %s 2>/dev/null || exit 0\n", h.Paths.EtcdData).Script +
		"for d in " + engine.QuoteAll(dirs) + `; do [ ! -s "$d/snap/db" ] || du -sk "$d/" || :; done`})
	for line := range strings.Lines(out) {
		size, dir, _ := strings.Cut(strings.TrimSuffix(line, "/\n"), "\t")
		kB, _ := strconv.ParseInt(size, 10, 64)
		found = append(found, &Survivor{Host: h, Dir: dir, Size: kB << 10})
	}
	return found, err
}

// Salvage returns the step that takes a snapshot of a stopped member. It works on a copy.
func (r Rebuild) Salvage(s *Survivor) engine.Step {
	return graph.Always(engine.Change{Summary: "take a snapshot of " + path.Join(s.Host.Paths.EtcdData, s.Dir), Apply: func(ctx context.Context, host engine.Target) error {
		out, err := host.Run(ctx, r.call(s.Host, "salvage", s.Dir))
		if err != nil {
			return err
		}
		verdict, fault, _ := strings.Cut(out, "\n")
		var state string
		if _, err := fmt.Sscan(verdict, &state, &s.Revision); err != nil {
			return fmt.Errorf("etcd's tools did not tell its revision: %q", verdict)
		}
		s.Condition, s.Fault = map[string]Condition{"corrupt": Corrupt, "unreplayed": Unreplayed, "whole": Whole}[state], strings.TrimSpace(fault)
		return nil
	}})
}

// Newest returns the survivor to go on from, or nil. Corrupt data is the last resort.
func Newest(survivors []*Survivor) *Survivor {
	// etcd leaves an empty database behind when it tries to start without its data.
	fit := slices.DeleteFunc(slices.Clone(survivors), func(s *Survivor) bool { return s.Condition == Unreadable || s.Revision <= 1 })
	if len(fit) == 0 {
		return nil
	}
	return slices.MaxFunc(fit, func(a, b *Survivor) int {
		return cmp.Or(cmp.Compare(min(a.Condition, Unreplayed), min(b.Condition, Unreplayed)), cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Condition, b.Condition))
	})
}

// From returns the step that makes the new data on a survivor's own host.
func (r Rebuild) From(s *Survivor, built *Built) engine.Step {
	return graph.Always(r.build(s.Host, s.Dir+".db", s.Condition != Unreplayed, built))
}

// ForgetRecovery returns the steps that delete the record and the working files of a finished restore or recovery.
func ForgetRecovery(h *survey.Host) []engine.Step {
	return graph.Do(ClearScratch(h.Machine), steps.Purge{Paths: []string{layout.RecoveryFile, layout.HaltedDir}})
}

// AsideTime is the form of the time in the name of data that is set aside.
const AsideTime = "20060102T150405.000Z"

// StoreRecord returns the step that writes a record to the file, as JSON.
func StoreRecord[T survey.Recovery | survey.Replacement | survey.LastHop](file string, value T) engine.Step {
	record, err := json.Marshal(value)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if err != nil {
			return nil, err
		}
		return steps.File{Path: file, Content: append(record, '\n')}.Plan(ctx, host)
	})
}
