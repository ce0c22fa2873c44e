package roles

import (
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/addons"
)

func TestPatchesOfSpraysOwnObjectsAreTriedByCheck(t *testing.T) {
	for _, name := range []string{"coredns", "nodelocaldns", "kube-proxy", "flannel", "spray-network-policy"} {
		patch := func(rest string) files {
			return groupVars("enable_nodelocaldns: true\naddons_patches: [{addon: " + name + ", kind: 'D*', " + rest + "}]")
		}
		same(t, len(addons.PatchesOf(build(t, patch("patch: {spec: {minReadySeconds: 3}}")), name)), 1)
		for rest, want := range map[string]string{"patch: {spec: {minReady: 3}}": "unknown field", "type: delete": "needs them all"} {
			_, err := Open(load(t, patch(rest)), spec.CommandLine{})
			refused(t, err, want)
		}
	}
}
