package release

import (
	"fmt"
	"strings"
)

// Etcd is what depends on etcd's own version.
type Etcd struct {
	// Learners says that a new member can join without a vote.
	Learners bool
	// Etcdutl says that the release has etcdutl, which then restores and inspects snapshots.
	Etcdutl bool
	// NeedsAPIVariable says that etcdctl speaks v3 only with ETCDCTL_API=3.
	NeedsAPIVariable bool
	// RefusesV2Keys says that a member does not start while its v2 store holds a client's keys.
	RefusesV2Keys bool
	// CorruptCheck turns on the check of a member's data at start. Its Name is empty where there is none.
	CorruptCheck EnvVar
	// WatchProgressInterval names the variable for that interval, or is empty where there is none.
	WatchProgressInterval string

	version Version
}

// EnvVar is one line of an environment file.
type EnvVar struct{ Name, Value string }

// EtcdTraits describes an etcd version.
func EtcdTraits(v Version) Etcd {
	e := Etcd{
		Learners:         v.AtLeast(3, 4),
		Etcdutl:          v.AtLeast(3, 5),
		NeedsAPIVariable: !v.AtLeast(3, 4),
		RefusesV2Keys:    v.AtLeast(3, 6),
		version:          v,
	}
	switch {
	case v.AtLeast(3, 6):
		e.CorruptCheck = EnvVar{"ETCD_FEATURE_GATES", "InitialCorruptCheck=true"}
		e.WatchProgressInterval = "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL"
	case v.AtLeast(3, 3):
		e.CorruptCheck = EnvVar{"ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "true"}
		if !v.Before(Version{3, 4, 13}) {
			e.WatchProgressInterval = "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL"
		}
	}
	return e
}

// etcdSettings are the settings that only some versions have. A trailing * matches
// any ending, the first match counts, and a zero bound is open.
var etcdSettings = []struct {
	name         string
	added, ended Version
	instead      string
}{
	{name: "ETCD_CA_FILE", ended: Version{3, 4, 0}, instead: "ETCD_TRUSTED_CA_FILE"},
	{name: "ETCD_PEER_CA_FILE", ended: Version{3, 4, 0}, instead: "ETCD_PEER_TRUSTED_CA_FILE"},
	{name: "ETCD_LOG_LEVEL", added: Version{3, 4, 0}},
	{name: "ETCD_LOGGER", added: Version{3, 4, 0}},
	{name: "ETCD_LOG_OUTPUTS", added: Version{3, 4, 0}},
	{name: "ETCD_LOG_OUTPUT", ended: Version{3, 5, 0}, instead: "ETCD_LOG_OUTPUTS"},
	{name: "ETCD_DEBUG", ended: Version{3, 5, 0}, instead: "ETCD_LOG_LEVEL"},
	{name: "ETCD_LOG_PACKAGE_LEVELS", ended: Version{3, 5, 0}, instead: "ETCD_LOG_LEVEL"},
	{name: "ETCD_LISTEN_METRICS_URLS", added: Version{3, 3, 0}},
	{name: "ETCD_AUTO_COMPACTION_MODE", added: Version{3, 3, 0}},
	{name: "ETCD_ENABLE_V2", ended: Version{3, 6, 0}},
	{name: "ETCD_EXPERIMENTAL_ENABLE_V2V3", ended: Version{3, 6, 0}},
	{name: "ETCD_PROXY*", ended: Version{3, 6, 0}},
	{name: "ETCD_FEATURE_GATES", added: Version{3, 6, 0}},
	{name: "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL", added: Version{3, 6, 0}},
	{name: "ETCD_EXPERIMENTAL_*", ended: Version{3, 7, 0}, instead: "its name without EXPERIMENTAL_, or ETCD_FEATURE_GATES"},
}

// Rejects says why this version lacks a setting, or returns "" if it is not known to.
// The setting is an environment variable (ETCD_ENABLE_V2) or a flag (--enable-v2).
func (e Etcd) Rejects(setting string) string {
	name := strings.ToUpper(strings.ReplaceAll(strings.TrimLeft(setting, "-"), "-", "_"))
	name = "ETCD_" + strings.TrimPrefix(name, "ETCD_")
	for _, s := range etcdSettings {
		prefix, wildcard := strings.CutSuffix(s.name, "*")
		if name != s.name && (!wildcard || !strings.HasPrefix(name, prefix)) {
			continue
		}
		switch {
		case e.version.Before(s.added):
			return fmt.Sprintf("etcd %s lacks %s, which came with %s: remove it", e.version.Line(), setting, s.added.Line())
		case !s.ended.IsZero() && !e.version.Before(s.ended):
			return fmt.Sprintf("etcd %s removed %s: %s", s.ended.Line(), setting, replaceWith(s.instead))
		}
		return ""
	}
	return ""
}

func replaceWith(instead string) string {
	if instead == "" {
		return "remove it"
	}
	return "use " + instead
}

// etcdLines lists the lines in order. Every member must be at leave or later before any enters the next line.
var etcdLines = []struct{ newest, leave Version }{
	{newest: Version{3, 2, 32}},
	{newest: Version{3, 3, 27}},
	{newest: Version{3, 4, 45}},
	{newest: Version{3, 5, 37}, leave: Version{3, 5, 32}},
	{newest: Version{3, 6, 17}, leave: Version{3, 6, 11}},
	{newest: Version{3, 7, 5}},
}

// EtcdSteps returns the versions that take a cluster whose oldest member runs from
// up to to, in order. Every member must reach one before any takes the next.
func EtcdSteps(from, to Version) ([]Version, error) {
	if !from.Before(to) {
		return nil, nil
	}
	first, last := etcdLines[0].newest, etcdLines[len(etcdLines)-1].newest
	if !from.SameLine(to) && (lineBefore(from, first) || lineBefore(last, to)) {
		return nil, fmt.Errorf("spray knows no way from etcd %s to %s, only between %s and %s", from.Bare(), to.Bare(), first.Line(), last.Line())
	}
	var steps []Version
	for _, line := range etcdLines {
		if lineBefore(line.newest, to) && (lineBefore(from, line.newest) || from.Before(line.leave)) {
			steps = append(steps, line.newest)
		}
	}
	return append(steps, to), nil
}
