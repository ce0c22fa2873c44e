// Package weave installs Weave Net from its publisher's manifest.
package weave

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/network"
)

// Plugin is Weave Net.
var Plugin = &network.Plugin{
	Name: "weave", Agent: weaveNet, Configure: configure,
	Sign: survey.PluginSign{DaemonSet: weaveNet, File: "weave", Read: func(_ context.Context, o survey.PluginObjects, live *spec.LiveNetwork) error {
		if running, err := netip.ParsePrefix(o.Env("IPALLOC_RANGE")); err == nil {
			spec.SetPart(live, settings{Range: running})
		}
		return nil
	}},
	Variables: vars.PluginNames{
		All: "weave_*", Usual: "weave_seed=uninitialized weave_peers=uninitialized weave_checkpoint_disable=on|off",
		Fatal: "weave_mode_seed weave_trusted_subnets", Fix: "set that variable of its DaemonSet with addons_patches",
		Encrypting: "weave_password",
	},
	Traces: network.Traces{
		Links: []string{"weave", "vethwe-bridge", "vxlan-6784"}, Unmanaged: []string{"weave", "datapath", "vxlan-6784"},
		Chains: []string{"WEAVE($|-)"}, Rules: []string{` -[io] weave `, `"Block non-local access to Weave Net control port"`},
		Configs: []string{"10-weave.conf", "10-weave.conflist"}, Files: []string{"/var/lib/weave", "/opt/cni/bin/weave-*"},
		Steps: steps.Group{network.DeleteIPSets("Weave Net", "weaver?-")},
	},
}

// settings holds Weave Net's settings.
type settings struct {
	Range               netip.Prefix
	MTU                 int
	Password            string
	KubeImage, NPCImage string
}

func configure(r *spec.Reader, c *spec.Cluster) {
	n, a := &c.Network, network.Addon(c)
	network.RefuseIPv6(r, c)
	r.Observe(weaveRange, spec.Part[settings](r.LiveNetwork()).Range.String())
	r.Warn("Weave Net is no longer maintained, and gets no security fixes", "choose another plugin for a new cluster", network.Chosen)
	n.Version = network.PluginVersion(r, "Weave Net", releases, weaveVersion, release.Version{}, c.Release.Kubernetes)
	published := fmt.Sprintf("%s/weaveworks/weave/releases/download/%s/weave-daemonset-k8s-1.11.yaml", strings.TrimRight(spec.GitHubURL.Get(r), "/"), n.Version)
	a.Files = []addon.File{{
		Name: "weave", Version: n.Version.Bare(), URL: r.HideLogin(weaveURL.Or(r, published)), Checksum: weaveChecksum.Get(r), ChecksumVar: weaveChecksum.Name,
	}}
	hub, tag := spec.DockerRepo.Get(r)+"/weaveworks/", n.Version.Bare()
	w := settings{
		Range: network.Fixed(r, weaveRange, n.Pods), MTU: weaveMTU.Get(r), Password: r.Hide(weavePassword.Get(r)),
		KubeImage: weaveKubeImage.Get(r, hub+"weave-kube", tag), NPCImage: weaveNPCImage.Get(r, hub+"weave-npc", tag),
	}
	a.Signs, a.RollOnConfig, a.Adjust = []string{"weaveworks/weave-kube"}, true, func(o *addon.Objects) { adjust(o, w) }
	n.Images, n.Link = []string{w.KubeImage, w.NPCImage}, "weave"
	n.Ports = []spec.Port{{Number: 6783}, {Number: 6783, UDP: true}, {Number: 6784, UDP: true}}
}

var (
	weaveVersion = vars.Declare(spec.PluginVars, vars.Version, "weave_version", "",
		"The version of Weave Net. The default is 2.8.1, the last release.")
	weaveURL = vars.Declare(spec.PluginVars, vars.WebURL, "weave_manifest_url", "",
		"The URL of Weave Net's manifest. The default is the publisher's, under `github_url`.")
	weaveChecksum = vars.Declare(spec.PluginVars, vars.Checksum, "weave_manifest_checksum", "", "The checksum of Weave Net's manifest.")
	weaveRange    = vars.Declare(spec.PluginVars, vars.IPv4Range, "weave_ipalloc_range", "",
		"The range from which Weave Net gives pods their addresses. The default is `kube_pods_subnet`. "+network.FixedHelp)
	weaveMTU      = vars.Declare(spec.PluginVars, vars.MTU, "weave_mtu", "1376", "The MTU of Weave Net's pod interfaces.")
	weavePassword = vars.Declare(spec.PluginVars, vars.Password, "weave_password", "",
		"The password with which Weave Net encrypts traffic between nodes.").Hidden()

	weaveKubeImage = network.ImageVars("weave_kube", "weaveworks/weave-kube", "docker_image_repo")
	weaveNPCImage  = network.ImageVars("weave_npc", "weaveworks/weave-npc", "docker_image_repo")
)

const weaveNet = "weave-net"

func adjust(o *addon.Objects, w settings) {
	o.Image("weaveworks/weave-kube", w.KubeImage)
	o.Image("weaveworks/weave-npc", w.NPCImage)
	addon.Set(o, "DaemonSet", weaveNet, weaveNet, "spec", "template", "metadata", "labels", "k8s-app")
	// Some releases ask for the tag latest, and with it a pull at each start.
	o.Pod(weaveNet, func(pod *corev1.PodSpec) { network.SetPullPolicy(pod, string(corev1.PullIfNotPresent)) })
	o.Container(weaveNet, "weave", func(c *corev1.Container) {
		addon.SetEnv(c, "IPALLOC_RANGE", w.Range.String())
		addon.SetEnv(c, "CHECKPOINT_DISABLE", "1") // nobody answers that check for new versions
		if w.MTU > 0 {
			addon.SetEnv(c, "WEAVE_MTU", strconv.Itoa(w.MTU))
		}
		if w.Password != "" {
			secret := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: weaveNet}, Key: "password"}
			c.Env = append(c.Env, corev1.EnvVar{Name: "WEAVE_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: secret}})
		}
	})
	if w.Password != "" {
		addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "Secret", Namespace: metav1.NamespaceSystem, Name: weaveNet},
			corev1.Secret{Data: map[string][]byte{"password": []byte(w.Password)}})
	}
}

var releases = network.Releases{network.Release("2.8.1", 12, 12, 37)}
