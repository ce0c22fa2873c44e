package staticpod

import (
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
)

func TestCrashShowsItsCauseOnDockerUpTo113(t *testing.T) {
	const uid, other = "0123456789abcdef0123456789abcdef", "fedcba9876543210fedcba9876543210"
	host, p := stepstest.New(t, "touch"), &process{pod: "kube-apiserver", container: "kube-apiserver", marker: markerPrefix + "a"}
	host.Write(map[string]string{
		"/var/log/pods/" + uid + "/kube-apiserver/0.log": `{"log":"unknown flag \"--typo\"\n","stream":"stderr","time":"2019-01-01T00:00:00Z"}` + "\n" +
			`{"log":"goroutine 1 [running]:\n","stream":"stderr","time":"2019-01-01T00:00:00Z"}` + "\n",
		"/var/log/pods/" + other + "/kube-scheduler/0.log": `{"log":"another pod\n"}` + "\n",
	})
	host.Sh("mkdir -p /var/lib/kubelet/pods/" + uid)
	if s, err := p.Status(t.Context(), deaf{host}); err != nil || s.Restarts != 1 {
		t.Errorf("status = %+v, %v; want one restart", s, err)
	}
	if log := p.Log(t.Context(), host); !strings.HasSuffix(log, "0.log:\nunknown flag \"--typo\"\n") {
		t.Errorf("log = %q", log)
	}
	if uids := host.Sh("for d in " + logDirs(p.pod, p.container) + `; do [ ! -d "$d" ] || { ` + readUID + `; echo "$uid"; }; done`); strings.TrimSpace(uids) != uid {
		t.Errorf("the pod's UIDs are %q", uids)
	}
}
