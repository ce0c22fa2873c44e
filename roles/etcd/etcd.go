// Package etcd runs etcd with mutual TLS, as a systemd service or as a static pod.
package etcd

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const (
	name     = "etcd"
	unit     = steps.Unit("etcd.service")
	unitFile = "/etc/systemd/system/etcd.service"
	// bootstrapFile is on a tmpfs, so that no reboot leaves a member able to found a cluster.
	bootstrapFile = "/run/etcd-bootstrap.env"
)

//go:embed etcd.service
var unitText string

type unitData struct {
	Program, DataDir, EnvFile, BootstrapFile string
	Limits                                   []string
}

var renderUnit = render.Template[unitData](unitText)

// Steps makes the steps that run etcd, on any of its hosts.
type Steps struct {
	Cluster *spec.Cluster
	Client  *etcdclient.Client
	CA      pki.Pair
	// Founders are the members of a cluster that is being made, as in survey.Founding.
	Founders map[string]string
	// Members are those that ran when the cluster was surveyed. They keep their names.
	Members *etcdclient.State
	// Hosts are the members' hosts as they were surveyed, by name.
	Hosts map[string]*survey.Host
	// OldestAPIServer is the version of the oldest that runs, or zero.
	OldestAPIServer release.Version
	// ClearingV2 runs the members without the v2 API and with frequent raft snapshots, for clearV2Log.
	ClearingV2 bool
}

// Download returns the step that stages etcd's programs.
func Download(h *spec.Host) steps.Download {
	return artifact.Download(h, h.Downloads.Etcd, h.Paths.Bin)
}

func advertised(h *spec.Host) netip.Addr { return cmp.Or(Of(h).AdvertiseIP, h.AccessIP) }

func listening(h *spec.Host) netip.Addr { return cmp.Or(Of(h).ListenIP, h.IP) }

func url(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}

// PeerURL returns the URL at which the other members reach h.
func PeerURL(h *spec.Host) string { return url(advertised(h), layout.EtcdPeerPort) }

// Endpoints returns the URLs at which clients reach the members.
func Endpoints(c *spec.Cluster) []string {
	var endpoints []string
	for _, h := range c.EtcdHosts() {
		if advertised(h).IsValid() {
			endpoints = append(endpoints, url(advertised(h), layout.EtcdClientPort))
		}
	}
	return endpoints
}

// Founders returns the first members of a new cluster.
func Founders(c *spec.Cluster) map[string]string {
	founders := map[string]string{}
	for _, h := range c.EtcdHosts() {
		founders[cmp.Or(Of(h).MemberName, h.NodeName)] = PeerURL(h)
	}
	return founders
}

// name returns the name of h's member: the inventory's, else the one that it has, else the node's.
func (r Steps) name(h *spec.Host) string {
	if Of(h).MemberName != "" {
		return Of(h).MemberName
	}
	for name, peerURL := range r.Founders {
		if peerURL == PeerURL(h) {
			return name
		}
	}
	if m := r.Members.Member(h.Name, PeerURL(h)); m != nil && m.Name != "" {
		return m.Name
	}
	if has := r.Hosts[h.Name]; has != nil && has.Etcd.Settings["ETCD_NAME"] != "" {
		return has.Etcd.Settings["ETCD_NAME"]
	}
	return h.NodeName
}

