package kubelet

import (
	"strings"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/render"
)

// variables are those of Kubespray's kubelet.env, in the order of the command line, so that
// runbooks hold. Each carries one flag; the one without a flag carries the rest.
var variables = []struct{ name, flag string }{
	{"KUBE_LOG_LEVEL", "--v"},
	{"KUBELET_ADDRESS", "--node-ip"},
	{"KUBELET_HOSTNAME", "--hostname-override"},
	{"KUBELET_ARGS", ""},
	{"KUBELET_VOLUME_PLUGIN", "--volume-plugin-dir"},
	{"KUBELET_CLOUDPROVIDER", "--cloud-provider"},
}

// flagName returns "--name" of "--name=value".
func flagName(flag string) string {
	name, _ := kubeletconfig.SplitFlag(flag)
	return "--" + name
}

// Env returns kubelet.env for these flags.
func Env(flags []string) []byte {
	words := map[string][]string{}
	for _, flag := range flags {
		carrier := ""
		for _, v := range variables {
			if v.flag == flagName(flag) {
				carrier = v.flag
			}
		}
		words[carrier] = append(words[carrier], render.Word(flag))
	}
	var file []byte
	for _, v := range variables {
		if len(words[v.flag]) > 0 {
			file = append(file, render.QuotedEnvLine(v.name, strings.Join(words[v.flag], " "))...)
		}
	}
	return file
}
