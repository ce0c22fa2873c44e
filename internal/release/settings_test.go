package release

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"github.com/spray/spray/internal/sharedtest"
)

func TestChecks(t *testing.T) {
	flags := func(n int, args ...string) []Problem { return minor(n).CheckKubeletFlags(args) }
	fields := func(n int, names ...string) []Problem { return minor(n).CheckKubeletFields(names) }
	gate := func(n int, name string, on bool) []Problem {
		return minor(n).CheckFeatureGates(map[string]bool{name: on})
	}
	controlPlane := func(n int, program, name, value string) []Problem {
		return minor(n).CheckControlPlaneFlags(program, map[string]string{name: value})
	}
	for i, tc := range []struct {
		got  []Problem
		want string
	}{
		{flags(23, "--network-plugin=cni", "--oom-score-adj -999", "--max_pods", "50", "-v=2"), ""},
		{flags(24, "--v=2 --network_plugin=cni"), "fatal: Kubernetes 1.24 lacks the kubelet flag --network-plugin, which was removed in 1.24: remove it"},
		{flags(25, "--experimental-kernel-memcg-notification"), "use --kernel-memcg-notification"},
		{flags(27, "--config-dir=/x"), "fatal: Kubernetes 1.27 lacks the kubelet flag --config-dir, which came with 1.28"},
		{flags(19, "--experimental-dockershim"), "warning: Kubernetes 1.19 probably lacks"},
		{flags(34, "--volume-plugins-dir=/x"), "fatal: the kubelet has no flag --volume-plugins-dir: did you mean --volume-plugin-dir?"},
		{flags(34, "--something-hidden"), "warning: --something-hidden is no kubelet flag"},
		{flags(34, "--feature-gates", "RotateKubeletServerCertificate=true,CPUManager=true"), "fatal: Kubernetes 1.34 lacks the feature gate CPUManager"},
		{flags(34, "--feature-gates=NodeSwap"), "write NodeSwap=true or NodeSwap=false"},
		{flags(15, "--node-labels=node-role.kubernetes.io/node="), ""},
		{flags(16, "--node-labels=node-role.kubernetes.io/node="), "fatal: the kubelet of Kubernetes 1.16 does not start with node-role.kubernetes.io/node"},
		{flags(34, "--node-labels=a=b,notk8s.io/c=d,x.node.kubernetes.io/e=f,topology.kubernetes.io/zone=g"), ""},
		{fields(19, "maxPods", "volumePluginDir"), ""},
		{fields(18, "volumePluginDir"), "came with 1.19: use the flag --volume-plugin-dir"},
		{fields(34, "maxPod"), "fatal: the kubelet has no field maxPod: did you mean maxPods?"},
		{fields(34, "max_pods"), "did you mean maxPods?"},
		{fields(34, "pod-manifest-path"), "did you mean staticPodPath?"},
		{fields(34, "colour"), "would ignore it"},
		{gate(32, "CPUManager", true), ""},
		{gate(32, "CPUManager", false), "fatal: in Kubernetes 1.32 the feature gate CPUManager can only be true"},
		{gate(26, "TTLAfterFinished", true), "warning: Kubernetes 1.26 probably lacks"},
		{gate(29, "TTLAfterFinished", true), "fatal"},
		{gate(37, "CustomCPUCFSQuotaPeriod", true), ""},
		{controlPlane(23, APIServer, "insecure-port", "0"), ""},
		{controlPlane(24, APIServer, "insecure-port", "0"), "fatal: Kubernetes 1.24 no longer has the kube-apiserver flag --insecure-port"},
		{controlPlane(33, ControllerManager, "cloud-provider", "external"), ""},
		{controlPlane(27, ControllerManager, "pod-eviction-timeout", "5m"), "--default-not-ready-toleration-seconds"},
		{controlPlane(25, APIServer, "enable-admission-plugins", "NodeRestriction,PodSecurityPolicy"), "plugin PodSecurityPolicy: use PodSecurity"},
		{controlPlane(37, Scheduler, "feature-gates", "SidecarContainers=true"), "removed in 1.37"},
	} {
		var lines []string
		for _, p := range tc.got {
			lines = append(lines, map[bool]string{true: "fatal: ", false: "warning: "}[p.Fatal]+p.Message)
		}
		if got := strings.Join(lines, "\n"); !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") || len(lines) > 1 {
			t.Errorf("case %d: got %q, want %q", i, got, tc.want)
		}
	}
}