// Service returns the steps that make h a running, voting member. A stacked one needs its kubelet.
func (r Steps) Service(h *spec.Host) []engine.Step {
	service := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if err := r.checkQuota(h); err != nil {
			return nil, err
		}
		if servesV2(Of(h).Env, h.Release.Etcd) && r.withoutV2(h) {
			engine.Warn(ctx, "etcd's v2 API stays off, since its requests would crash the members that are upgraded; remove "+enableV2+" from etcd_extra_vars")
		}
		serves := steps.AskedAhead(ctx, host, func(ctx context.Context, _ engine.Observer) error { return r.Client.Serves(ctx, h.Name) })
		files, err := certfile.CertificateFiles(ctx, host, r.memberCertificates(h)...)
		if err != nil {
			return nil, err
		}
		running := r.Members.Member(h.Name, "")
		s := steps.Service{
			Name: name, Process: unit, Files: files, Programs: []steps.Download{Download(h)},
			Healthy: serves,
			// Once the last member runs a new minor, the data is no longer the old one's to read.
			OneWay:    running != nil && !running.Version.SameLine(h.Release.Etcd),
			MayGoBack: func(ctx context.Context, host engine.Observer) error { return r.mayGoBack(ctx, host, h) },
			Timeout:   r.Cluster.StartTimeout,
		}
		if h.Paths.StackedEtcd {
			return r.planPod(ctx, host, h, s)
		}
		s.Prepare = steps.Group{leaveDocker(), r.admission(h)}
		s.Files = append(s.Files,
			envStep(envFile(r.env(h))),
			steps.File{Path: unitFile, Content: renderUnit(unitData{
				render.UnitWord(path.Join(h.Paths.Bin, name)), render.UnitWord(h.Paths.EtcdData), layout.EtcdEnvFile, bootstrapFile, Of(h).Limits,
			})})
		if s.Files, err = keepStricterModes(ctx, host, s.Files); err != nil {
			return nil, err
		}
		s.Inputs = r.inputs(h).Except(s.Files)
		s.Outdated = drift.Process{Unit: unit, Inputs: s.Inputs, Env: r.env(h), IsSetting: isSetting}.Outdated
		return s.Plan(ctx, host)
	})
	all := []engine.Step{r.Keep(h)}
	if h.Paths.StackedEtcd {
		all = append(all, r.startOutside(h))
	}
	return append(all, r.savingMembers(h, service), steps.Purge{Paths: leftovers(h)}, r.promotion(h))
}

// leftovers returns the files that are of no use once the member serves. Only a run that has died leaves any but the first.
func leftovers(h *spec.Host) []string {
	paths := []string{bootstrapFile, trialDir(h.Machine)}
	for _, file := range []string{layout.EtcdEnvFile, unitFile, layout.ManifestFile(h.Paths, name), path.Join(h.Paths.Bin, "etcd*")} {
		paths = append(paths, steps.LastGood(file))
	}
	return paths
}

// leaveDocker ends the container in which Kubespray ran the member. Docker, not systemd, owns its process.
func leaveDocker() engine.Step {
	// The container has the member's name. Only Kubespray's file still tells it where the member does not answer.
	find := engine.Sh(`m=$(sed -n 's/^ETCD_NAME=//p' %s 2>/dev/null | tail -n 1)
`, layout.EtcdEnvFile).Script
	return steps.Command{
		Summary: "take etcd out of Docker",
		Unless:  engine.Command{Script: find + `[ -z "$m" ] || ! command -v docker >/dev/null || ! timeout 20 docker container inspect --format '{{.Config.Env}}' "$m" 2>/dev/null | grep -q ETCD_DATA_DIR=`},
		// The wrapper's docker client outlives the container, and systemd would wait 90 s for it.
		Run: engine.Command{Script: find + engine.Sh(`set -e; unit=%s; systemctl stop --no-block "$unit"
! docker container inspect "$m" >/dev/null 2>&1 || docker stop --time 30 "$m"
systemctl kill --signal KILL "$unit" 2>/dev/null || :
systemctl stop "$unit"
! docker container inspect "$m" >/dev/null 2>&1 || docker rm "$m"`, string(unit)).Script},
	}
}

