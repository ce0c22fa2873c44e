package survey

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/settings"
)

const (
	kubeletUnit = "/etc/systemd/system/kubelet.service"
	etcdUnit    = "/etc/systemd/system/etcd.service"

	// resetDirectoriesFile holds a host's directories during a reset, which deletes the files that name them.
	resetDirectoriesFile = steps.StateDir + "/reset-directories.json"
)

// directories is the stored form of layout.Paths. One that is empty is unknown.
type directories struct {
	Bin             string `json:"bin_dir,omitempty"`
	Config          string `json:"kube_config_dir,omitempty"`
	Manifests       string `json:"kube_manifest_dir,omitempty"`
	Certs           string `json:"kube_cert_dir,omitempty"`
	EtcdData        string `json:"etcd_data_dir,omitempty"`
	ContainerdRoot  string `json:"containerd_storage_dir,omitempty"`
	ContainerdState string `json:"containerd_state_dir,omitempty"`
}

// directorySources are the files that name a host's directories, and lie in none of them.
var directorySources = []string{kubeletUnit, etcdUnit, layout.EtcdEnvFile, layout.ContainerdConfig, resetDirectoriesFile}

// usedPaths returns the directories that the host's own files name. The files were read under h.Paths,
// so where the answer differs from that, another reading may find more. What no file names stays as it is.
func (h *Host) usedPaths(files map[string]engine.File) layout.Paths {
	var recorded directories
	_ = json.Unmarshal(files[resetDirectoriesFile].Content, &recorded) // most hosts have none
	named, p := h.namedDirectories(files), h.Paths
	for into, found := range map[*string]string{
		&p.Bin: cmp.Or(named.Bin, recorded.Bin), &p.Config: cmp.Or(named.Config, recorded.Config),
		&p.Manifests: cmp.Or(named.Manifests, recorded.Manifests), &p.Certs: cmp.Or(named.Certs, recorded.Certs),
		&p.EtcdData:       cmp.Or(named.EtcdData, recorded.EtcdData),
		&p.ContainerdRoot: cmp.Or(named.ContainerdRoot, recorded.ContainerdRoot), &p.ContainerdState: cmp.Or(named.ContainerdState, recorded.ContainerdState),
	} {
		if path.IsAbs(found) {
			*into = path.Clean(found)
		}
	}
	h.etcdDataNamed = cmp.Or(named.EtcdData, recorded.EtcdData) != ""
	return p
}

func (h *Host) namedDirectories(files map[string]engine.File) (d directories) {
	// A unit counts only in Kubespray's form, which is spray's too.
	if program, env := unitFiles(files[etcdUnit].Content); env == layout.EtcdEnvFile {
		d.Bin = directoryOf(program, "etcd")
	}
	if program, env := unitFiles(files[kubeletUnit].Content); directoryOf(env, "kubelet.env") != "" {
		d.Bin, d.Config = cmp.Or(directoryOf(program, "kubelet"), d.Bin), path.Dir(env)
	}

	flags, _ := kubeletconfig.EnvFlags(string(files[path.Join(h.Paths.Config, "kubelet.env")].Content)) // the gate kubelet-flags reports it
	kubelet := settings.From(kubeletconfig.InForce(files[path.Join(h.Paths.Config, "kubelet-config.yaml")].Content, flags))
	d.Manifests = kubelet["staticPodPath"]
	// The kubelet may trust a bundle that lies elsewhere, or reach the directory through a link.
	if ca := (pki.Pair{Cert: files[layout.KubePair(h.Paths, "ca").Cert].Content}); h.KubeletCert == nil || !ca.Signed(h.KubeletCert) {
		d.Certs = directoryOf(kubelet["authentication.x509.clientCAFile"], "ca.crt")
	}

	d.EtcdData = cmp.Or(flag(container(files, layout.ManifestFile(h.Paths, "etcd")), "data-dir"), parseEnv(files[layout.EtcdEnvFile].Content)["ETCD_DATA_DIR"])
	if config := settings.FromTOML(files[layout.ContainerdConfig].Content); len(config) > 0 {
		d.ContainerdRoot, d.ContainerdState = cmp.Or(config["root"], "/var/lib/containerd"), cmp.Or(config["state"], "/run/containerd")
	}
	return d
}

// unitFiles returns a unit's program and its first environment file.
func unitFiles(unit []byte) (program, env string) {
	for line := range strings.Lines(string(unit)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		first, _, _ := strings.Cut(strings.TrimPrefix(value, "-"), " ")
		switch name {
		case "ExecStart":
			program = first
		case "EnvironmentFile":
			env = cmp.Or(env, first)
		}
	}
	return program, env
}

// directoryOf returns the directory of a file that has that name, and nothing for any other.
func directoryOf(file, name string) string {
	if path.Base(file) != name {
		return ""
	}
	return path.Dir(file)
}

// RecordDirectories returns the step that stores the host's directories until its reset ends.
func (h *Host) RecordDirectories() engine.Step {
	p := h.Paths
	d := directories{Bin: p.Bin, Config: p.Config, Manifests: p.Manifests, Certs: p.Certs, ContainerdRoot: p.ContainerdRoot, ContainerdState: p.ContainerdState}
	if h.OwnsEtcdData() {
		d.EtcdData = p.EtcdData
	}
	record, _ := json.Marshal(d) // strings always marshal
	return firstRecord("note the host's directories", resetDirectoriesFile, append(record, '\n'))
}

// OwnsEtcdData reports whether the etcd directory is a cluster's. Another program's etcd may have its data at the same path.
func (h *Host) OwnsEtcdData() bool {
	return h.etcdDataNamed || h.EtcdCert != nil || h.Recovery != nil || len(h.Keys.Etcd.Key) > 0
}

// kubernetesMoves returns the moves of the directories that hold the host's configuration and keys.
func (h *Host) kubernetesMoves() []FixedSetting {
	if !h.Joined && len(h.Keys.Cluster.Key) == 0 {
		return nil
	}
	if h.Paths.Config != h.wanted.Config { // the other two follow it by default
		return []FixedSetting{{"kube_config_dir", h.Paths.Config, h.wanted.Config}}
	}
	return moves(FixedSetting{"kube_manifest_dir", h.Paths.Manifests, h.wanted.Manifests}, FixedSetting{"kube_cert_dir", h.Paths.Certs, h.wanted.Certs})
}

// EtcdMoves returns the move of an etcd member's data directory, if there is one.
func (h *Host) EtcdMoves() []FixedSetting {
	if !h.EtcdMember {
		return nil
	}
	return moves(FixedSetting{"etcd_data_dir", h.Paths.EtcdData, h.wanted.EtcdData})
}

// ContainerdMoves returns the moves of containerd's directories, if it runs the host's pods.
func (h *Host) ContainerdMoves() []FixedSetting {
	if _, foreign := h.ForeignRuntime(); foreign || !h.Joined {
		return nil
	}
	return moves(FixedSetting{"containerd_storage_dir", h.Paths.ContainerdRoot, h.wanted.ContainerdRoot}, FixedSetting{"containerd_state_dir", h.Paths.ContainerdState, h.wanted.ContainerdState})
}

func moves(all ...FixedSetting) []FixedSetting {
	return slices.DeleteFunc(all, func(m FixedSetting) bool { return m.Has == m.Wanted })
}
