package release

import (
	"fmt"
	"maps"
	"slices"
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
	// V2ByDefault says that the v2 API is on unless it is turned off.
	V2ByDefault bool
	// RefusesV2 says that a member does not start with a client's keys in its v2 store, or with a v2 request in its log.
	RefusesV2 bool
	// MisreplaysMembers says that a member can end up with old voters if it replays a change of members from its log.
	MisreplaysMembers bool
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
		Learners:          v.AtLeast(3, 4),
		Etcdutl:           v.AtLeast(3, 5),
		NeedsAPIVariable:  !v.AtLeast(3, 4),
		V2ByDefault:       !v.IsZero() && !v.AtLeast(3, 4),
		RefusesV2:         v.AtLeast(3, 6),
		MisreplaysMembers: v.AtLeast(3, 6) && !v.AtLeast(3, 7),
		version:           v,
	}
	switch {
	case v.AtLeast(3, 6):
		e.CorruptCheck = EnvVar{EtcdGates, "InitialCorruptCheck=true"}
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

// Rejects returns why this version lacks a setting, or "" if it is not known to.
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

// EtcdGates is the variable that lists etcd's feature gates.
const EtcdGates = "ETCD_FEATURE_GATES"

// ParseEtcdGates returns the value of each gate in that variable.
func ParseEtcdGates(list string) map[string]string {
	gates := map[string]string{}
	for item := range strings.SplitSeq(list, ",") {
		if gate, value, ok := strings.Cut(item, "="); ok {
			gates[strings.TrimSpace(gate)] = strings.TrimSpace(value)
		}
	}
	return gates
}

// The experimental settings that 3.6 turned into feature gates, and those that only lost their prefix.
var (
	etcdGateOf = map[string]string{
		"STOP_GRPC_SERVICE_ON_DEFRAG": "StopGRPCServiceOnDefrag", "INITIAL_CORRUPT_CHECK": "InitialCorruptCheck",
		"COMPACT_HASH_CHECK_ENABLED": "CompactHashCheck", "TXN_MODE_WRITE_WITH_SHARED_BUFFER": "TxnModeWriteWithSharedBuffer",
		"ENABLE_LEASE_CHECKPOINT": "LeaseCheckpoint", "ENABLE_LEASE_CHECKPOINT_PERSIST": "LeaseCheckpointPersist",
	}
	etcdGraduated = strings.Fields(`COMPACT_HASH_CHECK_TIME CORRUPT_CHECK_TIME COMPACTION_BATCH_LIMIT COMPACTION_SLEEP_INTERVAL
		WATCH_PROGRESS_NOTIFY_INTERVAL WARNING_APPLY_DURATION BOOTSTRAP_DEFRAG_THRESHOLD_MEGABYTES MEMORY_MLOCK SNAPSHOT_CATCHUP_ENTRIES
		DOWNGRADE_CHECK_TIME PEER_SKIP_CLIENT_SAN_VERIFICATION ENABLE_DISTRIBUTED_TRACING DISTRIBUTED_TRACING_ADDRESS
		DISTRIBUTED_TRACING_SERVICE_NAME DISTRIBUTED_TRACING_INSTANCE_ID DISTRIBUTED_TRACING_SAMPLING_RATE`)
)

// Translate returns an earlier version's environment variables as this version spells them, with the feature gates apart.
// Those that it has no place for are left out.
func (e Etcd) Translate(earlier map[string]string) (settings, gates map[string]string) {
	settings, gates = map[string]string{}, map[string]string{}
	for name, value := range earlier {
		stem, experimental := strings.CutPrefix(name, "ETCD_EXPERIMENTAL_")
		graduates := experimental && e.version.AtLeast(3, 6)
		switch {
		case graduates && etcdGateOf[stem] != "":
			gates[etcdGateOf[stem]] = strings.ToLower(value)
		case graduates && slices.Contains(etcdGraduated, stem):
			settings["ETCD_"+stem] = value
		case strings.HasPrefix(name, "ETCD_") && e.Rejects(name) != "":
		case name == EtcdGates:
			maps.Copy(gates, ParseEtcdGates(value))
		default:
			settings[name] = value
		}
	}
	return settings, gates
}

// ChecksFirstEtcdAddress reports whether an API server of that version checks the certificate of
// every etcd member against the address of the first that it lists.
func ChecksFirstEtcdAddress(kubernetes Version) bool {
	return !kubernetes.IsZero() && !kubernetes.AtLeast(1, 16)
}

// NewestEtcd returns the newest known patch of v's line, or zero.
func NewestEtcd(v Version) Version {
	for _, line := range etcdLines {
		if line.newest.SameLine(v) {
			return line.newest
		}
	}
	return Version{}
}

// etcdLines lists the lines in order. Every member must be at leave or later before any enters the next line.
var etcdLines = []struct{ newest, leave Version }{
	{newest: Version{3, 2, 32}},
	{newest: Version{3, 3, 27}},
	{newest: Version{3, 4, 45}},
	{newest: Version{3, 5, 33}, leave: Version{3, 5, 32}},
	{newest: Version{3, 6, 14}, leave: Version{3, 6, 11}},
	{newest: Version{3, 7, 5}},
}

// etcdSteps returns the versions that take a cluster whose oldest member runs from
// up to to, in order. Every member must reach one before any takes the next.
func etcdSteps(from, to Version) ([]Version, error) {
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
