package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/release"
)

var environmentName = matching("an environment variable or a flag", `-{0,2}[A-Za-z_][\w-]*`)

// etcdSetting turns a flag's name into its environment variable.
var etcdSetting = kind[string]{environmentName.name, func(v value) (string, error) {
	name, err := environmentName.parse(v)
	if name == strings.ToLower(name) || strings.Contains(name, "-") {
		name = strings.ToUpper(strings.ReplaceAll(strings.TrimLeft(name, "-"), "-", "_"))
		name = "ETCD_" + strings.TrimPrefix(name, "ETCD_")
	}
	return name, err
}}

// etcdOwned are the settings that place a member in its cluster. With the wrong ones it could found another.
var etcdOwned = strings.Fields(`NAME DATA_DIR CONFIG_FILE FORCE_NEW_CLUSTER DISCOVERY DISCOVERY_SRV
	INITIAL_CLUSTER INITIAL_CLUSTER_STATE INITIAL_CLUSTER_TOKEN INITIAL_ADVERTISE_PEER_URLS ADVERTISE_CLIENT_URLS LISTEN_CLIENT_URLS LISTEN_PEER_URLS
	CERT_FILE KEY_FILE TRUSTED_CA_FILE CLIENT_CERT_AUTH PEER_CERT_FILE PEER_KEY_FILE PEER_TRUSTED_CA_FILE PEER_CLIENT_CERT_AUTH`)

// OwnsEtcdSetting reports whether spray alone sets that variable of a member's environment.
func OwnsEtcdSetting(name string) bool {
	setting, ok := strings.CutPrefix(name, "ETCD_")
	return ok && slices.Contains(etcdOwned, setting) ||
		slices.Contains([]string{"ETCDCTL_API", "ETCDCTL_ENDPOINTS", "ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"}, name)
}

func (h hostReader) etcd() Etcd {
	r := h.reader
	e := Etcd{
		MemberName: etcdMemberName.get(r),
		ListenIP:   etcdListenIP.or(r, h.IP),
		CertNames:  sortedSet(slices.Concat(etcdAltNames.get(r), etcdAltIPs.get(r))),
		BackupDir:  etcdBackupDir.get(r),
	}
	if e.AdvertiseIP = etcdAccessIP.or(r, h.AccessIP); e.ListenIP != h.IP {
		h.mustHave(e.ListenIP, etcdListenIP.declaration)
		// Peers must not be sent to an address on which the member does not listen.
		if h.AccessIP == h.IP {
			e.AdvertiseIP = etcdAccessIP.or(r, e.ListenIP)
		}
	}
	if inside(e.BackupDir, h.Paths.EtcdData) {
		r.refuse("snapshots would lie in the data directory, and be lost with it", "keep the two apart", etcdBackupDir.declaration, etcdDataDir.declaration)
	}
	if h.Paths.StackedEtcd {
		e.Image, e.Secret = h.etcdImage(), r.secretSettings(etcdExtra.get(r))
	}
	e.Env, e.Given = h.etcdEnv(e), h.etcdGiven()
	return e
}