func TestKubeletArgsForEveryMinor(t *testing.T) {
	settings := KubeletSettings{
		RuntimeEndpoint: "unix:///run/containerd/containerd.sock", PauseImage: "pause:1", VolumePluginDir: "/plugins", ProviderID: "p://1",
		Taints: []Taint{{"a", "", "NoSchedule"}, {"b", "c", "NoExecute"}}, AllowedUnsafeSysctls: []string{"net.*", "kernel.msg*"}, AllowCgroupV1: true,
	}
	var out strings.Builder
	for _, r := range All() {
		flags, fields := r.KubeletArgs(settings)
		encoded, err := json.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&out, "%s %v\n     %s\n", r.Kubernetes.Line(), flags, encoded)

		var byName map[string]json.RawMessage
		if err := json.Unmarshal(encoded, &byName); err != nil {
			t.Fatal(err)
		}
		problems := r.CheckKubeletFields(slices.Collect(maps.Keys(byName)))
		for _, f := range flags {
			problems = append(problems, r.CheckKubeletFlags([]string{f.String()})...)
		}
		if len(problems) > 0 || !slices.Contains(flags, Flag{"volume-plugin-dir", "/plugins"}) {
			t.Errorf("%s: %v has problems %v, or no --volume-plugin-dir", r.Kubernetes, flags, problems)
		}
	}
	golden(t, "kubelet-args.txt", out.String())

	if flags, _ := minor(23).KubeletArgs(KubeletSettings{}); fmt.Sprint(flags) != "[--network-plugin=cni]" || !IsRuntimeFlag(flags[0].String()) {
		t.Errorf("with Docker: %v", flags)
	}
	if IsRuntimeFlag("--volume-plugin-dir") {
		t.Error("an upgrade may not drop --volume-plugin-dir")
	}
}

func TestFieldsAreTheKubeletsOwn(t *testing.T) {
	var theirs []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[kubeletconfig.KubeletConfiguration]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			theirs = append(theirs, name)
		}
	}
	slices.Sort(theirs)
	if known := slices.Sorted(maps.Keys(kubeletFieldAdded)); !slices.Equal(known, theirs) {
		t.Errorf("the table has\n%v\nand the kubelet\n%v", known, theirs)
	}
	for name, info := range kubeletFlags {
		if _, known := KubeletField(info.Field); info.Field != "" && !known {
			t.Errorf("--%s names the unknown field %s", name, info.Field)
		}
	}
}

func TestFlagsAgreeWithTheSurveyOfBinaries(t *testing.T) {
	survey := sharedtest.Read(t, "reference/kubelet-flags.tsv")
	rows := strings.Split(strings.TrimSpace(string(survey)), "\n")[1:]
	if len(rows) != len(kubeletFlags) {
		t.Errorf("%d flags in the table, %d in the survey", len(kubeletFlags), len(rows))
	}
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		info, known := KubeletFlag(columns[0])
		for n := 12; n <= 37; n++ {
			if want := v(columns[1]).Minor <= n && n <= v(columns[2]).Minor; !known || info.Has(Version{1, n, 0}) != want {
				t.Errorf("%s in 1.%d: want %t", columns[0], n, want)
			}
		}
	}
}

func TestRemovedAPIs(t *testing.T) {
	if want := (RemovedAPI{"policy/v1beta1", "podsecuritypolicies", ""}); !slices.Contains(minor(25).RemovedAPIs(), want) {
		t.Errorf("1.25 does not remove %v", want)
	}
	removed := map[string]bool{}
	for _, r := range All() {
		for _, api := range r.RemovedAPIs() {
			if removed[api.GroupVersion+"/"+api.Resource] {
				t.Errorf("%v is removed twice", api)
			}
			removed[api.GroupVersion+"/"+api.Resource] = true
		}
		for _, api := range r.RemovedAPIs() {
			if removed[api.Successor+"/"+api.Resource] {
				t.Errorf("%s: the successor of %v is gone too", r.Kubernetes, api)
			}
		}
		if removed[r.PolicyAPI+"/poddisruptionbudgets"] {
			t.Errorf("%s names an API that it does not serve", r.Kubernetes)
		}
	}
}
