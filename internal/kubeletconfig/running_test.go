package kubeletconfig

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestShownBy(t *testing.T) {
	const configz = `{"kubeletconfig":{"maxPods":110,"shutdownGracePeriod":"1m0s","failSwapOn":true,"clusterDNS":["10.0.0.3"],
		"evictionHard":{"memory.available":"1Gi","nodefs.available":"10%"},"reservedMemory":[{"numaNode":0,"limits":{"memory":"1Gi"}}]}}`
	for file, want := range map[string]string{
		"maxPods: 110\nshutdownGracePeriod: 60s\nseccompDefault: false":                       "",
		"maxPods: 0\nsyncFrequency: 0s\nenforceNodeAllocatable: []":                           "",
		"evictionHard: {nodefs.available: 10%}\nlogging: {flushFrequency: 5s}":                "",
		"reservedMemory: [{numaNode: 0, limits: {memory: 1024Mi}}]":                           "",
		"maxPods: 50\nfailSwapOn: false":                                                      "failSwapOn as true, not false, and maxPods as 110, not 50",
		"evictionSoft: {memory.available: 1Gi}":                                               `evictionSoft.memory.available as unset, not "1Gi"`,
		"clusterDNS: [10.0.0.3, 10.0.0.4]":                                                    `clusterDNS as ["10.0.0.3"]`,
		"kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\nmaxPods: 110": "",
	} {
		err := InForce([]byte(file), nil).Since(nil).ShownBy([]byte(configz))
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: error = %v, want %q", file, err, want)
		}
	}
	if err := InForce([]byte("maxPods: 50"), []string{"--max-pods=110", "--v=2", "--node-ip=10.0.0.1"}).Since(nil).ShownBy([]byte(configz)); err != nil {
		t.Errorf("a flag does not beat the file: %v", err)
	}
}

func TestOnlyPinnedResourcesNeedANewState(t *testing.T) {
	const static = "cpuManagerPolicy: static\n"
	for _, c := range []struct {
		old, now, flag string
		same           bool
	}{
		{"", "cpuManagerPolicy: none\nmaxPods: 3", "", true},
		{"kubeReserved: {cpu: '1'}", "kubeReserved: {cpu: '2'}", "", true},
		{static + "kubeReserved: {cpu: 100m}", static + "kubeReserved: {cpu: 600m, memory: 1Gi}", "", true},
		{static, "", "--cpu-manager-policy=static", true},
		{"", static, "", false},
		{static + "kubeReserved: {cpu: 600m}", static + "kubeReserved: {cpu: 600m}\nsystemReserved: {cpu: 500m}", "", false},
		{static + "reservedSystemCPUs: '0'", static + "reservedSystemCPUs: '1'", "", false},
		{"", "memoryManagerPolicy: Static", "", false},
	} {
		if same := slices.Equal(InForce([]byte(c.old), nil).Pinnings(), InForce([]byte(c.now), strings.Fields(c.flag)).Pinnings()); same != c.same {
			t.Errorf("%+v: got %t", c, same)
		}
	}
}
