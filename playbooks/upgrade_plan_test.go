package playbooks_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/kubelet"
)

func planText(t *testing.T, vars, from string, r release.Request) string {
	t.Helper()
	var text strings.Builder
	testkit.Fails(t, testkit.Must(upgrade.PlanOffline(usual(vars).open(t), version(from), r)).Write(&text))
	return text.String()
}

func TestOfflinePlanFollowsTheInventory(t *testing.T) {
	const vars = "{kube_version: 1.12.7, container_manager: docker, etcd_deployment_type: docker, kube_network_plugin: calico}"
	golden(t, "plan-docker-calico.txt", []byte(planText(t, vars, "1.12.7", request("1.15.3", "1.13.5", "1.14.6"))))
}

func TestOfflinePlanFindsWhatAHopRemoves(t *testing.T) {
	// With no kube_version, the inventory's own check cannot tell.
	text := planText(t, "{kube_feature_gates: [TTLAfterFinished=true], metrics_server_enabled: true, container_manager: docker}", "1.23.4", request("1.25.3"))
	for _, want := range []string{"TTLAfterFinished, which was removed in 1.25", "metrics-server 0.6.4", "refused while a kubelet drives Docker"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	_, err := upgrade.PlanOffline(usual("kubelet_custom_flags: [--log-dir=/var/log/k]").open(t), version("1.24.2"), request("1.27.3"))
	testkit.Fails(t, err, "at v1.26.", "--log-dir")
	testkit.Same(t, errors.As(err, new(spec.UsageError)), true)
}

func TestKeptKubeletFlagsSurviveEveryHop(t *testing.T) {
	w := inheritedWorld(t, usual(""), "1.12.7")
	w.Survey.Host("w1").KeptFlags = []string{"--allow-privileged=true", "--volume-plugin-dir=/v", "--host-pid-sources=file"}
	for _, h := range w.hops("1.15.3") {
		kubelet, ended := *kubelet.Of(h.Cluster.Host("w1")), []string(nil)
		if h.To.AtLeast(1, 15) {
			ended = []string{"--host-pid-sources=file"}
		}
		testkit.Same(t, slices.Contains(kubelet.Flags, "--volume-plugin-dir=/v"), true)
		testkit.Same(t, slices.Contains(kubelet.Flags, "--host-pid-sources=file"), ended == nil)
		testkit.Same(t, kubelet.Ended, ended)
	}
}

func TestTrafficIsCheckedWhereThePluginIsLeftAlone(t *testing.T) {
	// checked returns the hosts that are checked at the end of the hop, and those that have steps before it.
	checked := func(w world, to string) (after, before []string) {
		for _, n := range testkit.Must(upgrade.HopGraph(w.Run, w.hops(to)[0])) {
			if n.Name == "upgrade/traffic-after" {
				after = append(after, n.Host)
			}
			if n.Name == "upgrade/traffic-before" && len(n.Steps) > 0 {
				before = append(before, n.Host)
			}
		}
		return after, before
	}
	all := []string{"cp1", "cp2", "cp3", "w1", "w2"}
	after, _ := checked(running(t, usual(""), "1.33.1"), "1.34.3")
	testkit.Same(t, after, nil)

	w := running(t, usual("kube_network_plugin: cni"), "1.33.1")
	after, before := checked(w, "1.34.3")
	testkit.Same(t, [][]string{after, before}, [][]string{all, all})

	// A hop that was cut short at its very end still owes its checks. One with nothing to do makes no pod.
	w = running(t, usual("kube_network_plugin: cni"), release.Default().Bare())
	w.Live.Nodes["w1"].Annotations["v1.spray/worked"] = "dns"
	after, _ = checked(w, release.Default().Bare())
	testkit.Same(t, after, []string{"w1"})
}
