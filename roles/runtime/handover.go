package runtime

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Handover returns the script that runs before each start of a moving node's kubelet, or nothing for any other node. It ends the
// pods in whichever of Docker and containerd the kubelet's files do not name, so the same script serves a move and its rollback.
func Handover(ctx context.Context, host engine.Observer, h *spec.Host, kubeletFiles ...string) (string, error) {
	if !h.Runtime.Moving {
		return "", nil
	}
	release, err := releaseNetwork(ctx, host)
	own := &spec.Host{Machine: h.Machine, Runtime: spec.Runtime{Name: spec.ContainerdRuntime}}
	return "systemctl stop kubelet.service\n" +
		"if grep -qsF " + engine.QuoteAll(append([]string{spec.ContainerdEndpoint}, kubeletFiles...)) + "; then\n" +
		"(\nset +e\nrelease() {\n" + release + ":\n}\n" + endDockerPods + ") || exit\nelse\n" +
		"(\nset +e\ncri() { timeout 90 " + Crictl(own, "30s") + ` "$@"; }` + "\n" + endContainerdPods + ") || :\nfi\n", err
}

// endDockerPods stops and removes Kubernetes' containers, and no others. Pods with a network of their own go first, since the
// plugin may need its pod, or the API, to take their addresses and host ports back. The links to the containers' logs go last:
// containerd cannot write through one that leads nowhere.
const endDockerPods = `k8s() { timeout 60 docker ps --quiet --no-trunc --filter name=k8s_ --filter label=io.kubernetes.pod.uid "$@"; }
all=$(k8s --all) || exit
if [ -n "$all" ]; then
	for id in $(k8s --filter label=io.kubernetes.docker.type=podsandbox); do (
		set -- $(docker inspect --format '{{.HostConfig.NetworkMode}} {{.State.Pid}} {{index .Config.Labels "io.kubernetes.pod.namespace"}} {{index .Config.Labels "io.kubernetes.pod.name"}}' "$id")
		[ $# = 4 ] && [ "$1" != host ] || exit
		apps=$(k8s --filter "label=io.kubernetes.sandbox.id=$id")
		[ -z "$apps" ] || timeout 90 docker stop -t 30 $apps
		export CNI_COMMAND=DEL CNI_CONTAINERID="$id" CNI_NETNS="/proc/$2/ns/net" CNI_IFNAME=eth0 CNI_PATH=` + CNIDir + `
		export CNI_ARGS="IgnoreUnknown=1;K8S_POD_NAMESPACE=$3;K8S_POD_NAME=$4;K8S_POD_INFRA_CONTAINER_ID=$id"
		release
	) >/dev/null 2>&1 & done
	wait
	running=$(k8s)
	[ -z "$running" ] || timeout 90 docker stop -t 15 $running >/dev/null
	timeout 180 docker rm --force $all >/dev/null
	left=$(k8s --all) && [ -z "$left" ] || { echo "Docker has not ended the pods' containers" >&2; exit 1; }
	{
` + removeCgroups + `
	} 2>/dev/null
fi
for f in /var/log/containers/*.log /var/log/pods/*/*/*.log; do [ -e "$f" ] || rm -f "$f"; done
`

// endContainerdPods asks containerd, which also tells the network plugin, and then kills what a containerd that is down has left.
const endContainerdPods = `pods=$(cri pods --quiet 2>/dev/null)
[ -z "$pods" ] || { cri stopp $pods; cri rmp $pods; } >/dev/null 2>&1
` + findHelpers + findShims + `[ -n "$pods$pids" ] || exit
[ -z "$pids" ] || kill -9 $pids 2>/dev/null
{
` + removeCgroups + `
} 2>/dev/null
`

// releaseNetwork returns the lines that tell each CNI plugin of the host's network that a pod has gone, as the kubelet would.
func releaseNetwork(ctx context.Context, host engine.Observer) (string, error) {
	config, err := host.Query(ctx, engine.Sh(`for f in %s/*; do case $f in *.conf | *.conflist | *.json) [ ! -f "$f" ] || exec cat "$f" ;; esac; done`, layout.CNIConfigDir))
	if err != nil {
		return "", err
	}
	var script strings.Builder
	for _, call := range deleteCalls([]byte(config)) {
		script.WriteString(engine.Sh("printf %%s %s | timeout 30 %s\n", call.input, path.Join(CNIDir, call.plugin)).Script)
	}
	return script.String(), nil
}

// cniCall is a plugin's name, and the configuration that it is given.
type cniCall struct{ plugin, input string }

// deleteCalls returns the calls that take a pod off a network, last plugin first. A network that cannot be read has no pods.
func deleteCalls(config []byte) (calls []cniCall) {
	type fields = map[string]json.RawMessage
	var whole fields
	var list struct{ Plugins []fields }
	if json.Unmarshal(config, &whole) != nil || json.Unmarshal(config, &list) != nil {
		return nil
	}
	if len(list.Plugins) == 0 {
		list.Plugins = []fields{whole}
	}
	for _, p := range slices.Backward(list.Plugins) {
		var name string
		if json.Unmarshal(p["type"], &name) != nil || name != path.Base(name) {
			continue
		}
		for _, key := range []string{"name", "cniVersion"} {
			if whole[key] != nil {
				p[key] = whole[key]
			}
		}
		// portmap finds a pod's rules by its ID, but looks only if it is told of some port.
		if name == "portmap" {
			p["runtimeConfig"] = json.RawMessage(`{"portMappings":[{"hostPort":1,"containerPort":1,"protocol":"tcp"}]}`)
		}
		input, _ := json.Marshal(p) // it was JSON a moment ago
		calls = append(calls, cniCall{name, string(input)})
	}
	return calls
}
