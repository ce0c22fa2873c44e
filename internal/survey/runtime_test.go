package survey

import (
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestKubeletRuntime(t *testing.T) {
	const crio = "unix:///var/run/crio/crio.sock"
	for _, c := range []struct {
		env, config string
		want        spec.Runtime
	}{
		{`KUBELET_NETWORK_PLUGIN="--network-plugin=cni"`, "", spec.Runtime{Name: "docker", CgroupDriver: "cgroupfs"}},
		{"A=\"--network-plugin=cni \\\n--container-runtime-endpoint=/var/run/crio/crio.sock\\\n\"", "cgroupDriver: systemd", spec.Runtime{Name: "crio", Endpoint: crio, CgroupDriver: "systemd"}},
		{"", "containerRuntimeEndpoint: unix:///run/cri-dockerd.sock", spec.Runtime{Name: "docker", Endpoint: "unix:///run/cri-dockerd.sock"}},
		{"# --network-plugin=cni\nA=\"--cgroup-driver cgroupfs\"", "cgroupDriver: systemd", spec.Runtime{Name: "containerd", CgroupDriver: "cgroupfs"}},
	} {
		if c.want.InUse = true; kubeletRuntime([]byte(c.env), []byte(c.config)) != c.want {
			t.Errorf("%q with %q: got %+v", c.env, c.config, kubeletRuntime([]byte(c.env), []byte(c.config)))
		}
	}
}
