package preinstall

import (
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
)

func TestAnotherInstallersProxyLoginsAreHidden(t *testing.T) {
	const proxy, docker = "http://me:a%40$b@proxy.invalid:3128", "/etc/systemd/system/docker.service.d/http-proxy"
	host := stepstest.New(t)
	host.Stub("systemctl", "")
	host.Write(map[string]string{
		"/etc/apt/apt.conf.d/80proxy": `Acquire::http::proxy "` + proxy + `";`, "/etc/apt/apt.conf.d/81open": `Acquire::http::proxy "http://proxy.invalid";`,
		"/etc/dnf/dnf.conf": "proxy=http://proxy.invalid\nproxy_password = abc\n", "/manifests/pod.yaml": "- name: HTTPS_PROXY\n  value: " + proxy + "\n",
		docker + ".conf": "[Service]\nEnvironment=\"HTTP_PROXY=http://me:a%%40$b@proxy.invalid:3128\" \\\n \"NO_PROXY=a, b\"\nEnvironment=OTHER=1\n",
		"/etc/systemd/system/containerd.service.d/http-proxy.conf": "[Service]\nEnvironment=HTTP_PROXY=" + proxy,
	})
	_, h := worker(facts.Facts{})
	h.Paths.Manifests = "/manifests"
	host.Changes("", hideProxyLogins(h))

	h.Proxy.HTTP = proxy
	host.Converge(hideProxyLogins(h))
	host.Want("stat -c %a /etc/apt/apt.conf.d/* /etc/dnf/dnf.conf /manifests/* "+docker+".*", "640\n644\n640\n640\n644\n600")
	host.Want("cat "+docker+".conf; . "+docker+`.env; echo "$HTTP_PROXY $NO_PROXY"`, "[Service]\nEnvironmentFile="+docker+".env\nEnvironment=OTHER=1\n"+proxy+" a, b")
	if calls := host.Calls(); calls != "systemctl daemon-reload" {
		t.Errorf("calls: %s", calls)
	}
}
