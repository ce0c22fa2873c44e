package etcd

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Role runs etcd.
type Role struct{}

// Configure reads etcd's variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	members := r.Hosts(spec.Machine.IsEtcdMember)
	for _, h := range members {
		e, port := spec.SetPart(h.Host, readSettings(h)), etcdMetricsAt.Get(h)
		h.AtEnd(func() {
			h.ClaimPort(port, etcdMetricsAt) // last, since the other ports have defaults
			if h.Paths.StackedEtcd {
				e.Secret = h.SecretSettings(etcdExtra.Get(h))
			}
		})
	}
	checkMemberNames(members)
	spec.SetPart(c, readMetricsService(r, members))
}

// Settings holds one member's settings.
type Settings struct {
	MemberName string // empty: keep the running member's, or use the node name
	// ListenIP and AdvertiseIP default to the host's IP and AccessIP.
	ListenIP, AdvertiseIP netip.Addr
	// Env holds the tuning variables, ETCD_ prefix included, in the form that its version takes.
	Env map[string]string
	// Given has the settings and feature gates that the inventory decides, also those that it turns off.
	Given map[string]bool
	// Secret names those of Env that hold a secret, for a stacked member.
	Secret    []string
	CertNames []string // further names and addresses
	BackupDir string
	// Schedule is a systemd calendar event, or empty. Scheduled is how many of its backups are kept.
	Schedule  string
	Scheduled int
	// Unasked says that it has the schedule only by default.
	Unasked bool
	Offsite Offsite `json:",omitzero"`
	// Snapshots is how many of those before a change are kept, or 0 for all.
	Snapshots int
	Image     string // of a stacked member
	// Limits are further lines of its unit.
	Limits []string `json:",omitempty"`
}

// Of returns the settings of h's member.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

var environmentName = vars.Matching("an environment variable or a flag", `-{0,2}[A-Za-z_][\w-]*`)

// settingName turns a flag's name into its environment variable.
var settingName = vars.Kind[string]{Name: environmentName.Name, Parse: func(v vars.Value) (string, error) {
	name, err := environmentName.Parse(v)
	if name == strings.ToLower(name) || strings.Contains(name, "-") {
		name = strings.ToUpper(strings.ReplaceAll(strings.TrimLeft(name, "-"), "-", "_"))
		name = "ETCD_" + strings.TrimPrefix(name, "ETCD_")
	}
	return name, err
}}

// ownedSettings are those that place a member in its cluster. With the wrong ones it could found another.
var ownedSettings = strings.Fields(`NAME DATA_DIR CONFIG_FILE FORCE_NEW_CLUSTER DISCOVERY DISCOVERY_SRV
	INITIAL_CLUSTER INITIAL_CLUSTER_STATE INITIAL_CLUSTER_TOKEN INITIAL_ADVERTISE_PEER_URLS ADVERTISE_CLIENT_URLS LISTEN_CLIENT_URLS LISTEN_PEER_URLS
	CERT_FILE KEY_FILE TRUSTED_CA_FILE CLIENT_CERT_AUTH PEER_CERT_FILE PEER_KEY_FILE PEER_TRUSTED_CA_FILE PEER_CLIENT_CERT_AUTH`)

// ownsSetting reports whether spray alone sets that variable of a member's environment.
func ownsSetting(name string) bool {
	setting, ok := strings.CutPrefix(name, "ETCD_")
	return ok && slices.Contains(ownedSettings, setting) ||
		slices.Contains([]string{"ETCDCTL_API", "ETCDCTL_ENDPOINTS", "ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"}, name)
}

func readSettings(h spec.HostReader) Settings {
	r := h.Reader
	e := Settings{
		MemberName: etcdMemberName.Get(r),
		ListenIP:   etcdListenIP.Or(r, h.IP),
		CertNames:  vars.SortedSet(slices.Concat(etcdAltNames.Get(r), etcdAltIPs.Get(r))),
		BackupDir:  spec.EtcdBackupDir.Get(r),
		Scheduled:  backupsKept.Get(r),
	}
	e.Schedule, e.Unasked = readSchedule(r)
	e.Offsite = readOffsite(r, e.Schedule != "")
	if kept := snapshotsKept.Get(r); kept >= 0 {
		e.Snapshots = max(kept, 1)
	}
	if e.AdvertiseIP = etcdAccessIP.Or(r, h.AccessIP); e.ListenIP != h.IP {
		h.MustHave(e.ListenIP, etcdListenIP)
		// Peers must not be sent to an address on which the member does not listen.
		if h.AccessIP == h.IP {
			e.AdvertiseIP = etcdAccessIP.Or(r, e.ListenIP)
		}
	}
	if vars.Inside(e.BackupDir, h.Paths.EtcdData) {
		r.Refuse("snapshots would lie in the data directory, and be lost with it", "keep the two apart", spec.EtcdBackupDir, spec.EtcdDataDir)
	}
	if h.Paths.StackedEtcd {
		e.Image = readImage(h)
	}
	e.Env, e.Given, e.Limits = readEnv(h, e), readGiven(h), readLimits(h)
	return e
}

