package playbooks_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/hop"
)

func request(to string, via ...string) release.Request {
	r := release.Request{To: version(to)}
	for _, v := range via {
		r.Via = append(r.Via, version(v))
	}
	return r
}

func TestPlanUpgrade(t *testing.T) {
	for from, r := range map[string]release.Request{
		"1.12.7": request("1.15.3", "1.13.5", "1.14.6"),
		"1.23.4": request("1.27.3", "1.24.2", "1.25.3", "1.26.1"),
	} {
		plan, name := testkit.Must(upgrade.PlanOffline(nil, version(from), r)), "plan-"+from+"-to-"+r.To.Bare()
		var text bytes.Buffer
		testkit.Fails(t, plan.Write(&text))
		golden(t, name+".txt", text.Bytes())
		if from == "1.12.7" {
			golden(t, name+".json", append(testkit.Must(json.MarshalIndent(plan, "", "  ")), '\n'))
		}
	}
}

func TestPlanUpgradeWithNothingToDo(t *testing.T) {
	plan := testkit.Must(upgrade.PlanOffline(nil, version("1.34.3"), request("1.34.3")))
	var text strings.Builder
	testkit.Fails(t, plan.Write(&text))
	testkit.Same(t, strings.HasPrefix(text.String(), "The cluster is at v1.34.3 already.\n"), true)
	testkit.Same(t, bytes.Contains(testkit.Must(json.Marshal(plan)), []byte(`"hops":[]`)), true)
}

func TestPlanUpgradeEndsAtTheInventorysPins(t *testing.T) {
	plan := testkit.Must(upgrade.PlanOffline(usual("etcd_version: 3.5.24").open(t), version("1.33.1"), request("1.34.3")))
	testkit.Same(t, plan.Hops[0].Components.Etcd, version("3.5.24"))
}

func TestPlanUpgradeRefusesAsWrongUsage(t *testing.T) {
	for from, r := range map[string]release.Request{"1.12.7": request("1.15.3", "1.14.6"), "1.30.1": request("1.29.1"), "1.11.0": request("1.12.7"), "1.34.0": request("1.99.0")} {
		if _, err := upgrade.PlanOffline(nil, version(from), r); !errors.As(err, new(spec.UsageError)) {
			t.Errorf("from %s to %v: %v", from, r, err)
		}
	}
}

func TestASettingThatALaterHopRejectsStopsThePlan(t *testing.T) {
	w := running(t, usual("kube_version: 1.25.3\nkubelet_custom_flags: [--log-dir=/var/log/k]"), "1.24.2")
	_, err := upgrade.SpecifyHops(w.Run, testkit.Must(release.Upgrade(hop.StateOf(w.State), release.Request{To: version("1.27.3")})), false)
	testkit.Fails(t, err, "at v1.26.", "--log-dir")
}

func TestAHopIsOverOnlyWhenEverythingRunsIt(t *testing.T) {
	h := running(t, usual(""), "1.33.1").hops("1.34.3")[0]
	w := running(t, usual(""), "1.34.3")
	for name, v := range w.Versions {
		v.Containerd = h.Node[name].Containerd
		w.Versions[name] = v
	}
	testkit.Fails(t, hop.CheckVersions(h, w.State))

	w.Live.APIServers["cp2"] = version("1.33.1") // though its manifest is the new one
	delete(w.Live.APIServers, "cp3")
	w.runs("w2", func(v *release.Host) { v.Kubelet = version("1.33.1") })
	w.runs("cp1", func(v *release.Host) { v.Etcd = version("3.5.21") })
	testkit.Fails(t, hop.CheckVersions(h, w.State), "the API server of cp2 runs v1.33.1, not v1.34.3", "the API server of cp3 runs nothing",
		"the kubelet of w2 runs v1.33.1", "the etcd of cp1 runs v3.5.21")
}

func TestTheNodesGateExcusesWhereARunWasAtWork(t *testing.T) {
	w := running(t, roster{"cp1", "cp1", "w1 w2 w3", ""}, "1.33.1")
	for _, h := range w.Survey.Hosts() {
		h.Started = map[string]bool{"kubelet": true, "containerd": true}
		if h.Worker {
			w.Live.Nodes[h.Name].Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "PLEG"}
		}
	}
	w.Survey.Host("w1").Started = map[string]bool{"kubelet": false, "containerd": true}
	w.Live.Nodes["w2"].Annotations[layout.MarkPrefix+"cordoned"] = "true"
	problems := strings.Split(w.gate("nodes", w.hops("1.34.3")).Error(), "\n")
	if len(problems) != 2 || !strings.HasPrefix(problems[0], "w3 is not Ready (PLEG)") {
		t.Errorf("problems: %q, want only w3", problems)
	}
}

func TestAStrayNodeStopsOnlyAnUpgradeBeyondItsSkew(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	hops := w.hops("1.34.3")
	for kubelet, stops := range map[string]bool{"v1.31.0": false, "v1.30.0": true} {
		w.Live.Nodes["old"] = &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet}}}
		testkit.Same(t, strings.Contains(fmt.Sprint(w.gate("skew", hops)), "`spray remove-node old`"), stops)
	}
}

// gate returns the verdict of one of an upgrade's gates on the cluster.
func (w world) gate(name string, hops []*graph.Hop) error {
	gates := testkit.Must(upgrade.GateGraph(w.Run, hops))
	_, err := gates[slices.IndexFunc(gates, func(n engine.Node) bool { return n.Name == "gate/"+name })].Steps[0].Plan(w.t.Context(), nil)
	return err
}
