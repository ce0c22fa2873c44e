package containerd

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/release"
)

func TestJudgeDropIns(t *testing.T) {
	const (
		second = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
		third  = "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
		oldGPU = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.nvidia]\nruntime_type = 'io.containerd.runc.v2'\n"
		newGPU = "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.nvidia]\nruntime_type = 'io.containerd.runc.v2'\n"
	)
	one, two := release.Version{Major: 1, Minor: 7, Patch: 28}, release.Version{Major: 2, Minor: 1, Patch: 4}
	for _, c := range []struct {
		version                       release.Version
		config, dropIn, harm, warning string
	}{
		{two, third, newGPU, "", ""},
		{two, third, oldGPU, "", "ignores its runtimes"},
		{two, third, "root = '/srv'", "changes root", ""},
		{two, third, "root = ", "is not TOML", ""},
		{one, second, oldGPU, "replace a plugin's whole table", ""},
		{one, second, oldGPU + strings.TrimPrefix(second, "version = 2\n"), "", ""},
	} {
		harms, warnings := dropIns{content: map[string][]byte{dropInDir + "/a.toml": []byte(c.dropIn)}}.judge(c.version, []byte(c.config))
		for want, got := range map[*string][]string{&c.harm: harms, &c.warning: warnings} {
			if (*want == "") != (got == nil) || !strings.Contains(strings.Join(got, ""), *want) {
				t.Errorf("%s with %q: got %q, want %q", c.version, c.dropIn, got, *want)
			}
		}
	}
}
