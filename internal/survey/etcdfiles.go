package survey

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// EtcdKept is what a member had when spray took it over, and the inventory does not give.
type EtcdKept struct {
	// Settings are environment variables.
	Settings map[string]string `json:"settings,omitempty"`
	// ServerNames, PeerNames and AdminNames are the names and addresses of its three certificates.
	ServerNames []string `json:"server_names,omitempty"`
	PeerNames   []string `json:"peer_names,omitempty"`
	AdminNames  []string `json:"admin_names,omitempty"`
}

// EtcdFiles is what the files of an etcd host say, whether or not its member runs.
type EtcdFiles struct {
	// Settings are those that the member starts with, as environment variables. A host without a member has none.
	Settings map[string]string
	// Size is that of its database, in bytes.
	Size int64
	// Clusters and Replacement are read on every host. Clusters has the cluster of each directory of data, by its name.
	Clusters    map[string]EtcdClusterID
	Replacement *Replacement

	superseded bool
	// names are those of its certificates, without Settings.
	names    EtcdKept
	recorded *EtcdKept
}

func (h *Host) observeEtcd(ctx context.Context) error {
	var g errgroup.Group
	g.Go(func() error { return h.observeReplacement(ctx) })
	g.Go(func() (err error) {
		h.Etcd.Clusters, err = ReadEtcdClusters(ctx, h.Target, h.Paths.EtcdData)
		return err
	})
	if !h.EtcdMember {
		return g.Wait()
	}
	g.Go(func() error {
		out, err := h.Target.Query(ctx, engine.Sh("stat -c %%s %s 2>/dev/null || :", layout.EtcdDatabase(h.Paths)))
		h.Etcd.Size, _ = strconv.ParseInt(strings.TrimSpace(out), 10, 64) // a blank host has none
		return err
	})
	pod, server, peer, admin := layout.ManifestFile(h.Paths, "etcd"), spec.EtcdMemberPair(h.Machine).Cert, spec.EtcdPeerPair(h.Machine).Cert, spec.EtcdAdminPair(h.Machine).Cert
	files, err := h.Target.Read(ctx, layout.EtcdKeptFile, layout.EtcdEnvFile, pod, steps.LastGood(pod), server, peer, admin)
	if err := cmp.Or(err, g.Wait()); err != nil {
		return err
	}
	h.Etcd.Settings = parseEnv(files[layout.EtcdEnvFile].Content)
	if c := container(files, pod); c != nil {
		h.Etcd.Settings = podSettings(c)
	}
	names := func(file string) []string {
		leaf, err := pki.Leaf(files[file].Content)
		if err != nil {
			return nil
		}
		return pki.RequestLike(leaf, 0).Names
	}
	h.Etcd.names = EtcdKept{ServerNames: names(server), PeerNames: names(peer), AdminNames: names(admin)}
	if record, ok := files[layout.EtcdKeptFile]; ok {
		if err := json.Unmarshal(record.Content, &h.Etcd.recorded); err != nil {
			return fmt.Errorf("%s is damaged (%w); fix it, or delete it to give etcd only what the inventory says", layout.EtcdKeptFile, err)
		}
	}
	return nil
}

// EtcdKept returns all that another installer has given the member, or after the takeover what has been kept of that.
// It is nil on a host that has neither.
func (h *Host) EtcdKept() *EtcdKept {
	if _, begun := h.Started["etcd"]; !begun && len(h.Etcd.Settings) > 0 {
		all := h.Etcd.names
		all.Settings = h.Etcd.Settings
		return &all
	}
	return h.Etcd.recorded
}

var (
	envLine   = regexp.MustCompile(`(?m)^[ \t]*([A-Za-z_]\w*)=(.*)$`)
	envEscape = regexp.MustCompile("\\\\([\\\\\"$`])")
)

// parseEnv reads a systemd EnvironmentFile that has each value on one line.
func parseEnv(file []byte) map[string]string {
	env := map[string]string{}
	for _, line := range envLine.FindAllStringSubmatch(string(file), -1) {
		value := strings.TrimSpace(line[2])
		if last := len(value) - 1; last > 0 && value[0] == value[last] {
			switch value[0] {
			case '"':
				value = envEscape.ReplaceAllString(value[1:last], "$1")
			case '\'':
				value = value[1:last]
			}
		}
		env[line[1]] = value
	}
	return env
}