// env returns the member's environment. It lists no other member: one with data knows them, and one without must not guess.
func (r Steps) env(h *spec.Host) map[string]string {
	ca, admin := layout.EtcdCA(h.Paths).Cert, spec.EtcdAdminPair(h.Machine)
	loopback := "https://" + layout.Loopback(layout.EtcdClientPort)
	clientURLs := url(listening(h), layout.EtcdClientPort)
	if !listening(h).IsUnspecified() && !listening(h).IsLoopback() {
		clientURLs += "," + loopback
	}
	env := map[string]string{
		"ETCD_NAME":                        r.name(h),
		"ETCD_DATA_DIR":                    h.Paths.EtcdData,
		"ETCD_LISTEN_CLIENT_URLS":          clientURLs,
		"ETCD_LISTEN_PEER_URLS":            url(listening(h), layout.EtcdPeerPort),
		"ETCD_ADVERTISE_CLIENT_URLS":       url(advertised(h), layout.EtcdClientPort),
		"ETCD_INITIAL_ADVERTISE_PEER_URLS": PeerURL(h),
		"ETCD_INITIAL_CLUSTER_STATE":       "existing",
		"ETCDCTL_ENDPOINTS":                loopback,
		"ETCDCTL_CACERT":                   ca,
		"ETCDCTL_CERT":                     admin.Cert,
		"ETCDCTL_KEY":                      admin.Key,
	}
	if release.EtcdTraits(h.Release.Etcd).NeedsAPIVariable {
		env["ETCDCTL_API"] = "3"
	}
	for prefix, member := range map[string]layout.PairFiles{"ETCD_": spec.EtcdMemberPair(h.Machine), "ETCD_PEER_": spec.EtcdPeerPair(h.Machine)} {
		env[prefix+"TRUSTED_CA_FILE"], env[prefix+"CLIENT_CERT_AUTH"] = ca, "true"
		env[prefix+"CERT_FILE"], env[prefix+"KEY_FILE"] = member.Cert, member.Key
	}
	maps.Copy(env, r.tuning(h))
	return env
}

// isSetting reports whether a running member depends on the variable. It does not on etcdctl's, nor on those for its first start.
func isSetting(variable string) bool {
	return strings.HasPrefix(variable, "ETCD_") && !strings.HasPrefix(variable, "ETCD_INITIAL_CLUSTER")
}

// inputs returns the files that h's member reads by its settings.
func (r Steps) inputs(h *spec.Host) steps.Inputs {
	env := r.env(h)
	maps.DeleteFunc(env, func(variable, _ string) bool { return !isSetting(variable) })
	return drift.UnitInputs(r.Cluster, h, unit, drift.Named(drift.Flags(env)))
}

// envStep returns the member's environment as a file whose diff ignores order and comments.
func envStep(content []byte) steps.File {
	return steps.File{
		Path: layout.EtcdEnvFile, Content: content, Mode: 0o640,
		View: sortedLines,
		Effects: func(old []byte) []string {
			return settings.Changes(name, settings.FromLines(old), settings.FromLines(content))
		},
	}
}

func sortedLines(content []byte) []byte {
	lines := slices.DeleteFunc(slices.Sorted(strings.SplitSeq(string(content), "\n")), func(l string) bool { return l == "" || l[0] == '#' })
	return []byte(strings.Join(lines, "\n") + "\n")
}

func envFile(env map[string]string) []byte {
	var file []byte
	for _, name := range slices.Sorted(maps.Keys(env)) {
		file = append(file, render.EnvLine(name, env[name])...)
	}
	return file
}

// Stop returns the steps that end the member, of either kind, so that only Service starts it again.
func Stop(m spec.Machine) []engine.Step {
	return []engine.Step{leaveDocker(), unit.Stopped(), firstStart.Stopped(), stopPod(m)}
}

// teardown returns the steps that remove the member and its data. Snapshots stay, wherever they are.
// A stacked member must have ended with the other pods.
func teardown(m spec.Machine) []engine.Step {
	paths := []string{unitFile, bootstrapFile, firstStartFile, layout.EtcdEnvFile, layout.ManifestFile(m.Paths, name), path.Join(m.Paths.EtcdData, "member"), trialDir(m)}
	return []engine.Step{steps.Group{unit.Killed(), firstStart.Killed()}, steps.Purge{Paths: paths}, steps.RemoveIfEmpty{m.Paths.EtcdData}}
}
