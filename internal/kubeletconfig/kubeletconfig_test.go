package kubeletconfig

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func document(t *testing.T, text string) Document {
	t.Helper()
	d := Document{}
	if err := yaml.Unmarshal([]byte(text), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func equal(t *testing.T, got Document, want string) {
	t.Helper()
	if a, b := string(encode(got)), string(encode(document(t, want))); a != b {
		t.Errorf("got %s, want %s", a, b)
	}
}

// expect wants one problem that says want, or none if want is empty.
func expect(t *testing.T, input string, problems []Problem, want string) {
	t.Helper()
	if want == "" && len(problems) == 0 {
		return
	}
	if want == "" || len(problems) != 1 || !strings.Contains(problems[0].Cause+"; "+problems[0].Fix, want) {
		t.Errorf("%s: got %q, want %q", input, problems, want)
	}
}

func TestMerge(t *testing.T) {
	const base = "{authorization: {mode: Webhook}, kubeReserved: {cpu: 1m}, maxPods: 1}"
	for over, want := range map[string]string{
		"{maxPods: '7', failSwapOn: 'False'}":                "{authorization: {mode: Webhook}, kubeReserved: {cpu: 1m}, maxPods: 7, failSwapOn: false}",
		"{kubeReserved: {pid: 9}, maxPods: null}":            "{authorization: {mode: Webhook}, kubeReserved: {pid: '9'}}",
		"authorization: {webhook: {cacheAuthorizedTTL: 1m}}": "{authorization: {mode: Webhook, webhook: {cacheAuthorizedTTL: 1m}}, kubeReserved: {cpu: 1m}, maxPods: 1}",
	} {
		d := document(t, base)
		expect(t, over, d.Merge(document(t, over)), "")
		equal(t, d, want)
	}
	for over, want := range map[string]string{
		"maxpods: 1":                   "did you mean maxPods?",
		"colour: red":                  "no field colour; remove it",
		"authentication: {webhok: {}}": "did you mean authentication.webhook?",
		"logging: {options: {json: {splitStrem: true}}}": "did you mean logging.options.json.splitStream?",
		"reservedMemory: [{numa: 0}]":                    "no field reservedMemory[0].numa",
		"maxPods: 1.5":                                   "a whole number",
		"maxPods: 99999999999":                           "a whole number",
		"syncFrequency: 60":                              "a duration",
		"clusterDNS: 10.0.0.1":                           "a list",
		"evictionHard: [a]":                              "a map",
		"featureGates: {A: maybe}":                       "featureGates.A cannot be",
	} {
		expect(t, over, Document{}.Merge(document(t, over)), want)
	}
}

func TestCheck(t *testing.T) {
	for text, want := range map[string]string{
		"{}":                               "",
		"imageGCHighThresholdPercent: 81":  "",
		"imageGCHighThresholdPercent: 80":  "(80) is not below",
		"imageGCHighThresholdPercent: 101": "give 0 to 100",
		"imageMaximumGCAge: 1m":            "not above imageMinimumGCAge (2m0s)",
		"{maxParallelImagePulls: 2, serializeImagePulls: true}": "above 1",
		"containerLogMaxFiles: 1":                               "at least 2",
		"containerLogMonitorInterval: 1s":                       "at least 3s",
		"podLogsDir: /var/log/":                                 "absolute path",
		"oomScoreAdj: -1001":                                    "-1000 to 1000",
		"hairpinMode: on-demand":                                "hairpin-veth",
		"runOnce: true":                                         "exit",
		"tlsCertFile: /a":                                       "both or neither",
		"registerWithTaints: [{key: a, effect: Never}]":         "NoSchedule",
		"enforceNodeAllocatable: [pods, kube-reserved]":         "needs kubeReservedCgroup",
		"enforceNodeAllocatable: [pods, none]":                  "none next to",
		"enforceNodeAllocatable: [pods, pods]":                  "twice",
		"{enforceNodeAllocatable: [system-reserved, system-reserved-compressible], systemReservedCgroup: /s}": "has both",
		"cgroupsPerQOS: false":                                       "needs cgroupsPerQOS",
		"{cgroupsPerQOS: false, enforceNodeAllocatable: []}":         "",
		"{reservedSystemCPUs: '0', kubeReservedCgroup: /k}":          "excludes",
		"systemCgroups: /s":                                          "needs cgroupRoot",
		"kubeReserved: {gpu: '1'}":                                   "cannot reserve",
		"kubeReserved: {memory: 1GB}":                                "a quantity",
		"cpuManagerPolicy: static":                                   "needs reserved CPU",
		"{cpuManagerPolicy: static, systemReserved: {cpu: 1m}}":      "",
		"{memoryManagerPolicy: Static, kubeReserved: {memory: 1Gi}}": "to total 1124Mi",
		"{memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]}": "",
		"shutdownGracePeriodCriticalPods: 5s":                                                     "exceeds",
		"shutdownGracePeriod: 5ms":                                                                "under a second",
		"{shutdownGracePeriod: 5s, shutdownGracePeriodByPodPriority: [{priority: 1}]}":            "excludes",
		"evictionSoft: {memory.available: 1Gi}":                                                   "no evictionSoftGracePeriod for memory.available",
		"{evictionSoft: {pid.available: 5%}, evictionSoftGracePeriod: {pid.available: 1m}}":       "",
		"{evictionSoft: {pid.available: 5%}, evictionSoftGracePeriod: {pid.available: '60'}}":     "a duration",
		"evictionHard: {memory.availble: 1Gi}":                                                    "did you mean memory.available?",
		"evictionHard: {nodefs.available: 120%}":                                                  "a percentage",
		"{memorySwap: {swapBehavior: LimitedSwap}, featureGates: {NodeSwap: false}}":              "NodeSwap",
	} {
		c, err := document(t, text).Decode()
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		expect(t, text, Check(c), want)
	}
}

func TestFromFlag(t *testing.T) {
	for _, c := range []struct{ field, value, want string }{
		{"failSwapOn", "0", "failSwapOn: false"},
		{"maxPods", "9", "maxPods: 9"},
		{"authentication.anonymous.enabled", "true", "authentication: {anonymous: {enabled: true}}"},
		{"evictionHard", "memory.available<1Gi,nodefs.available<5%", "evictionHard: {memory.available: 1Gi, nodefs.available: 5%}"},
		{"featureGates", "A=true", "featureGates: {A: true}"},
		{"enforceNodeAllocatable", "", "enforceNodeAllocatable: []"},
		{"logging.verbosity", "4", "logging: {verbosity: 4}"},
		{"registerWithTaints", "a=b:NoSchedule", "{}"},
		{"", "x", "{}"},
	} {
		setting, _ := FromFlag(c.field, c.value)
		d := Document{}
		expect(t, c.field, d.Merge(setting), "")
		equal(t, d, c.want)
	}
}

func TestParse(t *testing.T) {
	const saved = "{address: 10.0.0.1, providerID: x, tlsCertFile: /var/lib/kubelet/pki/kubelet.crt, tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet.key, maxPods: 9}"
	for _, file := range []string{saved, "kubeletconfig: " + saved, "kind: KubeletConfiguration\nmaxPods: 9"} {
		d, err := Parse([]byte(file))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, d, "maxPods: 9")
	}
	for _, file := range []string{"kind: Pod", "- a", "maxPods: 1\nmaxPods: 2"} {
		if _, err := Parse([]byte(file)); err == nil {
			t.Errorf("%q was accepted", file)
		}
	}
}
