package containerd

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/internal/settings"
)

const earlierConfig = `version = 2
imports = ["/etc/containerd/conf.d/*.toml"]
[debug]
  address = ""
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "old/pause:3.9"
  max_container_log_line_size = -1
  stream_idle_timeout = "1h"
  containerd.default_runtime_name = "nvidia"
  containerd.discard_unpacked_layers = true
  containerd.runtimes.runc.base_runtime_spec = "/etc/containerd/cri-base.json"
  containerd.runtimes.runc.options.systemdCgroup = true
  containerd.runtimes.nvidia.runtime_type = "io.containerd.runc.v2"
  registry.mirrors."docker.io".endpoint = ["https://registry-1.docker.io"]
  registry.configs."r.example.com:5000".auth.auth = "b2xkOm9sZA=="
  registry.configs."by.hand".auth.password = "hunter2"
`

func TestKeptSettingsFollowTheFileThroughItsVersions(t *testing.T) {
	kept := []byte(earlierConfig)
	for _, version := range [][2]int{{1, 7}, {1, 7}, {2, 2}, {2, 2}} {
		h := node(version[0], version[1])
		Of(h).Kept = kept
		config, record, err := configFiles(h)
		if err != nil {
			t.Fatal(err)
		}
		kept = record.Content
		got, runtime, images := settings.FromTOML(config.Content), "plugins."+runtimePlugin+".", "plugins."+imagesPlugin+"."
		want := settings.Map{images + "discard_unpacked_layers": "true"}
		if version[0] == 1 {
			runtime, images = "plugins."+criPlugin+".", "plugins."+criPlugin+"."
			want = settings.Map{runtime + "containerd.discard_unpacked_layers": "true", runtime + "sandbox_image": h.Runtime.Pause}
		}
		want.Add("", settings.Map{"imports": "/etc/containerd/conf.d/*.toml", "plugins." + criPlugin + ".stream_idle_timeout": "1h"})
		want.Add(runtime, settings.Map{
			"max_container_log_line_size": "-1", "containerd.default_runtime_name": "nvidia", "containerd.runtimes.nvidia.runtime_type": "io.containerd.runc.v2",
			"containerd.runtimes.runc.base_runtime_spec": "/etc/containerd/cri-base.json", "containerd.runtimes.runc.options.systemdCgroup": "",
		})
		want.Add(images+"registry.", settings.Map{
			"mirrors.docker.io.endpoint": "", "configs.r.example.com:5000.auth.auth": "", "configs.r.example.com:5000.auth.username": "me", "configs.by.hand.auth.password": "hunter2",
		})
		for name, value := range want {
			if got[name] != value {
				t.Errorf("containerd %v: %s is %q, not %q", version, name, got[name], value)
			}
		}
		shown := string(config.View(config.Content)) + string(record.View(record.Content)) + strings.Join(config.Effects([]byte(earlierConfig)), "\n")
		if !record.Secret || !config.Secret || strings.Contains(shown, "hunter2") || strings.Contains(shown, "b2xk") {
			t.Errorf("containerd %v shows a login:\n%s", version, shown)
		}
	}
}

func TestItsOwnFileKeepsNothing(t *testing.T) {
	h := node(2, 2)
	own, _, err := configFiles(h)
	if err != nil {
		t.Fatal(err)
	}
	Of(h).Kept = own.Content
	again, record, err := configFiles(h)
	if diff := cmp.Diff(string(own.Content), string(again.Content)); err != nil || diff != "" || len(record.Content) > 0 {
		t.Errorf("%v; kept %q\n%s", err, record.Content, diff)
	}
}