// podSettings returns a stacked member's environment and flags, all under the names of environment variables.
func podSettings(c *corev1.Container) map[string]string {
	env := map[string]string{}
	for _, v := range c.Env {
		if v.ValueFrom == nil {
			env[v.Name] = strings.ReplaceAll(v.Value, "$$", "$")
		}
	}
	args := slices.Concat(c.Command, c.Args)
	for i, arg := range args {
		name, value, given := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(name, "--"):
			continue
		case given:
		case i+1 < len(args) && !strings.HasPrefix(args[i+1], "--"):
			value = args[i+1]
		default:
			value = "true"
		}
		env["ETCD_"+strings.ToUpper(strings.ReplaceAll(name[2:], "-", "_"))] = strings.ReplaceAll(value, "$$", "$")
	}
	return env
}

// EtcdHosts returns the reachable hosts that the inventory makes members, by name.
func (s *Survey) EtcdHosts() map[string]*Host {
	hosts := map[string]*Host{}
	for _, h := range s.Reachable(func(h *Host) bool { return h.EtcdMember }) {
		hosts[h.Name] = h
	}
	return hosts
}

// EtcdClusterID is the ID of an etcd cluster, in hex as etcdctl shows it. Each restore and recovery makes a new one.
// It is empty where it is unknown.
type EtcdClusterID string

// ReadEtcdClusters returns the cluster that each directory of data in dataDir belongs to, by the directory's name.
// It reads the head of the log, so the member need not run.
func ReadEtcdClusters(ctx context.Context, host engine.Observer, dataDir string) (map[string]EtcdClusterID, error) {
	out, err := host.Query(ctx, engine.Sh(`cd %s 2>/dev/null || exit 0
for d in %s %s*; do
	[ -d "$d" ] || continue
	for last in "$d"/wal/*.wal; do :; done
	echo "$(od -An -v -tx1 -N 128 "$last" 2>/dev/null | tr -d ' \n') $d"
done`, dataDir, layout.MemberDir, layout.AsidePrefix))
	clusters := map[string]EtcdClusterID{}
	for line := range strings.Lines(out) {
		head, dir, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		log, _ := hex.DecodeString(head) // a log that cannot be read names no cluster
		clusters[dir] = clusterOfLog(log)
	}
	return clusters, err
}

// clusterOfLog returns the cluster ID in the metadata, which is the second record of each file of etcd's log. A record is a
// protobuf message after 8 bytes that hold its length, and its padding in the last.
func clusterOfLog(log []byte) EtcdClusterID {
	const typeField, dataField, metadataType, clusterField = 1, 3, 1, 2
	for len(log) >= 8 {
		size, padding := binary.LittleEndian.Uint64(log)&(1<<56-1), uint64(log[7]&7)
		if log = log[8:]; size+padding > uint64(len(log)) {
			break
		}
		numbers, texts := protoFields(log[:size])
		if metadata, _ := protoFields(texts[dataField]); numbers[typeField] == metadataType && metadata[clusterField] != 0 {
			return EtcdClusterID(fmt.Sprintf("%x", metadata[clusterField]))
		}
		log = log[size+padding:]
	}
	return ""
}

// protoFields returns a message's integers and byte strings by their field numbers, up to the first field of another type.
func protoFields(message []byte) (numbers map[uint64]uint64, texts map[uint64][]byte) {
	const integer, text = 0, 2
	numbers, texts = map[uint64]uint64{}, map[uint64][]byte{}
	for {
		tag, n := binary.Uvarint(message)
		value, m := binary.Uvarint(message[max(n, 0):])
		if n <= 0 || m <= 0 {
			return numbers, texts
		}
		switch message = message[n+m:]; {
		case tag&7 == integer:
			numbers[tag>>3] = value
		case tag&7 == text && value <= uint64(len(message)):
			texts[tag>>3], message = message[:value], message[value:]
		default:
			return numbers, texts
		}
	}
}

// EtcdCluster returns the cluster of the data that the host's member runs on.
func (h *Host) EtcdCluster() EtcdClusterID { return h.Etcd.Clusters[layout.MemberDir] }