func (h hostReader) etcdEnv(e Etcd) map[string]string {
	r, traits := h.reader, release.EtcdTraits(h.Release.Etcd)
	env := bound(r, etcdTuning)
	heartbeat, election := etcdHeartbeat.get(r), etcdElection.get(r)
	if election < 5*heartbeat {
		r.refuse(fmt.Sprintf("an election timeout of %d ms is less than five heartbeats of %d ms", election, heartbeat), "raise it", etcdElection.declaration, etcdHeartbeat.declaration)
	}
	env["ETCD_HEARTBEAT_INTERVAL"], env["ETCD_ELECTION_TIMEOUT"] = strconv.Itoa(heartbeat), strconv.Itoa(election)
	if port := etcdMetricsAt.get(r); port != 0 {
		const name = "ETCD_LISTEN_METRICS_URLS"
		env[name] = cmp.Or(env[name], fmt.Sprintf("http://%s:%d,http://127.0.0.1:%[2]d", e.ListenIP, port))
	}
	if etcdCorruption.get(r) && traits.CorruptCheck.Name != "" {
		env[traits.CorruptCheck.Name] = traits.CorruptCheck.Value
	}
	if traits.WatchProgressInterval != "" {
		env[traits.WatchProgressInterval] = etcdProgress.get(r)
	}
	// Only the survey says which etcd runs, unless the inventory pins it.
	knowsVersion := !h.static || !h.source.versions.pins.Etcd.IsZero()
	for _, b := range etcdTuning {
		if why := traits.Rejects(b.target); why != "" && env[b.target] != "" && knowsVersion {
			r.warn(why, "", b.declaration)
			delete(env, b.target)
		}
	}

	extra := etcdExtra.get(r)
	for name := range extra {
		if setting, ok := strings.CutPrefix(name, "ETCD_"); ok && slices.Contains(etcdOwned, setting) {
			r.refuse(fmt.Sprintf("sets %s, which spray manages", name), "remove it", etcdExtra.declaration)
		} else if why := traits.Rejects(name); ok && why != "" && knowsVersion {
			r.refuse(why, "", etcdExtra.declaration)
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

func (h hostReader) etcdGiven() map[string]bool {
	r, given := h.reader, map[string]bool{}
	note := func(set bool, names ...string) {
		for _, name := range names {
			if set {
				given[name] = true
			}
		}
	}
	for _, b := range etcdTuning {
		_, set := b.read(r)
		note(set, b.target)
	}
	_, set := etcdHeartbeat.lookup(r)
	note(set, "ETCD_HEARTBEAT_INTERVAL")
	_, set = etcdElection.lookup(r)
	note(set, "ETCD_ELECTION_TIMEOUT")
	_, set = etcdMetricsAt.lookup(r)
	note(set, "ETCD_LISTEN_METRICS_URLS")
	_, set = etcdCorruption.lookup(r)
	note(set, "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "InitialCorruptCheck")
	_, set = etcdProgress.lookup(r)
	note(set, "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL")
	extra := etcdExtra.get(r)
	note(true, slices.Collect(maps.Keys(extra))...)
	note(true, slices.Collect(maps.Keys(release.ParseEtcdGates(extra[release.EtcdGates])))...)
	return given
}

func checkMemberNames(hosts []hostReader) {
	owners := map[string]string{}
	for _, h := range hosts {
		if name := h.Etcd.MemberName; name != "" {
			if other, taken := owners[name]; taken {
				h.refuse(fmt.Sprintf("%s is also the member name of %s", name, other), "give each member its own", etcdMemberName.declaration)
			}
			owners[name] = h.Name
		}
	}
}

// placeEtcd settles whether etcd is stacked. The control planes are then its members.
func (p *pass) placeEtcd() {
	s := p.source
	rel, _ := release.For(release.Default())
	p.seen.Components = rel.Components
	// Inventories set it for any of several groups, so one host that has it is enough.
	for _, m := range s.machines {
		if m.ControlPlane || m.EtcdMember {
			r := p.hostReader(m.Name)
			r.beforeSurvey(etcdType.declaration, etcdByKubeadm.declaration)
			kind, old := etcdType.get(r), etcdByKubeadm.get(r)
			s.stackedEtcd = s.stackedEtcd || kind == "kubeadm" || old
			s.etcdInDocker = s.etcdInDocker || kind == "docker"
		}
	}
	if !s.stackedEtcd {
		return
	}
	for i, m := range s.machines {
		if s.machines[i].EtcdMember = m.ControlPlane; m.EtcdMember && !m.ControlPlane {
			p.warnings.add(Problem{Hosts: []string{m.Name}, Cause: "gets no etcd, which runs on the control planes with etcd_deployment_type: kubeadm", Fix: "take it out of the group etcd"})
		}
	}
	s.machines = slices.DeleteFunc(s.machines, func(m Machine) bool { return !m.IsNode() })
}

// etcdImage refuses a tag of another version: the version decides the member's flags and the steps of an upgrade.
func (h hostReader) etcdImage() string {
	r := h.reader
	image := h.Release.Images(release.Repos{Quay: quayRepo.get(r)}).Etcd
	image = release.Image{Repo: etcdImageRepo.or(r, image.Repo), Tag: etcdImageTag.or(r, image.Tag)}
	if !namesVersion(image.Tag, h.Release.Etcd) && (!h.static || !h.source.versions.pins.Etcd.IsZero()) {
		r.refuse(fmt.Sprintf("is %s, but etcd %s is needed", image.Tag, h.Release.Etcd.Bare()), "write the version as {{ etcd_version }}, or set that", etcdImageTag.declaration)
	}
	return image.String()
}
