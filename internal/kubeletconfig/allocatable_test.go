package kubeletconfig

import "testing"

func TestShrinks(t *testing.T) {
	for _, c := range []struct {
		before, after string
		want          bool
	}{
		{"{}", "systemReserved: {cpu: 500m}", true},
		{"systemReserved: {cpu: 500m}", "{}", false},
		{"kubeReserved: {memory: 256M}", "kubeReserved: {memory: 256Mi}", true},
		{"kubeReserved: {memory: 1Gi}", "{kubeReserved: {memory: 512Mi}, systemReserved: {memory: 512Mi}}", false},
		{"{}", "evictionHard: {memory.available: 100Mi, nodefs.available: 10%}", false},
		{"{}", "evictionHard: {memory.available: 1Gi}", true},
		{"evictionHard: {memory.available: 100Mi}", "{}", true},
		{"{}", "evictionSoft: {memory.available: 1Gi}", false},
		{"{}", "maxPods: 90", true},
		{"maxPods: 90", "{}", false},
		{"{}", `reservedSystemCPUs: "0,1"`, true},
	} {
		if got := InForce([]byte(c.after), nil).Shrinks(InForce([]byte(c.before), nil)); got != c.want {
			t.Errorf("from %s to %s: %t", c.before, c.after, got)
		}
	}
}
