package containerd

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
)

func TestALoginHidesNothingElseAndIsNotShownWhenDropped(t *testing.T) {
	host, h := blank(t)
	h.Logins, h.Registries = []spec.Login{{Registry: "r.test", Username: "me", Password: "hunter2"}}, nil
	host.Converge(install(h)...)
	host.Sh(`printf '[plugins."` + runtimePlugin + `".containerd.runtimes.runsc]\nruntime_type = "io.containerd.runsc.v1"\n' >> ` + configFile)
	for _, marks := range []string{"", "rm -rf /var/lib/spray/v1/marks"} {
		host.Sh(marks)
		for _, logins := range [][]spec.Login{{{Registry: "r.test", Username: "me", Password: "hunter3"}}, nil} {
			h.Logins = logins
			config, _, _ := configFiles(h)
			changes, err := config.Plan(t.Context(), host)
			if err != nil || len(changes) != 1 {
				t.Fatal(changes, err)
			}
			shown := changes[0].Diff + strings.Join(changes[0].Effects, "\n")
			if strings.Contains(shown, "hunter") || !strings.Contains(shown, "-runtime_type = 'io.containerd.runsc.v1'") {
				t.Errorf("with %d logins:\n%s", len(logins), shown)
			}
		}
	}
}

func TestADroppedProxyLeavesNoLogin(t *testing.T) {
	host, h := blank(t)
	h.Proxy.HTTPS = "http://me:hunter2@proxy.invalid"
	host.Write(map[string]string{proxyFile: "[Service]\nEnvironment=\"HTTPS_PROXY=" + h.Proxy.HTTPS + "\"\n"})
	host.Converge(install(h)...)
	host.Want("grep -rl hunter2 /etc; stat -c %a "+proxyLoginFile, proxyLoginFile+"\n600")

	h.Proxy.HTTPS = ""
	host.Changes("remove "+proxyFile+"\nrestart containerd\nremove "+proxyLoginFile, serviceSteps(quick, h)...)
	host.Want("grep -rl hunter2 /etc || :", "")
}
