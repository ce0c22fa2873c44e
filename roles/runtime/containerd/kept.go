package containerd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// The names of the CRI plugin in the second version of the file, and of the two that it was split into in the third.
const (
	criPlugin     = "io.containerd.grpc.v1.cri"
	runtimePlugin = "io.containerd.cri.v1.runtime"
	imagesPlugin  = "io.containerd.cri.v1.images"

	defaultRuntime = "runc"
)

var (
	// imageKeys went to imagesPlugin, and serverKeys stayed. The rest went to runtimePlugin.
	imageKeys = strings.Fields(`snapshotter disable_snapshot_annotations discard_unpacked_layers registry image_decryption
		max_concurrent_downloads image_pull_progress_timeout image_pull_with_sync_fs stats_collect_period`)
	serverKeys = strings.Fields(`disable_tcp_service stream_server_address stream_server_port stream_idle_timeout enable_tls_streaming x509_key_pair_streaming`)
	// supersededKeys are older or other spellings of what spray sets, and containerd refuses some of them beside that.
	supersededKeys = strings.Fields(`mirrors tls auths bin_dir bin_dirs systemd_cgroup sandbox_image default_runtime untrusted_workload_runtime`)
)

// keptConfig returns the earlier installer's settings that own lacks, in the version of the file that h's containerd reads.
func keptConfig(h *spec.Host, own table) (table, error) {
	kept := table{}
	if err := toml.Unmarshal(Of(h).Kept, &kept); err != nil {
		return nil, fmt.Errorf("%s cannot be read, so its settings cannot be kept; correct it: %w", configFile, err)
	}
	from, _ := kept["version"].(int64)
	to := release.ContainerdTraits(h.Release.Containerd).ConfigVersion
	if from < 2 && to >= 2 {
		// The other plugins of the first version configure the shim that went with it.
		kept["plugins"] = table{criPlugin: child(kept, "plugins", "cri")}
		delete(kept, "disabled_plugins")
	}
	if from < 3 && to >= 3 {
		splitCRI(child(kept, "plugins"))
	}
	if from < 4 && to >= 4 {
		moveServers(kept)
	}
	if kept["imports"] = importsOf(kept); len(importsOf(kept)) == 0 {
		delete(kept, "imports")
	}
	if Of(h).DefaultHandler != "" {
		for _, plugin := range []string{criPlugin, runtimePlugin} {
			delete(child(kept, "plugins", plugin, "containerd"), "default_runtime_name")
		}
	}
	subtract(kept, own)
	if to > 1 {
		kept["version"] = to
	}
	return kept, nil
}

// child returns the table at a path, or nil.
func child(t table, path ...string) table {
	for _, key := range path {
		t, _ = t[key].(table)
	}
	return t
}

// splitCRI moves the CRI plugin's keys to where containerd 2 reads them.
func splitCRI(plugins table) {
	cri, runtime, images := child(plugins, criPlugin), table{}, table{}
	if cri == nil {
		return
	}
	engines := child(cri, "containerd")
	for _, key := range imageKeys {
		for _, from := range []table{cri, engines} {
			if value, found := from[key]; found {
				images[key] = value
				delete(from, key)
			}
		}
	}
	for key, value := range cri {
		if !slices.Contains(serverKeys, key) {
			runtime[key] = value
			delete(cri, key)
		}
	}
	merge(plugins, table{runtimePlugin: runtime, imagesPlugin: images})
}

// serverKeys4 has, for each table of the daemon's listeners, the plugin that its keys went to in the fourth version of the file.
var serverKeys4 = []struct{ table, plugin, keys string }{
	{"debug", "io.containerd.server.v1.debug", "address uid gid"},
	{"grpc", "io.containerd.server.v1.grpc", "address uid gid max_recv_message_size max_send_message_size"},
	{"ttrpc", "io.containerd.server.v1.ttrpc", "address uid gid"},
	{"metrics", "io.containerd.server.v1.metrics", "address"},
	{"metrics", "io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram"},
}

// moveServers moves the listeners' keys to where the fourth version of the file has them. containerd does that only for an older file.
func moveServers(config table) {
	for _, m := range serverKeys4 {
		from := child(config, m.table)
		for key := range strings.FieldsSeq(m.keys) {
			if value, found := from[key]; found {
				merge(config, table{"plugins": table{m.plugin: table{key: value}}})
				delete(from, key)
			}
		}
		if len(from) == 0 {
			delete(config, m.table)
		}
	}
}

// subtract takes out of kept what own sets, and what is empty. containerd matches names in any case.
func subtract(kept, own table) {
	for key, value := range kept {
		ownKey := key
		for other := range own {
			if strings.EqualFold(other, key) {
				ownKey = other
			}
		}
		_, set := own[ownKey]
		switch inner, isTable := value.(table); {
		case slices.Contains(supersededKeys, key), value == "":
		case key == "default_runtime_name" && value != defaultRuntime && own[key] == defaultRuntime: // as on a node with a GPU
			continue
		case isTable && key != "auth":
			if subtract(inner, child(own, ownKey)); len(inner) > 0 {
				continue
			}
		case !set:
			continue
		}
		delete(kept, key)
	}
}
