package kubelet

import (
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/kubeletconfig"
)

func TestEnv(t *testing.T) {
	got := string(Env([]string{"--config=/k.yaml", "--volume_plugin_dir=/opt/my plugins", "--v=2", "--eviction-hard=memory.available<5%", "--fail-swap-on", "--x=$A"}))
	want := `KUBE_LOG_LEVEL="--v=2"
KUBELET_ARGS="--config=/k.yaml '--eviction-hard=memory.available<5%' --fail-swap-on '--x=\$A'"
KUBELET_VOLUME_PLUGIN="'--volume_plugin_dir=/opt/my plugins'"
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestEnvReadsBack(t *testing.T) {
	flags := []string{`--a=it's "x"`, `--b=$A\n\\ %`, "--c=`d`"}
	if got, err := kubeletconfig.EnvFlags(string(Env(flags))); err != nil || !slices.Equal(got, flags) {
		t.Errorf("got %q, %v", got, err)
	}
}

var intended = []string{"--v=2", "--node-ip=10.0.0.4", "--config=/k.yaml", "--eviction-hard=memory.available<5%"}

func TestFlagsLostFromTheFile(t *testing.T) {
	const plugins = "--volume-plugin-dir=/var/lib/kubelet/volume-plugins"
	for added, want := range map[string][]string{
		``: nil,
		`KUBELET_VOLUME_PLUGIN="` + plugins + `"`:                        {plugins},
		`KUBELET_VOLUME_PLUGIN='` + plugins + `'`:                        {plugins},
		`KUBELET_VOLUME_PLUGIN=` + plugins:                               {plugins},
		`KUBELET_VOLUME_PLUGIN = "` + plugins + `"`:                      {plugins},
		`KUBELET_VOLUME_PLUGIN="'` + plugins + `'"`:                      {plugins},
		`KUBELET_VOLUME_PLUGIN="` + plugins + "\"\r\n":                   {plugins},
		`KUBELET_ARGS="--config=/k.yaml --max-pods=50 --fail-swap-on"`:   {"--max-pods=50", "--fail-swap-on"},
		"KUBELET_ARGS=\"--v=2 \\\n--max-pods=50 \\\n\t--port=1\"":        {"--max-pods=50", "--port=1"},
		`KUBELET_ARGS="--max-pods=50 --max_pods=60"`:                     {"--max-pods=50", "--max_pods=60"},
		`KUBELET_ARGS="--node_ip=10.0.0.4 --v=5"`:                        nil,
		`KUBELET_ARGS="--config=/a--b"`:                                  {"--config=/a--b"},
		`  KUBELET_ARGS="--max-pods 5"`:                                  {"--max-pods=5"},
		`KUBELET_ARGS="\"--x=a b\" '--y=a --z'"`:                         {"--x=a b", "--y=a --z"},
		`PATH=/usr/bin`:                                                  nil,
		`KUBELET_ARGS="--container-runtime=remote --network-plugin=cni"`: nil,
		`# KUBELET_ARGS="--max-pods=50"`:                                 nil,
		`  # once had --max-pods=50`:                                     nil,
	} {
		has, err := kubeletconfig.EnvFlags(string(Env(intended)) + added)
		if got := LostFlags(has, intended); err != nil || !slices.Equal(got, want) {
			t.Errorf("with %q: lost %q, %v; want %q", added, got, err, want)
		}
	}
}

func TestFlagsLostFromTheProcess(t *testing.T) {
	for added, want := range map[string][]string{
		"":                                    nil,
		"-v 2":                                nil,
		"--max-pods 50":                       {"--max-pods=50"},
		"--node-labels a=b":                   {"--node-labels=a=b"},
		"--fail-swap-on --max-pods 50":        {"--fail-swap-on", "--max-pods=50"},
		"--pod-infra-container-image=pause:3": nil,
	} {
		if got := LostFlags(kubeletconfig.ProcessFlags(strings.Join(slices.Concat([]string{"kubelet"}, intended, strings.Fields(added)), "\x00")), intended); !slices.Equal(got, want) {
			t.Errorf("with %q: lost %q, want %q", added, got, want)
		}
	}
}
