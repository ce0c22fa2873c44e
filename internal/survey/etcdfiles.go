package survey

import (
	"cmp"
	"context"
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
		return pki.Like(leaf, 0).Names
	}
	h.Etcd.names = EtcdKept{ServerNames: names(server), PeerNames: names(peer), AdminNames: names(admin)}
	if record, ok := files[layout.EtcdKeptFile]; ok {
		if err := json.Unmarshal(record.Content, &h.Etcd.recorded); err != nil {
			return fmt.Errorf("%s is damaged (%w); mend it, or delete it to give etcd only what the inventory says", layout.EtcdKeptFile, err)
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

// podSettings gives a stacked member's flags the names of their environment variables.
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