func readEnv(h spec.HostReader, e Settings) map[string]string {
	r, traits := h.Reader, release.EtcdTraits(h.Release.Etcd)
	env := vars.Bound(r, etcdTuning)
	heartbeat, election := etcdHeartbeat.Get(r), etcdElection.Get(r)
	if election < 5*heartbeat {
		r.Refuse(fmt.Sprintf("an election timeout of %d ms is less than five heartbeats of %d ms", election, heartbeat), "raise it", etcdElection, etcdHeartbeat)
	}
	env["ETCD_HEARTBEAT_INTERVAL"], env["ETCD_ELECTION_TIMEOUT"] = strconv.Itoa(heartbeat), strconv.Itoa(election)
	if port := etcdMetricsAt.Get(r); port != 0 {
		const name = "ETCD_LISTEN_METRICS_URLS"
		env[name] = cmp.Or(env[name], fmt.Sprintf("http://%s,http://127.0.0.1:%d", net.JoinHostPort(e.ListenIP.String(), strconv.Itoa(port)), port))
	}
	if etcdCorruption.Get(r) && traits.CorruptCheck.Name != "" {
		env[traits.CorruptCheck.Name] = traits.CorruptCheck.Value
	}
	if traits.WatchProgressInterval != "" {
		env[traits.WatchProgressInterval] = etcdProgress.Get(r)
	}
	if arch := h.Arch(); arch != "amd64" && !h.Release.Etcd.AtLeast(3, 5) { // else it refuses to start
		env["ETCD_UNSUPPORTED_ARCH"] = arch
	}
	knowsVersion := knowsVersion(h)
	maps.Copy(env, readTracing(h, e))
	for _, b := range etcdTuning {
		if why := traits.Rejects(b.Target); why != "" && env[b.Target] != "" && knowsVersion {
			r.Warn(why, "", b)
			delete(env, b.Target)
		}
	}

	extra := etcdExtra.Get(r)
	for name := range extra {
		if setting, ok := strings.CutPrefix(name, "ETCD_"); ok && slices.Contains(ownedSettings, setting) {
			r.Refuse(fmt.Sprintf("sets %s, which spray manages", name), "take that entry out", etcdExtra)
		} else if why := traits.Rejects(name); ok && why != "" && knowsVersion {
			r.Refuse(why, "", etcdExtra)
		}
	}
	const gates = "ETCD_FEATURE_GATES"
	own := env[gates]
	maps.Copy(env, extra)
	if name, _, _ := strings.Cut(own, "="); extra[gates] != "" && !strings.Contains(extra[gates], name) {
		env[gates] += "," + own
	}
	return env
}

// knowsVersion reports whether the member's version is final. Only the survey says which etcd runs, unless the inventory pins it.
func knowsVersion(h spec.HostReader) bool {
	return !h.Static || h.NewCluster || !h.Source.Versions.Pins.Etcd.IsZero()
}

func readGiven(h spec.HostReader) map[string]bool {
	r, given := h.Reader, map[string]bool{}
	note := func(set bool, names ...string) {
		for _, name := range names {
			if set {
				given[name] = true
			}
		}
	}
	for _, b := range etcdTuning {
		note(isSet(b.Read(r)), b.Target)
	}
	note(isSet(etcdHeartbeat.Lookup(r)), "ETCD_HEARTBEAT_INTERVAL")
	note(isSet(etcdElection.Lookup(r)), "ETCD_ELECTION_TIMEOUT")
	note(isSet(etcdMetricsAt.Lookup(r)), "ETCD_LISTEN_METRICS_URLS")
	note(isSet(etcdCorruption.Lookup(r)), "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "InitialCorruptCheck")
	note(isSet(etcdProgress.Lookup(r)), "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL")
	note(isSet(tracingOn.Lookup(r)), tracingSettings()...)
	extra := etcdExtra.Get(r)
	note(true, slices.Collect(maps.Keys(extra))...)
	note(true, slices.Collect(maps.Keys(release.ParseEtcdGates(extra[release.EtcdGates])))...)
	return given
}

func isSet[T any](_ T, set bool) bool { return set }

func checkMemberNames(hosts []spec.HostReader) {
	owners := map[string]string{}
	for _, h := range hosts {
		if name := Of(h.Host).MemberName; name != "" {
			if other, taken := owners[name]; taken {
				h.Refuse(fmt.Sprintf("%s is also the member name of %s", name, other), "give each member its own", etcdMemberName)
			}
			owners[name] = h.Name
		}
	}
}

// readImage returns a stacked member's image. It refuses a tag of another version, which decides the flags and the steps of an upgrade.
func readImage(h spec.HostReader) string {
	r := h.Reader
	image := h.Release.Images(release.Repos{Quay: spec.QuayRepo.Get(r)}).Etcd
	image = release.Image{Repo: etcdImageRepo.Or(r, image.Repo), Tag: etcdImageTag.Or(r, image.Tag)}
	if !spec.NamesVersion(image.Tag, h.Release.Etcd) && knowsVersion(h) {
		r.Refuse(fmt.Sprintf("is %s, but etcd %s is needed", image.Tag, h.Release.Etcd.Bare()), "write the version as {{ etcd_version }}, or set that", etcdImageTag)
	}
	return image.String()
}
